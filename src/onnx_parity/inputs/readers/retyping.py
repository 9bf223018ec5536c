"""Turns a file's columns of text into dates or numbers, for code that refuses them as text."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers.cells import (
    ISO_DATE,
    bad_cell,
    converted,
    decimal_mark,
    looks_missing,
    looks_numeric,
)
from onnx_parity.inputs.readers.layout import Column

_ANY_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?!\d)|\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4}\b"
    r"|[a-z]{3,9} \d{1,2}, \d{4}",
    re.IGNORECASE,
)
_AS_DATES = "Write the dates as 2024-01-31 or 2024-01-31 23:59:00, or save the rows as Parquet."


def _texts(cells: Any) -> list[str]:
    """Return the distinct cells that are no gaps, if all of them are text."""
    if cells.dtype.kind != "O":
        return []
    present = [cell for cell in cells.tolist() if not _is_gap(cell)]
    return list(dict.fromkeys(present)) if all(isinstance(c, str) for c in present) else []


def _is_gap(cell: Any) -> bool:
    return looks_missing(cell) or cell == "NaT" if isinstance(cell, str) else pd.isna(cell) is True


def holds_dates(cells: Any) -> bool:
    """A few cells that are none do not count, so that they are reported when they are read."""
    texts = _texts(cells)
    return 2 * sum(bool(_ANY_DATE.match(text.strip())) for text in texts) > len(texts)


def holds_numbers(cells: Any) -> bool:
    texts = _texts(cells)
    return 2 * sum(map(looks_numeric, texts)) > len(texts)


def some_dates(cells: Any) -> Any:
    """Return dates to try the code on, even if the cells' own form is ambiguous."""
    try:
        return as_dates(cells, "", 0, None)
    except UsageError:
        return np.full(len(cells), "2020-01-01", "M8[us]")


def some_numbers(cells: Any, mark: str | None) -> Any:
    """Return numbers to try the code on, even if some cells are none."""
    try:
        return as_numbers(cells, "", 0, mark)
    except UsageError:
        return np.ones(len(cells))


def as_dates(cells: Any, name: Any, before: int, like: Any) -> Any:
    """Read ISO dates. `before` rows came earlier in the file, and had the type `like`."""
    texts = pd.Series(
        [None if _is_gap(cell) else str(cell).strip() for cell in cells], dtype=object
    )
    if like is not None and texts.isna().all():
        return pd.Series(pd.NaT, texts.index, like)

    def refused(row: int, why: str) -> UsageError:
        rest = f", where the code takes a date. {why}"
        place = f"row {before + row + 1}"
        return bad_cell(place, texts[row], f" in the column {name!r}{rest}", rest)

    zones: dict[str | None, int] = {}
    for row, text in texts.dropna().items():
        if (found := ISO_DATE.fullmatch(text)) is None:
            raise refused(row, f"Its form is not read, since it can be ambiguous. {_AS_DATES}")
        zones.setdefault(found[1] and found[1].replace("Z", "+00:00"), row)
    one_zone = "Its time zone is not that of the rows before. Save the rows as Parquet."
    if len(zones) > 1:
        raise refused(list(zones.values())[1], one_zone)
    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(texts, format="ISO8601", errors="coerce")
    for row in texts.index[dates.isna() & texts.notna()][:1]:
        raise refused(row, "There is no such date, or pandas cannot hold it. Correct the cell.")
    if like is not None and getattr(like, "tz", None) != dates.dt.tz:
        raise refused(next(iter(zones.values())), one_zone)
    return dates


def as_numbers(cells: Any, name: Any, before: int, mark: str | None) -> Any:
    """Read numbers as for any model, with words such as "?" for gaps and with grouped digits."""
    cells = np.asarray(cells, object)
    texts = ((before + n + 1, cell) for n, cell in enumerate(cells) if isinstance(cell, str))
    mark = mark or decimal_mark(texts, point_is_usual=True)
    return converted(cells, Column(), [str(name)], 0, mark, lambda n: f"row {before + n + 1}")
