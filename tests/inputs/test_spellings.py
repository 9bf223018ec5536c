"""A CSV file has no types, and the model and its file would get the same wrong guess."""

import category_encoders as ce
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from data_files import assert_right, exported
from feature_engine.encoding import MeanEncoder, OrdinalEncoder, RareLabelEncoder
from feature_engine.imputation import CategoricalImputer, MeanMedianImputer
from plain_files import FILE
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import onnx_parity
from onnx_parity.cli.main import main

pytestmark = pytest.mark.usefixtures("no_worker")

ZIPS, Y = ["01234", "94105", "60601"], np.arange(120) % 3 * 10.0


def table(codes):
    return pd.DataFrame({"code": codes * 40, "size": np.arange(120) % 7 / 2})


def as_records():
    return FunctionTransformer(lambda rows: rows.to_dict("records"))


def changed(change):
    return FunctionTransformer(lambda rows: rows.assign(code=change(rows["code"])))


def catboost():
    settings = {"iterations": 10, "depth": 2, "verbose": 0, "allow_writing_files": False}
    return CatBoostRegressor(cat_features=["code"], one_hot_max_size=4, **settings)


STEPS = {
    "category_encoders": lambda: [ce.TargetEncoder(), Ridge()],
    "feature-engine": lambda: [MeanEncoder(unseen="encode"), Ridge()],
    "one-hot behind it": lambda: [
        CategoricalImputer(),
        make_column_transformer((OneHotEncoder(), ["code"])),
        Ridge(),
    ],
    "catboost behind it": lambda: [MeanMedianImputer(), catboost()],
    "dictionaries": lambda: [as_records(), DictVectorizer(), Ridge()],
}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("codes", [ZIPS, ["True", "False", "True"], ["NA", "EU", "None"]], ids=str)
def test_text_that_pandas_takes_for_something_else(name, codes):
    model = make_pipeline(*STEPS[name]()).fit(rows := table(codes), Y)
    assert exported(model, rows) == 0
    assert_right(model, rows)


@pytest.mark.parametrize(
    ("codes", "written"),
    [
        ([1, 2, 12], ["01", "02", "12"]),
        ([1, 2, 12], ["1.0", "2.0", "12.0"]),
        ([True, False, -999], ["True", "False", "-999"]),
        ([True, False, "missing"], ["True", "False", "missing"]),
    ],
    ids=str,
)
def test_catboost_knows_other_spellings_than_the_file_has(codes, written):
    model = catboost().fit(rows := table(codes), Y)
    assert exported(model, table(written)) == 0
    assert_right(model, rows, table(written) if "missing" in codes else rows)


@pytest.mark.parametrize("data", ["rows.csv", "rows.parquet"])
def test_a_file_that_takes_catboosts_integers_as_numbers_is_checked(data):
    model = catboost().fit(rows := table([1, 2, 12]), Y)
    assert exported(model, rows, "rows.parquet") == 0
    rows.to_csv("rows.csv", index=False)
    assert main(["check", "model.joblib", FILE, "--data", data]) == 0


@pytest.mark.parametrize(
    ("steps", "codes"),
    [
        ([ce.HashingEncoder(max_process=1)], ZIPS),
        ([as_records(), FeatureHasher(64)], ["11", "12", "13"]),
        ([changed(lambda code: code.astype(str).str[:1].isin(["0", "9"]))], ZIPS),
    ],
    ids=["HashingEncoder", "FeatureHasher", "a leading zero"],
)
def test_where_no_category_tells_it_is_an_error(steps, codes, capsys):
    model = make_pipeline(*steps, Ridge()).fit(rows := table(codes), Y)
    assert exported(model, rows) == 2
    assert "whether the column code holds numbers" in " ".join(capsys.readouterr().err.split())
    assert exported(model, rows, "rows.parquet") == 0
    assert_right(model, rows)


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        (lambda code: code == "1", ["1", "2", "3"]),
        (lambda code: code == "true", ["true", "false", "false"]),
        (lambda code: code.isin(["250.10"]), ["250.10", "250.00", "401.9"]),
        (lambda code: code.map(pd.Series([1.0, 2.0], ZIPS[:2])).fillna(0), ZIPS),
        (lambda code: code.str[:1] == "9", ZIPS),
    ],
)
def test_a_column_that_counts_only_as_text(change, codes, capsys):
    model = make_pipeline(changed(change), Ridge()).fit(rows := table(codes), Y)
    assert exported(model, rows) == 0
    assert "For code, the model's own" in capsys.readouterr().out
    assert_right(model, rows)


