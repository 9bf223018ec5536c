"""Python's built-in functions of numbers, and the modules `math` and `bisect`."""

import bisect
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from onnx_parity.convert.tracing.masks import both, either, negated
from onnx_parity.convert.tracing.objects.base import Unusable
from onnx_parity.convert.tracing.objects.conversions import lifted, value_cell
from onnx_parity.convert.tracing.objects.grids import Grid
from onnx_parity.convert.tracing.objects.registry import function, method
from onnx_parity.convert.tracing.objects.scalars import Match, Scalar, scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.curves import edges_below
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import casts, numbers
from onnx_parity.convert.tracing.values.cells import (
    Cell,
    Kind,
    as_python,
    flag,
    number_of,
    whole,
)


def _of_value(change: Callable[..., Cell], *values: Any) -> Any:
    for value in values:
        if isinstance(value, Unusable):
            return value
    with current().within(True, is_scalar=True):
        return scalar(change(*map(value_cell, values)))


function(float)(functools.partial(_of_value, casts.to_float))
function(int)(functools.partial(_of_value, casts.to_int))
method("value", "item tolist")(functools.partial(_of_value, as_python))
function(abs)(abs)
function(pow)(operator.pow)
function(divmod)(lambda a, b: (a // b, a % b))


@function(bool)
def _bool(value: Any) -> Any:
    value = lifted(value)
    return scalar(flag(value.truth())) if isinstance(value, Scalar | Match) else bool(value)


@function(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if isinstance(number, Grid | Table):
        return number.attribute("round")(ndigits or 0)
    return _of_value(lambda cell: numbers.python_round(cell, ndigits), number)


@method("value", "is_integer")
def _is_integer(value: Scalar) -> Any:
    x = number_of(value.cell).cast(float)
    return scalar(flag(both(x.op("Floor").equals(x), abs(x) < np.inf)))


def _math(ufunc: Any, *values: Any) -> Any:
    def compute(*cells: Cell) -> Cell:
        floats = [casts.to_float(numbers.numeric(cell)) for cell in cells]
        found = numbers.computed(ufunc, *floats)
        if found.has(Kind.FLOAT):
            result, given = number_of(found), [number_of(cell) for cell in floats]
            is_number = both(*(negated(own.is_nan()) for own in given))
            is_pole = both(abs(result).equals(np.inf), *(abs(own) < np.inf for own in given))
            if ufunc in (np.exp, np.expm1, np.power, np.cosh, np.sinh):
                current().raise_on(is_pole, OverflowError("math range error"))
                is_pole = False
            current().raise_on(
                either(both(is_number, result.is_nan()), is_pole), ValueError("math domain error")
            )
        return found.typed(None)

    return _of_value(compute, *values)


_MATH = {
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "pow": np.power,
}
_ALIKE = "sqrt exp expm1 log1p log2 log10 sin cos tan sinh cosh tanh fabs hypot radians degrees"
for _name in (*_ALIKE.split(), "isnan", "isinf", "isfinite", "fmod", *_MATH):
    function(getattr(math, _name))(functools.partial(_math, _MATH.get(_name) or getattr(np, _name)))
for _name in ("floor", "ceil", "trunc"):
    function(getattr(math, _name))(
        functools.partial(
            lambda ufunc, x: _of_value(casts.to_int, _math(ufunc, x)), getattr(np, _name)
        )
    )


@function(math.log)
def _log(x: Any, base: Any = None) -> Any:
    return _math(np.log, x) if base is None else _math(np.log, x) / current().call(math.log, base)


def _bisect(counts_equal: bool, a: Any, x: Any) -> Any:
    def count(cell: Cell) -> Cell:
        found = edges_below(cell, a, counts_equal=counts_equal)
        return whole(
            found if counts_equal else found.replaced(number_of(cell).cast(float).is_nan(), 0)
        )

    return _of_value(count, x)


function(bisect.bisect_right)(functools.partial(_bisect, True))
function(bisect.bisect_left)(functools.partial(_bisect, False))
