"""Objects with a behaviour of their own: a record for each row, containers, keys and subclasses."""

import collections
import copy
import datetime
import decimal
import enum
import functools
import re
import types
import warnings
from dataclasses import asdict, dataclass

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler
from traced_code import File, assert_agrees, assert_same, hostile, refusal, source

from onnx_parity.convert.exact import exact_file
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sources import source_of


@dataclass
class Order:
    amount: float
    fee: float = 0.0


@dataclass(slots=True)
class SlimOrder:
    amount: float
    fee: float


def records(x):
    return x[["a", "b"]].to_dict("records")


def writes_into_objects(x, make=Order):
    orders = [make(amount=a, fee=0.0) for a in x.a]
    for order in orders:
        if order.amount > 1:
            order.fee = 2.5
    for order in orders:
        if order.fee == 0:
            order.amount *= 2
    return [order.amount + order.fee for order in orders]


def writes_by_number(x):
    rows = records(x)
    for n in range(len(rows)):
        row = rows[n]
        if rows[n]["a"] > 1:
            rows[n]["a"] += 5
            row["b"] = row["a"]
    return rows


def writes_into_lists(x):
    rows = x[["a", "b"]].values.tolist()
    for n in range(len(rows)):
        if rows[n][0] > 1:
            rows[n][1] += 5
    return np.array(rows)


def writes_in_stages(x):
    first = []
    for row in records(x):
        row["c"] = row["a"] + 1
        first.append(row)
    for row in first:
        if row["c"] > 2:
            row["a"] = 0.0
    return first


def with_optional_keys(x):
    rows = records(x)
    for row in rows:
        if row["a"] > 1:
            row["fee"] = 2.5
        if row["b"] > 1:
            del row["a"]
    return rows


def writes_into_a_deep_copy(x):
    rows = with_optional_keys(x)
    copies = copy.deepcopy(rows)
    for row in copies:
        row["fee"] = row.get("fee", 0.0) + 1
    return [a.get("fee", 7.0) * b["fee"] for a, b in zip(rows, copies, strict=True)]


def writes_into_a_shallow_copy(a):
    first = {"own": {"a": a}}
    copy.copy(first)["own"]["a"] = 0.0
    return first["own"]["a"]


def gives_the_cheapest_away(n, m):
    items = [{"price": n}, {"price": m}]
    min(items, key=lambda item: item["price"])["price"] = 0
    return sum(item["price"] for item in items)


class Request:
    def __init__(self, colour):
        self.colour = colour

    @property
    def colour(self):
        return self._colour

    @colour.setter
    def colour(self, value):
        self._colour = value if isinstance(value, str) else None

    @functools.cached_property
    def size(self):
        return 0 if self.colour is None else len(self.colour)

    def __getitem__(self, name):
        return type(getattr(self, name)) is str


class Tier(enum.StrEnum):
    LOW, HIGH = "low", "high"


SMALL, LARGE = Order(1), Order(1)
SETTINGS = {"red": {"k": 1.0}, "green": {"k": 2.0, "j": 3.0}}


class Words(set):
    def __contains__(self, word):
        return str(word).lower() == "red"


@functools.singledispatch
def size(value):
    return 0


@size.register
def _(value: str):
    return len(value)


DAYS = {datetime.date(2021, 3, 4), datetime.date(2000, 1, 1)}
PAIRS = pd.MultiIndex.from_tuples([("red", 1), ("blue", 2)])


@pytest.mark.parametrize(
    "function",
    [
        writes_into_objects,
        lambda x: writes_into_objects(x, SlimOrder),
        lambda x: writes_into_objects(x, types.SimpleNamespace),
        lambda x: [row.get("fee", 0.0) + row.get("a", 5.0) for row in with_optional_keys(x)],
        lambda x: [("fee" in row) + 2 * len(row) for row in with_optional_keys(x)],
        lambda x: pd.DataFrame(with_optional_keys(x)).reindex(columns=["a", "fee"]),
        lambda x: [bool(own) for own in [{"a": "large"} if a > 1 else {} for a in x.a]],
        lambda x: [own["a"] if own else 0 for own in [{"a": a} if a > 1 else None for a in x.a]],
        lambda x: [
            next(iter(o)) for o in [{"a": 1, "b": a} if a > 1 else {"b": 2, "a": 1} for a in x.a]
        ],
        lambda x: x.w.apply(lambda w: SETTINGS.get(w, {})).apply(lambda own: own.get("j", 1.0)),
        lambda x: [own is LARGE for own in [LARGE if a > 1 else SMALL for a in x.a]],
        lambda x: [own.name for own in [Tier.HIGH if a > 1 else Tier.LOW for a in x.a]],
        lambda x: x.a.map(writes_into_a_shallow_copy),
        lambda x: list(map(gives_the_cheapest_away, x.n, x.m)),
        lambda x: x.w.map(lambda w: Request(w).size + 10 * Request(w)["colour"]),
        lambda x: pd.DataFrame(with_optional_keys(x), columns=["a", "fee"]).fillna(0).values,
        lambda x: [asdict(Order(a)) for a in x.a],
        writes_into_a_deep_copy,
        writes_by_number,
        writes_into_lists,
        writes_in_stages,
        lambda x: x.w.map(lambda w: w in Words()),
        lambda x: x.w.map(lambda w: w not in Words()),
        lambda x: x.w.map(lambda w: w in PAIRS),
        lambda x: x.n.map(lambda n: n in np.array([[1, 2], [3, 7]])),
        lambda x: x.w.map(size),
        lambda x: x.d.dt.date.isin(DAYS),
        lambda x: x.d.map(lambda d: d.date() in DAYS),
        lambda x: pd.cut(x.a, [0, 1, 2], labels=["low", "high"]).apply(lambda v: (v == "low") + 1),
    ],
    ids=source,
)
def test_it_is_followed(function):
    assert_agrees(function)


