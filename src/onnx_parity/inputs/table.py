"""Rows in whatever container an estimator takes, seen as a list of columns."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, is_missing, is_numeric, is_time, take
from onnx_parity.inputs.records import Records, TermLists
from onnx_parity.inputs.serving import as_times, in_unit, values_of


def count_of(rows: Any) -> int:
    return len(rows) if isinstance(rows, list) else int(rows.shape[0])


def sliced(rows: Any, start: int, count: int) -> Any:
    """Return some of the rows, in the same container. They are numbered from zero."""
    if scipy.sparse.issparse(rows):
        return rows.tocsr()[start : start + count].asformat(rows.format)
    if isinstance(rows, TermLists):
        return TermLists(rows[start : start + count], rows.width)
    if isinstance(rows, Records):
        return Records(rows[start : start + count], rows.fields)
    if not isinstance(rows, pd.DataFrame | pd.Series):
        return rows[start : start + count]
    part = rows.iloc[start : start + count]
    part.index = pd.RangeIndex(len(part))
    return part


def holds_dicts(rows: Any) -> bool:
    return isinstance(rows, list) and bool(rows) and isinstance(rows[0], Mapping)


def array_of(rows: Any) -> Array:
    """Return an array, a list or a sparse matrix as an array, with text as objects."""
    array: Array = rows.toarray() if scipy.sparse.issparse(rows) else np.asarray(rows)
    return np.asarray(rows, object) if array.dtype.kind in "SU" else array


def type_name(stored: Any) -> str:
    """Name a type of dates or spans so that pandas reads the name again."""
    if not isinstance(stored, pd.DatetimeTZDtype):
        return str(getattr(stored, "numpy_dtype", stored))
    try:
        return str(pd.api.types.pandas_dtype(str(stored)))
    except TypeError:  # a zone without a name
        return f"datetime64[{stored.unit}, UTC]"


class Table:
    """Takes rows apart, and builds other rows in the same container and types.

    The container is a DataFrame, a Series, an array, a sparse matrix, or a list of values, of lists
    or of dicts.
    """

    def __init__(self, rows: Any) -> None:
        self.rows = rows
        self.names: list[Any] | None = None
        self.types: list[Any]  # of each column, as the container has it
        if isinstance(rows, pd.DataFrame):
            self.names, self.types = list(rows.columns), list(rows.dtypes)
            kind, *others = set(self.types)
            self._is_one_block = not others and isinstance(kind, np.dtype) and kind.kind in "fiub"
            if self._is_one_block:
                self.columns = list(rows.to_numpy().T)
            else:
                self.columns = [_values(series) for _, series in rows.items()]
            self.row_shape: tuple[int, ...] = (len(self.columns),)
        elif isinstance(rows, pd.Series):
            self.columns, self.types, self.row_shape = [_values(rows)], [rows.dtype], ()
        elif holds_dicts(rows):
            self.rows = rows = rows if isinstance(rows, Records) else Records(rows)
            self.names, self.columns = list(rows.fields), rows.as_columns()
            # Any key can be absent, which a boolean cannot say.
            self.types = [np.dtype(float) if c.dtype == bool else c.dtype for c in self.columns]
            self.row_shape = (len(self.columns),)
        elif isinstance(rows, TermLists):
            self.columns, self.row_shape = rows.as_columns(), (rows.width,)
            self.types = [np.dtype(object)] * rows.width
        else:
            array = array_of(rows)
            self.columns, self.row_shape = list(array.reshape(len(array), -1).T), array.shape[1:]
            self.types = [array.dtype] * len(self.columns)

    def __len__(self) -> int:
        return count_of(self.rows)

    def build(self, columns: Columns) -> Any:
        """Return `columns` in the original's container, and in its types where they fit."""
        rows = self.rows
        columns = [_typed_like(new, old) for new, old in zip(columns, self.columns, strict=True)]
        if isinstance(rows, pd.DataFrame):
            return self._frame(columns)
        if isinstance(rows, pd.Series):
            return pd.Series(_stored(columns[0], rows.dtype), name=rows.name)
        if holds_dicts(rows):
            return rows.like(columns, self._gap_values)
        if isinstance(rows, TermLists):
            return rows.like(columns)
        array = np.stack(columns, axis=1).reshape(-1, *self.row_shape)
        if scipy.sparse.issparse(rows):
            return type(rows)(array)
        if isinstance(rows, list):
            return array.tolist()
        if rows.dtype.kind == "U" and not is_missing(array.ravel()).any():
            return array.astype(str)
        return array.astype(object, copy=False) if rows.dtype == object else array

    def first_row_with(self, index: int, values: list[Any]) -> Any:
        """Return the first row once for each of `values`, which go into the column `index`."""
        columns = take(self.columns, [0] * len(values))
        columns[index] = np.array(values, object)
        return self.build(columns)

    @functools.cached_property
    def _gap_values(self) -> Any:
        return self.rows.gap_values()

    @functools.cached_property
    def _whole_objects(self) -> dict[int, set[type]]:
        """The columns of objects that hold only booleans, integers and gaps, with their types."""
        places = (n for n, own in enumerate(self.types) if own == np.dtype(object))
        numbers = (n for n in places if not any(isinstance(v, str) for v in self.columns[n]))
        types = {n: set(map(type, self.rows.iloc[:, n].dropna())) for n in numbers}
        return {n: own for n, own in types.items() if own and own <= {bool, int}}

    def _frame(self, columns: Columns) -> pd.DataFrame:
        if self._is_one_block and len({column.dtype for column in columns}) == 1:
            return pd.DataFrame(np.array(columns).T, columns=self.rows.columns, copy=False)
        whole = {n: as_whole(columns[n], types) for n, types in self._whole_objects.items()}
        columns = [whole.get(n, own) for n, own in enumerate(columns)]
        frame = pd.DataFrame(dict(enumerate(map(_stored, columns, self.types))))
        frame.columns = self.rows.columns
        return frame


