"""Real dictionaries, lists, arrays and tables that are indexed or searched with a row's value."""

import collections
import copy
import enum
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.text import methods
from onnx_parity.convert.tracing.masks import Mask, both, either, negated
from onnx_parity.convert.tracing.objects.base import StandIn, Unusable, holds_stand_in
from onnx_parity.convert.tracing.objects.batches import PerColumn, RowIndex, RowNumber
from onnx_parity.convert.tracing.objects.broadcasting import elementwise
from onnx_parity.convert.tracing.objects.conversions import as_array
from onnx_parity.convert.tracing.objects.forms import noted, resolved
from onnx_parity.convert.tracing.objects.grids import Row, Series
from onnx_parity.convert.tracing.objects.merging import merged
from onnx_parity.convert.tracing.objects.registry import fixed_method, function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of, scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.arrays import side_by_side
from onnx_parity.convert.tracing.operations.curves import searchsorted
from onnx_parity.convert.tracing.operations.indexing import place_in
from onnx_parity.convert.tracing.operations.mapping import taken_rows
from onnx_parity.convert.tracing.operations.selecting import by_place
from onnx_parity.convert.tracing.state import Snapshot
from onnx_parity.convert.tracing.trace import current, users_frames
from onnx_parity.convert.tracing.values import casts, statistics, texts
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    Cell,
    Items,
    Kind,
    flag,
    kind_of,
    truth,
)
from onnx_parity.convert.tracing.values.lookups import (
    from_table,
    is_among,
    one_by_one,
    place_among,
    require_plain_keys,
    tabulated,
)
from onnx_parity.convert.tracing.values.operators import compared
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.graph.values import INT, Value

_ABSENT: Any = object()
_SEQUENCES = (tuple, list, np.ndarray)
_LOOKUPS = ("__contains__", "__getitem__", "__iter__", "items", "keys")


def _place_of(key: Any, keys: Sequence[Any]) -> Value:
    """Return the place of a key among those of a dictionary, or -1. A key may be a tuple."""
    if isinstance(key, tuple):
        fitting = [own for own in keys if isinstance(own, tuple) and len(own) == len(key)]
        code: Any = 0
        codes = np.zeros(len(fitting), INT)
        for part, column in zip(key, zip(*fitting, strict=True), strict=False):
            distinct = {value: n for n, value in enumerate(dict.fromkeys(column))}
            code = _place_of(part, list(distinct)) + 1 + code * (len(distinct) + 1)
            codes = codes * (len(distinct) + 1) + [distinct[value] + 1 for value in column]
        by_key = dict(zip(fitting, codes.tolist(), strict=True))
        wanted = [by_key.get(own, -2 - n) for n, own in enumerate(keys)]
        return place_among(Cell.of(Kind.INT, code), wanted) if fitting else _place_of(None, [])
    cell, places = cell_of(key), {own: place for place, own in enumerate(keys)}
    # A dictionary finds NaN by identity, which a float from a column has lost.
    ask = one_by_one(
        lambda value: places.get(value, -1) if value == value or cell.has(Kind.NAN) else -1
    )
    found: Value = tabulated(cell, keys, ask, cell_of(-1)).value(Kind.INT)
    return found.cast(INT)


def item_at(place: Value, values: Sequence[Any]) -> Any:
    """Return `values[place]`. What a cell cannot hold, such as a model, takes a path of its own."""
    first = values[0]
    if all(kind_of(value) and not isinstance(value, enum.Enum) for value in values):
        types = {getattr(value, "dtype", None) for value in values}
        dtype = types.pop() if len(types) == 1 and kind_of(first) in NUMBERS else None
        return scalar(from_table(place, values).typed(dtype))
    are_records = all(type(own) is dict and own.keys() == first.keys() for own in values)
    if are_records and all(kind_of(own) for value in values for own in value.values()):
        record = {key: item_at(place, [value[key] for value in values]) for key in first}
        return _read_only(record, values)
    are_rows = all(type(own) in _SEQUENCES and len(own) == len(first) for own in values)
    if are_rows and all(kind_of(own) for value in values for own in value):
        parts = [item_at(place, column) for column in zip(*values, strict=True)]
        if not isinstance(first, np.ndarray):
            return _read_only(type(first)(parts), values)
        array = as_array(parts)
        array.may_be_view = True
        return array
    others = ((place.equals(n), own) for n, own in enumerate(values[:-1]))
    return current().branch_among(others, values[-1])


def _read_only(made: Any, values: Sequence[Any]) -> Any:
    """It stands for one of the values, which a write into it would not reach."""
    trace, snapshot = current(), Snapshot([made])
    refusal = trace.refusal("writes into what it has looked up", "Copy it first, or use `if`.")
    if trace.scope is not None:
        trace.scope.undo.append(lambda: trace.fail(refusal) if snapshot.changes() else None)
    return noted(made, values)


