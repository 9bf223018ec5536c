"""Finds how a model spells the categories of a data file.

In CSV the cell `01` may be a text or the number 1, and `True` a text or a boolean. The model and
its file would get the same wrong guess, and agree. So the categories that the model knows decide.

Parquet and JSON Lines leave less open: the kind of a gap, and whether integers with one are floats.
"""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onnx_parity.convert.missing_text import answer_as_bytes
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.base import Framework
from onnx_parity.inputs.known_cells import known_among, known_cells
from onnx_parity.inputs.readers.inferred import GAPS, TRUTHS
from onnx_parity.inputs.table import as_whole

Spelling = Callable[[Array], Array]  # from the cells as the file has them
_MOST_COLUMNS, _LONGEST_CODE = 32, 5
_PADDED = re.compile(r"0\d", re.ASCII)
_WHOLE = re.compile(r"([+-]?\d{1,18})(\.0*)?", re.ASCII)


def _as_text(cells: Array) -> Array:
    return np.array([np.nan if cell in GAPS else cell for cell in cells], object)


def _with_words_for_gaps(cells: Array) -> Array:
    return np.array([cell or np.nan for cell in cells], object)


def _with_empty_text(cells: Array) -> Array:
    return cells


def _as_codes(cells: Array) -> Array:
    codes = [_code(cell) for cell in cells]
    return np.array(codes, object if any(isinstance(own, str) for own in codes) else None)


def _code(cell: str) -> Any:
    return int(found[1]) if (found := _WHOLE.fullmatch(cell)) else TRUTHS.get(cell.lower(), cell)


def _as_codes_with_gaps(cells: Array) -> Array:
    return np.array([np.nan if cell in GAPS else _code(cell) for cell in cells], object)


def _as_objects(cells: Any) -> Array:
    return as_whole(np.where(pd.isna(cells), np.nan, cells), {int})


def has_open_gaps(column: Any) -> bool:
    """Tell whether a column of Parquet or JSON Lines may have been saved from other objects."""
    if not isinstance(column.dtype, np.dtype) or not pd.isna(column).any():
        return False
    if column.dtype == object:
        return any(own is None for own in column)
    return column.dtype.kind == "f" and _is_whole(column)


class _Score(NamedTuple):
    is_accepted: bool
    known: int
    texts: int
    gaps: int


