"""Sums, extremes and other statistics. They are computed across a row, and never down a column."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from onnx_parity.convert.tracing.masks import both, either, negated
from onnx_parity.convert.tracing.objects.base import StandIn
from onnx_parity.convert.tracing.objects.batches import (
    AnyRow,
    Count,
    Extreme,
    PerColumn,
    of_batch,
)
from onnx_parity.convert.tracing.objects.broadcasting import elementwise
from onnx_parity.convert.tracing.objects.conversions import as_array, lifted, unified
from onnx_parity.convert.tracing.objects.grids import (
    Array,
    Row,
    Rows,
    Series,
    Slots,
    Sparse,
    cell_in,
    full_width,
    runs_of,
    slots_of,
    source_of,
    unpacked,
)
from onnx_parity.convert.tracing.objects.registry import METHODS, function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar, scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import numbers, statistics
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    Cell,
    Kind,
    flag,
    inferred,
    missing,
    number_of,
    truth,
    whole,
)
from onnx_parity.convert.tracing.values.lookups import from_table
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, Value, joined

_KEEPS_INTEGERS = ("sum", "prod", "min", "max")


def side_by_side(slots: Slots) -> tuple[Value, bool, bool]:
    """Return numbers as one tensor, whether all are integers, and whether that may change."""
    runs = [(numbers.numeric(cell), width) for cell, width in runs_of(slots.flat)]
    cells = [cell for cell, _ in runs]
    if any(number_of(cell).dtype == INT for cell in cells):
        current().refuse_use("on integers beyond 2^53", "Call `astype(float)` first.")
    dtype = FLOAT if numbers.common_type(cells) == FLOAT else DOUBLE
    values = joined([full_width(number_of(cell).cast(dtype), width) for cell, width in runs])
    return values, not any(c.has(Kind.FLOAT) for c in cells), any(c.widened for c in cells)


def _across(name: str, slots: Slots, *, skips: bool, **options: Any) -> Cell:
    if name in ("any", "all"):
        cells = [cell_in(slot) for slot in slots.flat]
        gaps = [missing(cell) if skips else False for cell in cells]
        if name == "any":
            return flag(
                either(*(both(truth(c), negated(g)) for c, g in zip(cells, gaps, strict=True))),
                BOOL,
            )
        return flag(both(*(either(truth(c), g) for c, g in zip(cells, gaps, strict=True))), BOOL)
    if name == "count":
        slots, name = slots_of(flag(negated(missing(cell_in(s))), BOOL) for s in slots.flat), "sum"
    values, are_integers, widened = side_by_side(slots)
    found = statistics.ACROSS[name](values, skips, **options)
    if name.startswith("arg"):
        return whole(found, INT)
    if name in ("min", "max") and all(source_of(slot).dtype == BOOL for slot in slots.flat):
        return flag(found > 0, BOOL)
    if are_integers and name in _KEEPS_INTEGERS:
        return Cell.of(Kind.INT, found, INT, widened=widened)
    return Cell.of(Kind.FLOAT, found, found.dtype)


def _down(name: str, slots: Slots, rows: Rows, *, skips: bool) -> Any:
    """Some statistics tell only whether any row meets a condition."""
    cells = (
        [cell_in(slot) for slot in slots.flat]
        if name in ("any", "all", "sum", "min", "max")
        else []
    )
    if name in ("any", "all"):
        meets = truth(_across(name, slots, skips=skips))
        return AnyRow(
            both(rows.mask, meets if name == "any" else negated(meets)), is_negated=name == "all"
        )
    if name == "sum" and all(set(cell.cases) == {Kind.BOOL} for cell in cells):
        return Count(both(rows.mask, either(*map(truth, cells))))
    if name in ("min", "max") and all(cell.has(*NUMBERS) for cell in cells):
        return Extreme(cells, rows, is_largest=name == "max")
    return of_batch()


def _of_array(
    name: str, skips: bool, a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any
) -> Any:
    a = lifted(a)
    if isinstance(a, Scalar) and a.cell.has(Kind.LIST):
        return scalar(statistics.of_items(name, a.cell))
    if (
        isinstance(a, Table | Series | Row)
        and not skips
        and name != "median"
        and not options.get("weights")
    ):
        options = {"ddof": 0, **options} if name in ("std", "var") else options
        return _of_pandas(name, a, axis, **options)
    array = as_array(a)
    slots = array.slots
    if array.axis is not None and (axis is None or axis % slots.ndim == array.axis):
        return (
            _down(name, slots, array.rows, skips=skips)
            if axis is None or slots.ndim == 1
            else of_batch()
        )
    last = slots.reshape(-1) if axis is None else np.moveaxis(slots, axis, -1)
    with current().within(array.rows.mask, is_scalar=False):
        cells = [
            _across(name, own, skips=skips, **options) for own in last.reshape(-1, last.shape[-1])
        ]
    found = slots_of(cells, last.shape[:-1])
    if keepdims or isinstance(array, Sparse):
        shape = [
            1 if axis is None or n == axis % slots.ndim else size
            for n, size in enumerate(slots.shape)
        ]
        return Array(found.reshape(shape), array.axis, array.rows)
    if not found.ndim:
        return scalar(cells[0])
    return Array(found, array.axis and array.axis - (axis % slots.ndim < array.axis), array.rows)


def _of_pandas(
    name: str,
    target: Any,
    axis: Any = 0,
    *,
    skipna: bool = True,
    numeric_only: bool = False,
    **options: Any,
) -> Any:
    options = {"ddof": 1, **options} if name in ("std", "var") else options
    if isinstance(target, Table):
        target = target.closed()
        target = (
            METHODS["DataFrame", "select_dtypes"].run(target, ["number", "bool"])
            if numeric_only
            else target
        )
        slots = slots_of(target.slots)
        if axis is None:
            return _down(name, slots, target.rows, skips=skipna)
        if axis in (0, "index"):
            return PerColumn({n: _of_pandas(name, own, skipna=skipna) for n, own in target.items()})
    elif isinstance(target, Series) and not target.rows.is_single:
        return _down(name, target.slots, target.rows, skips=skipna)
    else:
        slots = target.slots
    with current().within(target.rows.mask, is_scalar=False, in_pandas=True):
        cell = _across(name.replace("idx", "arg"), slots, skips=skipna, **options)
        if name.startswith("idx"):
            labels = target.names if isinstance(target, Table) else target.labels
            cell = inferred(from_table(number_of(cell).cast(INT), list(labels)))
    return Series(cell, target.rows) if isinstance(target, Table) else scalar(cell)


_NAMES = ("sum", "mean", "min", "max", "prod", "std", "var", "any", "all", "argmax", "argmin")
for _name in (*_NAMES, "median"):
    function(getattr(np, _name))(functools.partial(_of_array, _name, False))
    if hasattr(np, f"nan{_name}"):
        function(getattr(np, f"nan{_name}"))(functools.partial(_of_array, _name, True))
for _name in _NAMES:
    method("array sparse" if _name in ("sum", "mean") else "array", _name)(
        functools.partial(_of_array, _name, False)
    )
for _name in (*_NAMES, "median", "count", "idxmax", "idxmin"):
    method("DataFrame Series row", _name)(functools.partial(_of_pandas, _name))
function(np.amax)(functools.partial(_of_array, "max", False))
function(np.amin)(functools.partial(_of_array, "min", False))


@method(
    "Series DataFrame",
    "describe value_counts nunique quantile mode skew kurt corr head tail info memory_usage "
    "to_string",
)
@function(np.percentile, np.quantile, np.nanpercentile, np.nanquantile, np.bincount, np.histogram)
def _summary(*_: Any, **__: Any) -> Any:
    return of_batch()


@function(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None) -> Any:
    return _of_array(
        "sum", False, elementwise(lambda cell: flag(truth(cell), BOOL), as_array(a)), axis
    )


@function(np.ptp)
def _ptp(a: Any, axis: Any = None) -> Any:
    return _of_array("max", False, as_array(a), axis) - _of_array("min", False, as_array(a), axis)


@function(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    array = as_array(a)
    if weights is None:
        return _of_array("mean", False, array, axis)
    if isinstance(weights, StandIn):
        return _of_array("sum", False, array * weights, axis) / _of_array(
            "sum", False, weights, axis
        )
    shape = [-1 if n == (axis or 0) % array.slots.ndim else 1 for n in range(array.slots.ndim)]
    own = np.asarray(weights, float).reshape(shape)
    return _of_array("sum", False, array * own, axis) / own.sum()


@function(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    array = as_array(x)
    if ord in (None, 2) and (axis is not None or array.slots.ndim == 1):
        return _of_array("sum", False, array * array, axis, keepdims=keepdims) ** 0.5
    name = {1: "sum", np.inf: "max"}[ord]
    return _of_array(name, False, abs(array), axis, keepdims=keepdims)


def _along(
    change: Callable[[Value], Value], a: Any, axis: Any = -1, *, gives_places: bool = False
) -> Any:
    array = as_array(a)
    if array.axis is not None and (axis is None or axis % array.slots.ndim == array.axis):
        return of_batch()
    last, found = np.moveaxis(array.slots, axis or 0, -1), []
    with current().within(array.rows.mask, is_scalar=False):
        for own in last.reshape(-1, last.shape[-1]):
            value = change(side_by_side(own)[0])
            cell = whole(value, INT) if gives_places else Cell.of(Kind.FLOAT, value, value.dtype)
            found.append(unpacked(cell, len(own)))
    return array.like(unified(np.moveaxis(np.stack(found).reshape(last.shape), -1, axis or 0)))


@function(np.sort)
def _sort(a: Any, axis: Any = -1) -> Any:
    return _along(lambda x: statistics.ordered(x)[0], a, axis)


@function(np.argsort)
@method("array", "argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    return _along(lambda x: statistics.ordered(x)[1], a, axis, gives_places=True)


@function(np.cumsum)
@method("array", "cumsum")
def _cumsum(a: Any, axis: Any = None) -> Any:
    return _along(lambda x: x.op("CumSum", x.constant(1, INT)), a, axis)


@function(scipy.special.softmax)
def _softmax(x: Any, axis: Any = None) -> Any:
    return _along(lambda own: own.op("Softmax"), x, axis)
