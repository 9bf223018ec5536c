"""The judge of benchmarks/own_code.py finds planted faults."""

import numpy as np
import onnx
import own_code
import pandas as pd
import pytest
from own_code import attempt, difference, judge
from public_styles import data
from public_styles.cases import case, split
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import onnx_parity


def plain_case(last):
    rows, target, fresh = split(data.loans()[["age", "income", "home", "default"]], "default")
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "income"]),
        (OneHotEncoder(), ["home"]),
    )
    return case(make_pipeline(columns, last).fit(rows, target), rows, fresh, age=[99])


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Judge the file of a plain pipeline as if it were that of `code(pipeline, rows)`."""
    model, *rows = plain_case(Ridge())
    path = tmp_path_factory.mktemp("plain") / "model.onnx"
    assert onnx_parity.export(model, rows[0], path).verdict == "pass"
    return lambda code: judge(path, lambda table: code(model, table), *rows)


def test_a_plain_pipeline_is_right_twice(tmp_path):
    outcome, remark = attempt(plain_case(LogisticRegression()), tmp_path / "a.onnx", twice=True)
    assert outcome == "right", remark


def test_a_wrong_file_that_export_passes_is_wrong(tmp_path, monkeypatch):
    other, export = plain_case(LogisticRegression(C=0.5)).model, onnx_parity.export
    monkeypatch.setattr(own_code.onnx_parity, "export", lambda _, *rest: export(other, *rest))
    outcome, remark = attempt(plain_case(LogisticRegression()), tmp_path / "a.onnx")
    assert outcome == "WRONG"
    assert "probabilities" in remark


def test_a_difference_at_one_edge_is_found(judged):
    wrong = judged(lambda model, rows: model.predict(rows) + (rows["age"] == 99)).wrong
    assert len(wrong) == 3
    assert all("'age': 99" in text for text in wrong)


def test_an_output_that_the_file_lacks_is_found(judged):
    assert judged(lambda model, rows: {"variable": model.predict(rows), "age": rows["age"]}).wrong


def test_the_file_must_stop_where_the_code_raises(judged):
    def checks_age(model, rows):
        if (rows["age"] < 0).any():
            raise ValueError("no such age")
        return model.predict(rows)

    def checks_home(model, rows):
        if not rows["home"].isin(["RENT", "MORTGAGE", "OWN", "OTHER"]).all():
            raise ValueError("no such home")
        return model.predict(rows)

    assert "no such age" in judged(checks_age).wrong[0]
    stopping, plain = judged(checks_home), judged(lambda model, rows: model.predict(rows))
    assert stopping.wrong == stopping.stops == plain.wrong == []
    assert stopping.compared > plain.compared


def test_a_stop_on_a_row_that_has_an_answer_is_told(judged):
    judgement = judged(lambda model, rows: model.predict(rows.replace("never seen", "OWN")))
    [stop] = judgement.stops
    assert "unknown category in home" in stop


def test_dates_flags_and_gaps_are_fed_and_read_by_the_contract(tmp_path):
    text = """
        <ir_version: 10, opset_import: ["": 21]>
        echo (int64[N, 1] signup_time, bool[N, 1] is_guest, string[N, 1] email)
        => (int64[N, 1] time, bool[N, 1] guest, string[N, 1] address) {
            time = Identity(signup_time)
            guest = Identity(is_guest)
            address = Identity(email)
        }"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "echo.onnx")
    rows, _, fresh = split(data.orders()[["signup_time", "is_guest", "email", "fraud"]], "fraud")
    echo, *rows = case(lambda df: df.set_axis(["time", "guest", "address"], axis=1), rows, fresh)
    assert judge(path, echo, *rows) == own_code.Judgement(compared=len(rows[-1]))
    assert judge(path, lambda df: echo(df).fillna({"time": pd.Timestamp(0)}), *rows).wrong


def test_whole_numbers_and_text_must_be_equal():
    for wanted, got in ((10**18, 10**18 + 1), (10**6, 10**6 + 0.5), ("1", 1), (np.nan, 0.0)):
        assert difference({"x": np.array([[wanted]])}, {"x": np.array([[got]])})
