"""Models whose rows are dictionaries. The file has an input for each key."""

import json
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from editing import attribute, with_swapped
from plain_files import FILE, answers, assert_exports_function, assert_exports_rightly, refusal
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler
from sklearn.tree import DecisionTreeRegressor

import onnx_parity
from onnx_parity.cli.main import main

pytestmark = pytest.mark.usefixtures("no_worker")


def records(seed, towns=("Ayr", "Bath", "a=b", "007"), absent=0.2, count=300):
    rng = np.random.default_rng(seed)
    every = (
        {
            "town": str(rng.choice(towns)),
            "zip": str(rng.choice(["10", "20"])),
            "age": float(rng.uniform(18, 80)),
            "visits": int(rng.poisson(1)),
            "member": bool(rng.random() < 0.5),
        }
        for _ in range(count)
    )
    return [{key: v for key, v in row.items() if rng.random() >= absent} for row in every]


ROWS, WHOLE = records(0), records(0, absent=0)
FRESH = [*records(1, ("Ayr", "a=b", "007", "new", "ayr")), {}, {"other": 1}]
Y = np.array([len(r.get("town", "")) + r.get("visits", 3) + r.get("age", 0) / 40 for r in ROWS])
MODELS = {
    "alone": lambda: [DictVectorizer()],
    "dense, unsorted": lambda: [DictVectorizer(sparse=False, sort=False), Ridge()],
    "float32": lambda: [
        DictVectorizer(dtype=np.float32, sparse=False),
        RandomForestRegressor(5, random_state=0),
    ],
    "integers": lambda: [DictVectorizer(dtype=np.int64, sparse=False)],
    "xgboost": lambda: [DictVectorizer(), xgboost.XGBRegressor(n_estimators=15)],
    "selected for xgboost": lambda: [
        DictVectorizer(),
        MaxAbsScaler(),
        SelectKBest(f_regression, k=5),
        xgboost.XGBRegressor(n_estimators=15),
    ],
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("rows", [ROWS, WHOLE[:20], [{"age": 30.0}]], ids=["gaps", "whole", "one"])
def test_absent_keys_and_unknown_texts(name, rows):
    assert_exports_rightly(make_pipeline(*MODELS[name]()).fit(ROWS, Y), rows, FRESH)
    inputs = {value.name for value in onnx.load(FILE).graph.input}
    assert inputs == {"town", "zip", "age", "visits", "member"}


def test_each_text_is_verified_and_a_swap_is_caught():
    model = make_pipeline(DictVectorizer(), Ridge()).fit(ROWS, Y)
    report = assert_exports_rightly(model, rows := [{"age": 30.0}, {"age": 50.0}])
    assert report.coverage["categories"] == {"verified": 6, "total": 6, "unverified": []}
    file = onnx.load(FILE)
    names = list(attribute(file, "keys_strings").strings)
    faulty = with_swapped(file, "keys_strings", names.index(b"Ayr"), names.index(b"Bath"))
    assert onnx_parity.check(model, rows, faulty).verdict == "fail"


def with_nan(rows):
    return pd.DataFrame(rows, columns=list(WHOLE[0])).to_dict("records")


@pytest.mark.parametrize("last", [[SimpleImputer(), Ridge()], [HistGradientBoostingRegressor()]])
def test_a_gap_stands_for_nan_where_the_rows_have_that(last):
    model = make_pipeline(DictVectorizer(sparse=False), *last).fit(with_nan(ROWS), Y)
    report = assert_exports_rightly(model, with_nan(ROWS), with_nan(FRESH))
    assert any("A gap in age stands for NaN" in note for note in report.notes)
    said = refusal(model, [*with_nan(ROWS), *ROWS])
    assert "the model tells an absent key from NaN in age" in said


def test_zeros_stay_stored_through_an_imputer():
    model = make_pipeline(DictVectorizer(), SimpleImputer(), xgboost.XGBRegressor(n_estimators=15))
    assert_exports_rightly(model.fit(ROWS, Y), ROWS, FRESH)


@pytest.mark.parametrize(
    "last", [[SimpleImputer(), Ridge()], [lightgbm.LGBMRegressor(n_estimators=9, verbose=-1)]]
)
def test_the_file_stops_on_a_gap_where_the_model_expects_nan_and_the_rows_have_none(last):
    model = make_pipeline(DictVectorizer(sparse=False), *last)
    assert_exports_rightly(model.fit(with_nan(ROWS), Y), WHOLE)
    with pytest.raises(Exception, match="tells an absent key from NaN in age"):
        answers([WHOLE[0] | {"age": np.nan}])


@pytest.mark.parametrize(("gap", "value"), [("", "x"), (np.nan, 3.0)])
def test_two_gaps_are_refused_though_no_row_reaches_the_split_between_them(gap, value):
    rows = [{"amount": n / 3} | [{"coupon": gap}, {"coupon": value}, {}][n % 3] for n in range(300)]
    y = [(row["amount"] > 95) * (2 + (n % 3 == 0)) for n, row in enumerate(rows)]
    model = make_pipeline(DictVectorizer(sparse=False), DecisionTreeRegressor()).fit(rows, y)
    assert "the model tells an absent key from" in refusal(model, rows[:200])


def test_a_warning_says_that_nan_is_an_absent_key_to_the_file():
    model = make_pipeline(DictVectorizer(sparse=False), HistGradientBoostingRegressor())
    report = assert_exports_rightly(model.fit(WHOLE, Y), WHOLE, FRESH)
    assert any("The model answers a key with NaN otherwise" in note for note in report.notes)


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [("age", "46.5", "text under the key age"), ("zip", 10, "numbers under the key zip")],
)
def test_a_key_in_another_type_than_in_training_is_a_usage_error(key, value, said):
    with pytest.raises(onnx_parity.UsageError, match=said):
        onnx_parity.export(DictVectorizer().fit(ROWS), [row | {key: value} for row in ROWS], FILE)