class Spellings:
    def __init__(
        self,
        source: Framework,
        rows_of: Callable[[list[Any]], Any],
        batch: Sequence[Any],
        cells: Mapping[int, Array],
    ) -> None:
        """`batch` has the columns as they were read, of which `rows_of` makes the model's rows.

        `cells` has the text of each column whose type is open.
        """
        self._source, self._rows_of, self._batch, self._cells = source, rows_of, batch, cells
        self._structure = source.structure()
        self._names: dict[int, list[str]] = {}
        self.chosen: dict[int, Spelling] = {}

    def choose(self) -> int | None:
        """Fill `chosen`. Return a column that may be text or numbers, where that matters."""
        self._by_categories()
        numbers = [n for n in self._cells if not _holds_text(self._batch[n])]
        numbers.sort(key=lambda n: not self._is_padded(n))
        hashes = self._structure.hashes_values
        is_open = hashes or self._structure.own_code is not None
        return next(
            (n for n in numbers[: _MOST_COLUMNS * is_open] if self._unsure(n, hashes)), None
        )

    def choose_among_gaps(self) -> int | None:
        """As `choose`, for columns that `has_open_gaps`. `cells` has them as they were read."""
        if self._answer({}) is None or known_cells(self._structure, self._rows({})).unknown:
            best = self._score({})
            for n, cells in itertools.islice(self._cells.items(), _MOST_COLUMNS):
                if (score := self._score({n: _as_objects(cells)})) > best:
                    self.chosen[n], best = _as_objects, score
        if not self._structure.hashes_values or (usual := self._answer({})) is None:
            return None
        for n, cells in self._cells.items():
            if cells.dtype != object and self._answer({n: _as_objects(cells)}) not in (None, usual):
                return n
        return None

    def _by_categories(self) -> None:
        found = known_cells(self._structure, self._rows({}))
        suspects = {_code(str(own)) for own in found.unknown}
        is_refused = self._answer({}) is None
        order = sorted(self._cells, key=lambda n: suspects.isdisjoint(map(_code, self._cells[n])))
        tried = (n for n in order if found.unknown or is_refused or self._padded_names(n))
        ways = ((n, own) for n in tried if (own := list(self._others(n))))
        for n, spellings in itertools.islice(ways, _MOST_COLUMNS):
            read, cells = self._with_padded_names(n)
            best = self._score({n: read})
            for spelling in spellings:
                score = self._score({n: spelling(cells)})
                if score > best and (score.known > best.known or spelling is _as_text):
                    self.chosen[n], best = spelling, score

    def _unsure(self, n: int, hashes: bool) -> bool:
        """A column that counts only as text is taken for that."""
        cells, read = self._cells[n], self._batch[n]
        if n in self.chosen:  # the code may use it as a number too
            read, is_open = _as_codes_with_gaps(cells), self.chosen[n] is _as_text
        else:
            is_open = self._is_padded(n) or (hashes and _is_whole(read))
        text = _as_text(cells)
        usual, other = self._answer({n: read}), self._answer({n: text})
        if usual is None or other in (None, usual):
            return False
        ours, theirs = self._score({n: read}), self._score({n: text})
        if ours.known != theirs.known:
            return False
        if usual == self._answer({n: np.roll(read, 1)}) and other != self._answer(
            {n: np.roll(text, 1)}
        ):
            self.chosen[n] = _as_text
            return False
        return is_open

    def _is_padded(self, n: int) -> bool:
        return any(map(_PADDED.match, self._cells[n]))

    def _padded_names(self, n: int) -> list[str]:
        """Return categories such as 02134 that would fit a column, though its rows lack them."""
        widths = {len(cell) for cell in self._cells[n] if cell not in GAPS}
        if len(widths) != 1 or not 1 < (width := min(widths)) <= _LONGEST_CODE:
            return []
        if self._batch[n].dtype.kind not in "if" or not _is_whole(self._batch[n]):
            return []
        if width not in self._names:
            names = [f"{number:0{width}}" for number in range(10 ** (width - 1))]
            self._names[width] = known_among(self._structure, self._rows({}), names)[:5]
        return self._names[width][: len(self._cells[n]) - 1]

    def _with_padded_names(self, n: int) -> tuple[Array, Array]:
        read, cells, names = self._batch[n].copy(), self._cells[n].copy(), self._padded_names(n)
        read[: len(names)], cells[: len(names)] = list(map(int, names)), names
        return read, cells

    def _others(self, n: int) -> Iterator[Spelling]:
        seen = {repr(self._batch[n].tolist())}
        texts = _as_text, _with_words_for_gaps, _with_empty_text
        for spelling in (*texts, _as_codes, _as_codes_with_gaps):
            if (values := repr(spelling(self._cells[n]).tolist())) not in seen:
                seen.add(values)
                yield spelling

    def _rows(self, changed: Mapping[int, Array]) -> Any:
        spelt = {n: spelling(self._cells[n]) for n, spelling in self.chosen.items()} | {**changed}
        with contextlib.suppress(UsageError):
            return self._rows_of([spelt.get(n, own) for n, own in enumerate(self._batch)])

    def _answer(self, changed: Mapping[int, Array]) -> bytes | None:
        return answer_as_bytes(self._source, self._rows(changed))

    def _score(self, changed: Mapping[int, Array]) -> _Score:
        found = known_cells(self._structure, self._rows(changed))
        return _Score(self._answer(changed) is not None, found.count, found.texts, found.gaps)


def _holds_text(column: Array) -> bool:
    return any(isinstance(own, str) for own in column) or bool(pd.isna(column).all())


def _is_whole(column: Array) -> bool:
    return all(own % 1 == 0 for own in column[~pd.isna(column)].tolist())
