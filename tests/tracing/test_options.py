"""Options and types that change what an operation gives are followed, or else refused."""

import collections
import datetime
import math

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xgboost as xgb
from traced_code import assert_agrees, hostile, refusal, source

ORDERED = pd.CategoricalDtype(["red", "green", "blue"], ordered=True)
DAY, MOMENT = datetime.date(2021, 1, 3), pd.Timestamp("2021-01-03")
SINGLE = pd.Series([0.1, 0.2], [3, 7], "float32")
NUMBERS = hostile()[["n", "m"]]
BOOSTER = xgb.train({"nthread": 1}, xgb.DMatrix(NUMBERS, NUMBERS.n), 3)


WEIGHTS = pd.Series({"m": 10.0, "n": 1.0})
CODES, EDGES = {"R": "red", "G": "green"}, [-np.inf, 0, 2, np.inf]
RATES = pd.DataFrame({"id": [1, 2], "rate": [0.5, 0.25]}, ["red", "green"])
Pair = collections.namedtuple("Pair", "p q")


def in_tokyo(column):
    return column.fillna(MOMENT).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")


def subtracts_in_place(x):
    table = x[["n", "m"]] * 1.0
    table[["n", "m"]] -= WEIGHTS
    return table


def writes_into_a_selection(x):
    column, values = x.n * 1, x[["n", "m"]].to_numpy(copy=True)
    for part in (column[x.index], values[np.arange(len(x)), 0]):
        part += 1
    return column, values


def assigns_a_row(x):
    table = x[["a", "b"]].copy()
    for label, row in x[["b", "a"]].iterrows():
        table.loc[label] = row * 2
    return table


