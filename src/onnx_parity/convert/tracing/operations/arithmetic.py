"""Operators, and the functions of NumPy and pandas that work on each number alone."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import Mask, both, either, negated
from onnx_parity.convert.tracing.objects.base import COMPARING, OPERATORS, Unusable
from onnx_parity.convert.tracing.objects.batches import Listed
from onnx_parity.convert.tracing.objects.broadcasting import elementwise, on_tables
from onnx_parity.convert.tracing.objects.conversions import as_array, lifted, value_cell
from onnx_parity.convert.tracing.objects.grids import Array, Row, Series, Sparse
from onnx_parity.convert.tracing.objects.registry import FUNCTIONS, METHODS, function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar
from onnx_parity.convert.tracing.objects.tables import ROWS, Table
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import elementwise as formulas
from onnx_parity.convert.tracing.values import numbers, times
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    OBJECT,
    Cell,
    chosen,
    constant,
    flag,
    in_column,
    missing,
    number_of,
)
from onnx_parity.convert.tracing.values.operators import COMPARISONS, compared, operated
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT

ALL = "DataFrame Series row array"
PANDAS = "DataFrame Series row"
_UFUNCS = [
    *(own for own in formulas.FUNCTIONS if isinstance(own, np.ufunc)),
    *COMPARISONS,
    *numbers.LOGICAL,
    *numbers.BITWISE,
]


@method("operator", "apply")
def _operator(ufunc: Any, *operands: Any) -> Any:
    trace, things = current(), [lifted(operand) for operand in operands]
    for summary in (thing for thing in things if isinstance(thing, Unusable)):
        return summary.operated(trace.operation, ufunc, *things)
    if ufunc is np.matmul:
        return METHODS["array", "dot"].run(*things)
    if ufunc in (np.add, np.subtract) and isinstance(offset := things[-1], pd.offsets.BaseOffset):
        if not isinstance(offset, pd.offsets.Tick):
            sign = 1 if ufunc is np.add else -1
            return elementwise(lambda cell: times.shifted(cell, offset, sign), things[0])
        things[-1] = pd.Timedelta(offset)
    if ufunc not in _UFUNCS:
        trace.refuse_use("on values of the rows")
    if any(isinstance(thing, Sparse) for thing in things):
        _require_zero_kept(ufunc, things)
    is_operator = not trace.operation.isidentifier() or trace.operation == "abs"
    if is_operator and not any(
        isinstance(t, Table | Series | Row | Array | np.ndarray) for t in things
    ):
        if any(isinstance(thing, Listed | tuple) for thing in things):
            trace.refuse_use("on lists", "Turn them into arrays first.")
        things = [
            Scalar(value_cell(thing)) if isinstance(thing, list) else thing for thing in things
        ]
    found = elementwise(functools.partial(operated, ufunc, as_python=is_operator), *things)
    return _in_joint_order(found, things)


def _in_joint_order(found: Any, things: Sequence[Any]) -> Any:
    """pandas sorts the labels of two Series that have them in different orders."""
    rows = (own for own in things if isinstance(own, Row | pd.Series))
    labels = [own.labels if isinstance(own, Row) else own.index for own in rows]
    if isinstance(found, Row) and not labels[0].equals(labels[-1]):
        return found[list(labels[0].union(labels[-1]))]
    return found


def _require_zero_kept(ufunc: Any, things: Sequence[Any]) -> None:
    others = [thing for thing in things if not isinstance(thing, Sparse)]
    is_plain = len(others) == len(things) - 1 and all(isinstance(o, int | float) for o in others)
    is_plain = is_plain and 0 not in others  # which would leave stored zeros
    if not is_plain or ufunc(*(0.0 if isinstance(t, Sparse) else t for t in things)) != 0:
        current().refuse_use("on a sparse matrix", "Call `toarray()` first.")


def _ufunc_call(ufunc: Any, *operands: Any, out: Any = None, where: Any = True) -> Any:
    if where is not True and out is None:
        current().refuse_use("with `where` and without `out`")
    found = _operator(ufunc, *operands)
    if out is None:
        return found
    found = found if where is True else FUNCTIONS[np.where].run(where, found, out)
    return out.special("+=", found)


for _ufunc in _UFUNCS:
    function(_ufunc)(functools.partial(_ufunc_call, _ufunc))


def _flexible(
    ufunc: Any,
    is_reflected: bool,
    target: Any,
    other: Any,
    axis: Any = "columns",
    *,
    fill_value: Any = None,
) -> Any:
    def compute(left: Cell, right: Cell) -> Cell:
        if fill_value is not None:
            gaps, fill = (missing(left), missing(right)), constant(fill_value)
            left = in_column(chosen(both(gaps[0], negated(gaps[1])), fill, left), left)
            right = in_column(chosen(both(gaps[1], negated(gaps[0])), fill, right), right)
        return operated(ufunc, *((right, left) if is_reflected else (left, right)), as_python=True)

    if isinstance(target, Table):
        return on_tables(compute, [target, lifted(other)], by_rows=axis in ROWS)
    return _in_joint_order(elementwise(compute, target, other), [target, other])


_ALIASES = {"sub": "sub subtract", "mul": "mul multiply", "truediv": "truediv div divide"}
for _name, (_, _ufunc) in (OPERATORS | COMPARING).items():
    if _name not in ("and", "or", "xor", "matmul"):
        method(PANDAS, _ALIASES.get(_name, _name))(functools.partial(_flexible, _ufunc, False))
    if _name in ("add", "sub", "mul", "truediv", "pow"):
        method(PANDAS, f"r{_name}")(functools.partial(_flexible, _ufunc, True))
method(PANDAS, "abs")(functools.partial(_operator, np.abs))


@method(f"{ALL} value", "round")
@function(np.round, np.around)
def _round(target: Any, decimals: Any = 0) -> Any:
    def rounded(cell: Cell, digits: int) -> Cell:
        is_left = current().in_pandas and (cell.dtype == OBJECT or not cell.has(*NUMBERS))
        if is_left and cell.has(*NUMBERS):
            current().refuse_use("on a column of objects", "Call `astype(float)` first.")
        return cell if is_left else numbers.rounded(cell, digits)

    if isinstance(decimals, dict):
        each = (
            rounded(c.cell, decimals[n]) if n in decimals else c.cell for n, c in target.items()
        )
        return target.like(each)
    return elementwise(lambda cell: rounded(cell, decimals), target)


@method("Series row", "between")
def _between(target: Any, left: Any, right: Any, inclusive: str = "both") -> Any:
    above = np.greater_equal if inclusive in ("both", "left") else np.greater
    below = np.less_equal if inclusive in ("both", "right") else np.less

    def test(cell: Cell, low: Cell, high: Cell) -> Cell:
        return flag(both(compared(above, cell, low), compared(below, cell, high)), BOOL)

    return elementwise(test, target, left, right)


@method(PANDAS, "isna isnull")
@function(pd.isna)
def _isna(target: Any) -> Any:
    return elementwise(lambda cell: _answer(missing(cell)), target)


@method(PANDAS, "notna notnull")
@function(pd.notna)
def _notna(target: Any) -> Any:
    return elementwise(lambda cell: _answer(negated(missing(cell))), target)


def _answer(mask: Mask) -> Cell:
    return flag(mask, None if current().is_scalar else BOOL)


def unlabelled(thing: Any) -> Any:
    return as_array(thing) if isinstance(thing, Table | Series | Row) else thing


@function(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    def test(left: Cell, right: Cell) -> Cell:
        cells = [numbers.numeric(cell) for cell in (left, right)]
        dtype = FLOAT if numbers.common_type(cells) == FLOAT else DOUBLE
        x, y = (number_of(cell).cast(dtype) for cell in cells)
        is_near = both(abs(x - y) <= abs(y) * rtol + atol, abs(y) < np.inf)
        return flag(either(is_near, x.equals(y)), BOOL)

    return elementwise(test, unlabelled(a), unlabelled(b))
