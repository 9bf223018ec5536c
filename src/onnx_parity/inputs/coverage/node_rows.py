"""Makes a row for each way through each split of some trees, in the trees' own feature space.

A row is stored as one change to an earlier row, so memory does not grow with the features.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.trees.table import Tree

if TYPE_CHECKING:
    import scipy.sparse

_LARGEST = float(np.finfo(np.float32).max)  # libraries refuse more
_MOST_ROWS, _MOST_CELLS = 30_000, 2_000_000  # at a time


class Nodes:
    """The nodes of several trees, numbered in one sequence."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        sizes = [len(tree.left) for tree in trees]
        self.roots = np.cumsum([0, *sizes[:-1]])
        self.owners = np.repeat(np.arange(len(trees)), sizes)
        self.inner, self.features, self.cuts, self.nan_left, left, right, self.parents = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("inner", "features", "cuts", "nan_left", "left", "right", "parents")
        )
        offsets = self.roots[self.owners]
        self.left, self.right, self.parents = (
            left + offsets,
            right + offsets,
            self.parents + offsets,
        )
        self.sets = {
            int(root + node): members
            for root, tree in zip(self.roots, trees, strict=True)
            for node, members in tree.category_sets.items()
        }
        self.levels: list[Array] = []  # the splits at each depth
        level = self.roots
        while (splits := level[self.inner[level]]).size:
            self.levels.append(splits)
            level = np.concatenate([self.left[splits], self.right[splits]])
        self.splits = np.concatenate([self.roots[:0], *self.levels])
        # In preorder, a subtree takes the `sizes` places from that of its root on.
        self.sizes, self.places = np.ones(len(offsets), int), offsets
        for splits in reversed(self.levels):
            self.sizes[splits] += self.sizes[self.left[splits]] + self.sizes[self.right[splits]]
        for splits in self.levels:
            self.places[self.left[splits]] = first = self.places[splits] + 1
            self.places[self.right[splits]] = first + self.sizes[self.left[splits]]

    def holds(self, above: Array, below: Array) -> Array:
        """Tell whether each of `below` is in the subtree of its entry of `above`."""
        distance = self.places[below] - self.places[above]
        return np.asarray((distance >= 0) & (distance < self.sizes[above]))

    def last_steps(self) -> Array:
        """Return for each split where its path last left a split on the same feature, or -1."""
        order = self.splits[np.lexsort((self.places[self.splits], self.features[self.splits]))]
        earlier = np.arange(len(order)) - 1
        earlier[np.diff(self.features[order], prepend=-1) != 0] = -1
        pending = np.flatnonzero(earlier >= 0)
        while (pending := pending[~self.holds(order[earlier[pending]], order[pending])]).size:
            earlier[pending] = earlier[earlier[pending]]
            pending = pending[earlier[pending] >= 0]
        splits, above = order[earlier >= 0], order[earlier[earlier >= 0]]
        steps = np.full(len(self.inner), -1)
        is_left = self.holds(self.left[above], splits)
        steps[splits] = np.where(is_left, self.left[above], self.right[above])
        return steps


@dataclass(frozen=True)
class _Ways:
    """For each node, the values of its parent's feature that reach it.

    One more entry at the end stands for a feature that the path has not met.
    """

    low: Array  # above `high` if no number does
    high: Array
    nan: Array
    codes: dict[int, Array]  # below a split on a set


