"""Keeps rows on their side of every threshold, behind a step such as a logarithm.

NumPy's functions differ from any engine's in the last bit. That decides a row that lies on a
threshold, as float32 values and whole numbers often do. So the library is asked at which inputs
each feature crosses each threshold, and the file holds the feature between the library's values
at those inputs.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_parity.convert.frame import Frame
from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.frameworks.sklearn.parts import selected
from onnx_parity.frameworks.sklearn.structure import structure_of
from onnx_parity.graph.arithmetic import Intervals
from onnx_parity.graph.values import DOUBLE, FLOAT, Accuracy, Value, joined
from onnx_parity.inputs.columns import take
from onnx_parity.inputs.structure import View
from onnx_parity.inputs.table import Table

_SIZES = np.r_[2.0**-100, 2.0 ** np.arange(-20, 50)]
_GRID = np.r_[-_SIZES[::-1], 0, _SIZES]
_TRIALS = np.array([0.25, 2, 50])
_WINDOW = np.arange(-8, 9)  # float32 steps, over which a function's last bit may go back and forth
_NEAR, _AWAY = 1e-13, 1e-10  # of a whole number: how near a cut counts, and how far it is moved
_ROUNDING = 1e-3  # of a feature's size: the file never moves it further
_MOST_COLUMNS, _BATCH_CELLS = 1000, 4_000_000


def with_exact_crossings(front: Sequence[Any], x: Frame, features: Frame, step: Any) -> Frame:
    """Return the `features` that the steps `front` make of `x`, corrected for those of `step`."""
    is_exact = all(block.accuracy == Accuracy.EXACT for block in features.blocks)
    if is_exact or not front or np.ndim(x.sample) < 2 or x.width > _MOST_COLUMNS:
        return features
    if (key := ("crossings", id(step))) not in x.answers:
        try:
            x.answers[key] = _corrected(_Front(front, x, features.width), x, features, step)
        except RowsRefusedError:  # the judge then finds the rows that flip
            x.answers[key] = features
    found: Frame = x.answers[key]
    return found


class _Front:
    """Asks the library for features, with one chosen number in each copy of a real row."""

    def __init__(self, steps: Sequence[Any], x: Frame, width: int) -> None:
        self._steps, self._table = steps, Table(x.sample)
        types = [column.dtype for column in self._table.columns]
        self.columns = [n for n, t in enumerate(types) if t.kind in "fiu" and t.itemsize >= 4]
        self.is_float32 = np.array([dtype == FLOAT for dtype in types])
        self._size = max(1, _BATCH_CELLS // max(width, x.width))
        markers = (marker for step in steps for _, marker in structure_of(step).missing_markers)
        self.gaps = [np.nan, *sorted({float(m) for m in markers if not isinstance(m, str)})]

    def seen(self, view: View, columns: Array, values: Array) -> Iterator[Array]:
        for start in range(0, len(values), self._size):
            own, new = columns[start : start + self._size], values[start : start + self._size]
            changed = take(self._table.columns, np.zeros(len(new), int))
            for index in np.unique(own):
                changed[index] = changed[index].astype(FLOAT if self.is_float32[index] else DOUBLE)
                changed[index][own == index] = new[own == index]
            rows = self._table.build(changed)
            with asking_a_model(), np.errstate(all="ignore"):
                for step in self._steps:
                    rows = step.transform(rows)
            yield as_array(view(rows)).astype(float)

    def at(self, view: View, features: Array, columns: Array, values: Array) -> Array:
        """Return one feature for each value."""
        found, start = np.empty(len(values)), 0
        for part in self.seen(view, columns, values):
            own = slice(start, start := start + len(part))
            found[own] = part[np.arange(len(part)), features[own]]
        return found

    def drivers(self, view: View) -> dict[int, int]:
        """Return the column of each feature that exactly one of the columns moves."""
        if not self.columns:
            return {}
        trials = np.array([_trials(self._table.columns[n]) for n in self.columns])
        parts = self.seen(view, np.repeat(self.columns, trials.shape[1]), trials.ravel())
        seen = np.vstack(list(parts)).reshape(*trials.shape, -1)
        moves = np.fmax.reduce(seen, axis=1) > np.fmin.reduce(seen, axis=1)
        single = np.flatnonzero(moves.sum(axis=0) == 1)
        return {int(n): self.columns[moves[:, n].argmax()] for n in single}

    def on_grid(self, view: View, drivers: dict[int, int]) -> Array:
        """Return each feature along a wide grid of its column, and NaN where the steps refuse."""
        parts = np.split(_GRID, [len(_SIZES), len(_SIZES) + 1, len(_GRID) - 40])
        return np.hstack([self.along(view, drivers, part) for part in parts])

    def along(self, view: View, drivers: dict[int, int], values: Array) -> Array:
        """Return each feature at these values of its column, or NaN if the steps refuse one."""
        if (found := self._taken(view, drivers, values)) is not None:
            return found
        found = np.full((len(drivers), len(values)), np.nan)
        columns = np.array(list(drivers.values()))
        for column in np.unique(columns):
            own = {n: column for n, other in drivers.items() if other == column}
            if (taken := self._taken(view, own, values)) is not None:
                found[columns == column] = taken
        return found

    def _taken(self, view: View, drivers: dict[int, int], values: Array) -> Array | None:
        features, columns = np.repeat(list(drivers.items()), len(values), axis=0).T
        try:
            found = self.at(view, features, columns, np.tile(values, len(drivers)))
        except RowsRefusedError:
            return None
        return found.reshape(len(drivers), -1)


def _trials(column: Array) -> Array:
    """A step that clips may answer all the fixed values alike, so add the column's own ends."""
    own = column[np.isfinite(column)]
    return np.append(_TRIALS, np.sort(own)[[0, -1]] if len(own) else _TRIALS[:2])


