"""Selecting, writing, looking up and joining give what pandas gives, aliases included."""

import collections

import numpy as np
import pandas as pd
import pytest
from traced_code import assert_agrees, hostile, source, with_objects

ABN = ["a", "b", "n"]
CODES = {"red": 1, "green": 2, "blue": 3}
RATES = pd.DataFrame({"w": ["red", "blue", None], "rate": [0.5, 1.5, 9], "zone": list("xyz")})
PAIRS = pd.DataFrame({"w": ["red", "red", "blue"], "m": [1, 2, 2], "n": [10, 20, 30]})
KNOWN = ["a", "w_red", "w_blue", "w_pink", "m_2", "extra"]
NAMES = np.array(["zero", "one", "two"])


def assigned(x):
    x = x[ABN].copy()
    x["c"] = x.a / (x["b"] + 1)
    x["a"] *= 2.5
    x.loc[:, "b"] = -x["b"]
    x[["p", "q"]] = x[["b", "a"]]
    x.insert(1, "one", 1)
    del x["n"]
    x.drop(columns="p", inplace=True)
    x.rename(columns=str.upper, inplace=True)
    x.columns = [name + "_" for name in x.columns]
    return x


def masked(x):
    x = x[["a", "b", "w"]].copy()
    x.loc[x.a < 0, "a"] = 0
    x.loc[x.a > 2, ["a", "b"]] = np.nan
    x.loc[x.w == "red", "b"] = x.a * 2
    x.loc[x.b > 1, "new"] = x.loc[x.b > 1, "b"] - 1
    x.loc[x.w.isna(), "w"] = "none"
    x.loc[x[x.w == "blue"].index, "b"] += 1
    return x


def aliases(x):
    same, column, values = x, x["a"], x["b"].to_numpy(copy=True)
    same["n"] = same["n"] + 1
    column[column < 0] = 0
    x["b"].fillna(7, inplace=True)
    values[values > 1] = -1
    other = column
    other += 1
    return x[ABN].assign(column=column, values=values)


def views(x):
    array = np.array(x[ABN], float)
    first, copied = array[:, 0], array[:, [0]]
    array[:, 0] *= 2
    array[:, 1:] += 1
    array[array > 5] = 5
    array[array[:, 1] < 0, 2] = 0
    array.T[1] = 3
    return np.c_[array, first, copied]


def preallocated(x):
    whole, texts = np.zeros((len(x), 2), int), np.full(x.shape[0], "none")
    whole[:, 0], whole[x.k.values, 1] = x.n / 2, 7
    texts[x.n > 2] = "plenty"
    result = pd.Series(0.0, index=x.index)
    result[x.a > 0] = x.a[x.a > 0] * 2
    return whole, texts, result


def empty_first(x):
    out, more = pd.DataFrame(), pd.DataFrame(index=x.index)
    out["twice"], more["flag"] = x.a * 2, 1
    return out.join(more)


def by_type(x):
    x = x.drop(columns=["d", "e", "t", "s", "day"])
    for name in x.columns:
        if pd.api.types.is_float_dtype(x[name]):
            x[name] = x[name].fillna(0)
        elif x[name].dtype == bool or "int" in str(x.dtypes[name]):
            x[name] = x[name] + 1
    for name in x.select_dtypes(exclude=["number", "bool"]):
        x[name] = x[name].fillna("?")
    return x if isinstance(x, pd.DataFrame) and "a" in x and not hasattr(x, "nothing") else None


def added_dummies(x):
    x = pd.get_dummies(x[["a", "w", "m"]], columns=["w", "m"])
    for name in KNOWN:
        if name not in x.columns:
            x[name] = 0
    return x[KNOWN].astype(float)


def missing_dummies(x):
    x = pd.concat([x[["a"]], pd.get_dummies(x.w, prefix="w", dtype=int)], axis=1)
    for name in set(KNOWN) - set(x.columns):
        x[name] = 0
    return x[KNOWN]


