"""The `inverse_transform` of the steps that transform a target."""

import functools
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

from onnx_parity.convert.dispatch import ask
from onnx_parity.convert.frame import Conversion, Frame
from onnx_parity.convert.overrides import is_own_code
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sklearn.parts import children
from onnx_parity.frameworks.sklearn.private import BOUNDS_THRESHOLD
from onnx_parity.graph.arithmetic import expm1, interpolated, log1p, nonzero, normal_cdf
from onnx_parity.graph.values import Accuracy, Value


def inverse_of(step: Any, y: Value, conversion: Conversion) -> Value:
    if is_own_code(step) or isinstance(step, FunctionTransformer):
        x = Frame([y], np.ones((1, y.width), y.dtype), conversion)
        return ask(step, x, "inverse_transform")
    if isinstance(step, Pipeline):
        return functools.reduce(
            lambda y, own: inverse_of(own.estimator, y, conversion), children(step)[::-1], y
        )
    if isinstance(step, MaxAbsScaler | MinMaxScaler | RobustScaler | StandardScaler):
        offset = step.inverse_transform(np.zeros((1, y.width)))[0]
        scale = 1.0 if step.scale_ is None else step.scale_
        operator = "Div" if isinstance(step, MinMaxScaler) else "Mul"
        return y.combined(operator, scale).combined("Add", offset)
    if isinstance(step, PowerTransformer):
        y = inverse_of(step._scaler, y, conversion) if step.standardize else y
        powers = y.constant(nonzero(step.lambdas_))
        if step.method == "box-cox":
            return (log1p(y * powers) / powers).op("Exp")
        powers = powers.replaced(y < 0, nonzero(2 - step.lambdas_))
        return expm1(log1p(abs(y) * powers) / powers) * y.op("Sign")
    if isinstance(step, QuantileTransformer):
        return _value_at_rank(step, y)
    raise RefusedError(
        f"The inverse of {type(step).__name__} cannot be converted.",
        "Transform the target with a scaler, PowerTransformer, QuantileTransformer "
        "or NumPy function.",
    )


def _value_at_rank(step: Any, y: Value) -> Value:
    knots, is_normal = step.quantiles_.T, step.output_distribution == "normal"
    rank = normal_cdf(y) if is_normal else y
    found = interpolated(rank, [step.references_] * len(knots), list(knots))
    if is_normal:
        found = found.replaced(rank + BOUNDS_THRESHOLD > 1, knots[:, -1])
        found = found.replaced(rank - BOUNDS_THRESHOLD < 0, knots[:, 0])
    return found.at_most(Accuracy.FLOAT64)