def _values(series: Any) -> Array:
    """Return NumPy values. A nullable number with gaps becomes a float, which can hold NaN."""
    if _is_nullable_number(series.dtype):
        own = series.dtype.numpy_dtype
        return np.asarray(series.astype(float if own.kind != "f" and series.hasnans else own))
    return np.asarray(values_of(series))


def as_whole(column: Array, types: set[type]) -> Array:
    """Return objects, with whole floats as integers, or as booleans if `types` has those."""

    def cell(value: Any) -> Any:
        if bool in types and value in (0, 1):
            return bool(value)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    return np.fromiter(map(cell, column.tolist()), object, len(column))


def _is_nullable_number(dtype: Any) -> bool:
    return hasattr(dtype, "numpy_dtype") and bool(pd.api.types.is_numeric_dtype(dtype))


def _typed_like(new: Array, old: Array) -> Array:
    """Integers and booleans keep their type if it holds the values. Floats never get narrower."""
    if is_time(new) and new.dtype.kind == old.dtype.kind:
        return np.asarray(in_unit(new, old.dtype))
    if new.dtype == old.dtype or not (is_numeric(new) and is_numeric(old)):
        return new
    if old.dtype.kind == "f":
        return new.astype(np.result_type(new, old), copy=False)
    return new.astype(old.dtype) if _fits(new, old.dtype) else new


def _fits(values: Array, dtype: np.dtype[Any]) -> bool:
    with np.errstate(all="ignore"):
        return bool((values.astype(dtype) == values).all())


def _stored(column: Array, original: Any) -> Any:
    """Return a column as pandas is to hold it."""
    if isinstance(original, pd.CategoricalDtype):
        codes = original.categories.get_indexer(pd.Index(column, column.dtype))
        if is_missing(column[codes < 0]).all():
            return pd.Categorical.from_codes(codes, dtype=original, validate=False)
        return pd.Categorical(column)
    if original == np.dtype(object) or (column.dtype == object and None in column.tolist()):
        return pd.Series(column, dtype=object)  # pandas' own types of text turn None into NaN
    if is_time(column) and not isinstance(original, pd.ArrowDtype):
        return as_times(column, original)
    if not is_numeric(column):
        return pd.array(column, original)
    if _is_nullable_number(original) and _fits(column[column == column], original.numpy_dtype):
        return pd.Series(column).astype(original)
    return column
