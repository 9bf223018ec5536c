"""The data of the catalogue: scikit-learn's bundled sets, and small problems cut from them."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.preprocessing import scale

from onnx_parity.catalogue.customers import customers, in_form, target_of
from onnx_parity.catalogue.orders import orders
from onnx_parity.core.comparator.leaves import Array

_TRAIN, _HELD_OUT = 120, 40  # small, so that thousands of cases fit in minutes
_NAMES = np.array(["barolo", "grignolino", "barbera", "other"], dtype=object)
_LEVELS = np.array(["low", "medium", "high"], dtype=object)

Pair = tuple[Any, Any]


@dataclass(frozen=True)
class Data:
    train: Any
    target: Any
    rows: Any  # held out


def _bundled(name: str) -> Pair:
    rows, target = getattr(datasets, f"load_{name}")(return_X_y=True)
    return rows, target


def _five_columns(name: str, columns: list[int]) -> Pair:
    """Return five columns, rescaled to keep probabilities off 0 and 1, offset to test centring."""
    rows, target = _bundled(name)
    return scale(rows[:, columns]) * [1, 2, 0.5, 1, 1.5] + [0.5, -1, 2, 0, 1], target


def _binary() -> Pair:
    return _five_columns("breast_cancer", [0, 1, 4, 8, 9])


def _multiclass() -> Pair:
    """Return three classes labelled 2, 5 and 9, to catch an export that outputs class indices."""
    rows, target = _five_columns("wine", [0, 1, 2, 4, 5])
    return rows, np.array([2, 5, 9])[target]


def _regression() -> Pair:
    return _five_columns("diabetes", [0, 2, 3, 6, 8])


def _counts() -> Pair:
    """Return integers 0 to 16 in four classes: three would have as many pairs as classes."""
    rows, target = datasets.load_digits(n_class=4, return_X_y=True)
    return rows[:, [20, 26, 28, 36, 43]], target


def _tertiles(rows: Array) -> Array:
    low, high = np.quantile(rows, [1 / 3, 2 / 3], axis=0)
    return np.asarray((rows > low).astype(int) + (rows > high))


def _with_gaps(rows: Array) -> Array:
    return np.where(np.random.default_rng(0).random(rows.shape) < 0.15, np.nan, rows)


def _categories() -> Pair:
    """Columns of strings: one with two values, and one with a value that is rare."""
    rows, target = _binary()
    words = _LEVELS[_tertiles(rows[:, :3])]
    words[:, 1] = np.where(rows[:, 1] > np.median(rows[:, 1]), "rough", "smooth")
    words[::11, 2] = "extreme"
    return words, target


def _frame() -> Pair:
    raw = datasets.load_diabetes(as_frame=True, scaled=False)
    frame = raw.data[["age", "bmi", "bp"]].rename(columns={"bp": "blood pressure"})
    frame["sex"] = np.where(raw.data["sex"] == 1, "a", "b")
    frame["glucose"] = _LEVELS[_tertiles(raw.data["s6"].to_numpy())]
    return frame, (raw.target > raw.target.median()).to_numpy().astype(int)


def _text() -> Pair:
    """Each wine, described in words."""
    rows, target = _bundled("wine")
    traits = ["alcohol", "acid", "ash", "alkalinity", "magnesium", "phenols", "flavanoids"]
    rng = np.random.default_rng(0)
    texts = [
        " and ".join(f"{levels[n]} {traits[n]}" for n in rng.permutation(7)[: rng.integers(2, 6)])
        for levels in _LEVELS[_tertiles(rows)]
    ]
    return np.array(texts, dtype=object), _NAMES[target]


def _dicts() -> Pair:
    rows, target = _counts()
    keys = ["top", "left", "centre", "middle", "bottom"]
    return [{k: v for k, v in zip(keys, row, strict=True) if v} for row in rows.tolist()], target


def _two_targets(rows: Array, target: Array) -> Array:
    return np.column_stack([target, 3 * rows[:, 0] - rows[:, 2] + 0.01 * target + 20])


def _three_labels(rows: Array, target: Array) -> Array:
    return np.column_stack([target % 2, *(rows[:, :2] > np.median(rows[:, :2], axis=0)).T])


def _changed(source: Callable[[], Pair], change: Callable[[Any, Any], Pair]) -> Callable[[], Pair]:
    return lambda: change(*source())


_PROBLEMS: dict[str, Callable[[], Pair]] = {
    "binary": _binary,
    "multiclass": _multiclass,
    "string-labels": _changed(_multiclass, lambda x, y: (x, _NAMES[y // 4])),
    "multi-label": _changed(_binary, lambda x, y: (x, _three_labels(x, y))),
    "multi-class-outputs": _changed(_multiclass, lambda x, y: (x, np.c_[y, _tertiles(x[:, 0])])),
    "regression": _regression,
    "multi-output": _changed(_regression, lambda x, y: (x, _two_targets(x, y))),
    "counts": _counts,
    "count-regression": _changed(_counts, lambda x, y: (x, 5 + 10 * y + x[:, 0] / 3)),
    "gaps": _changed(_binary, lambda x, y: (_with_gaps(x), y)),
    "gaps-regression": _changed(_regression, lambda x, y: (_with_gaps(x), y)),
    "categories": _categories,
    "codes": _changed(_binary, lambda x, y: (_tertiles(x).astype(float), y)),
    "labels": _changed(_multiclass, lambda x, y: (y, None)),
    "binary-labels": _changed(_binary, lambda x, y: (y, None)),
    "names": _changed(_multiclass, lambda x, y: (_NAMES[y // 4], None)),
    "frame": _frame,
    "text": _text,
    "dicts": _dicts,
    "kernel": _binary,  # `load` turns it into dot products with the training rows
}
_WHOLE_SETS = ("iris", "wine", "breast_cancer", "diabetes", "digits")


@functools.cache
def _source(name: str) -> Pair:
    """Return a problem's rows and target. A suffix such as `+positive` transforms them."""
    problem, _, suffix = name.partition("+")
    rows, target = _bundled(problem) if problem in _WHOLE_SETS else _PROBLEMS[problem]()
    if suffix == "positive":
        rows = rows - rows.min(axis=0) + 1
    elif suffix == "codes":
        rows = _tertiles(rows).astype(float)
    elif suffix == "indices":
        target = np.unique(target, return_inverse=True)[1]
    elif suffix == "native":
        rows = rows.astype({"sex": "category", "glucose": "category"})
    elif suffix == "flags":
        rows = (_tertiles(rows) > 1).astype(float)
    return rows, target


