"""Boosters with linear leaves, vector leaves or no trees, and with categories that they lack."""

import copy
import json

import catboost as cb
import joblib
import lightgbm as lgb
import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from editing import attribute, with_items
from plain_files import FILE, answers, assert_exports_rightly, refusal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import onnx_parity
from onnx_parity.cli.main import main

pytestmark = pytest.mark.usefixtures("no_worker")

SIZES = pd.CategoricalDtype(["small", "medium", "large", "huge"], ordered=True)


def numbers(seed, count=600):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((count, 4)) < 0.05, np.nan, rng.normal(size=(count, 4)))


def table(seed, count=600):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "flag": rng.integers(2, size=count),
            "size": pd.Categorical(rng.choice(SIZES.categories, count), dtype=SIZES),
            "age": rng.uniform(18, 80, count),
            "town": pd.Categorical(rng.choice(["Ayr", "Bath", "Cork", None], count)),
            "floor": pd.Categorical(rng.choice([10, 20, 30], count), ordered=True),
        }
    )


X, FRESH, ROWS = numbers(0), numbers(1), table(0)
Y = np.nan_to_num(X[:, 0] + X[:, 1] * X[:, 2] + np.abs(X[:, 3]))
THREE = np.digitize(Y, [0, 1.5])
AMOUNT = sum(ROWS[name].cat.codes ** 2 for name in ("size", "town", "floor")) + ROWS["flag"]
LINEAR = {"linear_tree": True, "n_estimators": 8, "num_leaves": 7, "n_jobs": 1, "verbose": -1}
VECTORS = {"multi_strategy": "multi_output_tree", "n_estimators": 5, "max_depth": 3, "n_jobs": 1}
NO_TREES = {"booster": "gblinear", "n_estimators": 20, "n_jobs": 1}
MODELS = {
    "linear leaves": lambda: lgb.LGBMRegressor(**LINEAR).fit(X, Y),
    "linear leaves, classes": lambda: lgb.LGBMClassifier(**LINEAR).fit(X, THREE),
    "linear leaves, many trees": lambda: lgb.LGBMClassifier(
        **LINEAR | {"n_estimators": 70, "num_leaves": 2}
    ).fit(X, Y > 1),
    "vectors": lambda: xgb.XGBRegressor(**VECTORS).fit(X, np.c_[Y, Y**2]),
    "vectors, forest": lambda: xgb.XGBRegressor(**VECTORS, num_parallel_tree=2, subsample=0.7).fit(
        X, np.c_[Y, Y**2]
    ),
    "vectors, classes": lambda: xgb.XGBClassifier(**VECTORS).fit(X, THREE),
    "vectors, labels": lambda: xgb.XGBClassifier(**VECTORS).fit(X, np.c_[Y > 0, Y > 1]),
    "gblinear": lambda: xgb.XGBRegressor(**NO_TREES).fit(X, Y),
    "gblinear, classes": lambda: xgb.XGBClassifier(**NO_TREES).fit(X, THREE),
    "gblinear, marker": lambda: xgb.XGBClassifier(missing=-1, **NO_TREES).fit(X.round(), Y > 1),
    "gblinear, early stopping": lambda: xgb.XGBRegressor(early_stopping_rounds=1, **NO_TREES).fit(
        X, Y, eval_set=[(FRESH, Y)], verbose=False
    ),
    "uncertainty": lambda: cb.CatBoostRegressor(
        8, loss_function="RMSEWithUncertainty", verbose=0, allow_writing_files=False
    ).fit(X, Y),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_ends_as_a_right_file(name):
    assert_exports_rightly(MODELS[name](), X[:50], np.r_[FRESH, FRESH.round()])


@pytest.mark.parametrize("name", ["linear leaves", "vectors", "gblinear"])
def test_inside_a_function(name):
    model = MODELS[name]()
    assert onnx_parity.export(lambda rows: model.predict(rows) * 2, X[:50], FILE).verdict == "pass"
    np.testing.assert_allclose(
        answers(FRESH).squeeze(), model.predict(FRESH) * 2, rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("kind", [cb.CatBoostRegressor, cb.CatBoostClassifier])
def test_a_saved_sum_of_catboost_models(kind):
    settings = {"iterations": 5, "verbose": 0, "allow_writing_files": False}
    members = [kind(**settings).fit(X, (edge < Y) * 1) for edge in (0, 1)]
    cb.sum_models(members).save_model("model.cbm")
    np.save("rows.npy", X)
    assert main(["export", "model.cbm", "--data", "rows.npy", "-o", FILE]) == 0
    model = kind().load_model("model.cbm")
    expected = getattr(model, "predict_proba", model.predict)(FRESH)
    np.testing.assert_allclose(answers(FRESH).reshape(expected.shape), expected, atol=1e-5)


def test_gblinear_on_a_sparse_matrix():
    rows = scipy.sparse.csr_matrix(np.nan_to_num(X).round())
    assert_exports_rightly(xgb.XGBRegressor(**NO_TREES).fit(rows, Y), rows)


@pytest.mark.parametrize("name", ["linear leaves", "gblinear"])
def test_any_one_wrong_weight_is_caught_from_one_row(name):
    model, rng = MODELS[name](), np.random.default_rng(0)
    assert_exports_rightly(model, X[:50])
    file, planted = onnx.load(FILE), 0
    for number, tensor in enumerate(file.graph.initializer):
        values = onnx.numpy_helper.to_array(tensor).copy()
        if values.dtype == float and len(places := np.flatnonzero(values)) > 3:
            values.flat[rng.choice(places)] += 0.1
            faulty = copy.deepcopy(file)
            faulty.graph.initializer[number].CopyFrom(
                onnx.numpy_helper.from_array(values, tensor.name)
            )
            onnx.save(faulty, "faulty.onnx")
            many = numbers(2, 20_000)
            if not np.allclose(answers(many, "faulty.onnx"), answers(many)):
                planted += 1
                assert onnx_parity.check(model, X[1:2], faulty).verdict == "fail", tensor.name
    assert planted


def test_one_wrong_entry_of_a_vector_is_caught():
    model = MODELS["vectors"]()
    assert_exports_rightly(model, X[:50])
    file = onnx.load(FILE)
    tensor = attribute(file, "target_weights_as_tensor").t
    values = onnx.numpy_helper.to_array(tensor).copy()
    values[-1] += 0.1
    tensor.CopyFrom(onnx.numpy_helper.from_array(values))
    assert onnx_parity.check(model, X[:1], file).verdict == "fail"


def on_categories(**settings):
    model = lgb.LGBMRegressor(n_estimators=20, min_data_per_group=5, verbose=-1, n_jobs=1)
    return model.fit(ROWS, AMOUNT, **settings)


@pytest.mark.parametrize("declared", ["auto", [], ["flag", "town", "floor"]])
def test_category_columns_that_are_no_categorical_features(declared):
    model, fresh = on_categories(categorical_feature=declared), table(1)
    fresh["size"] = fresh["size"].cat.rename_categories({"huge": "vast"})
    assert_exports_rightly(model, ROWS[:50], fresh)


@pytest.mark.parametrize("declared", ["auto", []])
@pytest.mark.parametrize("data", ["rows.csv", "rows.parquet"])
def test_a_data_file_shows_which_columns_they_are(declared, data):
    model = on_categories(categorical_feature=declared)
    model.booster_.save_model("model.txt")
    ROWS.to_csv("rows.csv", index=False)
    ROWS.to_parquet("rows.parquet")
    assert main(["export", "model.txt", "--data", data, "-o", FILE]) == 0
    np.testing.assert_allclose(answers(table(1)).ravel(), model.predict(table(1)), rtol=1e-5)


def test_a_list_is_not_given_to_a_plain_column_that_was_declared_categorical():
    rng = np.random.default_rng(0)
    stars = pd.Categorical(rng.integers(1, 6, 500), ordered=True)
    rows = pd.DataFrame({"region": rng.integers(3, size=500), "stars": stars})
    model = lgb.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1)
    model.fit(rows, (rows["region"] == 1) * 3 + stars.codes, categorical_feature=["region"])
    joblib.dump(model, "model.joblib")
    rows.to_csv("rows.csv", index=False)
    assert main(["export", "model.joblib", "--data", "rows.csv", "-o", FILE]) == 0
    np.testing.assert_allclose(answers(rows).ravel(), model.predict(rows), rtol=1e-5)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_lost_category_of_such_a_column_is_caught(is_wrapped):
    model = on_categories()
    model = make_pipeline(FunctionTransformer().fit(ROWS), model) if is_wrapped else model
    assert_exports_rightly(model, rows := ROWS[ROWS["size"] == "small"])
    file = onnx.load(FILE)
    place = list(attribute(file, "keys_strings").strings).index(b"huge")
    faulty = with_items(file, "keys_strings", {place: b"small?"})
    assert onnx_parity.check(model, rows, faulty).verdict == "fail"


def without_categories():
    """As XGBoost before 3.1 saved it."""
    rows = ROWS.drop(columns="floor")
    model = xgb.XGBRegressor(enable_categorical=True, n_estimators=8, n_jobs=1).fit(rows, AMOUNT)
    dump = json.loads(model.get_booster().save_raw("json"))
    dump["learner"]["gradient_booster"]["model"]["cats"] = {
        "enc": [], "feature_segments": [], "sorted_idx": []
    }  # fmt: skip
    model.get_booster().load_model(bytearray(json.dumps(dump).encode()))
    return model, rows


def test_parquet_gives_xgboost_the_categories_that_it_lacks(capsys):
    model, rows = without_categories()
    joblib.dump(model, "model.joblib")
    rows[rows["size"] == "large"].to_parquet("rows.parquet")
    assert main(["export", "model.joblib", "--data", "rows.parquet", "-o", FILE]) == 0
    assert "does not hold the categories of size" in " ".join(capsys.readouterr().out.split())
    np.testing.assert_allclose(answers(rows).ravel(), model.predict(rows), rtol=1e-5)
    rows.to_csv("rows.csv", index=False)
    assert main(["export", "model.joblib", "--data", "rows.csv", "-o", FILE]) == 2
    assert "as Parquet" in " ".join(capsys.readouterr().err.split())


def test_rows_with_too_few_categories_for_its_codes_are_refused():
    model, rows = without_categories()
    few = rows[rows["size"] == "large"].astype({"size": str}).astype({"size": "category"})
    assert "Give that column the categories of training" in refusal(model, few)
