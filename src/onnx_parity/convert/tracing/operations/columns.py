"""The columns of a table: adding, dropping, renaming, reordering, and asking for their types."""

import copy
import dataclasses
import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.sharing import columns_are_views
from onnx_parity.convert.tracing.loops import collected
from onnx_parity.convert.tracing.masks import both, either, negated
from onnx_parity.convert.tracing.objects.base import StandIn, holds_stand_in
from onnx_parity.convert.tracing.objects.batches import AnyRow, Listed, RowIndex, of_batch
from onnx_parity.convert.tracing.objects.broadcasting import aligned, require_same_index
from onnx_parity.convert.tracing.objects.conversions import lifted
from onnx_parity.convert.tracing.objects.forms import with_parts
from onnx_parity.convert.tracing.objects.grids import Grid, Row, Series, cell_in, source_of
from onnx_parity.convert.tracing.objects.registry import attribute, function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar
from onnx_parity.convert.tracing.objects.tables import COLUMNS, ROWS, Table
from onnx_parity.convert.tracing.operations.selecting import (
    by_place,
    chosen_rows,
    is_list_of_names,
    new_column,
    put_in_table,
)
from onnx_parity.convert.tracing.operations.writing import in_place
from onnx_parity.convert.tracing.trace import current, deliberate
from onnx_parity.convert.tracing.values.cells import OBJECT, constant, flag, inferred, missing
from onnx_parity.convert.tracing.values.numbers import as_column


def _empty(table: Table) -> Any:
    """Return a real table without rows, whose columns are named by their places."""
    types = [source_of(slot).dtype for slot in table.slots]
    made = {dtype: pd.Series([], dtype=dtype) for dtype in set(types)}
    return pd.DataFrame({place: made[dtype] for place, dtype in enumerate(types)})


@attribute("DataFrame", "columns")
@method("DataFrame", "keys")
def _columns(table: Table) -> Any:
    if table.dummies:  # so that `name in table.columns` finds the table
        current().memory[id(table.names)] = table.names, table
    if any(own.are_parts or own.optional is not None for own in table.dummies):
        table.closed()
    return table.names


@attribute("DataFrame", "dtypes")
def _dtypes(table: Table) -> Any:
    return pd.Series([source_of(slot).dtype for slot in table.slots], table.names, object)


@attribute("DataFrame Series", "index")
def _index(target: Any) -> Any:
    return RowIndex(target.rows)


@attribute("row", "index")
@method("row", "keys")
def _labels(row: Row) -> Any:
    return row.labels


@attribute("Series row", "name")
def _name(target: Any) -> Any:
    return target.name


@attribute("DataFrame Series index", "empty")
def _is_empty(target: Any) -> Any:
    if isinstance(target, Table) and not (target.columns or target.dummies):
        return True
    return (
        True
        if target.rows.mask is False
        else False
        if target.rows.mask is True
        else AnyRow(target.rows.mask, is_negated=True)
    )


@attribute("Series", "hasnans")
def _hasnans(column: Series) -> Any:
    return AnyRow(both(column.rows.mask, missing(column.cell)))


@method("index", "copy tolist to_list to_numpy")
def _same_index(index: RowIndex) -> Any:
    return index


@method("DataFrame Series row", ".=")
def _store(target: Any, name: str, value: Any) -> None:
    if name == "name" and not isinstance(target, Table):
        target.name = value
    elif name == "index" and isinstance(value, RowIndex) and value.rows.are(target.rows):
        target.rows = value.rows if value.rows.index else value.rows.renumbered()
    elif name == "columns" and isinstance(target, Table):
        target.become(_set_axis(target, value, axis=1))
    elif isinstance(target, Table) and name != "index" and target.has(name):
        put_in_table(target, name, value)
    elif isinstance(target, Row) and name in target.labels:
        target[name] = value
    else:
        current().refuse(f"sets the attribute `{name}` of a {target.owner}", "Assign with `[]`.")


@method("DataFrame", "set_axis")
def _set_axis(table: Table, labels: Any, *, axis: Any = 0) -> Table:
    if axis not in COLUMNS:
        by_place().escaped()
    found = table.closed(is_counted=True).like(table.slots, pd.Index(labels))
    found.dummies = []
    return found


@method("DataFrame Series row list", "copy")
def _copy(target: Any, deep: bool = True) -> Any:
    if isinstance(target, Listed):
        return Listed(target.item, target.rows)
    if isinstance(target, Row):
        return Row(target.slots, target.labels, target.name)
    if not deep:
        current().refuse_use("with deep=False", "Leave that out.")
    return target.like(target.slots if isinstance(target, Table) else target.slots[0])


@function(copy.copy)
def _copied(thing: Any) -> Any:
    if not isinstance(thing := lifted(thing), StandIn):
        return copy.copy(thing)
    return thing if isinstance(thing, Scalar) else thing.attribute("copy")()


