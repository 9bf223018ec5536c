"""The judge calls users' code itself, and trusts nothing about how its file was made."""

import inspect
import itertools

import numpy as np
import onnx
import pandas as pd
import pytest
from hand_built import ROWS, checked, failing, named
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from traced_code import converted

import onnx_parity
from onnx_parity.core.results.sharing import shared_report
from onnx_parity.graph.stops import add_stop
from onnx_parity.graph.values import DOUBLE
from onnx_parity.reporting.terminal import as_text

LIMIT = 41.3


def at_least(limit):
    return lambda df: (df.income >= limit) * 1.0


class AboveTheMean(TransformerMixin, BaseEstimator):
    def fit(self, rows, y=None):
        self.mean_ = rows.income.mean()
        return self

    def transform(self, rows):
        return (rows[["income"]] >= self.mean_) * 1.0


# The code, and the two sides of its `>=`.
COMPARISONS = {
    "literal": (lambda df: (df.income >= 30.1) * 1.0, lambda x: (x.income, 30.1)),
    "integer": (lambda df: (df.age >= 40) * 1.0, lambda x: (x.age, 40)),
    "global": (lambda df: (df.income >= LIMIT) * 1.0, lambda x: (x.income, LIMIT)),
    "closure": (at_least(50 / 3), lambda x: (x.income, 50 / 3)),
    "fitted": (make_pipeline(AboveTheMean()).fit(ROWS), lambda x: (x.income, ROWS.income.mean())),
    "transformer": (
        FunctionTransformer(lambda df: (df[["debt"]] >= 7) * 1.0).fit(ROWS),
        lambda x: (x.debt, 7),
    ),
    "scaled": (lambda df: (df.income / 12 >= 3) * 1.0, lambda x: (x.income / 12, 3)),
    "ratio": (lambda df: (df.debt / df.income >= 0.35) * 1.0, lambda x: (x.debt / x.income, 0.35)),
    "columns": (lambda df: (df.debt >= df.income) * 1.0, lambda x: (x.debt, x.income)),
}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in COMPARISONS),
        *((name, {"exported": True}) for name in ("literal", "fitted")),
        *((name, {"numbers": "f4"}) for name in ("literal", "integer", "global")),
    ],
)
def test_nothing_excuses_a_wrong_comparison(name, options):
    code, sides = COMPARISONS[name]
    right = checked(code, lambda x: (sides(x)[0] >= sides(x)[1]).cast(DOUBLE), **options)
    assert right.verdict == "pass", as_text(right)
    wrong = checked(code, lambda x: (sides(x)[0] > sides(x)[1]).cast(DOUBLE), **options)
    assert "code-constants" in failing(wrong), as_text(wrong)
    assert named(wrong, "code-constants").cause == "wrong"
    assert named(wrong, "data").status == "pass"


def test_a_wrong_comparison_is_shown_by_its_input():
    def large(df):
        return (df.income >= 30.1) * 1.0

    text = as_text(checked(large, lambda x: (x.income > 30.1).cast(DOUBLE)))
    assert "Smallest input: income=30.1" in text
    assert 'step "large"' in text


def test_nothing_excuses_rounding_halves_the_other_way():
    assert checked(lambda df: df.income.round(), lambda x: x.income.op("Round")).verdict == "pass"
    report = checked(lambda df: df.income.round(), lambda x: (x.income + 0.5).op("Floor"))
    assert "code-constants" in failing(report)


def test_the_last_bits_of_a_logarithm_are_no_fault():
    def code(df):
        return np.exp(np.log(df.debt.abs() + 1) / 3) + (np.log(df.income) > np.log(60))

    def file(x):
        return ((abs(x.debt) + 1).op("Log") / 3).op("Exp") + (x.income > 60).cast(DOUBLE)

    report = checked(code, file, exported=True)
    assert report.verdict == "pass", as_text(report)
    assert named(report, "code-constants").cause == "boundary"  # one step over 60


@pytest.mark.parametrize(
    "code",
    [
        lambda df: df.income - df.income.mean(),
        lambda df: df.income.rank(),
        lambda df: df.income.shift().fillna(0),
        lambda df: df.income.fillna(df.income.median()),  # only a probe has gaps
        lambda df: df.income.clip(upper=df.income.quantile(0.99)),
        lambda df: df.groupby("age").income.transform("mean"),
        lambda df: pd.get_dummies(np.where(df.age > 40, "old", "young"))[["old", "young"]] @ [1, 2],
    ],
)
def test_an_answer_that_depends_on_the_batch_is_a_finding(code):
    report = checked(code, lambda x: x.income)
    first = next(check for check in report.checks if check.fails)
    assert (report.verdict, first.kind) == ("fail", "batch")
    assert "one request otherwise than a batch" in as_text(report)
    assert "row" not in named(shared_report(report), "batch").finding


def test_it_is_a_finding_even_if_the_file_does_the_same():
    def centred(x):
        return x.income - x.income.reduced("ReduceMean", axis=0)

    assert failing(checked(lambda df: df.income - df.income.mean(), centred)) == {"batch"}


