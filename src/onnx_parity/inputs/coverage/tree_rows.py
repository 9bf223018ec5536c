"""The rows that verify what the tables of two models' trees leave open."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.coverage.features import rows_at_differences
from onnx_parity.inputs.coverage.paths import Paths
from onnx_parity.inputs.coverage.reaching import Aim, Reacher
from onnx_parity.inputs.coverage.renumbering import renumberings
from onnx_parity.inputs.coverage.tables import OpenNodes, paired, paired_in_any_order, prove
from onnx_parity.inputs.coverage.tally import Rows, Tally
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.structure import Structure, View
from onnx_parity.trees.table import Tree

# A difference gets several rows where there are few, since other trees can outvote it in any one.
_ROWS_FOR_DIFFERENCES, _MOST_ROWS_EACH = 2000, 128
_ROWS_PER_LINEAR_LEAF = 4
_TRIES = 3  # from other starting rows, for what the first try does not reach


@dataclass(eq=False)
class _Entry:
    view: View
    nodes: OpenNodes
    name: str
    # Leaves whose rows show the factor between the two tables: each column's largest and smallest.
    anchors: Array


def _entries(structure: Structure, name: str) -> list[_Entry]:
    trees = [(splits.view, splits.tree) for splits in structure.splits if splits.tree]
    return [
        _Entry(view, OpenNodes.everything(tree), f"{name} {number}", np.zeros(0, int))
        for number, (view, tree) in enumerate(trees)
    ]


class TreeCoverage:
    def __init__(self, context: ProbeContext) -> None:
        self._context = context
        self._seen = functools.cache(context.seen_by)
        self._reacher = functools.cache(self._new_reacher)
        self._ours, theirs = (
            _entries(context.structure, "tree"),
            _entries(context.candidate, "the file's tree"),
        )
        self._all = self._ours + theirs
        self._by_views: dict[tuple[View, View], list[Tree]] = defaultdict(list)
        pair = paired if context.structure.own_code is None else paired_in_any_order
        sides = [[(entry.view, entry.nodes.tree) for entry in own] for own in (self._ours, theirs)]
        self._renumberings = renumberings(sides[0], sides[1], self._seen)
        alike = [self._with_our_numbers(entry) for entry in theirs]
        for a, b in pair([entry.nodes.tree for entry in self._ours], [own.tree for own in alike]):
            ours, seen = self._ours[a], self._seen(theirs[b].view)
            self._by_views[ours.view, theirs[b].view].append(ours.nodes.tree)
            if seen is not None and prove(ours.nodes, alike[b], seen.dtype):
                leaves = np.flatnonzero(~ours.nodes.tree.inner)
                values = ours.nodes.tree.values[leaves]
                ours.anchors = np.unique(leaves[[*values.argmax(axis=0), *values.argmin(axis=0)]])

    def _with_our_numbers(self, entry: _Entry) -> OpenNodes:
        """The result shares its flags with the entry's nodes."""
        numbers = self._renumberings.get(entry.view)
        return replace(entry.nodes, tree=numbers.tree(entry.nodes.tree)) if numbers else entry.nodes

    def _new_reacher(self, view: View) -> Reacher | None:
        context = self._context.reaching(view)
        seen = self._seen(view) if context is self._context else context.seen_by(view)
        return None if seen is None or seen.dtype == object else Reacher(context, view, seen)

    def behind(self, columns: Columns) -> Iterator[Rows]:
        """Follow up rows on which the answers agree, though the trees' features may not."""
        seen_by = functools.cache(lambda view: self._context.seen_by(view, columns))
        rng = self._context.rng("coverage features")
        for (view, other), trees in self._by_views.items():
            ours, theirs = seen_by(view), seen_by(other)
            if ours is None or theirs is None or ours.dtype == object:
                continue
            if numbers := self._renumberings.get(other):
                theirs = numbers.features(ours, theirs)
            if ours.shape != theirs.shape:
                continue
            if not (reaches := self._context.reaches(ours)).all():
                ours = np.where(reaches[:, None], ours, theirs)
            if np.array_equal(ours, theirs) or np.allclose(
                ours, theirs, rtol=1e-6, atol=0, equal_nan=True
            ):
                continue
            reacher = self._reacher(view)
            if reacher and (
                rows := rows_at_differences(reacher, trees, columns, (ours, theirs), rng)
            ):
                yield Rows(rows)

    def leaves(self) -> Iterator[Rows]:
        yield from self._rows(
            "inside", lambda e: np.flatnonzero(e.nodes.value), "leaves", anchors=True
        )

    def splits(self) -> Iterator[Rows]:
        yield from self._rows("edge", lambda e: np.flatnonzero(e.nodes.edge), "splits")

    def missing(self) -> Iterator[Rows]:
        """Send a NaN to each split whose way for it is open, and to what only a NaN reaches."""
        if not self._context.open_to_nan:
            return

        def nan_children(entry: _Entry) -> Array:
            tree, splits = entry.nodes.tree, np.flatnonzero(entry.nodes.nan)
            if not len(splits) or (reacher := self._reacher(entry.view)) is None:
                return splits[:0]
            splits = splits[reacher.takes_nan[tree.features[splits]]]
            return np.where(tree.nan_left[splits], tree.left[splits], tree.right[splits])

        def behind_nan(entry: _Entry) -> Array:
            tree = entry.nodes.tree
            only_nan = tree.below(tree.right[tree.numeric & np.isposinf(tree.thresholds)])
            return np.asarray(only_nan[(entry.nodes.value | entry.nodes.edge)[only_nan]])

        yield from self._rows("nan", nan_children, "nan", with_nan=True, tries=1)
        yield from self._rows("edge", behind_nan, "behind nan", with_nan=True)
        yield from self._rows("gaps", _linear_leaves, "gaps", with_nan=True, tries=1)

    def _rows(
        self,
        aim: Aim,
        open_in: Callable[[_Entry], Array],
        purpose: str,
        *,
        anchors: bool = False,
        with_nan: bool = False,
        tries: int = _TRIES,
    ) -> Iterator[Rows]:
        rng = self._context.rng(f"coverage {purpose}")
        for attempt in range(tries):
            with_anchors = anchors and not attempt
            wanted = {
                entry: nodes
                for entry in self._all
                if len(nodes := open_in(entry)) or (with_anchors and len(entry.anchors))
            }
            if not wanted:
                return
            if_differs = _rows_for_each(e.nodes.differs[nodes] for e, nodes in wanted.items())
            if_nudged = _rows_for_each(e.nodes.nudged[nodes] for e, nodes in wanted.items())
            by_view: dict[View, list[tuple[_Entry, Array]]] = defaultdict(list)
            for entry, nodes in wanted.items():
                differs = entry.nodes.differs[nodes] & (aim != "nan")
                nudged = entry.nodes.nudged[nodes] & (aim == "edge")
                usual = _ROWS_PER_LINEAR_LEAF if entry.nodes.tree.has_linear_leaves else 1
                counts = np.select([differs, nudged], [if_differs, if_nudged], usual)
                nodes = np.repeat(nodes, counts)
                nodes = np.concatenate([nodes, entry.anchors]) if with_anchors else nodes
                by_view[entry.view].append((entry, nodes))
            for view, requests in by_view.items():
                if (reacher := self._reacher(view)) and (seen := self._seen(view)) is not None:
                    if attempt:
                        reacher.learn_bins()
                    for batch in _in_batches(requests, self._context.batch_rows(seen.shape[1])):
                        yield from _reaching(reacher, batch, aim, rng, with_nan)

    def tallies(self, unconfirmed: Collection[Tree]) -> dict[str, Tally]:
        """Nothing counts as verified in a table that its library has not confirmed."""
        leaves, splits = Tally(), Tally()
        for entry in self._ours:
            tree, name = entry.nodes.tree, f"{entry.name}, node {{}}"
            nodes = OpenNodes.everything(tree) if tree in unconfirmed else entry.nodes
            leaves.add(int((~tree.inner).sum()), np.flatnonzero(nodes.value), name)
            splits.add(int(tree.inner.sum()), nodes.splits, name)
        return {"leaves": leaves, "splits": splits}

    def unshown(self, *, leaves: bool, splits: bool) -> Tally:
        """Return the differences between the tables that no row has reached, though one could."""
        tally = Tally()
        for entry in self._all:
            nodes = entry.nodes
            found = np.flatnonzero(nodes.differs & ((nodes.value & leaves) | (nodes.edge & splits)))
            if len(found):
                intervals = Paths.to(nodes.tree, found).intervals()
                is_empty = np.bincount(intervals.rows, intervals.low >= intervals.high, len(found))
                tally.add(0, found[is_empty == 0], f"{entry.name}, node {{}}")
        return tally