def dummies(column, names, **options):
    return pd.get_dummies(column, "c", **options).reindex(columns=names, fill_value=0).astype(int)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[["n", "m"]].agg("std", axis=1, ddof=0),
        lambda x: x[["a", "n"]].apply("sum", axis=1, skipna=False),
        lambda x: x[["a", "b"]].transform("clip", lower=0),
        lambda x: x[["a", "b"]].div(x.n, axis="rows"),
        lambda x: x.a.combine_first(x.b),
        lambda x: (np.argmax(x[["a", "b"]], axis=1), np.cumsum(x[["a", "n"]], axis=1).n),
        lambda x: x.apply(lambda r: pd.Series({"p": r.a, "q": r.b}, ["q", "z"]), axis=1),
        lambda x: dummies(x.n, ["c_3", "c_3.0", "c_nan"], dummy_na=True),
        lambda x: x.w.astype(ORDERED).map({"red": 3, "green": 2, "blue": 1}).cat.codes,
        lambda x: x.n.map(SINGLE) > 0.1,
        lambda x: np.isclose(x.f, 0.1, rtol=0, atol=0),
        lambda x: np.isnan(scipy.stats.norm.cdf(x.n, 0, x.m)),
        lambda x: x.w.map({"red": 1}).fillna(0).astype(int).astype(str),
        lambda x: x.d.map(lambda d: (d + pd.Timedelta(days=3)).date()).isin({DAY.replace(day=6)}),
        lambda x: x.d.dt.date.map(lambda d: (d - datetime.timedelta(hours=12)).day),
        lambda x: x.d.dt.date.map(lambda d: type(d) is datetime.date),
        lambda x: x.d.dt.date == DAY,
        subtracts_in_place,
        writes_into_a_selection,
        assigns_a_row,
        lambda x: (np.dot(x[["n", "m"]], WEIGHTS), x[["n", "m"]].dot(WEIGHTS)),
        lambda x: x[["n", "m"]].apply(lambda r: (r * WEIGHTS).iloc[0] + r.dot(r[::-1]), axis=1),
        lambda x: (x[["n", "m"]] > 0).dot([1, 2]).astype(str),
        lambda x: (x[["n", "m"]].values > 0) @ np.array([True, True]),
        lambda x: pd.DataFrame(list(map(Pair, x.n, x.m)), columns=["q", "p"]),
        lambda x: [str(pd.Series({"n": n, "h": 0.5})["n"]) for n in x.n],
        lambda x: x.drop(index=x.index[x.k], columns=["w"]).n.reindex(x.index),
        lambda x: x[["n", "m"]].rename(columns={"m": "n"}).filter(like="n").sum(axis=1),
        lambda x: [math.fsum([0.1 * (n > 0), 0.2, 0.3]) > 0.6 for n in x.n],
        lambda x: [sum([n / 10, 0.2, 0.3]) > 0.6 for n in x.n],
        lambda x: [r["w"] or "none" for r in x.replace({np.nan: None}).to_dict("records")],
        lambda x: x.a.replace(np.nan, None).map(lambda a: a is None),
        lambda x: x[["n", "a"]].replace({np.nan: None}).apply(lambda r: r.a is None, axis=1),
        lambda x: x[["n", "w"]].replace({-999: None}).select_dtypes("number"),
        lambda x: x.a.replace([np.inf, -np.inf], None).fillna(0).astype(float).round(1),
        lambda x: x[["w", "d"]].fillna("unknown").w,
        lambda x: x.assign(q=x.n.astype("Int64")).apply(lambda r: f"{r.w}_{r.q}", axis=1),
        lambda x: x.w.map({"red": 1}).fillna(0).map(lambda n: "t%d" % n),  # noqa: UP031
        lambda x: x.w.map(lambda w: w in (None, "red", [], {})),
        lambda x: x[filter(str.isalpha, ["a", "1"])].drop(columns=filter(None, [])),
        lambda x: x.w.replace(CODES.values(), CODES.keys()),
        lambda x: x.d.fillna("2021-01-03") == MOMENT,
        lambda x: pd.cut(x.n, EDGES).map({pd.Interval(0, 2): 1.0}).astype(float),
        lambda x: (x.d.fillna(MOMENT).values.astype("M8[D]") - np.datetime64(DAY)).astype(int),
        lambda x: in_tokyo(x.d).map(lambda d: d.toordinal()),
        lambda x: pd.Series(in_tokyo(x.d).values).dt.hour,
        lambda x: x.w.map(lambda w: str(RATES.loc[w]["id"]) if w in RATES.index else "none"),
        lambda x: np.take(np.arange(9).reshape(3, 3), x.m.abs().values % 3),
    ],
    ids=source,
)
def test_it_is_followed(function):
    assert_agrees(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.w.map({"red": 1, "green": 2}).fillna(0).astype(str),
        lambda x: dummies(x.w.map({"red": 1}).fillna(0), ["c_0", "c_1", "c_0.0"]),
        lambda x: x.n.map(pd.Series([1, 120], [3, 7], "int8")) * 2,
        lambda x: x.n.astype("Int64") // x.m,
        lambda x: x.w.astype("string").apply(str),
        lambda x: x.a.astype("Float64").astype(object).map(lambda a: a is pd.NA),
    ],
    ids=source,
)
def test_the_file_stops_where_a_type_would_change_the_answer(function):
    assert len(assert_agrees(function, stops=36)) < len(hostile())


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.d.dt.normalize() == DAY, "`date` objects with timestamps"),
        (lambda x: x.d.dt.date != MOMENT, "`date` objects with timestamps"),
        (lambda x: x.d.dt.tz_localize("UTC") == MOMENT, "have a time zone with others"),
        (lambda x: x.d + pd.DateOffset(months=1, normalize=True), "DateOffset"),
        (lambda x: x[["a"]].combine_first(x[["a", "b"]]), "other rows or columns"),
        (lambda x: x[["a"]].join(x.loc[x.n > 0, ["b"]], how="inner"), "how='inner'"),
        (lambda x: dummies(x.d.dt.date, ["c_2021-01-03"]), "on dates"),
        (lambda x: x.w.astype(ORDERED).clip("green", "blue"), "on categories"),
        (lambda x: x.w.map(lambda w: RATES.id.iloc[[0, 0]].get(w, 0)), "several values"),
        (lambda x: pd.get_dummies(x[["w", "v"]], prefix_sep=["_", "="]), "several separators"),
        (lambda x: x.n.map(lambda n: np.eye(3).take(n % 3, axis=1).sum()), "another axis"),
        (lambda x: x[["a", "b"]].sum(axis=1, min_count=1), "the argument `min_count`"),
        (lambda x: BOOSTER.inplace_predict(x[["n", "m"]], missing=0), "these options"),
    ],
)
def test_it_is_refused(function, cause):
    message = refusal(function)
    assert message.startswith("At test_options.py:")
    assert cause in message


@pytest.mark.parametrize("rounds", [None, 0, -1])
def test_lightgbm_uses_all_rounds_if_it_is_asked_for_none(rounds):
    settings = {"verbose": -1, "min_data_in_leaf": 2, "num_threads": 1}
    booster = lgb.train(settings, lgb.Dataset(NUMBERS, NUMBERS.n), 5)
    booster.best_iteration = 2
    assert_agrees(lambda x: booster.predict(x, num_iteration=rounds), NUMBERS, rtol=1e-5)
