"""Support vector machines and other kernel methods, in float64."""

from typing import Any

import numpy as np
from sklearn.svm import OneClassSVM

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.convert.steps.distances import squared_distances, unit_rows
from onnx_parity.convert.steps.ensembles import one_vs_one_scores, one_vs_one_votes
from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.arithmetic import affine, normalized
from onnx_parity.graph.values import DOUBLE, INT, Value


def _kernel(model: Any, x: Frame, vectors: Any, gamma: float | None) -> Value:
    values, others = x.numbers(DOUBLE), as_array(vectors).astype(float)
    gamma = 1 / x.width if gamma is None else gamma
    offset = 1 if model.coef0 is None else model.coef0
    if model.kernel == "rbf":
        return squared_distances(values, others, -gamma).op("Exp")
    if model.kernel == "linear":
        return values @ others.T
    if model.kernel in ("poly", "polynomial"):
        return affine(values, gamma * others.T, offset) ** (
            3 if model.degree is None else model.degree
        )
    if model.kernel == "sigmoid":
        return affine(values, gamma * others.T, offset).op("Tanh")
    if model.kernel == "cosine":
        return normalized(values, "l2") @ unit_rows(others).T
    name = getattr(model.kernel, "__name__", model.kernel)
    raise RefusedError(
        f"Its kernel {name} cannot be converted.", "Use rbf, linear, poly or sigmoid."
    )


def _margins(model: Any, x: Frame, weights: Array) -> Value:
    if model.kernel == "linear":
        return x.times(model.support_vectors_.T @ weights, model.intercept_)
    return affine(
        _kernel(model, x, model.support_vectors_, model._gamma), weights, model.intercept_
    )


def svm_regressor(model: Any, x: Frame) -> Answers:
    if x.float_type != DOUBLE and model.kernel != "linear":
        return {}
    margin = _margins(model, x, as_array(model.dual_coef_).T)
    if isinstance(model, OneClassSVM):
        return {"predict": (margin > 0).cast(INT) * 2 - 1, "decision_function": margin}
    return {"predict": margin}


def svm_classifier(model: Any, x: Frame) -> Answers:
    """The probabilities are left to skl2onnx, since onnxruntime has libsvm's iteration for them."""
    duals, count = as_array(model.dual_coef_), len(model.classes_)
    if count == 2:
        margin = _margins(model, x, duals.T)
        return {"predict": (margin >= 0).cast(INT), "decision_function": margin}
    owners = np.repeat(np.arange(count), model.n_support_)
    pairs = zip(*np.triu_indices(count, 1), strict=True)
    weights = [duals[j - 1] * (owners == i) + duals[i] * (owners == j) for i, j in pairs]
    margins = _margins(model, x, np.transpose(weights))
    scores = one_vs_one_scores(margins < 0, -margins, count)
    return {
        "predict": (scores if model.break_ties else one_vs_one_votes(margins <= 0, count)).argmax(),
        "decision_function": scores if model.decision_function_shape == "ovr" else margins,
    }


def kernel_pca(model: Any, x: Frame) -> Answers:
    if model.kernel != "cosine":
        return {}
    found, centerer = _kernel(model, x, model.X_fit_, model.gamma_), model._centerer
    centred = found - found.reduced() / found.width + (centerer.K_fit_all_ - centerer.K_fit_rows_)
    sizes = np.sqrt(np.where(model.eigenvalues_ == 0, np.inf, model.eigenvalues_))
    return {"transform": centred @ (model.eigenvectors_ / sizes)}


def kernel_ridge(model: Any, x: Frame) -> Answers:
    weights = model.dual_coef_.reshape(len(model.dual_coef_), -1)
    return {"predict": _kernel(model, x, model.X_fit_, model.gamma) @ weights}


def nystroem(step: Any, x: Frame) -> Answers:
    return {"transform": _kernel(step, x, step.components_, step.gamma) @ step.normalization_.T}


def rbf_sampler(step: Any, x: Frame) -> Answers:
    waves = affine(x.numbers(), step.random_weights_, step.random_offset_).op("Cos")
    return {"transform": waves * np.full(waves.width, (2 / waves.width) ** 0.5)}
