"""A converter with a parser and an extra output: a classifier that also says how sure it is."""

from typing import Any, Self

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.algebra.onnx_operator import OnnxSubEstimator
from skl2onnx.algebra.onnx_ops import OnnxIdentity, OnnxReduceMax
from skl2onnx.common.data_types import Int64TensorType
from sklearn.base import BaseEstimator, ClassifierMixin, clone

ALIAS = "ExampleConfidentClassifier"
# Which method each output stands for. Only the parser knows, so the case has to say.
METHODS = {"label": "predict", "probabilities": "predict_proba", "confidence": "confidence"}


class ConfidentClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    def fit(self, X: Any, y: Any) -> Self:
        self.classifier_ = clone(self.classifier).fit(X, y)
        self.classes_ = self.classifier_.classes_
        return self

    def predict(self, X: Any) -> Any:
        return self.classifier_.predict(X)

    def predict_proba(self, X: Any) -> Any:
        return self.classifier_.predict_proba(X)

    def confidence(self, X: Any) -> Any:
        return self.predict_proba(X).max(axis=1)


def parser(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """Declare the outputs. Without a parser, a classifier gets two."""
    operator = scope.declare_local_operator(ALIAS, model)
    operator.inputs = inputs
    floats = type(inputs[0].type)
    for name, kind in zip(METHODS, (Int64TensorType, floats, floats), strict=True):
        operator.outputs.append(scope.declare_local_variable(name, kind()))
    return operator.outputs


def shape(operator: Any) -> None:
    rows, classes = operator.inputs[0].get_first_dimension(), len(operator.raw_operator.classes_)
    for output, dims in zip(operator.outputs, ([rows], [rows, classes], [rows, 1]), strict=True):
        output.type.shape = dims


def converter(scope: Any, operator: Any, container: Any) -> None:
    opset, (label, probabilities, confidence) = container.target_opset, operator.outputs
    inner = OnnxSubEstimator(
        operator.raw_operator.classifier_,
        operator.inputs[0],
        op_version=opset,
        options={"zipmap": False},
    )
    for node in (
        OnnxIdentity(inner[0], op_version=opset, output_names=[label]),
        OnnxIdentity(inner[1], op_version=opset, output_names=[probabilities]),
        OnnxReduceMax(inner[1], np.array([1]), op_version=opset, output_names=[confidence]),
    ):
        node.add_to(scope, container)


def register() -> None:
    update_registered_converter(ConfidentClassifier, ALIAS, shape, converter, parser=parser)
