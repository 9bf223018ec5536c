"""Chooses among equally near neighbours as scikit-learn does.

Its search visits the stored rows in a fixed order, and keeps the nearest in a heap. Which of the
tied rows are left at the end depends on every push, so the file repeats those.
"""

import math
from typing import Any

import numpy as np
import onnx
from sklearn.neighbors import NearestNeighbors

from onnx_parity.convert.steps.distances import Metric
from onnx_parity.graph.values import DOUBLE, INT, Value, joined

_TRIAL_ROWS = 500
_REPEATED = 0.02  # the share of repeated values from which a column counts as lying on a grid
# Each round pushes the first row, in the order of the visits, that is nearer than the heap's top.
# The body reads nothing from outside, since skl2onnx renames values around it in an ensemble.
_PUSHES = """
    <ir_version: 10, opset_import: ["": 21]>
    pushes (double[N, M] distances, double[N, M] visits, double[N, S] empty, int64[N, S] nobody,
            bool any_tie) => (int64[N, S] chosen)
    <int64 most = {{2000000000}}> {{
        left_over, all_visits, last_heap, chosen = Loop(
            most, any_tie, distances, visits, empty, nobody
        ) <body = push (
            int64 round, bool going, double[N, M] open, double[N, M] order, double[N, S] heap0,
            int64[N, S] rows0
        ) => (bool more, double[N, M] still_open, double[N, M] same_order,
              double[N, S] heap{depth}, int64[N, S] rows{depth}) {{
            zero = Constant<value = int64[1] {{0}}>()
            one = Constant<value = int64[1] {{1}}>()
            two = Constant<value = int64[1] {{2}}>()
            never = Constant<value = double[1] {{inf}}>()
            same_order = Identity(order)
            first = Slice(rows0, zero, one, one)
            at0 = Mul(first, zero)
            here0 = GatherElements<axis = 1>(heap0, at0)
            is_nearer = Less(open, here0)
            waiting = Where(is_nearer, order, never)
            row = ArgMin<axis = 1>(waiting)
            new = GatherElements<axis = 1>(open, row)
            done = Max(new, never)
            still_open = ScatterElements<axis = 1>(open, row, done)
            enters0 = Less(new, here0)
            {levels}
            pushed = Cast<to = 7>(enters0)
            count = ReduceSum<keepdims = 0>(pushed)
            more = Cast<to = 9>(count)
        }}>
    }}
"""
# A node takes its larger child's row if the new row sinks further, and else the new row.
_LEVEL = """
    twice{n} = Mul(at{n}, two)
    left{n} = Add(twice{n}, one)
    right{n} = Add(left{n}, one)
    of_left{n} = GatherElements<axis = 1>(heap{n}, left{n})
    of_right{n} = GatherElements<axis = 1>(heap{n}, right{n})
    goes_left{n} = GreaterOrEqual(of_left{n}, of_right{n})
    at{m} = Where(goes_left{n}, left{n}, right{n})
    here{m} = Where(goes_left{n}, of_left{n}, of_right{n})
    enters{m} = Less(new, here{m})
    own_row{n} = GatherElements<axis = 1>(rows{n}, at{n})
    child_row{n} = GatherElements<axis = 1>(rows{n}, at{m})
    kept{n} = Where(enters{n}, new, here{n})
    kept_row{n} = Where(enters{n}, row, own_row{n})
    value{n} = Where(enters{m}, here{m}, kept{n})
    value_row{n} = Where(enters{m}, child_row{n}, kept_row{n})
    heap{m} = ScatterElements<axis = 1>(heap{n}, at{n}, value{n})
    rows{m} = ScatterElements<axis = 1>(rows{n}, at{n}, value_row{n})
"""