@dataclass(frozen=True)
class _Brackets:
    """For each threshold, a value of a column at which a feature is at most it, and one past it."""

    features: Array
    columns: Array
    cuts: Array
    low: Array
    high: Array


def _corrected(front: _Front, x: Frame, features: Frame, step: Any) -> Frame:
    blocks = [block for block in features.blocks for _ in range(block.width)]
    inexact = [n for n, block in enumerate(blocks) if block.accuracy != Accuracy.EXACT]

    def inexact_ones(rows: Any) -> Any:
        return selected(rows, inexact)

    if not (cuts := _cuts(step)) or not (drivers := front.drivers(inexact_ones)):
        return features
    points: dict[int, dict[float, float]] = defaultdict(dict)  # where each is to be asked
    for view, by_feature in cuts.items():
        for brackets in _brackets(front, view, by_feature, set(drivers.values())):
            for column, point, asked in _beside(front, view, brackets):
                points[column][point] = asked
    if not (drivers := {n: column for n, column in drivers.items() if column in points}):
        return features
    pairs = [np.transpose(sorted(points[column].items())) for column in drivers.values()]
    edges, counts = [own for own, _ in pairs], [len(own) for own, _ in pairs]
    wanted, columns = np.repeat(list(drivers.items()), counts, axis=0).T
    seen = front.at(inexact_ones, wanted, columns, np.concatenate([asked for _, asked in pairs]))
    levels = np.split(seen, np.cumsum(counts)[:-1])
    moved = [inexact[n] for n in drivers]
    inputs = joined(x.selected(list(drivers.values())))
    fills = {gap: front.along(inexact_ones, drivers, np.array([gap]))[:, 0] for gap in front.gaps}
    held = _held(joined(features.selected(moved)), inputs, edges, levels, fills)
    x.conversion.repairs.add("exact-thresholds")
    places = np.arange(features.width)
    places[moved] = features.width + np.arange(len(moved))
    blocks = Frame([*features.blocks, held], None, x.conversion).selected(places)
    return Frame(blocks, features.sample, x.conversion)


