"""Gives a model of trees the very bits of its library, for code that compares or rounds them.

onnxruntime's tree operators answer in float32, and add up in an order of their own. So here they
only say which leaves a row reaches.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.convert.passes.tree_features import split_features
from onnx_parity.convert.tree_nodes import summed
from onnx_parity.graph.arithmetic import two_classes
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, Value
from onnx_parity.trees.leaf_tables import NAME
from onnx_parity.trees.table import Tree

_MOST_TREES = 64  # in one operator, which bounds the memory of a run
_MOST_LEAVES = 2**24 - 1  # that float32 can number
# The polynomial of `expf` in glibc and musl, for 2 ** r. It is not always correctly rounded.
_EXPF = [
    float.fromhex(c) for c in ("1.c6af84b912394p-5", "1.ebfce50fac4f3p-3", "1.62e42ff0c52d6p-1")
]
_EXPF_STEPS = 32
_LARGEST_EXPONENT = 88.7  # in XGBoost's sigmoid


def added_up(
    x: Value,
    trees: Sequence[Tree],
    targets: Sequence[int] | None = None,
    start: Any = 0.0,
    dtype: Any = DOUBLE,
) -> Value:
    """Add to `start` the leaves that each row reaches, one tree after the other.

    Trees with `targets` have one value in a leaf. `start` is a constant, or a value with all rows.
    """
    targets = [0] * len(trees) if targets is None else targets
    x, trees = split_features(x, trees)  # once, for all groups
    lanes = max(targets) + 1
    width = lanes * trees[0].values.shape[1]
    if not isinstance(start, Value):
        start = x.filled(np.broadcast_to(start, width), dtype)
    total: Value = start.cast(dtype).reshaped(0, 1, width)
    for group, columns in tree_groups(trees, targets, lanes):
        leaves = _leaves(x, group, columns, dtype)
        leaves = leaves.reshaped(0, (max(columns) + 1) // lanes, width)
        sums = total.op("Concat", leaves, axis=1).op("CumSum", x.constant(1, INT))
        total = sums.op("Gather", x.constant([-1], INT), axis=1, width=width)
    return total.reshaped(0, width)


def tree_groups(
    trees: Sequence[Tree], targets: Sequence[int], lanes: int
) -> Iterator[tuple[list[Tree], list[int]]]:
    """Yield whole rounds of trees, and a column for each: by its round, and then by its target."""
    most = min(_MOST_TREES, _MOST_LEAVES // max(len(tree.inner) for tree in trees))
    rounds, counts = max(most // lanes, 1), Counter[int]()
    groups: dict[int, tuple[list[Tree], list[int]]] = {}
    for tree, target in zip(trees, targets, strict=True):
        number, turn = divmod(counts[target], rounds)
        counts[target] += 1
        group, columns = groups.setdefault(number, ([], []))
        group.append(tree)
        columns.append(turn * lanes + target)
    yield from groups.values()


def _leaves(x: Value, trees: Sequence[Tree], columns: Sequence[int], dtype: Any) -> Value:
    """Return the values of the leaves, with an axis for the trees."""
    tables = [np.zeros_like(trees[0].values[:1]), *(tree.values[~tree.inner] for tree in trees)]
    return leaf_numbers(x, trees, columns).look_up(np.vstack(tables), dtype, name=NAME)


def leaf_numbers(x: Value, trees: Sequence[Tree], columns: Sequence[int]) -> Value:
    """Return the leaf that each row reaches in each tree. All leaves are counted in turn from 1."""
    numbered, count = [], 0.0
    for tree in trees:
        numbered.append(replace(tree, values=count + np.cumsum(~tree.inner)[:, None]))
        count += np.sum(~tree.inner)
    return summed(x, numbered, columns).cast(INT)


def sigmoid(margins: Value) -> Value:
    """onnxruntime's `Sigmoid` has the digits of 1 - p, which are too few for a small p."""
    return 1 / ((-margins).op("Exp") + 1)


def probabilities(margins: Value) -> Value:
    return two_classes(sigmoid(margins)) if margins.width == 1 else margins.op("Softmax")


def expf(x: Value) -> Value:
    """As the C library's function on float32, which computes in float64."""
    steps = x.cast(DOUBLE).clipped(-200, 200) * (_EXPF_STEPS / math.log(2))
    whole = steps.op("Round")
    r = (steps - whole) / _EXPF_STEPS
    near = (r * _EXPF[0] + _EXPF[1]) * (r * r) + (r * _EXPF[2] + 1)
    power = near * r.constant(2) ** (whole / _EXPF_STEPS)
    return replace(power.cast(FLOAT), accuracy=x.accuracy)


def _quotient(x: Value, y: Value) -> Value:
    """In float32. The casts keep onnxruntime from turning `1 / y * z` into `z / y`."""
    return (x.cast(DOUBLE) / y.cast(DOUBLE)).cast(FLOAT)


def xgboost_sigmoid(margins: Value) -> Value:
    return _quotient(margins.constant(1), expf((-margins).clipped(high=_LARGEST_EXPONENT)) + 1)


def xgboost_softmax(margins: Value) -> Value:
    powers = expf(margins - margins.reduced("ReduceMax"))
    sums = powers.cast(DOUBLE).op("CumSum", margins.constant(1, INT))
    return _quotient(powers, sums.columns([powers.width - 1]).cast(FLOAT))
