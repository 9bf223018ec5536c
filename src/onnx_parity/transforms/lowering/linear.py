"""Lowers linear models."""

import numpy as np

from onnx_parity.graph.arithmetic import affine, class_of
from onnx_parity.graph.values import FLOAT, Value
from onnx_parity.transforms.lowering.operator import Operator
from onnx_parity.transforms.lowering.scores import of_two_classes, transformed


def _scores(operator: Operator, count: int) -> Value:
    weights, intercepts = operator.array("coefficients"), operator.array("intercepts")
    bias = intercepts if len(intercepts) == count else np.zeros(count)
    return affine(operator.rows(FLOAT), weights.reshape(count, -1).T, bias)


def regressor(operator: Operator) -> list[Value]:
    count = operator.setting("targets", 1)
    return [transformed(operator, _scores(operator, count), count)]


def classifier(operator: Operator) -> list[Value]:
    count = len(operator.array("intercepts")) or len(operator.labels)
    scores = _scores(operator, count)
    if len(operator.labels) < 2:
        raise operator.refusal("has fewer than two classes")
    label = operator.label(class_of(scores))
    if count == 1:
        return [label, of_two_classes(operator, scores, is_probability=True)]
    return [label, transformed(operator, scores, count)]
