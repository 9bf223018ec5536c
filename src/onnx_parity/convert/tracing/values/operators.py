"""Chooses what an operator means for the kinds of its cells, and compares cells."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import Mask, both, either, negated
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import numbers, texts, times
from onnx_parity.convert.tracing.values.cells import (
    GAPS,
    NUMBERS,
    OBJECT,
    TIMES,
    VARIES,
    Cell,
    Kind,
    chained,
    chosen,
    constant,
    flag,
    missing,
    number_of,
    only,
    text_dtype,
    text_of,
    truth,
)
from onnx_parity.convert.tracing.values.lookups import place_among
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, Value

ORDERS: dict[Any, Callable[[Any, Any], Any]] = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}
COMPARISONS = (np.equal, np.not_equal, *ORDERS)


def operated(function: Any, *cells: Cell, as_python: bool = False) -> Cell:
    """Apply one of NumPy's functions, or `as_python` the operator of Python that it stands for."""
    trace = current()
    is_python = as_python and all(cell.dtype is None for cell in cells)
    if function in COMPARISONS:
        return flag(compared(function, *cells), None if is_python else BOOL)
    if function in numbers.LOGICAL:
        return flag(numbers.LOGICAL[function](*map(truth, cells)), BOOL)
    if function is np.invert and cells[0].dtype == OBJECT and text_dtype() != OBJECT:
        fix = "Call `astype(bool)` first. On objects it gives -1 and -2."
        trace.refuse_batch("uses `~` on a column that holds objects or booleans", fix)
    if function in numbers.BITWISE and trace.in_pandas:
        cells = tuple(_without_gaps(cell, function) for cell in cells)
    if any(cell.has(*TIMES) for cell in cells):
        return times.computed(function, *cells)
    if function is np.add and all(cell.has(Kind.TEXT) for cell in cells):
        return _added_texts(*cells)
    if function is np.add and all(set(cell.cases) == {Kind.LIST} for cell in cells):
        return Cell.of(Kind.LIST, chained(*(cell.value(Kind.LIST) for cell in cells)))
    if function in (np.multiply, np.remainder) and any(_is_sequence(cell) for cell in cells):
        trace.refuse_use("on text")
    return numbers.computed(function, *cells, as_python=as_python)


def _is_sequence(cell: Cell) -> bool:
    return cell.has(Kind.TEXT, Kind.LIST) and not cell.has(*NUMBERS)


def _without_gaps(cell: Cell, function: Any) -> Cell:
    """A test such as `str.contains` gives NaN for a gap, which only `&` takes for false."""
    if not cell.has(Kind.BOOL) or cell.when(Kind.BOOL, *GAPS) is not True:
        return cell
    if function is not np.bitwise_and or cell.is_nullable:
        current().limit(cell.when(*GAPS), "a condition is missing")
    return flag(both(cell.when(Kind.BOOL), cell.value(Kind.BOOL)), BOOL)


def _added_texts(left: Cell, right: Cell) -> Cell:
    trace, found = current(), texts.concatenated(left, right)
    gaps = either(missing(left), missing(right)) if trace.in_pandas else False
    are_texts = both(left.when(Kind.TEXT), right.when(Kind.TEXT))
    trace.raise_on(negated(either(are_texts, gaps)), TypeError("text is added to something else"))
    dtype = next((c.dtype for c in (left, right) if isinstance(c.dtype, pd.StringDtype)), OBJECT)
    return chosen(gaps, constant(np.nan), found).typed(None if trace.is_scalar else dtype)


def _numbers(left: Cell, right: Cell) -> tuple[Value, Value]:
    """A number of Python takes the type of a float32."""
    x, y = number_of(only(left, *NUMBERS)), number_of(only(right, *NUMBERS))
    if INT in (x.dtype, y.dtype) and not any(c.widened or c.has(Kind.FLOAT) for c in (left, right)):
        return x.cast(INT), y.cast(INT)
    typed = [cell for cell in (left, right) if not cell.is_python]
    is_single = FLOAT in (x.dtype, y.dtype) and typed and numbers.common_type(typed) == FLOAT
    return x.cast(FLOAT if is_single else DOUBLE), y.cast(FLOAT if is_single else DOUBLE)


