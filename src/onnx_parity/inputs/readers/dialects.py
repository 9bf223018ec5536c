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
from dataclasses import dataclass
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
    line = 0
    try:
        for row in reader:
            line = reader.line_num
            if any(map(str.strip, row)):
                yield line, row
    except csv.Error as error:  # a quote that is left open shows only many lines later
        raise UsageError(f"line {line + 1} cannot be read: {error}. Check its quotes.") from error


class _Head:
    """A file's first rows. Wide ones are large, so they are split anew for each use."""

    def __init__(self, file: TextIO, delimiter: str) -> None:
        self.file, self.delimiter = file, delimiter
        self.widths = [len(cells) for cells in self]

    def __iter__(self) -> Iterator[list[str]]:
        self.file.seek(0)
        rows = itertools.islice(_rows(self.file, self.delimiter), _HEAD_ROWS)
        with contextlib.suppress(UsageError):  # under the wrong delimiter, quotes seem out of place
            yield from (cells for _, cells in rows)

    def rows_from(self, position: int) -> Iterator[list[str]]:
        return itertools.islice(self, position, None)


def _usual_width(widths: Sequence[int]) -> int:
    counts = Counter(widths)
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


def _heads_numbers(cells: Sequence[str], below: Iterable[Sequence[str]]) -> bool:
    """Whether a row has a word above a column of nothing but numbers."""
    rows = [row for row in below if len(row) == len(cells)]
    return any(
        not (looks_numeric(title) or looks_missing(title)) and all(map(looks_numeric, column))
        for title, column in zip(cells, zip(*rows, strict=True), strict=False)
    )


def _most_named(head: _Head, wanted: set[str]) -> tuple[int, int]:
    """Find the first row with most of the wanted names. Return (how many, its position)."""
    skips_numbers = not any(map(_ONLY_DIGITS.fullmatch, wanted))  # `plain` is slow on all cells
    most = position = 0
    for own, cells in enumerate(head):
        titles = itertools.filterfalse(_ONLY_DIGITS.fullmatch, cells) if skips_numbers else cells
        if (count := len(wanted.intersection(map(plain, set(titles))))) > most:
            most, position = count, own
        if most == len(wanted):
            break
    return most, position


def _start(
    head: _Head, columns: Sequence[Column], names: list[str] | None
) -> tuple[int, int, bool]:
    """Find the table's first row. Return (names matched, its position, whether it is a header)."""
    wanted = {plain(name) for name in names or ()}
    if not all(map(looks_numeric, wanted)) and (named := _most_named(head, wanted))[0]:
        return *named, True
    width, rows = _usual_width(head.widths), iter(head)
    for position, cells in enumerate(rows):
        is_caption = (
            width > 1 and all(map(looks_missing, cells[1:])) and not _is_data(cells, columns)
        )
        if len(cells) == width and not is_caption:
            is_data = _is_data(cells, columns) or (names is None and _fits(cells, columns))
            if is_data and not columns:  # some titles may be numbers, such as years
                is_data = not _heads_numbers(cells, rows)
            return 0, position, not is_data
    return 0, 0, False


def _best_head(
    file: TextIO, columns: Sequence[Column], names: list[str] | None
) -> tuple[_Head, int, bool]:
    """Try each delimiter. Return (the best head, its table's start, whether that is a header)."""
    heads = [_Head(file, delimiter) for delimiter in _DELIMITERS]
    scores: dict[tuple[_Head, int, bool], tuple[int, bool, float, bool, int]] = {}
    for head in sorted(heads, key=lambda own: -max(own.widths, default=0)):
        if any(named > max(head.widths, default=0) for named, *_ in scores.values()):
            break  # no row has enough cells to match as many names
        named, start, has_header = _start(head, columns, names)
        widths = head.widths[start:]
        width = widths[0] if widths else 0
        even = widths.count(width) / max(len(widths), 1)
        # Commas also stand inside numbers and sentences, so any other delimiter that fits wins.
        scores[head, start, has_header] = (
            named,
            width >= max(len(columns), 2) and even > 0.9,
            even,
            (head.delimiter != ",") == (width > 1),
            -heads.index(head),
        )
    return max(scores, key=scores.__getitem__)


def is_delimited(file: TextIO) -> bool:
    """Tell whether the first lines all have the same number of cells, and more than one."""
    widths = _best_head(file, [], None)[0].widths
    return len(widths) > 1 and len(set(widths)) == 1 and widths[0] > 1


def _keeps_spaces(head: _Head, start: int, names: list[str] | None) -> bool:
    """pandas keeps a space before a cell. One before each title is part of the delimiter."""
    head.file.seek(0)
    try:
        rows = list(itertools.islice(_rows(head.file, head.delimiter, True), _HEAD_ROWS))
    except UsageError:
        return False
    if [len(cells) for _, cells in rows] != head.widths:
        return False  # quotes stand behind a space
    titles = rows[start][1][1:] if rows else []
    is_spaced = bool(titles) and all(title.startswith(" ") for title in titles)
    return not is_spaced or any(name.startswith(" ") for name in names or ())


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    keeps_spaces: bool
    start: int  # the position of the header, or of the first row
    has_header: bool
    titles: list[str]  # the cells of that row
    shows_data: bool  # a row below it has a number or a category

    @classmethod
    def of(cls, file: TextIO, columns: Sequence[Column], names: list[str] | None) -> "Dialect":
        head, start, has_header = _best_head(file, columns, names)
        keeps_spaces = is_inferred(columns) and _keeps_spaces(head, start, names)
        titles = next(rows := head.rows_from(start), [])
        shows_data = any(_is_data(cells, columns) for cells in rows)
        return cls(head.delimiter, keeps_spaces, start, has_header, titles, shows_data)

    def rows(self, file: TextIO, start: int) -> Iterator[Row]:
        file.seek(0)
        return itertools.islice(_rows(file, self.delimiter, self.keeps_spaces), start, None)

    def later_rows(
        self, file: TextIO, columns: Sequence[Column], needed: set[int]
    ) -> Iterator[Row]:
        """Yield a further part's rows in the first one's order. It need not have a header."""
        head, titles = _Head(file, self.delimiter), self.titles
        _, start, has_header = _start(head, columns, None)
        if (own := next(head.rows_from(start), None)) is None:
            return
        if not self.has_header and has_header:
            raise UsageError("it has a header, and the first part has none. Give all parts one.")
        # Where no row has a number or a category, only the titles tell a header from a row.
        has_titles = {plain(titles[n]) for n in needed} <= set(map(plain, own))
        if not self.has_header or not (has_titles or (self.shows_data and has_header)):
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
