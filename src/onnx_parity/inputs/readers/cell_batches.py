"""Holds a batch of a delimited file's cells in pyarrow, which parses the plain numbers at once.

Cells of one shape are alike to every rule about types and decimal marks. So those rules, which run
in Python, need to see only one cell of each shape, and each distinct cell that has none.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow
from pyarrow import compute

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.readers.cells import Line

_EXPONENT = r"[eE][+-]?\d{1,2}"
_GROUP = r"-?[1-9]\d{0,2}"  # a mark behind these digits may group thousands
# A cell has the first shape that fits. The lengths keep integers exact in float64, and all numbers
# inside its range. The second value is how to read them: as integers, or with which decimal marks.
_SHAPES: tuple[tuple[str, set[str]], ...] = (
    (rf"-?((0|\d{{4,20}})?\.\d{{1,40}}|\d{{1,20}}\.(\d{{0,2}}|\d{{4,40}}))({_EXPONENT})?", {"."}),
    (r"\d{1,15}", {"integer", ".", ","}),
    (r"-[1-9]\d{0,14}", {"integer", ".", ","}),
    (rf"{_GROUP}\.\d{{3}}({_EXPONENT})?", {"."}),
    (rf"{_GROUP},\d{{3}}({_EXPONENT})?", {","}),
    (rf"-?\d{{1,20}},\d{{1,40}}({_EXPONENT})?", {","}),
    (rf"-?\d{{1,20}}{_EXPONENT}", {".", ","}),
)
_NO_SHAPE = len(_SHAPES)
_IS_READ = {
    reading: np.array([reading in own for _, own in _SHAPES] + [False])
    for reading in ("integer", ".", ",")
}


class Piece(NamedTuple):
    """Some rows' cells, one row after the other."""

    cells: Any  # a pyarrow array of UTF-8
    shapes: Array
    numbers: Array  # of the cells that have a shape


def parsed(texts: Sequence[str]) -> Piece:
    """Find each cell's shape, and parse those that have one."""
    pool = pyarrow.system_memory_pool()  # pyarrow's own would keep what is freed
    try:
        cells = pyarrow.array(texts, pyarrow.large_binary(), memory_pool=pool)
    except UnicodeError:  # an encoding such as unicode_escape can give half of a surrogate pair
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        cells = pyarrow.array(encoded, pyarrow.large_binary())
    piece = Piece(cells, np.full(len(cells), _NO_SHAPE, np.int8), np.zeros(len(cells)))
    places = np.arange(len(cells))  # of the cells that have no shape yet
    for shape, (pattern, readings) in enumerate(_SHAPES):
        if not len(cells):
            break
        fits = compute.match_substring_regex(cells, f"^(?:{pattern})$", memory_pool=pool)
        if fits.true_count:
            found = compute.filter(cells, fits, memory_pool=pool)
            if "." not in readings:
                found = compute.replace_substring(found, ",", ".", memory_pool=pool)
            numbers = compute.cast(found, pyarrow.float64(), memory_pool=pool).to_numpy()
            mask = fits.to_numpy(zero_copy_only=False)
            own, places = places[mask], places[~mask]
            piece.shapes[own], piece.numbers[own] = shape, numbers
            cells = compute.filter(cells, compute.invert(fits), memory_pool=pool)
    return piece


class CellBatch:
    """Rows of one width, with the line of each."""

    def __init__(self, pieces: Sequence[Piece], lines: Sequence[Line], width: int) -> None:
        self.lines, self._width = lines, width
        cells, shapes, numbers = zip(*pieces, strict=True)
        self._cells = pyarrow.concat_arrays(cells, pyarrow.system_memory_pool())
        self._shapes = np.concatenate(shapes).reshape(-1, width).T
        self._numbers = np.concatenate(numbers).reshape(-1, width).T

    def _texts(self, places: Array) -> list[str]:
        return [cell.decode(errors="surrogatepass") for cell in self._cells.take(places).tolist()]

    def _distinct(self, at: int, rows: Array) -> tuple[Array, Array]:
        """Number the distinct cells as they occur in `rows`. Return (their first rows, numbers)."""
        encoded = self._cells.take(rows * self._width + at).dictionary_encode()
        codes, firsts = encoded.indices.to_numpy(), np.full(len(encoded.dictionary), rows.max())
        np.minimum.at(firsts, codes, rows)
        return firsts, codes

    def samples(self, at: int) -> list[tuple[Line, str]]:
        """Return (first line, cell) pairs that stand for a whole column, from the bottom up."""
        rows, _ = self._distinct(at, np.arange(len(self.lines))[::-1])
        rows = rows[_samples(self._shapes[at][rows[::-1]])[::-1]]
        cells = self._texts(rows * self._width + at)
        return [(self.lines[row], cell) for row, cell in zip(rows.tolist(), cells, strict=True)]

    def marked(self, columns: Sequence[int]) -> list[tuple[Line, str]]:
        """Return (line, cell) pairs that stand for the columns' cells with a point or a comma."""
        [found] = np.nonzero(_samples(self._shapes[list(columns)].T.ravel()))
        rows, own = np.divmod(found, len(columns))
        places = rows * self._width + np.array(columns)[own]
        has_mark = compute.match_substring_regex(self._cells.take(places), "[.,]")
        kept = has_mark.to_numpy(zero_copy_only=False)
        pairs = zip(rows[kept].tolist(), self._texts(places[kept]), strict=True)
        return [(self.lines[row], cell) for row, cell in pairs]

    def column(
        self, at: int, reading: str | None, convert: Callable[[list[str], Array], Array]
    ) -> Array:
        """Return a column. `reading` is "integer", the decimal mark of floats, or None for text.

        `convert` gets the distinct cells that are no plain numbers, with their first rows.
        """
        numbers: Array = self._numbers[at]
        is_read = _IS_READ[reading][self._shapes[at]] if reading else np.zeros(len(numbers), bool)
        if is_read.all():
            return numbers.astype(np.int64 if reading == "integer" else np.float64)
        is_read[is_read.argmax()] = False  # one number goes along, since it bears on the type
        firsts, codes = self._distinct(at, np.flatnonzero(~is_read))
        others = convert(self._texts(firsts * self._width + at), firsts)[codes]
        if not is_read.any():
            return others
        column = np.empty(len(numbers), others.dtype)
        column[is_read], column[~is_read] = numbers[is_read], others
        return column


def _samples(shapes: Array) -> Array:
    """Mark the first cell of each shape, and all that have none."""
    kept: Array = shapes == _NO_SHAPE
    for shape in range(_NO_SHAPE):
        kept[(shapes == shape).argmax()] = True  # or the very first cell, which is marked anyway
    return kept
