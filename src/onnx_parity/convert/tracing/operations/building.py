"""Makes tables and columns from other things, and joins them side by side."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from onnx_parity.convert.sharing import columns_are_views
from onnx_parity.convert.tracing.objects.base import StandIn, Unusable, holds_stand_in
from onnx_parity.convert.tracing.objects.batches import Listed, RowIndex, of_batch
from onnx_parity.convert.tracing.objects.broadcasting import aligned, is_single_value, joint_rows
from onnx_parity.convert.tracing.objects.conversions import (
    as_array,
    lifted,
    same_rows,
    unified,
    value_cell,
)
from onnx_parity.convert.tracing.objects.forms import forms_of
from onnx_parity.convert.tracing.objects.grids import (
    SINGLE,
    Array,
    Grid,
    Row,
    Rows,
    Series,
    cell_in,
    source_of,
)
from onnx_parity.convert.tracing.objects.registry import function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar
from onnx_parity.convert.tracing.objects.tables import COLUMNS, Dummies, Table
from onnx_parity.convert.tracing.operations.columns import reindex
from onnx_parity.convert.tracing.operations.selecting import by_place, new_column
from onnx_parity.convert.tracing.operations.stacking import below_each_other
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import OBJECT, Cell, constant, inferred
from onnx_parity.convert.tracing.values.numbers import as_column


def _indexed(rows: Rows | None, index: Any) -> Rows:
    """Return the rows of a new object, whose data has `rows`."""
    if index is None:
        return SINGLE if rows is None else rows if rows.index else rows.renumbered()
    if not isinstance(index, RowIndex):
        if rows is None and not holds_stand_in(index) and len(index) == 1:
            return SINGLE
        by_place().escaped()
    if rows is not None and not rows.index:
        same_rows([index, RowIndex(rows)])
    return index.rows if index.rows.index else index.rows.renumbered()


def _from_columns(data: Mapping[Any, Any], index: Any) -> Table:
    values = [lifted(value) for value in data.values()]
    for value in (own for own in values if isinstance(own, Unusable)):
        value.escaped()
    labelled = [own for own in values if isinstance(own, Series)]
    plain = [own for own in values if isinstance(own, Listed) or getattr(own, "axis", None) == 0]
    rows = _indexed(joint_rows(labelled) if labelled else plain[0].rows if plain else None, index)
    if rows.is_single:
        values = [own[0] if isinstance(own, list) and len(own) == 1 else own for own in values]
    return Table(list(data), [new_column(value, rows) for value in values], rows)


def _record(item: Any) -> tuple[Any, list[Cell]]:
    """Return the names and the cells of what becomes one row of a table."""
    if isinstance(item, Row):
        return item.labels, [inferred(cell) for cell in item.cells()]
    if isinstance(item, Array):
        return None, item.cells()
    if isinstance(item, Mapping):
        return list(item), [as_column(value_cell(value)) for value in item.values()]
    values = item if isinstance(item, list | tuple) else [item]
    return getattr(item, "_fields", None), [as_column(value_cell(value)) for value in values]


def table_of_records(item: Any, rows: Rows, columns: Any = None) -> Table:
    names, cells = _record(item)
    if names is None or (columns is not None and isinstance(item, tuple)):
        return Table(pd.RangeIndex(len(cells)) if columns is None else list(columns), cells, rows)
    table = Table(names, cells, rows)
    keys = {tuple(own) for _, own in forms_of(item) if isinstance(own, Mapping)}
    if len(keys) > 1:
        optional = tuple(name for name in names if any(name not in own for own in keys))
        table.dummies = [Dummies.of_records(optional)]
    return table if columns is None else reindex(table, columns=columns)


@function(pd.DataFrame, always=True)
def _table(
    data: Any = None, index: Any = None, columns: Any = None, dtype: Any = None, copy: Any = None
) -> Any:
    data = lifted(data)
    if not holds_stand_in(data, index):
        is_empty = data is None and index is None and columns is None
        return Table([], [], None) if is_empty else pd.DataFrame(data, index, columns, dtype, copy)
    if isinstance(data, Series):
        data = (
            {data.name or 0: data}
            if columns is None or data.name is not None
            else {columns[0]: data}
        )
    if data is None or is_single_value(data):
        fill = constant(float("nan")).typed(OBJECT) if data is None else as_column(value_cell(data))
        names = [] if columns is None else list(columns)
        table = Table(names, [fill] * len(names), _indexed(None, index))
    elif isinstance(data, Table | Mapping):
        table = data.like(data.slots) if isinstance(data, Table) else _from_columns(data, index)
        table = table if columns is None else reindex(table, columns=columns)
    elif isinstance(data, Listed):
        table = table_of_records(data.item, _indexed(data.rows, index), columns)
    elif isinstance(data, list | tuple) and len(data) == 1 and not isinstance(data[0], Series):
        table = table_of_records(data[0], _indexed(None, index), columns)
    else:
        table = _from_array(as_array(data), index, columns)
        _may_share(data, table.columns, copy)
    return table if dtype is None else table.attribute("astype")(dtype)


def _may_share(data: Any, columns: list[Series], copy: Any) -> None:
    if isinstance(data, Array) and (copy is False or (copy is None and columns_are_views())):
        data.may_be_view = True
        for column in columns:
            column.views.append(data)


def _from_array(array: Array, index: Any, columns: Any) -> Table:
    if array.owner == "sparse":
        current().refuse_use("on a sparse matrix", "Call `toarray()` first.")
    if array.axis not in (0, None) or array.slots.ndim > 2 or len(array.slots) != 1:
        of_batch("makes a table whose rows are not the batch's rows").escaped()
    rows = _indexed(array.rows if array.axis == 0 else None, index)
    names = pd.RangeIndex(array.slots.size) if columns is None else pd.Index(columns)
    slots = [
        new_column(Array(array.slots.reshape(-1)[n : n + 1], array.axis, array.rows), rows)
        if source_of(slot).dtype.kind in "OU"
        else slot
        for n, slot in enumerate(array.slots.flat)
    ]
    return Table(names, slots, rows)


@function(pd.DataFrame.from_records, pd.DataFrame.from_dict)
def _from_records(data: Any, *, columns: Any = None) -> Any:
    return _table(data, columns=columns)


@function(pd.Series)
def _series(
    data: Any = None, index: Any = None, dtype: Any = None, name: Any = None, copy: Any = None
) -> Any:
    data = lifted(data)
    found: Any = None
    if isinstance(data, Row) and index is None:
        found = Row(data.slots, data.labels, name)
    elif isinstance(data, Mapping | Row):
        values = data if isinstance(data, Mapping) else data.attribute("to_dict")()
        labels = list(values if index is None else index)
        found = Row([value_cell(values.get(own, float("nan"))) for own in labels], labels, name)
    elif isinstance(data, list | tuple) or (isinstance(data, Array) and data.axis is None):
        cells = data.cells() if isinstance(data, Array) else [value_cell(own) for own in data]
        if len(cells) > 1 or index is not None:
            found = Row(cells, range(len(cells)) if index is None else index, name)
        else:
            data = Scalar(cells[0])
    if found is not None and dtype is None:
        found.slots = unified(found.slots, in_pandas=True)
    if found is None:
        rows = _indexed(data.rows if isinstance(data, Grid | Listed) else None, index)
        own = getattr(data, "name", None) if name is None else name
        value = float("nan") if data is None else data
        cell = (
            aligned(value, rows).typed(OBJECT)
            if dtype in (object, "object")
            else new_column(value, rows)
        )
        found = Series(cell, rows, own)
        _may_share(data, [found], copy)
    return found if dtype is None else found.attribute("astype")(dtype)


@function(pd.concat)
def _concat(
    objs: Any,
    *,
    axis: Any = 0,
    ignore_index: bool = False,
    join: str = "outer",
    sort: bool = False,
    keys: Any = None,
    copy: Any = None,
) -> Any:
    if isinstance(objs := lifted(objs), StandIn):
        return below_each_other(objs, ignore_index=ignore_index or axis in COLUMNS)
    keys, parts = (
        (list(objs), list(objs.values())) if isinstance(objs, Mapping) else (keys, list(objs))
    )
    parts = [own for own in parts if own is not None and getattr(own, "has_rows", True)]
    if axis not in COLUMNS:
        return below_each_other(parts, ignore_index=ignore_index or keys is not None)
    if not all(isinstance(part, Table | Series) for part in parts):
        of_batch("joins a fixed table to the rows by their index", "Use `merge`.").escaped()
    rows, names, slots, unnamed = joint_rows(parts), [], [], 0
    if join != "outer" or sort:
        rows = replace(rows, mask=same_rows(parts).mask)
    for part in parts:
        columns = part.items() if isinstance(part, Table) else [(part.name, part)]
        for name, column in columns:
            names.append(unnamed if name is None else name)
            unnamed += name is None
            slots.append(column.slots[0] if column.rows.are(rows) else aligned(column, rows))
    table = Table(pd.RangeIndex(len(slots)) if ignore_index else keys or names, slots, rows)
    table.dummies = [own for part in parts for own in getattr(part, "dummies", ())]
    return table


def side_by_side(table: Table, other: Any, how: str, lsuffix: str, rsuffix: str) -> Table:
    """As `join` on the index."""
    found = table.like(table.slots)
    for part in other if isinstance(other, list) else [other]:
        if how != "left" and not part.rows.are(table.rows):
            current().refuse_use(f"with how={how!r} on some of the rows", 'Pass `how="left"`.')
        columns = part.items() if isinstance(part, Table) else [(part.name, part)]
        shared = [name for name, _ in columns if name in found.names]
        found = found.like(
            found.slots, [f"{n}{lsuffix}" if n in shared else n for n in found.names]
        )
        for name, column in columns:
            found.put(f"{name}{rsuffix}" if name in shared else name, aligned(column, table.rows))
        found.dummies += getattr(part, "dummies", [])
    return found


@method("row", "to_frame")
def _row_to_frame(row: Row) -> Any:
    return _Turned(Table(row.labels, [as_column(cell_in(slot)) for slot in row.slots], SINGLE))


class _Turned(StandIn):
    """A row as a table of one column, which can only be turned back."""

    owner, real_type = "turned row", pd.DataFrame

    def __init__(self, table: Table) -> None:
        self._table = table

    def other_attribute(self, name: str) -> Any:
        return self._table if name == "T" else super().other_attribute(name)
