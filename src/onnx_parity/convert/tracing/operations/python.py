"""Python's built-in functions of types and of collections, on stand-ins."""

import builtins
import functools
import math
import numbers as abstract
import operator
import sys
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.text import words
from onnx_parity.convert.tracing.loops import EachRow, collected, numbered, turns_of, zipped
from onnx_parity.convert.tracing.masks import both, either, negated
from onnx_parity.convert.tracing.objects.base import StandIn, Unusable
from onnx_parity.convert.tracing.objects.batches import (
    AnyRow,
    Appended,
    Count,
    Groups,
    Listed,
    RowIndex,
    RowNumber,
    count_of,
    of_batch,
)
from onnx_parity.convert.tracing.objects.conversions import lifted, value_cell
from onnx_parity.convert.tracing.objects.forms import resolved
from onnx_parity.convert.tracing.objects.grids import Grid, Row
from onnx_parity.convert.tracing.objects.merging import merged
from onnx_parity.convert.tracing.objects.registry import attribute, function, method
from onnx_parity.convert.tracing.objects.scalars import Match, Scalar, cell_of, scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.arrays import shape_of
from onnx_parity.convert.tracing.operations.fixed import contains
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import statistics, texts
from onnx_parity.convert.tracing.values.casts import to_float
from onnx_parity.convert.tracing.values.cells import (
    Cell,
    Kind,
    flag,
    stop_on_na,
    truth,
)
from onnx_parity.convert.tracing.values.cells import count_of as count_items
from onnx_parity.convert.tracing.values.operators import compared
from onnx_parity.frameworks.code.ownership import is_users

_NO_DEFAULT: Any = object()


@function(len)
def _len(thing: Any) -> Any:
    thing = lifted(thing)
    if isinstance(thing, _Distinct):
        thing = Scalar(thing.cell)
    if isinstance(thing, Scalar):
        with current().within(True, is_scalar=True):
            current().raise_on(
                negated(thing.cell.when(Kind.TEXT, Kind.LIST)), TypeError("a value has no length")
            )
            return scalar(texts.length(thing.cell))
    if isinstance(thing, Table | Listed | RowIndex):
        return count_of(thing.rows)
    if isinstance(thing, Grid):
        return shape_of(thing)[0]
    if isinstance(thing, Unusable):
        return thing.attribute("size")
    return of_batch() if isinstance(thing, StandIn) else len(thing)


@function(isinstance)
def _isinstance(thing: Any, types: Any) -> Any:
    thing = lifted(thing)
    if isinstance(thing, Scalar):
        if current().intervals and thing.cell.has(Kind.TEXT) and issubclass(pd.Interval, types):
            current().refuse("tests whether a value is an interval", "Use `pd.isna`.")
        if issubclass(float, types):
            stop_on_na(thing.cell)
        cases = thing.types()
        fitting = [when for when, own in cases if issubclass(own, types)]
        return len(fitting) == len(cases) or scalar(flag(either(*fitting)))
    if isinstance(thing, Match) and not thing:
        return isinstance(None, types)
    return (
        issubclass(thing.real_type, types)
        if isinstance(thing, StandIn)
        else isinstance(thing, types)
    )


@function(type)
@attribute("value", "__class__")
def _type(thing: Any) -> Any:
    thing = lifted(thing)
    if isinstance(thing, Scalar):
        *others, (_, last) = thing.types()
        return current().branch_among(others, last)
    return thing.real_type if isinstance(thing, StandIn) else type(thing)


@function(hasattr)
def _hasattr(thing: Any, name: str) -> Any:
    if not isinstance(thing := lifted(thing), StandIn):
        return hasattr(thing, name)
    if isinstance(thing, Scalar):
        return scalar(flag(either(*(when for when, own in thing.types() if hasattr(own, name)))))
    if thing.owner == "Series" and name in ("str", "dt", "cat"):
        return hasattr(pd.Series([], dtype=thing.dtype), name)  # type: ignore[attr-defined]
    is_label = (isinstance(thing, Table) and thing.has(name)) or (
        isinstance(thing, Row) and name in thing.labels
    )
    return is_label or hasattr(thing.real_type, name)


