"""Rows as a list of columns, whatever container a model takes them in."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array

Columns = list[Array]
# The kinds of missing text, by name. A model may tell them apart, and an ONNX string cannot.
EMPTY = "the empty string"
BLANKS: dict[str, Any] = {"NaN": np.nan, "None": None, EMPTY: ""}
# Traced code can tell an empty text from a gap. Inside its file, this then stands for the text.
EMPTY_MARK = "\uffff"
MARK_IN_TEXT = "a text is the noncharacter U+FFFF"


def is_numeric(column: Array) -> bool:
    return column.dtype.kind in "fiub"


def is_time(column: Array) -> bool:
    """Tell whether a column holds dates, or spans of time."""
    return column.dtype.kind in "mM"


def take(columns: Columns, rows: Any) -> Columns:
    return [column[rows] for column in columns]


def stacked(blocks: Sequence[Columns]) -> Columns:
    return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


def put(columns: Columns, index: int, rows: Any, values: Any) -> None:
    """Write into a column. As in pandas, a column of integers becomes floats to hold a NaN."""
    if columns[index].dtype.kind in "iu" and np.any(values != values):
        columns[index] = columns[index].astype(_float_type(columns, index))
    columns[index][rows] = values


def _float_type(columns: Columns, index: int) -> np.dtype[Any]:
    """Small integers must not turn a table that a model computes in float32 into float64."""
    has_float32 = any(column.dtype == np.float32 for column in columns)
    return np.result_type(columns[index].dtype, np.float32 if has_float32 else np.float64)


def blank_name(value: Any) -> str | None:
    """Name the kind of missing text that a cell holds, if any. pandas' own marker counts as NaN."""
    if isinstance(value, str):
        return None if value else EMPTY
    if value is None:
        return "None"
    return "NaN" if type(value).__name__ == "NAType" or value != value else None


def blanks_in(values: Iterable[Any]) -> set[str]:
    return {name for name in map(blank_name, values) if name}


def is_missing(column: Array) -> Array:
    if column.dtype != object:
        return np.asarray(column != column)
    with contextlib.suppress(TypeError):  # pandas' own marker cannot be compared
        return np.asarray((column != column) | np.equal(column, np.array(None)))
    return np.array([v is None or type(v).__name__ == "NAType" or v != v for v in column], bool)
