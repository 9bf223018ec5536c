"""Rows placed so that they reach a split: on it, just beside it, or with its value missing."""

import functools
from collections.abc import Callable

import numpy as np

from onnx_parity.comparison.leaves import Array
from onnx_parity.oracles.parts import View
from onnx_parity.oracles.table import Columns, take
from onnx_parity.probes.inversion import Goals, Inverter, stepped, write
from onnx_parity.probes.material import MOST_ROWS, Material, joined, sampled
from onnx_parity.probes.neighbours import beside_swaps
from onnx_parity.probes.splits import Split
from onnx_parity.probes.trees import Box

MOST_SPLITS = 1000  # a larger model gets a seeded sample of its splits
# Changes rows that reach one split each, and returns those that are to be checked.
_Placing = Callable[[Inverter, Columns, list[Split]], Columns | None]


def boundaries(material: Material) -> Columns | None:
    rng = material.rng("boundaries")
    rows = _at(material, material.splits, rng, MOST_SPLITS, _on_and_beside)
    return joined([rows, *beside_swaps(material)])


def firm_boundaries(material: Material) -> Columns | None:
    """Rounded splits always flip some `boundaries`, which would hide one that really moved."""
    rounded = [split for split in material.splits if split.is_rounded]
    rng = material.rng("firm-boundaries")
    return _at(material, rounded, rng, MOST_SPLITS, functools.partial(_firm, material))


def missing_at_splits(material: Material) -> Columns | None:
    """Each split has its own way for a NaN, and few rows reach a deep one by chance."""
    if not material.splits or not material.open_to_nan:
        return None
    rng = material.rng("missing-at-splits")
    return _at(material, material.splits, rng, MOST_ROWS, functools.partial(_with_nan, material))


def _at(
    material: Material, splits: list[Split], rng: np.random.Generator, most: int, place: _Placing
) -> Columns | None:
    if not splits or not material.indices("fiu"):
        return None
    by_view: dict[View, list[Split]] = {}
    for split in (splits[n] for n in sampled(rng, len(splits), most)):
        by_view.setdefault(split.view, []).append(split)
    return joined(_reaching(material, view, group, rng, place) for view, group in by_view.items())


def _reaching(
    material: Material, view: View, splits: list[Split], rng: np.random.Generator, place: _Placing
) -> Columns | None:
    seen = material.seen_by(view)
    if seen is None or seen.dtype.kind == "O":
        return None
    inverter = Inverter(material, view, seen)
    splits = [split for split in splits if inverter.drivers[split.feature] >= 0]
    if not splits:
        return None

    starts, moves = [], []
    for row, split in enumerate(splits):
        box = {f: bounds for f, bounds in split.box().items() if f != split.feature}
        start, outside = _nearest_row(seen, box, rng)
        starts.append(start)
        moves += [(row, f, _inside(*box[f])) for f in outside if inverter.drivers[f] >= 0]
    columns = take(material.columns, starts)
    if moves:
        inverter.solve(columns, Goals(*map(np.array, zip(*moves, strict=True))))
    return place(inverter, columns, splits)


def _with_nan(
    material: Material, inverter: Inverter, columns: Columns, splits: list[Split]
) -> Columns | None:
    drivers = inverter.drivers[[split.feature for split in splits]]
    rows = np.flatnonzero(np.isin(drivers, material.open_to_nan))
    write(columns, rows, drivers[rows], np.full(len(rows), np.nan))
    return take(columns, rows) if len(rows) else None


def _firm(
    material: Material, inverter: Inverter, columns: Columns, splits: list[Split]
) -> Columns | None:
    """Keep the rows that lie on the same side of a threshold and of its nearest float32."""
    rows, view = _on_and_beside(inverter, columns, splits), splits[0].view
    if rows is None or (seen := material.seen_by(view, rows)) is None:
        return None
    firm = np.ones(len(seen), bool)
    for feature, threshold in {(s.feature, s.threshold) for s in material.splits if s.view is view}:
        values = seen[:, feature].astype(np.float64)
        firm &= (values <= threshold) == (values <= float(np.float32(threshold)))
    return take(rows, firm) if firm.any() else None


def _on_and_beside(inverter: Inverter, columns: Columns, splits: list[Split]) -> Columns | None:
    features = np.array([split.feature for split in splits])
    thresholds = np.array([split.threshold for split in splits])
    met = inverter.solve(columns, Goals(np.arange(len(splits)), features, thresholds))
    columns = take(columns, np.repeat(np.flatnonzero(met), 3))
    for number, driver in enumerate(inverter.drivers[features[met]]):
        for offset, direction in ((0, -1), (2, 1)):
            cell = columns[driver][3 * number + offset :][:1]
            cell[:] = stepped(cell, direction)
    return columns if met.any() else None


def _nearest_row(seen: Array, box: Box, rng: np.random.Generator) -> tuple[int, list[int]]:
    """Return a row that lies in the box or nearly, and the features in which it does not."""
    features = np.array(list(box), dtype=int)
    low, high = np.array(list(box.values())).reshape(-1, 2).T
    outside = ~((seen[:, features] > low) & (seen[:, features] <= high))
    row = int(np.argmin(outside.sum(axis=1) + rng.random(len(seen))))
    return row, features[outside[row]].tolist()


def _inside(low: float, high: float) -> float:
    """Return a value well inside (low, high], so that the row tests one split and not two."""
    if np.isfinite(low) and np.isfinite(high):
        return (low + high) / 2
    if np.isfinite(low):
        return low + (0.1 * abs(low) or 0.1) + (low % 1 == 0.5) / 2  # whole, between integers
    return high - (0.1 * abs(high) or 0.1) if np.isfinite(high) else 0.0
