"""Linear and Gaussian models, and linear projections."""

import copy
from typing import Any

import numpy as np
from sklearn import decomposition, linear_model, random_projection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model._ridge import _RidgeClassifierMixin
from sklearn.linear_model._stochastic_gradient import BaseSGDClassifier
from sklearn.mixture._base import BaseMixture
from sklearn.neural_network import MLPRegressor
from sklearn.svm import LinearSVC

from onnx_parity.core.building.arithmetic import (
    affine,
    class_of,
    probabilities_of,
    shares,
    two_classes,
)
from onnx_parity.core.building.values import DOUBLE, INT, Value, joined
from onnx_parity.core.comparator.leaves import as_array
from onnx_parity.frameworks.sklearn.repairs.frame import Frame
from onnx_parity.frameworks.sklearn.repairs.registry import Answers, in_float64, repair
from onnx_parity.frameworks.sklearn.repairs.steps import ask
from onnx_parity.frameworks.sklearn.repairs.stock import IN_FLOAT64

_LDA = LinearDiscriminantAnalysis


@repair("lda-two-classes", _LDA, when=lambda e, _: len(e.classes_) == 2)
@repair("modified-huber-labels", BaseSGDClassifier, when=lambda e, _: e.loss == "modified_huber")
@repair("input-type-refused", LinearSVC, _RidgeClassifierMixin, when=in_float64)
@repair("projections", _LDA, when=lambda e, _: len(e.classes_) > 2)
@repair(IN_FLOAT64, BaseSGDClassifier, linear_model.LogisticRegression, when=in_float64)
def _classifier(model: Any, x: Frame) -> Answers:
    margins = affine(x.numbers(), np.atleast_2d(as_array(model.coef_)).T, model.intercept_)
    binarizer = getattr(model, "_label_binarizer", None)
    is_multi_label = binarizer is not None and binarizer.y_type_.startswith("multilabel")
    label = (margins > 0).cast(INT) if is_multi_label else class_of(margins)
    found = {
        "predict": label,
        "decision_function": margins,
        "predict_proba": _probabilities(model, margins),
    }
    return found | (
        _projection(model, x) if isinstance(model, _LDA) and model.solver != "lsqr" else {}
    )


def _probabilities(model: Any, margins: Value) -> Value:
    scheme = getattr(model, "multi_class", "auto")  # before scikit-learn 1.8
    if scheme == "multinomial" and margins.width == 1:
        return probabilities_of(margins * 2)
    is_liblinear = scheme != "multinomial" and getattr(model, "solver", "") == "liblinear"
    if not (isinstance(model, BaseSGDClassifier) or scheme == "ovr" or is_liblinear):
        return probabilities_of(margins)
    each = (
        (margins.clipped(-1, 1) + 1) / 2
        if getattr(model, "loss", "") == "modified_huber"
        else margins.op("Sigmoid")
    )
    return two_classes(each) if each.width == 1 else shares(each, 1 / each.width)


def _projection(model: Any, x: Frame) -> dict[str, Value]:
    centred = x.numbers() - model.xbar_ if model.solver == "svd" else x.numbers()
    return {"transform": centred @ model.scalings_[:, : model._max_components]}


@repair("qda-label-shape", QuadraticDiscriminantAnalysis)
def _quadratic(model: Any, x: Frame) -> Answers:
    likelihoods = []
    for mean, rotation, scaling, prior in zip(
        model.means_, model.rotations_, model.scalings_, model.priors_, strict=True
    ):
        distance = ((x.numbers(DOUBLE) - mean) @ (rotation * scaling**-0.5)).reduced(
            "ReduceSumSquare"
        )
        likelihoods.append((distance + np.log(scaling).sum()) * -0.5 + np.log(prior))
    scores = joined(likelihoods)
    return {
        "predict": scores.argmax(),
        "predict_proba": scores.op("Softmax"),
        "decision_function": likelihoods[1] - likelihoods[0] if scores.width == 2 else scores,
    }


@repair("float64-mixed-types", BaseMixture, when=in_float64)
def _mixture(model: Any, x: Frame) -> Answers:
    """Each component's score falls from its value at the mean by half the squared distance."""
    factors, scores = model.precisions_cholesky_, []
    peaks = np.diag(model._estimate_weighted_log_prob(model.means_))
    for number, (mean, peak) in enumerate(zip(model.means_, peaks, strict=True)):
        factor = factors if model.covariance_type == "tied" else factors[number]
        offsets = x.numbers() - mean
        whitened = offsets @ factor if np.ndim(factor) == 2 else offsets * factor
        scores.append(whitened.reduced("ReduceSumSquare") * -0.5 + peak)
    return {"predict": joined(scores).argmax(), "predict_proba": joined(scores).op("Softmax")}


@repair("unknown-settings", MLPRegressor, when=lambda e, _: e.out_activation_ == "exp")
def _poisson_network(network: Any, x: Frame) -> Answers:
    without_link = copy.copy(network)
    without_link.out_activation_ = "identity"
    return {"predict": ask(without_link, x, "predict").op("Exp")}


def _is_fitted_in_float32(step: Any, x: Frame) -> bool:
    return in_float64(step, x) and step.components_.dtype == np.float32


@repair(IN_FLOAT64, decomposition.PCA, decomposition.IncrementalPCA, when=_is_fitted_in_float32)
def _principal_components(step: Any, x: Frame) -> Answers:
    """It rounds the projection of its mean to float32, so that is asked of the step itself."""
    plain = copy.deepcopy(step).set_output(transform="default")
    offset = plain.transform(np.zeros((1, x.width)))[0]
    plain.mean_ = np.zeros(x.width)
    return {"transform": affine(x.numbers(), plain.transform(np.eye(x.width)), offset)}


@repair("projections", decomposition.FactorAnalysis, decomposition.FastICA, decomposition.SparsePCA)
@repair("projections", random_projection.SparseRandomProjection)
def _affine_transformer(step: Any, x: Frame) -> Answers:
    """Its matrix is what it makes of the unit vectors, once its mean is out of the way."""
    centred = copy.deepcopy(step).set_output(transform="default")
    centred.mean_ = np.zeros(x.width)
    values = x.numbers() - step.mean_ if hasattr(step, "mean_") else x.numbers()
    return {"transform": values @ as_array(centred.transform(np.eye(x.width)))}
