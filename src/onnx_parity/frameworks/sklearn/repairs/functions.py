"""`FunctionTransformer` of NumPy's elementwise functions, and transformed targets."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
from sklearn.compose import TransformedTargetRegressor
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
from sklearn.preprocessing._data import BOUNDS_THRESHOLD

from onnx_parity.core.building.arithmetic import expm1, interpolated, log1p, normal_cdf
from onnx_parity.core.building.values import DOUBLE, Accuracy, Value, joined
from onnx_parity.core.errors import describe
from onnx_parity.frameworks.base import RefusedError
from onnx_parity.frameworks.sklearn.repairs.curves import nonzero
from onnx_parity.frameworks.sklearn.repairs.frame import Frame
from onnx_parity.frameworks.sklearn.repairs.registry import Answer, wrapper
from onnx_parity.frameworks.sklearn.repairs.steps import ask, named
from onnx_parity.frameworks.sklearn.repairs.tracing import traced


def _odd(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: function(abs(x)) * x.op("Sign")


def _finite(
    x: Value, nan: float = 0, posinf: Any = None, neginf: Any = None, copy: Any = None
) -> Value:
    largest = np.finfo(x.dtype).max
    x = x.replaced(x > largest, largest if posinf is None else posinf)
    return x.replaced(x < -largest, -largest if neginf is None else neginf).replaced(
        x.is_nan(), nan
    )


def _clipped(x: Value, a_min: Any = None, a_max: Any = None, **newer: Any) -> Value:
    return x.clipped(newer.get("min", a_min), newer.get("max", a_max))


def _rounded(x: Value, decimals: int = 0) -> Value:
    unit = 10.0 ** abs(decimals)
    return (x / unit).op("Round") * unit if decimals < 0 else (x * unit).op("Round") / unit


_WHAT_WORKS = "A function may select columns, and use arithmetic and NumPy's elementwise functions."
_OPERATORS = {
    np.abs: "Abs", np.fabs: "Abs", np.ceil: "Ceil", np.cos: "Cos", np.exp: "Exp", np.floor: "Floor",
    np.log: "Log", np.negative: "Neg", np.positive: "Identity", np.rint: "Round", np.sin: "Sin",
    np.sqrt: "Sqrt", np.tanh: "Tanh", scipy.special.expit: "Sigmoid",
}  # fmt: skip
_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    **{f: functools.partial(Value.op, operator=name) for f, name in _OPERATORS.items()},
    np.arcsinh: _odd(lambda x: log1p(x + x * x / ((x * x + 1).op("Sqrt") + 1))),
    np.arctanh: lambda x: log1p(x * 2 / (1 - x)) * 0.5,
    np.around: _rounded,
    np.cbrt: _odd(lambda x: x ** (1 / 3)),
    np.clip: _clipped,
    np.cosh: lambda x: (x.op("Exp") + (-x).op("Exp")) * 0.5,
    np.deg2rad: lambda x: x * (np.pi / 180),
    np.degrees: lambda x: x * (180 / np.pi),
    np.exp2: lambda x: x.constant(2) ** x,
    np.expm1: expm1,
    np.isnan: Value.is_nan,
    np.log10: lambda x: x.op("Log") / np.log(10),
    np.log1p: log1p,
    np.log2: lambda x: x.op("Log") / np.log(2),
    np.nan_to_num: _finite,
    np.rad2deg: lambda x: x * (180 / np.pi),
    np.radians: lambda x: x * (np.pi / 180),
    np.reciprocal: lambda x: 1 / x,
    np.round: _rounded,
    np.sign: lambda x: x.op("Sign").replaced(x.is_nan(), np.nan),
    np.sinh: lambda x: (expm1(x) - expm1(-x)) * 0.5,
    np.square: lambda x: x * x,
    np.tan: lambda x: x.op("Sin") / x.op("Cos"),
    np.trunc: _odd(lambda x: x.op("Floor")),
    scipy.special.exp10: lambda x: x.constant(10) ** x,
    scipy.special.logit: lambda x: (x / (1 - x)).op("Log"),
}


def _applied(function: Any, arguments: Any, x: Frame) -> list[Value]:
    if function is None:
        return list(x.blocks)
    name, arguments = getattr(function, "__name__", type(function).__name__), arguments or {}
    if function in _FUNCTIONS:
        # A rounded float64 is nearer to NumPy's float32 than an engine's own series is.
        values = x.numbers() if function in (np.round, np.around) else x.numbers(DOUBLE)
        return [_FUNCTIONS[function](values, **arguments)]
    if name == "<lambda>":
        raise RefusedError(
            "Its function is a lambda, which cannot be saved with the model.",
            f"Give it a NumPy function such as np.log1p, or write it with def. {_WHAT_WORKS}",
        )
    try:
        by_name = {known.__name__: converter for known, converter in _FUNCTIONS.items()}
        blocks = traced(functools.partial(function, **arguments), x, by_name)
    except Exception as error:
        raise RefusedError(
            f"Its function {name} has no exact form in ONNX ({describe(error, 100)}).",
            f"{_WHAT_WORKS} Do anything else before the model, and fit again.",
        ) from None
    x.conversion.warnings.add(
        f"The function {name} was converted by recording its arithmetic. If it also reads "
        "something that can change, such as a global variable, the file keeps today's value."
    )
    return blocks


@wrapper(None, FunctionTransformer)
@wrapper("numpy-functions", FunctionTransformer, when=lambda step, _: step.func)
def _function(step: Any, x: Frame, method: str) -> Answer:
    return _applied(step.func, step.kw_args, x)


@wrapper("transformed-target", TransformedTargetRegressor)
def _transformed_target(regressor: Any, x: Frame, method: str) -> Answer:
    with named("regressor"):
        inner = ask(regressor.regressor_, x, "predict")
    with named("transformer"):
        return _inverse(regressor.transformer_, inner.cast(DOUBLE), x)


def _inverse(step: Any, y: Value, x: Frame) -> Value:
    if isinstance(step, Pipeline):
        return functools.reduce(lambda y, pair: _inverse(pair[1], y, x), reversed(step.steps), y)
    if isinstance(step, FunctionTransformer):
        return joined(_applied(step.inverse_func, step.inv_kw_args, Frame.of(y, x)))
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
