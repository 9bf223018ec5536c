"""A user's rows in batches of bounded size, each in the container that the rows came in."""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.code.outputs import named_results
from onnx_parity.frameworks.sklearn.dictionaries import (
    as_records,
    require_known_types,
    takes_term_lists,
)
from onnx_parity.inputs.records import Records, TermLists
from onnx_parity.inputs.table import count_of, sliced

_BATCH_CELLS = 4_000_000
_BATCH_ROWS = 10_000
_SMALLEST_BATCH, _SAMPLE_ROWS = 16, 256


def _all_are(rows: Any, kind: Any) -> bool:
    is_flat = isinstance(rows, list | tuple) or getattr(rows, "ndim", 0) == 1
    return is_flat and len(rows) > 0 and all(isinstance(row, kind) for row in rows)


def _tidied(source: Framework, rows: Any) -> Any:
    if isinstance(rows, pd.DataFrame) and source.takes_dictionaries:
        raise UsageError('The model takes dictionaries. Give it rows.to_dict("records").')
    if isinstance(rows, pd.DataFrame):
        names = source.column_names or list(rows.columns)
        # LightGBM keeps names with underscores for spaces, and both it and XGBoost as text.
        own = {form: n for n in rows.columns for form in (str(n).replace(" ", "_"), str(n))}
        names = [name if name in rows.columns else own.get(name, name) for name in names]
        if absent := [name for name in names if name not in rows.columns]:
            raise UsageError(f"The rows have no column {absent[0]!r}, which the estimator needs.")
        return rows[names]
    if _all_are(rows, Mapping):
        return as_records(source.model, rows if isinstance(rows, list) else list(rows))
    if _all_are(rows, list | tuple | set) and takes_term_lists(source.model):
        return TermLists(rows)
    if isinstance(rows, pd.Series) or scipy.sparse.issparse(rows):
        return rows
    try:
        array = np.asarray(rows, object if isinstance(rows, list | tuple) else None)
        is_ragged = array.dtype == object and any(isinstance(v, list) for v in array[:1].flat)
    except (ValueError, IndexError):
        array, is_ragged = np.asarray(None), False
    if not array.ndim or is_ragged:
        raise UsageError(
            f"The rows are a {type(rows).__name__} that is no table. Give an array, a DataFrame, "
            "a Series, a sparse matrix, a list of dictionaries, or a list of rows of one length."
        )
    return list(rows) if isinstance(rows, list | tuple) else array


def first_rows(source: Framework, rows: Any, count: int = 100) -> Any:
    """Return a few rows, having made sure that the estimator answers them."""
    return sliced(next(in_batches(source, [rows])), 0, count)


def main_answer(source: Framework, rows: Any) -> Any:
    """Return the model's first answer, or raise a `UsageError` if it refuses the rows."""
    try:
        return source.call(source.main_roles({})[0].method, copy.deepcopy(rows))
    except UsageError:
        raise
    except Exception as error:
        raise source.refusal(error) from error


def _cells(value: Any) -> int:
    if hasattr(value, "shape"):
        return math.prod(value.shape)
    return sum(map(_cells, value)) if isinstance(value, list | tuple) else 1


def _cells_per_row(source: Framework, rows: Any) -> int:
    if not count_of(rows):
        raise UsageError("There are no rows. Give at least one.")
    few = sliced(rows, 0, 1)
    try:
        answer = main_answer(source, few)
    except UsageError:  # code that fails on one row alone is a finding, and no bad input
        answer = main_answer(source, few := sliced(rows, 0, _SAMPLE_ROWS))
    return max(max(_cells([*named_results(answer).values()]), _cells(few)) // count_of(few), 1)


def in_batches(source: Framework, pieces: Iterable[Any]) -> Iterator[Any]:
    """Cut pieces further where rows or answers are wide, as those of a text vectorizer are."""
    tidy = (_tidied(source, piece) for piece in pieces)
    first = next(tidy)
    size = max(_SMALLEST_BATCH, min(_BATCH_ROWS, _BATCH_CELLS // _cells_per_row(source, first)))
    require_known_types(source.model, sliced(first, 0, _SAMPLE_ROWS))
    for piece in itertools.chain([first], tidy):
        piece = Records(piece, first.fields) if isinstance(first, Records) else piece
        for start in range(0, count_of(piece), size):
            yield sliced(piece, start, size)
