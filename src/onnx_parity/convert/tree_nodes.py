"""Writes tables of trees as one `TreeEnsembleRegressor`, in which every input keeps its branch."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.convert.passes.gaps import has_no_nan
from onnx_parity.convert.passes.tree_features import split_features
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.arithmetic import nudged
from onnx_parity.graph.values import DOUBLE, FLOAT, Accuracy, Value
from onnx_parity.trees.table import Tree, floored

_MODES = np.array([b"BRANCH_LEQ", b"BRANCH_EQ", b"LEAF"], object)
_AS_ZERO = 1e-12  # of a feature's size: moved by its possible error, it could change its sign
_LARGE_OFFSET = 1000  # times the range of the answers: float32 would blur them


def summed(
    x: Value,
    trees: Sequence[Tree],
    targets: Sequence[int] | None = None,
    base: Any = 0.0,
    *,
    averaged: bool = False,
) -> Value:
    """Return `base` plus the sum or the mean of the leaves that each row reaches.

    A tree's first column of values adds to its entry of `targets`, or else to the first output.
    """
    targets = [0] * len(trees) if targets is None else targets
    width = max(first + tree.values.shape[1] for first, tree in zip(targets, trees, strict=True))
    if not trees[0].rounds_to_float32 and x.accuracy == Accuracy.FLOAT64:
        sizes = np.where(x.exact or False, 0, _threshold_sizes(trees, x.width))
        # LightGBM parts zero from its neighbours at 1e-35 on both sides.
        x = nudged(x, -sizes).replaced(abs(x) < sizes * _AS_ZERO, x)
    x, trees = split_features(x, trees)
    if has_no_nan(x):  # onnxruntime then takes a loop that is a tenth faster
        trees = [replace(tree, nan_left=np.zeros_like(tree.nan_left)) for tree in trees]
    general = {"n_targets": width, "aggregate_function": "AVERAGE" if averaged else "SUM"}
    offsets = np.broadcast_to(base, width)
    attributes = functools.partial(_attributes, trees, targets, offsets, x.dtype, general)
    [name] = x.graph.node("ai.onnx.ml.TreeEnsembleRegressor", [x.name], attributes)
    return Value(x.graph, name, FLOAT, width, Accuracy.FLOAT32)  # whatever it adds up in


def regressed(x: Value, trees: Sequence[Tree], base: Any = 0.0, *, averaged: bool = False) -> Value:
    """As `summed`, but an offset that dwarfs the differences between leaves is added in float64."""
    leaves = [tree.values[~tree.inner] for tree in trees]
    middles = [(own.max(axis=0) + own.min(axis=0)) / 2 for own in leaves]
    share = 1 / len(trees) if averaged else 1
    offset = base + share * np.sum(middles, axis=0)
    spread = share * np.sum([np.ptp(own, axis=0) for own in leaves], axis=0)
    if not (np.abs(offset) > _LARGE_OFFSET * spread).any():
        return summed(x, trees, base=base, averaged=averaged)
    centred = [replace(t, values=t.values - m) for t, m in zip(trees, middles, strict=True)]
    rest = summed(x, centred, averaged=averaged).cast(DOUBLE)
    return replace(rest.combined("Add", offset), accuracy=Accuracy.FLOAT64)


def _threshold_sizes(trees: Sequence[Tree], width: int) -> Array:
    sizes = np.zeros(width)
    for tree in trees:
        finite = tree.numeric & np.isfinite(tree.thresholds)
        np.maximum.at(sizes, tree.features[finite], np.abs(tree.thresholds[finite]))
    return sizes


def _attributes(
    trees: Sequence[Tree],
    targets: Sequence[int],
    base: Array,
    dtype: np.dtype[Any],
    general: dict[str, Any],
) -> dict[str, Any]:
    parts = [
        _tree_attributes(number, tree, first, dtype)
        for number, (tree, first) in enumerate(zip(trees, targets, strict=True))
    ]
    found = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    found |= {"base_values": base} if base.any() else {}
    for key in found.keys() & {"base_values", "nodes_values", "target_weights"}:
        found[f"{key}_as_tensor" if dtype == DOUBLE else key] = found.pop(key).astype(dtype)
    return found | general


def _tree_attributes(number: int, tree: Tree, first: int, dtype: np.dtype[Any]) -> dict[str, Array]:
    """A split on a set becomes a chain of tests for equality, whose true branches are one node."""
    inner = tree.inner
    nodes = {
        "featureids": np.where(inner, tree.features, 0),
        "values": np.where(tree.numeric, floored(tree.cuts, dtype), 0),
        "modes": np.where(inner, ~tree.numeric, 2),
        "truenodeids": np.where(inner, tree.left, 0),
        "falsenodeids": np.where(inner, tree.right, 0),
        "missing_value_tracks_true": tree.nan_left & inner,
    }
    chains, count = [nodes], len(inner)
    for node, members in tree.category_sets.items():
        nodes["values"][node] = members[0] if len(members) else np.nan
        if more := len(members[1:]):
            chain = {key: np.repeat(column[node], more) for key, column in nodes.items()}
            following = np.r_[count + np.arange(more), tree.right[node]]
            chains.append(chain | {"values": members[1:], "falsenodeids": following[1:]})
            nodes["falsenodeids"][node], count = following[0], count + more
    found = {f"nodes_{key}": np.concatenate([chain[key] for chain in chains]) for key in nodes}

    is_written = (tree.values != 0) & ~inner[:, None]
    is_written[:, 0] |= ~inner & ~is_written.any(axis=1)
    leaves, columns = np.nonzero(is_written)
    return found | {
        "nodes_modes": _MODES[found["nodes_modes"]],
        "nodes_nodeids": np.arange(count),
        "nodes_treeids": np.full(count, number),
        "target_treeids": np.full(len(leaves), number),
        "target_nodeids": leaves,
        "target_ids": first + columns,
        "target_weights": tree.values[leaves, columns],
    }
