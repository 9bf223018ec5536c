"""What is computed from all numbers of a row, beyond the plain statistics."""

import functools
import itertools
import statistics as standard
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.special
import scipy.stats

from onnx_parity.convert.tracing.objects.base import Bound, StandIn, Unusable, refuse_unknown
from onnx_parity.convert.tracing.objects.batches import (
    of_batch,
)
from onnx_parity.convert.tracing.objects.broadcasting import elementwise
from onnx_parity.convert.tracing.objects.conversions import as_array, unified
from onnx_parity.convert.tracing.objects.grids import (
    Array,
    unpacked,
)
from onnx_parity.convert.tracing.objects.registry import FUNCTIONS, function, method
from onnx_parity.convert.tracing.objects.tables import COLUMNS, Dummies, Table
from onnx_parity.convert.tracing.operations.reductions import of_array, of_pandas, side_by_side
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import statistics
from onnx_parity.convert.tracing.values.cells import (
    Cell,
    Kind,
    flag,
    truth,
    whole,
)
from onnx_parity.graph.values import BOOL, INT, Value


@function(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None) -> Any:
    return of_array(
        "sum", False, elementwise(lambda cell: flag(truth(cell), BOOL), as_array(a)), axis
    )


@function(np.ptp)
def _ptp(a: Any, axis: Any = None) -> Any:
    return of_array("max", False, as_array(a), axis) - of_array("min", False, as_array(a), axis)


