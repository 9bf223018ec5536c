"""Keeps float32 rows on their side of every threshold, behind a step such as a logarithm.

NumPy's float32 functions differ from any engine's in the last bit, and a threshold is often a value
of the training data. So the library is asked at which inputs each feature crosses each threshold,
and the file holds the feature between the library's values at those inputs.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.building.arithmetic import Intervals
from onnx_parity.core.building.values import FLOAT, Accuracy, Value, joined
from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.frameworks.sklearn.parts import selected
from onnx_parity.frameworks.sklearn.repairs.frame import Frame
from onnx_parity.frameworks.sklearn.structure import structure_of
from onnx_parity.inputs.columns import take
from onnx_parity.inputs.structure import View
from onnx_parity.inputs.table import Table

_SIZES = np.r_[1e-30, 2 ** np.arange(-20, 40, 0.5)]
_GRID = np.r_[-_SIZES[::-1], 0, _SIZES].astype(np.float32)
_TRIALS = np.array([0.25, 2, 50], np.float32)
_WINDOW = np.arange(-8, 9)  # float32 steps, over which a function's last bit may go back and forth
_ROUNDING = 1e-3  # of a feature's size: the file never moves it further
_BATCH_CELLS = 4_000_000


def with_exact_crossings(front: Sequence[Any], x: Frame, features: Frame, step: Any) -> Frame:
    """Return the `features` that the steps `front` make of `x`, corrected for those of `step`."""
    is_exact = all(block.accuracy == Accuracy.EXACT for block in features.blocks)
    if is_exact or not front or np.ndim(x.sample) < 2:
        return features
    if (key := ("crossings", id(step))) not in x.answers:
        x.answers[key] = _corrected(_Front(front, x, features.width), x, features, step)
    found: Frame = x.answers[key]
    return found


class _Front:
    """Asks the library for features, with chosen values in the float32 columns of one row."""

    def __init__(self, steps: Sequence[Any], x: Frame, width: int) -> None:
        self._steps, self._table = steps, Table(x.sample)
        self.columns = [n for n, own in enumerate(self._table.columns) if own.dtype == FLOAT]
        self._size = max(1, _BATCH_CELLS // max(width, x.width))

    def seen(self, view: View, columns: Array, values: Array) -> Iterator[Array]:
        for start in range(0, len(values), self._size):
            own, new = columns[start : start + self._size], values[start : start + self._size]
            changed = take(self._table.columns, np.zeros(len(new), int))
            for index in np.unique(own):
                changed[index][own == index] = new[own == index]
            rows = self._table.build(changed)
            with asking_a_model(), np.errstate(all="ignore"):
                for step in self._steps:
                    rows = step.transform(rows)
            yield as_array(view(rows)).astype(float)

    def drivers(self, view: View) -> dict[int, int]:
        """Return the column of each feature that exactly one of the columns moves."""
        columns = np.repeat(self.columns, len(_TRIALS))
        seen = np.vstack(list(self.seen(view, columns, np.resize(_TRIALS, len(columns)))))
        moves = np.nan_to_num(np.ptp(seen.reshape(len(self.columns), len(_TRIALS), -1), axis=1)) > 0
        single = np.flatnonzero(moves.sum(axis=0) == 1)
        return {int(n): self.columns[moves[:, n].argmax()] for n in single}

    def curve(self, view: View, feature: int, column: int) -> Callable[[Array], Array]:
        def at(values: Array) -> Array:
            parts = self.seen(view, np.full(len(values), column), values)
            return np.concatenate([part[:, feature] for part in parts])

        return at


def _corrected(front: _Front, x: Frame, features: Frame, step: Any) -> Frame:
    if not front.columns:
        return features
    columns = [block for block in features.blocks for _ in range(block.width)]
    inexact = [n for n, own in enumerate(columns) if own.accuracy != Accuracy.EXACT]

    def inexact_ones(rows: Any) -> Any:
        return selected(rows, inexact)

    try:
        points = _points(front, step)
        drivers = front.drivers(inexact_ones) if points else {}
        drivers = {n: column for n, column in drivers.items() if column in points}
        levels = [front.curve(inexact_ones, n, c)(points[c]) for n, c in drivers.items()]
    except RowsRefusedError:  # the judge then finds the rows that flip
        return features
    if not (moved := [inexact[n] for n in drivers]):
        return features
    inputs = joined(x.selected(list(drivers.values())), FLOAT)
    edges = [points[column] for column in drivers.values()]
    held = _held(joined(features.selected(moved)), inputs, edges, levels)
    x.conversion.repairs.add("exact-thresholds")
    places = np.arange(features.width)
    places[moved] = features.width + np.arange(len(moved))
    blocks = Frame([*features.blocks, held], None, x.conversion).selected(places)
    return Frame(blocks, features.sample, x.conversion)


def _points(front: _Front, step: Any) -> dict[int, Array]:
    """Return for each column the sorted inputs that lie on either side of a threshold."""
    cuts: dict[View, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for splits in structure_of(step).splits:
        if splits.tree is None:  # an edge may belong to either of its bins
            lists = [splits.thresholds, np.nextafter(splits.thresholds, -np.inf)]
        else:
            lists = [splits.tree.cuts[splits.nodes]]
        for own in lists:
            for feature, cut in zip(splits.features.tolist(), own.tolist(), strict=True):
                cuts[splits.view][feature].append(cut)
    found = defaultdict(list)
    for view, by_feature in cuts.items():
        for feature, column in front.drivers(view).items():
            if feature in by_feature:
                curve = front.curve(view, feature, column)
                found[column].append(_beside(curve, np.unique(by_feature[feature])))
    points = {column: np.unique(np.concatenate(own)) for column, own in found.items()}
    return {column: own for column, own in points.items() if len(own)}


def _beside(curve: Callable[[Array], Array], cuts: Array) -> Array:
    """Find by bisection the neighbouring inputs between which a monotonic curve passes each cut."""
    levels = _where_defined(curve, _GRID)
    grid, levels = _GRID[np.isfinite(levels)], levels[np.isfinite(levels)]
    if len(grid) and levels[0] > levels[-1]:
        grid, levels = grid[::-1], levels[::-1]
    places = np.searchsorted(levels, cuts, "right")
    is_inside = (places > 0) & (places < len(grid))
    if (np.diff(levels) < 0).any() or not is_inside.any():
        return np.zeros(0, FLOAT)
    cuts, places = cuts[is_inside], places[is_inside]
    low, high = _ranks(grid[places - 1]), _ranks(grid[places])
    while (np.abs(high - low) > 1).any():
        middle = (low + high) // 2
        is_past = curve(_floats(middle)) > cuts
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    near = _floats(low[:, None] + _WINDOW)
    turns = np.diff(curve(near.ravel()).reshape(near.shape) > cuts[:, None], axis=1)
    points: Array = np.concatenate([near[:, :-1][turns], near[:, 1:][turns]])
    return points


def _where_defined(curve: Callable[[Array], Array], values: Array) -> Array:
    """Give NaN for the values that a step refuses, and for a few beside them."""
    try:
        return curve(values)
    except RowsRefusedError:
        if len(values) < 4:
            return np.full(len(values), np.nan)
        return np.concatenate([_where_defined(curve, part) for part in np.array_split(values, 2)])


def _ranks(values: Array) -> Array:
    """Number the float32 values in their order."""
    return np.asarray(np.abs(values).view(np.int32) * np.sign(values).astype(np.int64))


def _floats(ranks: Array) -> Array:
    return np.asarray(np.abs(ranks).astype(np.int32).view(FLOAT) * np.sign(ranks).astype(FLOAT))


def _held(feature: Value, x: Value, points: list[Array], levels: list[Array]) -> Value:
    """Hold each feature between its levels at the nearest points below and above its input."""
    found = Intervals(x, points)
    below = found.look_up([np.r_[np.nan, own] for own in levels]).cast(feature.dtype)
    above = found.look_up([np.r_[own, np.nan] for own in levels]).cast(feature.dtype)
    is_on_point = found.look_up([np.r_[np.nan, own] for own in points]).cast(FLOAT).equals(x)
    rises = [1 if own[-1] >= own[0] else -1 for own in levels]
    held = feature.replaced(((feature - below) * rises < 0).combined("Or", is_on_point), below)
    held = held.replaced((held - above) * rises > 0, above)
    sizes = abs(feature) + [np.abs(own).mean() for own in levels]
    return feature.replaced(abs(held - feature) <= sizes * _ROUNDING, held)
