"""Operators, and the functions of NumPy and pandas that work on each number alone."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from onnx_parity.convert.tracing.masks import Mask, both, either, negated
from onnx_parity.convert.tracing.objects.base import COMPARING, OPERATORS, Unusable
from onnx_parity.convert.tracing.objects.batches import Listed
from onnx_parity.convert.tracing.objects.broadcasting import elementwise, on_tables
from onnx_parity.convert.tracing.objects.conversions import as_array, cast_slots, lifted, value_cell
from onnx_parity.convert.tracing.objects.grids import Array, Row, Series, Sparse
from onnx_parity.convert.tracing.objects.registry import METHODS, function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.writing import in_place
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import casts, numbers
from onnx_parity.convert.tracing.values import elementwise as formulas
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    OBJECT,
    VARIES,
    Cell,
    Kind,
    chosen,
    constant,
    first_of,
    flag,
    in_column,
    missing,
    number_of,
    truth,
    whole,
)
from onnx_parity.convert.tracing.values.operators import COMPARISONS, compared, operated
from onnx_parity.graph.arithmetic import Intervals, expm1, interpolated, log1p
from onnx_parity.graph.values import BOOL, DOUBLE, INT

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
    return elementwise(functools.partial(operated, ufunc, as_python=is_operator), *things)


def _require_zero_kept(ufunc: Any, things: Sequence[Any]) -> None:
    others = [thing for thing in things if not isinstance(thing, Sparse)]
    is_plain = len(others) == len(things) - 1 and all(isinstance(o, int | float) for o in others)
    if not is_plain or ufunc(*(0.0 if isinstance(t, Sparse) else t for t in things)) != 0:
        current().refuse_use("on a sparse matrix", "Call `toarray()` first.")


for _ufunc in _UFUNCS:
    function(_ufunc)(functools.partial(_operator, _ufunc))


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
        return on_tables(compute, [target, lifted(other)], by_rows=axis in (0, "index"))
    return elementwise(compute, target, other)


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


def _clipped(cell: Cell, low: Cell, high: Cell) -> Cell:
    """To pandas a missing bound is none. To NumPy it makes the result NaN."""
    in_pandas, found = current().in_pandas, cell
    if in_pandas and all(own.constant is not VARIES and own.has(*NUMBERS) for own in (low, high)):
        low, high = (low, high) if low.constant <= high.constant else (high, low)
    for bound, test, keep in ((low, np.less, np.maximum), (high, np.greater, np.minimum)):
        if bound.constant is None:
            continue
        if in_pandas:
            beyond = compared(test, cell, bound)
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
        found = on_tables(_clipped, things, by_rows=axis in (0, "index"), keeps_names=True)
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


def _filled(cell: Cell, value: Cell) -> Cell:
    gaps = missing(cell)
    return cell if gaps is False else in_column(chosen(gaps, value, cell), cell)


@method(PANDAS, "fillna combine_first")
def _fillna(target: Any, value: Any, *, inplace: bool = False) -> Any:
    if isinstance(target, Table) and isinstance(value, dict | pd.Series):
        found = target.each(lambda own: _fillna(own, value[own.name]) if own.name in value else own)
    elif isinstance(target, Table) and isinstance(value, Table):
        found = on_tables(_filled, [target, value], keeps_names=True)
    elif isinstance(target, Table):
        found = target.each(lambda column: _fillna(column, value))
    elif isinstance(value, Series):
        found = target.like(elementwise(_filled, target, value).cell)
    else:
        found = elementwise(_filled, target, value)
    return in_place(target, found, inplace=inplace)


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
        return in_column(chosen(kept, cell, new), cell)

    cond, other = (
        current().call(own, target) if callable(own) and not isinstance(own, Unusable) else own
        for own in (cond, other)
    )
    if isinstance(target, Table):
        by_rows = axis in (0, "index") or isinstance(cond, Series)
        found = on_tables(choose, [target, cond, other], by_rows=by_rows, keeps_names=True)
    else:
        found = elementwise(choose, target, cond, other)
        if isinstance(found, Series):
            found = target.like(found.cell)
    return in_place(target, found, inplace=inplace)


method(PANDAS, "where")(functools.partial(_replacing, True))
method(PANDAS, "mask")(functools.partial(_replacing, False))


def unlabelled(thing: Any) -> Any:
    return as_array(thing) if isinstance(thing, Table | Series | Row) else thing


def _one_of(options: Sequence[tuple[Mask, Cell]]) -> Cell:
    cells = [cell for _, cell in options]
    is_text = [set(c.cases) == {Kind.TEXT} and c.dtype != OBJECT for c in cells]
    if any(is_text) and not any(cell.dtype == OBJECT for cell in cells):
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


@function(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    def test(left: Cell, right: Cell) -> Cell:
        x, y = (number_of(numbers.numeric(cell)).cast(DOUBLE) for cell in (left, right))
        is_near = both(abs(x - y) <= abs(y) * rtol + atol, abs(y) < np.inf)
        return flag(either(is_near, x.equals(y)), BOOL)

    return elementwise(test, unlabelled(a), unlabelled(b))


def _of_float(formula: Any, target: Any) -> Any:
    def compute(cell: Cell) -> Cell:
        value = current().for_each_row(number_of(numbers.numeric(cell)).cast(DOUBLE))
        return Cell.of(Kind.FLOAT, formula(value), DOUBLE)

    return elementwise(compute, target)


@function(scipy.special.boxcox)
def _boxcox(x: Any, lmbda: float) -> Any:
    return _of_float(lambda v: expm1(v.op("Log") * lmbda) / lmbda if lmbda else v.op("Log"), x)


@function(scipy.special.boxcox1p)
def _boxcox1p(x: Any, lmbda: float) -> Any:
    return _of_float(lambda v: expm1(log1p(v) * lmbda) / lmbda if lmbda else log1p(v), x)


@function(scipy.special.inv_boxcox)
def _inv_boxcox(x: Any, lmbda: float) -> Any:
    return _of_float(lambda v: (log1p(v * lmbda) / lmbda if lmbda else v).op("Exp"), x)


@function(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, heights = np.asarray(xp, float), np.asarray(fp, float)

    def curve(value: Any) -> Any:
        inside = value.clipped(knots[0], knots[-1])
        found = interpolated(inside, [knots] * value.width, [heights] * value.width)
        found = found.replaced(value < knots[0], heights[0] if left is None else left)
        return found.replaced(value > knots[-1], heights[-1] if right is None else right)

    return _of_float(curve, unlabelled(x))


def edges_below(cell: Cell, edges: Any, *, counts_equal: bool) -> Any:
    """Return how many of some sorted edges are below the value. NaN is above all."""
    value = current().for_each_row(number_of(numbers.numeric(cell)).cast(DOUBLE))
    edges = np.asarray(edges, float)
    if not (np.diff(edges) >= 0).all():
        current().refuse_use("with edges that do not rise")
    if counts_equal:
        counts = Intervals(value, [edges] * value.width).counts()
    else:
        counts = len(edges) - Intervals(-value, [-edges[::-1]] * value.width).counts()
    return counts.replaced(value.is_nan(), len(edges))


@function(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    counts_equal = side == "right"
    return elementwise(
        lambda c: whole(edges_below(c, a, counts_equal=counts_equal), INT), unlabelled(v)
    )


@function(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    return searchsorted(bins, x, "left" if right else "right")


@method("DataFrame", "astype")
def _table_astype(target: Table, dtype: Any, copy: bool = True) -> Any:
    if not isinstance(dtype, dict | pd.Series):
        return target.each(lambda column: _astype(column, dtype))
    for name in (name for name in dict(dtype) if not target.has(name)):
        raise KeyError(name)
    return target.each(lambda own: _astype(own, dtype[own.name]) if own.name in dtype else own)


@method("Series row value", "astype")
def _astype(target: Any, dtype: Any, copy: bool = True) -> Any:
    return elementwise(lambda cell: casts.astype(cell, dtype), target)


@method("array sparse", "astype")
def array_astype(target: Array, dtype: Any, copy: bool = True) -> Any:
    if not copy and target.dtype == dtype:
        return target
    with current().within(target.rows.mask, is_scalar=False):
        wanted = str if np.dtype(dtype) == np.dtype(str) else dtype
        return target.like(cast_slots(target.slots, wanted, casts.astype))


for _type in (np.float32, np.float64, np.int32, np.int64, np.bool_):
    function(_type)(functools.partial(lambda dtype, x: _astype(unlabelled(x), dtype), _type))


@function(pd.to_numeric)
def _to_numeric(arg: Any, errors: str = "raise") -> Any:
    if errors not in ("raise", "coerce"):
        current().refuse_batch(f"uses `to_numeric` with errors={errors!r}", 'Pass "coerce".')
    return elementwise(lambda cell: casts.to_numeric(cell, coerces=errors == "coerce"), arg)
