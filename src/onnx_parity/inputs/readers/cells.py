"""Turns a column's cells into the model's type. Nothing ambiguous is guessed."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers.layout import Column
from onnx_parity.inputs.serving import TimeRangeError, nanoseconds, values_of

ISO_DATE = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_MISSING = {
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "none",
    "nil",
    "missing",
}
_MISSING |= {"?", "-", "--", "–", "—", ".", "\\n"}
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "∞": "inf", "-∞": "-inf"}
_GROUPING = {".": "[, '’]", ",": "[. '’]"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)(?:\{mark}\d*)?|\{mark}\d+)(?:e[+-]?\d+)?"
        r"|[+-]?inf(?:inity)?",
        re.ASCII,
    )
    for mark, group in _GROUPING.items()
}
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}")
_SEVERAL = (list, dict, np.ndarray)

Line = int | str  # its number, or that and its file
Place = Callable[[int], str]  # from a cell's position to words such as "line 7"


def _tidy(cell: str) -> str:
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    text = text.strip().lower()
    return _WORDS.get(text, text)


def looks_numeric(cell: str) -> bool:
    return any(pattern.fullmatch(_tidy(cell)) for pattern in _NUMBER.values())


def looks_missing(cell: str) -> bool:
    return _tidy(cell) in _MISSING


def decimal_mark(cells: Iterable[tuple[Line, str]], point_is_usual: bool) -> str:
    """Tell from (line, cell) pairs whether numbers have a decimal point or a decimal comma."""
    proof: dict[str, tuple[Line, str]] = {}
    unsure: list[tuple[Line, str]] = []
    for line, cell in cells:
        if "." in cell or "," in cell:
            fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(_tidy(cell))]
            if len(fits) == 1:
                proof.setdefault(fits[0], (line, cell))
            elif fits and ("," in cell or not point_is_usual):
                unsure.append((line, cell))
    if len(proof) == 2:
        mixed = "it mixes decimal points and commas: {}. Use one of them."
        raise UsageError(
            mixed.format(" and ".join(f"line {n} has {cell!r}" for n, cell in proof.values())),
            shareable=mixed.format(" and ".join(f"line {n}" for n, _ in proof.values())),
        )
    if not proof and unsure:
        line, cell = unsure[0]
        raise bad_cell(
            f"line {line}",
            cell,
            ", in which the mark may be decimal or may group thousands. "
            "Say which is decimal, with --decimal . or --decimal ,",
        )
    return next(iter(proof), ".")


def bad_cell(place: str, cell: Any, rest: str, shareable: str = "") -> UsageError:
    return UsageError(
        f"{place} has {str(cell)[:40]!r}{rest}", shareable=f"{place} has a value{shareable or rest}"
    )


def converted(
    cells: Array, column: Column, header: Sequence[str] | None, at: int, mark: str, place: Place
) -> Array:
    """The cells are those of the file's column number `at`."""
    if column.kind == "text" and cells.dtype == object:
        for position in (n for n, cell in enumerate(cells) if isinstance(cell, _SEVERAL)):
            raise UsageError(
                f"{place(position)} has several values in one cell, where the model takes one "
                "text. Give each a row of its own or, in JSON, name their key with --data-key."
            )
    if column.kind in ("text", "unused"):
        return _texts(cells.tolist(), column)
    if column.is_date and cells.dtype == object:
        cells = _as_dates(cells)
    if cells.dtype.kind in "mM" and column.kind == "integer":  # as a file of `export` takes them
        try:
            return np.asarray(nanoseconds(cells))
        except TimeRangeError as error:
            raise UsageError(f"the model takes dates as nanoseconds. {error}") from None
    if cells.dtype.kind not in "fiub":
        numbers = []
        for position, cell in enumerate(cells.tolist()):
            if (number := _number(cell, mark, column.kind == "integer")) is None:
                fix = "Correct the cell, or remove the row if it is no data, such as a total."
                if _DATE.match(str(cell)):
                    fix = "Turn the dates into numbers as the training code does, and save those."
                # Unless the model has that name too, a header may be a line of data.
                titles = (header and header[at], header and column.name)
                said, shareable = (
                    f" in the column {title or at + 1!r}, where the model takes a number. {fix}"
                    for title in titles
                )
                raise bad_cell(place(position), cell, said, shareable)
            numbers.append(number)
        whole = all(isinstance(number, int) and abs(number) < 2**63 for number in numbers)
        return np.array(numbers, np.int64 if whole else np.float64)
    if column.kind == "integer" and cells.dtype.kind == "f" and (cells == np.round(cells)).all():
        return cells.astype(np.int64)
    return cells


def _as_dates(cells: Array) -> Array:
    """Return ISO dates in UTC, and a column of anything else as it is."""
    texts = pd.Series([str(cell).strip() for cell in cells], dtype=object)
    is_gap = texts.map(looks_missing) | (texts == "NaT")
    if is_gap.all() or not all(map(ISO_DATE.fullmatch, texts[~is_gap])):
        return cells
    dates = pd.to_datetime(texts.mask(is_gap), format="ISO8601", utc=True, errors="coerce")
    return np.asarray(values_of(dates)) if dates.isna().equals(is_gap) else cells


def _number(cell: Any, mark: str, prefer_whole: bool) -> float | int | None:
    if isinstance(cell, str):
        text = _tidy(cell)
        if text in _MISSING:
            return np.nan
        if not _NUMBER[mark].fullmatch(text):
            return None
        cell = Decimal(re.sub(_GROUPING[mark], "", text).replace(",", "."))
    elif cell is None or cell is pd.NA:
        return np.nan
    elif not isinstance(cell, int | float | Decimal | np.number | np.bool_):
        return None
    number = float(Decimal(cell) if isinstance(cell, int) else cell)
    # From the cell and not from the float, so that integers beyond 2**53 stay exact.
    return int(cell) if prefer_whole and number.is_integer() else number


def _texts(cells: Sequence[Any], column: Column) -> Array:
    """Return the cells as text, normalized only where that matches a model's category."""
    composed = {unicodedata.normalize("NFKC", known).strip(): known for known in column.known}
    truths = {known.upper(): known for known in column.known if known.lower() in ("true", "false")}
    composed = truths | {upper.lower(): known for upper, known in truths.items()} | composed

    def text(cell: Any) -> Any:
        if cell is None or cell is pd.NA or isinstance(cell, _SEVERAL) or cell != cell:
            return np.nan if column.takes_nan else ""
        if isinstance(cell, float) and cell.is_integer() and str(int(cell)) in column.known:
            cell = int(cell)  # one gap makes pandas store a column of codes as floats
        cell = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
        if cell in column.known:
            return cell
        if column.takes_nan and looks_missing(cell):
            return np.nan
        return composed.get(unicodedata.normalize("NFKC", cell).strip(), cell) if composed else cell

    return np.fromiter(map(text, cells), dtype=object, count=len(cells))
