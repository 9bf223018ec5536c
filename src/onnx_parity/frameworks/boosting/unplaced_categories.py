"""LightGBM lists the categories of each `category` column in order, but not those columns.

Mostly they are its categorical features. An ordered one is not, nor one that was not declared.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.errors import UsageError

_Way = tuple[float, tuple[int, ...]]  # how well it fits, and the column of each list
_USUAL = 1e-6  # added for a categorical feature, which settles a tie


@dataclass(frozen=True)
class UnplacedCategories:
    lists: Sequence[Sequence[Any]]
    ranges: Sequence[str]  # of each column in training, as `feature_infos` has them

    def _ends(self, column: int) -> list[float]:
        return [float(own) for own in re.findall(r"-?[\d.]+(?:e[+-]?\d+)?", self.ranges[column])]

    def can_hold(self, column: int, number: int) -> bool:
        """Tell whether the values of a column in training could be the codes of a list."""
        return all(own in range(-1, len(self.lists[number])) for own in self._ends(column))

    def _are_codes(self, number: int) -> bool:
        return all(own == code for code, own in enumerate(self.lists[number]))

    def candidates(self) -> list[int]:
        numbers = range(len(self.lists))
        return [c for c in range(len(self.ranges)) if any(self.can_hold(c, n) for n in numbers)]

    def places(self, rows: pd.DataFrame, usual: Collection[int]) -> list[int]:
        """Return the columns of a data file that had the type `category` in training.

        They are the ones with which most cells are as in training. A tie goes to the `usual` ones
        only if their categories are their own codes, so that it does not matter.
        """
        candidates = self.candidates()
        shares = {n: rows.iloc[:, n].value_counts(normalize=True) for n in candidates}

        def fit(place: int, number: int | None) -> float:
            own = shares[column := candidates[place]]
            if number is None:
                values, ends = _as_numbers(own.index), self._ends(column) or [-np.inf, np.inf]
                is_usual = (values >= min(ends)) & (values <= max(ends))
                return -np.inf if np.isnan(values).any() else 1 - own[~is_usual].sum()
            known = set(map(_as_text, self.lists[number]))
            unknown = sum(share for cell, share in own.items() if _as_text(cell) not in known)
            bonus = _USUAL * (column in usual and self._are_codes(number))
            return 1 - unknown + bonus if self.can_hold(column, number) else -np.inf

        (score, best), *others = _best_ways(len(self.lists), len(candidates), fit)
        if score == -np.inf or (others and score - others[0][0] < _USUAL / 2):
            raise UsageError(
                "The data file does not show which columns had the type `category` when LightGBM "
                "was trained. Give rows that hold every category, or call onnx_parity.export or "
                "onnx_parity.check in Python, on a DataFrame with the types of training."
            )
        return [candidates[place] for place in best]

    def typed(self, rows: pd.DataFrame, places: Sequence[int]) -> pd.DataFrame:
        rows, lists = rows.copy(), dict(zip(places, self.lists, strict=True))
        for column in self.candidates():
            cells = rows.iloc[:, column].astype(object)
            if column in lists:
                rows.isetitem(column, _as_categories(cells, lists[column]))
            elif np.isnan(_as_numbers(cells.dropna())).any():
                name = rows.columns[column]
                raise UsageError(f"The column {name} has text, where the model takes numbers.")
            else:
                rows.isetitem(column, pd.to_numeric(cells))
        return rows


def _best_ways(lists: int, columns: int, fit: Callable[[int, int | None], float]) -> list[_Way]:
    """Return the two best ways to give each list a column, in order."""
    ways: list[list[_Way]] = [[(-np.inf if placed else 0, ())] for placed in range(lists + 1)]
    for column in range(columns):
        plain, fits = fit(column, None), [fit(column, n) for n in range(lists)]
        skipped = [[(score + plain, way) for score, way in own] for own in ways]
        taken = [
            [(score + fits[n], (*way, column)) for score, way in ways[n]] for n in range(lists)
        ]
        ways = [sorted(a + b, reverse=True)[:2] for a, b in zip(skipped, [[], *taken], strict=True)]
    return ways[-1]


def _as_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _as_numbers(cells: Any) -> Any:
    return pd.to_numeric(np.asarray(cells, object), errors="coerce").astype(float)


def _as_categories(cells: "pd.Series[Any]", known: Sequence[Any]) -> Any:
    by_text, is_text = {_as_text(own): own for own in known}, isinstance(next(iter(known), ""), str)
    distinct = cells.dropna().unique()
    values = {v: by_text.get(_as_text(v), _as_text(v) if is_text else v) for v in distinct}
    return pd.Categorical([values.get(cell, np.nan) for cell in cells])
