"""Lists with a dictionary or an object for each row, which a later loop may write into."""

import copy
from typing import Any

from onnx_parity.convert.tracing.masks import Mask
from onnx_parity.convert.tracing.objects.batches import Listed
from onnx_parity.convert.tracing.objects.forms import (
    forms_of,
    is_dictionary,
    is_record,
    noted,
    origins_of,
    parts_of,
    resolved,
)
from onnx_parity.convert.tracing.objects.merging import merged
from onnx_parity.convert.tracing.state import Snapshot
from onnx_parity.convert.tracing.trace import current


def item_at_hand(listed: Listed) -> Any:
    """Return the item of the row at hand. What the path writes into it goes back into the list."""
    scope = listed.read_in = current().scope
    if scope is None or listed.is_open:
        return listed.item
    original = resolved(listed.item)
    is_writable = type(original) is list or is_dictionary(original) or is_record(original)
    if not is_writable or original is listed.shared or scope.over != "rows":
        return original
    item = noted(copy.copy(original), [original])
    snapshot = Snapshot([item])

    def keep(where: Mask) -> None:
        listed.item = item if where is True else merged([(where, item), (True, listed.item)])
        if snapshot.changes():
            _outdate_others(listed, origins_of(item))

    listed.write(keep)
    listed.is_open = True
    scope.undo.append(lambda: setattr(listed, "is_open", False))
    return item


def _outdate_others(listed: Listed, origins: set[int]) -> None:
    trace = current()
    for other in trace.lists:
        if other is not listed and any(origins & origins_of(own) for own in _within(other.item)):
            other.outdated = trace.refusal(
                "writes into items that another list holds too, and uses that list",
                "Go through one list alone, and choose its items with `if`.",
            )
            if other.read_in is listed.read_in:
                trace.fail(other.outdated)


def _within(thing: Any, depth: int = 3) -> list[Any]:
    """Return a thing and all that it holds, as far as that can change."""
    inner = [own for _, own in forms_of(thing) if own is not thing]
    if (parts := parts_of(thing)) is None and not inner:
        return []
    inner += (parts or {}).values()
    return [thing, *(part for own in inner if depth for part in _within(own, depth - 1))]