def _cuts(step: Any) -> dict[View, dict[int, list[float]]]:
    """Return for each input of the step's parts the largest value that stays below each split."""
    found: dict[View, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for splits in (own for own in structure_of(step).splits if not own.are_bends):
        if splits.tree is None:  # an edge may belong to either of its bins
            lists = [splits.thresholds, np.nextafter(splits.thresholds, -np.inf)]
        else:
            lists = [splits.tree.cuts[splits.nodes]]
        for own in lists:
            for feature, cut in zip(splits.features.tolist(), own.tolist(), strict=True):
                found[splits.view][feature].append(cut)
    return found


def _brackets(
    front: _Front, view: View, cuts: dict[int, list[float]], columns: set[int]
) -> Iterator[_Brackets]:
    """Place the cuts on the grid, wherever a feature passes them. Float32 columns come apart."""
    drivers = {n: c for n, c in front.drivers(view).items() if n in cuts and c in columns}
    if not drivers:
        return
    found: dict[bool, list[list[Array]]] = defaultdict(list)
    for (feature, column), seen in zip(drivers.items(), front.on_grid(view, drivers), strict=True):
        is_used = np.isfinite(seen) & (front.is_float32[column] | (_GRID % 1 == 0))
        grid, levels, own = _GRID[is_used], seen[is_used], np.unique(cuts[feature])
        is_past = levels > own[:, None]
        which, at = np.nonzero(np.diff(is_past, axis=1))
        falls = is_past[which, at]
        ends = own[which], grid[at + falls], grid[at + ~falls]
        found[front.is_float32[column]].append(list(np.broadcast_arrays(feature, column, *ends)))
    for parts in found.values():
        if len((brackets := _Brackets(*map(np.concatenate, zip(*parts, strict=True)))).cuts):
            yield brackets


def _beside(front: _Front, view: View, within: _Brackets) -> Iterator[tuple[int, float, float]]:
    """Yield a column, a value next to a cut, and where to ask for the features of that value.

    In a float32 column that is every such value, and in others a whole number that nearly meets it.
    """
    is_float32 = front.is_float32[within.columns[0]]

    def excess(ranks: Array, rows: Any = slice(None)) -> Array:
        values = _floats(ranks) if is_float32 else ranks.astype(float)
        seen = front.at(view, within.features[rows], within.columns[rows], values)
        return np.asarray(seen - within.cuts[rows])

    low, high = (_ranks(e) if is_float32 else e.astype(np.int64) for e in (within.low, within.high))
    while len(rows := np.flatnonzero(np.abs(high - low) > 1)):
        middle = (low[rows] + high[rows]) // 2
        is_past = excess(middle, rows) > 0
        high[rows[is_past]], low[rows[~is_past]] = middle[is_past], middle[~is_past]
    if is_float32:
        near = low[:, None] + _WINDOW
        sides = excess(near.ravel(), np.repeat(np.arange(len(low)), len(_WINDOW))) > 0
        rows, at = np.nonzero(np.diff(sides.reshape(near.shape), axis=1))
        for values in (_floats(near[rows, at]).tolist(), _floats(near[rows, at + 1]).tolist()):
            yield from zip(within.columns[rows].tolist(), values, values, strict=True)
        return
    under, over = -excess(low), excess(high)
    for own, other, gap in ((low, high, under), (high, low, over)):
        size = np.fmax(np.abs(own), 1)
        is_near = gap <= _NEAR * ((under + over) * size + np.abs(within.cuts) / 100)
        asked = own + (own - other) * np.fmin(_AWAY * size, 0.4)
        yield from zip(*(a[is_near].tolist() for a in (within.columns, own, asked)), strict=True)


def _ranks(values: Array) -> Array:
    """Number the float32 values in their order."""
    bits = np.abs(values).astype(FLOAT).view(np.int32)
    return np.asarray(bits * np.sign(values).astype(np.int64))


def _floats(ranks: Array) -> Array:
    return np.asarray(np.abs(ranks).astype(np.int32).view(FLOAT) * np.sign(ranks).astype(FLOAT))


def _held(
    feature: Value, x: Value, points: list[Array], levels: list[Array], fills: dict[float, Array]
) -> Value:
    """Hold each feature between its levels at the nearest points below and above its input.

    A missing input lies between no points, so `fills` has the features for each kind of gap.
    """
    x = x if x.dtype == FLOAT else x.cast(DOUBLE)
    found = Intervals(x, points)

    def table(values: list[Array], shift: int, like: Value) -> Value:
        padded = [np.r_[np.nan, own, np.nan][shift:][: len(own) + 1] for own in values]
        return found.look_up(padded).cast(like.dtype)

    below, above = table(levels, 0, feature), table(levels, 1, feature)
    # Only a feature that moves one way lies between its levels. Others are set on the points alone.
    rises = [int((np.diff(own) >= 0).all()) - int((np.diff(own) <= 0).all()) for own in levels]
    is_on_point = table(points, 0, x).equals(x)
    held = feature.replaced(((feature - below) * rises < 0).combined("Or", is_on_point), below)
    held = held.replaced((held - above) * rises > 0, above)
    for gap, own in fills.items():
        held = held.replaced(x.is_nan() if np.isnan(gap) else x.equals(gap), own)
    sizes = abs(feature) + [np.abs(own).mean() for own in levels]
    return feature.replaced(abs(held - feature) <= sizes * _ROUNDING, held)
