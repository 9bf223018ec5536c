"""Reads CSV and similar files: detects the delimiter and the header, and streams the rows."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers.cells import (
    Line,
    converted,
    decimal_mark,
    looks_missing,
    looks_numeric,
)
from onnx_parity.inputs.readers.data_parts import in_part, opened_as_text
from onnx_parity.inputs.readers.inferred import TextColumn
from onnx_parity.inputs.readers.layout import (
    Column,
    ReadOptions,
    is_inferred,
    locate,
    located,
    plain,
    wanted_names,
)

_DELIMITERS = (",", ";", "\t", "|")
_HEAD_ROWS = 200  # in which the header is looked for
_LONGEST_CELL = 1 << 24

_USUAL_TITLE = re.compile(
    r"(\w+_)?(text|document|doc|review|sentence|message|content|comment|body|title|description"
    r"|tweet|query|input|x|0)s?(_\w+)?"
)
_MOST_WORDS_IN_A_TITLE = 3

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


def _is_title(cell: str) -> bool:
    return _USUAL_TITLE.fullmatch(cell.strip().lower()) is not None


def _fits(cells: Sequence[str], columns: Sequence[Column]) -> bool:
    """Whether a row without a number or a category is data all the same: it has gaps and texts."""

    def is_text(cell: str, column: Column) -> bool:
        if column.is_document:
            return not _is_title(cell)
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


def _start(
    rows: Sequence[Row], columns: Sequence[Column], names: list[str] | None
) -> tuple[int, int, bool]:
    """Find the table's first row. Return (names matched, its position, whether it is a header)."""
    wanted = {plain(name) for name in names or ()}
    overlaps = [len(wanted & {plain(cell) for cell in cells}) for _, cells in rows]
    if any(overlaps) and not all(map(looks_numeric, wanted)):
        return max(overlaps), overlaps.index(max(overlaps)), True
    width = _usual_width(rows)
    for position, (_, cells) in enumerate(rows):
        is_title = width > 1 and all(map(looks_missing, cells[1:])) and not _is_data(cells, columns)
        if len(cells) == width and not is_title:
            is_data = _is_data(cells, columns) or (names is None and _fits(cells, columns))
            if is_data and not columns:  # some titles may be numbers, such as years
                is_data = not _heads_numbers(cells, [own for _, own in rows[position + 1 :]])
            return 0, position, not is_data
    return 0, 0, False


def _delimiter(file: TextIO, columns: Sequence[Column], names: list[str] | None) -> str:
    def score(delimiter: str) -> tuple[int, bool, float, bool]:
        rows = _head(file, delimiter)
        named, start, _ = _start(rows, columns, names)
        width = len(rows[start][1]) if rows else 0
        even = sum(len(cells) == width for _, cells in rows[start:]) / max(len(rows) - start, 1)
        # Commas also stand inside numbers and sentences, so any other delimiter that fits wins.
        return (
            named,
            width >= max(len(columns), 2) and even > 0.9,
            even,
            (delimiter != ",") == (width > 1),
        )

    return max(_DELIMITERS, key=score)


def is_delimited(file: TextIO) -> bool:
    """Tell whether the first lines all have the same number of cells, and more than one."""
    widths = [len(cells) for _, cells in _head(file, _delimiter(file, [], None))]
    return len(widths) > 1 and len(set(widths)) == 1 and widths[0] > 1


