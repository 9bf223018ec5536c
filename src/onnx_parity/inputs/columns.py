"""Rows as a list of columns, whatever container a model takes them in."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array

Columns = list[Array]


def is_numeric(column: Array) -> bool:
    return column.dtype.kind in "fiub"


def take(columns: Columns, rows: Any) -> Columns:
    return [column[rows] for column in columns]


def stacked(blocks: Sequence[Columns]) -> Columns:
    return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


def is_missing(column: Array) -> Array:
    if column.dtype != object:
        return np.asarray(column != column)
    with contextlib.suppress(TypeError):  # pandas' own marker cannot be compared
        return np.asarray((column != column) | np.equal(column, np.array(None)))
    return np.array([v is None or type(v).__name__ == "NAType" or v != v for v in column], bool)
