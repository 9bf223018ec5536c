"""Lists with a dictionary or an object for each row, which a later loop may write into."""

import copy
from typing import Any

from onnx_parity.convert.tracing.masks import Mask
from onnx_parity.convert.tracing.objects.batches import Listed
from onnx_parity.convert.tracing.objects.merging import is_record, merged, noted, origins_of
from onnx_parity.convert.tracing.state import Snapshot
from onnx_parity.convert.tracing.trace import current


def item_at_hand(listed: Listed) -> Any:
    """Return the item of the row at hand. What the path writes into it goes back into the list."""
    scope, original = current().scope, listed.item
    is_writable = type(original) in (dict, list) or is_record(original)
    if not is_writable or listed.is_open or scope is None or scope.over != "rows":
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
        if other is not listed and any(origins & origins_of(own) for own in _parts(other.item)):
            other.outdated = trace.refusal(
                "writes into items that another list holds too, and uses that list later",
                "Go through that list itself, and choose its items with `if`.",
            )


def _parts(thing: Any, depth: int = 3) -> list[Any]:
    """Return a thing and all that it holds, as far as it can change."""
    if isinstance(thing, dict) or is_record(thing):
        inner = list((thing if isinstance(thing, dict) else vars(thing)).values())
    elif isinstance(thing, list | tuple):
        inner = list(thing)
    else:
        return []
    return [thing, *(part for own in inner if depth for part in _parts(own, depth - 1))]
