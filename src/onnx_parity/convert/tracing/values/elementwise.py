"""NumPy's elementwise functions, on floats. Each treats NaN and infinity as NumPy does."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from onnx_parity.graph import angles
from onnx_parity.graph.arithmetic import expm1, log1p
from onnx_parity.graph.values import DOUBLE, FLOAT, Accuracy, Value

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


def _divided(x: Value, y: Value) -> tuple[Value, Value]:
    """Return the floor of the quotient, and the remainder, by NumPy's steps."""
    rest = x.op("Mod", y, fmod=1)
    is_short = rest.equals(0).op("Not").op("And", (y < 0).op("Xor", rest < 0))
    quotient = (x - rest) / y - is_short.cast(x.dtype)
    floor = quotient.op("Floor")
    floor = floor + (quotient - floor > 0.5).cast(x.dtype)
    return floor.replaced(y.equals(0), x / y), rest.replaced(is_short, rest + y)


def _arctan(x: Value) -> Value:
    """`Atan` has no float64. The tangent of its error is as good as that error."""
    x = x.clipped(-_HUGE, _HUGE)
    near = x.cast(FLOAT).op("Atan").cast(DOUBLE)
    sine, cosine = near.op("Sin"), (near + np.pi / 2).op("Sin")
    return near + (x * cosine - sine) / (cosine + x * sine)


def _is_negative(x: Value) -> Value:
    return (x < 0).op("Or", 1 / x < 0)


def _arctan2(y: Value, x: Value) -> Value:
    slope = (
        abs(y / x).replaced(abs(y).equals(abs(x)), 1).replaced(y.equals(0), abs(y * x.op("Sign")))
    )
    angle = _arctan(slope).replaced(x.is_nan(), x)
    angle = angle.replaced(_is_negative(x), np.pi - angle)
    return angle * (1 - _is_negative(y).cast(DOUBLE) * 2)


def _hypot(x: Value, y: Value) -> Value:
    """The plain formula is exact on whole triples. A power of two keeps its squares in range."""
    size = _larger(abs(x), abs(y))
    scale = x.constant([[1]]).replaced(size > _HUGE, 2.0**-600).replaced(size < 1 / _HUGE, 2.0**600)
    a, b = x * scale, y * scale
    is_infinite = abs(x).equals(np.inf).op("Or", abs(y).equals(np.inf))
    return ((a * a + b * b).op("Sqrt") / scale).replaced(is_infinite, np.inf)


def _logaddexp(x: Value, y: Value) -> Value:
    return (_larger(x, y) + log1p((-abs(x - y)).op("Exp"))).replaced(x.equals(y), x + np.log(2))


def rounded_to(x: Value, dtype: Any, *, is_exact: bool) -> Value:
    """Return a result of `IN_FLOAT64` in the type that NumPy gives it."""
    if dtype == DOUBLE or is_exact:
        return x.cast(dtype)
    return x.cast(dtype).at_most(Accuracy.FLOAT32)


def _applying(name: str) -> Callable[[Value], Value]:
    return functools.partial(Value.op, operator=name)


# These give the same bits as NumPy, in the type of their result.
EXACT: dict[Any, Callable[..., Value]] = {
    np.abs: abs,
    np.add: operator.add,
    np.ceil: _applying("Ceil"),
    np.divide: operator.truediv,
    np.fabs: abs,
    np.floor: _applying("Floor"),
    np.floor_divide: lambda x, y: _divided(x, y)[0],
    np.fmax: lambda x, y: _larger(x, y).replaced(x.is_nan(), y).replaced(y.is_nan(), x),
    np.fmin: lambda x, y: _smaller(x, y).replaced(x.is_nan(), y).replaced(y.is_nan(), x),
    np.fmod: lambda x, y: x.op("Mod", y, fmod=1),
    np.isfinite: lambda x: abs(x) < np.inf,
    np.isinf: lambda x: abs(x).equals(np.inf),
    np.isnan: Value.is_nan,
    np.maximum: _larger,
    np.minimum: _smaller,
    np.multiply: operator.mul,
    np.nan_to_num: _finite,
    np.negative: operator.neg,
    np.positive: _applying("Identity"),
    np.reciprocal: lambda x: 1 / x,
    np.remainder: lambda x, y: _divided(x, y)[1],
    np.rint: _applying("Round"),
    np.round: _rounded,
    np.sign: lambda x: x.op("Sign").replaced(x.is_nan(), np.nan),
    np.square: lambda x: x * x,
    np.subtract: operator.sub,
    np.trunc: _odd(_applying("Floor")),
}
# These are computed in float64: rounded, that is nearer to NumPy's float32 than an engine's series.
IN_FLOAT64: dict[Any, Callable[..., Value]] = {
    np.arccos: lambda x: _arctan(((1 - x) / (1 + x)).op("Sqrt")) * 2,
    np.arcsin: lambda x: _arctan(x / ((1 - x) * (1 + x)).op("Sqrt")),
    np.arctan: _arctan,
    np.arctan2: _arctan2,
    np.arcsinh: _odd(_arcsinh),
    np.arctanh: _odd(lambda x: log1p(x * 2 / (1 - x)) * 0.5),
    np.cbrt: _odd(lambda x: _whole_where_exact(x ** (1 / 3), x, lambda root: root * root * root)),
    np.cos: angles.cosine,
    np.cosh: lambda x: _half_exp(x) + _half_exp(-x),
    np.deg2rad: lambda x: x * (np.pi / 180),
    np.degrees: lambda x: x * (180 / np.pi),
    np.exp: _applying("Exp"),
    np.exp2: lambda x: x.constant(2) ** x,
    np.expm1: expm1,
    np.hypot: _hypot,
    np.log: _applying("Log"),
    np.log10: _logarithm(10),
    np.log1p: log1p,
    np.log2: _logarithm(2),
    np.logaddexp: _logaddexp,
    np.power: operator.pow,
    np.rad2deg: lambda x: x * (180 / np.pi),
    np.radians: lambda x: x * (np.pi / 180),
    np.sin: angles.sine,
    np.sinh: _odd(lambda x: ((expm1(x) - expm1(-x)) * 0.5).replaced(x > 700, _half_exp(x))),
    np.sqrt: _applying("Sqrt"),  # which rounding twice does not change
    np.tan: lambda x: (angles.sine(x) / angles.cosine(x)).at_most(Accuracy.FLOAT64),
    np.tanh: _applying("Tanh"),
    scipy.special.exp10: lambda x: x.constant(10) ** x,
    scipy.special.expit: lambda x: 1 / ((-x).op("Exp") + 1),
    scipy.special.logit: lambda x: (x / (1 - x)).op("Log"),
}
FUNCTIONS = EXACT | IN_FLOAT64
