"""Trees as flat tables, which standard operators walk level by level for all trees at once.

Each node of a tree has a slot, and its two children have neighbouring slots. At each level a row
moves to the first of them, or to the second if `value <= threshold`. A NaN fails that test, so
a split that sends NaN left tests the negated column. A leaf has a NaN threshold, and is its own
first child. Slot 0 is a leaf that belongs to no tree, and pads the table of roots.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.search import INDEX, key_table, places_in
from onnx_parity.graph.values import Value
from onnx_parity.trees.table import Tree, floored

NAME = "tree walk"  # a node that reads a table is named for it, as in "tree walk: thresholds"
# GPUs take the floats nearest to zero for zero, so such a threshold and its column are magnified.
_FACTORS = np.array([1, -1, 2.0**64, -(2.0**64)])
_NAN, _OTHER, _FIRST_KEY = range(3)  # the codes of a column of categories


@dataclass(frozen=True)
class Walk:
    depth: int
    roots: Array
    # For each column that is compared:
    features: Array
    factors: Array
    # For each slot:
    columns: Array
    thresholds: Array
    children: Array
    values: Array
    # Only with splits on sets of categories, which move a row by `members[offset + code]`:
    set_features: Array | None = None
    keys: Array | None = None
    set_columns: Array | None = None
    offsets: Array | None = None
    members: Array | None = None

    def leaves(self, x: Value) -> Value:
        """Return the values that each row reaches. The axes are rows, roots and values."""
        tables = {k: x.constant(v, v.dtype) for k, v in vars(self).items() if np.ndim(v)}

        def read(table: str, at: Value) -> Value:
            return tables[table].op("Gather", at, name=f"{NAME}: {table}")

        def chosen(table: str) -> Value:
            return x.op("Gather", tables[table], axis=1, name=f"{NAME}: {table}")

        compared = chosen("features").op("Mul", tables["factors"], name=f"{NAME}: factors")
        if self.keys is not None:
            categories = chosen("set_features")
            codes = places_in(categories, self.keys, f"{NAME}: keys") + _FIRST_KEY
            codes = codes * categories.is_number().cast(INDEX)
        slots = tables["roots"].op("Identity", name=f"{NAME}: roots")
        for level in range(self.depth):
            gather = "GatherElements" if level else "Gather"  # all rows start at the same slots
            value = compared.op(gather, read("columns", slots), axis=1)
            step = (value <= read("thresholds", slots)).cast(INDEX)
            if self.keys is not None:
                code = codes.op(gather, read("set_columns", slots), axis=1)
                step = step + read("members", code + read("offsets", slots))
            slots = read("children", slots) + step
        return read("values", slots)

    def trees(self) -> list[Tree]:
        """Return the trees again. Tables that hold none, as after damage, raise an error."""
        roots = np.sort(self.roots[self.roots > 0])
        ends = [*roots[1:], len(self.children)]
        trees = [self._tree(int(a), int(b)) for a, b in zip(roots, ends, strict=True)]
        if self.children[0] or max(depth_of(tree) for tree in trees) > self.depth:
            raise ValueError("the walk does not end at the leaves")
        return trees

    def _tree(self, start: int, end: int) -> Tree:
        own = slice(start, end)
        first, columns = self.children[own] - start, self.columns[own]
        factors, tested = self.factors[columns], self.thresholds[own]
        is_leaf, nan_left = first == np.arange(end - start), factors < 0
        cuts = tested / np.abs(factors)
        with np.errstate(over="ignore"):
            cuts = np.where(nan_left, np.nextafter(-cuts, cuts.dtype.type(-np.inf)), cuts)
        cuts = np.where(np.isnan(cuts), np.where(nan_left, np.inf, np.nan), cuts)
        left, right = first + ~nan_left, first + nan_left
        features, sets = self.features[columns].astype(np.int64), {}
        for node in np.flatnonzero(self.offsets[own]) if self.offsets is not None else ():
            features[node], nan_left[node], sets[int(node)] = self._set_at(start + int(node))
        can_step = ~np.isnan(tested)
        if (can_step[list(sets)] | is_leaf[list(sets)]).any() or can_step[is_leaf].any():
            raise ValueError("a slot has a test that it should not have")
        if first.min() < 0 or not np.isin(factors, _FACTORS).all():
            raise ValueError("a slot is outside its tree")
        left, right = (np.where(is_leaf, -1, side) for side in (left, right))
        values = self.values[own].astype(np.float64)
        return Tree(features, cuts.astype(np.float64), left, right, nan_left, values, sets)

    def _set_at(self, slot: int) -> tuple[int, bool, Array]:
        tables: Any = self
        column = tables.set_columns[slot]
        keys = np.unique(tables.keys[column])
        steps = tables.members[tables.offsets[slot] :][: _FIRST_KEY + len(keys)]
        if steps[_OTHER] or not np.isin(steps, (0, 1)).all():
            raise ValueError("a split on categories has steps that no set has")
        members = keys[steps[_FIRST_KEY:] == 1].astype(np.float64)
        return tables.set_features[column], bool(steps[_NAN]), members


def depth_of(tree: Tree) -> int:
    nodes = np.zeros(1, np.int64)
    for depth in range(len(tree.inner)):
        if not (nodes := nodes[tree.inner[nodes]]).size:
            return depth
        nodes = np.unique(np.r_[tree.left[nodes], tree.right[nodes]])
    raise ValueError("the nodes of a tree form a cycle")


def walk_of(trees: Sequence[Tree | None], dtype: np.dtype[Any], neutral: float) -> Walk:
    """Return the tables for inputs of `dtype`. In place of None, a row gets the `neutral` value."""
    width = next(tree.values.shape[1] for tree in trees if tree)
    none, leaf = np.zeros(1, np.int64), np.full(1, -1)
    padding = Tree(none, np.zeros(1), leaf, leaf, np.zeros(1, bool), np.full((1, width), neutral))
    real = [padding, *filter(None, trees)]
    parts = [_slots(tree, dtype) for tree in real]
    sizes = [len(part["nodes"]) for part in parts]
    starts = np.cumsum([0, *sizes[:-1]])
    slots = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    compared, columns = np.unique(slots["kinds"], return_inverse=True)
    roots = np.zeros(len(trees), INDEX)
    roots[[tree is not None for tree in trees]] = starts[1:]
    sets = {
        start + slot: (int(tree.features[node]), bool(tree.nan_left[node]), members)
        for tree, part, start in zip(real, parts, starts, strict=True)
        if tree.category_sets
        for slot, node in enumerate(part["nodes"].tolist())
        if (members := tree.category_sets.get(node)) is not None and tree.inner[node]
    }
    return Walk(
        max(1, *map(depth_of, real)),
        roots,
        (compared // len(_FACTORS)).astype(INDEX),
        _FACTORS[compared % len(_FACTORS)].astype(dtype),
        columns.astype(INDEX),
        slots["thresholds"],
        (slots["children"] + np.repeat(starts, sizes)).astype(INDEX),
        slots["values"],
        **(_set_tables(sets, len(columns), dtype) if sets else {}),
    )


def _slots(tree: Tree, dtype: np.dtype[Any]) -> dict[str, Array]:
    """The root comes first, and then a pair of slots for each split."""
    is_negated = tree.numeric & tree.nan_left
    cuts = floored(tree.cuts, dtype).astype(dtype)
    with np.errstate(over="ignore"):
        above = np.where(np.isnan(cuts), -np.inf, np.nextafter(cuts, dtype.type(np.inf)))
    tested = np.where(is_negated, np.where(np.isposinf(cuts), np.nan, -above), cuts)
    tested = np.where(tree.numeric, tested, np.nan).astype(dtype)
    is_tiny = (tested != 0) & (np.abs(tested) < np.finfo(dtype).tiny)
    tested[is_tiny] *= _FACTORS[2]
    kinds = np.where(tree.numeric, tree.features, 0) * len(_FACTORS) + is_negated + 2 * is_tiny
    pairs = np.where(is_negated, [tree.left, tree.right], [tree.right, tree.left])
    nodes = np.r_[0, pairs[:, tree.inner].T.ravel()]
    first_children = 2 * np.cumsum(tree.inner) - 1
    return {
        "nodes": nodes,
        "kinds": kinds[nodes],
        "thresholds": tested[nodes],
        "children": np.where(tree.inner[nodes], first_children[nodes], np.arange(len(nodes))),
        "values": tree.values[nodes].astype(dtype),
    }


def _set_tables(
    sets: dict[int, tuple[int, bool, Array]], slots: int, dtype: np.dtype[Any]
) -> dict[str, Array]:
    by_feature: dict[int, list[Array]] = {}
    for feature, _, members in sets.values():
        by_feature.setdefault(feature, [np.zeros(1)]).append(members)
    keys = {f: np.unique(np.concatenate(own).astype(dtype)) for f, own in by_feature.items()}
    column_of = {feature: column for column, feature in enumerate(keys)}
    # The first block is for the slots without a set, which no code moves.
    blocks = [np.zeros(_FIRST_KEY + max(map(len, keys.values())), INDEX)]
    known: dict[bytes, int] = {}
    columns, offsets, end = np.zeros(slots, INDEX), np.zeros(slots, INDEX), len(blocks[0])
    for slot, (feature, nan_left, members) in sets.items():
        block = np.r_[nan_left, False, np.isin(keys[feature], members)].astype(INDEX)
        if block.tobytes() not in known:
            known[block.tobytes()], end = end, end + len(block)
            blocks.append(block)
        columns[slot], offsets[slot] = column_of[feature], known[block.tobytes()]
    return {
        "set_features": np.array(list(keys), INDEX),
        "keys": key_table(list(keys.values())),
        "set_columns": columns,
        "offsets": offsets,
        "members": np.concatenate(blocks),
    }
