"""The rows that verify quantiles, bin edges, and the knots of splines and isotonic curves."""

from collections.abc import Iterator

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import take
from onnx_parity.inputs.coverage.placing import Placer
from onnx_parity.inputs.coverage.tally import Rows, Tally
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.structure import Knots

# How far from its knot a row lies in each try, as a share of the way to the next knot.
_ON_CURVES, _AT_STEPS = (0.3, 0.1), (0.01, 0.45)
_FIRST_BATCH = 200
_LEAST_GAP = 1e-5  # of a knot or the knots' range: between nearer ones, rows show only rounding


class _Feature:
    """Each knot has two sides. Side 2n is below knot n, and side 2n + 1 above it."""

    def __init__(self, knots: Array) -> None:
        self.knots = np.unique(knots[np.isfinite(knots)]).astype(float)
        gaps = np.diff(self.knots)
        outer = gaps.mean() if len(gaps) else np.abs(self.knots).sum() or 1.0
        self.reach = np.stack([-np.r_[outer, gaps], np.r_[gaps, outer]], axis=1).ravel()
        self.is_open = np.ones(2 * len(self.knots), bool)

    def pending(self) -> Array:
        sides = np.flatnonzero(self.is_open)
        sizes = np.minimum(np.abs(self.knots[sides // 2]), np.ptp(self.knots))
        return np.asarray(sides[np.abs(self.reach[sides]) > _LEAST_GAP * sizes])

    def sides_of(self, values: Array) -> Array:
        """Return the side of the nearest knot on which each value lies, or -1."""
        nearest = np.searchsorted((self.knots[1:] + self.knots[:-1]) / 2, values)
        sides = 2 * nearest + (values >= self.knots[nearest])
        return np.where(
            np.abs(values - self.knots[nearest]) <= np.abs(self.reach[sides]), sides, -1
        )


class KnotCoverage:
    def __init__(self, context: ProbeContext, table: Knots) -> None:
        self._context, self.table = context, table
        every = enumerate(map(_Feature, table.by_feature))
        self._features = {n: own for n, own in every if len(own.knots)}

    def add_to(self, tally: Tally) -> None:
        """A step needs a row on each side. On a curve, the knot shapes both."""
        for number, feature in self._features.items():
            sides = feature.is_open.reshape(-1, 2)
            left = np.flatnonzero(sides.any(axis=1) if self.table.are_steps else sides.all(axis=1))
            tally.add(len(sides), left, f"knot {{}} of feature {number} of {self.table.name}")

    def rows(self, placer: Placer) -> Iterator[Rows]:
        """One row serves a knot of every feature."""
        rng, width = self._context.rng("coverage knots"), len(self.table.by_feature)
        size = _FIRST_BATCH
        for share in _AT_STEPS if self.table.are_steps else _ON_CURVES:
            pending = {n: rng.permutation(own.pending()) for n, own in self._features.items()}
            while count := min(max(map(len, pending.values()), default=0), size):
                points, offsets = np.full((count, width), np.nan), np.zeros((count, width))
                for number, feature in self._features.items():
                    sides, pending[number] = np.split(pending[number], [count])
                    points[: len(sides), number] = feature.knots[sides // 2]
                    offsets[: len(sides), number] = share * feature.reach[sides]
                yield from self._landed(placer, points, offsets, rng)
                size = self._context.batch_rows(width)

    def _landed(
        self, placer: Placer, points: Array, offsets: Array, rng: np.random.Generator
    ) -> Iterator[Rows]:
        columns = placer.rows(points, offsets, rng)
        if (seen := self._context.seen_by(self.table.view, columns)) is None:
            return
        found = [(own, own.sides_of(seen[:, n])) for n, own in self._features.items()]
        is_new = [(sides >= 0) & feature.is_open[sides] for feature, sides in found]
        kept = np.flatnonzero(np.any(is_new, axis=0))

        def mark(agreeing: Array) -> None:
            for feature, sides in found:
                own = sides[kept[agreeing]]
                feature.is_open[own[own >= 0]] = False

        if len(kept):
            yield Rows(take(columns, kept), mark)
