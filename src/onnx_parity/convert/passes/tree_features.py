"""Of the one-hot columns and the terms in front of trees, builds only those that they split on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from onnx_parity.convert.passes.category_rows import category_rows
from onnx_parity.convert.passes.picking import picked
from onnx_parity.convert.passes.sources import OTHER, Sources
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.stops import named_steps, stands_in
from onnx_parity.graph.values import INT, Value, joined
from onnx_parity.trees.table import Tree

_WIDEST_TABLE = 128  # up to which copying a row for each category is faster than scattering
_MOST_SCATTERED = 0.1  # the share of other columns that are scattered too, which saves a copy


def split_features(x: Value, trees: Sequence[Tree]) -> tuple[Value, Sequence[Tree]]:
    """Return the columns that the trees need, in their order, and the trees for those."""
    found = Sources(x)
    if not found.values:
        return x, trees
    sources = found.origins.sources
    is_kept = sources < 0
    for tree in trees:
        is_kept[tree.features[tree.inner]] = True
    for unread in np.setdiff1d(sources, sources[is_kept]):
        if not is_kept.any() or named_steps(found.values[unread]):  # it may have to stop a run
            is_kept[np.argmax(sources == unread)] = True
    kept, moved = np.flatnonzero(is_kept), np.cumsum(is_kept) - 1
    owners = np.where(found.is_category, sources, OTHER)[kept]
    if len(kept) > _WIDEST_TABLE and (owners == OTHER).mean() <= _MOST_SCATTERED:
        runs = [kept]
    else:
        runs = np.split(kept, np.flatnonzero(np.diff(owners)) + 1)
    narrow = joined([_built(x, found, columns) for columns in runs])
    if not stands_in(narrow, x):
        return x, trees
    if not is_kept.all():
        trees = [replace(t, features=moved[np.where(t.inner, t.features, 0)]) for t in trees]
    exact = tuple(x.exact[n] for n in kept) if x.exact else ()
    return replace(narrow, accuracy=x.accuracy, exact=exact), trees


def _built(x: Value, found: Sources, columns: Array) -> Value:
    if not found.is_category[columns].any():
        return picked(x, columns, found)
    if len(columns) > _WIDEST_TABLE:
        return _scattered(x, found, columns)
    own = found.origins[columns]
    keys = np.unique(own.keys)
    is_on = np.vstack([keys[:, None] == own.keys, np.zeros(len(columns), bool)])
    return category_rows(found.values[own.sources[0]], keys, np.where(is_on, own.on, own.off))


def _scattered(x: Value, found: Sources, columns: Array) -> Value:
    """Start from a row in which no category is on, and write the few cells that differ."""
    own, is_category = found.origins[columns], found.is_category[columns]
    cells = pd.DataFrame({"source": own.sources, "key": own.keys})[is_category]
    cells["turn"] = cells.groupby(["source", "key"]).cumcount()  # a key may turn several on
    # A cell is a place and its value. Without a key, a row writes the `off` of its first column.
    numbers = []
    for _, group in cells.groupby(["source", "turn"]):
        table = np.r_[group.index, len(columns) + group.index[0]][:, None]
        codes = found.values[group["source"].iloc[0]]
        numbers.append(category_rows(codes, group["key"].to_numpy(), table))
    chosen = joined(numbers)
    places = [chosen.look_up(np.tile(np.arange(len(columns)), 2))]
    values = [chosen.look_up(np.r_[own.on, own.off])]
    if len(others := np.flatnonzero(~is_category)):
        places.append(chosen.filled(others, INT))
        values.append(picked(x, columns[others], found))
    rows = chosen.filled(own.off, x.dtype)
    return rows.op("ScatterElements", joined(places), joined(values), axis=1, width=len(columns))
