"""Reads and writes parts of arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.objects.base import Unusable, holds_stand_in
from onnx_parity.convert.tracing.objects.batches import RowCount, RowIndex, of_batch
from onnx_parity.convert.tracing.objects.broadcasting import elementwise, is_single_value, lined_up
from onnx_parity.convert.tracing.objects.conversions import (
    as_array,
    lifted,
)
from onnx_parity.convert.tracing.objects.grids import (
    Array,
    Sparse,
    cell_in,
    slots_of,
)
from onnx_parity.convert.tracing.objects.registry import function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.selecting import (
    Choice,
    by_place,
    chosen_rows,
)
from onnx_parity.convert.tracing.operations.writing import put_slots, require_own_rows
from onnx_parity.convert.tracing.trace import current, deliberate
from onnx_parity.convert.tracing.values import numbers
from onnx_parity.convert.tracing.values.cells import Cell, first_of, number_of, truth, whole
from onnx_parity.convert.tracing.values.cells import count_of as count_items
from onnx_parity.graph.values import DOUBLE, INT, Value, joined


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
        return keys, Choice(is_slice=True)
    at = [n for n, own in enumerate(keys) if own is not None][array.axis]
    choice = chosen_rows(keys[at], array.rows, by_label=False)
    if choice and choice.is_batch:
        return keys, None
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
    if found.axis is None or choice.is_slice:
        return found
    return type(found)(found.slots.copy(), found.axis, found.rows.where(choice.mask))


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
        _require_own_index(array, key, choice)
        size = array.slots.shape[sum(own is not None for own in keys[:at])]
        options = [_item_at(array, [*keys[:at], n, *keys[at + 1 :]], choice) for n in range(size)]
        return elementwise(picked_by, index, *options)
    return _item_at(array, keys, choice)


def _require_own_index(array: Array, key: Any, choice: Choice) -> None:
    is_paired = isinstance(key, tuple) and any(isinstance(own, RowIndex) for own in key)
    if array.axis is not None and not choice.is_one and not is_paired:
        current().refuse_batch("indexes every row with a value of each row")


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
        _require_own_index(array, key, choice)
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


@method("sparse", "[]")
def _sparse_item(matrix: Sparse, key: Any) -> Any:
    found = _item(Array(matrix.slots.copy(), matrix.axis, matrix.rows), key)
    return (
        Sparse(found.slots.reshape(1, -1), found.axis, found.rows)
        if isinstance(found, Array)
        else found
    )


@function(np.arange, range)
def _numbers(*arguments: Any) -> Any:
    *start, count = arguments
    if isinstance(count, RowCount) and start in ([], [0]):
        return RowIndex(count.rows.unlabelled())
    if any(isinstance(own, Scalar) for own in arguments):
        current().refuse("repeats something as often as a value of the row says", "Use arithmetic.")
    what, fix = "counts through some of the rows", "Treat the whole batch at once."
    return Unusable(current().refusal(what, fix))


class _Places(Unusable):
    """Where a condition holds among the values of one row."""

    real_type = np.ndarray

    def __init__(self, masks: list[Mask]) -> None:
        what = "uses the places where a condition holds, whose count varies"
        super().__init__(current().refusal(what, "Take the first with `[0]`, or their `len`."))
        trace = current()
        self._flags = joined([trace.for_each_row(trace.as_value(mask)) for mask in masks])

    def attribute(self, name: str) -> Any:
        return Scalar(whole(count_items(self._flags))) if name == "size" else self.plain()

    def special(self, name: str, *arguments: Any) -> Any:
        if name != "[]" or not isinstance(arguments[0], int) or arguments[0]:
            return self.plain()
        with current().within(True, is_scalar=True):
            current().raise_on(count_items(self._flags).equals(0), IndexError("nothing was found"))
        return Scalar(whole(self._flags.cast(DOUBLE).top(1, largest=True)[1], INT))


@function(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    array = as_array(a)
    if array.axis is None and array.slots.ndim == 1:
        return _Places([truth(cell) for cell in array.cells()])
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


@function(np.choose)
def _choose(a: Any, choices: Any) -> Any:
    return elementwise(picked_by, as_array(a), *map(as_array, choices))
