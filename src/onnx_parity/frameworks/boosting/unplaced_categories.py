"""LightGBM lists the categories of each `category` column in order, but not those columns.

Mostly they are its categorical features. An ordered one is not, nor one that was not declared.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from onnx_parity.core.errors import UsageError


@dataclass(frozen=True)
class UnplacedCategories:
    lists: Sequence[Sequence[Any]]
    ranges: Sequence[str]  # of each column in training, as `feature_infos` has them

    def can_hold(self, column: int, number: int) -> bool:
        """Tell whether the values of a column in training could be the codes of a list."""
        values = re.findall(r"[^\[\]:]+", self.ranges[column])
        size = len(self.lists[number])
        return all(v in ("none", "-1") or (v.isdecimal() and int(v) < size) for v in values)

    def candidates(self) -> list[int]:
        numbers = range(len(self.lists))
        return [c for c in range(len(self.ranges)) if any(self.can_hold(c, n) for n in numbers)]

    def typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give the type `category` to those columns of a data file that had it in training."""
        cells = [{_as_text(v) for v in own.dropna().unique()} for _, own in rows.items()]

        def fits(column: int, number: int) -> bool:
            known = set(map(_as_text, self.lists[number]))
            is_alike = not cells[column] or not known.isdisjoint(cells[column])
            return is_alike and self.can_hold(column, number)

        is_number = [own.kind in "fiub" for own in rows.dtypes]
        ways = _placings(len(self.lists), is_number, fits)
        if len(ways) != 1:
            raise UsageError(
                f"LightGBM had {len(self.lists)} columns of the type `category` in training, and "
                "the data file does not show which. Call onnx_parity.export or onnx_parity.check "
                "in Python, on a DataFrame with the types of training."
            )
        rows = rows.copy()
        for column, known in zip(ways[0], self.lists, strict=True):
            rows.isetitem(column, _as_categories(rows.iloc[:, column], known))
        return rows


def _placings(
    count: int, is_number: Sequence[bool], fits: Callable[[int, int], bool]
) -> list[tuple[int, ...]]:
    """Return up to two ways to give each list a column, in order. Only numbers go without one."""
    ways: list[list[tuple[int, ...]]] = [[()], *([] for _ in range(count))]  # by lists placed
    for column, may_stay in enumerate(is_number):
        taken = [[(*w, column) for w in ways[n]] if fits(column, n) else [] for n in range(count)]
        ways = [(a * may_stay + b)[:2] for a, b in zip(ways, [[], *taken], strict=True)]
    return ways[-1]


def _as_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _as_categories(cells: Iterable[Any], known: Sequence[Any]) -> Any:
    by_text, kind = {_as_text(own): own for own in known}, type(known[0]) if known else str
    other = _as_text if kind is str else lambda value: value
    return pd.Categorical([v if pd.isna(v) else by_text.get(_as_text(v), other(v)) for v in cells])
