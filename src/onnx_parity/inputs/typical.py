"""Moves generated inputs to where the graph shows that real ones lie.

A model that was fitted on years or air pressures gives one constant, or NaN, around zero.
"""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.graphs import attributes_of, constants_of
from onnx_parity.engines.session import Feeds
from onnx_parity.inputs.graph_trees import TREE_OPERATORS

_KEEP_VALUES = ("Cast", "Flatten", "Identity", "Imputer", "Reshape", "Squeeze", "Unsqueeze")
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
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
    for node in model.graph.node:
        with (
            contextlib.suppress(ValueError, KeyError, IndexError, TypeError),
            np.errstate(all="ignore"),
        ):
            walk.visit(node)  # a node of another form than is read here gives no hint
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
        self._codes: set[int] = (
            set()
        )  # columns of categories or indices, which must stay as they are

    def _constant(self, name: str) -> Array:
        return onnx.numpy_helper.to_array(self._constants[name])

    def visit(self, node: onnx.NodeProto) -> None:
        kind, known = node.op_type, [name for name in node.input if name in self.values]
        if kind in ("OneHotEncoder", "LabelEncoder", "CategoryMapper"):
            own = self.values.get(node.input[0], _Affine.of(np.array([-1])))
            codes = own.columns[own.columns >= 0]
            self._codes.update(codes.tolist())
            self._table[:, codes] = self._given[:, codes]
            sizes = [len(v) for k, v in attributes_of(node).items() if k.startswith("cats_")]
            width = len(own.columns) * (max(sizes) if kind == "OneHotEncoder" else 1)
            self.values[node.output[0]] = _Affine.of(np.full(width, -1))
        elif kind == "Concat" and known:
            parts = [vars(self.values[name]).values() for name in node.input]
            self.values[node.output[0]] = _Affine(*map(np.concatenate, zip(*parts, strict=True)))
        elif len(known) == 1:
            self._visit_with(node, self.values[known[0]], known[0] == node.input[0])

    def _visit_with(self, node: onnx.NodeProto, value: _Affine, is_first: bool) -> None:
        kind, result = node.op_type, None
        others = [name for name in node.input if name in self._constants]
        if kind in _KEEP_VALUES and is_first:
            self.values[node.output[0]] = value
        elif kind in ("ArrayFeatureExtractor", "Gather") and is_first:
            chosen = self._constant(others[0]).ravel()
            self.values[node.output[0]] = _Affine(*(part[chosen] for part in vars(value).values()))
        elif kind == "Scaler":
            attributes = attributes_of(node)
            result = value.plus(-np.array(attributes["offset"])).times(
                np.array(attributes["scale"])
            )
        elif kind in ("SVMClassifier", "SVMRegressor"):
            self._near(value, np.array(attributes_of(node)["support_vectors"]))
        elif kind in TREE_OPERATORS:
            self._among_thresholds(value, node)
        elif kind in _COMPARISONS:
            self._near(value, np.broadcast_to(self._constant(others[0]).ravel(), value.scale.shape))
        elif kind in ("Scan", "CDist") or (
            kind == "Sub" and self._constant(others[0]).size > len(value.scale)
        ):
            self._near(value, self._constant(others[-1]))  # stored rows, or the centres of classes
        elif kind in ("Add", "Sub"):
            term = self._constant(others[0]).ravel()
            result = (
                value.plus(term)
                if kind == "Add"
                else value.plus(-term)
                if is_first
                else value.times(-1).plus(term)
            )
        elif kind == "Mul" or (kind == "Div" and is_first):
            factor = np.broadcast_to(self._constant(others[0]).ravel(), value.scale.shape)
            result = value.times(factor if kind == "Mul" else 1 / factor)
        if result is not None:  # a model standardises its inputs
            self.values[node.output[0]] = result
            self._aim(result, self._rng.normal(size=(len(self._table), len(result.columns))))

    def _near(self, value: _Affine, points: Array) -> None:
        points = points.astype(float).reshape(-1, len(value.columns))
        spread = (
            0.3 * points.std(axis=0) if len(points) > 1 else np.fmax(0.1 * np.abs(points[0]), 1)
        )
        chosen = points[self._rng.integers(len(points), size=len(self._table))]
        self._aim(value, chosen + spread * self._rng.normal(size=chosen.shape))

    def _among_thresholds(self, value: _Affine, node: onnx.NodeProto) -> None:
        found = {attribute.name: attribute for attribute in node.attribute}
        listed = next(
            found[k]
            for k in ("nodes_splits", "nodes_values_as_tensor", "nodes_values")
            if k in found
        )
        thresholds = onnx.numpy_helper.to_array(listed.t) if listed.HasField("t") else listed.floats
        modes, features = found["nodes_modes"].strings, found["nodes_featureids"].ints
        by_feature: dict[int, list[float]] = {}
        for at in self._rng.permutation(len(features))[:5000].tolist():
            if (not modes or modes[at] != b"LEAF") and np.isfinite(thresholds[at]):
                by_feature.setdefault(features[at], []).append(thresholds[at])
        wanted = np.full((len(self._table), len(value.columns)), np.nan)
        for feature, own in by_feature.items():
            spread = 0.3 * np.std(own) or 0.1 * abs(own[0]) or 1.0
            wanted[:, feature] = self._rng.normal(self._rng.choice(own, len(wanted)), spread)
        self._aim(value, wanted)

    def _aim(self, value: _Affine, wanted: Array) -> None:
        """Set the columns so that the features of `value` are the `wanted` ones."""
        inputs = (wanted - value.offset) / value.scale
        usable = (value.columns >= 0) & np.isfinite(inputs).all(axis=0)
        usable &= ~np.isin(value.columns, list(self._codes))
        self._table[:, value.columns[usable]] = inputs[:, usable]
        self.changed |= bool(usable.any())
