"""A converter that wraps a sub-estimator: a regressor that is trained on log(1 + y)."""

from typing import Any, Self

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.algebra.onnx_operator import OnnxSubEstimator
from skl2onnx.algebra.onnx_ops import OnnxExp, OnnxSub
from skl2onnx.common.data_types import guess_numpy_type
from sklearn.base import BaseEstimator, RegressorMixin, clone


class LogTargetRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor

    def fit(self, X: Any, y: Any) -> Self:
        self.regressor_ = clone(self.regressor).fit(X, np.log1p(y))
        return self

    def predict(self, X: Any) -> Any:
        return np.expm1(self.regressor_.predict(X))


def shape(operator: Any) -> None:
    rows = operator.inputs[0]
    operator.outputs[0].type = type(rows.type)([rows.get_first_dimension(), 1])


def converter(scope: Any, operator: Any, container: Any) -> None:
    rows, opset = operator.inputs[0], container.target_opset
    # skl2onnx converts the inner model with the converter that it already has.
    inner = OnnxSubEstimator(operator.raw_operator.regressor_, rows, op_version=opset)
    one = np.ones(1, guess_numpy_type(rows.type))
    result = OnnxSub(
        OnnxExp(inner, op_version=opset), one, op_version=opset, output_names=operator.outputs
    )
    result.add_to(scope, container)


def register() -> None:
    update_registered_converter(LogTargetRegressor, "ExampleLogTargetRegressor", shape, converter)
