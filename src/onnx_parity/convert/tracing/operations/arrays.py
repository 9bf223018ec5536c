"""Indexes arrays, and changes their shapes. NumPy itself moves the slots."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.objects.base import StandIn, holds_stand_in
from onnx_parity.convert.tracing.objects.batches import RowCount, RowIndex, count_of, of_batch
from onnx_parity.convert.tracing.objects.broadcasting import elementwise, is_single_value, lined_up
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
    Sparse,
    cell_in,
    slots_of,
    source_of,
)
from onnx_parity.convert.tracing.objects.registry import attribute, function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.arithmetic import array_astype
from onnx_parity.convert.tracing.operations.selecting import (
    Choice,
    by_place,
    chosen_rows,
)
from onnx_parity.convert.tracing.operations.writing import put_slots, require_own_rows
from onnx_parity.convert.tracing.trace import current, deliberate
from onnx_parity.convert.tracing.values import numbers
from onnx_parity.convert.tracing.values.cells import Cell, Kind, first_of, number_of, truth
from onnx_parity.graph.values import INT, Value

_BOTH = "array sparse"


def place_in(index: Cell, size: int) -> Value:
    """Return an index into so many items as one that is not negative, and never beyond them."""
    value = number_of(numbers.numeric(index))
    is_inside = both(value >= -size, value < size, value.cast(INT).cast(value.dtype).equals(value))
    current().raise_on(negated(is_inside), IndexError("an index is out of range"))
    place = value.replaced(current().as_value(negated(is_inside)), 0).cast(INT)
    return place.replaced(place < 0, place + size)


def picked_by(index: Cell, *cells: Cell) -> Cell:
    place = place_in(index, len(cells))
    return first_of([(place.equals(n), cell) for n, cell in enumerate(cells)])


def _split(array: Array, key: Any) -> tuple[list[Any], Choice | None]:
    """Return a key for the slots, and the rows that it picks."""
    keys = [lifted(own) for own in (key if isinstance(key, tuple) else (key,))]
    rest = [slice(None)] * (array.slots.ndim - sum(k is not None and k is not ... for k in keys))
    dots = next((n for n, own in enumerate(keys) if own is ...), len(keys))
    keys[dots : dots + 1] = rest
    if array.axis is None:
        return keys, Choice()
    at = [n for n, own in enumerate(keys) if own is not None][array.axis]
    choice = chosen_rows(keys[at], array.rows, by_label=False)
    keys[at] = 0 if choice and choice.is_one else slice(None)
    return keys, choice


def _axis_after(array: Array, change: Callable[[Any], Any]) -> int | None:
    """Return where an index leaves the axis of the rows."""
    if array.axis is None:
        return None
    shape = list(array.slots.shape)
    shape[array.axis] = 2
    before, after = np.shape(change(array.slots)), np.shape(change(np.broadcast_to(0, shape)))
    return next((n for n, size in enumerate(after) if size != before[n]), None)


def _part(array: Array, keys: Sequence[Any], choice: Choice) -> Array:
    try:
        slots = array.slots[(*keys, ...)]
    except IndexError as error:
        raise deliberate(error) from None
    found: Array = array.part(slots, _axis_after(array, lambda own: own[(*keys, ...)]))
    found.rows = found.rows.where(choice.mask) if found.axis is not None else found.rows
    return found


def _is_mask_of(array: Array, key: Any) -> bool:
    return (
        isinstance(key, Table | Array)
        and as_array(key).slots.ndim == array.slots.ndim > (array.axis is not None)
        and as_array(key).dtype == bool
    )


@method("array", "[]")
def _item(array: Array, key: Any) -> Any:
    if _is_mask_of(array, key):
        return of_batch("gathers values from several rows into one array", "Use `np.where`.")
    keys, choice = _split(array, key)
    if choice is None:
        return by_place()
    if varying := [n for n, own in enumerate(keys) if holds_stand_in(own)]:
        [at], index = varying, keys[varying[0]]
        is_paired = isinstance(key, tuple) and any(isinstance(own, RowIndex) for own in key)
        if array.axis is not None and not choice.is_one and not is_paired:
            current().refuse_batch("indexes every row with a value of each row")
        size = array.slots.shape[sum(own is not None for own in keys[:at])]
        options = [_item_at(array, [*keys[:at], n, *keys[at + 1 :]], choice) for n in range(size)]
        return elementwise(picked_by, index, *options)
    return _item_at(array, keys, choice)


def _item_at(array: Array, keys: Sequence[Any], choice: Choice) -> Any:
    found = _part(array, keys, choice)
    return found if found.slots.ndim else array.part(found.slots[()], None)


@method("array", "[]=")
def _put(array: Array, key: Any, value: Any) -> None:
    if _is_mask_of(array, key):
        if not is_single_value(value):
            current().refuse_use("with a mask on both sides", "Use `np.where`.")
        require_own_rows(array)
        (_, masks, slots), _, _ = lined_up([array, key, value])
        where = slots_of((truth(cell_in(own)) for own in masks.flat), masks.shape)
        return put_slots(array, (...,), slots, where=where)
    keys, choice = _split(array, key)
    if choice is None:
        by_place().escaped()
    require_own_rows(array, is_one_row=choice.is_one)
    if varying := [n for n, own in enumerate(keys) if holds_stand_in(own)]:
        return _put_at_varying(array, keys, varying[0], choice, value)
    target = _part(array, keys, choice)
    (_, slots), _, _ = lined_up([target, value])
    return put_slots(array, (*keys, ...), slots.reshape(target.slots.shape), where=choice.mask)


def _put_at_varying(array: Array, keys: list[Any], at: int, choice: Choice, value: Any) -> None:
    index, size = keys[at], array.slots.shape[at]
    place = place_in(
        cell_of(index) if isinstance(index, Scalar) else as_array(index).cells()[0], size
    )
    for n in range(size):
        own = [*keys[:at], n, *keys[at + 1 :]]
        (_, slots), _, _ = lined_up([_part(array, own, choice), value])
        put_slots(array, (*own, ...), slots, where=both(choice.mask, place.equals(n)))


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
    return _sparse(_joining(np.hstack, list(blocks)))


@function(scipy.sparse.csr_matrix, scipy.sparse.csr_array)
@method("sparse", "tocsr tocsc tocoo copy")
def _sparse(thing: Any) -> Sparse:
    array = as_array(thing)
    if array.slots.ndim != 2:
        current().refuse_batch("makes one row of a sparse matrix from a column")
    return Sparse(array.slots.copy(), array.axis, array.rows)


@method("sparse", "toarray todense")
def _dense(matrix: Sparse) -> Array:
    return Array(matrix.slots.copy(), matrix.axis, matrix.rows)


@method("sparse", "[]")
def _sparse_item(matrix: Sparse, key: Any) -> Any:
    found = _item(_dense(matrix), key)
    return (
        Sparse(found.slots.reshape(1, -1), found.axis, found.rows)
        if isinstance(found, Array)
        else found
    )


@function(scipy.sparse.issparse)
def _issparse(thing: Any) -> bool:
    return isinstance(thing, Sparse)


@function(np.asarray, np.asanyarray, np.ascontiguousarray)
def asarray(a: Any, dtype: Any = None) -> Any:
    if isinstance(a, Sparse):
        current().refuse_use("on a sparse matrix", "Call `toarray()`.")
    if isinstance(a, RowIndex):
        return a
    array = as_array(a)
    return array if dtype is None else array_astype(array, dtype, copy=False)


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


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    sizes = list(shape) if isinstance(shape, tuple | list) else [shape]
    counts = [n for n, size in enumerate(sizes) if isinstance(size, StandIn)]
    if len(counts) > 1 or not all(hasattr(sizes[n], "mask") for n in counts):
        current().refuse_batch("makes an array whose size depends on the batch in another way")
    item = as_array(fill_value)
    item = item.like(item.slots if dtype is None else _typed(item, dtype))
    slots = np.broadcast_to(
        item.slots, [1 if n in counts else size for n, size in enumerate(sizes)]
    )
    if not counts:
        return Array(slots.copy(), None, NO_ROWS)
    return Array(slots.copy(), counts[0], NO_ROWS.where(sizes[counts[0]].mask))


def _typed(item: Array, dtype: Any) -> Any:
    wanted = np.empty(1, dtype).dtype
    return cast_slots(item.slots, wanted)


function(np.full)(_full)


def _filled(value: Any, shape: Any, dtype: Any = float) -> Array:
    kind = np.dtype(dtype).kind
    return _full(shape, "" if kind == "U" else value if kind == "O" else value or 0, dtype)


@function(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Array:
    array = as_array(a)
    if dtype is None and any(source_of(own).widened for own in array.slots.flat):
        zero = _full(shape_of(array), fill_value, array.dtype)
        return zero.like(
            slots_of(
                (Cell(c.all_cases, c.dtype, widened=c.has(Kind.INT)) for c in zero.cells()),
                zero.slots.shape,
            )
        )
    return _full(shape_of(array), fill_value, array.dtype if dtype is None else dtype)


for _make, _like, _value in (
    (np.zeros, np.zeros_like, 0),
    (np.ones, np.ones_like, 1),
    (np.empty, np.empty_like, None),
):
    function(_make)(functools.partial(_filled, _value))
    function(_like)(
        functools.partial(lambda value, a, dtype=None: _full_like(a, value or 0, dtype), _value)
    )


@function(np.arange, range)
def _numbers(*arguments: Any) -> Any:
    *start, count = arguments
    if isinstance(count, RowCount) and start in ([], [0]):
        return RowIndex(count.rows.unlabelled())
    if any(isinstance(own, Scalar) for own in arguments):
        current().refuse("repeats something as often as a value of the row says", "Use arithmetic.")
    return of_batch("counts through some of the rows")


@function(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    array = as_array(a)
    if array.axis != 0 or array.slots.ndim != 1:
        return of_batch()
    mask: Mask = truth(array.cells()[0])
    return RowIndex(array.rows.where(mask), array.rows)


@method("array", "nonzero")
@function(np.nonzero)
def _nonzero(a: Any) -> Any:
    return (_flatnonzero(a),) * as_array(a).slots.ndim


@function(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    array = as_array(arr)
    if axis % array.slots.ndim == array.axis:
        return by_place()
    parts = np.split(array.slots, array.slots.shape[axis], axis)
    return elementwise(picked_by, indices, *map(array.like, parts))