def _linear_leaves(entry: _Entry) -> Array:
    return np.flatnonzero(~entry.nodes.tree.inner & entry.nodes.tree.has_linear_leaves)


def _rows_for_each(differences: Iterable[Array]) -> int:
    count = sum(int(flags.sum()) for flags in differences)
    return int(np.clip(_ROWS_FOR_DIFFERENCES // max(count, 1), 1, _MOST_ROWS_EACH))


def _in_batches(
    requests: list[tuple[_Entry, Array]], size: int
) -> Iterator[list[tuple[_Entry, Array]]]:
    batch, room = [], size
    for entry, nodes in requests:
        while len(nodes):
            batch.append((entry, nodes[:room]))
            nodes, room = nodes[room:], room - len(nodes[:room])
            if not room:
                yield batch
                batch, room = [], size
    if batch:
        yield batch


def _reaching(
    reacher: Reacher,
    batch: list[tuple[_Entry, Array]],
    aim: Aim,
    rng: np.random.Generator,
    with_nan: bool,
) -> Iterator[Rows]:
    if aim == "edge":
        batch = [(entry, _once_per_category(entry, nodes)) for entry, nodes in batch]
    paths = Paths.joined([_paths(entry, nodes, aim) for entry, nodes in batch])
    columns, follows = reacher.rows(paths, aim, rng, with_nan)
    kept = np.flatnonzero(follows)

    def mark(agreeing: Array) -> None:
        reached, start = np.zeros(paths.count, bool), 0
        reached[kept[agreeing]] = True
        for entry, nodes in batch:
            done = nodes[reached[start : (start := start + len(nodes))]]
            if not (entry.nodes.tree.has_linear_leaves and (with_nan or aim != "inside")):
                entry.nodes.value[done] = False
            if aim == "edge":
                entry.nodes.edge[done] = False

    if len(kept):
        yield Rows(take(columns, kept), mark)


def _once_per_category(entry: _Entry, nodes: Array) -> Array:
    """A split on a set of categories is verified by a row for each of them."""
    tree = entry.nodes.tree
    counts = np.ones(len(nodes), int)
    for at in np.flatnonzero(
        ~tree.numeric[tree.parents[nodes]] & (tree.left[tree.parents[nodes]] == nodes)
    ):
        counts[at] = max(len(tree.category_sets[tree.parents[nodes[at]]]), 1)
    return np.repeat(nodes, counts)


def _paths(entry: _Entry, nodes: Array, aim: Aim) -> Paths:
    tree = entry.nodes.tree
    paths = Paths.to(tree, nodes)
    if aim != "edge":
        return paths
    sets = paths.sets.copy()
    for step in np.flatnonzero(paths.is_last & paths.go_left & paths.has_set):
        sets[step] = np.roll(sets[step], paths.rows[step])[:1]  # neighbouring rows take turns
    # Every other row for a moved split lies where its two sides end in different leaves.
    is_moved = entry.nodes.differs[nodes] | entry.nodes.nudged[nodes]
    repeated = np.flatnonzero(is_moved[1:] & (nodes[1:] == nodes[:-1]))[::2]
    return replace(paths, sets=sets).within(
        {int(row): tree.box(int(tree.parents[nodes[row]])) for row in repeated}
    )