def writes_through_another_list(x):
    rows = records(x)
    for row in [row for row in rows if row["a"] > 1]:
        row["b"] = 0.0
    return rows


def writes_after_it_has_collected(x):
    rows, kept = records(x), []
    for row in rows:
        kept.append(("kept", row))
    for row in rows:
        if row["a"] > 1:
            row["b"] = 0.0
    return [row["b"] for _, row in kept]


def reads_an_alias_in_the_loop(x):
    rows, found = records(x), []
    for row, same in zip(rows, rows.copy(), strict=True):
        row["b"] = 0.0
        found.append(same["b"])
    return found


def writes_into_a_part(x):
    rows = [{"own": row} for row in records(x)]
    for row in rows:
        if row["own"]["a"] > 1:
            row["own"]["b"] = 0.0
    return [row["own"]["b"] for row in rows]


def writes_into_one_item_for_all(x):
    results = [{"a": 0.0}] * len(x)
    for result, a in zip(results, x.a, strict=True):
        result["a"] = a
    return results


def writes_into_a_lookup(w):
    totals = {"red": {"sum": 0}, "other": {"sum": 0}}
    totals.get(w, totals["other"])["sum"] += 1
    return totals["red"]["sum"]


def raises_on_warnings(x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return np.log(x.a)


class Names(collections.UserDict):
    def __getitem__(self, name):
        return self.data[name.lower()]


class Colour(enum.Enum):
    RED = "red"

    @classmethod
    def _missing_(cls, value):
        return cls.RED


BANDS = pd.Series([1.0, 2.0], pd.IntervalIndex.from_breaks([0, 10, 20]))
HOLIDAYS = pd.Series(1.0, pd.to_datetime(["2021-03-04"]))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (writes_through_another_list, "another list holds too"),
        (writes_after_it_has_collected, "another list holds too"),
        (reads_an_alias_in_the_loop, "another list holds too"),
        (writes_into_a_part, "what it changes in a dict"),
        (lambda x: x.w.map(writes_into_a_lookup), "what it has looked up"),
        (lambda x: [o is SETTINGS["red"] for o in [SETTINGS.get(w, {}) for w in x.w]], "`is`"),
        (lambda x: pd.DataFrame(with_optional_keys(x)).values, "different keys"),
        (
            lambda x: pd.DataFrame(with_optional_keys(x)).reindex(columns=["fee"], fill_value=0),
            "different keys",
        ),
        (writes_into_one_item_for_all, "from one row to the next"),
        (
            lambda x: (
                pd.DataFrame(with_optional_keys(x))
                .rename(columns={"fee": "cost"})
                .reindex(columns=["cost"], fill_value=0)
            ),
            "different keys",
        ),
        (raises_on_warnings, "turns warnings into errors"),
        (lambda x: x.w.map(lambda w: Names(red=1).get(w, 0)), "its own `__getitem__`"),
        (lambda x: x.w.map(lambda w: Colour(w).value), "its own `_missing_`"),
        (lambda x: x.a.map(BANDS), "intervals as keys"),
        (lambda x: x.a.map(BANDS.to_dict()), "intervals as keys"),
        (lambda x: BANDS.index.get_indexer(x.a), "intervals as keys"),
        (lambda x: x.a.map(BANDS.index.get_loc), "intervals as keys"),
        (lambda x: x.a.map(lambda a: a in {decimal.Decimal("2.5")}), "type Decimal"),
        (lambda x: x.day.map(HOLIDAYS), "dates, timestamps and text"),
        (lambda x: x.d.dt.date.isin(HOLIDAYS.index), "dates, timestamps and text"),
        (lambda x: x.d.map(lambda d: d in DAYS), "dates, timestamps and text"),
    ],
)
def test_it_is_refused(function, cause):
    message = refusal(function)
    assert message.startswith("At test_objects.py:")
    assert cause in message