def filled_if_needed(x):
    for name in ("a", "b", "f"):
        if x[name].isnull().any():
            x[name] = x[name].fillna(1.5)
    if (x.n < 0).sum() > 0:
        x.loc[x.n < 0, "n"] = 0
    return x.a * x.b + x.n


# fmt: off
FUNCTIONS = [
    assigned, masked, aliases, views, preallocated, empty_first, by_type, added_dummies,
    missing_dummies, filled_if_needed,
    lambda x: x[ABN].assign(c=lambda own: own.a - own.n).drop("b", axis=1),
    lambda x: x.iloc[:, 1:4].rename(columns={"b": "c"}).reindex(columns=["n", "c", "z"]),
    lambda x: x.loc[:, "a":"n"].filter(regex="[an]").pipe(np.abs).reset_index(drop=True),
    lambda x: pd.concat([x[ABN], x.w.rename("word"), x.get("none", x.m)], axis=1),
    lambda x: pd.DataFrame({"r": x.a.values / x.n.values, "k": 1, "w": list(x.w)}, index=x.index),
    lambda x: pd.DataFrame(x[ABN].to_numpy() * 2, columns=list("xyz")).join(x.w),
    lambda x: np.hstack([x[ABN], x.m.values.reshape(-1, 1), np.ones((len(x), 1))]),
    lambda x: np.vstack([x.a, x[ABN].values.T[1]]).T.reshape(len(x), -1),
    lambda x: np.delete(np.column_stack((x.a, x.b, x.k)), 1, axis=1),
    lambda x: x[ABN].values[np.arange(len(x)), x.m.abs().values % 3],
    lambda x: {"name": NAMES[x.m.values % 3], "rows": x[ABN].values.tolist()},
    lambda x: x[["a", "w"]].to_dict("records"),
    lambda x: (x.w.map(CODES), x.w.map(CODES).fillna(0).astype(int), x.w.map({np.nan: "gap"})),
    lambda x: (x.n.map({1: "one", 2.0: "two"}), x.a.map({1: 5, np.nan: 6, 0.1: 7})),
    lambda x: (x.k.map({True: "y", False: "n"}), x.k.map({1: 2.5}), x.f.map({0.1: 1, 0.5: 2})),
    lambda x: x.w.map(collections.defaultdict(lambda: -1, CODES)),
    lambda x: x.w.map(RATES.dropna().set_index("w").rate),
    lambda x: (x.w.replace("red", "pink"), x.w.replace({"red": "blue", "blue": np.nan})),
    lambda x: (x.a.replace([np.inf, -np.inf], np.nan), x.n.replace(0, np.nan)),
    lambda x: x.a.replace(np.nan, 1),
    lambda x: x[["a", "n", "w"]].replace({"a": {-999: 0}, "w": {"0": "zero"}}).replace(0, 5),
    lambda x: x.w.where(x.w.isin(CODES), "red").replace(CODES).astype(int),
    lambda x: (x.w.isin(["red", np.nan]), x.a.isin([1, 0.1]), x.n.isin({2.0}), x.k.isin([1])),
    lambda x: (np.isin(x.n, [1, 2]), np.isin(x.w.fillna("").values, list(CODES), invert=True)),
    lambda x: pd.get_dummies(x[["a", "w"]]).reindex(columns=KNOWN, fill_value=0).astype(float),
    lambda x: pd.get_dummies(x.w.astype(pd.CategoricalDtype(list(CODES))), drop_first=True),
    lambda x: pd.Categorical(x.w.where(x.w.isin(CODES)), categories=list(CODES)).codes,
    lambda x: x[["w", "a"]].merge(RATES, on="w", how="left"),
    lambda x: x[["w", "m", "n"]].merge(PAIRS, "left", ["w", "m"]),
    lambda x: x[["v"]].join(RATES.dropna().set_index("w"), on="v"),
    lambda x: RATES.dropna().set_index("w").rate.reindex(x.w).fillna(1).to_numpy() * x.a,
]
# fmt: on


@pytest.mark.parametrize("function", FUNCTIONS, ids=source)
def test_an_operation_on_tables_agrees(function):
    assert_agrees(function)
    assert_agrees(function, with_objects(hostile(1, 24)))
