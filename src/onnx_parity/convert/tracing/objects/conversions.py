"""Turns one kind of stand-in into another, as `np.asarray` and a loop over rows do."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.convert.sharing import columns_are_views
from onnx_parity.convert.tracing.objects.base import StandIn, holds_stand_in, require_up_to_date
from onnx_parity.convert.tracing.objects.batches import Appended, Listed
from onnx_parity.convert.tracing.objects.grids import (
    Array,
    Row,
    Rows,
    Series,
    Slots,
    cell_in,
    runs_of,
    slots_of,
    source_of,
    unpacked,
)
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of, scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import casts
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    OBJECT,
    Cell,
    Items,
    Kind,
    as_python,
    chained,
    constant,
    numpy_dtype,
)
from onnx_parity.convert.tracing.values.numbers import common_type
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT

NO_ROWS = Rows(index=None)
_KINDS = {"b": Kind.BOOL, "i": Kind.INT, "u": Kind.INT, "f": Kind.FLOAT}
_LONGEST = 1000  # of a list that a loop may have appended to


def lifted(thing: Any) -> Any:
    """Return the stand-in for a real list that a traced loop has filled, or else the thing."""
    if isinstance(thing, Listed):
        require_up_to_date(thing)
    if type(thing) is not list or len(thing) > _LONGEST or Appended not in set(map(type, thing)):
        return thing
    parts = [own.found if isinstance(own, Appended) else [own] for own in thing]
    if len(parts) == 1:
        return lifted(parts[0]) if isinstance(parts[0], Listed) else parts[0]
    if any(isinstance(part, Listed) for part in parts):
        current().refuse_batch("puts the answers for the rows into one list with other things")
    return Scalar(Cell.of(Kind.LIST, functools.reduce(chained, map(items_of, parts))))


def items_of(words: Any) -> Items:
    """Return a list of single values as the items of one cell."""
    if isinstance(words, Scalar):
        items: Items = words.cell.value(Kind.LIST)
        return items
    trace = current()
    present = trace.for_each_row(trace.constant(value=True, dtype=BOOL))
    own = [Items(cell_of(word), present) for word in words]
    return functools.reduce(chained, own) if own else constant([]).value(Kind.LIST)


def value_cell(thing: Any) -> Cell:
    """As `cell_of`, for a list of texts too."""
    thing = lifted(thing)
    if isinstance(thing, list) and holds_stand_in(thing):
        return Cell.of(Kind.LIST, items_of(thing))
    if isinstance(thing, Array) and thing.axis is None and thing.slots.size == 1:
        return thing.cells()[0]
    return cell_of(thing)


def fixed_slots(values: Any) -> Slots:
    """Return a real array as slots."""
    array = values.toarray() if scipy.sparse.issparse(values) else np.asarray(values)
    if array.dtype.kind in "fb" and array.size > 16:
        dtype = array.dtype if array.dtype in (FLOAT, BOOL) else DOUBLE
        wide = Cell.of(_KINDS[array.dtype.kind], current().constant(array, dtype), array.dtype)
        return unpacked(wide, array.size).reshape(array.shape)
    return slots_of((constant(own).typed(array.dtype) for own in array.flat), array.shape)


def cast_slots(slots: Slots, dtype: Any, cast: Any = casts.in_array) -> Slots:
    if cast is casts.in_array and all(_is_of(own, dtype) for own in slots.flat):
        return slots.copy()
    if np.dtype(dtype).kind not in "fiub":
        return slots_of((cast(cell_in(own), dtype) for own in slots.flat), slots.shape)
    runs = [unpacked(cast(cell, dtype), width) for cell, width in runs_of(slots.flat)]
    return np.concatenate(runs).reshape(slots.shape) if runs else slots


def _is_of(slot: Any, dtype: Any) -> bool:
    return source_of(slot).dtype is not None and source_of(slot).dtype == dtype


def unified(slots: Slots, *, in_pandas: bool = False) -> Slots:
    """Return slots in the one type that an array of them has."""
    sources = list({id(cell): cell for cell in map(source_of, slots.flat)}.values())
    dtype = common_type(sources) if sources else DOUBLE
    has_booleans = any(numpy_dtype(cell.dtype) == BOOL for cell in sources)
    has_none = any(cell.has(Kind.NONE) and not cell.is_python for cell in sources)
    if has_none or (in_pandas and has_booleans and dtype != BOOL):
        dtype = OBJECT
    if dtype == OBJECT and all(c.has(*NUMBERS) and c.is_nullable for c in sources):
        dtype = DOUBLE
    if dtype.kind == "i" and any(cell.has(Kind.NAN) for cell in sources):
        dtype = DOUBLE
    return cast_slots(slots, INT if dtype.kind == "i" and dtype.itemsize > 8 else dtype)


def same_rows(grids: Sequence[Any]) -> Rows:
    """Return the rows of objects that are combined place by place."""
    first, *others = (grid.rows for grid in grids)
    if not all(first.are(other) for other in others):
        current().refuse_batch(
            "combines by position values of different rows",
            "Select both with the same condition.",
        )
    found: Rows = first
    return found


def as_array(thing: Any) -> Array:
    thing = lifted(thing)
    require_up_to_date(thing)
    if isinstance(thing, Array):
        return thing
    if isinstance(thing, Table | Series | Row):
        return _values_of(thing)
    if isinstance(thing, Listed):
        inner = as_array(thing.item)
        if inner.axis is not None:
            current().refuse_batch("puts whole columns into each row")
        return Array(inner.slots[None], 0, thing.rows)
    if isinstance(thing, list | tuple) and holds_stand_in(thing):
        return stacked([as_array(own) for own in thing])
    if isinstance(thing, StandIn):
        return Array(unified(slots_of([cell_of(thing)], ())), None, NO_ROWS)
    return Array(fixed_slots(thing), None, NO_ROWS)


def _values_of(thing: Table | Series | Row) -> Array:
    slots = slots_of(thing.closed().slots, (1, -1)) if isinstance(thing, Table) else thing.slots
    axis = None if isinstance(thing, Row) or thing.rows.is_single else 0
    found = Array(unified(slots, in_pandas=True), axis, thing.rows.unlabelled())
    if isinstance(thing, Series) and _is_of(slots[0], found.dtype):
        found.slots = thing.slots
        found.shares(thing)
        for column in [thing] if thing.column is None else [thing, thing.column]:
            column.views.append(found)
    elif isinstance(thing, Table) and all(_is_of(own, found.dtype) for own in slots.flat):
        found.may_be_view = columns_are_views()
        for column in thing.columns:
            column.views.append(found)
    return found


def stacked(arrays: Sequence[Array]) -> Array:
    """As `np.array` of a list."""
    axes = {array.axis for array in arrays}
    if len(axes) > 1:
        current().refuse_batch("puts whole columns and single values into one array")
    axis = axes.pop()
    slots = unified(np.stack([array.slots for array in arrays]))
    return (
        Array(slots, None, NO_ROWS) if axis is None else Array(slots, axis + 1, same_rows(arrays))
    )


def row_of(table: Table, name: Any = None) -> Row:
    return Row(unified(slots_of(table.closed().slots), in_pandas=True), table.names, name)


def python_values(array: Array) -> Any:
    """As `tolist`."""
    if array.axis == 0:
        return Listed(python_values(Array(array.slots[0, ...], None, NO_ROWS)), array.rows)
    if not array.slots.ndim:
        return scalar(as_python(array.cells()[0]))
    axis = array.axis and array.axis - 1
    return [
        python_values(Array(array.slots[n, ...], axis, array.rows)) for n in range(len(array.slots))
    ]


def is_fixed_table(thing: Any) -> bool:
    return isinstance(thing, pd.DataFrame | pd.Series)
