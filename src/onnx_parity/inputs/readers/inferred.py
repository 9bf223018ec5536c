"""Gives a column the type that `pandas.read_csv` would, for code that does not say what it takes.

The type is that of the whole file, so all cells are seen before any is converted.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.readers.cell_batches import CellBatch
from onnx_parity.inputs.readers.cells import Line

# pandas' own list. Unlike a model's columns, these are matched with their case and their spaces.
GAPS = {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"}
GAPS |= {"<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
TRUTHS = {"true": True, "false": False}
_FLAGS = re.ASCII | re.IGNORECASE
_INTEGER = re.compile(r"\s*[+-]?\d+\s*", _FLAGS)
_FLOAT = {
    ".": re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*|[+-]?inf(inity)?", _FLAGS),
    ",": re.compile(
        r"\s*[+-]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)(e[+-]?\d+)?\s*|[+-]?inf(inity)?",
        _FLAGS,
    ),
}


class TextColumn:
    """A column of a delimited file."""

    def __init__(self) -> None:
        self._kinds = {"integer", "truth", *_FLOAT}  # what all cells so far could be
        self._has_gaps = self._is_negative = False
        self._largest = 0
        # A cell for each set of decimal marks that some cell with a mark can be read with.
        self._marked: dict[frozenset[str], tuple[Line, str]] = {}

    def see(self, batch: CellBatch, at: int) -> None:
        for line, cell in batch.samples(at) if self._kinds else ():
            if cell in GAPS:
                self._has_gaps = True
            elif self._kinds:
                self._kinds &= self._kinds_of(cell, line)

    def _kinds_of(self, cell: str, line: Line) -> set[str]:
        if len(cell) < 400 and _INTEGER.fullmatch(cell):
            self._is_negative |= (number := int(cell)) < 0
            self._largest = max(self._largest, ~number if number < 0 else number)
            return {"integer", *_FLOAT}
        marks = {mark for mark, pattern in _FLOAT.items() if pattern.fullmatch(cell)}
        if marks and ("." in cell or "," in cell):
            self._marked[frozenset(marks)] = line, cell
        return {"truth"} if cell.lower() in TRUTHS else marks

    def marked_numbers(self) -> list[tuple[Line, str]]:
        """Return (line, cell) pairs that may show the decimal mark, if all cells are numbers."""
        return sorted(self._marked.values()) if self._kinds & set(_FLOAT) else []

    def converted(self, batch: CellBatch, at: int, mark: str) -> Array:
        is_large = "integer" in self._kinds and self._largest >= 2**63
        fits = not is_large or (self._largest < 2**64 and not self._is_negative)
        if "integer" in self._kinds and fits and not self._has_gaps:
            dtype = np.uint64 if is_large else np.int64
            whole = batch.column(
                at, "integer", lambda cells, _: np.array([*map(int, cells)], dtype)
            )
            return whole.astype(dtype, copy=False)
        if mark in self._kinds and not is_large:
            return batch.column(at, mark, lambda cells, _: _floats(cells, mark))
        return batch.column(at, None, lambda cells, _: self._truths_or_texts(cells))

    def _truths_or_texts(self, cells: Sequence[str]) -> Array:
        if "truth" in self._kinds:
            truths = [np.nan if cell in GAPS else TRUTHS[cell.lower()] for cell in cells]
            return np.array(truths, object if self._has_gaps else bool)
        return np.array([np.nan if cell in GAPS else cell for cell in cells], object)


def _floats(cells: Sequence[str], mark: str) -> Array:
    texts = (c if mark == "." else c.replace(".", "").replace(",", ".") for c in cells)
    return np.array([np.nan if text in GAPS else float(text) for text in texts])


class TypedColumn:
    """A column of JSON Lines, Parquet or arrays, whose cells have types of their own."""

    def __init__(self) -> None:
        self.rows = 0  # a key of JSON may be absent from the first ones
        self._has_gaps = False
        self._types: set[type] = set()

    def see(self, cells: Any, first_row: int) -> None:
        gaps = np.asarray(pd.isna(cells))
        self._has_gaps |= bool(gaps.any()) or first_row > self.rows
        self.rows = first_row + len(cells)
        if _is_of_json(cells):
            present = cells[~gaps]
            is_large = any(type(cell) is int and abs(cell) >= 2**63 for cell in present)
            self._types |= {object} if is_large else set(map(type, present))

    def converted(self, cells: Any) -> Any:
        if not _is_of_json(cells):
            kind = cells.dtype.kind if isinstance(cells.dtype, np.dtype) else None
            wider = {"i": float, "u": float, "b": object}.get(kind or "")
            return cells.astype(wider) if wider and self._has_gaps else cells
        cells = np.where(pd.isna(cells), np.nan, cells)
        if self._types in ({int}, {bool}) and not self._has_gaps:
            return cells.astype(np.int64 if int in self._types else bool)
        return cells.astype(float) if self._types <= {int, float} else cells


def _is_of_json(cells: Any) -> bool:
    return isinstance(cells, np.ndarray) and cells.dtype == object
