"""Equal tables prove two trees equal only if both get the same features.

A wrong category, word or fill in front of a tree changes few answers, since few rows reach the
splits on it. So the features are compared too, and each difference is carried to those splits.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.coverage.paths import Paths
from onnx_parity.inputs.coverage.reaching import Reacher
from onnx_parity.trees.table import Tree

ROUNDING = 1e-4  # of a feature's size: two sides that differ by less have the same feature
_MOST_DIFFERENCES, _MOST_ROWS, _MOST_ROWS_EACH = 200, 2000, 16


def rows_at_differences(
    reacher: Reacher,
    trees: Sequence[Tree],
    columns: Columns,
    seen: tuple[Array, Array],
    rng: np.random.Generator,
) -> Columns | None:
    """Return rows that reach the splits at which both sides' features of `columns` part ways."""
    ours, theirs = seen
    rows, features = np.nonzero((ours != theirs) & ((ours == ours) | (theirs == theirs)))
    a, b = (side[rows, features].astype(float) for side in seen)
    with np.errstate(invalid="ignore"):
        is_large = ~(np.abs(a - b) <= ROUNDING * (np.abs(a) + _sizes(ours, features)))
    table = np.nan_to_num(np.stack([features, a, b], axis=1), nan=np.inf)[is_large]
    distinct = np.flatnonzero(is_large)[np.unique(table, axis=0, return_index=True)[1]]
    chosen = rng.permutation(distinct)[:_MOST_DIFFERENCES]
    found = list(_parting(trees, features[chosen], a[chosen], b[chosen]))
    if not found:
        return None
    repeats = int(np.clip(_MOST_ROWS // sum(len(n) for _, n, _ in found), 1, _MOST_ROWS_EACH))
    paths = Paths.joined([Paths.to(tree, np.repeat(nodes, repeats)) for tree, nodes, _ in found])
    origins = chosen[np.repeat(np.concatenate([which for _, _, which in found]), repeats)]
    made, _ = reacher.rows(paths, "inside", rng, with_nan=False)
    for row, origin in enumerate(origins):
        for index, holds_words in reacher.columns_behind(int(features[origin])):
            value = columns[index][rows[origin]]
            # A path may need other words too.
            made[index][row] = f"{made[index][row]} {value}" if holds_words and row % 2 else value
    return made


def _sizes(seen: Array, features: Array) -> Array:
    used, places = np.unique(features, return_inverse=True)
    return np.asarray(np.median(np.nan_to_num(np.abs(seen[:, used].astype(float))), axis=0)[places])


def _parting(
    trees: Sequence[Tree], features: Array, ours: Array, theirs: Array
) -> Iterator[tuple[Tree, Array, Array]]:
    """Yield for each tree the splits that send two values different ways, and which values."""
    room = _MOST_ROWS
    for tree in trees if len(features) else ():
        splits = np.flatnonzero(tree.inner & np.isin(tree.features, features))
        at, which = np.nonzero(tree.features[splits, None] == features)
        splits = splits[at]
        parts = tree.goes_left(splits, ours[which]) != tree.goes_left(splits, theirs[which])
        if parts.any():
            yield tree, splits[parts][:room], which[parts][:room]
            if (room := room - int(parts.sum())) <= 0:
                return
