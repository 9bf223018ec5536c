"""Splits a delimited file into rows, after finding its delimiter and its header.

Python's `csv` splits the lines. pyarrow's own reader counts no lines inside quotes, takes
misplaced quotes without a word, and is no faster on a wide file.
"""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TextIO

from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers.cells import Line, looks_missing, looks_numeric
from onnx_parity.inputs.readers.layout import Column, ReadOptions, is_inferred, locate, plain

_DELIMITERS = (",", ";", "\t", "|")
_HEAD_ROWS = 200  # in which the header is looked for
_LONGEST_CELL = 1 << 24

_USUAL_TITLE = re.compile(
    r"(\w+_)?(text|document|doc|review|sentence|message|content|comment|body|title|description"
    r"|tweet|query|input|x|0)s?(_\w+)?"
)
_MOST_WORDS_IN_A_TITLE = 3
_ONLY_DIGITS = re.compile(r"[-+0-9eE_.,;|\t ]*")  # with what stands in numbers and between them
_DASHES = " -–—="

Row = tuple[Line, list[str]]  # with the line on which it ends


def _rows(lines: Iterable[str], delimiter: str, keeps_spaces: bool = False) -> Iterator[Row]:
    csv.field_size_limit(_LONGEST_CELL)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=not keeps_spaces, strict=True)
    try:
        yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
    except csv.Error as error:
        raise UsageError(
            f"line {reader.line_num} cannot be read: {error}. Check its quotes."
        ) from error


def _head(file: TextIO, delimiter: str) -> list[Row]:
    file.seek(0)
    rows: list[Row] = []
    with contextlib.suppress(UsageError):  # under the wrong delimiter, quotes seem out of place
        rows.extend(itertools.islice(_rows(file, delimiter), _HEAD_ROWS))
    return rows


def _usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _is_data(cells: Sequence[str], columns: Sequence[Column]) -> bool:
    """Whether a row is data and not a header: it has a number or a known category."""
    known = frozenset().union(*(column.known for column in columns))
    if [cell for cell in cells if cell] == [str(n) for n in range(sum(map(bool, cells)))] != ["0"]:
        return False  # pandas writes 0, 1, 2 for columns without names
    return any(looks_numeric(cell) or cell.strip() in known for cell in cells)


def is_title(cell: str) -> bool:
    return _USUAL_TITLE.fullmatch(cell.strip().lower()) is not None


def _fits(cells: Sequence[str], columns: Sequence[Column]) -> bool:
    """Whether a row without a number or a category is data all the same: it has gaps and texts."""

    def is_text(cell: str, column: Column) -> bool:
        if column.is_document:
            return not is_title(cell)
        return column.kind == "text" and len(cell.split()) > _MOST_WORDS_IN_A_TITLE

    return len(cells) == len(columns) and all(
        looks_missing(cell) or is_text(cell, column)
        for cell, column in zip(cells, columns, strict=True)
    )