def test_another_separator_needs_rows_that_show_the_keys():
    rows = [row | {"has_pool": 1} if n % 9 == 8 else row for n, row in enumerate(ROWS)]
    model = make_pipeline(DictVectorizer(separator="_"), Ridge()).fit(rows, Y)
    assert "has_pool may be a key, or a text of the key has" in refusal(model, rows[:8])
    assert_exports_rightly(model, rows, [*FRESH, {"has_pool": 1}])


def test_nan_and_an_absent_key_are_alike_to_xgboost_on_sparse_rows():
    model = make_pipeline(*MODELS["xgboost"]()).fit(with_nan(ROWS), Y)
    assert_exports_rightly(model, [*with_nan(ROWS), *ROWS], [*FRESH, *with_nan(FRESH)])


@pytest.mark.parametrize(
    ("row", "said"),
    [({"town": ["Ayr", "Bath"]}, "town holds a list"), ({"town": 3}, "both text and numbers")],
)
def test_what_no_input_can_hold_is_refused(row, said):
    assert said in refusal(DictVectorizer().fit(rows := [*ROWS, row]), rows)


def test_a_function_that_hands_them_on():
    vectorizer = DictVectorizer()
    model = Ridge().fit(vectorizer.fit_transform(ROWS), Y)
    assert_exports_function(lambda r: model.predict(vectorizer.transform(r)) * 2, WHOLE[:9], FRESH)


def prepared(rows):
    return [
        {"place": f"{row.get('town', '?')}_{row['zip']}", "old": "age" in row and row["age"] > 50}
        for row in rows
    ]


def test_code_that_reads_them():
    def with_zip(rows):
        return [{"zip": "10", "member": True, "visits": 1} | row for row in rows]

    model = make_pipeline(FunctionTransformer(prepared), DictVectorizer(), Ridge())
    assert_exports_rightly(model.fit(with_zip(ROWS), Y), with_zip(ROWS), with_zip(FRESH))
    with pytest.raises(Exception, match="is absent, which it never was"):
        answers(ROWS)


def test_a_key_that_the_code_reads_needs_a_row_that_has_it():
    def serve(rows):
        return [row["age"] * (1 - row.get("discount", 0)) for row in rows]

    assert "The code reads the key discount, which no row has" in refusal(serve, WHOLE)
    rows = [*WHOLE, WHOLE[0] | {"discount": 0.5}]
    assert_exports_function(serve, rows, [WHOLE[1] | {"discount": 0.25}, WHOLE[2]])


@pytest.mark.parametrize("data", ["rows.jsonl", "rows.csv", "rows.parquet"])
def test_from_a_data_file(data):
    joblib.dump(model := make_pipeline(*MODELS["xgboost"]()).fit(ROWS, Y), "model.joblib")
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    pd.DataFrame(ROWS).assign(target=Y).to_csv("rows.csv", index=False)
    pd.DataFrame(ROWS).to_parquet("rows.parquet")
    assert main(["export", "model.joblib", "--data", data, "-o", FILE]) == 0
    np.testing.assert_allclose(answers(FRESH).ravel(), model.predict(FRESH), rtol=1e-5)
    assert main(["check", "model.joblib", FILE, "--data", data]) == 0


def exported_from(model, rows, data):
    joblib.dump(model, "model.joblib")
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    return main(["export", "model.joblib", "--data", data, "-o", FILE])


NULLS = [{"age": None if n % 4 == 0 else n % 50.0, "town": "ab"[n % 2]} for n in range(300)]


@pytest.mark.parametrize(
    ("steps", "rows"),
    [([DictVectorizer(sparse=False), SimpleImputer()], NULLS), ([FeatureHasher(64)], WHOLE)],
    ids=["null or absent", "digits or a number"],
)
def test_what_a_csv_leaves_open_needs_json_lines(steps, rows, capsys):
    model = make_pipeline(*steps, Ridge()).fit(rows, Y)
    assert exported_from(model, rows, "rows.csv") == 2
    assert "as JSON Lines" in " ".join(capsys.readouterr().err.split())
    assert exported_from(model, rows, "rows.jsonl") == 0
    np.testing.assert_allclose(answers(rows).ravel(), model.predict(rows), rtol=1e-5)


def test_a_key_that_first_occurs_far_down_has_an_input():
    rows = [{"age": n % 50.0} | ({"late": 2.0} if n > 11_000 else {}) for n in range(12_000)]
    model = make_pipeline(FeatureHasher(8), Ridge()).fit(rows, list(map(len, rows)))
    assert exported_from(model, rows, "rows.jsonl") == 0
    np.testing.assert_allclose(answers(rows).ravel(), model.predict(rows), rtol=1e-5)


def test_a_table_is_refused_with_the_way_to_give_it():
    with pytest.raises(onnx_parity.UsageError, match="to_dict"):
        onnx_parity.export(DictVectorizer().fit(ROWS), pd.DataFrame(ROWS), FILE)


@pytest.mark.parametrize(("dtype", "beyond"), [(np.uint8, 256), (np.uint8, -1), (np.int32, 1e30)])
def test_a_value_beyond_an_integer_dtype_stops_the_run(dtype, beyond):
    rows = [{"count": float(n), "shop": "ab"[n % 2]} for n in range(20)]
    model = make_pipeline(DictVectorizer(dtype=dtype), Ridge()).fit(rows, range(20))
    assert_exports_rightly(model, rows, [{"count": 255.5, "shop": "a"}])
    with pytest.raises(Exception, match=f"a value of count is beyond {np.dtype(dtype)}"):
        answers([{"count": float(beyond), "shop": "a"}])
