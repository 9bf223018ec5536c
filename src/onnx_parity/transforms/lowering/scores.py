"""The `post_transform` of the model operators, as onnxruntime applies it."""

import math

import numpy as np

from onnx_parity.graph.values import Value, joined
from onnx_parity.transforms.lowering.operator import Operator

_NAMES = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")  # by `TreeEnsemble`'s codes
_ZERO = 1e-7  # SOFTMAX_ZERO leaves smaller scores out
_WINITZKI = 0.147  # the constant of the approximate inverse error function


def transform_of(operator: Operator) -> str:
    given = operator.setting("post_transform", "NONE")
    return _NAMES[given] if isinstance(given, int) else str(given)


def transformed(operator: Operator, scores: Value, count: int) -> Value:
    """Of the transforms, onnxruntime applies only PROBIT to a single score."""
    name = transform_of(operator)
    if name == "PROBIT":
        return _probit(scores)
    if name == "NONE" or count == 1:
        return scores
    if name == "LOGISTIC":
        return scores.op("Sigmoid")
    if name not in _NAMES:
        raise operator.refusal(f"has the unknown post_transform {name}")
    # Written out, since WebGPU's Softmax gives zeros for a row with NaN.
    largest = scores.reduced("ReduceMax")
    powers = (scores - largest).op("Exp")
    if name == "SOFTMAX_ZERO":
        powers = powers.replaced(abs(scores) <= _ZERO, scores * (-largest).op("Exp"))
    return powers / powers.reduced()


def of_two_classes(operator: Operator, score: Value, *, is_probability: bool) -> Value:
    """Return the scores of both classes from that of the second."""
    name = transform_of(operator)
    if name == "PROBIT":
        raise operator.refusal("has PROBIT with one score for two classes")
    if name == "LOGISTIC":
        return joined([-score, score]).op("Sigmoid")
    return joined([1 - score if is_probability else -score, score])


def _probit(p: Value) -> Value:
    x = p * 2 - 1
    log = ((1 - x) * (x + 1)).op("Log")
    middle = log * 0.5 + 2 / (np.pi * _WINITZKI)
    size = ((middle * middle - log / _WINITZKI).op("Sqrt") - middle).op("Sqrt") * math.sqrt(2)
    return size.replaced(x < 0, -size)
