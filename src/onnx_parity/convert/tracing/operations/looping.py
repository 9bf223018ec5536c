"""`apply`, `map` with a function, and the other ways to go through rows or groups of rows."""

import collections
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.loops import EachRow
from onnx_parity.convert.tracing.masks import negated
from onnx_parity.convert.tracing.objects.base import StandIn, Unusable, refuse_unknown
from onnx_parity.convert.tracing.objects.batches import (
    Groups,
    Listed,
    PerColumn,
    RowNumber,
    of_batch,
)
from onnx_parity.convert.tracing.objects.conversions import as_array, row_of, value_cell
from onnx_parity.convert.tracing.objects.grids import Array, Row, Series, cell_in
from onnx_parity.convert.tracing.objects.items import item_at_hand
from onnx_parity.convert.tracing.objects.registry import attribute, function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar, scalar
from onnx_parity.convert.tracing.objects.tables import COLUMNS, Table
from onnx_parity.convert.tracing.operations.building import table_of_records
from onnx_parity.convert.tracing.operations.mapping import mapped
from onnx_parity.convert.tracing.paths import applied
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import casts
from onnx_parity.convert.tracing.values.cells import (
    Cell,
    Kind,
    as_python,
    chosen,
    constant,
    inferred,
    missing,
)
from onnx_parity.convert.tracing.values.numbers import common_type


def _column_of(result: Any, like: Series | Table, name: Any = None) -> Any:
    if isinstance(result, Row):
        return table_of_records(result, like.rows)
    if isinstance(result, Unusable):
        return _Objects(result, like.rows) if id(result) in current().forms else result
    if isinstance(result, tuple | dict | Array) or (
        isinstance(result, list) and not all(map(_is_text, result))
    ):
        return _Objects(result, like.rows)
    return Series(inferred(value_cell(result)), like.rows, name)


def _is_text(thing: Any) -> bool:
    return isinstance(thing, str) or (hasattr(thing, "cell") and thing.cell.when(Kind.TEXT) is True)


class _Objects(Listed):
    """A column of tuples or dictionaries, which must be taken apart again."""

    owner, real_type = "objects", pd.Series


@attribute("objects", "values")
@method("objects", "tolist to_list to_numpy")
def _tolist(column: _Objects) -> Listed:
    return Listed(column.item, column.rows)


@method("objects", "apply map")
def _apply_to_objects(column: _Objects, func: Any) -> Any:
    rows = column.rows.renumbered()
    return _column_of(
        applied(func, lambda: [item_at_hand(column)], rows), Series(constant(0), rows)
    )


@method("Series", "apply transform")
def _apply(column: Series, func: Any, *, args: Any = (), **options: Any) -> Any:
    if isinstance(func, np.ufunc) or (current().operation == "transform" and not callable(func)):
        return current().call(func, column, *args, **options)
    if isinstance(func, str | list | dict):
        refuse_unknown(f"apply({func!r})")
    cell, rows = column.cell, column.rows
    if skips_gaps := cell.is_categorical and _apply_skips_missing_categories():
        rows = rows.where(negated(missing(cell)))
    found = _column_of(
        applied(func, lambda: [scalar(as_python(cell)), *args], rows, **options),
        column,
        column.name,
    )
    return _with_gaps(found, cell) if skips_gaps else found


@functools.cache
def _apply_skips_missing_categories() -> bool:
    """It does before pandas 3."""
    return bool(pd.Series([None, "a"], dtype="category").apply(bool).isna().any())


def _with_gaps(found: Series, given: Cell) -> Series:
    return found.like(inferred(chosen(missing(given), constant(np.nan), found.cell)))


@method("Series", "map")
def _map(column: Series, arg: Any, na_action: Any = None) -> Any:
    if isinstance(arg, Mapping | pd.Series | StandIn):
        return mapped(column, arg, na_action)
    cell = column.cell
    rows = column.rows if na_action is None else column.rows.where(negated(missing(cell)))
    found = _column_of(applied(arg, lambda: [scalar(as_python(cell))], rows), column, column.name)
    return found if na_action is None else _with_gaps(found, cell)


@method("DataFrame", "map applymap")
def _map_table(table: Table, func: Any, na_action: Any = None) -> Table:
    return table.like(_map(own, func, na_action).slots[0] for _, own in table.closed().items())


@method("DataFrame", "apply transform agg")
def _apply_table(
    table: Table,
    func: Any,
    axis: Any = 0,
    *,
    raw: bool = False,
    result_type: Any = None,
    args: Any = (),
    **options: Any,
) -> Any:
    trace = current()
    if isinstance(func, str):
        return table.attribute(func)(*args, axis=axis, **options)
    if isinstance(func, list) and axis in COLUMNS and trace.operation == "agg":
        names = [own if isinstance(own, str) else own.__name__ for own in func]
        if any(own in (np.std, np.var, np.median) for own in func):  # pandas 3 changed these
            trace.refuse_use("with NumPy's std, var or median", 'Give its name, such as "std".')
        cells = (_apply_table(table, own, axis).cell for own in func)
        return Table(names, cells, table.rows)
    if isinstance(func, np.ufunc):
        return trace.call(func, table)
    if axis not in COLUMNS:
        if not table.names.is_unique:
            trace.refuse_use("on columns that share a name", "Rename them first.")
        results = {
            name: trace.call(func, as_array(own) if raw else own, *args, **options)
            for name, own in table.closed().items()
        }
        if all(isinstance(own, Unusable) for own in results.values()):
            return PerColumn(results)
        if all(map(np.isscalar, results.values())):
            return pd.Series(results)
        return trace.call(pd.DataFrame, results, index=table.attribute("index"))

    def arguments() -> list[Any]:
        row = row_of(table, RowNumber(table.rows))
        return [as_array(row) if raw else row, *args]

    result = applied(func, arguments, table.rows, **options)
    if result_type == "expand" and isinstance(result, list | tuple | dict | Array):
        return table_of_records(result, table.rows)
    if result_type not in (None, "expand", "reduce"):
        trace.refuse_use(f"with result_type={result_type!r}")
    return _column_of(result, table)


