"""Puts rows below each other with `concat`: the parts of a batch, or the tables of single rows."""

from collections.abc import Sequence
from typing import Any

from onnx_parity.convert.tracing.masks import Mask, both, either
from onnx_parity.convert.tracing.objects.base import StandIn, Unusable
from onnx_parity.convert.tracing.objects.batches import Listed, RowIndex, of_batch
from onnx_parity.convert.tracing.objects.broadcasting import require_same_index
from onnx_parity.convert.tracing.objects.grids import Series
from onnx_parity.convert.tracing.objects.merging import merged_rows
from onnx_parity.convert.tracing.objects.tables import Table, with_rows
from onnx_parity.convert.tracing.trace import current


def _unknown_order() -> Unusable:
    fix = "Put them back in order with `sort_index()` or `reindex(rows.index)`."
    return of_batch("puts rows below each other with `concat`", fix)


class Shuffled(Unusable):
    """Rows that have kept their labels, and lost their order."""

    def __init__(self, ordered: Table | Series) -> None:
        super().__init__(_unknown_order().refusal)
        self.ordered, self.real_type = ordered, ordered.real_type

    def attribute(self, name: str) -> Any:
        if name in ("sort_index", "reindex"):
            return self.ordered.attribute(name)
        return _ByLabel(self) if name == "loc" else self.plain()

    def special(self, name: str, *arguments: Any) -> Any:
        is_read = name == "[]" and isinstance(self.ordered, Table)
        if not is_read or not isinstance(arguments[0], str | list):
            return self.escaped() if name.endswith("=") else self.plain()
        return Shuffled(self.ordered[arguments[0]])


class _ByLabel(Unusable):
    def __init__(self, rows: Shuffled) -> None:
        super().__init__(rows.refusal)
        self._ordered = rows.ordered

    def special(self, name: str, *arguments: Any) -> Any:
        key = arguments[0][0] if isinstance(arguments[0], tuple) else arguments[0]
        if name != "[]" or not isinstance(key, RowIndex):
            self.escaped()
        return self._ordered.attribute("loc")[arguments[0]]


def _joined(parts: Sequence[Table | Series]) -> Any:
    seen: Mask = False
    for part in parts:
        require_same_index(parts[0].rows, part.rows)
        current().limit(both(seen, part.rows.mask), "a row is in two parts of a table")
        seen = either(seen, part.rows.mask)
    return merged_rows([(part.rows.mask, part) for part in parts])


def below_each_other(parts: Any, *, ignore_index: bool) -> Any:
    if isinstance(parts, Listed) and isinstance(item := parts.item, Table | Series):
        if item.rows.is_single:
            return with_rows(item, parts.rows.renumbered())
        groups = with_rows(item, item.rows.where(parts.rows.mask))
        return _unknown_order() if ignore_index else Shuffled(groups)
    if isinstance(parts, StandIn) or not all(isinstance(own, Table | Series) for own in parts):
        return _unknown_order()
    if len(parts) == 1:
        only = parts[0].attribute("copy")()
        return only.attribute("reset_index")(drop=True) if ignore_index else only
    if ignore_index or any(own.rows.mask is True or own.rows.is_single for own in parts):
        return _unknown_order()
    found = _joined(parts)
    return found if isinstance(found, Unusable) else Shuffled(found)
