"""The rows that verify a model's fitted tables, other than its trees, categories and words."""

from collections import defaultdict
from collections.abc import Iterator

import onnx

from onnx_parity.inputs.coverage.knots import KnotCoverage
from onnx_parity.inputs.coverage.placing import Placer
from onnx_parity.inputs.coverage.stored_rows import StoredRowCoverage
from onnx_parity.inputs.coverage.tally import Rows, Tally
from onnx_parity.inputs.probes.context import NoRowsError, ProbeContext
from onnx_parity.inputs.structure import View


class TableCoverage:
    def __init__(self, context: ProbeContext) -> None:
        self._context = context
        self._knots = [KnotCoverage(context, own) for own in context.structure.knots]
        self._stored = [StoredRowCoverage(context, own) for own in context.structure.stored_rows]
        self._placers: dict[View, Placer] = {}

    def rows(self, file: onnx.ModelProto, *, with_gaps: bool) -> Iterator[Rows]:
        """Only rows with a missing value reach an imputer's table. `with_gaps` allows them."""
        is_first = True
        for rows in self._rows(file, with_gaps):
            yield rows
            is_first = False
        if is_first and (self._knots or self._stored):
            raise NoRowsError("none that could be made reaches an entry of the model's tables")

    def _rows(self, file: onnx.ModelProto, with_gaps: bool) -> Iterator[Rows]:
        for knots in self._knots:
            if placer := self._placer(knots.table.view, len(knots.table.by_feature)):
                yield from knots.rows(placer)
        for stored in (own for own in self._stored if with_gaps or own.table.gap is None):
            if placer := self._placer(stored.table.view, stored.table.points.shape[1]):
                yield from stored.rows(placer, file)

    def _placer(self, view: View, width: int) -> Placer | None:
        if view not in self._placers:
            context = self._context.reaching(view)
            seen = context.seen_by(view)
            if seen is None or seen.dtype == object or seen.shape[1] != width:
                return None
            self._placers[view] = Placer(context, view, seen)
        return self._placers[view] if self._placers[view].is_able else None

    def tallies(self) -> dict[str, Tally]:
        found: dict[str, Tally] = defaultdict(Tally)
        for stored in self._stored:
            stored.add_to(found[stored.table.kind])
        for knots in self._knots:
            knots.add_to(found["knots"])
        return dict(found)
