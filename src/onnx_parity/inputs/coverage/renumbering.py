"""Finds which feature is which, where one model hands its trees fewer columns than the other.

A file may leave out the features that no tree splits on. The trees' shapes suggest the pairs, and
a pair counts only if both features have the same values on the sample.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.coverage.features import ROUNDING
from onnx_parity.inputs.structure import View
from onnx_parity.trees.table import Tree, floored

Trees = Sequence[tuple[View, Tree]]


@dataclass(frozen=True)
class Renumbering:
    """Feature `theirs[n]` of one view is feature `ours[n]` of the other."""

    ours: Array
    theirs: Array

    def tree(self, tree: Tree) -> Tree:
        """Return their tree with our numbers. A feature without a pair gets one that we lack."""
        size = max(tree.features.max(), self.theirs.max()) + 1
        numbers = -1 - np.arange(size)
        numbers[self.theirs] = self.ours
        return replace(tree, features=numbers[np.where(tree.inner, tree.features, 0)])

    def features(self, ours: Array, theirs: Array) -> Array:
        """Return their features in the places of ours. The others are taken from ours."""
        found, fits = ours.astype(np.result_type(ours, theirs)), self.ours < ours.shape[1]
        found[:, self.ours[fits]] = theirs[:, self.theirs[fits]]
        return found


def renumberings(
    ours: Trees, theirs: Trees, seen: Callable[[View], Array | None]
) -> dict[View, Renumbering]:
    """Return one for each of their views that has another width than its counterpart."""

    def width(view: View) -> int:
        return 0 if (features := seen(view)) is None else features.shape[1]

    if not ours or not theirs or len({width(view) for view, _ in (*ours, *theirs)}) == 1:
        return {}
    alike = defaultdict(list)
    for view, tree in reversed(ours):
        shape, features = _by_level(tree)
        alike[shape].append((view, features))
    votes: dict[View, dict[View, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for other, tree in theirs:
        shape, their_features = _by_level(tree)
        if found := alike[shape]:
            view, features = found.pop() if found[1:] else found[0]  # they may have it twice
            votes[other][view].append(np.stack([features, their_features]))
    chosen: dict[View, Renumbering] = {}
    for other, by_view in votes.items():
        view = max(by_view, key=lambda own: len(by_view[own]))
        if width(view) != width(other):
            pairs = _confirmed(np.hstack(by_view[view]), seen(view), seen(other))
            chosen |= {other: Renumbering(*pairs)} if pairs.size else {}
    return chosen


def _by_level(tree: Tree) -> tuple[bytes, Array]:
    """Return a tree's shape with its thresholds, and its features, in an order that they decide."""
    nodes = tree.below(np.zeros(1, int))
    splits = nodes[tree.inner[nodes]]
    cuts = np.where(tree.numeric[splits], floored(tree.cuts[splits], np.dtype(np.float32)), 0) + 0
    return tree.inner[nodes].tobytes() + cuts.tobytes(), tree.features[splits].astype(np.int64)


def _confirmed(votes: Array, ours: Array | None, theirs: Array | None) -> Array:
    """Keep the pairs that agree on the sample, and of those the most common for each feature."""
    if ours is None or theirs is None or object in (ours.dtype, theirs.dtype):
        return votes[:, :0]
    pairs, counts = np.unique(votes, axis=1, return_counts=True)
    pairs = pairs[:, np.argsort(-counts, kind="stable")]
    pairs = pairs[:, (pairs[0] < ours.shape[1]) & (pairs[1] < theirs.shape[1])]
    is_shown = ~np.isnan(ours.astype(float, copy=False)).all(axis=1)  # users' code may skip a row
    a, b = ours[is_shown][:, pairs[0]].astype(float), theirs[is_shown][:, pairs[1]].astype(float)
    sizes = np.abs(np.nan_to_num(a, posinf=0, neginf=0)).max(axis=0, initial=0)
    pairs = pairs[:, np.isclose(a, b, rtol=0, atol=ROUNDING * sizes, equal_nan=True).all(axis=0)]
    for side in (1, 0):
        pairs = pairs[:, np.sort(np.unique(pairs[side], return_index=True)[1])]
    return np.asarray(pairs)
