"""Nearest and radius neighbours, in float64."""

from typing import Any

import numpy as np
from sklearn import neighbors

from onnx_parity.core.building.arithmetic import affine, normalized, shares
from onnx_parity.core.building.values import DOUBLE, FLOAT, INT, Value, joined
from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.frameworks.base import RefusedError
from onnx_parity.frameworks.sklearn.repairs.frame import Frame
from onnx_parity.frameworks.sklearn.repairs.registry import Answers, in_float64, repair
from onnx_parity.frameworks.sklearn.repairs.stock import IN_FLOAT64

_POWERS = {"euclidean": 2, "l2": 2, "sqeuclidean": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
_POWERS |= {"chebyshev": 0, "infinity": 0}  # 0 stands for the largest difference
_OF_SKL2ONNX = ("euclidean", "sqeuclidean", "manhattan", "cityblock", "minkowski", "cosine")
_VOTING = (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor)
_RADIUS = (neighbors.RadiusNeighborsClassifier, neighbors.RadiusNeighborsRegressor)
_SEARCHING = (
    neighbors.NearestNeighbors,
    neighbors.KNeighborsTransformer,
    neighbors.LocalOutlierFactor,
)


def unit_rows(rows: Array) -> Array:
    sizes = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(sizes == 0, 1, sizes))


def squared_distances(x: Value, rows: Array, factor: float = 1) -> Value:
    """Return `factor` times each. Centring keeps the expanded square from losing digits."""
    x, rows = x - rows.mean(axis=0), rows - rows.mean(axis=0)
    weights = np.vstack([-2 * rows.T, np.ones(len(rows))])
    return affine(
        joined([x, x.reduced("ReduceSumSquare")]), factor * weights, factor * (rows**2).sum(axis=1)
    )


def with_equal_ties(distances: Value) -> Value:
    """Round away the last bits, so that among equal distances the first wins."""
    return distances.cast(FLOAT)


def warning_of_ties(model: Any) -> str:
    return (
        f"Where neighbours are equally near to seven digits, the file's {type(model).__name__} "
        "takes the first, and scikit-learn may take another. The answers then differ."
    )


def _power(model: Any) -> float:
    metric, settings = model.effective_metric_, model.effective_metric_params_
    if metric in ("minkowski", "p") and settings.get("w") is None:
        return float(settings.get("p", model.p))
    if metric not in _POWERS:
        raise RefusedError(
            f"Its metric {getattr(metric, '__name__', metric)} cannot be converted.",
            "Use euclidean, manhattan, chebyshev, minkowski or cosine, with a scaler for weights.",
        )
    return _POWERS[metric]


def _distances(model: Any, x: Value) -> Value:
    """Go column by column, since all differences at once would take too much memory."""
    rows = as_array(model._fit_X).astype(float)
    if model.effective_metric_ == "cosine":
        return affine(normalized(x, "l2"), -unit_rows(rows).T, 1).clipped(0, 2)
    power, total = _power(model), x.constant(0)
    for index, column in enumerate(rows.T):
        gap = abs(x.columns([index]) - column)
        total = total + (gap if power == 1 else gap**power) if power else total.combined("Max", gap)
    return (
        total
        if power in (0, 1) or model.effective_metric_ == "sqeuclidean"
        else total ** (1 / power)
    )


def _nearest(model: Any, x: Frame, count: int) -> tuple[Value, Value]:
    """Return the distances and the indices of each row's nearest neighbours."""
    values = x.numbers(DOUBLE)
    x.conversion.warnings.add(warning_of_ties(model))
    if model.effective_metric_ == "cosine" or _power(model) != 2:
        return _distances(model, values).top(count, largest=False)
    rows = as_array(model._fit_X).astype(float)
    _, indices = with_equal_ties(squared_distances(values, rows)).top(count, largest=False)
    # Measure those again, so that a row of the training data is at exactly zero.
    gaps = indices.look_up(rows) - values.reshaped(0, 1, x.width)
    squares = gaps.reduced("ReduceSumSquare").reshaped(0, count)
    return squares if model.effective_metric_ == "sqeuclidean" else squares.op("Sqrt"), indices


