"""Reads scikit-learn's trees into the table of trees."""

from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RefusedError
from onnx_parity.trees.table import Tree

_NUMERIC, _BITSET, _HASH = range(3)  # `split_kind`, from scikit-learn 1.10


def tree_table(estimator: Any) -> Tree:
    tree = estimator.tree_
    shape = (tree.feature, tree.threshold, tree.children_left, tree.children_right)
    values = tree.value.reshape(tree.node_count, -1)
    sets = _category_sets(tree) if hasattr(tree, "split_kind") else {}
    return Tree(*shape, tree.missing_go_to_left != 0, values, sets, rounds_to_float32=True)


def _category_sets(tree: Any) -> dict[int, Array]:
    """Return the codes that go left at each split on categories, of those that can get there."""
    inner = np.flatnonzero(tree.children_left >= 0)
    kinds = tree.split_kind[inner]
    if len(unknown := np.setdiff1d(kinds, (_NUMERIC, _BITSET, _HASH))):
        raise RefusedError(
            f"It has splits of the kind {unknown[0]}, which onnx-parity does not know.",
            "Train it with scikit-learn 1.10 or older, or use a newer onnx-parity.",
        )
    if (kinds == _NUMERIC).all():
        return {}
    sets, words = {}, np.ascontiguousarray(tree._left_cat_bitset)
    arriving = {0: {n: np.arange(c, dtype=np.uint32) for n, c in enumerate(tree._n_categories)}}
    columns = (tree.feature, tree.split_kind, tree.children_left, tree.children_right)
    for node, feature, kind, left, right in np.c_[inner, np.transpose(columns)[inner]].tolist():
        arriving[left] = arriving[right] = here = arriving.pop(node)  # a parent comes first
        if kind != _NUMERIC:
            codes = here[feature]
            bits = (
                words[node, codes // 32] >> codes % 32
                if kind == _BITSET
                else _mixed(codes ^ words[node, 0])
            )
            goes_left = bits & 1 == 1
            sets[node] = codes[goes_left].astype(float)
            arriving[left] = here | {feature: codes[goes_left]}
            arriving[right] = here | {feature: codes[~goes_left]}
    return sets


def _mixed(x: Array) -> Array:
    """The hash "lowbias32", whose lowest bit routes a category in a random split."""
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return np.asarray(x ^ x >> 16)


def histogram_table(predictor: Any) -> Tree:
    nodes = predictor.nodes
    inner = nodes["is_leaf"] == 0
    bitsets = predictor.raw_left_cat_bitsets.view(np.uint8)
    return Tree(
        nodes["feature_idx"],
        nodes["num_threshold"],
        np.where(inner, nodes["left"].astype(np.int64), -1),
        np.where(inner, nodes["right"].astype(np.int64), -1),
        nodes["missing_go_to_left"] != 0,
        nodes["value"][:, None],
        {
            int(n): np.flatnonzero(
                np.unpackbits(bitsets[nodes["bitset_idx"][n]], bitorder="little")
            )
            for n in np.flatnonzero(inner & (nodes["is_categorical"] != 0))
        },
    )