function(np.isscalar)(
    lambda thing: (
        isinstance(thing, Scalar) and _isinstance(thing, (str, abstract.Number, np.generic))
    )
)
function(callable)(lambda thing: False)


def _items(thing: Any) -> Any:
    """Return a real list, a `Listed`, or a value that is a list."""
    thing = lifted(thing)
    if isinstance(thing, Scalar) and thing.cell.when(Kind.LIST) is True:
        return thing
    return thing if isinstance(thing, Groups) else collected(thing)


function(list)(lambda thing: thing if isinstance(thing, RowIndex) else _items(thing))


@function(tuple)
def _tuple(thing: Any) -> Any:
    found = _items(thing)
    return tuple(found) if isinstance(found, list) else found


@function(dict)
def _dict(pairs: Any = (), /, **named: Any) -> Any:
    return dict(pairs.attribute("items")() if isinstance(pairs, StandIn) else pairs, **named)


@function(dict.fromkeys)
def _fromkeys(keys: Any) -> Any:
    """It serves to drop repeated words and keep their order."""
    if not isinstance(items := _items(keys), Scalar):
        current().refuse_use("on other things than the words of a text")
    return Scalar(texts.list_cell(words.distinct(texts.words_of(items.cell))))


@function(zip)
def _zip(*things: Any, strict: bool = False) -> Any:
    own = [lifted(thing) for thing in things]
    if len(own) == 1 and isinstance(own[0], Appended):  # from `zip(*rows)`
        return [Listed(part, own[0].found.rows) for part in own[0].found.item]
    if all(turns_of(thing) is None for thing in own):
        return zip(*own, strict=strict)
    return zipped(own)


@function(enumerate)
def _enumerate(thing: Any, start: int = 0) -> Any:
    if (turns := turns_of(thing := lifted(thing))) is None:
        return enumerate(thing, start)
    if turns.over == "items":
        return numbered(turns, start)
    if turns.over != "rows":
        current().refuse_use("on groups")
    number = of_batch("uses the number of a row") if start else RowNumber(turns.rows.unlabelled())
    return EachRow(turns.rows, lambda: (number, turns.item()))


def _deciding(name: str, thing: Any) -> Any:
    if isinstance(thing, Table):
        return getattr(builtins, name)(thing.names)
    items = _items(thing)
    if isinstance(items, Unusable):
        return items
    if isinstance(items, Scalar):
        return scalar(statistics.of_items(name, items.cell))
    if isinstance(items, Listed):
        meets = truth(value_cell(items.item))
        mask = both(items.rows.mask, meets if name == "any" else negated(meets))
        return AnyRow(mask, is_negated=name == "all")
    masks = [own.truth() if isinstance(own, StandIn) else bool(own) for own in map(lifted, items)]
    return scalar(flag((either if name == "any" else both)(*masks)))


function(any)(functools.partial(_deciding, "any"))
function(all)(functools.partial(_deciding, "all"))


@function(math.fsum)
def _fsum(thing: Any) -> Any:
    if not isinstance(items := _items(thing), list):
        return _sum(items)
    with current().within(True, is_scalar=True):
        return scalar(statistics.compensated_sum([to_float(cell_of(own)) for own in items]))


def _are_floats(items: Any) -> bool:
    """Tell whether they are floats of Python, which `sum` adds with compensation from 3.12 on."""
    if not isinstance(items, list) or not all(isinstance(own, Scalar | float) for own in items):
        return False
    return len(items) > 2 and all(
        c.is_python and c.when(Kind.FLOAT) is True for c in map(cell_of, items)
    )