class CornerRows:
    """Rows for the splits that, by the tables, send every row one way.

    No row lies beyond such a split to show its feature. So every feature is tried at once: at the
    lowest value that gets there, at the highest, and missing.
    """

    def __init__(self, nodes: Nodes, ways: _Ways, is_reached: Array, width: int) -> None:
        self._nodes, self._ways, self._width = nodes, ways, width
        left, right = nodes.left[nodes.splits], nodes.right[nodes.splits]
        only = np.where(is_reached[left], left, right)[is_reached[left] != is_reached[right]]
        self.goals = np.repeat(np.sort(only), 3)
        self.most_rows = min(_MOST_CELLS // width + 1, _MOST_ROWS)

    def matrix(self, part: slice) -> "scipy.sparse.csr_matrix":
        nodes, ways, steps = self._nodes, self._ways, self.goals[part]
        kinds, rows = np.arange(part.start, part.stop) % 3, np.arange(len(steps))
        found = np.repeat(np.array([-_LARGEST, _LARGEST, np.nan])[kinds, None], self._width, axis=1)
        writes = []
        while (has_parent := steps != nodes.roots[nodes.owners[steps]]).any():
            rows, steps = rows[has_parent], steps[has_parent]
            low, high = ways.low[steps], ways.high[steps]
            is_nan = (low > high) | ((kinds[rows] == 2) & ways.nan[steps])
            values = np.where(is_nan, np.nan, np.where(kinds[rows] == 1, high, low))
            steps = nodes.parents[steps]
            writes.append((rows, nodes.features[steps], values))
        for rows, features, values in reversed(writes):  # the deepest step is the narrowest
            found[rows, features] = values
        every = np.tile(np.arange(self._width, dtype=np.int32), len(found))
        starts = np.arange(len(found) + 1) * self._width
        from scipy.sparse import csr_matrix

        return csr_matrix((found.ravel(), every, starts), found.shape)


class NodeRows:
    """Rows at both edges of each split, with a NaN there, and with each category of a set.

    By the tables, row n passes the node `goals[n]`. The rows are in the order of their trees.
    """

    most_rows = _MOST_ROWS

    def __init__(
        self, nodes: Nodes, absent: Array, zero_radius: Array, codes: Sequence[Mapping[int, Array]]
    ) -> None:
        self._nodes, self._absent, self._steps = nodes, absent, nodes.last_steps()
        ways = self._ways(zero_radius, codes)
        count = len(nodes.inner)
        # Each node has a plain row that reaches it, which changes its parent's only where needed.
        self._values, self._slots = np.zeros(count + 1), np.full(count + 1, -1)
        self._changes, self._lengths = np.full(count, -1), np.zeros(count, int)
        is_reached, edges = np.zeros(count, bool), np.full(count, np.nan)
        is_reached[nodes.roots] = True
        for splits in nodes.levels:
            for children, edge in (
                (nodes.left[splits], ways.high),
                (nodes.right[splits], ways.low),
            ):
                has_number = ways.low[children] <= ways.high[children]
                is_reached[children] = is_reached[splits] & (has_number | ways.nan[children])
                edges[children] = np.where(has_number, edge[children], np.nan)
                self._descend(splits, children, edges[children], ways)
        self.corners = CornerRows(nodes, ways, is_reached, len(absent))
        by_edge = np.flatnonzero(is_reached & ~np.isnan(edges))
        by_nan = np.setdiff1d(np.flatnonzero(is_reached & ways.nan[:-1]), nodes.roots)
        by_code = {node: own[1:] for node, own in ways.codes.items() if is_reached[node]}
        repeated = np.repeat(np.array(list(by_code), int), [len(own) for own in by_code.values()])
        goals = np.concatenate([nodes.roots, by_edge, by_nan, repeated])
        values = [edges[nodes.roots], edges[by_edge], np.full(len(by_nan), np.nan)]
        order = np.argsort(nodes.owners[goals], kind="stable")
        self.goals, self.values = goals[order], np.concatenate([*values, *by_code.values()])[order]

    def _ways(self, zero_radius: Array, codes: Sequence[Mapping[int, Array]]) -> _Ways:
        nodes, count = self._nodes, len(self._nodes.inner) + 1
        ways = _Ways(np.full(count, -_LARGEST), np.full(count, _LARGEST), np.ones(count, bool), {})
        has_set = np.isin(np.arange(count), list(nodes.sets))
        for splits in nodes.levels:
            steps, cuts = self._steps[splits], nodes.cuts[splits]
            radius = zero_radius[nodes.features[splits]]
            in_gap = (np.nextafter(-radius, -1) <= cuts) & (cuts <= radius)
            top = np.where(in_gap, np.nextafter(-radius, -1), cuts)
            bottom = np.nextafter(np.where(in_gap, radius, cuts), np.inf)
            left, right, nan_left = nodes.left[splits], nodes.right[splits], nodes.nan_left[splits]
            low, high, nan = ways.low[steps], ways.high[steps], ways.nan[steps]
            ways.low[left], ways.high[left] = low, np.minimum(high, top)
            ways.low[right], ways.high[right] = np.maximum(low, bottom), high
            ways.nan[left], ways.nan[right] = nan & nan_left, nan & ~nan_left
            for split in splits[has_set[splits]].tolist():
                members, arriving = nodes.sets[split], ways.codes.get(self._steps[split])
                if arriving is None:
                    known = codes[nodes.owners[split]].get(nodes.features[split], ())
                    arriving = np.union1d(known, members)
                is_member = np.isin(arriving, members)
                for child, own in (
                    (nodes.left[split], arriving[is_member]),
                    (nodes.right[split], arriving[~is_member]),
                ):
                    ways.codes[child] = own
                    ways.low[child], ways.high[child] = (own[0], own[0]) if len(own) else (1, 0)
        return ways

    def _descend(self, splits: Array, children: Array, edges: Array, ways: _Ways) -> None:
        steps = self._steps[splits]
        now = np.where(steps < 0, self._absent[self._nodes.features[splits]], self._values[steps])
        in_range = (ways.low[children] <= now) & (now <= ways.high[children])
        fits = np.where(np.isnan(now), ways.nan[children], in_range)
        is_new = ~fits & (self._slots[steps] < 0)
        self._values[children] = np.where(fits, now, edges)
        self._slots[children] = np.where(is_new, self._lengths[splits], self._slots[steps])
        self._lengths[children] = self._lengths[splits] + is_new
        self._changes[children] = np.where(fits, self._changes[splits], children)

    def matrix(self, part: slice) -> "scipy.sparse.csr_matrix":
        """Return some of the rows. Each is its split's plain row, with the split's feature set."""
        nodes, goals = self._nodes, self.goals[part]
        rows = np.flatnonzero(goals != nodes.roots[nodes.owners[goals]])
        splits = nodes.parents[goals[rows]]
        slots = self._slots[self._steps[splits]]
        lengths = np.zeros(len(goals), int)
        lengths[rows] = self._lengths[splits] + (slots < 0)
        starts = np.r_[0, np.cumsum(lengths)]
        places = starts[rows] + np.where(slots < 0, self._lengths[splits], slots)
        writes = [(places, nodes.features[splits], self.values[part][rows])]
        changes = self._changes[splits]
        while (is_left_over := changes >= 0).any():
            rows, changes = rows[is_left_over], changes[is_left_over]
            above = nodes.parents[changes]
            places = starts[rows] + self._slots[changes]
            writes.append((places, nodes.features[above], self._values[changes]))
            changes = self._changes[above]
        features, values = np.zeros(starts[-1], np.int32), np.zeros(starts[-1])
        for places, own_features, own_values in reversed(writes):  # the deepest change stays
            features[places], values[places] = own_features, own_values
        from scipy.sparse import csr_matrix

        return csr_matrix((values, features, starts), (len(goals), len(self._absent)))