def _keeps_spaces(file: TextIO, delimiter: str, start: int, names: list[str] | None) -> bool:
    """pandas keeps a space before a cell. One before each title is part of the delimiter."""
    file.seek(0)
    try:
        rows = list(itertools.islice(_rows(file, delimiter, True), _HEAD_ROWS))
    except UsageError:
        return False
    if [len(cells) for _, cells in rows] != [len(cells) for _, cells in _head(file, delimiter)]:
        return False  # quotes stand behind a space
    titles = rows[start][1][1:] if rows else []
    is_spaced = bool(titles) and all(title.startswith(" ") for title in titles)
    return not is_spaced or any(name.startswith(" ") for name in names or ())


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    keeps_spaces: bool
    start: int  # the position of the header, or of the first row
    has_header: bool
    head: list[Row]

    @classmethod
    def of(cls, file: TextIO, columns: Sequence[Column], names: list[str] | None) -> "_Dialect":
        delimiter = _delimiter(file, columns, names)
        _, start, has_header = _start(head := _head(file, delimiter), columns, names)
        keeps_spaces = is_inferred(columns) and _keeps_spaces(file, delimiter, start, names)
        return cls(delimiter, keeps_spaces, start, has_header, head)

    def rows(self, file: TextIO, start: int) -> Iterator[Row]:
        file.seek(0)
        return itertools.islice(_rows(file, self.delimiter, self.keeps_spaces), start, None)

    def later_rows(
        self, file: TextIO, columns: Sequence[Column], needed: Sequence[int]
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
            elif not _is_blank(cells, frozenset()):
                _check_widths([(line, cells)], len(own))
                yield line, ["" if at is None else cells[at] for at in places]


def read_delimited(
    parts: Sequence[Path],
    columns: Sequence[Column],
    options: ReadOptions,
    size: int,
    notes: list[str],
) -> Iterator[list[Array]]:
    names = wanted_names(columns, options)
    known = frozenset().union(*(column.known for column in columns))
    for first_part in parts:  # some may be empty
        with (
            in_part(first_part, parts),
            opened_as_text(first_part, options.encoding, notes) as file,
        ):
            dialect = _Dialect.of(file, columns, names)
            delimiter, has_header = dialect.delimiter, dialect.has_header
            head = list(itertools.islice(dialect.rows(file, dialect.start), size + has_header))
        if head:
            break
    else:
        return
    line, first = head[0]
    header, width = first if has_header else None, len(first)
    while width > len(columns) and not any("".join(c[width - 1 : width]).strip() for _, c in head):
        width -= 1  # spreadsheets leave empty columns at the end
    del head
    places = located(header and header[:width], width, columns, options)
    for n in options.as_text:
        places[n] = places[n][0], Column(kind="text")
    numeric = [at for at, c in places if at is not None and c.kind in ("number", "integer")]
    inferred = {at: TextColumn() for at, c in places if at is not None and c.kind == "inferred"}
    if header and columns and names is None:
        taken = ", ".join(header[at] for at, _ in places[:20] if at is not None)
        notes.append(
            f"Line {line} is read as a header. The model's columns have no names, "
            f"so the file's are taken in order: {taken}."
        )
        if not numeric and not all(map(_is_title, options.titles)):
            options.titles.clear()  # they may be cells, and titles go into the file and to MLflow

    def all_rows() -> Iterator[Row]:
        needed = [at for at, column in places if at is not None and column.kind != "unused"]
        for part in parts[parts.index(first_part) :]:
            with in_part(part, parts), opened_as_text(part, options.encoding, notes) as file:
                rows = (
                    dialect.rows(file, dialect.start + has_header)
                    if part == first_part
                    else dialect.later_rows(file, columns, needed)
                )
                yield from ((f"{n} of {part}", own) for n, own in rows) if parts[1:] else rows

    def batches() -> Iterator[list[Row]]:
        rows = all_rows()
        while batch := list(itertools.islice(rows, size)):
            batch = [row for row in batch if row[1] != header and not _is_blank(row[1], known)]
            _check_widths(batch, width)
            yield from [batch] if batch else []

    mark = options.decimal
    for batch in batches() if inferred else ():
        for at, own in inferred.items():
            own.see([row[at] for _, row in batch], [line for line, _ in batch])
    own_mark = mark or _mark_of(inferred.values(), delimiter)
    for batch in batches():
        cells = [(line, row[at]) for line, row in batch for at in numeric] if mark is None else []
        if any("." in cell or "," in cell for _, cell in cells):
            mark = decimal_mark(cells, point_is_usual=delimiter != ";")
        yield [
            inferred[at].converted([row[at] for _, row in batch], own_mark)
            if at in inferred
            else _column(batch, at, column, header, mark or ".")
            for at, column in places
        ]


def _mark_of(columns: Iterable[TextColumn], delimiter: str) -> str:
    """Between commas, a quoted "1,5" is text, as it is to pandas."""
    if delimiter == ",":
        return "."
    cells = [cell for column in columns for cell in column.marked_numbers()]
    return decimal_mark(cells, point_is_usual=delimiter != ";")


def _is_blank(cells: Sequence[str], known: frozenset[str]) -> bool:
    """Whether a row is blank, or only a separator such as dashes under the header."""
    return len(cells) > 1 and all(
        not cell.strip(" -–—=") and cell not in known - {""} for cell in cells
    )


def _check_widths(batch: Sequence[Row], width: int) -> None:
    for line, cells in batch:
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise UsageError(
                f"line {line} has {len(cells)} cells, where the table has {width} columns. "
                "Correct or remove it; a cell that holds the delimiter needs quotes."
            )


def _column(
    batch: Sequence[Row], at: int | None, column: Column, header: list[str] | None, mark: str
) -> Array:
    cells = np.array(["" if at is None else row[at] for _, row in batch], dtype=object)
    return converted(cells, column, header, at or 0, mark, lambda row: f"line {batch[row][0]}")
