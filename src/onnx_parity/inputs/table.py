"""Rows in whatever container an estimator takes, seen as a list of columns."""

from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, is_missing, is_numeric


class Table:
    """Takes apart and rebuilds a DataFrame, an array of one or two axes, or a list of dicts."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows
        self.names: list[Any] | None = None
        if isinstance(rows, pd.DataFrame):
            self.names = list(rows.columns)
            self._types = list(rows.dtypes)
            kinds = set(self._types)
            self._has_plain_numbers = all(map(pd.api.types.is_numeric_dtype, kinds))
            if self._has_plain_numbers and len(kinds) == 1 and isinstance(self._types[0], np.dtype):
                self.columns = list(rows.to_numpy().T)
            else:
                self.columns = [_values(series) for _, series in rows.items()]
        elif isinstance(rows, list):
            self.names = sorted({key for row in rows for key in row})
            self.columns = [np.array([row.get(key, 0.0) for row in rows]) for key in self.names]
        else:
            array = rows.astype(object) if rows.dtype.kind in "SU" else rows
            self.columns = list(array.reshape(len(array), -1).T)

    def __len__(self) -> int:
        return len(self.rows)

    def build(self, columns: Columns) -> Any:
        """Return `columns` in the original's container. Numbers get at least its width."""
        columns = [
            new.astype(np.result_type(new, old), copy=False)
            if new.dtype != old.dtype and is_numeric(new) and is_numeric(old)
            else new
            for new, old in zip(columns, self.columns, strict=True)
        ]
        if isinstance(self.rows, pd.DataFrame):
            return self._frame(columns)
        if self.names is not None:
            rows = zip(*(column.tolist() for column in columns), strict=True)
            return [dict(zip(self.names, row, strict=True)) for row in rows]
        return np.stack(columns, axis=1).reshape(-1, *self.rows.shape[1:])

    def _frame(self, columns: Columns) -> pd.DataFrame:
        if self._has_plain_numbers and len({column.dtype for column in columns}) == 1:
            return pd.DataFrame(np.array(columns).T, columns=self.rows.columns, copy=False)
        frame = pd.DataFrame(dict(enumerate(map(_stored, columns, self._types))))
        frame.columns = self.rows.columns
        return frame


def _values(series: Any) -> Array:
    """Return NumPy values. A nullable number becomes a float, so that it can hold NaN."""
    if pd.api.types.is_numeric_dtype(series.dtype) and not isinstance(series.dtype, np.dtype):
        has_gaps = series.isna().any()
        return np.asarray(series.astype("float64" if has_gaps else series.dtype.numpy_dtype))
    return np.asarray(series)


def _stored(column: Array, original: Any) -> Any:
    """Return a column as pandas is to hold it."""
    if isinstance(original, pd.CategoricalDtype):
        codes = original.categories.get_indexer(pd.Index(column, column.dtype))
        if is_missing(column[codes < 0]).all():
            return pd.Categorical.from_codes(codes, dtype=original, validate=False)
        return pd.Categorical(column)
    if is_numeric(column):
        return column
    return (
        pd.Series(column, dtype=original)
        if original == np.dtype(object)
        else pd.array(column, original)
    )
