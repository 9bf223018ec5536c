"""Applies a function of cells to tables, columns, arrays and values, lined up as in pandas."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import either
from onnx_parity.convert.tracing.objects.base import StandIn, Unusable
from onnx_parity.convert.tracing.objects.batches import Listed
from onnx_parity.convert.tracing.objects.conversions import (
    NO_ROWS,
    as_array,
    lifted,
    same_rows,
    unified,
    value_cell,
)
from onnx_parity.convert.tracing.objects.grids import (
    Array,
    Grid,
    Row,
    Rows,
    Series,
    Slots,
    Sparse,
    cell_in,
    packed,
    slots_of,
    unpacked,
)
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of, scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    Cell,
    Kind,
    chosen,
    constant,
    in_column,
)
from onnx_parity.convert.tracing.values.numbers import as_column

Function = Callable[..., Cell]
_FEW = 16  # places, up to which each gets its own nodes


def is_single_value(thing: Any) -> bool:
    if isinstance(thing, StandIn):
        return isinstance(thing, Scalar | Unusable)
    return not isinstance(thing, list | tuple | dict) and not np.ndim(thing)


def single_cell(thing: Any, rows: Rows) -> Cell:
    """Return a single value that is combined with all `rows`."""
    scope = current().scope
    if isinstance(thing, Scalar) and not rows.is_single and scope and scope.over != "groups":
        current().refuse_batch("combines a value of one row with a whole column")
    return cell_of(thing)


def require_same_index(first: Rows, second: Rows) -> None:
    indexes = {first.index, second.index} - {None}
    if len(indexes) > 1 and not (first.is_single and second.is_single):
        current().refuse_batch(
            "lines up rows by two different indexes",
            "Pass `index=` where the new table is made, or use `.to_numpy()`.",
        )


def aligned(thing: Any, rows: Rows) -> Cell:
    """Return what a column, an array, a list or a single value gives each of `rows`."""
    thing = getattr(thing, "ordered", thing) if isinstance(thing, Unusable) else lifted(thing)
    if isinstance(thing, Table) and len(thing.closed().columns) == 1:
        thing = thing.column(0)
    if isinstance(thing, Series):
        require_same_index(thing.rows, rows)
        if thing.rows.are(rows) or thing.rows.mask is True:
            return thing.cell
        return in_column(chosen(thing.rows.mask, thing.cell, constant(np.nan)), thing.cell)
    if is_single_value(thing):
        return single_cell(thing, rows)
    if isinstance(thing, Listed):
        same_rows([thing, Series(constant(0), rows)])
        return value_cell(thing.item)
    array = as_array(thing)
    if array.slots.size != 1 or (array.axis is None and not rows.is_single):
        current().refuse_batch("gives the rows values by their position")
    if array.axis is not None:
        same_rows([array, Series(constant(0), rows)])
    return array.cells()[0]


def joint_rows(things: Sequence[Series | Table]) -> Rows:
    rows = things[0].rows
    for other in (thing.rows for thing in things[1:]):
        require_same_index(rows, other)
        rows = rows if rows.are(other) else replace(rows, mask=either(rows.mask, other.mask))
    return rows


def elementwise(function: Function, *operands: Any) -> Any:
    things = [lifted(operand) for operand in operands]
    for thing in (thing for thing in things if isinstance(thing, Unusable)):
        return thing.plain()
    if any(isinstance(thing, Table) for thing in things):
        return on_tables(function, things)
    if columns := [thing for thing in things if isinstance(thing, Series)]:
        rows = joint_rows(columns)
        cells = [aligned(thing, rows) for thing in things]
        with current().within(rows.mask, is_scalar=False, in_pandas=True):
            cell = as_column(function(*cells))
        names = {column.name for column in columns}
        return Series(cell, rows, names.pop() if len(names) == 1 else None)
    if labelled := [thing for thing in things if isinstance(thing, Row | pd.Series)]:
        labels = labelled[0].labels if isinstance(labelled[0], Row) else labelled[0].index
        each = zip(*(_by_label(thing, labels) for thing in things), strict=True)
        with current().within(True, is_scalar=False, in_pandas=True):
            return Row([function(*map(cell_of, own)) for own in each], labels)
    if all(map(is_single_value, things)):
        with current().within(True, is_scalar=True):
            return scalar(function(*map(cell_of, things)))
    return on_arrays(function, things)


def _by_label(thing: Any, labels: Any) -> list[Any]:
    if is_single_value(thing):
        return [thing] * len(labels)
    if isinstance(thing, Row | pd.Series):
        own = thing.labels if isinstance(thing, Row) else thing.index
        if len(own) != len(labels) or set(own) != set(labels):
            current().refuse_use("on objects with different labels", "Select the same ones.")
        values = [*map(Scalar, thing.cells())] if isinstance(thing, Row) else list(thing.array)
        return values if own.equals(labels) else [values[n] for n in own.get_indexer(labels)]
    if isinstance(thing, Grid):
        return [Scalar(cell_in(own)) for own in np.broadcast_to(thing.slots, len(labels))]
    return list(np.broadcast_to(np.asarray(thing), len(labels)))


def _for_each_column(thing: Any, table: Table, names: Any, *, by_rows: bool) -> list[Any]:
    if isinstance(thing, Table):
        if thing.names.equals(names):
            return [column for _, column in thing.items()]
        return [thing[name] if name in thing.names else np.nan for name in names]
    if is_single_value(thing):
        return [thing] * len(names)
    if isinstance(thing, pd.Series):
        return list(thing.reindex(names).array)
    if isinstance(thing, dict) and not by_rows and set(thing) == set(names):
        return [thing[name] for name in names]
    if isinstance(thing, Series | Listed) or (isinstance(thing, Array) and thing.slots.ndim == 1):
        if not by_rows:
            current().refuse_batch("lines a column up with a table's columns", "Pass `axis=0`.")
        return [thing] * len(names)
    if isinstance(thing, Array) and thing.axis == 0:
        slots = np.broadcast_to(thing.slots, (1, len(names)))
        return [Array(slots[:, n], 0, thing.rows) for n in range(len(names))]
    if isinstance(thing, StandIn) or by_rows or np.size(thing) != len(names):
        current().refuse_batch("gives the rows of a table values by their position")
    return list(np.ravel(thing))


def on_tables(
    function: Function, things: Sequence[Any], *, by_rows: bool = False, keeps_names: bool = False
) -> Table:
    tables = [thing.closed() for thing in things if isinstance(thing, Table)]
    names = tables[0].names
    for thing in () if keeps_names else things:
        other = thing.names if isinstance(thing, Table) else names
        other = thing.index if isinstance(thing, pd.Series) else other
        names = names if other.equals(names) else names.union(other)
    operands = [_for_each_column(thing, tables[0], names, by_rows=by_rows) for thing in things]
    rows = joint_rows(tables)
    found = []
    for own in zip(*operands, strict=True):
        cells = [aligned(thing, rows) for thing in own]
        with current().within(rows.mask, is_scalar=False, in_pandas=True):
            found.append(as_column(function(*cells)))
    return Table(names, found, rows)


def lined_up(things: Sequence[Any]) -> tuple[list[Slots], int | None, Rows]:
    """Broadcast arrays and values. Return their slots, the axis of the rows, and those rows."""
    arrays = [None if is_single_value(thing) else as_array(thing) for thing in things]
    batches = [array for array in arrays if array is not None and array.axis is not None]
    rows = same_rows(batches).unlabelled() if batches else replace(NO_ROWS, is_single=True)
    slots = [
        slots_of([single_cell(thing, rows)], ()) if array is None else array.slots
        for thing, array in zip(things, arrays, strict=True)
    ]
    ends = {array.axis - array.slots.ndim for array in batches if array.axis is not None}
    end = min(ends, default=0)
    if len(ends) > 1 or (ends and any(own.ndim >= -end and own.shape[end] != 1 for own in slots)):
        current().refuse_batch(
            "combines arrays whose rows lie along different axes",
            "Give a column the shape `(-1, 1)`.",
        )
    found = list(np.broadcast_arrays(*slots))
    return found, found[0].ndim + end if ends else None, rows if batches else NO_ROWS


def on_arrays(function: Function, things: Sequence[Any]) -> Any:
    slots, axis, rows = lined_up(things)
    shape, size = slots[0].shape, slots[0].size
    with current().within(rows.mask, is_scalar=False):
        wide = [_packed(own) for own in slots] if size > _FEW else [None]
        found = None
        if all(cell is not None for cell in wide):
            result = function(*wide)
            if len(result.cases) == 1 and result.has(*NUMBERS) and not result.is_python:
                found = unpacked(Cell(result.cases, result.dtype, result.widened), size)
        if found is None:
            each = zip(*(own.flat for own in slots), strict=True)
            found = slots_of(function(*map(cell_in, own)) for own in each)
            is_typed = all(isinstance(cell.dtype, np.dtype) for cell in found)
            found = found if is_typed else unified(found)
    if not shape:
        return scalar(cell_in(found[0]))
    is_sparse = any(isinstance(thing, Sparse) for thing in things)
    return (Sparse if is_sparse else Array)(found.reshape(shape), axis, rows)


def _packed(slots: Slots) -> Cell | None:
    first = slots.flat[0]
    if isinstance(first, Cell) and not any(slots.strides) and first.has(*NUMBERS, Kind.NAN):
        return first
    return packed(slots)
