"""The one table of a decision tree, which a fitted model or an ONNX graph can fill."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array

Box = Mapping[int, tuple[float, float]]  # for each feature that matters: low < value <= high
_OPEN = (-np.inf, np.inf)
_MOST_STEPS = 200
_FLOAT32_END = 2.0**128  # which rounding to float32 treats as the number after the largest


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with an entry for each node. Node 0 is the root.

    A row goes left if its value is at most the threshold. A library that tests `<` gives the
    float64 just below its threshold.
    """

    features: Array
    thresholds: Array
    left: Array  # -1 at a leaf
    right: Array
    nan_left: Array  # whether a missing value goes left
    values: Array  # a row for each node, of which those of the leaves count
    category_sets: Mapping[int, Array] = field(default_factory=dict)  # the values that go left
    rounds_to_float32: bool = False  # its input, before it compares
    has_linear_leaves: bool = False  # then `values` count only for rows with a missing value

    @functools.cached_property
    def inner(self) -> Array:
        return np.asarray(self.left >= 0)

    @functools.cached_property
    def numeric(self) -> Array:
        """Which nodes compare with a threshold."""
        numeric = self.inner.copy()
        numeric[list(self.category_sets)] = False
        return numeric

    @functools.cached_property
    def parents(self) -> Array:
        parents = np.full(len(self.features), -1)
        for side in (self.left, self.right):
            parents[side[self.inner]] = np.flatnonzero(self.inner)
        return parents

    @functools.cached_property
    def cuts(self) -> Array:
        """The largest float64 input that goes left at each node, after any rounding."""
        if not self.rounds_to_float32:
            return self.thresholds
        below = floored(self.thresholds, np.dtype(np.float32))
        with np.errstate(over="ignore"):
            above = np.nextafter(below.astype(np.float32), np.float32(np.inf)).astype(float)
            middle = np.clip([below, above], -_FLOAT32_END, _FLOAT32_END).mean(axis=0)
            cuts = np.where(
                middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf)
            )
        return np.asarray(np.where(below == np.inf, below, cuts))

    def without_unreachable_nodes(self) -> "Tree":
        kept = np.sort(self.below(np.zeros(1, int)))
        moved = np.full(len(self.left) + 1, -1)  # the last entry keeps a leaf's -1
        moved[kept] = np.arange(len(kept))
        sets = {
            int(moved[n]): own
            for n, own in self.category_sets.items()
            if moved[n] >= 0 and self.inner[n]
        }
        shape = (
            self.features[kept],
            self.thresholds[kept],
            moved[self.left[kept]],
            moved[self.right[kept]],
        )
        return Tree(*shape, self.nan_left[kept], self.values[kept], sets, self.rounds_to_float32)

    def goes_left(self, splits: Array, values: Array) -> Array:
        left = values <= self.cuts[splits]
        for at in np.flatnonzero(~self.numeric[splits]):
            left[at] = values[at] in self.category_sets[splits[at]]
        return np.where(np.isnan(values), self.nan_left[splits], left)

    def below(self, nodes: Array) -> Array:
        """Return `nodes` and all their descendants."""
        levels = [nodes]
        while (inner := levels[-1][self.inner[levels[-1]]]).size:
            levels.append(np.concatenate([self.left[inner], self.right[inner]]))
        return np.concatenate(levels)

    def box(self, split: int) -> Box:
        """Return where a row must lie for one split to decide the tree's output."""
        if split not in self._boxes:
            bounds = self._bounds[split] = self._reaching(split)
            self._boxes[split] = self._deciding(split, bounds) if self._has_equal_leaves else bounds
        return self._boxes[split]

    @functools.cached_property
    def _boxes(self) -> dict[int, Box]:
        return {}

    @functools.cached_property
    def _bounds(self) -> dict[int, Box]:
        """Where the rows lie that reach a node, for those that have been asked about."""
        return {}

    def _reaching(self, node: int) -> Box:
        """The features are in the order in which the way up from `node` meets them."""
        steps = []
        while node not in self._bounds and (parent := self.parents.item(node)) >= 0:
            if self.numeric.item(parent):
                steps.append((self.features.item(parent), parent, self.right.item(parent) == node))
            node = parent
        bounds = {feature: _OPEN for feature, _, _ in steps}
        bounds.update(self._bounds.get(node, {}))
        for feature, parent, side in steps:
            bounds[feature] = self._narrowed(bounds[feature], parent, side)
        return bounds

    @functools.cached_property
    def _has_equal_leaves(self) -> bool:
        leaves = self.values[~self.inner]
        fingerprints = (leaves * np.random.default_rng(0).random(leaves.shape[1])).sum(axis=1)
        return len(np.unique(fingerprints)) < len(leaves)

    def _narrowed(self, bounds: tuple[float, float], node: int, side: int) -> tuple[float, float]:
        (low, high), threshold = bounds, self.thresholds.item(node)
        return (max(low, threshold), high) if side else (low, min(high, threshold))

    def _deciding(self, split: int, box: Box) -> Box:
        """Narrow `box` until the two sides end in leaves that differ: a wrong turn then shows."""
        children = (self.left, self.right)
        pending = [(box, [side.item(split) for side in children])]
        for _ in range(_MOST_STEPS):
            if not pending:
                break
            within, ends = pending.pop()
            which = 0 if self.inner.item(ends[0]) else 1
            if not self.inner.item(node := ends[which]):
                if self.values[ends[0]].tolist() != self.values[ends[1]].tolist():
                    return within
                continue
            feature = self.features.item(node)
            bounds = within.get(feature, _OPEN)
            is_at_threshold = feature == self.features.item(split)  # that of the split
            for side in (1 - which,) if is_at_threshold else (0, 1):
                low, high = bounds if is_at_threshold else self._narrowed(bounds, node, side)
                if low < high:
                    narrowed = within if is_at_threshold else {**within, feature: (low, high)}
                    child = children[side].item(node)
                    pending.append((narrowed, [ends[0], child] if which else [child, ends[1]]))
        return box


def floored(values: Array, dtype: np.dtype[Any]) -> Array:
    """Return, as float64, the largest values of a type that are at most `values`."""
    if dtype.kind != "f":
        return np.asarray(np.floor(values))
    with np.errstate(over="ignore"):
        nearest = values.astype(dtype)
        lower = np.nextafter(nearest, dtype.type(-np.inf))
    return np.where(nearest > values, lower, nearest).astype(np.float64)
