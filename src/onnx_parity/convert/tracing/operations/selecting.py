"""Reads and writes parts of tables, columns and rows: `[]`, `loc`, `iloc`, `at` and `iat`."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.sharing import columns_are_views
from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.objects.base import StandIn, Unusable, holds_stand_in
from onnx_parity.convert.tracing.objects.batches import (
    Accessor,
    Listed,
    RowIndex,
    RowNumber,
    of_batch,
)
from onnx_parity.convert.tracing.objects.broadcasting import aligned, is_single_value
from onnx_parity.convert.tracing.objects.conversions import as_array, lifted, row_of, value_cell
from onnx_parity.convert.tracing.objects.grids import (
    SINGLE,
    Array,
    Grid,
    Row,
    Rows,
    Series,
    slots_of,
    source_of,
)
from onnx_parity.convert.tracing.objects.items import item_at_hand
from onnx_parity.convert.tracing.objects.merging import merged
from onnx_parity.convert.tracing.objects.registry import METHODS, attribute, method
from onnx_parity.convert.tracing.objects.scalars import Scalar, scalar
from onnx_parity.convert.tracing.objects.tables import Table, with_rows
from onnx_parity.convert.tracing.operations.writing import put_cell, require_own_rows
from onnx_parity.convert.tracing.trace import current, deliberate
from onnx_parity.convert.tracing.values import casts
from onnx_parity.convert.tracing.values.cells import (
    GAPS,
    OBJECT,
    Cell,
    Kind,
    as_python,
    chosen,
    constant,
    in_column,
    inferred,
    missing,
    truth,
)
from onnx_parity.convert.tracing.values.numbers import as_column
from onnx_parity.graph.values import DOUBLE

_BY_POSITION = "Take all rows, as with `[:, 1]` for `[0, 1]`, or select them by a condition."


@dataclass(frozen=True)
class Choice:
    mask: Mask = True
    is_one: bool = False  # the row at hand
    is_batch: bool = False  # that row stays a table or a column of one row
    is_slice: bool = False  # of all rows, which gives a view where other keys give a copy


def is_everything(key: Any) -> bool:
    if not isinstance(key, slice):
        return key is Ellipsis
    return not holds_stand_in(key) and key.stop is None and not key.start and key.step in (None, 1)


def _numbering(rows: Rows, *, by_label: bool) -> str | None:
    return rows.index if by_label and rows.index else rows.renumbered().index


def chosen_rows(key: Any, rows: Rows, *, by_label: bool) -> Choice | None:
    """Return None if the key picks rows by their place in the batch."""
    key, own = lifted(key), _numbering(rows, by_label=by_label)
    if is_everything(key):
        return Choice(is_slice=True)
    if isinstance(key, list) and len(key) == 1 and isinstance(key[0], RowNumber):
        return chosen_rows(key[0], rows, by_label=by_label) and Choice(is_one=True, is_batch=True)
    if isinstance(key, RowNumber):
        is_same = rows.is_single or _numbering(key.rows, by_label=True) == own
        return Choice(is_one=True) if is_same else None
    if isinstance(key, RowIndex):
        return Choice(key.rows.mask) if _numbering(key.among, by_label=True) == own else None
    if isinstance(key, Grid | Listed):
        cell = aligned(key, rows)
        if cell.when(Kind.BOOL, *GAPS) is not True:
            return None
        if not cell.is_nullable:
            current().stop(both(rows.mask, missing(cell)), ValueError("a condition is missing"))
        return Choice(both(truth(cell), negated(missing(cell))))
    if isinstance(key, Unusable):
        key.escaped()
    return (
        Choice(is_one=True) if rows.is_single and isinstance(key, int) and key in (0, -1) else None
    )


def by_place() -> Unusable:
    return of_batch("picks rows by their place in the batch", _BY_POSITION)


def is_list_of_names(key: Any) -> bool:
    return isinstance(key, list | pd.Index | pd.Series | np.ndarray | type({}.keys()) | range)


def positions_of(names: Any, key: Any, *, by_label: bool = True) -> Any:
    """Return one position, or a list of them."""
    if holds_stand_in(key):
        current().refuse_use(
            "with a name that depends on the row", "Use `np.where` or `np.select`."
        )
    if by_label and not is_list_of_names(key) and not isinstance(key, slice) and names.is_unique:
        return names.get_loc(key)
    if not by_label and isinstance(key, int) and -len(names) <= key < len(names):
        return key % len(names)
    places = pd.Series(np.arange(len(names)), names)
    try:
        found = (places.loc if by_label else places.iloc)[
            list(key) if is_list_of_names(key) and not isinstance(key, pd.Series) else key
        ]
    except IndexError as error:
        raise deliberate(error) from None
    return found.tolist() if isinstance(found, pd.Series) else int(found)


def _columns(table: Table, key: Any, *, by_label: bool = True) -> Any:
    if is_everything(key):
        return table.like(table.slots)
    if by_label and table.dummies and not isinstance(key, slice):
        for name in key if is_list_of_names(key) else [key]:
            table.has(name)
    places = positions_of((table if by_label else table.closed()).names, key, by_label=by_label)
    if isinstance(places, int):
        return table.column(places)
    found = table.taken(places)
    found.dummies = []
    return found


def _rows(target: Table | Series, choice: Choice | None) -> Any:
    if choice is None:
        return by_place()
    if choice.is_batch:
        return with_rows(target, SINGLE)
    if choice.is_one:
        if isinstance(target, Table):
            return row_of(target, RowNumber(target.rows))
        return scalar(as_python(target.cell) if target.cell.is_python else target.cell)
    if isinstance(target, Series) and choice.is_slice and columns_are_views():
        return target
    return with_rows(target, target.rows.where(choice.mask))


def _called(key: Any, target: Any) -> Any:
    return (
        current().call(key, target)
        if callable(key) and not isinstance(key, StandIn)
        else lifted(key)
    )


def _picks_rows(key: Any) -> bool:
    return isinstance(key, slice | Grid | Listed)


@method("DataFrame", "[]")
def _table_item(table: Table, key: Any) -> Any:
    key = _called(key, table)
    if isinstance(key, Table):
        return METHODS["DataFrame", "where"].run(table, key)
    if _picks_rows(key):
        return _rows(table, chosen_rows(key, table.rows, by_label=False))
    return _columns(table, key)


@method("Series", "[]")
def _series_item(column: Series, key: Any) -> Any:
    return _rows(column, chosen_rows(_called(key, column), column.rows, by_label=True))


@method("row", "[]")
def _row_item(row: Row, key: Any, *, by_label: bool = True) -> Any:
    places = positions_of(row.labels, key, by_label=by_label)
    return row.at(places) if isinstance(places, int) else Row(row.slots[places], row.labels[places])


@method("row", "[]=")
def _put_in_row(row: Row, key: Any, value: Any) -> None:
    require_own_rows(row)
    cell = value_cell(value)
    if row.slots.size and cell.when(Kind.INT) is True:
        first = source_of(row.slots[0])
        cell = in_column(cell, first) if not first.is_python and first.dtype == DOUBLE else cell
    if key not in row.labels:
        row.labels, row.slots = (
            row.labels.insert(len(row.labels), key),
            slots_of([*row.slots, cell]),
        )
    row.slots[row.labels.get_loc(key)] = cell


@method("DataFrame row", "get")
def _get(target: Table | Row, key: Any, default: Any = None) -> Any:
    if isinstance(target, Table) and not is_list_of_names(key) and not target.tested_for(key):
        return default
    try:
        return target[key]
    except KeyError:
        return default


for _name in ("loc", "iloc", "at", "iat"):
    _owner = "iloc" if _name.startswith("i") else "loc"
    attribute("DataFrame Series row", _name)(functools.partial(Accessor, _owner))


@method("loc iloc", "[]")
def _located(indexer: Accessor, key: Any) -> Any:
    target, by_label = indexer.target, indexer.owner == "loc"
    if isinstance(target, Row):
        return _row_item(target, key, by_label=by_label)
    rows, columns = key if isinstance(key, tuple) else (key, None)
    choice = chosen_rows(_called(rows, target), target.rows, by_label=by_label)
    if columns is not None:
        target = _columns(target, columns, by_label=by_label)
    return _rows(target, choice)


def new_column(value: Any, rows: Rows) -> Cell:
    """Return what a table holds once it is given `value` as a column."""
    cell = aligned(value, rows)
    is_text = cell.dtype == OBJECT and cell.has(Kind.TEXT) and cell.when(Kind.TEXT, *GAPS) is True
    return inferred(cell) if is_text and not isinstance(value, Series) else as_column(cell)


def _each_column(value: Any, names: Any, *, by_name: bool) -> list[Any]:
    """Split what is assigned to several columns."""
    value = lifted(value)
    if isinstance(value, Table):
        if by_name:
            return [value[name] if value.has(name) else np.nan for name in names]
        return [column for _, column in value.closed(is_counted=True).items()]
    if by_name and isinstance(value, Row | pd.Series):
        labels = value.labels if isinstance(value, Row) else value.index
        return [value[name] if name in labels else np.nan for name in names]
    if isinstance(value, Series) or is_single_value(value):
        return [value] * len(names)
    if isinstance(value, list | tuple) and all(map(is_single_value, value)):
        return list(value)
    array = as_array(value)
    if array.axis is None and array.slots.ndim == 1:
        return [
            Scalar(cell) if isinstance(value, StandIn) else scalar(cell) for cell in array.cells()
        ]
    if array.slots.ndim == 1:
        return [array] * len(names)
    return [Array(own, array.axis, array.rows) for own in array.slots.T]


def _is_zero(value: Any) -> bool:
    return isinstance(value, int | float) and value == 0


@method("DataFrame", "[]=")
def put_in_table(table: Table, key: Any, value: Any) -> None:
    key, value = lifted(key), lifted(value)
    if isinstance(key, Table):
        table.become(METHODS["DataFrame", "mask"].run(table, key, value))
        return
    if _picks_rows(key):
        _put_located(Accessor("loc", table), (key, slice(None)), value)
        return
    if holds_stand_in(key):
        current().refuse_use("with a name that depends on the row", "Compare it with each name.")
    require_own_rows(table)
    names = list(key) if is_list_of_names(key) else [key]
    values = _each_column(value, names, by_name=False) if is_list_of_names(key) else [value]
    for name, own in zip(names, values, strict=True):
        if not table.has_rows:
            _take_rows(table, own)
        # Code adds a column of zeros where `get_dummies` has not seen the category.
        if not (_is_zero(own) and name not in table.names and table.has(name)):
            _put_column(table, name, new_column(own, table.rows))


def _take_rows(table: Table, value: Any) -> None:
    if not isinstance(value, Series | Array | Listed):
        current().refuse_batch("gives an empty table its first column without any row")
    rows = value.rows if isinstance(value, Series) else value.rows.renumbered()
    table.rows, table.has_rows = rows, True


def _put_column(table: Table, name: Any, cell: Cell) -> None:
    def change(where: Mask) -> None:
        if where is not True:
            current().refuse_batch("writes to all rows while it goes through their groups")
        table.put(name, cell)

    table.write(change)


def _new_value(value: Any, rows: Rows, choice: Choice) -> Cell:
    return value_cell(value) if choice.is_one else aligned(value, rows.where(choice.mask))


@method("Series", "[]=")
def _put_in_series(column: Series, key: Any, value: Any, *, by_label: bool = True) -> None:
    if (choice := chosen_rows(key, column.rows, by_label=by_label)) is None:
        by_place().escaped()
    require_own_rows(column, is_one_row=choice.is_one)
    put_cell(column, _new_value(value, column.rows, choice), choice.mask)


@method("loc iloc", "[]=")
def _put_located(indexer: Accessor, key: Any, value: Any) -> None:
    target, by_label = indexer.target, indexer.owner == "loc"
    if isinstance(target, Row):
        return _put_in_row(target, key if by_label else target.labels[key], value)
    if isinstance(target, Series):
        return _put_in_series(target, key, value, by_label=by_label)
    rows, columns = key if isinstance(key, tuple) else (key, slice(None))
    if (choice := chosen_rows(_called(rows, target), target.rows, by_label=by_label)) is None:
        by_place().escaped()
    require_own_rows(target, is_one_row=choice.is_one)
    if not by_label or isinstance(columns, slice):
        columns = target.closed().names[positions_of(target.names, columns, by_label=by_label)]
    names = list(columns) if is_list_of_names(columns) else [columns]
    if isinstance(value, pd.Series) and is_list_of_names(columns) and not choice.is_one:
        current().refuse_use("with a fixed Series for several rows", "Assign a list.")
    values = _each_column(value, names, by_name=by_label) if is_list_of_names(columns) else [value]
    cells = [_new_value(own, target.rows, choice) for own in values]

    def change(where: Mask) -> None:
        mask = both(where, choice.mask)
        for name, cell in zip(names, cells, strict=True):
            if not target.has(name):
                target.put(name, _first_values(cell, mask))
            elif mask is not False:
                column = target.columns[target.names.get_loc(name)]
                column.slots[0] = in_column(chosen(mask, cell, column.cell), column.cell)
                column.outdate_views()

    return target.write(change)  # type: ignore[no-any-return]


def _first_values(cell: Cell, mask: Mask) -> Cell:
    if mask is True and not current().scopes:
        return as_column(cell)
    found = inferred(chosen(mask, cell, constant(np.nan)))
    return casts.astype(found, float) if found.has(Kind.INT) else found


@method("DataFrame", "del")
def _delete(table: Table, key: Any) -> None:
    table.has(key)
    gone = np.atleast_1d(positions_of(table.names, key))
    table.become(table.taken([n for n in range(len(table.names)) if n not in gone]))


@method("DataFrame", "pop")
def _pop(table: Table, item: Any) -> Any:
    column = table[item]
    _delete(table, item)
    return column


@method("index", "[]")
def _index_item(index: RowIndex, key: Any) -> Any:
    choice = chosen_rows(key, index.rows, by_label=False)
    if choice is None:
        return by_place()
    return (
        RowNumber(index.among)
        if choice.is_one
        else RowIndex(index.rows.where(choice.mask), index.among)
    )


@method("list", "[]")
def _list_item(listed: Listed, key: Any) -> Any:
    choice = chosen_rows(key, listed.rows, by_label=False)
    if choice is None:
        return by_place()
    return item_at_hand(listed) if choice.is_one else Listed(listed.item, listed.rows)


@method("list", "[]=")
def _put_in_list(listed: Listed, key: Any, value: Any) -> None:
    choice = chosen_rows(key, listed.rows, by_label=False)
    if choice is None or not choice.is_one:
        by_place().escaped()

    def change(where: Mask) -> None:
        listed.item = value if where is True else merged([(where, value), (True, listed.item)])

    listed.write(change)
