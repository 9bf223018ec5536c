"""`FunctionTransformer` of NumPy's elementwise functions, and transformed targets."""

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
from sklearn.utils import check_array

from onnx_parity.convert.dispatch import ask, named, per_method
from onnx_parity.convert.frame import Answer, Frame
from onnx_parity.convert.overrides import overridden_method, override_refusal
from onnx_parity.convert.steps.curves import nonzero
from onnx_parity.convert.tracing.recording import UnknownOperationError
from onnx_parity.convert.tracing.tracer import traced
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sklearn.parts import children
from onnx_parity.frameworks.sklearn.private import BOUNDS_THRESHOLD
from onnx_parity.graph.arithmetic import expm1, interpolated, log1p, normal_cdf
from onnx_parity.graph.values import DOUBLE, Accuracy, Value, joined

_WHAT_WORKS = "A function may select columns, and use arithmetic and NumPy's elementwise functions."


def _applied(step: Any, function: Any, arguments: Any, x: Frame) -> list[Value]:
    if function is None:
        return list(x.blocks)
    name = getattr(function, "__name__", type(function).__name__)
    if name == "<lambda>":
        raise RefusedError(
            "Its function is a lambda, which cannot be saved with the model.",
            f"Give it a NumPy function such as np.log1p, or write it with def. {_WHAT_WORKS}",
        )
    if step.validate:
        x = Frame(x.blocks, check_array(x.sample, accept_sparse=step.accept_sparse), x.conversion)
    try:
        return traced(functools.partial(function, **(arguments or {})), x)
    except UnknownOperationError as error:
        raise RefusedError(
            f"Its function {name} has no exact form in ONNX: it {error}.",
            f"{_WHAT_WORKS} Do anything else before the model, and fit again.",
        ) from None


@per_method
def function_transformer(step: Any, x: Frame, method: str) -> Answer:
    return _applied(step, step.func, step.kw_args, x)


@per_method
def transformed_target(regressor: Any, x: Frame, method: str) -> Answer:
    with named("regressor"):
        inner = ask(regressor.regressor_, x, "predict")
    with named("transformer"):
        return _inverse(regressor.transformer_, inner.cast(DOUBLE), x)


def _inverse(step: Any, y: Value, x: Frame) -> Value:
    if name := overridden_method(step):
        raise override_refusal(step, name)
    if isinstance(step, Pipeline):
        return functools.reduce(
            lambda y, own: _inverse(own.estimator, y, x), children(step)[::-1], y
        )
    if isinstance(step, FunctionTransformer):
        return joined(_applied(step, step.inverse_func, step.inv_kw_args, Frame.of(y, x)))
    if isinstance(step, MaxAbsScaler | MinMaxScaler | RobustScaler | StandardScaler):
        offset = step.inverse_transform(np.zeros((1, y.width)))[0]
        scale = 1.0 if step.scale_ is None else step.scale_
        operator = "Div" if isinstance(step, MinMaxScaler) else "Mul"
        return y.combined(operator, scale).combined("Add", offset)
    if isinstance(step, PowerTransformer):
        y = _inverse(step._scaler, y, x) if step.standardize else y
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
