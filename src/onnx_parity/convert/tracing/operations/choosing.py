"""Picks one of several values for each row: `clip`, `fillna`, `where` and `select`."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.objects.base import Unusable
from onnx_parity.convert.tracing.objects.broadcasting import elementwise, on_tables
from onnx_parity.convert.tracing.objects.conversions import as_array, lifted
from onnx_parity.convert.tracing.objects.grids import Row, Series, Sparse
from onnx_parity.convert.tracing.objects.registry import METHODS, function, method
from onnx_parity.convert.tracing.objects.tables import ROWS, Table
from onnx_parity.convert.tracing.operations.arithmetic import PANDAS, unlabelled
from onnx_parity.convert.tracing.operations.writing import in_place
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import casts, numbers
from onnx_parity.convert.tracing.values import elementwise as formulas
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    OBJECT,
    TIMES,
    VARIES,
    Cell,
    Kind,
    chosen,
    first_of,
    in_column,
    missing,
    number_of,
    only,
    truth,
)
from onnx_parity.convert.tracing.values.operators import as_time, compared, operated


def _clipped(cell: Cell, low: Cell, high: Cell) -> Cell:
    """To pandas a missing bound is none. To NumPy it makes the result NaN."""
    in_pandas, found = current().in_pandas, cell
    if cell.is_categorical:
        current().refuse_use("on categories", "Clip their `.cat.codes`.")
    if in_pandas and all(own.constant is not VARIES and own.has(*NUMBERS) for own in (low, high)):
        low, high = (low, high) if low.constant <= high.constant else (high, low)
    for bound, test, keep in ((low, np.less, np.maximum), (high, np.greater, np.minimum)):
        if bound.constant is None:
            continue
        if in_pandas:
            # pandas compares a column of bounds with the values as they came.
            beyond = compared(test, cell if bound.constant is VARIES else found, bound)
            found = in_column(chosen(beyond, bound, found), cell)
        else:
            found = operated(keep, found, bound)
    return found


@method(PANDAS, "clip")
def _clip(
    target: Any, lower: Any = None, upper: Any = None, axis: Any = None, *, inplace: bool = False
) -> Any:
    if isinstance(target, Table):
        things = [target, lifted(lower), lifted(upper)]
        if any(isinstance(own, pd.Series) and set(target.names) - set(own.index) for own in things):
            current().refuse_use("with bounds for only some columns", "Select those columns first.")
        found = on_tables(_clipped, things, by_rows=axis in ROWS, keeps_names=True)
    else:
        found = elementwise(_clipped, target, lower, upper)
        found.name = target.name
    return in_place(target, found, inplace=inplace)


@method("array value", "clip")
@function(np.clip)
def _numpy_clip(target: Any, a_min: Any = None, a_max: Any = None, **named: Any) -> Any:
    out, bounds = named.pop("out", None), (named.pop("min", a_min), named.pop("max", a_max))
    if named:
        raise TypeError(f"it has the argument {next(iter(named))}")
    if isinstance(target, Table | Series | Row):
        return _clip(target, *bounds)
    found = elementwise(_clipped, target, *bounds)
    return found if out is None else out.special("+=", found)


def _put(mask: Mask, new: Cell, cell: Cell) -> Cell:
    """Return a column that has a new value in some rows."""
    new = as_time(new, cell)
    is_objects = isinstance(new.constant, str) and cell.has(*TIMES)
    return in_column(chosen(mask, new, cell), cell.typed(OBJECT) if is_objects else cell)


def _filled(cell: Cell, value: Cell) -> Cell:
    if (gaps := missing(cell)) is False:
        return cell
    if cell.has(Kind.NONE) and not cell.is_python:
        cell = only(cell, *(kind for kind in Kind if kind is not Kind.NONE))
    return _put(gaps, value, cell)


@method(PANDAS, "fillna")
def _fillna(target: Any, value: Any, *, inplace: bool = False) -> Any:
    if isinstance(target, Table) and isinstance(value, dict | pd.Series):
        found = target.each(lambda own: _fillna(own, value[own.name]) if own.name in value else own)
    elif isinstance(target, Table) and isinstance(value, Table):
        found = on_tables(_filled, [target, value], keeps_names=True)
    elif isinstance(target, Table):
        found = target.each(lambda column: _fillna(column, value))
        found.dummies = [
            replace(new, fill=value) if old.fill is np.nan and np.isscalar(value) else new
            for old, new in zip(target.dummies, found.dummies, strict=True)
        ]
    elif isinstance(value, Series):
        found = target.like(elementwise(_filled, target, value).cell)
    else:
        found = elementwise(_filled, target, value)
    return in_place(target, found, inplace=inplace)


@method(PANDAS, "combine_first")
def _combine_first(target: Any, other: Any) -> Any:
    has_more = isinstance(other, Table) and not other.closed().names.equals(target.names)
    if has_more or not (target.rows.mask is True or target.rows.are(other.rows)):
        current().refuse_use("on other rows or columns", "Use `fillna`.")
    return _fillna(target, other)


def _replacing(
    is_kept: bool,
    target: Any,
    cond: Any,
    other: Any = np.nan,
    *,
    inplace: bool = False,
    axis: Any = None,
) -> Any:
    def choose(cell: Cell, test: Cell, new: Cell) -> Cell:
        kept = both(truth(test) if is_kept else negated(truth(test)), negated(missing(test)))
        return _put(negated(kept), new, cell)

    cond, other = (
        current().call(own, target) if callable(own) and not isinstance(own, Unusable) else own
        for own in (cond, other)
    )
    if isinstance(target, Table):
        by_rows = axis in ROWS or isinstance(cond, Series)
        found = on_tables(choose, [target, cond, other], by_rows=by_rows, keeps_names=True)
    else:
        found = elementwise(choose, target, cond, other)
        if isinstance(found, Series):
            found = target.like(found.cell)
    return in_place(target, found, inplace=inplace)


method(PANDAS, "where")(functools.partial(_replacing, True))
method(PANDAS, "mask")(functools.partial(_replacing, False))


@method("Series", "case_when")
def _case_when(column: Series, caselist: Any) -> Any:
    found = column
    for pair in reversed(caselist):
        test, new = (current().call(own, column) if callable(own) else own for own in pair)
        found = _replacing(False, found, test, new)
    return found


@method("DataFrame", "update")
def _update(table: Table, other: Table) -> None:
    def updated(column: Series) -> Any:
        if column.name not in other.closed().names:
            return column
        return _replacing(
            False, column, other[column.name].attribute("notna")(), other[column.name]
        )

    in_place(table, table.each(updated), inplace=True)


def _one_of(options: Sequence[tuple[Mask, Cell]]) -> Cell:
    cells = [cell for _, cell in options]
    is_text = [set(c.cases) == {Kind.TEXT} and c.dtype != OBJECT for c in cells]
    if any(is_text) and not any(cell.dtype == OBJECT or cell.has(Kind.NONE) for cell in cells):
        texts = [(mask, casts.to_text(cell)) for mask, cell in options]
        if all(isinstance(cell.constant, str) for _, cell in texts):
            return first_of(texts).typed(np.array([cell.constant for _, cell in texts]).dtype)
        return first_of(texts).typed(np.dtype(str))
    dtype = numbers.common_type(cells)
    return first_of([(mask, casts.in_array(cell, dtype)) for mask, cell in options]).typed(dtype)


@function(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return METHODS["array", "nonzero"].run(as_array(condition))

    def choose(test: Cell, if_true: Cell, if_false: Cell) -> Cell:
        return _one_of([(truth(test), if_true), (True, if_false)])

    return elementwise(choose, *map(unlabelled, (condition, *choices)))


@function(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    def choose(*cells: Cell) -> Cell:
        masks = [*map(truth, cells[: len(condlist)]), True]
        return _one_of(list(zip(masks, cells[len(condlist) :], strict=True)))

    return elementwise(choose, *map(unlabelled, (*condlist, *choicelist, default)))


@function(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    def finite(cell: Cell) -> Cell:
        if cell.dtype == OBJECT or isinstance(x, Sparse):
            current().refuse_use("on objects or a sparse matrix", "Call `astype(float)` first.")
        if not cell.has(Kind.FLOAT) and not cell.widened:
            return cell
        number = numbers.numeric(cell)
        found = formulas.EXACT[np.nan_to_num](number_of(number), nan, posinf, neginf)
        return Cell.of(next(iter(number.cases)), found, cell.dtype, widened=cell.widened)

    found = elementwise(finite, unlabelled(x))
    return found if copy else x.special("+=", found)
