"""The `ai.onnx.ml` operators: each node mode and post-transform, with values worked out here."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx

from onnx_parity.catalogue.operators.case import ONNX_TOLERANCE, OperatorCase
from onnx_parity.catalogue.operators.edges.builders import f32, i64, node, normal
from onnx_parity.core.comparator.leaves import Array

_ML = "ai.onnx.ml:"
# In the order of TreeEnsemble's codes.
_MODES = {
    "BRANCH_LEQ": np.less_equal,
    "BRANCH_LT": np.less,
    "BRANCH_GTE": np.greater_equal,
    "BRANCH_GT": np.greater,
    "BRANCH_EQ": np.equal,
    "BRANCH_NEQ": np.not_equal,
}
_SPLIT = f32(0.3)
_AROUND = f32([[-1], [np.nextafter(_SPLIT, f32(0))], [_SPLIT], [np.nextafter(_SPLIT, f32(1))], [2]])
_LEAVES = f32([[0.7, 0.0, 0.2], [0.1, 0.6, 0.3]])  # true and false; a zero, for SOFTMAX_ZERO


def _softmax(scores: Array, kept: Any = True) -> Array:
    shares = np.exp(scores - scores.max(axis=1, keepdims=True)) * kept
    return f32(shares / shares.sum(axis=1, keepdims=True))


_TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "NONE": f32,
    "SOFTMAX": _softmax,
    "LOGISTIC": lambda scores: f32(1 / (1 + np.exp(-scores))),
    "SOFTMAX_ZERO": lambda scores: _softmax(scores, scores != 0),
    "PROBIT": lambda scores: f32(np.vectorize(statistics.NormalDist().inv_cdf)(scores)),
}


def cases() -> Iterator[OperatorCase]:
    for group in (_node_modes, _post_transforms, _aggregates, _kernels, _preprocessing):
        yield from group()


def _stumps(prefix: str, *leaves: Array, mode: str = "BRANCH_LEQ", nan: int = 0) -> dict[str, Any]:
    """Return the attributes of one tree for each of `leaves`, which splits once."""
    trees, width = range(len(leaves)), leaves[0].shape[1]
    slots = [(tree, leaf, n) for tree in trees for leaf in (1, 2) for n in range(width)]
    per_node: dict[str, list[Any]] = {
        "nodeids": [0, 1, 2],
        "featureids": [0, 0, 0],
        "modes": [mode, "LEAF", "LEAF"],
        "values": [float(_SPLIT), 0.0, 0.0],
        "truenodeids": [1, 0, 0],
        "falsenodeids": [2, 0, 0],
        "missing_value_tracks_true": [nan, 0, 0],
    }
    keys = ("treeids", "nodeids", "ids")
    return {
        **{f"nodes_{key}": values * len(leaves) for key, values in per_node.items()},
        **{
            f"{prefix}_{key}": list(ids)
            for key, ids in zip(keys, zip(*slots, strict=True), strict=True)
        },
        "nodes_treeids": [tree for tree in trees for _ in range(3)],
        f"{prefix}_weights": np.ravel(leaves).tolist(),
        **({"n_targets": width} if prefix == "target" else {"classlabels_int64s": [10, 20, 30]}),
    }


def _unified(code: int, **more: Any) -> dict[str, Any]:
    """Return the attributes of TreeEnsemble, for one split and one target."""
    tensor = onnx.numpy_helper.from_array
    return {
        "opset": 5,
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_featureids": [0],
        "nodes_modes": tensor(np.array([code], np.uint8)),
        "nodes_splits": tensor(f32([_SPLIT])),
        "nodes_truenodeids": [0],
        "nodes_trueleafs": [1],
        "nodes_falsenodeids": [1],
        "nodes_falseleafs": [1],
        "leaf_targetids": [0, 0],
        "leaf_weights": tensor(_LEAVES[:, 0]),
        **more,
    }


def _node_modes() -> Iterator[OperatorCase]:
    regressor, classifier = _ML + "TreeEnsembleRegressor", _ML + "TreeEnsembleClassifier"
    for code, (mode, holds) in enumerate(_MODES.items()):
        scores = np.where(holds(_AROUND, _SPLIT), _LEAVES[0], _LEAVES[1])
        both = [i64(10 + 10 * scores.argmax(axis=1)), scores]
        yield node(
            regressor, mode, _AROUND, gives=[scores], **_stumps("target", _LEAVES, mode=mode)
        )
        yield node(classifier, mode, _AROUND, gives=both, **_stumps("class", _LEAVES, mode=mode))
        yield node(_ML + "TreeEnsemble", mode, _AROUND, gives=[scores[:, :1]], **_unified(code))
    members = onnx.numpy_helper.from_array(f32([-1, 2, np.nan]))  # NaN ends the set
    scores = np.where(np.isin(_AROUND, [-1, 2]), _LEAVES[0, 0], _LEAVES[1, 0])
    attributes = _unified(len(_MODES), membership_values=members)
    yield node(_ML + "TreeEnsemble", "BRANCH_MEMBER", _AROUND, gives=[scores], **attributes)
    for nan, name in enumerate(("nan-goes-false", "nan-goes-true")):
        rows, scores = f32([[np.nan], [0], [1]]), _LEAVES[[1 - nan, 0, 1]]
        yield node(regressor, name, rows, gives=[scores], **_stumps("target", _LEAVES, nan=nan))


def _post_transforms() -> Iterator[OperatorCase]:
    rows, picks = f32([[0], [1]]), f32(np.eye(2))
    for name, transform in _TRANSFORMS.items():
        leaves = _LEAVES + f32(0.05) if name == "PROBIT" else _LEAVES
        scores, labels = transform(leaves), i64([10, 20])
        # The specification gives the inverse of the normal distribution no accuracy of its own.
        loose: dict[str, Any] = {"tolerance": ONNX_TOLERANCE} if name == "PROBIT" else {}
        linear = {"coefficients": leaves.T.ravel().tolist(), "intercepts": [0.0] * 3}
        forms: dict[str, tuple[Array, list[Array], dict[str, Any]]] = {
            "TreeEnsembleRegressor": (rows, [scores], _stumps("target", leaves)),
            "TreeEnsembleClassifier": (rows, [labels, scores], _stumps("class", leaves)),
            "LinearRegressor": (picks, [scores], {**linear, "targets": 3}),
            "LinearClassifier": (
                picks,
                [labels, scores],
                {**linear, "classlabels_ints": [10, 20, 30]},
            ),
        }
        for operator, (x, gives, attributes) in forms.items():
            yield node(
                _ML + operator, name, x, gives=gives, post_transform=name, **attributes, **loose
            )


def _aggregates() -> Iterator[OperatorCase]:
    trees, base = np.stack([_LEAVES, normal(2, 3), normal(2, 3, seed=1)]), f32([1, -2, 0.5])
    for name, combine in {"SUM": np.sum, "AVERAGE": np.mean, "MIN": np.min, "MAX": np.max}.items():
        attributes: dict[str, Any] = _stumps("target", *trees) | {
            "aggregate_function": name,
            "base_values": base.tolist(),
        }
        scores = combine(trees, axis=0) + base  # type: ignore[operator]
        yield node(
            _ML + "TreeEnsembleRegressor", name, f32([[0], [1]]), gives=[scores], **attributes
        )


def _kernels() -> Iterator[OperatorCase]:
    x, vectors, weights = normal(4, 3), normal(5, 3), normal(5)
    gamma, shift, degree = 0.5, 0.25, 3.0
    kernels = {
        "LINEAR": x @ vectors.T,
        "POLY": (gamma * x @ vectors.T + shift) ** degree,
        "RBF": np.exp(-gamma * ((x[:, None] - vectors) ** 2).sum(axis=-1)),
        "SIGMOID": np.tanh(gamma * x @ vectors.T + shift),
    }
    for name, similarities in kernels.items():
        yield node(
            _ML + "SVMRegressor",
            name,
            x,
            gives=[f32(similarities @ weights + 0.75)[:, None]],
            kernel_type=name,
            kernel_params=[gamma, shift, degree],
            n_supports=len(vectors),
            support_vectors=vectors.ravel().tolist(),
            coefficients=weights.tolist(),
            rho=[0.75],
        )


def _preprocessing() -> Iterator[OperatorCase]:
    x = f32([[3, 1, 4], [0, 0, 0], [0.5, 2, 0.25]])
    norms = {"MAX": x.max(axis=1), "L1": x.sum(axis=1), "L2": np.sqrt((x * x).sum(axis=1))}
    for name, sizes in norms.items():
        unit = x / np.where(sizes, sizes, f32(1))[:, None]
        yield node(_ML + "Normalizer", f"{name}-zero-row", x, gives=[unit], norm=name)
    yield node(_ML + "Binarizer", "on-threshold", x, gives=[f32(x > 2)], threshold=2.0)
    moved = f32((i64(x) - 1) * [0.5, 2, -1])
    yield node(
        _ML + "Scaler", "integers", i64(x), gives=[moved], offset=[1.0] * 3, scale=[0.5, 2.0, -1.0]
    )
    fill: dict[str, Any] = {"imputed_value_floats": [7.0, 8.0], "replaced_value_float": np.nan}
    yield node(
        _ML + "Imputer",
        "nan",
        f32([[np.nan, 1], [2, np.nan]]),
        gives=[f32([[7, 1], [2, 8]])],
        **fill,
    )
    codes, hot = i64([5, 9, -1]), f32([[0, 1], [0, 0], [1, 0]])
    yield node(_ML + "OneHotEncoder", "unknown", codes, gives=[hot], cats_int64s=[-1, 5], zeros=1)
    table: dict[str, Any] = {
        "keys_int64s": [-1, 5],
        "values_floats": [0.5, 1.5],
        "default_float": -9.0,
    }
    yield node(_ML + "LabelEncoder", "unknown", codes, gives=[f32([1.5, -9, 0.5])], **table)
    yield node(
        _ML + "ArrayFeatureExtractor", "repeated", x, i64([2, 0, 2]), gives=[x[:, [2, 0, 2]]]
    )
