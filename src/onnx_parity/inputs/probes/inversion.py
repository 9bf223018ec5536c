"""Carries a value back through preprocessing, by bisection on the column that drives it.

No step needs an `inverse_transform`: anything monotonic in one column will do, in any composition.
"""

from dataclasses import dataclass

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, put, take
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.structure import View

_MAGNITUDE = np.int64(0x7FFF_FFFF_FFFF_FFFF)
_STEP = {"float16": 4e-3, "float32": 5e-7, "float64": 1e-15}  # a few roundings, as a share
_ROWS_PER_CALL, _MOST_HALVINGS = 2000, 5  # a call of a pipeline costs as much as many rows


@dataclass(frozen=True)
class Goals:
    """In each of `rows`, one of a part's `features` is to pass one of `values`."""

    rows: Array
    features: Array
    values: Array


class Inverter:
    def __init__(self, context: ProbeContext, view: View, seen: Array) -> None:
        self._context = context
        self._view = view
        self._numeric = context.indices("fiu")
        self._ranges = np.zeros((len(context.columns), 2))
        for index in self._numeric:
            finite = context.columns[index][np.isfinite(context.columns[index])]
            self._ranges[index] = (finite.min(), finite.max()) if finite.size else (0, 1)
        self.is_direct = seen.shape[1] == len(context.columns) and all(
            (seen[:, n] == context.columns[n]).all()
            or np.array_equal(seen[:, n], context.columns[n], equal_nan=True)
            for n in self._numeric
        )
        self.is_direct &= len(self._numeric) == seen.shape[1]
        self.drivers = np.arange(seen.shape[1]) if self.is_direct else self._find_drivers(seen)

    def solve(self, columns: Columns, goals: Goals) -> Array:
        """Write the nearest value that meets each goal into `columns`. Return which were met."""
        drivers = self.drivers[goals.features]
        if self.is_direct:
            write(columns, goals.rows, drivers, goals.values)
            return np.ones(len(drivers), bool)
        low, high, rising, found, guess = self._bracket(columns, goals)
        # Most steps are linear, so the first round looks just beside where a line meets the goal.
        steps = np.array([_STEP.get(c.dtype.name, 1.0) for c in self._context.columns])[drivers]
        margin = np.where(steps < 1, steps * (np.abs(guess) + high - low), 1)
        points = np.clip([guess - margin, guess + margin], low, high)
        halvings = int(np.clip(np.log2(_ROWS_PER_CALL / len(columns[0])), 1, _MOST_HALVINGS))
        for _ in range(65):
            if (seen := self._seen_at(columns, goals, points)) is None:
                return np.zeros(len(drivers), bool)
            is_past = np.vstack([(seen > goals.values) == rising, np.ones(len(low), bool)])
            ends, first = np.vstack([low, points, high]), is_past.argmax(axis=0)
            low, high = np.take_along_axis(ends, np.stack([first, first + 1]), axis=0)
            if self._are_adjacent(drivers, low, high)[found].all():
                break
            points = _between(low, high, halvings)
        write(columns, goals.rows[found], drivers[found], np.where(rising, low, high)[found])
        return found

    def _find_drivers(self, seen: Array) -> Array:
        """Return for each feature the column that moves it most, or -1."""
        count = len(self._numeric)
        for ends in self._brackets() if count else ():
            rows = take(self._context.columns, np.zeros(2 * count, int))
            write(
                rows, np.arange(2 * count), np.repeat(self._numeric, 2), ends[self._numeric].ravel()
            )
            moved = self._context.seen_by(self._view, rows)
            if moved is not None and moved.dtype.kind != "O":
                effects = np.nan_to_num(np.abs(moved[1::2].astype(float) - moved[::2]))
                if effects.any():
                    strongest = np.array(self._numeric)[effects.argmax(axis=0)]
                    return np.where(effects.any(axis=0), strongest, -1)
        return np.full(seen.shape[1], -1)

    def _brackets(self) -> list[Array]:
        """The data's range, then wider ones; the last keeps the sign, which a logarithm needs."""
        sizes = np.abs(self._ranges).max(axis=1, keepdims=True)
        sizes = np.where(sizes > 0, sizes, 1.0)
        wider = [self._ranges + factor * sizes * [-1, 1] for factor in (1, 100)]
        return [self._ranges, *wider, np.abs(self._ranges) * [1e-3, 1e3]]

    def _bracket(self, columns: Columns, goals: Goals) -> tuple[Array, Array, Array, Array, Array]:
        """Return the ends around each goal, whether it rises there and was found, and a guess."""
        ends = self._ranges[self.drivers[goals.features]].T
        rising, found = np.zeros((2, ends.shape[1]), bool)
        shares = np.zeros(len(found))
        for bracket in self._brackets():
            trial = bracket[self.drivers[goals.features]].T
            if (seen := self._seen_at(columns, goals, trial)) is not None:
                low, high = seen > goals.values
                new = (low != high) & ~found
                ends[:, new], rising[new] = trial[:, new], high[new]
                with np.errstate(all="ignore"):
                    shares[new] = np.nan_to_num((goals.values - seen[0]) / (seen[1] - seen[0]))[new]
                found |= new
            if found.all():
                break
        return ends[0], ends[1], rising, found, ends[0] + shares.clip(0, 1) * (ends[1] - ends[0])

    def _seen_at(self, columns: Columns, goals: Goals, points: Array) -> Array | None:
        """Return each goal's feature at each row of `points`, from one call of the steps."""
        count = len(columns[0])
        rows = goals.rows + count * np.arange(len(points))[:, None]
        moved = [np.tile(column, len(points)) for column in columns]
        write(
            moved, rows.ravel(), np.tile(self.drivers[goals.features], len(points)), points.ravel()
        )
        seen = self._context.seen_by(self._view, moved)
        return None if seen is None else np.asarray(seen[rows, goals.features], float)

    def _are_adjacent(self, drivers: Array, low: Array, high: Array) -> Array:
        adjacent = np.zeros(len(drivers), bool)
        for index in np.unique(drivers):
            column, own = self._context.columns[index], drivers == index
            adjacent[own] = stepped(_snapped(low[own], column), 1) >= _snapped(high[own], column)
        return adjacent


