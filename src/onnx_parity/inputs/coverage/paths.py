"""The conditions that a row must meet to reach a node of a tree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.trees.table import Box, Tree


@dataclass(frozen=True)
class Paths:
    """One path for each of `count` rows. The arrays have an entry for each step of every path."""

    count: int
    rows: Array
    features: Array
    cuts: Array
    go_left: Array
    nan_left: Array
    is_last: Array
    sets: Array  # objects: the values that go left, or None where the step has a threshold
    has_set: Array

    @classmethod
    def to(cls, tree: Tree, nodes: Array) -> "Paths":
        rows, children = np.arange(len(nodes)), nodes
        levels: list[tuple[Array, Array, Array]] = []
        while (has_parent := tree.parents[children] >= 0).any() or not levels:
            rows, children = rows[has_parent], children[has_parent]
            splits = tree.parents[children]
            levels.append((rows, splits, tree.left[splits] == children))
            children = splits
        rows, splits, go_left = map(np.concatenate, zip(*levels, strict=True))
        sets = np.full(len(splits), None, object)
        for step in np.flatnonzero(~tree.numeric[splits]):
            sets[step] = tree.category_sets[splits[step]]
        is_last = np.arange(len(splits)) < len(levels[0][0])
        steps = (tree.features[splits], tree.cuts[splits], go_left, tree.nan_left[splits])
        return cls(len(nodes), rows, *steps, is_last, sets, ~tree.numeric[splits])

    @classmethod
    def joined(cls, parts: Sequence["Paths"]) -> "Paths":
        starts = np.cumsum([0, *(part.count for part in parts)])
        moved = [vars(replace(p, rows=p.rows + s)) for p, s in zip(parts, starts, strict=False)]
        arrays = {k: np.concatenate([m[k] for m in moved]) for k in moved[0] if k != "count"}
        return cls(int(starts[-1]), **arrays)

    def within(self, boxes: Mapping[int, Box]) -> "Paths":
        """Add the conditions of a box to some rows."""
        steps = [
            (row, feature, bound, is_upper)
            for row, box in boxes.items()
            for feature, bounds in box.items()
            for bound, is_upper in zip(bounds, (False, True), strict=True)
            if np.isfinite(bound)
        ]
        if not steps:
            return self
        rows, features, cuts, go_left = map(np.array, zip(*steps, strict=True))
        never, sets = np.zeros(len(rows), bool), np.full(len(rows), None, object)
        more = Paths(0, rows, features, cuts, go_left, ~go_left, never, sets, never)
        return Paths.joined([more, self])

    def follow(self, values: Array, steps: Array | slice = slice(None)) -> Array:
        """Tell whether `values` take each step. Their last axis runs over `steps`."""
        left = np.asarray(values <= self.cuts[steps])
        sets = self.sets[steps]
        for step in np.flatnonzero(self.has_set[steps]):
            left[..., step] = np.isin(values[..., step], sets[step])
        return np.asarray(
            np.where(np.isnan(values), self.nan_left[steps], left) == self.go_left[steps]
        )

    def intervals(self) -> "Intervals":
        """Merge the steps of a row that are about the same feature."""
        width = int(self.features.max(initial=0)) + 1
        keys, of_step = np.unique(self.rows * width + self.features, return_inverse=True)
        low, high = np.full(len(keys), -np.inf), np.full(len(keys), np.inf)
        is_numeric = ~self.has_set
        np.maximum.at(
            low, of_step[is_numeric & ~self.go_left], self.cuts[is_numeric & ~self.go_left]
        )
        np.minimum.at(
            high, of_step[is_numeric & self.go_left], self.cuts[is_numeric & self.go_left]
        )
        nan_strays = np.bincount(of_step, self.nan_left != self.go_left, len(keys))
        return Intervals(keys // width, keys % width, low, high, nan_strays == 0, of_step)


@dataclass(frozen=True)
class Intervals:
    """For each row and feature that has a condition: low < value <= high."""

    rows: Array
    features: Array
    low: Array
    high: Array
    nan_fits: Array  # a missing value takes every step
    of_step: Array  # for each step, its interval

    @property
    def inside(self) -> Array:
        """A value well inside each interval, and a whole one if its ends lie between integers."""
        with np.errstate(invalid="ignore"):
            above = self.low + np.fmax(0.1 * np.abs(self.low), 0.5)
            below = self.high - np.fmax(0.1 * np.abs(self.high), 0.5)
            below = np.where(self.high > 0, np.fmax(below, self.high / 2), below)  # keep the sign
            middle = (self.low + self.high) / 2
        has_low, has_high = np.isfinite(self.low), np.isfinite(self.high)
        return np.asarray(
            np.select([has_low & has_high, has_low, has_high], [middle, above, below])
        )
