"""Linear and Gaussian models, and linear projections."""

import copy
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import BernoulliNB, ComplementNB

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.core.comparator.leaves import as_array
from onnx_parity.frameworks.sklearn.private import (
    BaseSGDClassifier,
    IdentityLink,
)
from onnx_parity.graph.arithmetic import (
    affine,
    class_of,
    shares,
    two_classes,
)
from onnx_parity.graph.values import DOUBLE, INT, Value, joined

_LDA = LinearDiscriminantAnalysis


def linear_classifier(model: Any, x: Frame) -> Answers:
    margins = x.times(np.atleast_2d(as_array(model.coef_)).T, model.intercept_)
    binarizer = getattr(model, "_label_binarizer", None)
    is_multi_label = binarizer is not None and binarizer.y_type_.startswith("multilabel")
    label = (margins > 0).cast(INT) if is_multi_label else class_of(margins)
    found = {
        "predict": label,
        "decision_function": margins,
        "predict_proba": _probabilities(model, x, margins),
    }
    return found | (
        _projection(model, x) if isinstance(model, _LDA) and model.solver != "lsqr" else {}
    )


def linear_one_class(model: Any, x: Frame) -> Answers:
    """skl2onnx takes the margin's sign, which gives the label 0 on the boundary."""
    margin = x.times(np.atleast_2d(as_array(model.coef_)).T, -model.offset_)
    return {"predict": (margin >= 0).cast(INT) * 2 - 1, "decision_function": margin}


def linear_regressor(model: Any, x: Frame) -> Answers:
    return {"predict": x.times(np.atleast_2d(as_array(model.coef_)).T, model.intercept_)}


def generalized_linear(model: Any, x: Frame) -> Answers:
    found = x.times(model.coef_[:, None], model.intercept_)
    is_plain = isinstance(model._base_loss.link, IdentityLink)
    return {"predict": found if is_plain else found.op("Exp")}


def truncated_svd(step: Any, x: Frame) -> Answers:
    return {"transform": x.times(step.components_.T, 0)}


def naive_bayes(model: Any, x: Frame) -> Answers:
    """Its large log-likelihoods would leave float32 few digits."""
    weights, priors = model.feature_log_prob_.T, model.class_log_prior_
    if isinstance(model, ComplementNB) and len(priors) > 1:
        priors = 0
    elif isinstance(model, BernoulliNB):
        absent = np.log(1 - np.exp(weights))
        weights, priors = weights - absent, priors + absent.sum(axis=0)
        if model.binarize is not None:
            x = Frame([_above(x, own, model.binarize) for own in x.blocks], None, x.conversion)
    scores = x.times(weights, priors, DOUBLE)
    return {"predict": scores.argmax(), "predict_proba": scores.op("Softmax")}


def _above(x: Frame, block: Value, threshold: float) -> Value:
    if (entries := block.graph.entries.get(block.name)) is None:
        return block.cast(x.float_type) > threshold
    flags = entries.values > entries.values.constant(threshold)
    return x.conversion.as_block(entries.with_values(flags.cast(DOUBLE)))


def _probabilities(model: Any, x: Frame, margins: Value) -> Value:
    scheme = getattr(model, "multi_class", "auto")  # before scikit-learn 1.8
    if scheme == "multinomial" and margins.width == 1:
        return x.probabilities(margins * 2)
    is_liblinear = scheme != "multinomial" and getattr(model, "solver", "") == "liblinear"
    if not (isinstance(model, BaseSGDClassifier) or scheme == "ovr" or is_liblinear):
        return x.probabilities(margins)
    if getattr(model, "loss", "") == "modified_huber":
        each = (margins.clipped(-1, 1) + 1) / 2
    elif margins.width == 1:
        each = x.sigmoid(margins)
    else:  # the shares of small probabilities need the digits that `Sigmoid` loses
        each = 1 / ((-margins).cast(DOUBLE).op("Exp").cast(margins.dtype) + 1)
    return two_classes(each) if each.width == 1 else shares(each, 1 / each.width)


def _projection(model: Any, x: Frame) -> dict[str, Value]:
    centred = x.numbers() - model.xbar_ if model.solver == "svd" else x.numbers()
    return {"transform": centred @ model.scalings_[:, : model._max_components]}


def quadratic_discriminant(model: Any, x: Frame) -> Answers:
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


def gaussian_mixture(model: Any, x: Frame) -> Answers:
    """Each component's score falls from its value at the mean by half the squared distance."""
    if x.float_type != DOUBLE:
        return {}
    factors, scores = model.precisions_cholesky_, []
    peaks = np.diag(model._estimate_weighted_log_prob(model.means_))
    for number, (mean, peak) in enumerate(zip(model.means_, peaks, strict=True)):
        factor = factors if model.covariance_type == "tied" else factors[number]
        offsets = x.numbers() - mean
        whitened = offsets @ factor if np.ndim(factor) == 2 else offsets * factor
        scores.append(whitened.reduced("ReduceSumSquare") * -0.5 + peak)
    return {"predict": joined(scores).argmax(), "predict_proba": joined(scores).op("Softmax")}


def principal_components(step: Any, x: Frame) -> Answers:
    """It rounds the projection of its mean to float32, so that is asked of the step itself."""
    if x.float_type != DOUBLE or step.components_.dtype != np.float32:
        return {}
    plain = copy.deepcopy(step).set_output(transform="default")
    offset = plain.transform(np.zeros((1, x.width)))[0]
    plain.mean_ = np.zeros(x.width)
    return {"transform": affine(x.numbers(), plain.transform(np.eye(x.width)), offset)}


def affine_transformer(step: Any, x: Frame) -> Answers:
    """Its matrix is what it makes of the unit vectors, once its mean is out of the way."""
    centred = copy.deepcopy(step).set_output(transform="default")
    centred.mean_ = np.zeros(x.width)
    values = x.numbers() - step.mean_ if hasattr(step, "mean_") else x.numbers()
    return {"transform": values @ as_array(centred.transform(np.eye(x.width)))}
