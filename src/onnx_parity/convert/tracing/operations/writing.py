"""Writes in place, which every name for the same object sees."""

from typing import Any

import numpy as np

from onnx_parity.convert.text.methods import sliced
from onnx_parity.convert.tracing.masks import Mask, both
from onnx_parity.convert.tracing.objects.base import Unusable
from onnx_parity.convert.tracing.objects.conversions import as_array
from onnx_parity.convert.tracing.objects.grids import Array, Grid, Row, Series, cell_in, slots_of
from onnx_parity.convert.tracing.objects.registry import method
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.paths import carrying_refusal
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import casts
from onnx_parity.convert.tracing.values.cells import Cell, Kind, chosen, in_column
from onnx_parity.convert.tracing.values.texts import on_text


def require_own_rows(target: Any, *, is_one_row: bool = False) -> None:
    """In a loop over rows, an object from outside may only be written at the row at hand."""
    scope = current().scope
    if scope and target.born < scope.born and scope.over != "groups" and not is_one_row:
        if scope.over == "items":
            current().fail(carrying_refusal("items", "what it writes in place"))
        current().refuse_batch("writes to all rows while it goes through them")


def in_place(target: Any, result: Any, *, inplace: bool) -> Any:
    if not inplace:
        return result
    _update(target, result)
    return None


@method("operator", "like")
def _labelled_like(target: Any, result: Any) -> Any:
    """An operator in place keeps the labels of its left side."""
    if isinstance(target, Table):
        own = result if result.names.equals(target.names) else result[list(target.names)]
        return target.like(own.slots)
    return result[list(target.labels)] if isinstance(target, Row) else result


@method("DataFrame Series row array sparse", "+=")
def _update(target: Any, result: Any) -> Any:
    if isinstance(result, Unusable):
        result.escaped()
    require_own_rows(target)
    if isinstance(target, Table):
        target.become(result)
    elif isinstance(target, Array):
        put_slots(target, (...,), as_array(result).slots, where=True)
    else:
        assert isinstance(target, Series | Row)
        _set_all(target, result.slots)
    return target


def _set_all(target: Grid, slots: Any) -> None:
    def change(where: Mask) -> None:
        for place, new in enumerate(slots):
            old, cell = cell_in(target.slots[place]), cell_in(new)
            target.slots[place] = (
                new if where is True else chosen(where, cell, old).typed(cell.dtype)
            )

    target.write(change)


def put_cell(column: Series, new: Cell, mask: Mask) -> None:
    def change(where: Mask) -> None:
        if (rows := both(where, mask)) is not False:
            column.slots[0] = in_column(chosen(rows, new, column.cell), column.cell)

    column.write(change)


def _stored(new: Any, old: Cell) -> Any:
    trace, cell, dtype = current(), cell_in(new), old.dtype
    if cell.dtype is not None and cell.dtype == dtype:
        return new
    if old.widened and dtype.kind in "iu" and cell.has(Kind.FLOAT, Kind.NAN):
        trace.refuse(
            "writes floats into an array that has integers unless a value is missing",
            "Call `astype(float)` on the array first.",
        )
    if dtype.kind != "U":
        return casts.in_array(cell, dtype)
    if not (length := dtype.itemsize // 4):
        trace.refuse("writes into an array of text whose width varies", "Use `dtype=object`.")
    return on_text(casts.to_text(cell), sliced, None, length).typed(dtype)


def put_slots(array: Array, key: tuple[Any, ...], slots: Any, *, where: Any) -> None:
    """`where` is a condition on the row, or an array with one for each place."""
    old = array.slots[key]
    masks = np.broadcast_to(
        slots_of([where], ()) if not isinstance(where, np.ndarray) else where, old.shape
    )
    new = []
    for slot, before, mask in zip(
        np.broadcast_to(slots, old.shape).flat, old.flat, masks.flat, strict=True
    ):
        with current().within(both(array.rows.mask, mask), is_scalar=False):
            new.append(_stored(slot, cell_in(before)))

    def change(rows: Mask) -> None:
        found = []
        for slot, before, mask in zip(new, array.slots[key].flat, masks.flat, strict=True):
            own = both(rows, mask)
            found.append(slot if own is True else chosen(own, cell_in(slot), cell_in(before)))
        array.slots[key] = slots_of(found, old.shape)

    array.write(change)