@pytest.mark.parametrize(
    "last", [lambda: [catboost()], lambda: STEPS["one-hot behind it"]()[1:]], ids=["hash", "name"]
)
def test_a_leading_zero_that_only_the_model_has(last):
    model = make_pipeline(changed(lambda code: code.astype(str)), *last())
    model.fit(rows := table(ZIPS), Y)
    assert exported(model, rows[rows["code"] != "01234"]) == 0
    assert_right(model, rows)


def test_numbers_with_a_gap_are_not_taken_for_text_where_the_code_compares_them(capsys):
    both = FunctionTransformer(
        lambda rows: rows.assign(code=rows["code"].astype(str), size=rows["code"] == 1)
    )
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["code"]), remainder="passthrough"
    )
    model = make_pipeline(both, encoder, Ridge()).fit(rows := table([1, 2, 3]), Y)
    assert (
        exported(model, rows.astype({"code": "Int64"}).assign(code=lambda own: own["code"].shift()))
        == 2
    )
    assert "whether the column code holds numbers" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("first", [ce.HashingEncoder(max_process=1), ce.TargetEncoder()])
def test_a_gap_stays_as_pandas_reads_it(first):
    model = make_pipeline(first, Ridge())
    model.fit(rows := table(["Oslo", np.nan, "Rome"]), Y)
    assert exported(model, rows) == 0
    assert_right(model, rows)


def test_integers_that_feature_engine_had_as_objects():
    rows = table([20, 60, 90]).assign(code=lambda own: own["code"].mask(own.index == 0, 5))
    model = make_pipeline(RareLabelEncoder(n_categories=2), OrdinalEncoder(), Ridge())
    model.fit(objects := rows.astype({"code": object}), Y)
    assert exported(model, rows) == 0
    assert_right(model, objects)


def test_lightgbm_needs_rows_that_show_its_column_of_categories(capsys):
    rng = np.random.default_rng(0)
    month = pd.Categorical(rng.integers(1, 13, 10_001), ordered=True)
    rows = pd.DataFrame({"store": rng.integers(1, 6, len(month)), "month": month})
    rows.loc[10_000] = 3  # alone in the last batch, and fits either column
    model = lgb.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)
    model.fit(rows, rows["store"] % 3 + month.codes, categorical_feature=["store"])
    assert exported(model, rows[rows["month"] < 12]) == 2
    assert "Give rows that hold every category" in " ".join(capsys.readouterr().err.split())
    assert exported(model, rows) == 0
    assert_right(model, rows)


@pytest.mark.parametrize("data", ["rows.parquet", "rows.jsonl"])
@pytest.mark.parametrize("dtype", [object, float])
def test_whole_numbers_with_a_gap_that_the_code_writes_as_text(dtype, data):
    rows = table([np.nan, 1, 2]).assign(code=pd.Series([np.nan, 1, 2] * 40, dtype=dtype))
    as_text = changed(lambda code: code.astype(object).fillna("missing").astype(str))
    model = make_pipeline(as_text, catboost()).fit(rows, Y)
    assert exported(model, rows, data) == 0
    assert_right(model, rows)


def test_whole_numbers_with_a_gap_are_open_to_a_hashing_step(capsys):
    rows = table([np.nan, 1, 2]).assign(code=pd.Series([np.nan, 1, 2] * 40, dtype=object))
    as_text = changed(lambda code: code.fillna("missing").astype(str))
    model = make_pipeline(as_text, ce.HashingEncoder(max_process=1), Ridge()).fit(rows, Y)
    assert exported(model, rows, "rows.parquet") == 2
    assert "holds integers or floats" in " ".join(capsys.readouterr().err.split())
    assert onnx_parity.export(model, rows, FILE).verdict == "pass"
    assert_right(model, rows)


@pytest.mark.parametrize("imputers", [[], [SimpleImputer(strategy="most_frequent")]], ids=str)
def test_parquet_has_none_for_nan_among_booleans(imputers):
    encoder = make_pipeline(*imputers, OneHotEncoder(handle_unknown="ignore"))
    steps = MeanMedianImputer(variables=["size"]), make_column_transformer((encoder, ["code"]))
    model = make_pipeline(*steps, Ridge()).fit(rows := table([True, np.nan, False]), Y)
    assert exported(model, rows, "rows.parquet") == 0
    assert_right(model, rows)
