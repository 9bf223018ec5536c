"""Rows that are dictionaries or lists of any length, seen as columns. What they lack is NaN."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import BLANKS, EMPTY, Columns, blank_name, is_missing

ABSENT = "an absent key"  # a kind of gap, beside those of `BLANKS`


class Records(list[Any]):
    """A list of dictionaries that knows its columns, so that all batches have the same ones."""

    def __init__(self, rows: Iterable[Any], fields: Mapping[Any, bool] | None = None) -> None:
        """`fields` tells for each key whether it holds text. By default they are the rows' own."""
        super().__init__(rows)
        self.fields = keys_in(self) if fields is None else fields

    def as_columns(self) -> Columns:
        return [self._column(key, is_text) for key, is_text in self.fields.items()]

    def _column(self, key: Any, is_text: bool) -> Array:
        values = [np.nan if (own := row.get(key)) is None else own for row in self]
        if is_text or not all(isinstance(own, Real | np.bool_) for own in values):
            return np.fromiter(values, object, len(values))
        return np.array(values)

    def gaps(self, key: Any) -> set[str]:
        """Name the kinds of gap that the rows have under a key."""
        names = (_gap_name(row[key]) if key in row else ABSENT for row in self)
        return set(filter(None, names))

    def gap_values(self) -> dict[Any, Any]:
        """Return NaN or None for the keys that have it as a value, and are never absent.

        Rows that never lack a key would have that value under their other keys too.
        """
        every = {key: self.gaps(key) for key in self.fields}
        kinds = set[str]().union(*every.values())
        found = {key: (own or kinds) - {EMPTY} for key, own in every.items()}
        return {key: BLANKS[min(own)] for key, own in found.items() if own and ABSENT not in own}

    def like(self, columns: Sequence[Array], gap_values: Mapping[Any, Any]) -> "Records":
        """Return other rows. A missing value leaves its key out, unless `gap_values` has that."""
        rows: list[dict[Any, Any]] = [{} for _ in columns[0]]
        for key, column in zip(self.fields, columns, strict=True):
            for row, value, is_gap in zip(rows, column.tolist(), is_missing(column), strict=True):
                if not is_gap or key in gap_values:
                    row[key] = gap_values[key] if is_gap else value
        return Records(rows, self.fields)


class TermLists(list[Any]):
    """A list of lists of texts, with a column for each place up to `width`."""

    def __init__(self, rows: Iterable[Any], width: int = 1) -> None:
        super().__init__(rows)
        self.width = max(width, *map(len, self), 1)

    def as_columns(self) -> Columns:
        table = np.full((len(self), self.width), np.nan, object)
        for cells, row in zip(table, self, strict=True):
            cells[: len(row)] = list(row)
        return list(table.T)

    def like(self, columns: Sequence[Array]) -> "TermLists":
        rows = zip(*columns, strict=True)
        return TermLists(([own for own in row if not blank_name(own)] for row in rows), self.width)


def is_gap(value: Any) -> bool:
    return _gap_name(value) in ("NaN", "None")


def _gap_name(value: Any) -> str | None:
    return blank_name(value) if value is None or np.isscalar(value) else None


def keys_in(rows: Iterable[Mapping[Any, Any]]) -> dict[Any, bool]:
    """Return the keys in the order of their names, and whether each holds some text."""
    found: dict[Any, bool] = {}
    for row in rows:
        for key, value in row.items():
            found[key] = found.get(key, False) or isinstance(value, str)
    return dict(sorted(found.items(), key=lambda item: str(item[0])))
