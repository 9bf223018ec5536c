"""Functions of a table that a seeded generator composes from the operations of pandas code."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from onnx_parity.catalogue.case import Case, with_repairs
from onnx_parity.catalogue.orders import orders

COMPOSED = 200
_STEPS, _TRIAL_ROWS = 10, 100
# The columns of `orders`, by kind. No operation takes an `answer`, whose last bit may differ.
_GIVEN = {
    "number": ["price", "weight"],
    "whole": ["count", "change"],
    "flag": ["member"],
    "text": ["town", "note", "code"],
    "date": ["placed", "sent"],
}
_RATES = {"Oslo": 1.25, "Lyon": 0.5, "": -1, "köln": 3}
_ZONES = pd.DataFrame({"key": ["Oslo", "Lyon", "12"], "zone": [1, 2, 3]})


def _tier(value: float) -> str:
    if value < 0:
        return "refund"
    return "small" if value <= 10 else "large" if value < 100 else "other"


def _amount(text: Any) -> float:
    try:
        return float(text.replace(",", "."))
    except (AttributeError, ValueError):
        return -1.0


def _score(text: Any) -> int:
    score = 0
    for word in str(text).lower().split():
        if word in ("late", "broken"):
            score -= 2
        elif len(word) > 4:
            score += 1
    return score


def _masked(values: Any, flags: Any) -> Any:
    table = values.to_frame("a").copy()
    table.loc[flags, "a"] = table["a"] * 2
    return table["a"]


def _by_row(values: Any, texts: Any) -> Any:
    table = pd.DataFrame({"a": values, "t": texts})
    return table.apply(lambda row: row.a if row.t == "Oslo" or row.a > 5 else -1.0, axis=1)


def _dummy(texts: Any) -> Any:
    dummies = pd.get_dummies(texts, prefix="t")
    return dummies.reindex(columns=["t_Oslo", "t_12"], fill_value=0).astype(int).sum(axis=1)


def _both(*columns: Any) -> Any:
    return pd.concat(columns, axis=1, ignore_index=True)


# By the kinds of their arguments and of their result.
_OPERATIONS: dict[str, list[Callable[..., Any]]] = {
    "number > number": [
        lambda a: a.fillna(0),
        lambda a: a.clip(-1, 50),
        lambda a: a.round(1),
        lambda a: np.floor(a / 3),
        lambda a: a % 7,
        lambda a: a.abs() ** 0.5,
        lambda a: a.replace([0, np.inf], np.nan),
        lambda a: a.apply(lambda v: round(v, 2) if v > 1 else 0.0),
        lambda a: pd.cut(a, [0, 1, 10, 100], labels=False).astype(float),
    ],
    "number number > number": [
        lambda a, b: a - b,
        lambda a, b: a * b,
        lambda a, b: a / b,
        lambda a, b: a.fillna(b),
        lambda a, b: np.maximum(a, b),
        lambda a, b: _both(a, b).mean(axis=1),
        lambda a, b: _both(a, b).min(axis=1),
    ],
    "number > answer": [np.log1p, np.tanh, np.sin, lambda a: 1 / (1 + np.exp(-a))],
    "number flag > number": [lambda a, k: a.where(k), lambda a, k: a * k, _masked],
    "number whole > number": [lambda a, n: a / n, lambda a, n: a // (n.abs() + 1)],
    "number text > number": [_by_row, lambda a, t: a * t.map(_RATES).fillna(1)],
    "number > flag": [pd.isna, lambda a: a >= 10, lambda a: a.between(0, 2.5)],
    "number number > flag": [lambda a, b: a > b, lambda a, b: a != b],
    "number > whole": [
        lambda a: a.fillna(0).clip(-999, 999).astype(int),
        lambda a: np.digitize(a, [0, 2.5, 10]),
    ],
    "number > text": [
        lambda a: a.map(_tier),
        lambda a: np.select([a > 10, a < 0], ["Oslo", "12"], "none"),
    ],
    "whole > whole": [lambda n: n % 3, lambda n: (n - 3) // 2, lambda n: n.clip(0, 5)],
    "whole whole > whole": [lambda n, m: n + m, lambda n, m: np.where(n > m, n, 0)],
    "whole > number": [lambda n: n.map({0: 0.5, 1: 2.5, 3: 10}), lambda n: n / 4],
    "whole > flag": [lambda n: n.isin([1, 2]), lambda n: n == 0],
    "flag > flag": [lambda k: ~k],
    "flag flag > flag": [lambda k, j: k & j, lambda k, j: k | ~j, lambda k, j: k ^ j],
    "flag flag > whole": [lambda k, j: k.astype(int) + 2 * j],
    "text > text": [
        lambda t: t.str.lower(),
        lambda t: t.str.strip(),
        lambda t: t.str[1:4],
        lambda t: t.fillna("none"),
        lambda t: t.str.replace(r"[^a-z0-9 ]+", " ", regex=True),
        lambda t: t.replace({"Lyon": "Oslo", "12": "7"}),
        lambda t: t.map(lambda v: re.sub(r"\s+", " ", str(v))),
    ],
    "text text > text": [lambda t, u: t + " " + u],
    "text flag > text": [lambda t, k: t.where(k, "other")],
    "text > number": [
        lambda t: pd.to_numeric(t, errors="coerce").astype(float),
        lambda t: t.str.len().astype(float),
        lambda t: t.str.extract(r"([0-9]{1,6})", expand=False).astype(float),
        lambda t: t.map(_amount),
        lambda t: t.to_frame("key").merge(_ZONES, on="key", how="left")["zone"].astype(float),
    ],
    "text > whole": [_dummy, lambda t: t.map(_score), lambda t: t.fillna("").str.count("e")],
    "text > flag": [
        lambda t: t.isin(["Oslo", "none"]),
        lambda t: t.str.contains("late|1", na=False),
        lambda t: t.fillna("").str.startswith(("O", "b")),
    ],
    "date > date": [lambda d: d.dt.normalize(), lambda d: d + pd.Timedelta(hours=36)],
    "date date > date": [lambda d, e: d.fillna(e)],
    "date > number": [
        lambda d: d.dt.hour.astype(float),
        lambda d: d.dt.dayofyear / 7,
        lambda d: np.cos(2 * np.pi * d.dt.month / 12).round(6),
    ],
    "date date > number": [lambda d, e: (d - e).dt.days.astype(float)],
    "date > flag": [lambda d: d.dt.dayofweek >= 5, lambda d: d > "2024-02-29"],
    "date > text": [lambda d: d.dt.day_name(), lambda d: d.dt.strftime("%Y-%m")],
}


def _varies(column: Any) -> bool:
    """An output that has one value proves nothing."""
    return bool(column.value_counts().iloc[1:].sum() > len(column) / 10)


class Composed(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """It adds a column in each step. The number alone decides which, so that ids stay stable."""

    def __init__(self, number: int) -> None:
        self.number = number

    def fit(self, X: Any, y: Any = None) -> "Composed":
        rng, table = np.random.default_rng(self.number), orders(_TRIAL_ROWS, 0)
        every = [(kinds, own) for kinds, operations in _OPERATIONS.items() for own in operations]
        names = {kind: list(own) for kind, own in _GIVEN.items()}
        self.steps_: list[tuple[str, Callable[..., Any], list[str]]] = []
        self.kept_ = ["town"]  # with a text, each column is an output of its own
        while len(self.steps_) < _STEPS:
            kinds, operation = every[rng.integers(len(every))]
            (*taken, _, made), name = kinds.split(), f"step {len(self.steps_)}"
            # The newest columns are the likeliest, so that the steps form chains.
            given = [names[kind][-min(rng.geometric(0.5), len(names[kind]))] for kind in taken]
            with np.errstate(all="ignore"):
                table[name] = operation(*[table[column] for column in given])
            if _varies(table[name]):
                self.steps_.append((name, operation, given))
                names.setdefault(made, []).append(name)
                self.kept_ += [] if made == "date" else [name]
        return self

    def transform(self, X: Any) -> Any:
        table = X.copy()
        for name, operation, given in self.steps_:
            table[name] = operation(*[table[column] for column in given])
        return table[self.kept_]


def cases() -> Iterator[Case]:
    for number in range(COMPOSED):
        yield Case(
            f"composed/{number:03}", "composed", Composed(number), "orders", convert=with_repairs
        )
