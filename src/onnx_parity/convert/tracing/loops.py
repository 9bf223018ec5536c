"""Python's loops over stand-ins. One turn stands for all rows, or for all words of a text."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnx_parity.convert.text import methods
from onnx_parity.convert.tracing.carrying import Carried
from onnx_parity.convert.tracing.masks import Mask, both, either, key_of, negated
from onnx_parity.convert.tracing.objects.base import StandIn, require_up_to_date
from onnx_parity.convert.tracing.objects.batches import Groups, Listed, RowIndex, RowNumber
from onnx_parity.convert.tracing.objects.conversions import lifted, same_rows
from onnx_parity.convert.tracing.objects.grids import Array, Rows, Series
from onnx_parity.convert.tracing.objects.items import item_at_hand
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of, scalar
from onnx_parity.convert.tracing.paths import each_path
from onnx_parity.convert.tracing.rewriting import is_rewritten
from onnx_parity.convert.tracing.state import of_frame
from onnx_parity.convert.tracing.trace import DeadEnd, Exits, Over, current, users_frames
from onnx_parity.convert.tracing.values import statistics, texts
from onnx_parity.convert.tracing.values.cells import (
    Items,
    Kind,
    as_python,
    chosen,
    count_of,
    spread,
    whole,
)
from onnx_parity.graph.values import DOUBLE, INT, Value

_MOST_ITEMS = 100_000  # that a generator may give


@dataclass(frozen=True, eq=False)
class Turns:
    """What a loop goes through. `item` makes the loop's variable anew for each path."""

    over: Over
    mask: Mask
    rows: Rows
    item: Callable[[], Any]


class EachRow(StandIn):
    """Such as `iterrows()`, or `zip` of columns."""

    owner = "iterator"

    def __init__(self, rows: Rows, item: Callable[[], Any]) -> None:
        self.rows, self.item = rows, item


class _Numbered(StandIn):
    """`enumerate` of the words of a text."""

    owner = "iterator"

    def __init__(self, turns: Turns) -> None:
        self.turns = turns


def numbered(turns: Turns, start: int) -> _Numbered:
    assert isinstance(turns.mask, Value)
    place = turns.mask.cast(DOUBLE).op("CumSum", turns.mask.constant(1, INT)) + (start - 1)
    return _Numbered(replace(turns, item=lambda: (Scalar(whole(place)), turns.item())))


def turns_of(thing: Any) -> Turns | None:
    """Return None for what has the same items in every row."""
    item: Callable[[], Any]
    if isinstance(thing, Scalar):
        return _items_of(thing)
    if isinstance(thing, _Numbered):
        return thing.turns
    if isinstance(thing, Groups):
        return Turns("groups", thing.rows.mask, thing.rows, lambda: thing.item(scalar(thing.key)))
    if isinstance(thing, EachRow):
        item = thing.item
    elif isinstance(thing, Series):
        item = lambda: scalar(as_python(thing.cell))  # noqa: E731
    elif isinstance(thing, Listed):
        item = lambda: item_at_hand(thing)  # noqa: E731
    elif isinstance(thing, RowIndex):
        item = lambda: RowNumber(thing.among)  # noqa: E731
    elif isinstance(thing, Array) and thing.axis == 0:
        item = lambda: thing.part(thing.slots[0], None)  # noqa: E731
    else:
        return None
    return Turns("rows", thing.rows.mask, thing.rows, item)


def _items_of(value: Scalar) -> Turns:
    trace, cell = current(), value.cell
    if any(scope.over == "items" for scope in trace.scopes):
        trace.refuse("has one loop over words or letters inside another", "Use `re.sub` there.")
    with trace.within(True, is_scalar=True):
        trace.raise_on(negated(cell.when(Kind.TEXT, Kind.LIST)), TypeError("a value has no items"))
    if cell.has(Kind.TEXT):
        cell = chosen(cell.when(Kind.TEXT), texts.on_text(cell, methods.letters_of), cell)
    items = cell.value(Kind.LIST)
    return Turns("items", items.present, Rows(), lambda: scalar(items.cell))