def _require_one_type(cells: list[Cell], name: str, fix: str) -> None:
    if any(cell.has(Kind.INT, Kind.BOOL) and len(cell.cases) > 1 for cell in cells):
        current().refuse_batch(f"lets `np.{name}` take the type of the first row", fix)


def vectorized(vectorizer: Any, *arguments: Any) -> Any:
    """As calling the result of `np.vectorize`."""
    arrays = [as_array(own) if isinstance(own, StandIn) else own for own in arguments]
    first = next(own for own in arrays if isinstance(own, Array))
    if any(isinstance(own, Array) and own.slots.shape != first.slots.shape for own in arrays):
        current().refuse_use("on arrays of different shapes")
    cells = []
    for place in np.ndindex(first.slots.shape):
        values = [
            scalar(as_python(cell_in(own.slots.item(place)))) if isinstance(own, Array) else own
            for own in arrays
        ]
        cells.append(value_cell(applied(vectorizer.pyfunc, values.copy, first.rows)))
    if not vectorizer.otypes:
        _require_one_type(cells, "vectorize", "Pass `otypes=`.")
    dtype = np.dtype(vectorizer.otypes[0]) if vectorizer.otypes else common_type(cells)
    slots = np.fromiter((casts.in_array(cell, dtype) for cell in cells), object)
    return first.like(slots.reshape(first.slots.shape))


@function(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any) -> Any:
    array = as_array(arr)
    if array.axis != 0 or array.slots.ndim != 2 or axis == 0:
        return of_batch()

    def arguments() -> list[Any]:
        row = Array(array.slots[0].copy(), None, array.rows)
        row.may_be_view = True
        return [row, *args]

    result = applied(func1d, arguments, array.rows)
    if isinstance(result, Scalar):
        if result.cell.has(Kind.TEXT):
            current().refuse_batch("cuts texts to the length of the first row's", "Use `apply`.")
        _require_one_type([result.cell], "apply_along_axis", "Return floats on every path.")
    return as_array(Listed(result, array.rows))


@method("DataFrame", "iterrows")
def _iterrows(table: Table) -> EachRow:
    own = table.like(table.slots)
    return EachRow(own.rows, lambda: (RowNumber(own.rows), row_of(own, RowNumber(own.rows))))


def _values(table: Table) -> list[Any]:
    return [scalar(as_python(cell_in(slot))) for slot in table.closed().slots]


@method("DataFrame", "itertuples")
def _itertuples(table: Table, index: bool = True, name: Any = "Pandas") -> EachRow:
    fields = ["Index"] * index + [str(own) for own in table.names]
    Pandas = collections.namedtuple("Pandas", fields, rename=True)  # type: ignore[misc]
    make: Any = Pandas._make if name else tuple
    values = [RowNumber(table.rows)] * index + _values(table)
    return EachRow(table.rows, lambda: make(values))


@method("Series", "items")
def _items(column: Series) -> EachRow:
    value = scalar(as_python(column.cell))
    return EachRow(column.rows, lambda: (RowNumber(column.rows), value))


@method("DataFrame", "to_dict")
def _to_dict(table: Table, orient: str = "dict") -> Any:
    record = dict(zip(table.names, _values(table), strict=True))
    if orient == "records":
        return [record] if table.rows.is_single else Listed(record, table.rows)
    if orient == "list":
        return {name: Listed(value, table.rows) for name, value in record.items()}
    return of_batch("makes dictionaries whose keys are the index", 'Pass `orient="records"`.')


@method("row", "to_dict")
def _row_to_dict(row: Row) -> Any:
    return dict(zip(row.labels, row.parts(), strict=True))


@method("row", "apply map")
def _apply_to_row(row: Row, func: Any) -> Row:
    return Row([value_cell(current().call(func, value)) for value in row.parts()], row.labels)


@method("Series", "unique")
@function(pd.unique, np.unique)
def _unique(values: Any) -> Any:
    array = as_array(values)
    if array.slots.shape != (1,) or array.axis is None:
        return of_batch()
    cell = values.cell if isinstance(values, Series) else array.cells()[0]
    return Groups(cell if cell.dtype.kind in "fiub" else as_python(cell), array.rows)


@method("groups", "tolist")
def _listed_groups(groups: Groups) -> Groups:
    return groups


@method("DataFrame", "groupby")
def _groupby(
    table: Table, by: Any, *, sort: bool = True, dropna: bool = True, observed: Any = None
) -> Any:
    if not isinstance(by, str | Series):
        refuse_unknown("groupby")
    key = (by if isinstance(by, Series) else table[by]).cell
    rows = table.rows.where(negated(missing(key))) if dropna else table.rows
    fix = "Compute it on the training rows, keep the result with the model, and use `map`."
    groups = Groups(as_python(key), rows, lambda own: (own, table.like(table.slots)))
    groups.refusal = of_batch("computes a value for each group of rows", fix).refusal
    return groups
