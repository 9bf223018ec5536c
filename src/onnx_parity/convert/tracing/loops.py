"""Python's loops over stand-ins. One turn stands for all rows, or for all words of a text."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from onnx_parity.convert.text import methods
from onnx_parity.convert.tracing.carrying import Carried
from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.objects.base import StandIn
from onnx_parity.convert.tracing.objects.batches import Groups, Listed, RowIndex, RowNumber
from onnx_parity.convert.tracing.objects.conversions import lifted, same_rows
from onnx_parity.convert.tracing.objects.grids import Array, Rows, Series
from onnx_parity.convert.tracing.objects.merging import merged
from onnx_parity.convert.tracing.objects.scalars import Scalar, scalar
from onnx_parity.convert.tracing.paths import each_path
from onnx_parity.convert.tracing.rewriting import is_rewritten
from onnx_parity.convert.tracing.state import of_frame
from onnx_parity.convert.tracing.trace import Over, current, users_frames
from onnx_parity.convert.tracing.values import texts
from onnx_parity.convert.tracing.values.cells import Kind, as_python, chosen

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


def _fresh(listed: Listed) -> Any:
    """Return a list's item. What the path writes into it goes back into the list."""
    if type(listed.item) not in (dict, list):
        return listed.item
    item = copy.copy(listed.item)

    def keep(where: Mask) -> None:
        listed.item = item if where is True else merged([(where, item), (True, listed.item)])

    listed.write(keep)
    return item


def turns_of(thing: Any) -> Turns | None:
    """Return None for what has the same items in every row."""
    item: Callable[[], Any]
    if isinstance(thing, Scalar):
        return _items_of(thing)
    if isinstance(thing, Groups):
        return Turns("groups", thing.rows.mask, thing.rows, lambda: thing.item(scalar(thing.key)))
    if isinstance(thing, EachRow):
        item = thing.item
    elif isinstance(thing, Series):
        item = lambda: scalar(as_python(thing.cell))  # noqa: E731
    elif isinstance(thing, Listed):
        item = lambda: _fresh(thing)  # noqa: E731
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


def _turning(turns: Turns, names: Sequence[str]) -> Iterator[Any]:
    frame, mask = next(users_frames(), None), both(turns.mask)
    roots = of_frame(frame) if frame else []
    variables = [Carried(frame, name, turns.over) for name in names] if frame else []
    for variable in variables:
        variable.begin_path()
    for scope in each_path(turns.over, mask, roots, frame, turns.rows):
        yield turns.item()
        for variable in variables:
            variable.end_path(scope.local)
            variable.begin_path()
    for variable in variables:
        variable.finish(mask)


def looped(thing: Any, carried: Sequence[str] = ()) -> Any:
    """Return what a `for` goes through. `carried` are the variables that outlive a turn."""
    thing = lifted(collected(thing) if is_traced_generator(thing) else thing)
    if (turns := turns_of(thing)) is None:
        return thing.parts() if isinstance(thing, StandIn) else thing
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
    for item in thing if is_traced_generator(thing) else looped(thing):
        if keeps(item):
            found.append(change(item))
        if len(found) > _MOST_ITEMS:
            trace.refuse(f"goes through a generator of more than {_MOST_ITEMS} items")
    return lifted(found)
