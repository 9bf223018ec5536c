"""Rows in whatever container an estimator takes, seen as a list of columns."""

from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, is_numeric


class Table:
    """Takes apart and rebuilds a DataFrame, an array of one or two axes, or a list of dicts."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows
        self.names: list[Any] | None = None
        if isinstance(rows, pd.DataFrame):
            self.names = list(rows.columns)
            self.columns = [_values(rows.iloc[:, index]) for index in range(rows.shape[1])]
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
            if is_numeric(new) and is_numeric(old)
            else new
            for new, old in zip(columns, self.columns, strict=True)
        ]
        if isinstance(self.rows, pd.DataFrame):
            series = map(_series, columns, self.rows.dtypes)
            return pd.DataFrame(dict(enumerate(series))).set_axis(self.rows.columns, axis=1)
        if self.names is not None:
            rows = zip(*(column.tolist() for column in columns), strict=True)
            return [dict(zip(self.names, row, strict=True)) for row in rows]
        return np.stack(columns, axis=1).reshape(-1, *self.rows.shape[1:])


def _values(series: Any) -> Array:
    """Return NumPy values. A nullable number becomes a float, so that it can hold NaN."""
    if pd.api.types.is_numeric_dtype(series.dtype) and not isinstance(series.dtype, np.dtype):
        has_gaps = series.isna().any()
        return np.asarray(series.astype("float64" if has_gaps else series.dtype.numpy_dtype))
    return np.asarray(series)


def _series(column: Array, original: Any) -> Any:
    if isinstance(original, pd.CategoricalDtype):
        known = pd.Series(column).dropna().isin(original.categories).all()
        return pd.Series(column, dtype=original if known else "category")
    return pd.Series(column, dtype=column.dtype if is_numeric(column) else original)