def _snapped(values: Array, column: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        if column.dtype.kind in "iu":
            limits = np.iinfo(column.dtype)
            values = np.floor(values).clip(limits.min, np.nextafter(limits.max + 1.0, 0))
        return values.astype(column.dtype)


def stepped(values: Array, direction: int) -> Array:
    """Return the next value that the type can hold, above (1) or below (-1)."""
    if values.dtype.kind == "f":
        return np.asarray(np.nextafter(values, values.dtype.type(direction * np.inf)))
    return np.asarray(values + 1 if direction > 0 else values - 1)


def write(columns: Columns, rows: Array, indices: Array, values: Array) -> None:
    for index in np.unique(indices):
        own = indices == index
        is_gap = np.isnan(values[own]).any()
        new = values[own] if is_gap else _snapped(values[own], columns[index])
        put(columns, index, rows[own], new)


def _between(low: Array, high: Array, halvings: int) -> Array:
    if not halvings:
        return np.zeros((0, len(low)))
    middle = _midpoint(low, high)
    return np.vstack(
        [_between(low, middle, halvings - 1), middle, _between(middle, high, halvings - 1)]
    )


def _midpoint(low: Array, high: Array) -> Array:
    """Halve the count of floats between the ends, which takes 64 steps even next to zero."""

    def flipped(bits: Array) -> Array:  # orders the bits of negative floats; its own inverse
        return np.asarray(bits ^ ((bits >> 63) & _MAGNITUDE))

    a, b = (flipped(np.ascontiguousarray(end).view(np.int64)) for end in (low, high))
    return flipped((a >> 1) + (b >> 1) + (a & b & 1)).view(np.float64)
