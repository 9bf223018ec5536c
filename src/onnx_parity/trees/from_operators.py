"""Fills the table of trees from ONNX's three tree operators."""

from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.trees.table import Tree

TREE_OPERATORS = ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor")
# In the order of `TreeEnsemble`'s codes.
_MODES = [b"BRANCH_%s" % mode for mode in b"LEQ LT GTE GT EQ NEQ MEMBER".split()] + [b"LEAF"]
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(len(_MODES))


def trees_of(node: onnx.NodeProto, *, counts_weights: bool = False) -> list[Tree]:
    """With `counts_weights`, a leaf's values say how many weights it has for each output."""
    found = {a.name.removesuffix("_as_tensor"): _array(a) for a in node.attribute}
    if counts_weights:
        found |= {key: np.ones(len(found[key])) for key in found if key.endswith("_weights")}
    return _from_roots(found) if node.op_type == "TreeEnsemble" else _from_ids(found)


def _array(attribute: onnx.AttributeProto) -> Any:
    if attribute.HasField("t"):
        return onnx.numpy_helper.to_array(attribute.t).ravel()
    if attribute.name == "nodes_modes":
        codes = {mode: code for code, mode in enumerate(_MODES)}
        return np.fromiter(map(codes.__getitem__, attribute.strings[:]), np.int8)
    if attribute.floats:
        return np.array(attribute.floats[:], np.float64)
    return np.array(attribute.ints[:], np.int64)


def _from_ids(found: dict[str, Any]) -> list[Tree]:
    """Read the older operators, which list every node with the id of its tree."""
    tree_ids, modes = found["nodes_treeids"], found["nodes_modes"]
    prefix = "class" if "class_ids" in found else "target"
    # The nodes of one tree side by side, and the trees in the order in which they first appear.
    _, firsts, which = np.unique(tree_ids, return_index=True, return_inverse=True)
    order = np.argsort(firsts[which], kind="stable")
    stride = int(found["nodes_nodeids"].max()) + 1
    keys = (tree_ids * stride + found["nodes_nodeids"])[order]
    by_key = np.argsort(keys, kind="stable")

    def position(trees: Array, nodes: Array) -> Array:
        at = np.searchsorted(keys[by_key], trees * stride + nodes)
        return np.asarray(by_key[np.minimum(at, len(keys) - 1)])

    true, false = (position(tree_ids, found[f"nodes_{s}nodeids"])[order] for s in ("true", "false"))
    leaves = position(found[f"{prefix}_treeids"], found[f"{prefix}_nodeids"])
    columns, weights = found[f"{prefix}_ids"], found[f"{prefix}_weights"]
    width = int(columns.max(initial=0)) + 1
    values = np.bincount(leaves * width + columns, weights, len(keys) * width).reshape(-1, width)
    starts = np.flatnonzero(np.diff(tree_ids[order], prepend=tree_ids[order[0]] - 1))
    return [
        _tree(found, order[a:b], modes[order[a:b]], true[a:b] - a, false[a:b] - a, values[a:b], {})
        for a, b in zip(starts, [*starts[1:], len(keys)], strict=True)
    ]


def _from_roots(found: dict[str, Any]) -> list[Tree]:
    """Read `TreeEnsemble`, which lists inner nodes and leaves apart, and the root of each tree."""
    modes, count = found["nodes_modes"], len(found["nodes_modes"])
    found["nodes_values"] = found["nodes_splits"].astype(np.float64)
    true, false = (
        found[f"nodes_{side}nodeids"] + count * found[f"nodes_{side}leafs"]
        for side in ("true", "false")
    )
    listed = found.get("membership_values", np.zeros(0))  # a NaN ends each set
    lists = np.split(listed, np.flatnonzero(np.isnan(listed)) + 1)
    members = dict(zip(np.flatnonzero(modes == _MEMBER).tolist(), lists, strict=False))
    trees = []
    for root in found["tree_roots"]:
        levels = [np.array([root])]
        while (inner := levels[-1][levels[-1] < count]).size:
            if len(levels) > count:
                raise ValueError("the nodes form a cycle")
            levels.append(np.stack([true[inner], false[inner]], axis=1).ravel())
        nodes = np.concatenate(levels)
        is_leaf = nodes >= count
        first_child = 2 * np.cumsum(~is_leaf) - 1  # in breadth-first order
        leaves = nodes[is_leaf] - count
        values = np.zeros((len(nodes), int(found["leaf_targetids"].max()) + 1))
        values[is_leaf, found["leaf_targetids"][leaves]] = found["leaf_weights"][leaves]
        sets = {n: members[at] for n, at in enumerate(nodes.tolist()) if at in members}
        nodes = np.where(is_leaf, 0, nodes)
        own_modes = np.where(is_leaf, _LEAF, modes[nodes])
        trees.append(_tree(found, nodes, own_modes, first_child, first_child + 1, values, sets))
    return trees


def _tree(
    found: dict[str, Any],
    nodes: Array,
    modes: Array,
    true: Array,
    false: Array,
    values: Array,
    members: dict[int, Array],
) -> Tree:
    """Turn every kind of branch into "at most the threshold, or in the set, goes left"."""
    thresholds = found["nodes_values"][nodes].astype(np.float64)
    tracks = found.get("nodes_missing_value_tracks_true", ())
    nan_is_true = (tracks[nodes] != 0 if len(tracks) else False) | (modes == _NEQ)
    sets = {int(n): thresholds[n : n + 1] for n in np.flatnonzero((modes == _EQ) | (modes == _NEQ))}
    sets |= {node: listed[~np.isnan(listed)] for node, listed in members.items()}
    is_below = (modes == _LT) | (modes == _GTE)
    sets |= {int(n): thresholds[:0] for n in np.flatnonzero(is_below & np.isneginf(thresholds))}
    is_swapped, is_leaf = (modes == _GTE) | (modes == _GT) | (modes == _NEQ), modes == _LEAF
    tree = Tree(
        found["nodes_featureids"][nodes],
        np.where(is_below, np.nextafter(thresholds, -np.inf), thresholds),
        np.where(is_leaf, -1, np.where(is_swapped, false, true)),
        np.where(is_leaf, -1, np.where(is_swapped, true, false)),
        nan_is_true != is_swapped,
        values,
        sets,
    )
    return _with_chains_as_sets(tree) if sets else tree


def _with_chains_as_sets(tree: Tree) -> Tree:
    """The older operators test for a set by a chain of equalities that share their true branch."""
    sets = {node: members[~np.isnan(members)] for node, members in tree.category_sets.items()}
    right, nan_left, kept = tree.right.copy(), tree.nan_left.copy(), np.ones(len(tree.left), bool)
    for node in sorted(sets):
        while (
            kept[node]
            and (after := int(right[node])) in sets
            and kept[after]
            and (tree.left[after], tree.features[after]) == (tree.left[node], tree.features[node])
        ):
            sets[node] = np.concatenate([sets[node], sets[after]])
            right[node], kept[after] = right[after], False
            nan_left[node] |= nan_left[after]
    moved = np.r_[np.cumsum(kept) - 1, -1]  # the last entry keeps a leaf's -1
    return Tree(
        tree.features[kept],
        tree.thresholds[kept],
        moved[tree.left[kept]],
        moved[right[kept]],
        nan_left[kept],
        tree.values[kept],
        {int(moved[node]): members for node, members in sets.items() if kept[node]},
    )
