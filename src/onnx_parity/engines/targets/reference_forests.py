"""Lets the reference evaluator give evidence on a large forest.

It turns every node into Python objects, which takes gigabytes. Here it gets only the nodes that
its rows reach. It still takes each branch itself, and raises if it needs a node that was left out.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.reading import is_large_forest

_DOMAIN = "onnx_parity.evidence"
_ROWS_AT_ONCE = 32
_TESTS = {
    b"BRANCH_LEQ": np.less_equal,
    b"BRANCH_LT": np.less,
    b"BRANCH_GTE": np.greater_equal,
    b"BRANCH_GT": np.greater,
    b"BRANCH_EQ": np.equal,
    b"BRANCH_NEQ": np.not_equal,
}
_MODES = [*_TESTS, b"LEAF"]


class _Forest:
    def __init__(self, node: onnx.NodeProto) -> None:
        self._lists: dict[str, Array] = {}
        self._rest = onnx.helper.make_node(node.op_type, ["X"], node.output, domain=node.domain)
        for attribute in node.attribute:
            if attribute.name.startswith(("nodes_", "target_", "class_")):
                self._lists[attribute.name] = _array(attribute)
            else:
                self._rest.attribute.append(attribute)
        self._prefix = "class" if "class_ids" in self._lists else "target"
        self._stride = int(self._lists["nodes_nodeids"].max()) + 1
        self._keys = self._key("nodes_treeids", "nodes_nodeids")
        self._order = np.argsort(self._keys)
        self._roots = np.unique(self._lists["nodes_treeids"], return_index=True)[1]
        # Which classes have a weight at all decides how two classes are scored.
        self._one_of_each = np.unique(self._lists[f"{self._prefix}_ids"], return_index=True)[1]

    def _key(self, trees: str, nodes: str, at: Any = ...) -> Array:
        first: Array = self._lists[trees][at].astype(np.int64) * self._stride
        return np.asarray(first + self._lists[nodes][at])

    def _levels(self, rows: Array) -> Iterator[Array]:
        """Yield the positions of the nodes that the rows reach, a level at a time."""
        lists = self._lists
        at, row = np.tile(self._roots, len(rows)), np.repeat(np.arange(len(rows)), len(self._roots))
        for _ in self._keys:  # a cycle would never end
            yield at
            is_inner = lists["nodes_modes"][at] < len(_TESTS)
            if not is_inner.any():
                return
            at, row = at[is_inner], row[is_inner]
            values = rows[row, lists["nodes_featureids"][at]]
            results = [test(values, lists["nodes_values"][at]) for test in _TESTS.values()]
            is_true = np.choose(lists["nodes_modes"][at], results)
            tracks = lists.get("nodes_missing_value_tracks_true")
            is_true = np.where(np.isnan(values), tracks is not None and tracks[at] > 0, is_true)
            keys = [self._key("nodes_treeids", f"nodes_{s}nodeids", at) for s in ("true", "false")]
            at = self._order[
                np.searchsorted(self._keys, np.where(is_true, *keys), sorter=self._order)
            ]

    def run(self, rows: Array) -> list[Any]:
        reached = np.unique(np.concatenate(list(self._levels(rows))))
        leaves = self._key(f"{self._prefix}_treeids", f"{self._prefix}_nodeids")
        weights = np.union1d(
            np.flatnonzero(np.isin(leaves, self._keys[reached])), self._one_of_each
        )
        node = onnx.NodeProto()
        node.CopyFrom(self._rest)
        for name, values in self._lists.items():
            kept = values[reached if name.startswith("nodes_") else weights].tolist()
            kept = [_MODES[code] for code in kept] if name == "nodes_modes" else kept
            node.attribute.append(onnx.helper.make_attribute(name, kept))
        return list(ReferenceEvaluator(node, opsets={node.domain: 3}).run(None, {"X": rows}))


def _array(attribute: onnx.AttributeProto) -> Array:
    if attribute.strings:
        codes = {mode: code for code, mode in enumerate(_MODES)}
        return np.fromiter(map(codes.__getitem__, attribute.strings), np.int8)
    if attribute.floats:
        return np.array(attribute.floats[:], np.float32)
    return np.array(attribute.ints[:], np.int32)


def without_large_forests(model: onnx.ModelProto) -> type[OpRun]:
    """Put a node of the returned operator in place of each large forest."""
    forests: list[_Forest] = []
    for node in model.graph.node:
        if is_large_forest(node) and not any(a.HasField("t") for a in node.attribute):
            forests.append(_Forest(node))
            node.op_type, node.domain = "LargeForest", _DOMAIN
            del node.attribute[:]
            node.attribute.append(onnx.helper.make_attribute("number", len(forests) - 1))
    if forests:
        model.opset_import.add(domain=_DOMAIN, version=1)

    class LargeForest(OpRun):
        op_domain = _DOMAIN

        def _run(self, rows: Array, number: int) -> tuple[Any, ...]:
            rows = np.atleast_2d(rows)
            starts = range(0, len(rows), _ROWS_AT_ONCE)
            parts = [forests[number].run(rows[at : at + _ROWS_AT_ONCE]) for at in starts]
            return tuple(map(np.concatenate, zip(*parts, strict=True)))

    return LargeForest
