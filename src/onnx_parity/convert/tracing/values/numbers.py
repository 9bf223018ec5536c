"""Arithmetic on cells, in the types and with the errors of NumPy, pandas or Python."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import Mask, both, either, negated, picked, picked_mask
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import elementwise
from onnx_parity.convert.tracing.values.cells import (
    LARGEST_EXACT,
    NUMBERS,
    OBJECT,
    VARIES,
    WORDS,
    Cell,
    Kind,
    as_number,
    flag,
    inferred,
    number_of,
    numpy_dtype,
    truth,
)
from onnx_parity.graph import angles, dates
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, Value
from onnx_parity.graph.zeros import with_signed_zeros

_LOGIC: dict[Any, Callable[..., Mask]] = {
    np.add: either,
    np.multiply: both,
    np.maximum: either,
    np.minimum: both,
    np.abs: both,
    np.bitwise_and: both,
    np.bitwise_or: either,
    np.bitwise_xor: lambda a, b: picked_mask(a, negated(b), b),
    np.invert: negated,
}
LOGICAL: dict[Any, Callable[..., Mask]] = {
    np.logical_and: both,
    np.logical_or: either,
    np.logical_xor: _LOGIC[np.bitwise_xor],
    np.logical_not: negated,
}
BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
_BITS = {np.bitwise_and: "BitwiseAnd", np.bitwise_or: "BitwiseOr", np.bitwise_xor: "BitwiseXor"}
_IN_INT64: dict[Any, Callable[..., Value]] = {
    np.abs: abs,
    np.add: operator.add,
    np.floor_divide: dates.floor_divided,
    np.maximum: lambda x, y: x.replaced(x < y, y),
    np.minimum: lambda x, y: x.replaced(x > y, y),
    np.multiply: operator.mul,
    np.negative: lambda x: 0 - x,
    np.remainder: dates.remainder,
    np.subtract: operator.sub,
}
_DIVIDING = (np.divide, np.floor_divide, np.remainder)
_GROWING = (np.multiply, np.power, np.square)


def numeric(cell: Cell) -> Cell:
    """Return a cell as one number. Anything else in it raises, but None in a column is NaN."""
    trace = current()
    if not cell.has(*NUMBERS, Kind.NAN) and not trace.is_scalar:
        trace.refuse_use(f"on {WORDS[next(iter(cell.cases))]}")
    taken = (*NUMBERS, Kind.NAN, *([Kind.NONE] if trace.in_pandas else []))
    trace.raise_on(negated(cell.when(*taken)), TypeError("a value is not a number"))
    return as_number(cell, cell.dtype)


def _example(cell: Cell) -> Any:
    [kind] = cell.cases
    if cell.is_python or numpy_dtype(cell.dtype) == OBJECT:
        return kind.value
    return np.ones(1, numpy_dtype(cell.dtype))


def _result_type(function: Any, cells: list[Cell], is_python: bool) -> np.dtype[Any]:
    examples = [_example(cell) for cell in cells]
    if is_python and function not in BITWISE[:3]:
        examples = [int(own) if own is True else own for own in examples]
    dtype = np.asarray(function(*examples)).dtype
    if dtype.kind not in "biuf" or dtype == np.float16:
        current().refuse_use(f"with a result in {dtype}", "Call `astype(float)` first.")
    return dtype


def computed(function: Any, *operands: Cell, as_python: bool = False) -> Cell:
    """Apply one of NumPy's functions, or `as_python` the operator of Python that it stands for."""
    cells = [numeric(cell) for cell in operands]
    is_python = as_python and all(cell.is_python for cell in cells)
    is_object = any(cell.dtype is not None and cell.dtype == OBJECT for cell in cells)
    is_python, dtype = is_python or is_object, _result_type(function, cells, is_python)
    if dtype == BOOL and function in _LOGIC:
        result = flag(_LOGIC[function](*map(truth, cells)))
    elif function in BITWISE:
        result = _bits(function, cells)
        dtype = BOOL if result.has(Kind.BOOL) else dtype
    elif dtype == BOOL:
        result = flag(elementwise.FUNCTIONS[function](*(number_of(c).cast(DOUBLE) for c in cells)))
    else:
        if is_python:
            _raise_as_python(function, cells)
        is_fractional = is_python and function is np.power and not _is_natural(cells[1])
        if dtype.kind == "f" or is_fractional:
            widened = is_fractional or any(c.widened and c.has(Kind.FLOAT) for c in cells)
            result = Cell.of(Kind.FLOAT, _floats(function, cells, dtype), widened=widened)
        else:
            result = _integers(function, cells, dtype, is_python)
    if any(cell.is_nullable for cell in cells):
        return result.typed(pd.array(np.ones(1, dtype)).dtype)
    return result.typed(OBJECT if is_object else None if is_python else dtype)