def _require_plain(container: Any) -> None:
    """A library's lookup would call the methods that a user's subclass has."""
    for cls in filter(is_users, type(container).__mro__):
        for name in (name for name in _LOOKUPS if name in vars(cls)):
            current().refuse(
                f"looks a value up in a {cls.__name__}, which has its own `{name}`",
                "Prepare the key first, and use a plain dictionary.",
            )


def _looked_up(table: Any, key: Any, default: Any = _ABSENT) -> Any:
    _require_plain(table)
    levels = len(key) if isinstance(key, tuple) else 1
    if isinstance(table, pd.Series) and not (
        table.index.is_unique and table.index.nlevels == levels
    ):
        current().refuse_use("with a key that may have several values", "Use a dictionary.")
    pairs = sorted(table.items(), key=lambda pair: repr(pair[0]))  # it may be made from a set
    trace, values = current(), [value for _, value in pairs]
    with trace.within(True, is_scalar=True):
        place = _place_of(key, [own for own, _ in pairs])
        if default is _ABSENT:
            trace.raise_on(place < 0, KeyError("a value is not among the keys"))
    if not values:
        return default
    if kind_of(default) and all(map(kind_of, values)):
        return item_at(place.replaced(place < 0, len(values)), [*values, default])
    is_plain = isinstance(default, Scalar) and all(map(kind_of, values))
    if default is not _ABSENT and not is_plain and trace.branch(place < 0):
        return default
    found = item_at(place.clipped(low=0), values)
    return resolved(merged([(place < 0, default), (True, found)])) if is_plain else found


def member_of(members: Any, value: Any) -> Any:
    """As calling an `Enum`."""
    if members._missing_.__func__ is not vars(enum.Enum)["_missing_"].__func__:
        current().refuse_use("with its own `_missing_`", "Use a dictionary and `get`.")
    by_value = {member.value: member for member in members}
    with current().within(True, is_scalar=True):
        place = _place_of(value, list(by_value))
        current().raise_on(place < 0, ValueError(f"a value is no {members.__name__}"))
    return item_at(place.clipped(low=0), list(by_value.values()))


@fixed_method(Mapping, "get")
@fixed_method(pd.Series, "get")
def _get(table: Any, key: Any, default: Any = None) -> Any:
    return _looked_up(table, key, default) if holds_stand_in(key) else table.get(key, default)


@method("fixed", "[]")
def _is_in_feature_engine() -> bool:
    return str(next(users_frames()).f_globals.get("__name__")).startswith("feature_engine.")


def fixed_item(target: Any, key: Any) -> Any:
    trace = current()
    if isinstance(target, type(np.c_)):
        return side_by_side(key)
    if any(
        isinstance(own, RowNumber | RowIndex) for own in (key if isinstance(key, tuple) else [key])
    ):
        return by_place()
    if isinstance(key, PerColumn) and isinstance(target, pd.Index) and _is_in_feature_engine():
        return target  # it names the columns with a gap only in its warnings and errors
    if isinstance(key, Unusable):
        return key.plain()
    if isinstance(target, collections.defaultdict | collections.Counter):
        return _looked_up(target, key, copy.copy(target)[_ABSENT])
    if isinstance(target, Mapping | pd.Series) and isinstance(key, Scalar | tuple):
        if hasattr(target, "__missing__"):
            trace.refuse_use("on a dictionary that has its own `__missing__`", "Use `get`.")
        return _looked_up(target, key)
    if isinstance(target, list | tuple | str) and isinstance(key, Scalar):
        with trace.within(True, is_scalar=True):
            if not key.cell.widened:
                trace.raise_on(key.cell.when(Kind.FLOAT), TypeError("an index is a float"))
            place = place_in(key.cell, len(target))
        return item_at(place, list(target))
    if isinstance(target, np.ndarray | pd.Index):
        return _take(target, key)
    if isinstance(target, pd.Series):
        return _located(target, key)
    if (kind := type(target).__name__) not in ("_LocIndexer", "_AtIndexer"):
        trace.refuse_use(f"on a {kind} with a value of the rows", "Use a dictionary.")
    return _located(target.obj, key)


@fixed_method(np.ndarray, "take")
@function(np.take)
def _numpy_take(a: Any, indices: Any, axis: Any = None) -> Any:
    if axis is not None and axis % np.ndim(a):
        current().refuse_use("along another axis than the first", "Transpose the array.")
    return _take(np.ravel(a) if axis is None else a, indices)


def _take(a: Any, indices: Any) -> Any:
    table = np.asarray(a)
    if isinstance(indices, tuple):
        indices, table = indices[0], table[(slice(None), *indices[1:])]
    index = as_array(indices)
    if index.dtype == bool:
        current().refuse_use("with a mask whose count varies", "Use `argmax` or `np.where`.")

    def column(values: Any) -> Any:
        def take(cell: Cell) -> Cell:
            found = from_table(place_in(cell, len(values)), list(values))
            return (
                found.typed(table.dtype)
                if table.dtype.kind != "f"
                else casts.in_array(found, table.dtype)
            )

        return as_array(elementwise(take, index)).slots

    slots = np.stack([column(own) for own in table.reshape(len(table), -1).T], axis=-1)
    found = index.like(slots.reshape((*index.slots.shape, *table.shape[1:])))
    return found if found.slots.ndim else scalar(found.cells()[0])