def _heads_numbers(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row has a word above a column of nothing but numbers."""
    rows = [row for row in below if len(row) == len(cells)]
    return any(
        not (looks_numeric(title) or looks_missing(title)) and all(map(looks_numeric, column))
        for title, column in zip(cells, zip(*rows, strict=True), strict=False)
    )


def _most_named(rows: Sequence[Row], wanted: set[str]) -> tuple[int, int]:
    """Find the first row with most of the wanted names. Return (how many, its position)."""
    skips_numbers = not any(map(_ONLY_DIGITS.fullmatch, wanted))  # `plain` is slow on all cells
    most = position = 0
    for own, (_, cells) in enumerate(rows):
        if most < min(len(cells), len(wanted)):
            titles = (
                itertools.filterfalse(_ONLY_DIGITS.fullmatch, cells) if skips_numbers else cells
            )
            if (count := len(wanted.intersection(map(plain, set(titles))))) > most:
                most, position = count, own
    return most, position


def _start(
    rows: Sequence[Row], columns: Sequence[Column], names: list[str] | None
) -> tuple[int, int, bool]:
    """Find the table's first row. Return (names matched, its position, whether it is a header)."""
    wanted = {plain(name) for name in names or ()}
    if not all(map(looks_numeric, wanted)) and (named := _most_named(rows, wanted))[0]:
        return *named, True
    width = _usual_width(rows)
    for position, (_, cells) in enumerate(rows):
        is_caption = (
            width > 1 and all(map(looks_missing, cells[1:])) and not _is_data(cells, columns)
        )
        if len(cells) == width and not is_caption:
            is_data = _is_data(cells, columns) or (names is None and _fits(cells, columns))
            if is_data and not columns:  # some titles may be numbers, such as years
                is_data = not _heads_numbers(cells, [own for _, own in rows[position + 1 :]])
            return 0, position, not is_data
    return 0, 0, False


def _best_split(file: TextIO, columns: Sequence[Column], names: list[str] | None) -> "Dialect":
    """Try each delimiter on the first rows."""
    heads = {delimiter: _head(file, delimiter) for delimiter in _DELIMITERS}
    widest = {own: max((len(cells) for _, cells in heads[own]), default=0) for own in heads}
    scores: dict[Dialect, tuple[int, bool, float, bool, int]] = {}
    for delimiter in sorted(heads, key=lambda own: -widest[own]):
        if any(named > widest[delimiter] for named, *_ in scores.values()):
            break  # no row has enough cells to match as many names
        named, start, has_header = _start(rows := heads[delimiter], columns, names)
        width = len(rows[start][1]) if rows else 0
        even = sum(len(cells) == width for _, cells in rows[start:]) / max(len(rows) - start, 1)
        # Commas also stand inside numbers and sentences, so any other delimiter that fits wins.
        scores[Dialect(delimiter, start, has_header, rows)] = (
            named,
            width >= max(len(columns), 2) and even > 0.9,
            even,
            (delimiter != ",") == (width > 1),
            -_DELIMITERS.index(delimiter),
        )
    return max(scores, key=scores.__getitem__)


def is_delimited(file: TextIO) -> bool:
    """Tell whether the first lines all have the same number of cells, and more than one."""
    widths = [len(cells) for _, cells in _best_split(file, [], None).head]
    return len(widths) > 1 and len(set(widths)) == 1 and widths[0] > 1


def _keeps_spaces(file: TextIO, dialect: "Dialect", names: list[str] | None) -> bool:
    """pandas keeps a space before a cell. One before each title is part of the delimiter."""
    file.seek(0)
    try:
        rows = list(itertools.islice(_rows(file, dialect.delimiter, True), _HEAD_ROWS))
    except UsageError:
        return False
    if [len(cells) for _, cells in rows] != [len(cells) for _, cells in dialect.head]:
        return False  # quotes stand behind a space
    titles = rows[dialect.start][1][1:] if rows else []
    is_spaced = bool(titles) and all(title.startswith(" ") for title in titles)
    return not is_spaced or any(name.startswith(" ") for name in names or ())


@dataclass(frozen=True, eq=False)
class Dialect:
    delimiter: str
    start: int  # the position of the header, or of the first row
    has_header: bool
    head: list[Row]
    keeps_spaces: bool = False

    @staticmethod
    def of(file: TextIO, columns: Sequence[Column], names: list[str] | None) -> "Dialect":
        best = _best_split(file, columns, names)
        return replace(best, keeps_spaces=is_inferred(columns) and _keeps_spaces(file, best, names))

    def rows(self, file: TextIO, start: int) -> Iterator[Row]:
        file.seek(0)
        return itertools.islice(_rows(file, self.delimiter, self.keeps_spaces), start, None)

    def later_rows(
        self, file: TextIO, columns: Sequence[Column], needed: set[int]
    ) -> Iterator[Row]:
        """Yield a further part's rows in the first one's order. It need not have a header."""
        head, titles = _head(file, self.delimiter), self.head[self.start][1]
        _, start, has_header = _start(head, columns, None)
        if not head:
            return
        own = head[start][1]
        if not self.has_header and has_header:
            raise UsageError("it has a header, and the first part has none. Give all parts one.")
        # Where no row has a number or a category, only the titles tell a header from a row.
        shows_data = any(_is_data(cells, columns) for _, cells in self.head[self.start + 1 :])
        has_titles = {plain(titles[n]) for n in needed} <= set(map(plain, own))
        if not self.has_header or not (has_titles or (shows_data and has_header)):
            yield from self.rows(file, start)
            return
        wanted = [Column(t, "text" if n in needed else "unused") for n, t in enumerate(titles)]
        places = None if own == titles else locate(own, len(own), wanted, ReadOptions())
        for line, cells in self.rows(file, start + 1):
            if places is None:
                yield line, cells
            elif not is_blank(cells, frozenset()):
                if error := width_error(line, cells, len(own)):
                    raise error
                yield line, ["" if at is None else cells[at] for at in places]


def is_blank(cells: Sequence[str], known: frozenset[str]) -> bool:
    """Whether a row is blank, or only a separator such as dashes under the header."""
    if len(cells) < 2 or cells[0].strip(_DASHES):
        return False
    return not "".join(cells).strip(_DASHES) and known.isdisjoint(filter(None, cells))


def width_error(line: Line, cells: Sequence[str], width: int) -> UsageError | None:
    """Return the error for a row with too few cells, or with more that are not empty."""
    if len(cells) >= width and not any(map(str.strip, cells[width:])):
        return None
    return UsageError(
        f"line {line} has {len(cells)} cells, where the table has {width} columns. "
        "Correct or remove it; a cell that holds the delimiter needs quotes."
    )
