"""Rows placed so that they reach a split: on it, just beside it, or with its value missing."""

import functools
from collections.abc import Callable

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.probes import probe
from onnx_parity.inputs.probes.context import MOST_ROWS, NoRowsError, ProbeContext, joined, sampled
from onnx_parity.inputs.probes.inversion import Goals, Inverter, stepped, write
from onnx_parity.inputs.probes.neighbours import beside_swaps
from onnx_parity.inputs.structure import Split, Splits, View
from onnx_parity.trees.table import Box

MOST_SPLITS = 1000  # a larger model gets a seeded sample of its splits
# Changes rows that reach one split each, and returns those that are to be checked.
_Placing = Callable[[Inverter, Columns, list[Split]], Columns | None]


@probe("boundaries")
def boundaries(context: ProbeContext) -> Columns | None:
    rng = context.rng("boundaries")
    rows = _at(context, context.structure.splits, rng, MOST_SPLITS, _on_and_beside)
    rows = joined([rows, *beside_swaps(context)])
    if rows is None and any(len(splits.features) for splits in context.structure.splits):
        raise NoRowsError("no numeric column moves a feature across a threshold")
    return rows


@probe("firm-boundaries")
def firm_boundaries(context: ProbeContext) -> Columns | None:
    """Rounded splits always flip some `boundaries`, which would hide one that really moved."""
    rounded = [splits for splits in context.structure.splits if splits.is_rounded]
    rng = context.rng("firm-boundaries")
    rows = _at(context, rounded, rng, MOST_SPLITS, functools.partial(_firm, context))
    if rows is None and any(len(splits.features) for splits in rounded):
        raise NoRowsError("no numeric column moves a feature across a threshold")
    return rows


def missing_at_splits(context: ProbeContext) -> Columns | None:
    """Each split has its own way for a NaN, and few rows reach a deep one by chance."""
    if not context.structure.splits or not context.open_to_nan:
        return None
    rng = context.rng("missing-at-splits")
    return _at(
        context, context.structure.splits, rng, MOST_ROWS, functools.partial(_with_nan, context)
    )


def _at(
    context: ProbeContext,
    groups: list[Splits],
    rng: np.random.Generator,
    most: int,
    place: _Placing,
) -> Columns | None:
    """Place rows at a seeded sample of at most `most` splits."""
    starts = np.cumsum([0, *(len(group.features) for group in groups)])
    if not starts[-1] or not context.indices("fiu"):
        return None
    chosen = sampled(rng, int(starts[-1]), most)
    by_view: dict[View, list[Split]] = {}
    for number, group in zip(chosen, np.searchsorted(starts, chosen, "right") - 1, strict=True):
        split = Split(groups[group], int(number - starts[group]))
        by_view.setdefault(split.among.view, []).append(split)
    return joined(_reaching(context, view, splits, rng, place) for view, splits in by_view.items())


def _reaching(
    context: ProbeContext,
    view: View,
    splits: list[Split],
    rng: np.random.Generator,
    place: _Placing,
) -> Columns | None:
    context = context.reaching(view)
    seen = context.seen_by(view)
    if seen is None or seen.dtype.kind == "O":
        return None
    inverter = Inverter(context, view, seen)
    splits = [split for split in splits if inverter.drivers[split.feature] >= 0]
    if not splits:
        return None

    starts, moves = [], []
    for row, split in enumerate(splits):
        box = {f: bounds for f, bounds in split.box().items() if f != split.feature}
        start, outside = _nearest_row(seen, box, rng)
        starts.append(start)
        moves += [(row, f, _inside(*box[f])) for f in outside if inverter.drivers[f] >= 0]
    columns = take(context.columns, starts)
    if moves:
        inverter.solve(columns, Goals(*map(np.array, zip(*moves, strict=True))))
    return place(inverter, columns, splits)


def _with_nan(
    context: ProbeContext, inverter: Inverter, columns: Columns, splits: list[Split]
) -> Columns | None:
    drivers = inverter.drivers[[split.feature for split in splits]]
    rows = np.flatnonzero(np.isin(drivers, context.open_to_nan))
    write(columns, rows, drivers[rows], np.full(len(rows), np.nan))
    return take(columns, rows) if len(rows) else None


def _firm(
    context: ProbeContext, inverter: Inverter, columns: Columns, splits: list[Split]
) -> Columns | None:
    """Keep the rows that lie on the same side of a threshold and of its nearest float32."""
    rows, view = _on_and_beside(inverter, columns, splits), splits[0].among.view
    if rows is None or (seen := context.seen_by(view, rows)) is None:
        return None
    firm = np.ones(len(seen), bool)
    for group in (group for group in context.structure.splits if group.view is view):
        values, rounded = seen[:, group.features], group.thresholds.astype(np.float32)
        firm &= ((values <= group.thresholds) == (values <= rounded)).all(axis=1)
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
