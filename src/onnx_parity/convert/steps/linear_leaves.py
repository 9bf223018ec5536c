"""LightGBM's `linear_tree`, in which each leaf holds a linear model."""

from dataclasses import replace

import numpy as np

from onnx_parity.convert.last_bits import leaf_numbers, tree_groups
from onnx_parity.frameworks.boosting.ensemble import Ensemble, LinearLeaf
from onnx_parity.graph.values import DOUBLE, INT, Value, joined


def linear_margins(ensemble: Ensemble, numbers: Value) -> Value:
    """A leaf gives its plain value where one of its features is missing."""
    lanes = max(ensemble.targets) + 1
    leaves_of = dict(zip(ensemble.trees, ensemble.linear_leaves, strict=True))
    padded = joined([numbers, numbers.filled([0])], DOUBLE)  # for leaves with fewer features
    total = padded.constant(0)
    for trees, columns in tree_groups(ensemble.trees, ensemble.targets, lanes):
        leaves = [LinearLeaf(0, (), ()), *(leaf for tree in trees for leaf in leaves_of[tree])]
        shape = max(len(leaf.features) for leaf in leaves), len(leaves)
        features, weights = np.full(shape, numbers.width, INT), np.zeros(shape)
        for number, leaf in enumerate(leaves):
            features[: len(leaf.features), number] = leaf.features
            weights[: len(leaf.features), number] = leaf.weights
        reached = leaf_numbers(numbers, trees, columns)
        found = reached.look_up([leaf.constant for leaf in leaves], DOUBLE)
        for which, factors in zip(features, weights, strict=True):
            values = padded.op("GatherElements", reached.look_up(which), axis=1, width=found.width)
            found = found + values * reached.look_up(factors)
        plain = np.concatenate([[0], *(tree.values[~tree.inner, 0] for tree in trees)])
        found = found.replaced(found.is_nan(), reached.look_up(plain))
        total = total + found.reshaped(0, found.width // lanes, lanes).reduced(axis=1, keepdims=0)
    return replace(total, width=lanes)
