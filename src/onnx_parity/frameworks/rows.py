"""A user's rows, in a form that the checks can take apart, in batches of bounded size."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.errors import UsageError, describe
from onnx_parity.frameworks.base import Framework

_BATCH_CELLS = 4_000_000
_BATCH_ROWS = 10_000


def _tidied(source: Framework, rows: Any) -> Any:
    if isinstance(rows, pd.DataFrame):
        names = source.column_names or list(rows.columns)
        # LightGBM keeps names with underscores for spaces, and both it and XGBoost as text.
        own = {form: n for n in rows.columns for form in (str(n).replace(" ", "_"), str(n))}
        names = [name if name in rows.columns else own.get(name, name) for name in names]
        if absent := [name for name in names if name not in rows.columns]:
            raise UsageError(f"The rows have no column {absent[0]!r}, which the estimator needs.")
        return rows[names]
    if hasattr(rows, "tocsr"):
        return rows.tocsr()
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], dict):
        return list(rows)
    try:
        array = np.asarray(rows)
    except ValueError:
        array = np.asarray(None)
    if not array.ndim:
        raise UsageError(
            f"The rows are a {type(rows).__name__}. Give an array, a DataFrame or a list."
        )
    return np.asarray(rows, dtype=object) if array.dtype.kind in "SU" else array


def _slice(source: Framework, rows: Any, start: int, count: int) -> Any:
    part = (rows.iloc if isinstance(rows, pd.DataFrame) else rows)[start : start + count]
    return source.dense(part) if hasattr(part, "toarray") else part


def _count(rows: Any) -> int:
    return len(rows) if isinstance(rows, list) else int(rows.shape[0])


def first_rows(source: Framework, rows: Any, count: int = 100) -> Any:
    """Return a few rows, having made sure that the estimator answers them."""
    rows = _tidied(source, rows)
    if not _count(rows):
        raise UsageError("There are no rows. Give at least one.")
    _cells_per_row(source, rows)
    return _slice(source, rows, 0, count)


def _cells_per_row(source: Framework, rows: Any) -> int:
    row = _slice(source, rows, 0, 1)
    try:
        answer = source.call(source.main_roles({})[0].method, row.copy())
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"The estimator itself refuses the rows: {describe(error, 300)}"
        ) from error
    return max(int(np.prod(np.shape(answer))), int(np.prod(np.shape(row))), 1)


def in_batches(source: Framework, pieces: Iterable[Any]) -> Iterator[Any]:
    """Cut pieces further where rows or answers are wide, as those of a text vectorizer are."""
    tidy = (_tidied(source, piece) for piece in pieces)
    first = next(tidy)
    first_rows(source, first)
    size = max(16, min(_BATCH_ROWS, _BATCH_CELLS // _cells_per_row(source, first)))
    for piece in itertools.chain([first], tidy):
        for start in range(0, _count(piece), size):
            yield _slice(source, piece, start, size)