def _located(fixed: Any, key: Any) -> Any:
    rows, columns = key if isinstance(key, tuple) and fixed.ndim == 2 else (key, None)
    fixed = fixed if columns is None else fixed[columns]
    if isinstance(rows, Scalar | tuple):
        if fixed.ndim == 1:
            return _looked_up(fixed, rows)
        fixed = fixed.astype(fixed.iloc[0].dtype)  # a row has one type
        return Row([cell_of(_looked_up(own, rows)) for _, own in fixed.items()], fixed.columns)
    return _reindexed(fixed, rows, must_exist=True)


@fixed_method(pd.Series, "reindex")
@fixed_method(pd.DataFrame, "reindex")
def _reindexed(fixed: Any, index: Any, *, must_exist: bool = False) -> Any:
    keys = as_array(index)
    if not fixed.index.is_unique or keys.axis != 0 or keys.slots.ndim != 1:
        by_place().escaped()
    places = place_among(keys.cells()[0], list(fixed.index))
    if must_exist:
        current().stop(both(keys.rows.mask, places < 0), KeyError("a value is not in the index"))
    rows = type(keys.rows)(keys.rows.mask, "the keys")
    cells = taken_rows(fixed.to_frame() if fixed.ndim == 1 else fixed, places)
    return (
        Series(cells[0], rows, fixed.name) if fixed.ndim == 1 else Table(fixed.columns, cells, rows)
    )


@fixed_method(list, "index")
@fixed_method(tuple, "index")
@fixed_method(pd.Index, "get_loc")
def _index(values: Any, value: Any) -> Any:
    trace = current()
    if isinstance(value, Scalar) and not holds_stand_in(values):
        require_plain_keys(value.cell, values)
    with trace.within(True, is_scalar=True):
        tests = [truth(cell_of(own == value)) for own in values]
        trace.raise_on(negated(either(*tests)), ValueError("a value is not in the list"))
    return merged([(test, n) for n, test in enumerate(tests)])


@fixed_method(pd.Index, "get_indexer")
def _get_indexer(index: Any, target: Any) -> Any:
    return elementwise(
        lambda cell: Cell.of(Kind.INT, place_among(cell, list(index)).cast(float), INT),
        as_array(target),
    )


fixed_method(np.ndarray, "searchsorted")(searchsorted)


@method("operator", "in")
def contains(item: Any, container: Any) -> Any:
    trace = current()
    if isinstance(container, Table):
        return container.tested_for(item)
    if isinstance(container, Row):
        return item in container.labels
    with trace.within(True, is_scalar=True):
        return scalar(flag(_holds(container, item)))


def _holds(container: Any, item: Any) -> Mask:
    trace = current()
    if isinstance(container, Scalar):
        return _in_cell(item, container.cell)
    if isinstance(container, StandIn):
        if hasattr(container, "refusal"):
            container.escaped()
        array = as_array(container)
        if array.axis is not None:
            return trace.any_row(
                both(
                    array.rows.mask,
                    either(*(compared(np.equal, c, cell_of(item)) for c in array.cells())),
                )
            )
        container = [Scalar(cell) for cell in array.cells()]
    if isinstance(container, str):
        parts = {
            container[a:b] for a in range(len(container) + 1) for b in range(a, len(container) + 1)
        }
        texts.require_text(cell_of(item))
        return is_among(cell_of(item), parts, one_by_one(parts.__contains__))
    _require_plain(container)
    container = container.index if isinstance(container, pd.Series) else container
    if isinstance(container, pd.MultiIndex) and not isinstance(item, tuple):
        container = container.get_level_values(0)
    keys = list(container.flat if isinstance(container, np.ndarray) else container)
    if isinstance(item, tuple):
        return _place_of(item, sorted(keys, key=repr)) >= 0
    if holds_stand_in(keys):
        return either(*(compared(np.equal, cell_of(item), cell_of(own)) for own in keys))
    cell = cell_of(item)
    ask = one_by_one(
        lambda value: (
            (float("nan") if value != value and not cell.has(Kind.NAN) else value) in container
        )
    )
    return is_among(cell, keys, ask)


def _in_cell(item: Any, cell: Cell) -> Mask:
    trace, found = current(), list[Mask]()
    trace.raise_on(negated(cell.when(Kind.TEXT, Kind.LIST)), TypeError("a value has no items"))
    if cell.has(Kind.TEXT):
        if not isinstance(item, str):
            trace.refuse_use("between two texts that both come from the row", "Compare with `==`.")
        found.append(both(cell.when(Kind.TEXT), truth(texts.on_text(cell, methods.contains, item))))
    if cell.has(Kind.LIST):
        items = cell.value(Kind.LIST)
        equal = Items(flag(compared(np.equal, items.cell, cell_of(item))), items.present)
        found.append(
            both(cell.when(Kind.LIST), truth(statistics.of_items("any", Cell.of(Kind.LIST, equal))))
        )
    return either(*found)
