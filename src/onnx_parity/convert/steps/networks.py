"""scikit-learn's neural networks."""

from typing import Any

from sklearn.base import is_classifier

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.graph.arithmetic import affine, two_classes
from onnx_parity.graph.values import INT, Value

_OPERATORS = {"exp": "Exp", "relu": "Relu", "tanh": "Tanh"}


def _activated(x: Frame, values: Value, name: str) -> Value:
    if name == "identity":
        return values
    if name in _OPERATORS:
        return values.op(_OPERATORS[name])
    return {"logistic": x.sigmoid, "softmax": x.softmax}[name](values, values.dtype)


def neural_network(network: Any, x: Frame) -> Answers:
    values = x.times(network.coefs_[0], network.intercepts_[0])
    for weights, bias in zip(network.coefs_[1:], network.intercepts_[1:], strict=True):
        values = affine(_activated(x, values, network.activation), weights, bias)
    values = _activated(x, values, network.out_activation_)
    if not is_classifier(network):
        return {"predict": values}
    if network._label_binarizer.y_type_.startswith("multilabel"):
        return {"predict": (values > 0.5).cast(INT), "predict_proba": values}
    every = two_classes(values) if values.width == 1 else values
    return {"predict": every.argmax(), "predict_proba": every}
