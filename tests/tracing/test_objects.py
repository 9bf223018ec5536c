"""Objects with a behaviour of their own: a record for each row, containers, keys and subclasses."""

import collections
import datetime
import decimal
import enum
import functools
import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from traced_code import File, assert_agrees, assert_same, hostile, refusal, source

from onnx_parity.convert.exact import exact_file
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sources import source_of


@dataclass
class Order:
    amount: float
    fee: float = 0.0


def records(x):
    return x[["a", "b"]].to_dict("records")


def writes_into_objects(x):
    orders = [Order(a) for a in x.a]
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


def writes_into_a_part(x):
    rows = [{"own": row} for row in records(x)]
    for row in rows:
        if row["own"]["a"] > 1:
            row["own"]["b"] = 0.0
    return [row["own"]["b"] for row in rows]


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
        (writes_into_a_part, "what it changes in a dict"),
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