def load(name: str, dtype: str, seed: int) -> Data:
    """Split a problem by `seed`. `dtype` is the type of its numbers; strings stay strings."""
    if name.startswith("customers/"):
        problem, _, form = name.removeprefix("customers/").partition("+")
        table, held_out = customers(2 * _TRAIN, seed), customers(_HELD_OUT, seed + 1)
        return Data(in_form(table, form), target_of(table, problem), in_form(held_out, form))
    if name == "orders":
        return Data(orders(_HELD_OUT, seed), None, orders(_HELD_OUT, seed + 1))
    rows, target = _source(name)
    order = np.random.default_rng(seed).permutation(len(rows))
    if name in _WHOLE_SETS:
        train, held_out = np.split(order[:600], [min(len(rows), 600) * 2 // 3])
    else:
        train, held_out = order[:_TRAIN], order[_TRAIN : _TRAIN + _HELD_OUT]
    if name == "kernel":
        rows = rows @ rows[train].T
    train_rows, held_out_rows = (_take_rows(rows, part, dtype) for part in (train, held_out))
    return Data(train_rows, None if target is None else target[train], held_out_rows)


def _take_rows(rows: Any, indices: Array, dtype: str) -> Any:
    if isinstance(rows, pd.DataFrame):
        numeric = dict.fromkeys(rows.select_dtypes("number").columns, dtype)
        return rows.iloc[indices].reset_index(drop=True).astype(numeric)
    if isinstance(rows, list):
        return [copy.copy(rows[index]) for index in indices]
    return rows[indices] if rows.dtype == object else rows[indices].astype(dtype)
