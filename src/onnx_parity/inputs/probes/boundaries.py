"""Rows placed so that they reach a split: on it, just beside it, or with its value missing."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, pairwise

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.probes import probe
from onnx_parity.inputs.probes.context import MOST_ROWS, NoRowsError, ProbeContext, joined, sampled
from onnx_parity.inputs.probes.inversion import Goals, Inverter, stepped, write
from onnx_parity.inputs.probes.neighbours import beside_swaps
from onnx_parity.inputs.structure import Splits, View
from onnx_parity.trees.table import Box

MOST_SPLITS = 1000  # a larger model gets a seeded sample of its splits
_BOXES_AT_ONCE = 200
# Changes rows that reach one split each, and returns those that are to be checked.
_Placing = Callable[[Inverter, Columns, Splits], Columns | None]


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
    by_view: dict[View, list[tuple[Splits, int]]] = {}
    numbers = np.searchsorted(starts, chosen, "right") - 1
    for number, index in zip(numbers.tolist(), (chosen - starts[numbers]).tolist(), strict=True):
        by_view.setdefault(groups[number].view, []).append((groups[number], index))
    return joined(_reaching(context, view, own, rng, place) for view, own in by_view.items())


def _reaching(
    context: ProbeContext,
    view: View,
    chosen: list[tuple[Splits, int]],
    rng: np.random.Generator,
    place: _Placing,
) -> Columns | None:
    context = context.reaching(view)
    seen = context.seen_by(view)
    if seen is None or seen.dtype.kind == "O":
        return None
    inverter = Inverter(context, view, seen)
    is_driven = (inverter.drivers >= 0).tolist()
    chosen = [(group, n) for group, n in chosen if is_driven[group.features.item(n)]]
    if not chosen:
        return None
    features = [group.features.item(n) for group, n in chosen]
    thresholds = [group.thresholds.item(n) for group, n in chosen]
    boxes = [
        {f: bounds for f, bounds in group.box(n).items() if f != feature}
        for (group, n), feature in zip(chosen, features, strict=True)
    ]
    starts, moves = [], []
    for row, (start, outside) in enumerate(_nearest_rows(seen, boxes, rng)):
        starts.append(start)
        moves += [(row, f, _inside(*boxes[row][f])) for f in outside if is_driven[f]]
    columns = take(context.columns, starts)
    if moves:
        inverter.solve(columns, Goals(*map(np.array, zip(*moves, strict=True))))
    return place(inverter, columns, Splits(view, np.array(features), np.array(thresholds, float)))


def _with_nan(
    context: ProbeContext, inverter: Inverter, columns: Columns, splits: Splits
) -> Columns | None:
    drivers = inverter.drivers[splits.features]
    rows = np.flatnonzero(np.isin(drivers, context.open_to_nan))
    write(columns, rows, drivers[rows], np.full(len(rows), np.nan))
    return take(columns, rows) if len(rows) else None


def _firm(
    context: ProbeContext, inverter: Inverter, columns: Columns, splits: Splits
) -> Columns | None:
    """Keep the rows that lie on the same side of a threshold and of its nearest float32."""
    rows, view = _on_and_beside(inverter, columns, splits), splits.view
    if rows is None or (seen := context.seen_by(view, rows)) is None:
        return None
    firm = np.ones(len(seen), bool)
    for group in (group for group in context.structure.splits if group.view is view):
        values, rounded = seen[:, group.features], group.thresholds.astype(np.float32)
        firm &= ((values <= group.thresholds) == (values <= rounded)).all(axis=1)
    return take(rows, firm) if firm.any() else None


def _on_and_beside(inverter: Inverter, columns: Columns, splits: Splits) -> Columns | None:
    features = splits.features
    met = inverter.solve(columns, Goals(np.arange(len(features)), features, splits.thresholds))
    columns = take(columns, np.repeat(np.flatnonzero(met), 3))
    drivers = inverter.drivers[features[met]]
    for driver in np.unique(drivers):
        column, middle = columns[driver], 3 * np.flatnonzero(drivers == driver) + 1
        for direction in (-1, 1):
            column[middle + direction] = stepped(column[middle], direction)
    return columns if met.any() else None


def _nearest_rows(
    seen: Array, boxes: Sequence[Box], rng: np.random.Generator
) -> Iterator[tuple[int, list[int]]]:
    """Yield for each box a row that lies in it or nearly, and the features in which it does not."""
    for first in range(0, len(boxes), _BOXES_AT_ONCE):
        some = boxes[first : first + _BOXES_AT_ONCE]
        features = [feature for box in some for feature in box]
        bounds = chain.from_iterable(own for box in some for own in box.values())
        low, high = np.fromiter(bounds, float).reshape(-1, 2, 1).swapaxes(0, 1)
        values = seen.T[features].astype(float)
        outside = np.zeros((len(features) + 1, len(seen)), bool)  # the last line pads small boxes
        outside[:-1] = ~((values > low) & (values <= high))
        sizes = np.array([len(box) for box in some])
        ends, places = np.append(0, sizes.cumsum()), np.arange(sizes.max())
        lines = np.where(places < sizes[:, None], ends[:-1, None] + places, -1)
        counts = outside[lines].sum(axis=1, dtype=np.min_scalar_type(len(places)))
        rows = np.argmin(counts + rng.random(counts.shape), axis=1)
        is_outside = outside[np.arange(len(features)), rows.repeat(sizes)].tolist()
        for row, (start, end) in zip(rows.tolist(), pairwise(ends.tolist()), strict=True):
            yield row, list(compress(features[start:end], is_outside[start:end]))


def _inside(low: float, high: float) -> float:
    """Return a value well inside (low, high], so that the row tests one split and not two."""
    if math.isfinite(low) and math.isfinite(high):
        return (low + high) / 2
    if math.isfinite(low):
        return low + (0.1 * abs(low) or 0.1) + (low % 1 == 0.5) / 2  # whole, between integers
    return high - (0.1 * abs(high) or 0.1) if math.isfinite(high) else 0.0
