"""Each operation on numbers gives what pandas and NumPy give, on hostile values."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from sklearn.metrics.pairwise import cosine_similarity, euclidean_distances, rbf_kernel
from traced_code import File, assert_agrees, converted, source

from onnx_parity.convert.tracing.values.elementwise import FUNCTIONS

ABN = ["a", "b", "n"]
WEIGHTS, POINTS = np.array([1.0, -2.0, 0.5]), np.array([[1.0, 2, 3], [0, -1, 5]])
SIZES = [0, 1e-200, 1e-12, 0.3, 0.5, 1 - 1e-12, 1, 2.5, 27, 40, 700, 710, 1000, 1e5, 1e200, np.inf]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_numpy_functions_agree_on_every_size_of_number(function):
    values = np.array([*SIZES, *np.negative(SIZES[1:]), np.nan])
    count = getattr(function, "nin", 1)
    rows = np.stack(np.meshgrid(*[values] * count), axis=-1).reshape(-1, count)
    [actual] = File(converted(lambda x: function(*x.T), rows))(rows)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(actual[:, 0], function(*rows.T), 1e-12, 1e-300)


# fmt: off
COLUMNS = [
    lambda x: (1 / (-x.a).mask(x.k, -x.b), 1 / (x.a * x.k).fillna(1).clip(-5, 5).round()),
    lambda x: (x.n & 1, x.n | x.m, ~x.n, x.k.astype(int) & (x.a > 1), x.n.values ^ x.k.values),
    lambda x: np.divide(x.a.values, x.b.values, out=np.zeros(len(x)), where=x.b.values != 0),
    lambda x: (np.polyval([1, 2, 3], x.a), np.poly1d([2, 0.5])(x.n), np.outer(x.a, [1, 2])),
    lambda x: scipy.stats.norm.cdf(x.a.clip(-1, 3), 1, 2),
    lambda x: scipy.stats.boxcox(x.n.abs() + 1, 0.3),
    lambda x: (x.a.case_when([(x.a > 1, 1.0), (x.a > 0, x.b)]), np.choose(x.k * 1, [x.a, x.b])),
    lambda x: pd.Series(np.where(x.k, "a", None)).fillna("b"),
    lambda x: x[["a", "n"]].replace([np.inf, -np.inf], np.nan),
    lambda x: (x.a + x.b * 2 - x.n) / x.m,
    lambda x: (x.a // x.b, x.a % x.b, x.a // 0.1, -x.a % 3),
    lambda x: (x.n // x.m, x.n % x.m, x.n // 2, 7 % x.m),
    lambda x: (x.n.values // x.m.values, x.n.values % x.m.values),
    lambda x: (x.a**2, x.a**0.5, x.a**-1, 2**x.n.abs().clip(0, 9), x.n**3, x.a**x.b),
    lambda x: (1 / -x.n, 1 / (x.n * x.m), abs(x.n), +x.a),
    lambda x: (x.f * 0.1, x.f + x.a, x.f / x.n, x.f > 0.1, x.f == 0.1, x.f.round(1)),
    lambda x: (x.k + x.k, x.k * 2, x.k & (x.a > 0), ~x.k | (x.n == 0), x.k ^ True, x.k / 2),
    lambda x: (x.a == x.b, x.a != x.b, x.a != x.a, x.a <= 1, x.n > x.a, x.w == 0, x.w != x.v),
    lambda x: (x.a.gt(1), x.a.add(x.b, fill_value=0), x.a.rsub(1), x.n.floordiv(2)),
    lambda x: (x.a.between(0, 2), x.a.between(x.n, x.b, inclusive="left")),
    lambda x: (x.a.clip(0, 2), x.a.clip(lower=x.b), x.n.clip(upper=2.5), x.a.clip(2, 0)),
    lambda x: (np.clip(x.a, 0, None), np.clip(x.a.values, x.b.values, 3), x.a.values.clip(max=1)),
    lambda x: x[ABN].clip([0, -1, 1], pd.Series({"a": 2, "b": 2, "n": 5}), axis=1),
    lambda x: (x.a.round(), x.a.round(2), x.n.round(-1), np.round(x.b.values, 1), round(x.a, 1)),
    lambda x: x[["a", "w", "n"]].round(1),
    lambda x: (x.a.fillna(0), x.a.fillna(x.b), x.f.fillna(0.1), x.w.fillna("none"), x.n.fillna(1)),
    lambda x: x[["a", "b", "w"]].fillna({"a": 1, "w": "?"}),
    lambda x: x[ABN].fillna(pd.Series({"a": 1.0, "b": 2.0})),
    lambda x: (x.a.isna(), x.w.notna(), pd.isnull(x.d), x.n.isnull(), np.isnan(x.a)),
    lambda x: (x.a.where(x.b > 0), x.n.mask(x.k, 0.5), x.w.where(x.k, "no"), x.a.mask(x.k, x.b)),
    lambda x: x[ABN].mask(x[ABN] == -999),
    lambda x: x[ABN][x[ABN] > 0],
    lambda x: (np.where(x.a > 1, x.a, 0), np.where(x.k, "y", "no"), np.where(x.a, x.w, "none")),
    lambda x: np.select([x.a > 2, x.a > 0, x.k], ["high", "low", "k"], "other"),
    lambda x: np.select([x.n > 2, x.m == 0], [x.a, 1]),
    lambda x: (x.a.astype(int), x.k.astype(int), x.n.astype(bool), x.a.astype("float32")),
    lambda x: (x.a.astype(bool), x.n.astype("int8") + 1, x.n.astype(float) / 2),
    lambda x: x.a.round().replace([np.inf, -np.inf], np.nan).astype("Int64") + 1,
    lambda x: (x.n.astype(str), x.k.astype(str), x.w.astype(str), "id" + x.m.astype(str)),
    lambda x: x.a.round(2).astype(str),
    lambda x: x[["a", "n"]].astype({"n": "float32"}),
    lambda x: (x.s.astype(float), pd.to_numeric(x.s)),
    lambda x: x.s.astype(int),
    lambda x: (pd.to_numeric(x.s, errors="coerce"), pd.to_numeric(x.a)),
    lambda x: x[["s", "a"]].apply(pd.to_numeric, errors="coerce"),
    lambda x: np.nan_to_num(x[ABN], nan=-1, posinf=9),
    lambda x: (np.isclose(x.a, x.b, atol=0.5), np.logical_and(x.a, x.k), np.logical_not(x.n)),
    lambda x: (np.digitize(x.a, [0, 1, 2.5]), np.digitize(x.a, [0, 1, 2.5], right=True)),
    lambda x: (np.searchsorted(WEIGHTS[1:], x.a), np.interp(x.a, [0, 1, 3], [5, 7, 4])),
    lambda x: (scipy.special.boxcox1p(x.a, 0.15), scipy.special.boxcox(x.b, 0)),
    lambda x: pd.cut(x.a, [0, 1, 2.5, np.inf], labels=["low", "mid", "high"]),
    lambda x: pd.cut(x.a, [0, 1, 2.5], labels=False, include_lowest=True),
    lambda x: pd.cut(x.a, [-np.inf, 1, 2.5], right=False, labels=[1, 2]).astype(float),
    lambda x: (pd.cut(x.n, [0, 2, 7]).astype(str), pd.cut(x.n, [0, 2, 7]).cat.codes),
    lambda x: pd.cut(x.n, [0, 2, 7, 99], labels=list("cba")) >= "b",
    lambda x: x[ABN] * WEIGHTS + pd.Series({"n": 1, "a": 2, "b": 3}),
    lambda x: x[["a", "b"]].div(x.n, axis=0) - x[["b", "a"]],
    lambda x: np.log1p(x[ABN]).add_prefix("log "),
]
ROWS = [
    lambda x: (np.diff(x[ABN].values, axis=1), np.insert(x[ABN].values, 1, 7, axis=1)),
    lambda x: (x[ABN].diff(axis=1).values, x[ABN].cumsum(axis=1).values),
    lambda x: (x[ABN].ffill(axis=1).values, x[ABN].bfill(axis=1).values),
    lambda x: (x[ABN].quantile(0.25, axis=1), np.percentile(x[ABN].values, [10, 75], axis=1).T),
    lambda x: (x[ABN].nunique(axis=1), x[ABN].mode(axis=1)[0]),
    lambda x: scipy.stats.mode(np.c_[x.n, x.m, x.k, x.n % 2], axis=1).mode,
    lambda x: [np.bincount(votes).argmax() for votes in (x[ABN] > 0).astype(int).values],
    lambda x: x[[*ABN, "m"]].clip(-99, 99).skew(axis=1).round(9),
    lambda x: x[[*ABN, "m"]].clip(-99, 99).kurt(axis=1).round(9),
    lambda x: scipy.special.logsumexp(x[ABN].values, axis=1),
    lambda x: scipy.stats.skew(x[["n", "m", "k"]].astype(float).values * [1, 1.5, 3], axis=1) + 9,
    lambda x: scipy.stats.kurtosis(np.c_[x.n, x.m, x.m, x.n * x.m] / 10, axis=1) + 9,
    lambda x: scipy.stats.entropy(x[["n", "m"]].abs().values, base=2, axis=1),
    lambda x: (x[ABN].sum(axis=1), x[ABN].mean(axis=1), x[ABN].prod(axis=1), x[ABN].count(axis=1)),
    lambda x: (x[ABN].min(axis=1), x[["a", "b"]].max(axis=1), x[ABN].max(axis=1, skipna=False)),
    lambda x: (x[ABN].std(axis=1), x[ABN].var(axis=1, ddof=0), x[ABN].median(axis=1)),
    lambda x: (x[ABN].idxmax(axis=1), x[["n", "m"]].sum(axis=1), x[["k"]].sum(axis="columns")),
    lambda x: (x[ABN].isna().sum(axis=1), (x[ABN] > 0).all(axis=1), x[["a", "b"]].any(axis=1)),
    lambda x: [f(x[ABN].values, axis=1) for f in (np.sum, np.mean, np.std, np.median, np.min)][4],
    lambda x: tuple(f(x[ABN].values, axis=1) for f in (np.sum, np.std, np.median, np.argmax)),
    lambda x: tuple(f(x[ABN].values, axis=1) for f in (np.nansum, np.nanmean, np.nanmax)),
    lambda x: np.mean([x[ABN].values, x[["b", "m", "a"]].values], axis=0),
    lambda x: np.average(np.stack([x.a, x.b], axis=1), axis=1, weights=[1, 3]),
    lambda x: np.maximum.reduce([x.a, x.b, x.n]),
    lambda x: (np.linalg.norm(x[ABN], axis=1), np.count_nonzero(x[ABN], axis=1)),
    lambda x: (np.sort(x[ABN].values, axis=1)[:, -2], np.cumsum(x[ABN].values, axis=1)),
    lambda x: np.argsort(x[ABN].values, axis=1, kind="stable")[:, ::-1][:, :2],
    lambda x: x[ABN].values / x[ABN].values.sum(axis=1, keepdims=True),
    lambda x: (x[ABN].values @ WEIGHTS, x[ABN].dot(WEIGHTS), np.dot(x[ABN], POINTS.T)),
    lambda x: (POINTS @ x[ABN].values.T).T,
    lambda x: scipy.special.softmax(x[["n", "m"]].values, axis=1),
    lambda x: (rbf_kernel(x[ABN], POINTS, gamma=0.1), cosine_similarity(x[ABN], POINTS)),
    lambda x: euclidean_distances(x[ABN], POINTS).argmin(axis=1),
    lambda x: np.linalg.norm(x[ABN].values[:, None, :] - POINTS, axis=2),
]
VALUES = [
    lambda v: round(v, 2),
    lambda v: round(v) + int(v) + round(v, -1),
    lambda v: (v // 2, v % -3, abs(v), float(v > 1), v**2)[1],
    lambda v: max(0, min(v, 2)),
    lambda v: min(v, 1.0) + max(v, 1.0),
    lambda v: math.log(v) if v > 0 else math.sqrt(-v),
    lambda v: math.floor(v) + math.ceil(v) + math.isnan(v),
    lambda v: 1 / (1 + math.exp(-v)),
    lambda v: f"{v:.2f} and {v:.1%}",
    lambda v: "gap" if v != v else "low" if 0 <= v < 2.5 else None,
    lambda v: v and 1 / v,
    lambda v: np.log1p(v) if isinstance(v, int | float) and not pd.isna(v) else 0,
    lambda v: ["no", "yes"][v > 1],
]
# fmt: on


@pytest.mark.parametrize("function", COLUMNS + ROWS, ids=source)
def test_an_operation_on_columns_agrees(function):
    assert_agrees(function, rtol=1e-9)


@pytest.mark.parametrize("function", VALUES, ids=source)
def test_an_operation_on_single_values_agrees(function):
    assert_agrees(lambda x: x.a.apply(function))


@pytest.mark.parametrize("period", [7, 12, 24, 60])
def test_cyclic_features_have_the_last_bit_of_numpy(period):
    """A tree in float64 splits between values that differ only there."""

    def cyclic(x):
        return np.sin(2 * np.pi * x.n / period), np.cos(2 * np.pi * x.n / period)

    assert_agrees(cyclic, pd.DataFrame({"n": range(period + 1)}), rtol=0)


def test_round_agrees_with_python_beside_ties():
    rows = pd.DataFrame({"a": np.arange(-500, 500) / 200 + 100 * (np.arange(1000) % 3)})
    [actual] = File(converted(lambda x: x.a.map(lambda v: round(v, 2)), rows))(rows)
    assert actual[:, 0].tolist() == [round(value, 2) for value in rows.a]
    assert actual[:, 0].tolist() != rows.a.round(2).tolist()


def test_integers_beyond_float64_stay_exact():
    rows = pd.DataFrame({"a": 2**60 + np.arange(5), "b": 2**60 - np.arange(5)})
    assert_agrees(lambda x: (x.a - x.b, x.a % 3, x.a > x.b, x.a == 2**60 + 1), rows)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_integers_that_overflow_stop_the_run(dtype):
    rows = np.array([[3], [11], [0], [np.iinfo(dtype).max]], dtype)
    assert assert_agrees(lambda x: x * x - x, rows, stops=1) == [0, 1, 2]


def test_wide_arrays_get_one_node_for_each_operation():
    def scaled(x):
        return np.where(x > mean, np.log1p(x - mean), 0).astype("float32")

    rows = np.random.default_rng(0).normal(size=(9, 500))
    mean = rows.mean(axis=0)
    assert_agrees(scaled, rows)
    assert len(converted(scaled, rows).graph.node) < 40
