"""Reads CSV and similar files as batches of the model's columns."""

import contextlib
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers.cell_batches import CellBatch, parsed
from onnx_parity.inputs.readers.cells import Line, converted, decimal_mark
from onnx_parity.inputs.readers.data_parts import in_part, opened_as_text
from onnx_parity.inputs.readers.dialects import Dialect, Row, is_blank, is_title, width_error
from onnx_parity.inputs.readers.inferred import TextColumn
from onnx_parity.inputs.readers.layout import Column, ReadOptions, located, wanted_names

_PIECE_CELLS = 50_000  # that are held as Python's strings at a time


def read_delimited(
    parts: Sequence[Path],
    columns: Sequence[Column],
    options: ReadOptions,
    size: int,
    notes: list[str],
) -> Iterator[list[Array]]:
    names = wanted_names(columns, options)
    known = frozenset().union(*(column.known for column in columns))

    @contextlib.contextmanager
    def opened(part: Path) -> Iterator[TextIO]:
        with in_part(part, parts), opened_as_text(part, options.encoding, notes) as file:
            yield file

    for first_part in parts:  # some may be empty
        with opened(first_part) as file:
            dialect = Dialect.of(file, columns, names)
            delimiter, has_header = dialect.delimiter, dialect.has_header
            head = itertools.islice(dialect.rows(file, dialect.start), size + has_header)
            line, first = next(head, (0, []))
            width = _used_width(first, head, len(columns))
        if first:
            break
    else:
        return
    header = first if has_header else None
    try:
        places = located(header and header[:width], width, columns, options)
    except UsageError:  # a line that cannot be read is the likelier cause, so it is named first
        with opened(first_part) as file:
            deque(itertools.islice(dialect.rows(file, dialect.start), size + has_header), 0)
        raise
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
        if not numeric and not all(map(is_title, options.titles)):
            options.titles.clear()  # they may be cells, and titles go into the file and to MLflow

    def all_rows() -> Iterator[Row]:
        needed = {at for at, column in places if at is not None and column.kind != "unused"}
        for part in parts[parts.index(first_part) :]:
            with opened(part) as file:
                rows = (
                    dialect.rows(file, dialect.start + has_header)
                    if part == first_part
                    else dialect.later_rows(file, columns, needed)
                )
                yield from ((f"{n} of {part}", own) for n, own in rows) if parts[1:] else rows

    def batches() -> Iterator[CellBatch]:
        rows = all_rows()
        for row in rows:
            some = itertools.chain([row], itertools.islice(rows, size - 1))
            if batch := _batch(some, header, width, known):
                yield batch

    mark, only = options.decimal, list[CellBatch]()  # a file of one batch is not read twice
    for number, batch in enumerate(batches() if inferred else ()):
        only = [] if number else [batch]
        for at, own in inferred.items():
            own.see(batch, at)
    own_mark = mark or _mark_of(inferred.values(), delimiter)
    for batch in only or batches():
        if mark is None and numeric and (cells := batch.marked(numeric)):
            mark = decimal_mark(cells, point_is_usual=delimiter != ";")
        yield [
            inferred[at].converted(batch, at, own_mark)
            if at in inferred
            else _column(batch, at, column, header, mark or ".")
            for at, column in places
        ]


def _used_width(first: Sequence[str], rows: Iterable[Row], least: int) -> int:
    """Count the columns without the empty ones that spreadsheets leave at the end."""
    width = min(least, len(first))
    for cells in itertools.chain([first], (cells for _, cells in rows)):
        used = (n + 1 for n in range(width, min(len(cells), len(first))) if cells[n].strip())
        if (width := max(used, default=width)) == len(first):
            break
    return width


def _batch(
    rows: Iterable[Row], header: list[str] | None, width: int, known: frozenset[str]
) -> CellBatch | None:
    """Collect the rows that are neither blank nor a repeated header, if there are any."""
    lines: list[Line] = []
    misfit = None  # raised at the end, since a quote that is never closed may be the cause
    pieces, held = [], list[str]()
    for line, cells in rows:
        if cells == header or is_blank(cells, known):
            continue
        if len(cells) != width:
            misfit = misfit or width_error(line, cells, width)
            del cells[width:]
        lines.append(line)
        held += cells
        if len(held) >= _PIECE_CELLS:
            pieces.append(parsed(held))
            held.clear()
    if misfit:
        raise misfit
    return CellBatch([*pieces, parsed(held)], lines, width) if lines else None


def _mark_of(columns: Iterable[TextColumn], delimiter: str) -> str:
    """Between commas, a quoted "1,5" is text, as it is to pandas."""
    if delimiter == ",":
        return "."
    cells = [cell for column in columns for cell in column.marked_numbers()]
    return decimal_mark(cells, point_is_usual=delimiter != ";")


def _column(
    batch: CellBatch, at: int | None, column: Column, header: list[str] | None, mark: str
) -> Array:
    def convert(cells: list[str], rows: Array) -> Array:
        def place(position: int) -> str:
            return f"line {batch.lines[rows[position]]}"

        return converted(np.array(cells, object), column, header, at or 0, mark, place)

    if at is None:
        return convert([""], np.zeros(1, int)).repeat(len(batch.lines))
    return batch.column(at, {"number": mark, "integer": "integer"}.get(column.kind), convert)