@function(dataclasses.asdict, always=True)
def _as_dict(obj: Any) -> Any:
    if dataclasses.is_dataclass(obj):
        return {own.name: _as_dict(getattr(obj, own.name)) for own in dataclasses.fields(obj)}
    if type(obj) in (list, tuple):
        return type(obj)(map(_as_dict, obj))
    return (
        {key: _as_dict(own) for key, own in obj.items()} if type(obj) is dict else _deep_copy(obj)
    )


@function(copy.deepcopy)
def _deep_copy(thing: Any) -> Any:
    if not holds_stand_in(thing := lifted(thing)):
        return copy.deepcopy(thing)
    if isinstance(thing, Listed):
        return collected(thing, _deep_copy)
    if isinstance(thing, dict):
        return with_parts(thing, {key: _deep_copy(value) for key, value in thing.items()})
    return _copied(thing) if isinstance(thing, StandIn) else type(thing)(map(_deep_copy, thing))


@method("DataFrame", "assign")
def _assign(table: Table, /, **columns: Any) -> Table:
    found = table.like(table.slots)
    for name, value in columns.items():
        is_function = callable(value) and not isinstance(value, StandIn)
        put_in_table(found, name, current().call(value, found) if is_function else value)
    return found


@method("DataFrame", "insert")
def _insert(table: Table, loc: int, column: Any, value: Any) -> None:
    slots = table.slots
    slots.insert(loc, new_column(value, table.rows))
    table.become(table.like(slots, table.names.insert(loc, column)))


@method("DataFrame", "drop")
def _drop(
    table: Table,
    labels: Any = None,
    *,
    axis: Any = 0,
    columns: Any = None,
    index: Any = None,
    errors: str = "raise",
    inplace: bool = False,
) -> Any:
    if columns is None and axis not in COLUMNS:
        choice = chosen_rows(labels if index is None else index, table.rows, by_label=True)
        if choice is None or choice.is_one:
            by_place().escaped()
        found = table.like(table.slots, rows=table.rows.where(negated(choice.mask)))
        return in_place(table, found, inplace=inplace)
    if index is not None:
        return in_place(
            table, _drop(_drop(table, index=index), columns=columns, errors=errors), inplace=inplace
        )
    gone = labels if columns is None else columns
    gone = list(gone) if is_list_of_names(gone) or isinstance(gone, set) else [gone]
    if absent := [name for name in gone if not table.has(name) and errors == "raise"]:
        raise KeyError(f"{absent} not found in axis")
    found = table.taken(np.flatnonzero(~table.names.isin(gone)).tolist())
    found.dummies = [own.without(gone) for own in found.dummies]
    return in_place(table, found, inplace=inplace)


@method("row", "drop")
def _drop_labels(row: Row, labels: Any, errors: str = "raise") -> Any:
    return row[list(row.labels.drop(labels, errors=errors))]


@method("DataFrame", "rename")
def _rename(
    table: Table, mapper: Any = None, *, columns: Any = None, axis: Any = 0, inplace: bool = False
) -> Any:
    if columns is None and axis not in COLUMNS:
        by_place().escaped()
    change = mapper if columns is None else columns
    table = table.closed() if callable(change) else table
    for name in () if callable(change) else change:
        table.has(name)
    names = pd.DataFrame(columns=table.names).rename(columns=change).columns
    found, new = table.like(table.slots, names), dict(zip(table.names, names, strict=True))
    found.dummies = [
        replace(own, optional=own.optional and tuple(new.get(n, n) for n in own.optional))
        for own in found.dummies
    ]
    return in_place(table, found, inplace=inplace)


@method("Series", "rename")
def _renamed(column: Series, index: Any) -> Series:
    if callable(index) or isinstance(index, dict):
        by_place().escaped()
    return Series(column.slots[0], column.rows, index)


@method("DataFrame", "add_prefix")
def _add_prefix(table: Table, prefix: str) -> Any:
    return _rename(table, columns=lambda name: f"{prefix}{name}")


@method("DataFrame", "add_suffix")
def _add_suffix(table: Table, suffix: str) -> Any:
    return _rename(table, columns=lambda name: f"{name}{suffix}")


@method("DataFrame", "reindex")
def reindex(
    table: Table,
    labels: Any = None,
    *,
    columns: Any = None,
    index: Any = None,
    axis: Any = 0,
    fill_value: Any = np.nan,
) -> Table:
    if columns is None and axis not in COLUMNS:
        rows = _rows_of(labels if index is None else index, table)
        return table.like(
            (
                _reindexed(own, RowIndex(rows), fill_value=fill_value).cell
                for _, own in table.items()
            ),
            rows=rows,
        )
    if index is not None:
        table = reindex(table, index=index, fill_value=fill_value)
    names = pd.Index(list(labels if columns is None else columns))
    seen, fill = set(table.names), as_column(constant(fill_value))
    own = table.like(table.slots)
    made = [name for name in names if name not in seen and own.has(name)]
    if (made and fill_value != 0) or any(own.lacks(names, fill_value) for own in table.dummies):
        table.closed()
    places, slots = own.names.get_indexer(names), own.slots
    return Table(names, [slots[n] if n >= 0 else fill for n in places], table.rows)


