"""A converter written from ONNX operators: clips each column to its training quantiles."""

from typing import Any, Self

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.algebra.onnx_ops import OnnxMax, OnnxMin
from skl2onnx.common.data_types import guess_numpy_type
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data


class Winsorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, tail: float = 0.05) -> None:
        self.tail = tail

    def fit(self, X: Any, y: Any = None) -> Self:
        self.low_, self.high_ = np.quantile(validate_data(self, X), [self.tail, 1 - self.tail], 0)
        return self

    def transform(self, X: Any) -> Any:
        return np.clip(validate_data(self, X, reset=False), self.low_, self.high_)


def shape(operator: Any) -> None:
    """Declare the output: here it has the input's type and shape."""
    given = operator.inputs[0].type
    operator.outputs[0].type = type(given)(given.shape)


def converter(scope: Any, operator: Any, container: Any) -> None:
    model, rows, opset = operator.raw_operator, operator.inputs[0], container.target_opset
    dtype = guess_numpy_type(rows.type)  # constants must have the input's type
    raised = OnnxMax(rows, model.low_.astype(dtype), op_version=opset)
    clipped = OnnxMin(
        raised, model.high_.astype(dtype), op_version=opset, output_names=operator.outputs
    )
    clipped.add_to(scope, container)


def register() -> None:
    update_registered_converter(Winsorizer, "ExampleWinsorizer", shape, converter)
