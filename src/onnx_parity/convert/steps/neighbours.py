"""Nearest and radius neighbours, in float64."""

from typing import Any

import numpy as np
from sklearn import neighbors

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.convert.steps.distances import Metric
from onnx_parity.convert.steps.tied_neighbours import has_ties, nearest_with_ties
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.arithmetic import shares
from onnx_parity.graph.values import DOUBLE, INT, Value, joined


def _nearest(model: Any, x: Frame, count: int) -> tuple[Value, Value]:
    """Return the distances and the indices of each row's nearest neighbours."""
    values, metric = x.numbers(DOUBLE), Metric(model)
    if has_ties(model, count):
        reduced, indices = nearest_with_ties(model, values, metric.reduced(values), count)
    else:
        reduced, indices = metric.reduced(values).top(count, largest=False)
    if metric.is_expanded:  # measure those again, so that a stored row is at exactly zero
        gaps = indices.look_up(metric.rows) - values.reshaped(0, 1, x.width)
        reduced = gaps.reduced("ReduceSumSquare").reshaped(0, count)
    return metric.whole(reduced), indices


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


def k_neighbours(model: Any, x: Frame) -> Answers:
    distances, indices = _nearest(model, x, count := model.n_neighbors)
    weights = weights_of(model, distances)
    row = weights.reshaped(-1, 1, count)
    sums = [(row @ indices.look_up(own)).reshaped(0, own.shape[1]) for own in _targets(model)]
    return _answers(model, [total / weights.reduced() for total in sums])


def radius_neighbours(model: Any, x: Frame) -> Answers:
    metric = Metric(model)
    metric.is_expanded = False  # a stored row must be at exactly zero
    reduced = metric.reduced(x.numbers(DOUBLE))
    weights = weights_of(model, metric.whole(reduced)) * (reduced <= metric.reduce(model.radius))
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


def neighbour_search(model: Any, x: Frame) -> Answers:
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