def _bits(function: Any, cells: list[Cell]) -> Cell:
    trace, values = current(), [number_of(cell) for cell in cells]
    if trace.in_pandas and any(cell.has(Kind.BOOL) for cell in cells):  # it takes both for truths
        is_flag = both(*(either(own.equals(0), own.equals(1)) for own in values))
        found = trace.as_value(_LOGIC[function](*map(truth, cells)))
        return flag(trace.limited(found, negated(is_flag), "a condition is neither 0 nor 1"))
    floats = [value.cast(DOUBLE) for value in values]
    is_known = both(are_whole(floats), *(abs(own) < LARGEST_EXACT for own in floats))
    first, *rest = (value.cast(INT) for value in values)
    found = first.op(_BITS[function], *rest) if rest else -1 - first
    reason = "an integer is missing, or beyond 2^53"
    return Cell.of(Kind.INT, trace.limited(found.cast(DOUBLE), negated(is_known), reason))


def _is_natural(cell: Cell) -> bool:
    return cell.constant is not VARIES and cell.constant >= 0


def _raise_as_python(function: Any, cells: list[Cell]) -> None:
    trace = current()
    if function in _DIVIDING:
        trace.raise_on(negated(truth(cells[1])), ZeroDivisionError("division by zero"))
    elif function is np.power:
        base, power = (number_of(cell).cast(DOUBLE) for cell in cells)
        if not _is_natural(cells[1]):
            error = ZeroDivisionError("zero to a negative power")
            trace.raise_on(both(base.equals(0), power < 0), error)
        if not cells[1].has(Kind.BOOL, Kind.INT):
            is_complex = both(base < 0, base > -np.inf, power.op("Floor") < power)
            trace.limit(is_complex, "a power is a complex number")
        is_finite = both(abs(base) < np.inf, abs(power) < np.inf, negated(base.equals(0)))
        overflows = both(is_finite, abs(base**power).equals(np.inf))
        trace.raise_on(overflows, OverflowError("a power is too large"))


def _signed(cell: Cell, value: Value) -> Value:
    """Return a number whose zero has the right sign. That of an integer has none."""
    if cell.constant is not VARIES:
        return value
    if cell.has(Kind.INT):
        return 0 - (0 - value)
    return with_signed_zeros(value, current().memory.setdefault("zeros", {}))


def _floats(function: Any, cells: list[Cell], dtype: np.dtype[Any]) -> Value:
    dtype = FLOAT if dtype == FLOAT else DOUBLE
    values = [number_of(cell).cast(dtype) for cell in cells]
    if function in (*_DIVIDING, np.arctan2, np.reciprocal):
        for place in range(len(cells)) if function is np.arctan2 else [-1]:
            values[place] = _signed(cells[place], values[place])
    if function is np.power and cells[1].constant in (2, 0.5, -1):  # as NumPy's operator does
        function = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}[cells[1].constant]
        values = values[:1]
    if function in elementwise.EXACT:
        return elementwise.EXACT[function](*values)
    found = elementwise.IN_FLOAT64[function](*(value.cast(DOUBLE) for value in values))
    return elementwise.rounded_to(found, dtype, is_exact=function is np.sqrt)


def _integers(function: Any, cells: list[Cell], dtype: np.dtype[Any], is_python: bool) -> Cell:
    trace, widened = current(), any(cell.widened for cell in cells)
    values = [number_of(cell) for cell in cells]
    if function is np.reciprocal:
        trace.refuse_use("on integers", "Call `astype(float)` first.")
    if function is np.power and not is_python and not _is_natural(cells[1]):
        trace.raise_on(values[1] < 0, ValueError("an integer to a negative power"))
    if any(value.dtype == INT for value in values):
        return _large_integers(function, values, dtype, is_python)
    found = _floats(function, cells, DOUBLE)
    if function is np.power:  # `Pow` may be off in the last bit
        found = found.replaced(are_whole(values), found.op("Round"))
    if function in _DIVIDING:
        may_be_zero = negated(truth(cells[1])) is not False and not is_python
        if may_be_zero and any(cell.is_nullable for cell in cells):
            found = trace.limited(found, values[1].equals(0), "a nullable integer is divided by 0")
        if may_be_zero and not trace.in_pandas:
            found = found.replaced(are_whole(values).op("And", values[1].equals(0)), 0)
        widened = widened or (may_be_zero and trace.in_pandas)
        is_rounded = both(abs(values[0]) > LARGEST_EXACT, abs(values[0]) < 2.0**63)
        found = trace.limited(found, is_rounded, "an integer is beyond 2^53")
    elif not is_python and (dtype != INT or function in _GROWING):
        limits = np.iinfo(dtype)
        fitted = both(*(abs(value) <= float(limits.max) for value in values), are_whole(values))
        is_outside = either(found < float(limits.min), found >= float(limits.max + 1))
        found = trace.limited(found, both(fitted, is_outside), f"a result overflows {dtype}")
    return Cell.of(Kind.INT, found, widened=widened)


