"""Makes arrays of other things, and changes their shapes. NumPy itself moves the slots."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from onnx_parity.convert.tracing.objects.base import StandIn
from onnx_parity.convert.tracing.objects.batches import RowCount, RowIndex, count_of
from onnx_parity.convert.tracing.objects.broadcasting import lined_up
from onnx_parity.convert.tracing.objects.conversions import (
    NO_ROWS,
    as_array,
    cast_slots,
    lifted,
    python_values,
    same_rows,
    unified,
)
from onnx_parity.convert.tracing.objects.grids import (
    Array,
    Grid,
    Series,
    Sparse,
    source_of,
)
from onnx_parity.convert.tracing.objects.registry import attribute, function, method
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.retyping import array_astype
from onnx_parity.convert.tracing.operations.selecting import (
    by_place,
)
from onnx_parity.convert.tracing.trace import current

_BOTH = "array sparse"


def _with_count(thing: Any, count: int) -> Any:
    if isinstance(thing, tuple | list):
        return type(thing)(_with_count(own, count) for own in thing)
    return count if isinstance(thing, RowCount) else thing


def rearranged(change: Callable[[list[Any], int], Any], arrays: Sequence[Array]) -> Array:
    """`change` gets arrays and a number of rows. Each row's values must stay in one row."""
    batches = [array for array in arrays if array.axis is not None]
    if not batches:
        return Array(change([array.slots for array in arrays], 1), None, NO_ROWS)

    def numbered(array: Array, count: int) -> Any:
        shape = list(array.slots.shape)
        if array.axis is None:
            return np.full(shape, -1)
        shape[array.axis] = count
        return np.indices(shape, sparse=True)[array.axis] + np.zeros(shape, int)

    try:
        two, three = (change([numbered(own, n) for own in arrays], n) for n in (2, 3))
    except ValueError:
        current().refuse_batch(f"uses `{current().operation}` for a fixed number of rows")
    axes = [n for n, size in enumerate(three.shape) if (two.shape[n], size) == (2, 3)]
    if len(axes) != 1 or (np.moveaxis(three, axes[0], -1) != np.arange(3)).any():
        current().refuse_batch(
            f"mixes the rows with `{current().operation}`", "Keep an axis for them."
        )
    shape = [1 if n == axes[0] else size for n, size in enumerate(three.shape)]
    slots = change([array.slots for array in arrays], 1).reshape(shape)
    return Array(slots, axes[0], same_rows(batches))


def _reshaping(real: Any, target: Any, *arguments: Any, **options: Any) -> Array:
    def change(arrays: list[Any], count: int) -> Any:
        return real(arrays[0], *_with_count(arguments, count), **options)

    array = as_array(target)
    found = rearranged(change, [array])
    if np.may_share_memory(found.slots, array.slots):
        found.shares(array)
    return found


for _name in ("reshape", "ravel", "flatten", "squeeze", "transpose", "swapaxes"):
    method("array", _name)(functools.partial(_reshaping, getattr(np.ndarray, _name)))
for _real in (
    *(np.reshape, np.ravel, np.squeeze, np.transpose, np.expand_dims, np.atleast_1d),
    *(np.atleast_2d, np.moveaxis, np.swapaxes, np.delete, np.repeat, np.tile, np.flip, np.fliplr),
):
    function(_real)(functools.partial(_reshaping, _real))
attribute("array", "T")(functools.partial(_reshaping, np.transpose))
method("Series", "ravel")(functools.partial(_reshaping, np.ravel))


def _joining(real: Any, things: Any, *arguments: Any, **options: Any) -> Array:
    if isinstance(things := lifted(things), StandIn):
        if real not in (np.vstack, np.stack) or arguments or options:
            current().refuse_batch(f"joins the rows with `{current().operation}`")
        array = as_array(things)
        return array.like(array.slots.reshape(1, -1) if real is np.vstack else array.slots)
    found = rearranged(lambda own, _: real(own, *arguments, **options), [*map(as_array, things)])
    return found.like(unified(found.slots))


for _join in (np.hstack, np.vstack, np.column_stack, np.concatenate, np.stack):
    function(_join)(functools.partial(_joining, _join))


@function(np.insert)
def _insert(arr: Any, obj: int, values: Any, axis: int) -> Array:
    array = as_array(arr)
    if array.slots.ndim != 2 or axis not in (1, -1):
        current().refuse_use("on another axis than that of the columns")
    new = array.like(cast_slots(lined_up([array[:, 0], values])[0][1], array.dtype))
    return side_by_side((array[:, :obj], new, array[:, obj:]))