def has_ties(model: Any, count: int) -> bool:
    """Tell whether new rows are likely to tie: the stored ones do, or repeat in every column."""
    if count >= model.n_samples_fit_ or model.effective_metric_ == "cosine":
        return False  # for the cosine it uses NumPy's partition, whose order varies by processor
    rows, step = model._fit_X, max(1, model.n_samples_fit_ // _TRIAL_ROWS)
    distances, _ = model.kneighbors(rows[::step], min(count + 2, model.n_samples_fit_))
    if (np.diff(distances, axis=1) == 0).any():
        return True
    steps = (
        np.diff(np.sort(rows, axis=0), axis=0) if isinstance(rows, np.ndarray) else np.ones((1, 1))
    )
    return bool(((steps == 0).mean(axis=0) > _REPEATED).all())


def nearest_with_ties(model: Any, x: Value, reduced: Value, count: int) -> tuple[Value, Value]:
    """As `reduced.top(count)`. The pushes are repeated only for a batch that has a tie.

    Up to 15 neighbours that tie also come in scikit-learn's order, which is that of the heap.
    """
    nearest, indices = reduced.top(count + 1, largest=False)
    ranks = np.arange(0 if isinstance(model, NearestNeighbors) else count - 1, count)
    is_tied = nearest.columns(ranks).equals(nearest.columns(ranks + 1)).cast(INT).reduced() > 0
    any_tie = is_tied.cast(INT).op("ReduceSum", keepdims=0).cast(bool)
    depth = count.bit_length()
    empty = np.where(np.arange(2 ** (depth + 1) - 1) < count, np.inf, -np.inf)
    levels = "".join(_LEVEL.format(n=n, m=n + 1) for n in range(depth))
    visits, rows = _candidates(reduced, _visits(model, x), count)
    own = reduced.op("GatherElements", rows, axis=1)
    inputs = (own, visits, x.filled(empty), x.filled(np.zeros(len(empty)), INT), any_tie)
    pushes = onnx.parser.parse_model(_PUSHES.format(depth=depth, levels=levels))
    [name] = x.graph.inline(pushes, [value.name for value in inputs])
    first = np.arange(count)
    left = Value(x.graph, name, INT, len(empty)).columns(first)
    left = rows.op("GatherElements", left, axis=1, width=count)
    chosen = indices.columns(first).replaced(is_tied, left)
    distances, order = reduced.op("GatherElements", chosen, axis=1, width=count).top(
        count, largest=False
    )
    return distances, chosen.op("GatherElements", order, axis=1)


def _candidates(reduced: Value, visits: Value, count: int) -> tuple[Value, Value]:
    """Return the visits and the indices of the few stored rows that can ever enter the heap.

    After the first visits, only a row that is nearer than the best `count` of those can.
    """
    size = math.isqrt(count * reduced.width)
    times, earliest = visits.top(size, largest=False)
    best, _ = reduced.op("GatherElements", earliest, axis=1, width=size).top(count, largest=False)
    is_late = visits > times.columns([size - 1])
    is_out = is_late.combined("And", reduced >= best.columns([count - 1]))
    fewest_out = is_out.cast(INT).reduced().reduced("ReduceMin", axis=0).reshaped(1)
    most = (reduced.width - fewest_out).clipped(size)
    return visits.replaced(is_out, np.inf).top(most, largest=False)


def _visits(model: Any, x: Value) -> Value:
    """Return when the search comes to each stored row. A tree goes to the nearer child first."""
    if model._tree is None:
        return x.filled(np.arange(model.n_samples_fit_))
    _, order, nodes, bounds = map(np.asarray, model._tree.get_arrays())
    least = _least_distances(Metric(model), x, nodes, bounds)
    turn, start = x.filled([0]), 1  # of each node of a level
    while start < len(nodes):
        lefts = np.arange(start, 2 * start + 1, 2)
        is_right_first = (least.columns(lefts) > least.columns(lefts + 1)).cast(DOUBLE)
        both = joined([turn * 2 + is_right_first, turn * 2 + 1 - is_right_first])
        turn, start = both.columns(np.arange(start + 1).reshape(2, -1).T.ravel()), 2 * start + 1
    places = np.argsort(order)
    leaves = np.searchsorted(nodes["idx_end"][len(nodes) // 2 :], places, "right")
    return (turn * len(order)).columns(leaves).combined("Add", places)


def _least_distances(metric: Metric, x: Value, nodes: Any, bounds: Any) -> Value:
    """Return the distance to each node: to its ball in a ball tree, and else to its box."""
    columns = [x.columns([n]) for n in range(x.width)]
    if len(bounds) == 1:
        gaps = (own - centres for own, centres in zip(columns, bounds[0].T, strict=True))
        return metric.whole(metric.summed(gaps)).combined("Sub", nodes["radius"]).clipped(0)
    gaps = (
        (low - own).clipped(0) + (own - high).clipped(0)
        for own, low, high in zip(columns, bounds[0].T, bounds[1].T, strict=True)
    )
    return metric.summed(gaps)
