"""Maps the categories of a column to numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.stops import stopping
from onnx_parity.graph.values import INT, TEXT, Value
from onnx_parity.inputs.columns import EMPTY, EMPTY_MARK, blank_name, is_missing


def as_text(x: Value, column: str, *, is_marked: bool) -> Value:
    """Return the names of a column's categories, which are texts or the digits of integers."""
    if x.dtype == TEXT:
        return x.replaced(x.equals(EMPTY_MARK), "") if is_marked else x
    if x.dtype.kind == "f":
        is_whole = x.equals(x.op("Floor")).op("And", abs(x) <= 2**53)
        reason = f"a category in {column} is missing, a fraction or beyond 2^53"
        x = stopping(x, is_whole.op("Not"), reason)
    return x.cast(INT).cast(TEXT)


def encoded(
    x: Value, categories: Sequence[Any], codes: Array, column: str, *, is_marked: bool
) -> Value:
    """Return each category's code. One more code, at the end, is for unknown values.

    Without that one, an unknown value stops the run. A category that is None or NaN stands for the
    file's missing value: in text, if that is what the empty string stands for there. If
    the text `is_marked`, an empty one comes as `EMPTY_MARK`.
    """
    if len(codes) == len(categories):
        places = encoded(x, categories, np.arange(len(codes) + 1), column, is_marked=is_marked)
        return places.look_up(codes, name=f"unknown category in {column}")
    absent = is_missing(np.array(categories, object))
    # None comes before NaN, and counts where there are both.
    missing = codes[absent.argmax()] if absent.any() else codes[-1]
    known = {
        category: code
        for category, code, is_absent in zip(categories, codes, absent, strict=False)
        if not is_absent and isinstance(category, str) == (x.dtype == TEXT)
    }
    if x.dtype == TEXT:
        [blank] = x.blanks
        meant = (code for c, code in zip(categories, codes, strict=False) if blank_name(c) == blank)
        known |= {EMPTY_MARK: known[""]} if is_marked and "" in known and blank != EMPTY else {}
        known[""] = next(meant, codes[-1])
    found = mapped(x, list(known), np.array(list(known.values()), codes.dtype), codes[-1])
    if x.dtype.kind == "f" and not np.array_equal(missing, codes[-1], equal_nan=True):
        return found.replaced(x.is_nan(), missing)
    return found
