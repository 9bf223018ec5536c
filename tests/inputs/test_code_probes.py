"""Probes reach the models behind users' code, and the edges of its constants, dates and texts."""

import copy

import numpy as np
import pandas as pd
import pytest
from hand_built import ROWS, checked, failing, named
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from onnx_parity.convert.stock import export
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, Value, joined
from onnx_parity.reporting.terminal import as_text

RNG = np.random.default_rng(2)
TRAINING = RNG.uniform(0, 200, (80, 2)).astype("f")
TREE = DecisionTreeRegressor(random_state=0).fit(TRAINING, RNG.normal(size=80))
FEW = ROWS[["income", "debt"]][:12].astype("f")
DAY = 86_400 * 10**9


def features(df):
    return np.c_[df.debt * 2, df.income]


class Wrapper:
    def __init__(self):
        self.models = {"only": TREE}

    def predict(self, df):
        return self.models["only"].predict(np.nan_to_num(features(df)))


def with_tree(tree):
    def file(x):
        seen = joined([x.debt * 2, x.income])
        seen = seen.replaced(seen.is_nan(), 0)
        [name] = seen.graph.inline(export(tree, TRAINING, "test", {}), [seen.name])
        return Value(seen.graph, name, FLOAT, 1)

    return file


@pytest.mark.parametrize(
    "code",
    [
        lambda df: TREE.predict(np.nan_to_num(features(df))),
        Wrapper(),
        make_pipeline(FunctionTransformer(lambda df: np.nan_to_num(features(df))), TREE),
    ],
    ids=["function", "object", "pipeline"],
)
def test_every_leaf_of_a_model_behind_code_is_verified(code):
    report = checked(code, with_tree(TREE), FEW)
    assert report.verdict == "pass", as_text(report)
    assert report.coverage["leaves"] == {"verified": 80, "total": 80, "unverified": []}
    wrong = copy.deepcopy(TREE)
    wrong.tree_.value[TREE.apply([[190, 190]])] += 1
    report = checked(code, with_tree(wrong), FEW)
    assert (report.verdict, named(report, "data").status) == ("fail", "pass")


def assert_only_found_by(probe, code, right, wrong, rows):
    report = checked(code, right, rows)
    assert report.verdict == "pass", as_text(report)
    report = checked(code, wrong, rows)
    assert probe in failing(report), as_text(report)
    assert named(report, "data").status == "pass"


def looked_up(text, table):
    return text.op(
        "ai.onnx.ml.LabelEncoder",
        dtype=FLOAT,
        keys_strings=list(table),
        values_floats=list(table.values()),
        default_float=0.0,
    )


def test_a_key_of_a_dictionary_that_no_row_has():
    rates = {"basic": 1.0, "plus": 2.0, "legacy": 3.0}
    assert_only_found_by(
        "code-constants",
        lambda df: df.plan.map(rates).fillna(0),
        lambda x: looked_up(x.plan, rates),
        lambda x: looked_up(x.plan, rates | {"legacy": 2.0}),
        pd.DataFrame({"plan": ["basic", "plus"] * 5}),
    )


def test_two_constants_that_must_meet_among_rows_that_the_code_refuses():
    def code(df):
        np.asarray_chkfinite(np.sqrt(df[["age", "income"]]))
        return df.income + ((df.age == 99) & (df.debt == 77.5))

    assert_only_found_by(
        "code-constants",
        code,
        lambda x: x.income + x.age.equals(99).op("And", x.debt.equals(77.5)).cast(DOUBLE),
        lambda x: x.income + 0,
        ROWS,
    )


DATES = pd.DataFrame({"at": pd.date_range("2022-05-03 09:30", periods=20, freq="31h")})
NAT = np.iinfo(np.int64).min


def days_of(at):
    return (at - at.op("Mod", at.constant(DAY))) / DAY


def unless_nat(at, answer):
    return answer.cast(DOUBLE).replaced(at.equals(NAT), np.nan)


def weekday(days):
    return (days + 3).op("Mod", days.constant(7))


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: unless_nat(x.at, weekday(x.at / DAY)),  # it rounds towards 1970
        lambda x: unless_nat(x.at, weekday(days_of(x.at - 1))),  # at midnight
        lambda x: weekday(days_of(x.at)).cast(DOUBLE),  # for NaT
    ],
)
def test_the_edges_of_dates(wrong):
    def right(x):
        return unless_nat(x.at, weekday(days_of(x.at)))

    assert_only_found_by("dates", lambda df: df["at"].dt.dayofweek, right, wrong, DATES)


def test_a_wrong_comparison_with_a_date_of_the_code():
    start = pd.Timestamp("2022-05-17").value
    assert_only_found_by(
        "dates",
        lambda df: (df["at"] >= "2022-05-17") * 1,
        lambda x: (x.at >= start).cast(INT),
        lambda x: (x.at > start).cast(INT),
        DATES,
    )


def test_a_leap_day_in_text():
    def last_days(pattern):
        return lambda x: x.day.op("RegexFullMatch", dtype=bool, pattern=pattern).cast(INT)

    assert_only_found_by(
        "dates",
        lambda df: (pd.to_datetime(df.day, format="%d/%m/%Y").dt.day > 28) * 1,
        last_days(r"(29|3.)/.*"),
        last_days(r"(29|3.)/(.[^2]|12)/.*"),
        pd.DataFrame({"day": DATES["at"].dt.strftime("%d/%m/%Y")}),
    )


def test_an_exponent_in_text():
    def is_number(pattern):
        return lambda x: x.total.op("RegexFullMatch", dtype=bool, pattern=pattern).cast(INT)

    assert_only_found_by(
        "numbers-in-text",
        lambda df: df.total.str.fullmatch(r"[-0-9.e]+", na=False) * 1,
        is_number(r"[-0-9.e]+"),
        is_number(r"[-0-9.]+"),
        pd.DataFrame({"total": ["12.5", "7", " ", "1400.25"] * 3}),
    )
