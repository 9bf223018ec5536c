"""Compares two tables of one tree. What is equal in both is proven, and needs no row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.trees.table import Tree, floored

_ROUNDING = 1e-6  # of a leaf's value: a few steps of float32
_TRIAL_LEAVES, _MOST_ALIKE = 32, 50


@dataclass(eq=False)
class OpenNodes:
    """For each node of one tree, what no table and no row has verified yet."""

    tree: Tree
    value: Array  # of a leaf
    edge: Array  # that its parent's split sends it the right values
    nan: Array  # of a split: where it sends a missing value
    differs: Array  # the other table has another value, threshold or feature here
    nudged: Array  # the other table's threshold is the next float, as rounding alone can cause

    @classmethod
    def everything(cls, tree: Tree) -> "OpenNodes":
        none = np.zeros(len(tree.inner), bool)
        return cls(tree, ~tree.inner, tree.parents >= 0, tree.inner.copy(), none, none.copy())

    def mark_split(self, flags: Array, splits: Array, value: bool) -> None:
        flags[self.tree.left[splits]] = flags[self.tree.right[splits]] = value

    @property
    def splits(self) -> Array:
        return np.unique(self.tree.parents[self.edge])


def paired(ours: Sequence[Tree], theirs: Sequence[Tree]) -> Iterator[tuple[int, int]]:
    """Pair trees that look alike, in whatever order they come, and then the rest by position."""

    def looks(tree: Tree) -> tuple[Any, ...]:
        return len(tree.inner), np.sort(tree.features[tree.inner]).astype(np.int64).tobytes()

    alike = defaultdict(list)
    for number in reversed(range(len(theirs))):
        alike[looks(theirs[number])].append(number)
    unpaired = []
    for number, tree in enumerate(ours):
        if found := alike[looks(tree)]:
            yield number, found.pop()
        else:
            unpaired.append(number)
    yield from zip(unpaired, sorted(n for left in alike.values() for n in left), strict=False)


def paired_in_any_order(ours: Sequence[Tree], theirs: Sequence[Tree]) -> Iterator[tuple[int, int]]:
    """Users' code may hold models that the file lacks, and the file may have one twice.

    So trees pair by their splits and leaves first, and by position only if as many are left.
    """

    def splits(tree: Tree) -> bytes:
        features = tree.features[tree.inner].astype(np.int64)
        cuts = floored(tree.cuts[tree.inner], np.dtype(np.float32)).astype(np.float32) + 0
        return np.sort(features).tobytes() + np.sort(cuts).tobytes()

    def distance(one: Tree, other: Tree) -> float:
        """Between their leaves, whatever factor the converter has applied."""
        a, b = (np.sort(np.abs(own.values[~own.inner, -1])) for own in (one, other))
        return float(np.abs(a / (a.max() or 1) - b / (b.max() or 1)).sum())

    alike = defaultdict(list)
    for number, tree in enumerate(theirs):
        alike[splits(tree)].append(number)
    left = []
    for number, tree in enumerate(ours):
        if found := alike[splits(tree)]:
            found.remove(best := min(found[:_MOST_ALIKE], key=lambda n: distance(tree, theirs[n])))
            yield number, best
        else:
            left.append(number)
    others = sorted(number for found in alike.values() for number in found)
    for a, b in paired([ours[n] for n in left], [theirs[n] for n in others]):
        if len(left) == len(others) or len(ours[left[a]].inner) == len(theirs[others[b]].inner):
            yield left[a], others[b]


def prove(ours: OpenNodes, theirs: OpenNodes, dtype: np.dtype[Any]) -> bool:
    """Close what is equal in both trees for inputs of `dtype`, and mark what differs.

    Return whether the leaves' values were equal only up to a factor, which rows must still show.
    """
    a, b = _aligned(ours, theirs)
    is_split = ours.tree.inner[a]
    is_scaled = _prove_leaves(ours, theirs, a[~is_split], b[~is_split])
    a, b = a[is_split], b[is_split]
    same_nan = ours.tree.nan_left[a] == theirs.tree.nan_left[b]
    ours.nan[a], theirs.nan[b] = ~same_nan, False

    cut, other_cut = floored(ours.tree.cuts[a], dtype), floored(theirs.tree.cuts[b], dtype)
    same = near = cut == other_cut
    if dtype.kind == "f" and not same.all():  # rows beside our threshold reach the next float too
        with np.errstate(over="ignore"):
            near = same | (np.nextafter(cut.astype(dtype), other_cut.astype(dtype)) == other_cut)
    for at in np.flatnonzero(~ours.tree.numeric[a]):
        sets = (ours.tree.category_sets[a[at]], theirs.tree.category_sets[b[at]])
        same[at] = near[at] = not len(np.setxor1d(*sets))
    ours.mark_split(ours.edge, a[same], False)
    theirs.mark_split(theirs.edge, b[near], False)
    ours.mark_split(ours.differs, a[~near], True)
    theirs.mark_split(theirs.differs, b[~near], True)
    ours.mark_split(ours.nudged, a[near & ~same], True)
    return is_scaled


def _aligned(ours: OpenNodes, theirs: OpenNodes) -> tuple[Array, Array]:
    """Walk both trees from the root, as far as they split on the same features."""
    one, other = ours.tree, theirs.tree

    def match(a: Array, b: Array) -> Array:
        same_kind = (one.inner[a] == other.inner[b]) & (one.numeric[a] == other.numeric[b])
        return np.asarray(same_kind & (~one.inner[a] | (one.features[a] == other.features[b])))

    if np.array_equal(one.left, other.left) and np.array_equal(one.right, other.right):
        every = np.arange(len(one.inner))
        if match(every, every).all():
            return every, every
    a = b = np.zeros(1, np.int64)
    levels = [(a[:0], b[:0])]
    while a.size and len(levels) <= len(one.inner):
        matches = match(a, b)
        for side, nodes in ((ours, a[~matches]), (theirs, b[~matches])):
            side.mark_split(side.differs, nodes[side.tree.inner[nodes]], True)
        levels.append((a[matches], b[matches]))
        a, b = (nodes[matches & one.inner[a]] for nodes in (a, b))
        a = np.concatenate([one.left[a], one.right[a]])
        b = np.concatenate([other.left[b], other.right[b]])
    return np.concatenate([a for a, _ in levels]), np.concatenate([b for _, b in levels])


def _prove_leaves(ours: OpenNodes, theirs: OpenNodes, a: Array, b: Array) -> bool:
    """A converter scales the leaves, as by a learning rate, and may move or drop their columns."""
    if ours.tree.has_linear_leaves:  # the tables do not hold those
        theirs.value[b] = False
        return False
    values, others = ours.tree.values[a], theirs.tree.values[b]
    if np.array_equal(values, others):
        ours.value[a] = theirs.value[b] = False
        return False
    off = np.zeros(len(a), bool)
    for position, column in enumerate(others.T):
        found = _off_by_more_than_a_factor(values[:, min(position, values.shape[1] - 1)], column)
        if found.any() and values.shape[1] > 1:
            trial = np.argsort(column == 0, kind="stable")[:_TRIAL_LEAVES]
            best = min(
                values.T, key=lambda v: _off_by_more_than_a_factor(v[trial], column[trial]).sum()
            )
            found = min(found, _off_by_more_than_a_factor(best, column), key=np.sum)
        off |= found
    if off.sum() * 2 <= len(off):  # otherwise the file holds something else, such as leaf ids
        ours.value[a], theirs.value[b] = off, False
        ours.differs[a[off]] = True
    else:
        theirs.value[b] = False  # the rows for our leaves reach theirs
    return True


def _off_by_more_than_a_factor(values: Array, others: Array) -> Array:
    with np.errstate(all="ignore"):
        ratios = others[values != 0] / values[values != 0]
        scaled = values * (np.sort(ratios)[len(ratios) // 2] if len(ratios) else 0.0)
        return ~(np.abs(others - scaled) <= _ROUNDING * np.abs(scaled))
