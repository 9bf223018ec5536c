"""Runs the body of a loop or of an `apply` on single values, once for each path through it."""

import inspect
import sys
import types
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from onnx_parity.convert.tracing.masks import KNOWN, Mask, assume, both, either, key_of
from onnx_parity.convert.tracing.objects.base import Unusable
from onnx_parity.convert.tracing.objects.batches import Appended, Listed
from onnx_parity.convert.tracing.objects.grids import Rows
from onnx_parity.convert.tracing.objects.merging import Paths, merged
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of
from onnx_parity.convert.tracing.rewriting import is_rewritten
from onnx_parity.convert.tracing.state import Slots, Snapshot
from onnx_parity.convert.tracing.trace import (
    MOST_PATHS,
    DeadEnd,
    Over,
    Scope,
    current,
    guard_of,
    raising_place,
)
from onnx_parity.convert.tracing.values.cells import Cell, Items, Kind, spread
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.values import Value

_CARRIES = {
    "rows": "carries {} from one row to the next",
    "groups": "carries {} from one group of rows to the next",
}


def carrying_refusal(over: Over, what: str, place: str | None = None) -> RefusedError:
    trace = current()
    if over == "items":
        fix = "Only add to it, or use a comprehension with `sum`, `any`, `len` or `join`."
        return trace.refusal(f"carries {what} from one word or letter to the next", fix, place)
    fix = "Compute each row's answer from that row alone, and build its lists in one loop."
    return trace.batch_refusal(_CARRIES[over].format(what), fix, place)


def left_early() -> NoReturn:
    """A loop is still open. That is right only if an error of one row has ended it."""
    trace = current()
    scope = trace.scopes[-1]
    if scope.raised is not None:
        raise DeadEnd(scope.raised)
    what, fix = "leaves a loop before its end", "Use `continue`, or `any` and `all`."
    trace.fail(trace.batch_refusal(what, fix, scope.place))


def each_path(
    over: Over, mask: Mask, roots: Sequence[Any], root: types.FrameType | None, rows: Rows
) -> Iterator[Scope]:
    """Yield for each path. Lists that the paths append to then hold an `Appended`."""
    trace = current()
    start, known, place = guard_of(trace.guard, mask), KNOWN.get({}), trace.place()
    items = [own.item for own in trace.lists]
    forms = [trace.forms.get(id(own)) for own in items]
    snapshot = Snapshot([*roots, *trace.containers, *items, *forms])
    scope = Scope(over, root, start, place)
    appended: dict[int, tuple[list[Any], list[tuple[Mask, Any]]]] = {}
    writes, ended, replacing = [], 0, Counter[int]()
    trace.paths = trace.paths if trace.scopes else 0
    trace.scopes.append(scope)
    while scope.waiting and key_of(start) not in trace.dead:
        trace.paths += ended > 0
        if trace.paths >= MOST_PATHS:
            trace.refuse_paths(place)
        scope.plan, scope.taken, scope.raised = scope.waiting.pop(), 0, None
        scope.guard, scope.local, scope.inner_loops = start, True, 0
        assume(mask, truth=True)
        yield scope
        if trace.scope is not scope:
            left_early()
        for owner, item in _appends(snapshot, over, place):
            appended.setdefault(id(owner), (owner, []))[1].append((scope.local, item))
        while scope.undo:
            scope.undo.pop()()
        writes += [(guard_of(mask, scope.local), *write) for write in scope.writes]
        replacing.update({id(own) for own, _ in scope.writes if isinstance(own, Listed)})
        scope.writes, ended = [], ended + 1
        KNOWN.set(known)
    trace.scopes.pop()
    if not scope.read.isdisjoint([*appended, *snapshot.iterators]):
        what = "a list that it appends to and reads" if scope.read & {*appended} else "an iterator"
        trace.fail(carrying_refusal(over, what, place))
    for own, target, change in writes:
        # Where every path gives a list a new item, no row keeps the old one.
        guard = mask if replacing.pop(id(target), 0) == ended else own
        target.write(lambda where, guard=guard, change=change: change(both(where, guard)))
    for owner, paths in appended.values():
        owner.append(Appended(_collected(over, mask, rows, paths, is_whole=len(paths) == ended)))


def _appends(snapshot: Snapshot, over: Over, place: str) -> list[tuple[list[Any], Any]]:
    """Take back what a path has appended to lists, and return it. Nothing else may change."""
    found = []
    if snapshot.has_changed_array():
        current().fail(carrying_refusal(over, "what it changes in an array", place))
    for owner, old, new in snapshot.changes():
        if isinstance(owner, list) and len(new) == len(old) + 1:
            if all(before is after for before, after in zip(old, new, strict=False)):
                found.append((owner, owner.pop()))
                continue
        elif isinstance(old, dict):
            keys = [key for key in new if old.get(key, new) is not new[key]]
            if all(isinstance(old.get(key), Unusable) or str(key)[:2] == "__" for key in keys):
                continue
        kind = "an object" if isinstance(owner, Slots) else f"a {type(owner).__name__}"
        current().fail(carrying_refusal(over, f"what it changes in {kind}", place))
    return found


def _collected(over: Over, mask: Mask, rows: Rows, paths: Paths, *, is_whole: bool) -> Any:
    kept = True if is_whole else either(*(guard for guard, _ in paths))
    item = merged(paths)
    if isinstance(item, Appended):
        item = Unusable(current().refusal("fills one list in two nested loops"))
    if any(map(_binds_late, (own for _, own in paths))):
        what = "keeps a function or a generator that reads the variables of a loop after its end"
        item = Unusable(current().refusal(what, "Compute the value inside the loop."))
    if over != "items":
        return Listed(item, rows.where(kept))
    if isinstance(item, Unusable):
        return item
    assert isinstance(mask, Value)
    present = spread(current().as_value(both(mask, kept)), mask)
    return Scalar(Cell.of(Kind.LIST, Items(cell_of(item), present)))


def _binds_late(thing: Any) -> bool:
    if isinstance(thing, list | tuple | dict):
        return any(map(_binds_late, thing.values() if isinstance(thing, dict) else thing))
    return inspect.isgenerator(thing) or (
        inspect.isfunction(thing) and is_rewritten(thing.__code__)
    )


def applied(
    function: Any, arguments: Callable[[], Sequence[Any]], rows: Rows, **options: Any
) -> Any:
    """Return what a function gives for each of the rows. The file stops where it raises."""
    trace, results, failure = current(), [], None
    for scope in each_path("rows", rows.mask, [function], sys._getframe(), rows):
        try:
            results.append((trace.call(function, *arguments(), **options), scope.local))
        except Exception as error:
            if trace.scope is not scope:
                raise
            failure = error
            trace.stop(True, error, raising_place(error) or None)
    if not results:
        raise failure or ValueError("every row raises")
    return merged([(guard, result) for result, guard in results])
