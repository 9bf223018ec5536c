"""Moves generated inputs to where the graph shows that real ones lie.

A model that was fitted on years or air pressures gives one constant, or NaN, around zero.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.engines.session import Feeds
from onnx_parity.graph.reading import attributes_of, constants_of
from onnx_parity.trees.from_operators import TREE_OPERATORS

_KEEP_VALUES = ("Cast", "Flatten", "Identity", "Imputer", "Reshape", "Squeeze", "Unsqueeze")
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_SCALER = ("offset", "scale")
_LARGEST_CONSTANT = 10_000_000


@dataclass(frozen=True)
class _Affine:
    """A value in the graph whose features are each `scale * column + offset`."""

    columns: Array  # -1 for a feature that is something else
    scale: Array
    offset: Array

    @classmethod
    def of(cls, columns: Array) -> "_Affine":
        return cls(columns, np.ones(len(columns)), np.zeros(len(columns)))

    def fits(self, constant: Array) -> bool:
        return constant.size in (1, len(self.columns))

    def times(self, factor: Any) -> "_Affine":
        return replace(self, scale=self.scale * factor, offset=self.offset * factor)

    def plus(self, term: Any) -> "_Affine":
        return replace(self, offset=self.offset + np.broadcast_to(term, self.offset.shape))


def with_typical_values(
    model: onnx.ModelProto, feeds: Feeds, rng: np.random.Generator
) -> dict[str, Any] | None:
    """Return `feeds` with the columns replaced that the graph has a hint for, or None if none."""
    numeric = {
        name: value
        for name, value in feeds.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "fi" and value.ndim and value.size
    }
    # Every axis but the last counts as rows.
    tables = {
        n: v.reshape(-1, v.shape[-1] if v.ndim > 1 else 1).astype(float) for n, v in numeric.items()
    }
    if len({len(table) for table in tables.values()}) != 1:
        return None
    table = np.hstack(list(tables.values()))
    ends = np.cumsum([part.shape[1] for part in tables.values()])
    spans = {
        n: np.arange(end - t.shape[1], end)
        for (n, t), end in zip(tables.items(), ends, strict=True)
    }
    walk = _Walk(model, table, rng)
    walk.values = {name: _Affine.of(span) for name, span in spans.items()}
    with np.errstate(all="ignore"):
        for node in model.graph.node:
            walk.visit(node)
    if not walk.changed:
        return None
    with np.errstate(all="ignore"):
        return dict(feeds) | {
            name: (
                np.round(table[:, spans[name]])
                if value.dtype.kind == "i"
                else table[:, spans[name]]
            )
            .reshape(value.shape)
            .astype(value.dtype)
            for name, value in numeric.items()
        }


class _Walk:
    """Follows the inputs through the graph. The hint of a later node replaces an earlier one."""

    def __init__(self, model: onnx.ModelProto, table: Array, rng: np.random.Generator) -> None:
        self._table, self._given, self._rng = table, table.copy(), rng
        self._constants = constants_of(model, _LARGEST_CONSTANT)
        self.values: dict[str, _Affine] = {}
        self.changed = False
        self._vectors = 0  # elements of the kernels' vectors so far
        products = (node.input for node in model.graph.node if node.op_type == "Mul")
        self._squared = {names[0] for names in products if len(set(names)) == 1}
        self._codes: set[int] = (
            set()
        )  # columns of categories or indices, which must stay as they are

    def _constant(self, node: onnx.NodeProto) -> Array | None:
        """Return the last numeric constant among a node's inputs."""
        names = [name for name in node.input if name in self._constants]
        found = onnx.numpy_helper.to_array(self._constants[names[-1]]) if names else None
        return found if found is not None and found.dtype.kind in "fiu" and found.size else None

    def visit(self, node: onnx.NodeProto) -> None:
        """A node of another form than is read here gives no hint."""
        kind, known = node.op_type, [name for name in node.input if name in self.values]
        if node.domain not in ("", "ai.onnx", "ai.onnx.ml", "com.microsoft"):
            return
        if kind in ("OneHotEncoder", "LabelEncoder", "CategoryMapper"):
            own = self.values.get(node.input[0], _Affine.of(np.array([-1])))
            codes = own.columns[own.columns >= 0]
            self._codes.update(codes.tolist())
            self._table[:, codes] = self._given[:, codes]
            sizes = [len(v) for k, v in attributes_of(node).items() if k.startswith("cats_")]
            width = len(own.columns) * max(sizes if kind == "OneHotEncoder" else (), default=1)
            self.values[node.output[0]] = _Affine.of(np.full(width, -1))
        elif kind == "Concat":
            if len(known) == len(node.input):
                parts = [vars(self.values[name]).values() for name in node.input]
                joined = map(np.concatenate, zip(*parts, strict=True))
                self.values[node.output[0]] = _Affine(*joined)
        elif len(known) == 1:
            value, is_first = self.values[known[0]], known[0] == node.input[0]
            if kind in _KEEP_VALUES and is_first:
                self.values[node.output[0]] = value
            elif kind == "Scaler":
                offset, scale = (np.array(attributes_of(node).get(k, ())) for k in _SCALER)
                if value.fits(offset) and value.fits(scale):
                    self._standardised(node, value.plus(-offset).times(scale))
            elif kind in ("SVMClassifier", "SVMRegressor"):
                self._in_kernel(value, np.array(attributes_of(node).get("support_vectors", ())))
            elif kind in TREE_OPERATORS:
                self._among_thresholds(value, node)
            elif (constant := self._constant(node)) is not None:
                self._visit_with(node, value, constant, is_first)

    def _visit_with(
        self, node: onnx.NodeProto, value: _Affine, constant: Array, is_first: bool
    ) -> None:
        kind, flat, width = node.op_type, constant.ravel(), len(value.columns)
        if kind in ("ArrayFeatureExtractor", "Gather"):
            if is_first and flat.dtype.kind == "i" and -width <= flat.min() <= flat.max() < width:
                self.values[node.output[0]] = _Affine(*(p[flat] for p in vars(value).values()))
        elif kind in ("Scan", "CDist"):
            self._near(value, constant)  # stored rows
        elif kind == "Sub" and (flat.size > width or (constant.ndim > 1 and self._vectors)):
            self._in_kernel(value, constant)  # or the centres of classes
        elif kind == "Gemm" and is_first and node.input[0] in self._squared:
            # Squared distances, as |x|^2 - 2 x.v + |v|^2.
            if (matrix := self._constants.get(node.input[1])) and matrix.dims[0] == width:
                self._in_kernel(value, onnx.numpy_helper.to_array(matrix).T / -2)
        elif not value.fits(flat):
            return
        elif kind in _COMPARISONS:
            self._near(value, np.broadcast_to(flat, width))
        elif kind == "Add":
            self._standardised(node, value.plus(flat))
        elif kind == "Sub":
            term = flat.astype(float)
            self._standardised(node, value.plus(-term) if is_first else value.times(-1).plus(term))
        elif kind == "Mul" or (kind == "Div" and is_first):
            self._standardised(node, value.times(flat if kind == "Mul" else 1 / flat))

    def _standardised(self, node: onnx.NodeProto, result: _Affine) -> None:
        """A model that shifts or scales its inputs brings them to about zero and one."""
        self.values[node.output[0]] = result
        self._aim(result, self._rng.normal(size=(len(self._table), len(result.columns))))

    def _around(self, value: _Affine, points: Array) -> tuple[Array, Array] | None:
        """Return one of the points for each row, and a random step away from it."""
        if not points.size or not len(value.columns) or points.size % len(value.columns):
            return None
        points = points.astype(float).reshape(-1, len(value.columns))
        spread = (
            0.3 * points.std(axis=0) if len(points) > 1 else np.fmax(0.1 * np.abs(points[0]), 1)
        )
        chosen = points[self._rng.integers(len(points), size=len(self._table))]
        return chosen, spread * self._rng.normal(size=chosen.shape)

    def _near(self, value: _Affine, points: Array) -> None:
        if found := self._around(value, points):
            self._aim(value, found[0] + found[1])

    def _in_kernel(self, value: _Affine, vectors: Array) -> None:
        """A narrow kernel is zero a small step from its vector, so steps come in all lengths.

        The vectors may be spread over several nodes, which share the rows by their numbers.
        """
        if found := self._around(value, vectors):
            count = len(self._table)
            shrunk = 10 ** np.minimum(0, self._rng.uniform(-6, 3, (count, 1)))
            self._vectors += vectors.size
            rows = self._rng.random(count) < vectors.size / self._vectors
            self._aim(value, found[0] + found[1] * shrunk, rows)

    def _among_thresholds(self, value: _Affine, node: onnx.NodeProto) -> None:
        found = {attribute.name: attribute for attribute in node.attribute}
        keys = ("nodes_splits", "nodes_values_as_tensor", "nodes_values")
        if (listed := next((found[key] for key in keys if key in found), None)) is None:
            return
        thresholds = (
            onnx.numpy_helper.to_array(listed.t) if listed.HasField("t") else listed.floats[:]
        )
        modes, features = found["nodes_modes"].strings[:], found["nodes_featureids"].ints[:]
        by_feature: dict[int, list[float]] = {}
        if max(features, default=0) >= len(value.columns):  # a reshape has changed the width
            return
        for at in self._rng.permutation(len(features))[:5000].tolist():
            if (not modes or modes[at] != b"LEAF") and math.isfinite(thresholds[at]):
                by_feature.setdefault(features[at], []).append(thresholds[at])
        wanted = np.full((len(self._table), len(value.columns)), np.nan)
        for feature, own in by_feature.items():
            spread = 0.3 * np.std(own) or 0.1 * abs(own[0]) or 1.0
            wanted[:, feature] = self._rng.normal(self._rng.choice(own, len(wanted)), spread)
        self._aim(value, wanted)

    def _aim(self, value: _Affine, wanted: Array, rows: Array | None = None) -> None:
        """Set the columns so that the features of `value` are the `wanted` ones."""
        inputs = (wanted - value.offset) / value.scale
        usable = (value.columns >= 0) & np.isfinite(inputs).all(axis=0)
        usable &= ~np.isin(value.columns, list(self._codes))
        rows = np.ones(len(inputs), bool) if rows is None else rows
        self._table[np.ix_(rows, value.columns[usable])] = inputs[np.ix_(rows, usable)]
        self.changed |= bool(usable.any())
