"""NumPy's elementwise functions, on floats. Each treats NaN and infinity as NumPy does."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from onnx_parity.graph.arithmetic import expm1, log1p
from onnx_parity.graph.values import Value

_HUGE = 1e100  # its square is finite, and adding 1 to that changes nothing


def _odd(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: function(abs(x)) * x.op("Sign")


def _finite(x: Value, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Value:
    largest = np.finfo(x.dtype).max
    found = x.replaced(x > largest, largest if posinf is None else posinf)
    found = found.replaced(x < -largest, -largest if neginf is None else neginf)
    return found.replaced(x.is_nan(), nan)


def _rounded(x: Value, decimals: int = 0) -> Value:
    unit = 10.0 ** abs(decimals)
    return (x / unit).op("Round") * unit if decimals < 0 else (x * unit).op("Round") / unit


def _whole_where_exact(root: Value, x: Value, inverse: Callable[[Value], Value]) -> Value:
    """The logarithm of 1000 must not be just below 3, since a `floor` may follow."""
    whole = root.op("Round")
    return root.replaced(inverse(whole).equals(x), whole)


def _logarithm(base: int) -> Callable[[Value], Value]:
    return lambda x: _whole_where_exact(
        x.op("Log") / np.log(base), x, lambda power: x.constant(base) ** power
    )


def _arcsinh(x: Value) -> Value:
    usual = log1p(x + x * x / ((x * x + 1).op("Sqrt") + 1))
    return usual.replaced(x > _HUGE, x.op("Log") + np.log(2))


def _half_exp(x: Value) -> Value:
    """It is finite a little further than `Exp` is."""
    root = (x * 0.5).op("Exp")
    return root * (root * 0.5)


def _larger(x: Value, y: Value) -> Value:
    return x.replaced(x < y, y).replaced(y.is_nan(), y)


def _smaller(x: Value, y: Value) -> Value:
    return x.replaced(x > y, y).replaced(y.is_nan(), y)


def _applying(name: str) -> Callable[[Value], Value]:
    return functools.partial(Value.op, operator=name)


# These give the same bits as NumPy, in the type of their result.
EXACT: dict[Any, Callable[..., Value]] = {
    np.abs: abs,
    np.add: operator.add,
    np.around: _rounded,
    np.ceil: _applying("Ceil"),
    np.divide: operator.truediv,
    np.fabs: abs,
    np.floor: _applying("Floor"),
    np.isnan: Value.is_nan,
    np.maximum: _larger,
    np.minimum: _smaller,
    np.multiply: operator.mul,
    np.nan_to_num: _finite,
    np.negative: operator.neg,
    np.positive: _applying("Identity"),
    np.reciprocal: lambda x: 1 / x,
    np.rint: _applying("Round"),
    np.round: _rounded,
    np.sign: lambda x: x.op("Sign").replaced(x.is_nan(), np.nan),
    np.square: lambda x: x * x,
    np.subtract: operator.sub,
    np.trunc: _odd(_applying("Floor")),
}
# These are computed in float64: rounded, that is nearer to NumPy's float32 than an engine's series.
IN_FLOAT64: dict[Any, Callable[..., Value]] = {
    np.arcsinh: _odd(_arcsinh),
    np.arctanh: _odd(lambda x: log1p(x * 2 / (1 - x)) * 0.5),
    np.cbrt: _odd(lambda x: _whole_where_exact(x ** (1 / 3), x, lambda root: root * root * root)),
    np.cos: _applying("Cos"),
    np.cosh: lambda x: _half_exp(x) + _half_exp(-x),
    np.deg2rad: lambda x: x * (np.pi / 180),
    np.degrees: lambda x: x * (180 / np.pi),
    np.exp: _applying("Exp"),
    np.exp2: lambda x: x.constant(2) ** x,
    np.expm1: expm1,
    np.log: _applying("Log"),
    np.log10: _logarithm(10),
    np.log1p: log1p,
    np.log2: _logarithm(2),
    np.power: operator.pow,
    np.rad2deg: lambda x: x * (180 / np.pi),
    np.radians: lambda x: x * (np.pi / 180),
    np.sin: _applying("Sin"),
    np.sinh: _odd(lambda x: ((expm1(x) - expm1(-x)) * 0.5).replaced(x > 700, _half_exp(x))),
    np.sqrt: _applying("Sqrt"),  # which rounding twice does not change
    np.tan: lambda x: x.op("Sin") / x.op("Cos"),
    np.tanh: _applying("Tanh"),
    scipy.special.exp10: lambda x: x.constant(10) ** x,
    scipy.special.expit: lambda x: 1 / ((-x).op("Exp") + 1),
    scipy.special.logit: lambda x: (x / (1 - x)).op("Log"),
}
FUNCTIONS = EXACT | IN_FLOAT64
