"""Has a library confirm our tables of its trees, before they count as proof.

The converter and the judge read the same tables, so a misread tree is equal on both sides.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.coverage.node_rows import CornerRows, NodeRows, Nodes
from onnx_parity.trees.library import LibraryTrees
from onnx_parity.trees.table import Tree

_MOST_NODES = 100_000  # at a time
_ROUNDING = 1e-6  # of a leaf's value: a few steps of float32
_TINY = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class Contradiction:
    tables: list[Tree]  # that prove nothing
    reason: str


def contradictions(trees: LibraryTrees) -> Iterator[Contradiction]:
    """Yield what the library does otherwise than our tables say, at most once for a tree."""
    tables, counts = trees.tables, trees.leaf_counts()
    if len(counts) != len(tables):
        reason = f"{trees.library} has {len(counts):,} trees, and we read {len(tables):,}"
        yield Contradiction(list(tables), reason)
        return
    absent, zero_radius = trees.absent(), trees.zero_radius()
    for group in _groups(trees):
        nodes = Nodes([tables[number] for number in group])
        rows = NodeRows(nodes, absent, zero_radius, [trees.codes(number) for number in group])
        answers = [a for own in (rows, rows.corners) for a in _answers(trees, group, nodes, own)]
        ids, has_other_value = map(np.concatenate, zip(*answers, strict=True))
        goals = np.concatenate([rows.goals, rows.corners.goals])
        found = {}
        for what, wrong in (
            ("has another value at", goals[has_other_value]),
            ("sends a row away from", _missed(nodes, goals, ids)),
        ):
            owners, firsts = np.unique(nodes.owners[wrong], return_index=True)
            for owner, node in zip(owners, wrong[firsts] - nodes.roots[owners], strict=True):
                found[group[owner]] = f"{what} node {node}"
        for number, size in zip(group, nodes.sizes[nodes.roots], strict=True):
            if (read := (size + 1) // 2) != counts[number]:
                found[number] = f"has {counts[number]:,} leaves, not {read:,},"
        for number, what in sorted(found.items()):
            yield Contradiction([tables[number]], f"{trees.library} {what} in its tree {number}")


def _groups(trees: LibraryTrees) -> Iterator[range]:
    start, size = 0, 0
    for end, table in enumerate(trees.tables, start=1):
        size += len(table.left)
        if size >= _MOST_NODES or end - start == trees.most_together or end == len(trees.tables):
            yield range(start, end)
            start, size = end, 0


def _parts(owners: Array, most: int) -> Iterator[slice]:
    """Cut rows into parts whose trees follow one another."""
    gaps = np.flatnonzero(np.diff(owners) > 1) + 1
    for first, end in itertools.pairwise([0, *gaps.tolist(), len(owners)]):
        yield from (slice(start, min(start + most, end)) for start in range(first, end, most))


def _answers(
    trees: LibraryTrees, group: range, nodes: Nodes, rows: NodeRows | CornerRows
) -> Iterator[tuple[Array, Array]]:
    """Yield the library's leaf for each row, and whether it has another value than the goal."""
    owners = nodes.owners[rows.goals]
    for part in _parts(owners, rows.most_rows):
        first, last = owners[part][[0, -1]]
        numbers, starts = group[first : last + 1], owners[part].searchsorted(range(first, last + 2))
        goals = np.split((rows.goals[part] - nodes.roots[owners[part]]), starts[1:-1])
        answers = trees.answer(numbers, rows.matrix(part), starts)
        for number, own, (leaves, values) in zip(numbers, goals, answers, strict=True):
            table = trees.tables[number]
            ours, theirs = table.values[own], values.reshape(len(own), -1)
            if ours.shape == theirs.shape:
                same = (np.abs(ours - theirs) <= _ROUNDING * np.abs(theirs) + _TINY).all(axis=1)
            else:
                same = np.zeros(len(own), bool)
            yield leaves.astype(np.int64), ~same & ~table.inner[own]


def _missed(nodes: Nodes, goals: Array, ids: Array) -> Array:
    """Return the goals that a row did not pass. The rows for the leaves show which id is whose."""
    keys = nodes.owners[goals] * (ids.max() + 1) + ids
    leaf_of, is_leaf = np.full(keys.max() + 1, -1), ~nodes.inner[goals]
    leaf_of[keys[is_leaf]] = goals[is_leaf]
    return np.asarray(goals[(leaf_of[keys] < 0) | ~nodes.holds(goals, leaf_of[keys])])