def as_time(cell: Cell, other: Cell) -> Cell:
    """pandas reads a text that it compares with times, or puts among them."""
    is_column = not (other.is_python or current().is_scalar)
    if isinstance(cell.constant, str) and other.has(*TIMES) and is_column:
        with contextlib.suppress(ValueError):  # it stays text if it is no time
            if other.zone is not None:
                return constant(pd.Timestamp(cell.constant, tz=other.zone).tz_convert("UTC"))
            return constant((pd.Timestamp if other.has(Kind.DATE) else pd.Timedelta)(cell.constant))
    return cell


def compared(function: Any, left: Cell, right: Cell) -> Mask:
    trace = current()
    if function not in ORDERS or trace.is_scalar:
        times.require_same_sort(left, right)
    left, right = as_time(left, right), as_time(right, left)
    if left.is_nullable or right.is_nullable:
        trace.limit(either(missing(left), missing(right)), "a comparison gets pd.NA")
    if left.constant is not VARIES and right.constant is not VARIES and function not in ORDERS:
        return bool(left.constant == right.constant) == (function is np.equal)
    if function is np.not_equal:
        return negated(_equal(left, right))
    if function is np.equal:
        return _equal(left, right)
    return _ordered(ORDERS[function], left, right)


def _tested(left: Cell, right: Cell, test: Callable[[Value, Value], Value]) -> list[Mask]:
    found: list[Mask] = []
    if left.has(*NUMBERS) and right.has(*NUMBERS):
        found.append(both(left.when(*NUMBERS), right.when(*NUMBERS), test(*_numbers(left, right))))
    for kind in (kind for kind in TIMES if left.has(kind) and right.has(kind)):
        are_times = both(*(both(c.when(kind), negated(missing(c))) for c in (left, right)))
        found.append(both(are_times, test(left.value(kind), right.value(kind))))
    return found


def _equal(left: Cell, right: Cell) -> Mask:
    if left.has(Kind.LIST) and right.has(Kind.LIST):
        current().refuse_use("on lists", "Compare their lengths.")
    if _are_same(left, right):
        is_none = False if current().in_pandas else left.when(Kind.NONE)
        return either(negated(missing(left)), is_none)
    for one, other in ((left, right), (right, left)):
        if isinstance(other.constant, bool) and set(one.cases) == {Kind.BOOL}:
            return truth(one) if other.constant else negated(truth(one))
    found = _tested(left, right, Value.equals)
    if left.has(Kind.TEXT) and right.has(Kind.TEXT):
        are_texts = both(left.when(Kind.TEXT), right.when(Kind.TEXT))
        found.append(both(are_texts, text_of(left).equals(text_of(right))))
    if not current().in_pandas:
        found.append(both(left.when(Kind.NONE), right.when(Kind.NONE)))
    return either(*found)


def _are_same(left: Cell, right: Cell) -> bool:
    return left.all_cases is right.all_cases


def _ordered(test: Callable[[Any, Any], Any], left: Cell, right: Cell) -> Mask:
    trace = current()
    for dtype in (cell.dtype for cell in (left, right) if cell.is_categorical):
        if dtype.categories is None:
            trace.refuse_use("on categories that the batch decides")
        x, y = (place_among(cell, list(dtype.categories)) for cell in (left, right))
        return both(x >= 0, y >= 0, test(x, y))
    if left.has(Kind.TEXT, Kind.LIST) and right.has(Kind.TEXT, Kind.LIST):
        trace.refuse_use("to order texts", "Use `==`, `isin` or `startswith`.")
    families = [(*NUMBERS, Kind.NAN), (Kind.DATE,), (Kind.DURATION,)]
    fits = either(*(both(left.when(*own), right.when(*own)) for own in families))
    gaps = either(left.when(*GAPS), right.when(*GAPS)) if trace.in_pandas else False
    trace.raise_on(negated(either(fits, gaps)), TypeError("values of these types have no order"))
    return either(*_tested(left, right, test))
