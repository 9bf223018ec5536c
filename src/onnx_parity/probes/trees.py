"""Where a row must lie for one split of a tree to decide its answer."""

import functools
from dataclasses import dataclass

import numpy as np

from onnx_parity.comparison.leaves import Array

Box = dict[int, tuple[float, float]]  # for each feature that matters: low < value <= high
_OPEN = (-np.inf, np.inf)
_MOST_STEPS = 200


@dataclass(frozen=True)
class Tree:
    """Arrays with an entry for each node."""

    features: Array
    thresholds: Array
    children: tuple[Array, Array]
    inner: Array
    numeric: Array
    values: Array | None = None

    def box(self, split: int) -> Box:
        bounds, node = Box(), split
        while (parent := int(self._parents[node])) >= 0:
            if self.numeric[parent]:
                bounds = self._narrowed(bounds, parent, int(self.children[1][parent] == node))
            node = parent
        return self._deciding(split, bounds) if self._has_equal_leaves else bounds

    @functools.cached_property
    def _parents(self) -> Array:
        parents = np.full(len(self.features), -1)
        for side in self.children:
            parents[side[self.inner]] = np.flatnonzero(self.inner)
        return parents

    @functools.cached_property
    def _has_equal_leaves(self) -> bool:
        leaves = np.zeros(0) if self.values is None else self.values[~self.inner]
        return len({leaf.tobytes() for leaf in leaves}) < len(leaves)

    def _narrowed(self, box: Box, node: int, side: int) -> Box:
        feature, threshold = int(self.features[node]), float(self.thresholds[node])
        low, high = box.get(feature, _OPEN)
        return box | {feature: (max(low, threshold), high) if side else (low, min(high, threshold))}

    def _deciding(self, split: int, box: Box) -> Box:
        """Narrow `box` until the two sides end in leaves that differ: a wrong turn then shows."""
        assert self.values is not None
        pending = [(box, [int(side[split]) for side in self.children])]
        for _ in range(_MOST_STEPS):
            if not pending:
                break
            within, ends = pending.pop()
            which = next((n for n in (0, 1) if self.inner[ends[n]]), None)
            if which is None:
                if (self.values[ends[0]] != self.values[ends[1]]).any():
                    return within
                continue
            node = ends[which]
            if self.features[node] == self.features[split]:  # the row is at the split's threshold
                ways = [(within, 1 - which)]
            else:
                ways = [(self._narrowed(within, node, side), side) for side in (0, 1)]
            for narrowed, side in ways:
                low, high = narrowed.get(int(self.features[node]), _OPEN)
                if low < high:
                    child = int(self.children[side][node])
                    pending.append((narrowed, [ends[0], child] if which else [child, ends[1]]))
        return box
