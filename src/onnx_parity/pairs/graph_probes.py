"""Probes read from a graph: the splits of its trees, and the constants that it compares with."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx

from onnx_parity.comparison.leaves import Array
from onnx_parity.graphs import all_tensors, attributes_of, copy_of
from onnx_parity.pairs.given import Feeds
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import open_session

_TREES = ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor")
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_LARGEST_CONSTANT = 10_000

Side = tuple[onnx.ModelProto, Callable[[Feeds], Feeds]]  # a model, and how it takes the feeds


def graph_probes(sides: list[Side], feeds: Feeds, suite: Suite) -> Iterator[tuple[str, Feeds]]:
    """Yield probes for models whose inputs are a table: rows of one or two axes."""
    kinds = {node.op_type for model, _ in sides for node in model.graph.node}
    shapes = [np.shape(value) if isinstance(value, np.ndarray) else () for value in feeds.values()]
    is_table = len({shape[:1] for shape in shapes}) == 1 and all(
        len(shape) in (1, 2) for shape in shapes
    )
    if not is_table or not kinds & {*_TREES, *_COMPARISONS, "Binarizer", "Imputer"}:
        return
    # These bring in pandas and scikit-learn, which most comparisons can do without.
    import pandas as pd

    from onnx_parity.oracles.table import Table
    from onnx_parity.probes.boundaries import boundaries
    from onnx_parity.probes.material import Material
    from onnx_parity.probes.numbers import missing_values

    flat = {name: value[:256].reshape(len(value[:256]), -1) for name, value in feeds.items()}
    table = Table(
        pd.DataFrame(dict(enumerate(column for part in flat.values() for column in part.T)))
    )
    material = Material(None, table, table.columns, suite.seed)

    def as_feeds(columns: list[Array]) -> Feeds:
        left = iter(columns)
        parts = {
            name: np.stack([next(left) for _ in part.T], axis=1) for name, part in flat.items()
        }
        return {
            name: parts[name].reshape(-1, *v.shape[1:]).astype(v.dtype) for name, v in feeds.items()
        }

    def from_rows(adapt: Callable[[Feeds], Feeds]) -> Callable[[Any], Feeds]:
        return lambda rows: adapt(as_feeds(Table(rows).columns))

    material.splits = [
        s for model, adapt in sides for s in _splits(model, from_rows(adapt), material, suite)
    ]
    if "boundaries" in suite.probes and (columns := boundaries(material)):
        yield "boundaries", as_feeds(columns)
    # Elsewhere what NaN gives is not defined, and engines may rightly differ.
    if (
        "missing-values" in suite.probes
        and kinds & {*_TREES, "Imputer"}
        and (columns := missing_values(material))
    ):
        yield "missing-values", as_feeds(columns)


def _view(model: onnx.ModelProto, tensor: str, feed: Callable[[Any], Feeds], suite: Suite) -> Any:
    """Return the function from rows to a tensor inside the graph."""
    if tensor in {value.name for value in model.graph.input}:
        return lambda rows: feed(rows)[tensor]
    needed, cut = {tensor}, copy_of(model)
    for position in reversed(range(len(cut.graph.node))):
        if needed & set(cut.graph.node[position].output):
            needed |= set(cut.graph.node[position].input)
        else:
            del cut.graph.node[position]
    del cut.graph.output[:]
    cut.graph.output.add(name=tensor)
    session = open_session(suite.baseline, cut.SerializeToString(), suite.folder)
    return lambda rows: session(feed(rows))[tensor]


def _splits(
    model: onnx.ModelProto, feed: Callable[[Any], Feeds], material: Any, suite: Suite
) -> Iterator[Any]:
    from onnx_parity.probes.splits import Split, tree_splits
    from onnx_parity.probes.trees import Tree

    constants = {n: t for n, t in all_tensors(model) if np.prod(t.dims) <= _LARGEST_CONSTANT}
    views: dict[str, Any] = {}
    for node in model.graph.node:
        varying = [name for name in node.input if name not in constants]
        compares = node.op_type in _COMPARISONS and len(varying) == 1
        if not (compares or node.op_type in (*_TREES, "Binarizer")) or not varying:
            continue
        with contextlib.suppress(Exception):  # a part of the graph that cannot run on its own
            if varying[0] not in views:
                views[varying[0]] = _view(model, varying[0], feed, suite)
        if (view := views.get(varying[0])) is None:
            continue
        if node.op_type in _TREES:
            yield from tree_splits(view, Tree(*_tree_arrays(attributes_of(node))))
        elif (seen := material.seen_by(view)) is not None:
            other = next((constants[name] for name in node.input if name in constants), None)
            edges = np.ravel(
                onnx.numpy_helper.to_array(other)
                if other
                else attributes_of(node).get("threshold", 0)
            )
            pairs = (
                np.broadcast(np.arange(seen.shape[1]), edges)
                if seen.shape[1] == 1 or len(edges) in (1, seen.shape[1])
                else ()
            )
            yield from (Split(view, int(f), float(edge)) for f, edge in pairs if np.isfinite(edge))


def _tree_arrays(found: dict[str, Any]) -> tuple[Array, Array, tuple[Array, Array], Array, Array]:
    features, modes = np.array(found["nodes_featureids"]), np.array(found["nodes_modes"])
    if (
        "nodes_splits" in found
    ):  # the newer operator lists inner nodes only; leaves get a spare slot
        sides = [
            np.append(
                np.where(found[f"nodes_{side}leafs"], len(modes), found[f"nodes_{side}nodeids"]), 0
            )
            for side in ("true", "false")
        ]
        inner = np.arange(len(modes) + 1) < len(modes)
        return (
            np.append(features, 0),
            np.append(found["nodes_splits"], 0),
            (sides[0], sides[1]),
            inner,
            inner & (np.append(modes, 0) < 2),
        )
    trees = found["nodes_treeids"]
    place = {
        key: index for index, key in enumerate(zip(trees, found["nodes_nodeids"], strict=True))
    }
    true, false = (
        np.array(
            [place.get(key, 0) for key in zip(trees, found[f"nodes_{side}nodeids"], strict=True)]
        )
        for side in ("true", "false")
    )
    upward = np.isin(modes, ("BRANCH_GT", "BRANCH_GTE"))
    ordered = upward | np.isin(modes, ("BRANCH_LT", "BRANCH_LEQ"))
    thresholds = np.array(found.get("nodes_values_as_tensor", found.get("nodes_values")), float)
    children = (np.where(upward, false, true), np.where(upward, true, false))
    return features, thresholds, children, modes != "LEAF", ordered