def _rows_of(index: Any, target: Any) -> Any:
    if not isinstance(index, RowIndex):
        by_place().escaped()
    require_same_index(index.rows, target.rows)
    return index.rows


@method("Series", "reindex")
def _reindexed(column: Series, index: Any, *, fill_value: Any = np.nan) -> Series:
    rows = _rows_of(index, column)
    found = Series(aligned(column, rows), rows, column.name)
    if pd.isna(fill_value):
        return found
    is_own = Series(flag(column.rows.mask, np.dtype(bool)), rows)
    filled: Series = found.attribute("where")(is_own, fill_value)
    return filled


@method("DataFrame", "align")
def _align(
    table: Table, other: Any, join: str = "outer", axis: Any = None, fill_value: Any = np.nan
) -> Any:
    if axis not in COLUMNS or join != "right" or not isinstance(other, pd.DataFrame):
        current().refuse_use("in this way", "Use `reindex(columns=...)`.")
    return reindex(table, columns=other.columns, fill_value=fill_value), other


@method("DataFrame", "select_dtypes")
def _select_dtypes(table: Table, include: Any = None, exclude: Any = None) -> Table:
    try:
        places = _empty(table).select_dtypes(include, exclude).columns
    except (TypeError, ValueError) as error:
        raise deliberate(error) from None
    return table.taken(list(places))


@method("DataFrame", "filter")
def _filter(
    table: Table, items: Any = None, like: Any = None, regex: Any = None, axis: Any = 1
) -> Any:
    if axis not in COLUMNS:
        by_place().escaped()
    places = pd.DataFrame([range(len(table.closed().names))], columns=table.names)
    return table.taken(places.filter(items, like, regex).iloc[0].tolist())


@method("DataFrame Series", "sort_index")
def _sort_index(target: Any, axis: Any = 0, *, inplace: bool = False) -> Any:
    if axis in COLUMNS:
        return in_place(target, target.closed().taken(target.names.argsort()), inplace=inplace)
    if not current().has_default_index or str(target.rows.index).startswith("the "):
        by_place().escaped()
    return in_place(target, _copy(target), inplace=inplace)


@method("DataFrame", "set_index")
def _set_index(table: Table, keys: Any, *, drop: bool = True, inplace: bool = False) -> Any:
    found = _drop(table, columns=keys) if drop else _copy(table)
    found.rows = replace(table.rows, index=f"the column {keys}")
    return in_place(table, found, inplace=inplace)


@method("DataFrame Series", "reset_index")
def _reset_index(target: Any, *, drop: bool = False, inplace: bool = False) -> Any:
    if not drop:
        of_batch("makes a column of the index", "Pass `drop=True`.").escaped()
    found = target if inplace else _copy(target)
    found.rows = target.rows.renumbered()
    return None if inplace else found


@method("DataFrame Series", "dropna")
def _dropna(
    target: Any, *, subset: Any = None, how: str = "any", axis: Any = 0, inplace: bool = False
) -> Any:
    if axis in COLUMNS:
        of_batch("drops the columns that have gaps", "Name the columns to drop.").escaped()
    looked_at = target if subset is None else target[subset]
    gaps = [missing(cell_in(slot)) for slot in looked_at.slots]
    rows = target.rows.where(negated(either(*gaps) if how == "any" else both(*gaps)))
    if isinstance(target, Table):
        return in_place(target, target.like(target.slots, rows=rows), inplace=inplace)
    found = target if inplace else _copy(target)
    found.rows = rows
    return None if inplace else found


@method("DataFrame Series", "infer_objects")
def _infer_objects(target: Any, copy: Any = None) -> Any:
    cells = [inferred(c) if c.dtype == OBJECT else c for c in map(cell_in, target.slots)]
    return target.like(cells if isinstance(target, Table) else cells[0])


@method("Series", "to_frame")
def _to_frame(column: Series, name: Any = None) -> Table:
    own = column.name if name is None else name
    table = Table([0 if own is None else own], column.slots, column.rows)
    table.columns = [column.view(own)] if columns_are_views() else table.columns
    return table


@method("DataFrame Series", "squeeze")
def _squeeze(target: Any, axis: Any = None) -> Any:
    is_one = isinstance(target, Table) and len(target.closed().names) == 1 and axis not in ROWS
    return target.column(0) if is_one else target


@method("DataFrame", "items")
def _items(table: Table) -> Any:
    return table.closed().items()


@method("row", "items")
def _row_items(row: Row) -> Any:
    return list(zip(row.labels, row.parts(), strict=True))


@method("DataFrame Series", "pipe")
def _pipe(target: Any, func: Any, /, *arguments: Any, **options: Any) -> Any:
    return current().call(func, target, *arguments, **options)


def _type_test(test: Any, thing: Any) -> Any:
    return test(source_of(thing.slots.flat[0]).dtype) if isinstance(thing, Grid) else False


for _test in (
    getattr(pd.api.types, n)
    for n in dir(pd.api.types)
    if n.startswith("is_") and n.endswith("_dtype")
):
    function(_test)(functools.partial(_type_test, _test))