def weights_of(model: Any, distances: Value) -> Value:
    """Neighbours at a distance of zero share all the weight."""
    if callable(model.weights):
        raise RefusedError("Its weights are a Python function.", 'Use "uniform" or "distance".')
    if model.weights != "distance":
        return distances.constant(np.ones(distances.width))
    is_equal = distances.equals(0).cast(DOUBLE)
    return (1 / distances).replaced(is_equal.reduced() > 0, is_equal)


def _targets(model: Any) -> list[Array]:
    """Return what each training row gives: its values, or for each target its class, one-hot."""
    known = model._y.reshape(len(model._y), -1)
    if not hasattr(model, "classes_"):
        return [known.astype(float)]
    classes = model.classes_ if model.outputs_2d_ else [model.classes_]
    return [np.eye(len(own))[column] for own, column in zip(classes, known.T, strict=True)]


def _answers(model: Any, means: list[Value]) -> Answers:
    if not hasattr(model, "classes_"):
        return {"predict": means[0]}
    label = joined([own.argmax() for own in means])
    return {"predict": label, "predict_proba": means if model.outputs_2d_ else means[0]}


def _has_other_metric(model: Any, x: Frame) -> bool:
    return model.metric not in _OF_SKL2ONNX


def _is_cosine(model: Any, x: Frame) -> bool:
    return bool(model.metric == "cosine")


@repair(IN_FLOAT64, *_VOTING)
@repair("neighbours-distance-weights", *_VOTING, when=lambda e, _: e.weights == "distance")
@repair("neighbours-metrics", *_VOTING, when=_has_other_metric)
def _voting(model: Any, x: Frame) -> Answers:
    distances, indices = _nearest(model, x, count := model.n_neighbors)
    weights = weights_of(model, distances)
    row = weights.reshaped(-1, 1, count)
    sums = [(row @ indices.look_up(own)).reshaped(0, own.shape[1]) for own in _targets(model)]
    return _answers(model, [total / weights.reduced() for total in sums])


@repair("radius-neighbours-index", *_RADIUS)
def _within_radius(model: Any, x: Frame) -> Answers:
    distances = _distances(model, x.numbers(DOUBLE))
    weights = weights_of(model, distances) * (distances <= model.radius)
    if not hasattr(model, "classes_"):
        return {"predict": (weights @ _targets(model)[0]) / weights.reduced()}
    is_outlier, means = weights.reduced().equals(0), []
    for target, own in enumerate(_targets(model)):
        means.append(shares(weights @ own))
        if model.outlier_label_ is not None:
            classes = model.classes_[target] if model.outputs_2d_ else model.classes_
            if not (is_label := classes == model.outlier_label_[target]).any():
                raise RefusedError(
                    "Its outlier_label is no class.", 'Use a class, or "most_frequent".'
                )
            means[-1] = means[-1].replaced(is_outlier, is_label)
    return _answers(model, means)


@repair("zero-row-norm", *_SEARCHING, when=_is_cosine)
@repair("neighbours-metrics", *_SEARCHING, when=_has_other_metric)
@repair(IN_FLOAT64, *_SEARCHING, when=in_float64)
@repair("nearest-neighbours-radius", neighbors.NearestNeighbors)
def _searching(model: Any, x: Frame) -> Answers:
    if isinstance(model, neighbors.LocalOutlierFactor):
        distances, indices = _nearest(model, x, count := model.n_neighbors_)
        reach = distances.combined("Max", indices.look_up(model._distances_fit_X_[:, count - 1]))
        factor = (
            indices.look_up(model._lrd, DOUBLE).reduced()
            / count
            * (reach.reduced() / count + 1e-10)
        )
        score = -model.offset_ - factor
        return {"predict": (score >= 0).cast(INT) * 2 - 1, "decision_function": score}
    mode = getattr(model, "mode", None)
    distances, indices = _nearest(model, x, model.n_neighbors + (mode == "distance"))
    entries = distances if mode == "distance" else distances.filled(np.ones(distances.width))
    graph = distances.filled(np.zeros(count := model.n_samples_fit_))
    return {
        "kneighbors distances": distances,
        "kneighbors indices": indices,
        "transform": graph.op("ScatterElements", indices, entries, axis=1, width=count),
    }
