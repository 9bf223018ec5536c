"""Rows on, just under and just over each split, placed so that they reach it."""

import numpy as np

from onnx_parity.comparison.leaves import Array
from onnx_parity.oracles.parts import View
from onnx_parity.oracles.table import Columns, take
from onnx_parity.probes.inversion import Goals, Inverter, stepped
from onnx_parity.probes.material import Material, joined, sampled
from onnx_parity.probes.splits import Box, Split, splits_of

MOST_SPLITS = 1000  # a larger model gets a seeded sample of its splits


def boundaries(material: Material) -> Columns | None:
    return around_splits(material, [split for part in material.parts for split in splits_of(part)])


def around_splits(material: Material, splits: list[Split]) -> Columns | None:
    if not material.indices("fiu"):
        return None
    rng = material.rng("boundaries")
    by_view: dict[View, list[Split]] = {}
    for index in sampled(rng, len(splits), MOST_SPLITS):
        by_view.setdefault(splits[index].view, []).append(splits[index])
    return joined(_around(material, view, group, rng) for view, group in by_view.items())


def _around(
    material: Material, view: View, splits: list[Split], rng: np.random.Generator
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
