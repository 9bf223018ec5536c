"""A model with its training rows, fresh rows and hostile rows."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

NUMBERS = [np.nan, 0, -1, 1, -250, 10**9]
FRACTIONS = [0.5, 2.5, -0.5, 1e-9]
TEXTS = [None, " ", "never seen", "Zürich-Ost", "İSTANBUL ß", "東京 😀", "nan", "0"]
DATES = [
    None,
    "2024-02-29 12:00:00",
    "2023-12-31 23:59:59",
    "2024-12-30 00:00:00",
    "2021-01-01 00:00:00",
    "2000-02-29 06:00:00",
    "1969-12-31 23:59:59",
    "2100-03-01 18:00:00",
]


class Case(NamedTuple):
    model: Any
    rows: Any  # a DataFrame, or a Series of documents
    fresh: Any
    hostile: list[Any]  # single rows, since a hostile value may change its column's type


def split(table, target):
    """Return the training rows, their target and the fresh rows."""
    cut = len(table) * 3 // 4
    features = table.drop(columns=target)
    return features[:cut].copy(), table[target][:cut].copy(), features[cut:].copy()


def case(model, rows, fresh, *together, **edges):
    """`edges` has the values that matter to the code. Each of `together` sets several columns."""
    table = pd.DataFrame(fresh)
    changes = [{name: value} for name in table for value in _hostile_values(table[name])]
    aimed = [*together, *({name: value} for name, values in edges.items() for value in values)]
    changes += [change for change in aimed for _ in range(3)]  # each in three different rows
    places = itertools.cycle(range(len(table)))
    hostile = [_changed(table.iloc[[next(places)]], change) for change in changes]
    if isinstance(fresh, pd.Series):
        hostile = [row[fresh.name] for row in hostile]
    return Case(model, rows, fresh, hostile)


def _hostile_values(column):
    if column.dtype.kind == "b":
        return [True, False]
    if column.dtype.kind in "if":
        return NUMBERS + (FRACTIONS if column.dtype.kind == "f" else [])
    if column.dtype.kind == "M":
        return DATES
    usual = column.dropna().iloc[0]
    return [*TEXTS, usual.upper(), usual.swapcase(), f" {usual} ", f"{usual}\n"]


def _changed(row, change):
    row = row.reset_index(drop=True)
    for name, value in change.items():
        dtype = row[name].dtype
        is_widened = dtype.kind == "i" and isinstance(value, float)
        row[name] = pd.Series([value], dtype=float if is_widened else dtype)
    return row
