"""Hashes a user's rows, so that a later check can be shown to have had the same ones.

A row's hash depends on its values alone: not on its place, its container or its file's format.
"""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, is_numeric

_MOST_STORED = 1_000_000  # rows, of eight bytes each


class RowHashes:
    def __init__(self) -> None:
        self._parts: dict[int, Array] = {}

    def add(self, part: int, columns: Columns) -> None:
        """Take one batch of rows. Adding a part again changes nothing."""
        weights = pd.util.hash_array(np.arange(len(columns))) | np.uint64(1)
        total = np.zeros(len(columns[0]), np.uint64)
        for column, weight in zip(columns, weights, strict=True):
            total += _hashes(column) * weight
        self._parts[part] = total

    def _sorted(self) -> Array:
        return np.sort(np.concatenate([np.zeros(0, np.uint64), *self._parts.values()]))

    def summary(self) -> dict[str, Any]:
        """Count the rows, and hash them all. Probes go by the order of the first batch too."""
        hashes, first = self._sorted(), self._parts.get(0, np.zeros(0))
        return {"rows": len(hashes), "rows_hash": _digest(hashes), "order_hash": _digest(first)}

    def to_store(self) -> bytes:
        hashes = self._sorted().astype("<u8")
        return hashes.tobytes() if len(hashes) <= _MOST_STORED else b""


def _digest(hashes: Array) -> str:
    return hashlib.sha256(hashes.astype("<u8").data).hexdigest()[:16]


def _hashes(column: Array) -> Array:
    if is_numeric(column):
        values = np.where(column == column, column.astype(np.float64), np.nan)
    elif column.dtype.kind == "M":  # in any unit
        values = np.datetime_as_string(column, unit="auto").astype(object)
    elif column.dtype.kind == "m":
        values = column / np.timedelta64(1, "s")
    else:
        values = np.array([ascii(value) for value in column.tolist()], object)
    return np.asarray(pd.util.hash_array(values, categorize=False))


def has_all(stored: bytes, wanted: bytes) -> bool:
    """Tell whether the `stored` hashes include the `wanted` ones. Both come from `to_store`."""
    have, want = (np.frombuffer(hashes, "<u8") for hashes in (stored, wanted))
    return bool(len(want) and np.isin(want, have).all())
