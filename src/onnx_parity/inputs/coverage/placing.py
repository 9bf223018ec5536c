"""Makes rows that a part sees at given points, through the steps in front of it."""

import functools

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.coverage.reaching import Reacher
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.probes.inversion import Goals
from onnx_parity.inputs.structure import View

_MOST_COLUMNS = 2000  # behind a step: finding what each one drives takes their square in cells
_NEWTON_STEPS = 2
_MOST_BISECTED = 20_000_000  # goals times columns


class Placer:
    """It does what it can. Only the part itself can tell where a row has landed."""

    def __init__(self, context: ProbeContext, view: View, seen: Array) -> None:
        self._context, self._view, self._seen = context, view, seen
        numbers = context.indices("fiub")
        self._is_direct = len(numbers) == len(context.columns) == seen.shape[1] and all(
            np.array_equal(seen[:, n], context.columns[n], equal_nan=True) for n in numbers
        )
        self.is_able = self._is_direct or len(numbers) <= _MOST_COLUMNS

    @functools.cached_property
    def _reacher(self) -> Reacher:
        return Reacher(self._context, self._view, self._seen)

    def learn_bins(self) -> None:
        if not self._is_direct:
            self._reacher.learn_bins()

    @property
    def drivers(self) -> Array:
        """For each feature the column of numbers that moves it most, or -1."""
        return np.arange(self._seen.shape[1]) if self._is_direct else self._reacher.drivers

    def rows(self, points: Array, offsets: Array, rng: np.random.Generator) -> Columns:
        """Return a row for each point plus its offset. A NaN leaves that feature free.

        Categories and words follow the point alone.
        """
        context, goals = self._context, points + offsets
        columns = take(context.columns, rng.integers(context.rows, size=len(points)))
        if self._is_direct:
            return [_moved_to(own, goal) for own, goal in zip(columns, goals.T, strict=True)]
        for index in self._numbers:
            columns[index][np.isnan(columns[index])] = self._usual[index]
        self._reacher.write_nearest_terms(columns, points)
        goals[:, self.drivers < 0] = np.nan
        if (misses := self._misses(columns, goals)) is None:
            return columns
        for _ in range(_NEWTON_STEPS if self._numbers else 0):
            moved = list(columns)
            for index, shift in zip(self._numbers, (misses @ self._inverse).T, strict=True):
                moved[index] = _moved_to(columns[index], columns[index] + shift)
            self._keep_nearer(columns, misses, moved, goals)
        self._bisect(columns, misses, goals, np.abs(misses) > np.abs(offsets) / 4 + _noise(goals))
        return columns

    def _bisect(self, columns: Columns, misses: Array, goals: Array, is_far: Array) -> None:
        """Follow a step that is not linear. Each column serves the first feature that it drives."""
        firsts = np.unique(self.drivers, return_index=True)[1]
        rows, places = np.nonzero(is_far[:, firsts])
        if 0 < len(rows) * len(firsts) <= _MOST_BISECTED:
            moved, features = [column.copy() for column in columns], firsts[places]
            self._reacher.inverter.solve(moved, Goals(rows, features, goals[rows, features]))
            self._keep_nearer(columns, misses, moved, goals)

    def _misses(self, columns: Columns, goals: Array) -> Array | None:
        if (seen := self._context.seen_by(self._view, columns)) is None:
            return None
        return np.where(np.isnan(goals), 0, np.where(np.isfinite(seen), goals - seen, np.nan))

    def _keep_nearer(self, columns: Columns, misses: Array, moved: Columns, goals: Array) -> None:
        if (others := self._misses(moved, goals)) is not None:
            before, after = (np.abs(own).sum(axis=1) for own in (misses, others))
            is_nearer = after < np.nan_to_num(before, nan=np.inf)
            misses[is_nearer] = others[is_nearer]
            for index in self._numbers:
                columns[index][is_nearer] = moved[index][is_nearer]

    @functools.cached_property
    def _numbers(self) -> list[int]:
        return [n for n in self._context.indices("fiu") if n not in self._context.categories]

    @functools.cached_property
    def _usual(self) -> dict[int, float]:
        columns = {n: self._context.columns[n] for n in self._numbers}
        finite = {n: own[np.isfinite(own)] for n, own in columns.items()}
        return {n: float(np.median(own)) if len(own) else 0.0 for n, own in finite.items()}

    @functools.cached_property
    def _inverse(self) -> Array:
        """How to move the columns for a wanted move of the features, were the steps linear."""
        count = len(self._numbers)
        columns, sizes = take(self._context.columns, np.zeros(count + 1, int)), np.ones(count)
        for row, index in enumerate(self._numbers):
            own = self._context.columns[index]
            spread = own[np.isfinite(own)].std() if np.isfinite(own).any() else 0
            sizes[row] = (spread if own.dtype.kind == "f" else np.ceil(spread)) or 1
            values = self._usual[index] + sizes[row] * (np.arange(count + 1) == row + 1)
            columns[index] = _moved_to(columns[index], values)
        if (seen := self._context.seen_by(self._view, columns)) is None:
            return np.zeros((self._seen.shape[1], count))
        effects = np.nan_to_num(seen[1:].astype(float) - seen[0], posinf=0, neginf=0)
        return np.asarray(np.linalg.pinv(effects * (self.drivers >= 0), 1e-10) * sizes)


def _noise(goals: Array) -> Array:
    return np.asarray(np.abs(goals) * 4 * np.finfo(np.float32).eps)


def _moved_to(column: Array, values: Array) -> Array:
    """Return the nearest values that the column's type holds. A NaN keeps the column's own."""
    if column.dtype.kind == "f":
        low, high = np.finfo(column.dtype).min, np.finfo(column.dtype).max
    elif column.dtype.kind == "b":
        values, low, high = np.rint(values), 0, 1
    else:
        limits = np.iinfo(column.dtype)
        values, low, high = np.rint(values), limits.min, min(limits.max, 2**62)
    is_given = ~np.isnan(values)
    moved = column.copy()
    moved[is_given] = values[is_given].clip(low, high)
    return moved