def zipped(things: list[Any]) -> EachRow:
    turns = [turns_of(thing) for thing in things]
    own = [turn for turn in turns if turn is not None and turn.over == "rows"]
    if len(own) < len(turns):
        current().refuse_use("on values of the rows together with other things")
    return EachRow(same_rows(own), lambda: tuple(turn.item() for turn in own))


def _turning(turns: Turns, names: Sequence[str], exits: Exits | None = None) -> Iterator[Any]:
    trace, frame, mask = current(), next(users_frames(), None), both(turns.mask)
    roots = of_frame(frame) if frame else []
    variables = [Carried(frame, name, turns.over) for name in names] if frame else []
    for variable in variables:
        variable.begin_path()
    for scope in each_path(turns.over, mask, roots, frame, turns.rows):
        scope.exits = {} if exits is None else exits
        try:
            yield turns.item()
        except GeneratorExit:
            trace.leave(scope)
            raise
        for variable in variables:
            variable.end_path(scope.local)
            variable.begin_path()
    for variable in variables:
        variable.finish(mask)


def _through_items(turns: Turns, names: Sequence[str]) -> Iterator[Any]:
    """Go through the words before the first that leaves the loop, and then take that one alone."""
    trace = current()
    outer, present = trace.scope, turns.mask
    assert isinstance(present, Value)
    if outer is None:
        trace.refuse_batch("goes through a value of one row")
    outer.inner_loops += 1
    exits = trace.exits.setdefault((key_of(outer.guard), trace.place(), outer.inner_loops), {})
    if not exits:
        yield from _turning(turns, names, exits)
        return
    leaves = spread(trace.as_value(both(present, either(*exits.values()))), present)
    count = leaves.cast(DOUBLE).op("CumSum", leaves.constant(1, INT))
    if True not in exits:
        yield from _turning(replace(turns, mask=both(present, count.equals(0))), names, exits)
    if trace.branch(count_of(leaves) > 0):
        is_first, item = leaves.op("And", count.equals(1)), turns.item()

        def taken(own: Any) -> Any:
            return scalar(statistics.last_of(Items(cell_of(own), is_first)))

        yield tuple(map(taken, item)) if isinstance(item, tuple) else taken(item)
        raise DeadEnd  # no row takes this path, on which that word stays in the loop


def _in_order(thing: Any) -> Any:
    """The order of a set of texts differs between processes, and the file's bytes must not."""
    has_texts = isinstance(thing, set | frozenset) and any(isinstance(own, str) for own in thing)
    return sorted(thing, key=repr) if has_texts else thing


def looped(thing: Any, carried: Sequence[str] = ()) -> Any:
    """Return what a `for` goes through. `carried` are the variables that outlive a turn."""
    thing = lifted(collected(thing) if is_traced_generator(thing) else thing)
    if (turns := turns_of(thing)) is None:
        return thing.parts() if isinstance(thing, StandIn) else _in_order(thing)
    if isinstance(thing, EachRow | _Numbered):
        require_up_to_date(thing)
        thing.outdated = current().refusal(
            "goes through an iterator that it later reads a second time", "Make a list of it."
        )
    if turns.over == "items":
        return _through_items(turns, carried)
    return [turns.item()] if turns.rows.is_single else _turning(turns, carried)


def is_traced_generator(thing: Any) -> bool:
    return inspect.isgenerator(thing) and is_rewritten(thing.gi_code)


def collected(
    thing: Any,
    change: Callable[[Any], Any] = lambda item: item,
    keeps: Callable[[Any], bool] = lambda item: True,
) -> Any:
    """As `[change(item) for item in thing if keeps(item)]`."""
    trace, found = current(), list[Any]()
    trace.containers.append(found)

    def collect() -> None:
        for item in thing if is_traced_generator(thing) else looped(thing):
            if keeps(item):
                found.append(change(item))
            if len(found) > _MOST_ITEMS:
                trace.refuse(f"goes through a generator of more than {_MOST_ITEMS} items")

    trace.closing(collect)
    return lifted(found)


def first_item(items: Any, *default: Any) -> Any:
    """As `next`. A generator that goes through words runs to its end first."""
    frame = items.gi_frame if is_traced_generator(items) else None
    inner = frame and frame.f_locals.get(".0")
    is_of_words = getattr(inner, "gi_code", None) is _through_items.__code__
    return next(iter(looped(items)) if is_of_words else items, *default)