@function(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    array = as_array(a)
    if weights is None:
        return of_array("mean", False, array, axis)
    if isinstance(weights, StandIn):
        return of_array("sum", False, array * weights, axis) / of_array("sum", False, weights, axis)
    shape = [-1 if n == (axis or 0) % array.slots.ndim else 1 for n in range(array.slots.ndim)]
    own = np.asarray(weights, float).reshape(shape)
    return of_array("sum", False, array * own, axis) / own.sum()


@function(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    array = as_array(x)
    if ord in (None, 2) and (axis is not None or array.slots.ndim == 1):
        return of_array("sum", False, array * array, axis, keepdims=keepdims) ** 0.5
    name = {1: "sum", np.inf: "max"}[ord]
    return of_array(name, False, abs(array), axis, keepdims=keepdims)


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
    if isinstance(a, Table):  # NumPy calls its method
        return _step_by_step("cumsum", a, axis=axis)
    return _along(lambda x: x.op("CumSum", x.constant(1, INT)), a, axis)


@function(scipy.special.softmax)
def _softmax(x: Any, axis: Any = None) -> Any:
    return _along(lambda own: own.op("Softmax"), x, axis)


@function(scipy.special.logsumexp)
def _logsumexp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    array = as_array(a)
    largest = _zero_unless_finite(of_array("max", False, array, axis, keepdims=True))
    total = of_array("sum", False, np.exp(array - largest), axis, keepdims=True)
    return of_array("sum", False, np.log(total) + largest, axis, keepdims=keepdims)


def _zero_unless_finite(values: Any) -> Any:
    return FUNCTIONS[np.nan_to_num].run(values, posinf=0, neginf=0)


@function(scipy.stats.entropy)
def _entropy(pk: Any, *, base: Any = None, axis: Any = 0) -> Any:
    array: Any = as_array(pk)
    shares = array / of_array("sum", False, array, axis, keepdims=True)
    terms = FUNCTIONS[np.where].run(shares == 0, 0.0, -shares * np.log(shares))
    return of_array("sum", False, terms, axis) / (1 if base is None else np.log(base))


def _moment_ratio(order: int, a: Any, axis: Any) -> Any:
    """As SciPy, which gives NaN where the numbers differ only in their last bits."""
    array: Any = as_array(a)
    mean = of_array("mean", False, array, axis, keepdims=True)
    second, own = (of_array("mean", False, (array - mean) ** n, axis) for n in (2, order))
    is_flat = second <= (np.finfo(float).eps * of_array("mean", False, array, axis)) ** 2
    return current().call(np.where, is_flat, np.nan, own / second ** (order / 2))


@function(scipy.stats.skew)
def _skew(a: Any, axis: Any = 0) -> Any:
    return _moment_ratio(3, a, axis)


@function(scipy.stats.kurtosis)
def _kurtosis(a: Any, axis: Any = 0, fisher: bool = True) -> Any:
    return _moment_ratio(4, a, axis) - 3 * fisher


@function(np.diff)
def _diff(a: Any, *, axis: int = -1) -> Any:
    array = as_array(a)
    if (axis := axis % array.slots.ndim) == array.axis:
        refuse_unknown("diff")
    before = (slice(None),) * axis
    return array[(*before, slice(1, None))] - array[(*before, slice(None, -1))]


def _quantile(scale: int, skips: bool, a: Any, q: Any, axis: Any = None) -> Any:
    if np.ndim(q):
        return FUNCTIONS[np.array].run([_quantile(scale, skips, a, own, axis) for own in q])
    return of_array("quantile", skips, a, axis, q=q / scale)


function(np.quantile)(functools.partial(_quantile, 1, False))
function(np.nanquantile)(functools.partial(_quantile, 1, True))
function(np.percentile)(functools.partial(_quantile, 100, False))
function(np.nanpercentile)(functools.partial(_quantile, 100, True))
function(standard.mean, standard.fmean)(lambda data: of_array("mean", False, as_array(data)))
function(standard.median)(lambda data: of_array("median", False, as_array(data)))


@method("DataFrame Series row", "quantile")
def _quantile_of_pandas(target: Any, q: Any = 0.5, axis: Any = 0) -> Any:
    return of_batch() if np.ndim(q) else of_pandas("quantile", target, axis, q=q)


class _Mode(NamedTuple):
    mode: Any
    count: Any


@function(scipy.stats.mode)
def _mode(a: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    unknown = Unusable(current().refusal("uses the count of the mode, which cannot be traced"))
    return _Mode(of_array("mode", False, as_array(a), axis, keepdims=keepdims), unknown)


@method("DataFrame Series", "mode")
def _mode_of_pandas(target: Any, axis: Any = 0) -> Any:
    if axis not in COLUMNS:
        return of_batch()
    trace, first = current(), of_pandas("mode", target, axis)
    ties = trace.batch_refusal("keeps a column for each tie of `mode`", "Take the column 0.")
    table = Table([0], first.slots, first.rows)
    table.dummies = [Dummies(lambda name: None, lambda _: trace.fail(ties))]
    return table


class _Counts(Unusable):
    """What `np.bincount` gives for the votes in one row."""

    def __init__(self, votes: Array) -> None:
        what = "uses `bincount`, whose length varies"
        super().__init__(current().refusal(what, "Only its `argmax()` works."))
        self._votes = votes

    def attribute(self, name: str) -> Any:
        if name != "argmax":
            return self.plain()
        return Bound(name, functools.partial(of_array, "mode", False), self._votes)


@function(np.bincount)
def _bincount(x: Any, *, minlength: int = 0) -> Any:
    return _Counts(array) if (array := as_array(x)).axis is None else of_batch()


def _step_by_step(name: str, table: Any, *, axis: Any = 0) -> Table:
    """Each column is computed from its neighbour."""
    if axis not in COLUMNS:
        refuse_unknown(name)
    columns = [column for _, column in table.closed().items()]
    if name == "diff":
        found = [columns[0] * np.nan, *(b - a for a, b in itertools.pairwise(columns))]
    elif name == "cumsum":
        sums = itertools.accumulate(column.attribute("fillna")(0) for column in columns)
        found = [
            total.attribute("mask")(own.attribute("isna")())
            for total, own in zip(sums, columns, strict=True)
        ]
    else:
        step = 1 if name == "ffill" else -1
        filled = itertools.accumulate(columns[::step], lambda a, b: b.attribute("fillna")(a))
        found = list(filled)[::step]
    changed: Table = table.like(column.slots[0] for column in found)
    return changed


for _name in ("bfill", "cumsum", "diff", "ffill"):
    method("DataFrame", _name)(functools.partial(_step_by_step, _name))
