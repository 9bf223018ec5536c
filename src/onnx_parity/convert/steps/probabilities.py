"""Calibrated probabilities, and decision thresholds other than a half."""

import copy
from typing import Any

import numpy as np

from onnx_parity.convert.dispatch import answer, ask, named, per_method
from onnx_parity.convert.frame import Answer, Answers, Frame
from onnx_parity.convert.steps.ensembles import as_fractions
from onnx_parity.frameworks.sklearn.methods import CALIBRATES_PROBABILITIES, calibrated_method
from onnx_parity.graph.arithmetic import (
    affine,
    shares,
    two_classes,
    weighted_mean,
)
from onnx_parity.graph.values import DOUBLE, INT, Value, joined

_GENTLE = 1e-5  # of a knot: over a longer run, one product is precise enough, and faster


@per_method
def calibrated_classifier(model: Any, x: Frame, method: str) -> Answer:
    if method == "predict":
        return ask(model, x, "predict_proba").argmax()
    with named("estimator"):
        mean = weighted_mean([_fold(fold, x) for fold in model.calibrated_classifiers_])
    return two_classes(mean) if mean.width == 1 else mean


def _fold(fold: Any, x: Frame) -> Value:
    """Of two classes, it may give the second's probability alone."""
    scores = ask(fold.estimator, x, method := calibrated_method(fold.estimator))
    calibrators, count = fold.calibrators, len(fold.classes)
    if method == "predict_proba" and fold.method != "isotonic":
        scores = _as_logits(fold, scores, x)
    if fold.method == "temperature":
        logits = scores.cast(DOUBLE)
        logits = joined([-logits, logits]) if logits.width == 1 else logits
        return (logits * np.full(count, calibrators[0].beta_)).op("Softmax")
    scores = scores.columns([scores.width - 1]) if len(calibrators) == 1 else scores
    if fold.method == "isotonic":
        each = joined([_ramps(own, scores.columns([n])) for n, own in enumerate(calibrators)])
    else:
        slopes, offsets = np.array([(-own.a_, -own.b_) for own in calibrators]).T
        each = (scores.cast(DOUBLE) * slopes + offsets).op("Sigmoid")
    if count == 2:
        return each
    if each.width < count:  # the fold lacked a rare class
        each = each @ (fold.estimator.classes_[-each.width :, None] == fold.classes)
    return shares(each, 1 / count)


def _as_logits(fold: Any, probabilities: Value, x: Frame) -> Value:
    """Return what the calibrators get for a model's probabilities, which depends on the release."""
    is_temperature = fold.method == "temperature"
    if not CALIBRATES_PROBABILITIES:
        return (probabilities.cast(DOUBLE) + 1e-12).op("Log") if is_temperature else probabilities
    dtype = fold.estimator.predict_proba(copy.deepcopy(x.sample)).dtype
    least = float(np.finfo(dtype).eps)
    kept = probabilities.cast(dtype).cast(DOUBLE).clipped(least, 1 - least)
    return (kept if is_temperature else kept / (1 - kept)).op("Log")


def _ramps(regressor: Any, scores: Value) -> Value:
    """Add up a ramp for each rise between two knots.

    The knots are rounded as the scores are, so that a score at a knot stays there.
    """
    knots = regressor.X_thresholds_.astype(scores.dtype).astype(float)
    heights = regressor.y_thresholds_.astype(float)
    if not len(rising := np.flatnonzero(np.diff(heights))):
        return scores.filled(heights[:1], DOUBLE)
    ends = knots[rising + 1]
    starts = np.minimum(knots[rising], np.nextafter(ends, -np.inf))
    if (ends - starts > _GENTLE * np.abs(ends)).all():
        climbed = affine(scores.cast(DOUBLE), [1 / (ends - starts)], starts / (starts - ends))
    else:
        climbed = (scores.cast(DOUBLE) - starts) / (ends - starts)
    climbed = climbed.op("Clip", climbed.constant(0), climbed.constant(1))
    return affine(climbed, np.diff(heights)[rising, None], heights[0])


def isotonic_regression(model: Any, x: Frame) -> Answers:
    values = x.numbers(model.X_thresholds_.dtype)
    found = _ramps(model, values)
    if model.out_of_bounds == "nan":
        found = found.replaced(
            (values < model.X_min_).combined("Or", values > model.X_max_), np.nan
        )
    return dict.fromkeys(("predict", "transform"), found.cast(values.dtype))


@per_method
def threshold_classifier(model: Any, x: Frame, method: str) -> Answer:
    inner = getattr(model, "estimator_", model.estimator)
    methods = (
        ["predict_proba", "decision_function"]
        if model.response_method == "auto"
        else model.response_method
    )
    used = next(m for m in np.ravel(methods).tolist() if hasattr(inner, m))
    with named("estimator"):
        if method != "predict":
            return answer(inner, x, method)
        scores = as_fractions(inner, ask(inner, x, used), used)
    if hasattr(model, "best_threshold_"):
        threshold, positive = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        usual = 0.5 if used == "predict_proba" else 0.0
        threshold, positive = (
            usual if model.threshold == "auto" else model.threshold,
            model.pos_label,
        )
    if positive is None or positive == model.classes_[1]:
        return (scores.columns([scores.width - 1]) >= float(threshold)).cast(INT)
    return ((scores.columns([0]) if scores.width == 2 else -scores) < float(threshold)).cast(INT)