@function(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return _reshaping(np.reshape, a, (-1, 1)) * _reshaping(np.reshape, b, (1, -1))


@function(np.append)
def _append(arr: Any, values: Any, axis: int | None = None) -> Array:
    parts = (
        [arr, values] if axis is not None else [_reshaping(np.ravel, own) for own in (arr, values)]
    )
    return _joining(np.concatenate, parts, axis=axis or 0)


def side_by_side(parts: Any) -> Array:
    """As `np.c_[parts]`."""
    return _joining(np.column_stack, list(parts) if isinstance(parts, tuple) else [parts])


@function(scipy.sparse.hstack)
def _sparse_hstack(blocks: Any, format: Any = None) -> Sparse:
    joined = _joining(np.hstack, [_sparse(own) for own in blocks])
    return Sparse(joined.slots, joined.axis, joined.rows)


@function(scipy.sparse.csr_matrix, scipy.sparse.csr_array)
@method("sparse", "copy")
def _sparse(thing: Any) -> Sparse:
    array = as_array(thing)
    if array.slots.ndim != 2:
        current().refuse_batch("makes one row of a sparse matrix from a column")
    if not isinstance(array, Sparse) and current().conversion.stored_zeros:
        array = array * 1  # a zero that was stored in another matrix is not stored in this one
    return Sparse(array.slots.copy(), array.axis, array.rows)


@method("sparse", "toarray todense")
def _dense(matrix: Sparse) -> Array:
    return Array(matrix.slots.copy(), matrix.axis, matrix.rows)


@function(scipy.sparse.issparse)
def _issparse(thing: Any) -> bool:
    return isinstance(thing, Sparse)


@function(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None) -> Any:
    if isinstance(a, Sparse):
        current().refuse_use("on a sparse matrix", "Call `toarray()`.")
    if isinstance(a, RowIndex):
        return a
    array = as_array(a)
    return array if dtype is None else array_astype(array, dtype, copy=False)


@function(np.ascontiguousarray)
def _contiguous(a: Any, dtype: Any = None) -> Any:
    found = _array(a, dtype)
    return _maybe_the_same(found) if found.dtype == as_array(a).dtype else found


@method("sparse", "tocsr tocsc tocoo")
def _in_format(matrix: Sparse) -> Any:
    return _maybe_the_same(_sparse(matrix))


def _maybe_the_same(copy: Array) -> Array:
    """The real one is no copy if the array has that layout already."""
    copy.may_be_view = True
    return copy


@function(np.array, np.copy)
@method("array", "copy")
def _array(a: Any, dtype: Any = None, *, copy: Any = True) -> Any:
    array = asarray(a, dtype)
    return array.like(array.slots.copy()) if isinstance(array, Array) and copy else array


@function(np.fromiter)
def _fromiter(items: Any, dtype: Any, count: Any = -1) -> Any:
    return asarray(items, dtype)


@attribute("DataFrame Series row", "values")
def _values(target: Any) -> Any:
    if isinstance(target, Series) and hasattr(target.dtype, "tz"):  # it gives them in UTC
        target = target.like(replace(target.cell, dtype=np.dtype(f"M8[{target.dtype.unit}]")))
    return as_array(target)


@method("DataFrame Series row", "to_numpy")
def _to_numpy(target: Any, dtype: Any = None, copy: bool = False, **options: Any) -> Any:
    if set(options) - {"na_value"}:
        raise TypeError("it has an unknown argument")
    if options:
        target = target.attribute("fillna")(options["na_value"])
    return _array(target, dtype, copy=copy)


@method("array Series row", "tolist to_list")
def _tolist(target: Grid) -> Any:
    return python_values(as_array(target))


@method("array Series", "item")
def _only_item(target: Grid) -> Any:
    array = as_array(target)
    if array.axis is not None:
        return by_place()
    return python_values(Array(array.slots.reshape(()), None, NO_ROWS))


@attribute(f"{_BOTH} Series row", "shape")
@function(np.shape)
def shape_of(target: Any) -> tuple[Any, ...]:
    if isinstance(target, Table):
        return count_of(target.rows), len(target.closed().names)
    grid = target if isinstance(target, Grid) else as_array(target)
    return tuple(
        count_of(grid.rows) if n == grid.axis else size for n, size in enumerate(grid.slots.shape)
    )


attribute("DataFrame", "shape")(shape_of)


@attribute(f"{_BOTH} Series row DataFrame", "ndim")
@function(np.ndim)
def _ndim(target: Any) -> int:
    return 2 if isinstance(target, Table) else len(shape_of(target))


@attribute("array Series row DataFrame", "size")
def _size(target: Any) -> Any:
    return functools.reduce(
        lambda a, b: a if b == 1 and isinstance(b, int) else a * b, shape_of(target)
    )


@attribute(f"{_BOTH} Series row", "dtype dtypes")
def _dtype(target: Grid) -> Any:
    return source_of(target.slots.flat[0]).dtype