@function(sum)
def _sum(thing: Any, start: Any = 0) -> Any:
    items = _items(thing)
    if sys.version_info >= (3, 12) and type(start) is int and not start and _are_floats(items):
        return _fsum(items)
    if isinstance(items, Scalar):
        total = scalar(statistics.of_items("sum", items.cell))
        return total if isinstance(start, int) and not start else start + total
    if isinstance(items, Listed):
        is_flag = isinstance(items.item, Scalar) and set(items.item.cell.cases) == {Kind.BOOL}
        return Count(both(items.rows.mask, items.item.truth())) if is_flag else of_batch()
    return items if isinstance(items, Unusable) else functools.reduce(operator.add, items, start)


function(math.prod)(lambda items, start=1: functools.reduce(operator.mul, _items(items), start))


def _extreme(name: str, *things: Any, key: Any = None, default: Any = _NO_DEFAULT) -> Any:
    trace, items = current(), _items(things[0]) if len(things) == 1 else list(things)
    if isinstance(items, Scalar) and key is None:
        is_empty = count_items(items.cell.value(Kind.LIST).present).equals(0)
        if default is _NO_DEFAULT:
            with trace.within(True, is_scalar=True):
                trace.raise_on(is_empty, ValueError(f"{name} of an empty list"))
        found = scalar(statistics.of_items(name, items.cell))
        return found if default is _NO_DEFAULT else merged([(is_empty, default), (True, found)])
    if isinstance(items, Scalar):
        trace.refuse_use("with a `key` on a list of words")
    if isinstance(items, StandIn):
        return of_batch()
    for unknown in (item for item in items if isinstance(item, Unusable)):
        return unknown.plain()
    sizes = [item if key is None else trace.call(key, item) for item in items]
    # The code may write into the item that it gets, or ask which one it is.
    is_chosen = any(isinstance(item, dict | list | Grid) or is_users(item) for item in items)
    (best, size), *others = zip(range(len(items)) if is_chosen else items, sizes, strict=True)
    for item, own in others:
        with trace.within(True, is_scalar=True):
            wins = compared(np.greater if name == "max" else np.less, cell_of(own), cell_of(size))
        best, size = merged([(wins, item), (True, best)]), merged([(wins, own), (True, size)])
    if is_chosen:
        earlier = ((truth(cell_of(best == n)), item) for n, item in enumerate(items[:-1]))
        return trace.branch_among(earlier, items[-1])
    return resolved(best)


function(max)(functools.partial(_extreme, "max"))
function(min)(functools.partial(_extreme, "min"))


@function(sorted)
def _sorted(thing: Any, *, key: Any = None, reverse: bool = False) -> Any:
    """Each comparison is a branch."""
    if isinstance(items := _items(thing), Groups):
        return items
    if isinstance(items, Scalar):
        current().refuse_use("on a list of words")
    if isinstance(items, StandIn):
        return of_batch("sorts the rows")
    return sorted(items, key=key and functools.partial(current().call, key), reverse=reverse)


class _Distinct(StandIn):
    """The set of the words of a text."""

    owner, real_type = "set", set

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def truth(self) -> Any:
        return truth(self.cell)

    def operated(self, symbol: str, function: Any, *operands: Any) -> Any:
        other = next(own for own in operands if own is not self)
        is_kept = symbol == "&" or (symbol == "-" and operands[0] is self)
        if not is_kept or not isinstance(other, set | frozenset):
            current().refuse(
                f"uses `{symbol}` on a set of words", "`&` and `-` with a fixed set work."
            )
        kept = collected(
            Scalar(self.cell), keeps=lambda word: bool(contains(word, other)) == (symbol == "&")
        )
        return _Distinct(kept.cell)


@function(set, frozenset)
def _set(thing: Any) -> Any:
    items = _items(thing)
    if isinstance(items, Scalar):
        return _Distinct(texts.list_cell(words.distinct(texts.words_of(items.cell))))
    if isinstance(items, Listed):
        return Groups(value_cell(items.item), items.rows)
    return items if isinstance(items, StandIn) else set(items)


method("set", "intersection")(lambda own, other: own & set(other))
method("set", "difference")(lambda own, other: own - set(other))