def are_whole(values: list[Value]) -> Value:
    tests = (value.op("Floor").equals(value) for value in values)
    return functools.reduce(lambda first, second: first.op("And", second), tests)


def _large_integers(function: Any, values: list[Value], dtype: Any, is_python: bool) -> Cell:
    trace = current()
    if function not in _IN_INT64:
        trace.refuse_use("on integers beyond 2^53", "Call `astype(float)` first.")
    floats = [value.cast(DOUBLE) for value in values]
    found = _IN_INT64[function](*(value.cast(INT) for value in values))
    is_unknown: Mask = either(negated(are_whole(floats)), *(abs(v) > 2.0**63 for v in floats))
    if function in _DIVIDING:
        is_unknown = either(is_unknown, values[1].equals(0))
    elif is_python or dtype != INT:
        is_unknown = either(is_unknown, abs(elementwise.EXACT[function](*floats)) >= 2.0**63)
    return Cell.of(Kind.INT, trace.limited(found, is_unknown, "a result does not fit in int64"))


def rounded(cell: Cell, decimals: int = 0) -> Cell:
    """As `np.round`."""
    number = numeric(cell)
    if number.has(Kind.BOOL) or (number_of(number).dtype == INT and decimals >= 0):
        return number
    [kind], value = number.cases, number_of(number)
    value = value.cast(DOUBLE) if value.dtype == INT else value
    found = elementwise.EXACT[np.round](value, decimals)
    return Cell.of(kind, found, number.dtype, widened=number.widened)


def python_round(cell: Cell, decimals: int | None = None) -> Cell:
    """As `round`, which on a float of Python rounds the exact value, and not a rounded product."""
    number = numeric(cell)
    if decimals is None:
        return python_int(rounded(number))
    if not number.is_python:
        return rounded(number, decimals)
    if abs(decimals) > 22:
        current().refuse_use("with more than 22 digits")
    x, unit = number_of(number).cast(DOUBLE), 10.0 ** abs(decimals)
    nearest = scaled_to_whole(x, decimals)
    found = nearest / unit if decimals >= 0 else nearest * unit
    kind = Kind.FLOAT if number.has(Kind.FLOAT) else Kind.INT
    is_kept = abs(nearest) >= LARGEST_EXACT if decimals >= 0 else abs(x).equals(np.inf)
    return Cell.of(kind, found.replaced(is_kept, x), widened=number.widened)


def scaled_to_whole(x: Value, decimals: int) -> Value:
    """Return the whole number that is nearest to the exact `x * 10 ** decimals`."""
    unit = 10.0 ** abs(decimals)
    if decimals < 0:
        scaled = x / unit
        error = x - scaled * unit
    else:
        scaled, (high, low) = x * unit, angles.halves(x)
        unit_high, unit_low = angles.halves(unit)
        error = high * unit_high - scaled + high * unit_low + low * unit_high + low * unit_low
    below = scaled.op("Floor")
    is_near_tie = both((scaled - below).equals(0.5), negated(error.equals(0)))
    return picked(is_near_tie, below + (error > 0).cast(DOUBLE), scaled.op("Round"))


def python_int(cell: Cell) -> Cell:
    """As `int` on a number."""
    trace, number = current(), numeric(cell)
    value = number_of(number)
    if value.dtype != INT and (number.has(Kind.FLOAT) or number.widened):
        trace.raise_on(value.is_nan(), ValueError("cannot convert NaN to an integer"))
        trace.raise_on(abs(value).equals(np.inf), OverflowError("an integer cannot be infinite"))
        value = elementwise.EXACT[np.trunc](value.cast(DOUBLE))
    return Cell.of(Kind.INT, value)


def common_type(cells: list[Cell]) -> Any:
    """Return the type of an array that holds all the cells."""
    examples = []
    for cell in cells:
        if cell.dtype is not None:
            examples.append(numpy_dtype(cell.dtype))
        elif cell.when(*NUMBERS, Kind.NAN) is True:
            examples.append(_example(as_number(cell)))
        else:
            examples.append(OBJECT)
    kinds = {own.kind if isinstance(own, np.dtype) else "f" for own in examples}
    if len(kinds) > 1 and not kinds <= set("biuf"):
        return OBJECT
    return np.result_type(*examples)


def as_column(cell: Cell) -> Cell:
    """Return a cell in a type that a column can have."""
    if cell.dtype is None or (isinstance(cell.dtype, np.dtype) and cell.dtype.kind == "U"):
        return inferred(cell)
    return cell
