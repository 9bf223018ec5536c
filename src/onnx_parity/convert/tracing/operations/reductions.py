"""Sums, extremes and other statistics. They are computed across a row, and never down a column."""

import functools
from typing import Any

import numpy as np

from onnx_parity.convert.tracing.masks import both, either, negated
from onnx_parity.convert.tracing.objects.base import Unusable
from onnx_parity.convert.tracing.objects.batches import (
    AnyRow,
    Count,
    Extreme,
    PerColumn,
    of_batch,
)
from onnx_parity.convert.tracing.objects.conversions import as_array, lifted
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
)
from onnx_parity.convert.tracing.objects.registry import METHODS, function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar, scalar
from onnx_parity.convert.tracing.objects.tables import ROWS, Table
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import numbers, statistics, times
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    TIMES,
    Cell,
    Kind,
    first_of,
    flag,
    inferred,
    missing,
    number_of,
    truth,
    whole,
)
from onnx_parity.convert.tracing.values.lookups import from_table
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, Value, joined

_KEEPS_INTEGERS = ("sum", "prod", "min", "max", "mode")


def side_by_side(slots: Slots) -> tuple[Value, bool, bool]:
    """Return numbers as one tensor, whether all are integers, and whether that may change."""
    runs = [(numbers.numeric(cell), width) for cell, width in runs_of(slots.flat)]
    cells = [cell for cell, _ in runs]
    if any(number_of(cell).dtype == INT for cell in cells):
        current().refuse_use("on integers beyond 2^53", "Call `astype(float)` first.")
    dtype = FLOAT if numbers.common_type(cells) == FLOAT else DOUBLE
    values = joined([full_width(number_of(cell).cast(dtype), width) for cell, width in runs])
    return values, not any(c.has(Kind.FLOAT) for c in cells), any(c.widened for c in cells)


def _later(name: str, skips: bool, first: Cell, second: Cell) -> Cell:
    found = times.computed(np.maximum if name == "max" else np.minimum, first, second)
    options = [(missing(first), second), (missing(second), first), (True, found)]
    return first_of(options).typed(found.dtype) if skips else found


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
    if name in ("min", "max") and all(source_of(slot).has(*TIMES) for slot in slots.flat):
        return functools.reduce(functools.partial(_later, name, skips), map(cell_in, slots.flat))
    if name == "count":
        slots, name = slots_of(flag(negated(missing(cell_in(s))), BOOL) for s in slots.flat), "sum"
    if any(source_of(slot).is_categorical for slot in slots.flat):
        current().refuse_use("on categories", "Use their `.cat.codes`, or call `astype`.")
    values, are_integers, widened = side_by_side(slots)
    found = statistics.ACROSS[name](values, skips, **options)
    if name.startswith("arg") or name == "nunique":
        return whole(found, INT)
    if name in ("min", "max") and all(source_of(slot).dtype == BOOL for slot in slots.flat):
        return flag(found > 0, BOOL)
    if are_integers and name in _KEEPS_INTEGERS:
        return Cell.of(Kind.INT, found, INT, widened=widened)
    sources = map(source_of, slots.flat)
    is_either = name in _KEEPS_INTEGERS and any(c.is_python and c.has(Kind.INT) for c in sources)
    return Cell.of(Kind.FLOAT, found, found.dtype, widened=is_either)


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


def of_array(
    name: str, skips: bool, a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any
) -> Any:
    a = lifted(a)
    if isinstance(a, Unusable):
        return a.attribute(name)()
    if isinstance(a, Scalar) and a.cell.has(Kind.LIST):
        return scalar(statistics.of_items(name, a.cell))
    if (
        isinstance(a, Table | Series | Row)
        and not skips
        and name not in ("median", "quantile", "mode")
        and not (isinstance(a, Table) and name.startswith("arg"))  # which a DataFrame lacks
        and not options.get("weights")
    ):
        options = {"ddof": 0, **options} if name in ("std", "var") else options
        return of_pandas(name, a, axis, **options)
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


def of_pandas(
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
        if axis in ROWS:
            return PerColumn({n: of_pandas(name, own, skipna=skipna) for n, own in target.items()})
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
    function(getattr(np, _name))(functools.partial(of_array, _name, False))
    if hasattr(np, f"nan{_name}"):
        function(getattr(np, f"nan{_name}"))(functools.partial(of_array, _name, True))
for _name in _NAMES:
    method("array sparse" if _name in ("sum", "mean") else "array", _name)(
        functools.partial(of_array, _name, False)
    )
for _name in (*_NAMES, "median", "count", "idxmax", "idxmin", "nunique", "skew", "kurt"):
    method("DataFrame Series row", _name)(functools.partial(of_pandas, _name))
function(np.amax)(functools.partial(of_array, "max", False))
function(np.amin)(functools.partial(of_array, "min", False))


@method("Series DataFrame", "describe value_counts corr head tail info memory_usage to_string")
@function(np.histogram)
def _summary(*_: Any, **__: Any) -> Any:
    return of_batch()
