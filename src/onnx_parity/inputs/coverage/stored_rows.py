"""The rows that verify a table of points: stored neighbours, support vectors or centres."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.inputs.columns import take
from onnx_parity.inputs.coverage.placing import Placer
from onnx_parity.inputs.coverage.suspects import differing_cells
from onnx_parity.inputs.coverage.tally import Rows, Tally
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.structure import StoredRows

# How far from its entry a row lies in each try, as a share of the way to the next entry.
_SHARES = (0.4, 0.1, 0.01)
_LEAST_ROWS, _FIRST_BATCH, _LATER_BATCH = 32, 200, 2000
_MOST_WORK = 1e10  # rows times entries times features: what is left then stays unverified
_MOST_COMPARED_CELLS = 20_000_000
_MOST_SUSPECTS, _ROWS_PER_SUSPECT = 8, 1000
_SPACING_SAMPLE = 32


class StoredRowCoverage:
    def __init__(self, context: ProbeContext, table: StoredRows) -> None:
        self._context, self.table = context, table
        self._count, self._width = table.points.shape
        # An imputer reads an entry's value where the row has a gap, so each half is left out once.
        self._open = np.ones((1 if table.gap is None else 2, self._count), bool)
        self._batch = min(context.batch_rows(max(self._count, self._width)), _LATER_BATCH)

    def add_to(self, tally: Tally) -> None:
        left = np.flatnonzero(self._open.any(axis=0))
        tally.add(self._count, left, f"row {{}} of {self.table.name}")

    def rows(self, placer: Placer, file: onnx.ModelProto) -> Iterator[Rows]:
        rng = self._context.rng(f"coverage {self.table.kind}")
        room, size = _MOST_WORK / (self._count * max(self._width, 16)), _FIRST_BATCH
        for points in self._suspects(file):
            for start in range(0, _ROWS_PER_SUSPECT, self._batch):
                count = min(self._batch, _ROWS_PER_SUSPECT - start)
                shares = np.exp(rng.uniform(np.log(0.3), np.log(6), (count, 1)))
                around = points[rng.integers(2, size=count)]
                yield from self._near(
                    placer, around, shares, rng.integers(2, size=count), None, rng
                )
        for attempt, share in enumerate(_SHARES):
            if attempt and self._open.any():
                placer.learn_bins()
            pending = rng.permutation(np.flatnonzero(self._open))
            if not attempt:
                pending = np.resize(pending, max(len(pending), _LEAST_ROWS))
            while room > 0 and (pending := pending[self._open.ravel()[pending]]).size:
                own, pending = np.split(pending, [min(size, self._batch)])
                room, size = room - len(own), _LATER_BATCH
                halves, entries = np.divmod(own, self._count)
                yield from self._near(placer, self._points(entries), share, halves, entries, rng)

    def _points(self, entries: Array | slice) -> Array:
        return as_array(self.table.points[entries]).astype(float)

    def _suspects(self, file: onnx.ModelProto) -> Iterator[Array]:
        """Yield pairs of points: where the model has an entry, and where the file seems to."""
        if self._count * self._width > _MOST_COMPARED_CELLS:
            return
        table = np.column_stack([self._points(slice(None)), *self.table.answers()])
        for entry, column, value in itertools.islice(differing_cells(file, table), _MOST_SUSPECTS):
            pair = table[[entry, entry]]
            pair[1, column] = value
            yield pair[:, : self._width]

    @functools.cached_property
    def _spacing(self) -> Array:
        """For each feature, its part in the usual distance from an entry to the next."""
        rng = self._context.rng("coverage spacing")
        some = rng.permutation(self._count)[: _MOST_COMPARED_CELLS // 10 // self._width + 2]
        points = np.nan_to_num(self._points(some))
        squares = np.array([((points - own) ** 2).mean(axis=1) for own in points[:_SPACING_SAMPLE]])
        nearest = np.sqrt(np.median(np.where(squares > 0, squares, np.inf).min(axis=1)))
        return np.asarray(np.minimum(nearest, points.std(axis=0)))

    def _near(
        self,
        placer: Placer,
        points: Array,
        shares: Array | float,
        halves: Array,
        entries: Array | None,
        rng: np.random.Generator,
    ) -> Iterator[Rows]:
        """Yield the rows that the library says reach their `entries`, or any entry if None."""
        offsets = shares * self._spacing * rng.normal(size=points.shape)
        columns, gap = placer.rows(points, offsets, rng), self.table.gap
        halves = halves % len(self._open)
        if gap is not None:
            drivers = np.intersect1d(placer.drivers, self._context.indices("f"))
            for place, index in enumerate(drivers):
                columns[index][halves == place % 2] = gap
        if (seen := self._context.seen_by(self.table.view, columns)) is None:
            return
        kept = np.flatnonzero((np.isfinite(seen) | (np.isnan(seen) & (gap is not None))).all(1))
        if not len(kept):
            return
        reached = self.table.reached_by(seen[kept])
        fits = reached.any(1) if entries is None else reached[np.arange(len(kept)), entries[kept]]
        kept, reached = kept[fits], reached[fits]

        def mark(agreeing: Array) -> None:
            for half, is_open in enumerate(self._open):
                is_open &= ~reached[agreeing[halves[kept[agreeing]] == half]].any(axis=0)

        if len(kept):
            yield Rows(take(columns, kept), mark)