class Decoding(TfidfVectorizer):
    def decode(self, doc):
        return doc.replace("ß", "red")


class Shortening(TfidfVectorizer):
    def build_preprocessor(self):
        return lambda text: re.sub(r"(.)\1{2,}", r"\1", text)


@pytest.mark.parametrize("vectorizer", [Decoding, Shortening])
def test_a_method_that_the_library_reaches_through_super_is_not_lost(vectorizer):
    texts = pd.Series(["red car", "blue car"])
    model = make_pipeline(vectorizer(), Ridge()).fit(texts, [0, 1])
    with pytest.raises(RefusedError, match="a vectorizer that has its own"):
        exact_file(source_of(model), texts)


class Capped(LinearRegression):
    def _decision_function(self, X):
        return np.minimum(np.asarray(X) @ self.coef_, 2)


def test_a_private_method_of_a_subclass_is_not_lost():
    model = Capped().fit([[0], [1]], [0, 1])
    try:
        assert_agrees(lambda x: model.predict(x[["n"]].values))
    except RefusedError as refused:
        assert "changes a part of a library's model" in str(refused)


def lengths(x):
    return [{"size": len(str(t)), "colour": w} for t, w in zip(x.t, x.w.fillna("no"), strict=True)]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_step_may_hand_dictionaries_to_a_vectorizer(sparse):
    own = make_pipeline(FunctionTransformer(lengths), DictVectorizer(sparse=sparse))
    rows = hostile()[["t", "w"]]
    for model in (make_pipeline(*own, Ridge()), make_pipeline(make_union(own), Ridge())):
        model.fit(rows[:10], np.arange(10))
        file = File(exact_file(source_of(model), rows).model())
        assert_same(file(rows), model.predict(rows), "", 1e-6)
        assert_agrees(lambda x, model=model: model.predict(x), rows, rtol=1e-6)


def counts(x):
    return [{"n": n % 3} | ({"m": m} if m > 1 else {}) for n, m in zip(x.n, x.m, strict=True)]


@pytest.mark.parametrize("last", [Ridge(), xgb.XGBRegressor(n_estimators=4, n_jobs=1)], ids=type)
def test_an_absent_key_is_neither_nan_nor_a_stored_zero(last):
    rows = hostile()[["n", "m"]]
    model = make_pipeline(FunctionTransformer(counts), DictVectorizer(), last)
    model.fit(rows, (rows.n % 3 == 0) * 5 + (rows.m > 2))
    file = File(exact_file(source_of(model), rows).model())
    assert_same(file(rows), model.predict(rows), "", 1e-5)


def test_a_stored_zero_behind_a_scaler_stops_the_file():
    rows, booster = hostile()[["n", "m"]], xgb.XGBRegressor(n_estimators=2, n_jobs=1)
    model = make_pipeline(FunctionTransformer(counts), DictVectorizer(), MaxAbsScaler(), booster)
    file = File(exact_file(source_of(model.fit(rows, rows.n)), rows).model())
    others = rows[rows.n % 3 > 0]
    assert_same(file(others), model.predict(others), "", 1e-5)
    with pytest.raises(Exception, match="a zero that a sparse matrix stores"):
        file(rows)


def test_a_zero_that_an_imputer_fills_in_is_stored():
    rows = hostile()[["a", "n"]].clip(-9, 9)
    imputer = SimpleImputer(strategy="constant", fill_value=0)
    sparse = FunctionTransformer(lambda x: scipy.sparse.csr_matrix(x.values))
    model = make_pipeline(sparse, imputer, xgb.XGBRegressor(n_estimators=4, n_jobs=1))
    model.fit(rows, rows.a.isna() * 9 + rows.n)
    file = File(exact_file(source_of(model), rows).model())
    assert_same(file(rows), model.predict(rows), "", 1e-5)


def test_a_class_is_as_it_was_after_the_trace():
    before = Request.__getitem__.__code__
    assert_agrees(lambda x: x.w.map(lambda w: Request(w)["colour"]))
    assert Request.__getitem__.__code__ is before


class Weighted(lgb.LGBMClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X) * [1, 5]


def test_super_reaches_the_method_of_a_booster_that_it_names():
    rows = hostile()[["n", "m"]]
    model = Weighted(n_estimators=3, min_child_samples=2, n_jobs=1, verbose=-1)
    model.fit(rows, rows.n > 2)
    assert_agrees(lambda x: model.predict_proba(x), rows, rtol=1e-5)