def test_another_answer_to_the_second_call_is_a_finding():
    calls = itertools.count()
    report = checked(lambda df: df.income + next(calls), lambda x: x.income)
    assert "when it is asked again" in named(report, "batch").finding


@pytest.mark.parametrize(
    "code",
    [
        lambda df: df.income.apply(lambda v: v if v > 50 else 0),  # integers, for some rows alone
        lambda df: df[["income"]].where(df.income > 50, 0).to_numpy().squeeze(),
        lambda df: [v if v > 50 else False for v in df.income],
    ],
)
def test_another_type_for_one_row_is_no_finding(code):
    report = checked(
        code, lambda x: (x.income > 50).op("Where", x.income, x.income.constant(0.0), dtype=DOUBLE)
    )
    assert {check.status for check in report.checks} == {"pass"}, as_text(report)


@pytest.mark.parametrize(
    "code",
    [
        lambda df: df.iloc[0].income,
        lambda df: {"variable": df.income.iloc[0]},
        lambda df: [df.income.iloc[0]],
    ],
)
def test_code_for_one_row_at_a_time_is_told_how_to_answer_all(code):
    with pytest.raises(onnx_parity.UsageError, match="one row at a time"):
        checked(code, lambda x: x.income)


def branching(df):
    def one(age, income, debt):
        if np.sin(income) == 0.123:
            return -1.0  # not run
        if age == 200:
            return debt
        return income

    return list(map(one, df.age, df.income, df.debt))


def test_the_report_names_the_lines_that_no_row_ran():
    report = checked(branching, lambda x: x.income.replaced(x.age.equals(200), x.debt))
    assert report.verdict == "pass"
    lines, first = inspect.getsourcelines(branching)
    [number] = [first + n for n, line in enumerate(lines) if "not run" in line]
    assert report.to_dict()["coverage"]["lines"]["unverified"] == [f"test_own_code.py:{number}"]
    assert f"No row ran test_own_code.py:{number}." in as_text(report)


def test_code_that_was_pickled_by_value_keeps_the_name_of_its_file():
    def code(df):
        if df.empty:
            return None
        return df.income

    number = code.__code__.co_firstlineno + 2
    assert checked(code, lambda x: x.income).coverage["lines"]["unverified"] == [
        f"test_own_code.py:{number}"
    ]


def validating(df):
    if (df.income <= 0).any():
        raise ValueError("income must be positive")
    return df.income * 2


def stopping_where(condition):
    def file(x):
        if condition:
            add_stop(condition(x.income), "ValueError at serve.py:2: income must be positive")
        return x.income * 2

    return file


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (lambda income: income <= 0, set()),
        (None, {"raises"}),
        (lambda income: income < 0, {"raises"}),
        (lambda income: income <= 1, {"code-constants"}),
    ],
)
def test_an_exported_file_stops_just_where_the_code_raises(condition, expected):
    report = checked(validating, stopping_where(condition), exported=True)
    assert expected <= failing(report), as_text(report)
    assert report.verdict == ("fail" if expected else "pass")


def test_another_file_that_answers_there_gets_a_warning():
    report = checked(validating, stopping_where(None))
    assert (report.verdict, named(report, "raises").status) == ("pass", "warn")


def test_a_library_error_in_other_words_is_no_check_of_the_input():
    def code(df):
        try:
            return np.asarray_chkfinite(df.income) * 2
        except ValueError as error:
            raise RuntimeError("the prediction failed") from error

    assert checked(code, stopping_where(None), exported=True).verdict == "pass"


NAMES = ROWS.assign(name=np.resize(["Ann Lee", "Bo Dahl", "Cy Ito"], len(ROWS)))


@pytest.mark.parametrize(
    ("code", "other"),
    [
        (
            lambda df: np.where((df.income > 900) & (df["name"] == "vip") & (df.debt < -3), 2, 0),
            lambda df: np.where((df.income > 900) & (df["name"] == "vip") & (df.debt < -3), 1, 0),
        ),
        (
            lambda df: df["name"].str[:512].str.count("Lee"),
            lambda df: df["name"].str.count("Lee"),
        ),
        (
            lambda df: df["name"].str.split(" ").str[:2].str[-1],
            lambda df: df["name"].str.split(" ").str[1],
        ),
        (lambda df: df.income.mask(np.isinf(df.income), 0), lambda df: df.income),
    ],
    ids=["three conditions", "a long text", "fewer parts", "infinity"],
)
def test_a_file_of_nearly_the_same_code_fails(code, other, tmp_path):
    onnx.save(converted(other, NAMES), path := tmp_path / "other.onnx")
    assert "code-constants" in failing(onnx_parity.check(code, NAMES, path))


def test_none_is_not_tried_in_a_type_of_text_that_cannot_hold_it(tmp_path):
    rows = pd.DataFrame({"code": ["12", "ab", "7"] * 10})
    if rows["code"].dtype == object:
        pytest.skip("pandas 2 keeps text as objects")
    report = onnx_parity.export(lambda x: x["code"].str.isdigit(), rows, tmp_path / "file.onnx")
    assert report.verdict == "pass", as_text(report)
