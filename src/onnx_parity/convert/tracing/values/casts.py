"""Turns cells into other types: `astype`, `float`, `int`, `str`, `format` and `to_numeric`."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.parsing import numbers as parsing
from onnx_parity.convert.text.methods import METHODS, sliced
from onnx_parity.convert.tracing.masks import both, either, negated, picked
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import numbers, times
from onnx_parity.convert.tracing.values.cells import (
    GAPS,
    LARGEST_EXACT,
    NUMBERS,
    OBJECT,
    TIMES,
    VARIES,
    WORDS,
    Cell,
    Kind,
    as_number,
    as_python,
    as_text_column,
    chosen,
    constant,
    first_of,
    flag,
    missing,
    number_of,
    numpy_dtype,
    only,
    stop_on_na,
    text_dtype,
    text_of,
    truth,
)
from onnx_parity.convert.tracing.values.lookups import in_series, place_among
from onnx_parity.convert.tracing.values.texts import concatenated, on_text, parsed, text_cell
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, TEXT, Value
from onnx_parity.graph.zeros import with_signed_zeros

_DECIMALS = 6  # of a float that is written as text
_SPEC = re.compile(r"(?:0(?P<width>\d+))?(?:d?|\.(?P<decimals>\d)(?P<style>[f%]))")


def _refuse_others(cell: Cell, *kinds: Kind) -> None:
    for kind in (kind for kind in cell.cases if kind in kinds):
        current().refuse_use(f"on {WORDS[kind]}")


def _with_read_texts(cell: Cell, read: Any, kind: Kind, *, coerces: bool = False) -> Cell:
    if not cell.has(Kind.TEXT):
        return cell
    value, is_invalid = parsed(cell, read, "a number")
    if not coerces:
        current().raise_on(is_invalid, ValueError("a text is not a number"))
    return chosen(cell.when(Kind.TEXT), Cell.of(kind, value), cell)


def to_float(cell: Cell) -> Cell:
    """As `float`. In a column, None becomes NaN."""
    trace = current()
    _refuse_others(cell, Kind.LIST, *TIMES)
    if trace.is_scalar:
        trace.raise_on(cell.when(Kind.NONE), TypeError("None is not a number"))
    number = number_of(_with_read_texts(cell, parsing.python_float, Kind.FLOAT))
    return Cell.of(Kind.FLOAT, number.cast(DOUBLE))


def to_int(cell: Cell) -> Cell:
    """As `int`."""
    _refuse_others(cell, Kind.LIST, *TIMES)
    current().raise_on(cell.when(Kind.NONE), TypeError("None is not a number"))
    return numbers.python_int(as_number(_with_read_texts(cell, parsing.python_int, Kind.INT)))


def to_numeric(cell: Cell, *, coerces: bool) -> Cell:
    _refuse_others(cell, Kind.LIST, *TIMES)
    if cell.when(*NUMBERS) is True and not cell.is_python:
        return cell.typed(numpy_dtype(cell.dtype) if cell.is_categorical else cell.dtype)
    number = number_of(_with_read_texts(cell, parsing.to_numeric, Kind.FLOAT, coerces=coerces))
    return Cell.of(Kind.FLOAT, number.cast(DOUBLE), DOUBLE, widened=True)


def _digits(value: Value) -> Value:
    return value.cast(INT).cast(TEXT)


def _fixed(x: Value, decimals: int) -> Cell:
    """As `f"{x:.2f}"`."""
    x = with_signed_zeros(x, current().memory.setdefault("zeros", {}))
    scaled = abs(numbers.scaled_to_whole(x, decimals))
    is_special = negated(abs(x) < np.inf)
    is_large = both(negated(is_special), scaled >= LARGEST_EXACT)
    digits = _digits(picked(either(is_special, is_large), scaled.constant([[0]]), scaled))
    text = text_cell(current().limited(digits, is_large, "a number is too large to be written"))
    if decimals:
        text = on_text(text, METHODS["zfill"], decimals + 1)
        ends = on_text(text, sliced, None, -decimals), on_text(text, sliced, -decimals, None)
        text = concatenated(ends[0], constant("."), ends[1])
    text = chosen(is_special, chosen(x.is_nan(), constant("nan"), constant("inf")), text)
    return concatenated(chosen(either(x < 0, both(x.equals(0), 1 / x < 0)), *_signs()), text)


def _signs() -> tuple[Cell, Cell]:
    return constant("-"), constant("")


def stop_where_filled(cell: Cell) -> None:
    """pandas holds integers with a gap as floats, and writes them so once the gap is filled."""
    trace = current()
    if cell.has(Kind.INT) and cell.widened and trace.filled:
        used = trace.graph.used_by([cell.value(Kind.INT).name])
        gaps = either(*(own for name, own in trace.filled.items() if name in used))
        trace.limit(gaps, "a filled gap among integers becomes text, without `astype(int)`")


def _number_as_text(cell: Cell, kind: Kind) -> Cell:
    trace, x, when = current(), cell.value(kind), cell.when(kind)
    if x.dtype == INT:
        return text_cell(x.cast(TEXT))
    if kind is Kind.INT:
        stop_where_filled(cell)
        is_whole = both(x.op("Floor").equals(x), abs(x) <= LARGEST_EXACT)
        digits = _digits(picked(is_whole, x, x.constant([[0]])))
        reason = "an integer that becomes text is missing, a fraction or beyond 2^53"
        return text_cell(trace.limited(digits, both(when, negated(is_whole)), reason))
    if cell.widened or x.dtype == FLOAT:
        trace.refuse_use(
            "on float32, or on numbers that may be integers or floats",
            "Call `astype(int)` or `astype(float)` first.",
        )
    is_short = (numbers.scaled_to_whole(x, _DECIMALS) / 10.0**_DECIMALS).equals(x)
    is_plain = both(is_short, either(x.equals(0), abs(x) >= 1e-4), abs(x) < 1e9)
    is_unknown = both(when, negated(is_plain), abs(x) < np.inf)
    text = on_text(
        _fixed(picked(is_unknown, x.constant([[0]]), x), _DECIMALS), METHODS["rstrip"], "0"
    )
    text = chosen(
        truth(on_text(text, METHODS["endswith"], ".")), concatenated(text, constant("0")), text
    )
    reason = f"a float that becomes text has more than {_DECIMALS} decimals, or an exponent"
    return text_cell(trace.limited(text_of(text), is_unknown, reason))


def to_text(cell: Cell) -> Cell:
    """As `str`."""
    if cell.constant is not VARIES:
        return constant(str(cell.constant))
    if cell.has(*TIMES):  # pandas leaves the time out if no row of the batch has one
        current().refuse_use("on dates", "Use `strftime`.")
    _refuse_others(cell, Kind.LIST)
    stop_on_na(cell)
    options = []
    for kind, case in cell.cases.items():
        if kind in GAPS:
            text = constant("<NA>" if cell.is_nullable else str(kind.value))
        elif kind is Kind.BOOL:
            text = chosen(case.value, constant("True"), constant("False"))
        else:
            text = text_cell(case.value) if kind is Kind.TEXT else _number_as_text(cell, kind)
        options.append((case.when, text))
    return first_of(options)


def formatted(cell: Cell, spec: str) -> Cell:
    """As `format`."""
    if cell.has(Kind.DATE) and spec:
        return times.written(cell, spec)
    if not spec:
        return to_text(as_python(cell))
    if not (found := _SPEC.fullmatch(spec)):
        current().refuse_use(f"with the format {spec!r}", "`02d`, `.2f` and `.1%` work.")
    number = numbers.numeric(cell)
    if found["style"]:
        x = number_of(number).cast(DOUBLE)
        text = _fixed(x * 100 if found["style"] == "%" else x, int(found["decimals"]))
        text = concatenated(text, constant("%")) if found["style"] == "%" else text
    elif number.has(Kind.INT):
        text = to_text(replace(number, widened=False) if spec.endswith("d") else number)
    else:
        current().refuse_use(f"with the format {spec!r} on floats")
    return on_text(text, METHODS["zfill"], int(found["width"])) if found["width"] else text


def _to_integers(cell: Cell, dtype: np.dtype[Any]) -> Cell:
    if cell.has(*TIMES):
        return times.counted(cell, dtype)
    trace, limits = current(), np.iinfo(dtype)
    value = number_of(to_int(cell))
    if not cell.has(Kind.FLOAT, Kind.TEXT) and not cell.widened and dtype == INT:
        return Cell.of(Kind.INT, value, dtype)
    wide = value.cast(DOUBLE)
    is_outside = either(wide < float(limits.min), wide >= float(limits.max + 1))
    return Cell.of(Kind.INT, trace.limited(value, is_outside, f"a value overflows {dtype}"), dtype)


def _to_texts(cell: Cell, wanted: Any, dtype: Any) -> Cell:
    """Releases of pandas differ in what a gap becomes."""
    ask, gaps = in_series(cell, lambda column: column.astype(wanted)), missing(cell)
    found = cell
    if set(cell.cases) - {Kind.TEXT, *GAPS}:
        found = to_text(only(cell, *(kind for kind in Kind if kind not in GAPS)))
    found = text_cell(text_of(found))
    if gaps is not False:
        found = chosen(gaps, constant(ask([np.nan])[0]), found)
    if cell.has(Kind.NONE):
        found = chosen(cell.when(Kind.NONE), constant(ask([None])[0]), found)
    return as_text_column(found, dtype)


def categorical(cell: Cell, dtype: Any) -> Cell:
    if dtype.categories is None:
        return cell if cell.is_categorical else cell.typed(dtype)
    is_known = place_among(cell, list(dtype.categories)) >= 0
    return chosen(is_known, cell, constant(np.nan)).typed(dtype)


def astype(cell: Cell, wanted: Any) -> Cell:
    trace = current()
    if wanted is str and not trace.in_pandas:
        return to_text(cell).typed(np.dtype(str))
    dtype = text_dtype() if wanted is str else pd.api.types.pandas_dtype(wanted)
    if wanted is str or isinstance(dtype, pd.StringDtype) or dtype.kind == "U":
        return _to_texts(cell, wanted, dtype if dtype.kind != "U" else text_dtype())
    if isinstance(dtype, pd.CategoricalDtype):
        return categorical(cell, dtype)
    if dtype == OBJECT:
        return as_python(cell).typed(OBJECT)
    if dtype.kind == "M":
        return times.in_unit(cell, dtype)
    if dtype.kind == "b":
        if cell.is_nullable or dtype != BOOL:
            trace.limit(missing(cell), "a boolean is missing")
        return flag(truth(cell), dtype)
    if dtype.kind in "iu" and not isinstance(dtype, np.dtype):
        filled = chosen(missing(cell), constant(0), cell)
        value = number_of(_to_integers(filled, dtype.numpy_dtype)).cast(DOUBLE)
        value = picked(missing(cell), trace.constant(np.nan, DOUBLE), value)
        return Cell.of(Kind.INT, value, dtype, widened=True)
    if dtype.kind in "iu":
        return _to_integers(cell, dtype)
    if numpy_dtype(dtype) not in (FLOAT, DOUBLE):
        trace.refuse_use(f"to {dtype}")
    return Cell.of(Kind.FLOAT, number_of(to_float(cell)).cast(numpy_dtype(dtype)), dtype)


def in_array(cell: Cell, dtype: Any) -> Cell:
    """Return a cell as an array of that type holds it."""
    if dtype == OBJECT:
        return as_python(cell).typed(OBJECT)
    if dtype.kind in "iu" and cell.when(Kind.BOOL, Kind.INT) is True:
        return Cell.of(Kind.INT, number_of(cell), dtype, widened=cell.widened)
    if dtype.kind == "f" and cell.when(*NUMBERS, *GAPS) is True:
        return Cell.of(Kind.FLOAT, number_of(cell).cast(FLOAT if dtype == FLOAT else DOUBLE), dtype)
    if dtype.kind == "U":
        return to_text(cell).typed(dtype)
    return cell.typed(dtype) if dtype.kind in "mM" else astype(cell, dtype)
