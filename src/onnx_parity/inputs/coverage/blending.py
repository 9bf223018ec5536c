"""Rows that lie on the way from one row to another."""

from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.probes.context import ProbeContext, limits_of


def numbers_of(context: ProbeContext) -> list[int]:
    """Return the columns of numbers that are no categories."""
    return [index for index in context.indices("fiu") if index not in context.categories]


def between(context: ProbeContext, starts: Columns, ends: Columns, shares: Array) -> Columns:
    """Numbers move evenly and documents word by word. Other columns change one by one.

    Floats take the first half of the way, since any other step can jump over the doubtful rows.
    """
    columns, numbers = [], set(numbers_of(context))
    first, second = np.minimum(2 * shares, 1), np.maximum(2 * shares - 1, 0)
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        column = np.where(second * (len(starts) + 1) > index + 1, end, start)
        if index in numbers:
            moved = along(start, end, first if start.dtype.kind == "f" else second)
            column = np.where(np.isfinite(start) & np.isfinite(end), moved, column)
        elif index in context.vocabularies:
            column[:] = list(map(_blended, start, end, second))
        columns.append(column)
    return columns


def along(start: Array, end: Array, shares: Array) -> Array:
    """Return the numbers at those shares of the way, in the column's type."""
    is_whole = start.dtype.kind != "f"
    low, high = limits_of(start.dtype)
    with np.errstate(all="ignore"):
        moved = start + shares * (end.astype(float) - start)
    moved = np.clip(moved, float(low), np.nextafter(float(high), 0))
    return np.where(shares == 0, start, (np.rint(moved) if is_whole else moved).astype(start.dtype))


def _blended(start: Any, end: Any, share: float) -> Any:
    if not share or not isinstance(start, str) or not isinstance(end, str):
        return start
    first, second = start.split(), end.split()
    return " ".join(first[round(share * len(first)) :] + second[: round(share * len(second))])
