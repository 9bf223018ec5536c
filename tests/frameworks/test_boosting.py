"""XGBoost, LightGBM and CatBoost: checked against their stock exports, and exported."""

import os
import re
import sys
from pathlib import Path

import catboost as cb
import joblib
import lightgbm as lgb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from editing import attribute, found, with_items
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import cli

import onnx_parity
from onnx_parity.catalogue import boosters, build
from onnx_parity.catalogue.customers import customers, target_of
from onnx_parity.catalogue.plain import differing_rows
from onnx_parity.convert.exact import exact_file
from onnx_parity.convert.stock import stock_file
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.frameworks.sources import load_model, source_of

TABLE, FRESH = customers(400, 0), customers(300, 1)
AMOUNT, TWO, THREE = (target_of(TABLE, p) for p in ("regression", "binary", "multiclass"))
INDEX = np.unique(THREE, return_inverse=True)[1]
NUMBERS = TABLE[["age", "income", "visits", "signed up"]].astype(float)
X = NUMBERS.to_numpy("f")[:, :3]
NATIVE = TABLE[["age", "town", "plan", "tier", "member"]].astype(
    {"town": "category", "tier": "category"}
)
CODES = np.c_[X, TABLE["tier"] * 3]
SPARSE = scipy.sparse.csr_matrix(np.nan_to_num(X))
GROUPS, GRADES = np.arange(400) // 20, INDEX
XGB = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1}
LGB = {"n_estimators": 6, "n_jobs": 1, "verbose": -1, "min_data_per_group": 10}
CAT = {"iterations": 6, "depth": 4, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
EARLY = {"eval_set": [(X[:50], AMOUNT[50:100])]}


def encoded(last):
    columns = [
        (OneHotEncoder(handle_unknown="ignore"), ["town", "plan"]),
        (StandardScaler(), ["age"]),
    ]
    return make_pipeline(make_column_transformer(*columns, sparse_threshold=1), last)


def xgb_native(rows, target, **settings):
    return xgb.train(
        {"nthread": 1, **settings}, xgb.DMatrix(rows, target, enable_categorical=True), 5
    )


def lgb_native(rows, target, categories="auto", **settings):
    data = lgb.Dataset(rows, target, categorical_feature=categories)
    return lgb.train({"verbose": -1, "num_threads": 1, **settings}, data, 5)


MODELS = {
    "xgb classifier": lambda: (xgb.XGBClassifier(**XGB).fit(NUMBERS, TWO), NUMBERS),
    "xgb early stopping": lambda: (
        xgb.XGBRegressor(early_stopping_rounds=2, **XGB).fit(X, AMOUNT, verbose=False, **EARLY),
        X,
    ),
    "xgb native": lambda: (
        xgb_native(X, TWO, objective="binary:logistic", gamma=2, tree_method="exact"),
        X,
    ),
    "xgb native softmax": lambda: (
        xgb_native(NUMBERS, INDEX, objective="multi:softmax", num_class=3),
        NUMBERS,
    ),
    "xgb categories": lambda: (
        xgb.XGBRegressor(enable_categorical=True, **XGB).fit(NATIVE, AMOUNT),
        NATIVE,
    ),
    "xgb sparse pipeline": lambda: (encoded(xgb.XGBClassifier(**XGB)).fit(TABLE, INDEX), TABLE),
    "xgb sparse rows": lambda: (xgb.XGBRegressor(**XGB).fit(SPARSE, AMOUNT), SPARSE),
    "xgb ranker": lambda: (xgb.XGBRanker(**XGB).fit(X, GRADES, qid=GROUPS), X),
    "xgb forest": lambda: (xgb.XGBRFClassifier(**XGB).fit(X, INDEX), X),
    "xgb multi-label": lambda: (xgb.XGBClassifier(**XGB).fit(X, np.c_[TWO, INDEX == 1]), X),
    "xgb marker": lambda: (
        xgb.XGBRegressor(missing=4, booster="dart", rate_drop=0.3, **XGB).fit(X, AMOUNT),
        X,
    ),
    "lgb classifier": lambda: (lgb.LGBMClassifier(**LGB).fit(NUMBERS, THREE), NUMBERS),
    "lgb booleans": lambda: (lgb.LGBMClassifier(sigmoid=0.7, **LGB).fit(X, TWO), X),
    "lgb early stopping": lambda: (
        lgb.LGBMRegressor(early_stopping_round=2, **LGB).fit(X, AMOUNT, **EARLY),
        X,
    ),
    "lgb native": lambda: (lgb_native(NUMBERS, TWO * 1, objective="binary"), NUMBERS),
    "lgb native codes": lambda: (
        lgb_native(CODES, AMOUNT + CODES[:, 3], [3], objective="gamma"),
        CODES,
    ),
    "lgb categories": lambda: (lgb.LGBMClassifier(**LGB).fit(NATIVE, THREE), NATIVE),
    "lgb ordered": lambda: (
        lgb.LGBMRegressor(**LGB).fit(
            rows := NATIVE.assign(plan=NATIVE["plan"].cat.as_ordered()), AMOUNT
        ),
        rows,
    ),
    "lgb calibrated": lambda: (
        CalibratedClassifierCV(encoded(lgb.LGBMClassifier(**LGB)), cv=2).fit(TABLE, TWO),
        TABLE,
    ),
    "lgb ranker": lambda: (lgb.LGBMRanker(**LGB).fit(X, GRADES, group=[20] * 20), X),
    "lgb searched": lambda: (
        GridSearchCV(lgb.LGBMRegressor(reg_sqrt=True, **LGB), {"num_leaves": [4, 8]}, cv=2).fit(
            X, AMOUNT
        ),
        X,
    ),
    "cat classifier": lambda: (cb.CatBoostClassifier(**CAT).fit(NUMBERS, THREE), NUMBERS),
    "cat booleans": lambda: (cb.CatBoostClassifier(**CAT).fit(X, TWO), X),
    "cat best model": lambda: (cb.CatBoostRegressor(**CAT).fit(X, AMOUNT, **EARLY), X),
    "cat native": lambda: (
        cb.CatBoost({**CAT, "loss_function": "Logloss"}).fit(cb.Pool(X, TWO * 1)),
        X,
    ),
    "cat shares": lambda: (
        cb.CatBoostClassifier(loss_function="CrossEntropy", **CAT).fit(X, AMOUNT / AMOUNT.max()),
        X,
    ),
    "cat tweedie": lambda: (
        cb.CatBoostRegressor(loss_function="Tweedie:variance_power=1.5", **CAT).fit(X, AMOUNT),
        X,
    ),
    "cat pipeline": lambda: (encoded(cb.CatBoostClassifier(**CAT)).fit(TABLE, THREE), TABLE),
    "cat ranker": lambda: (cb.CatBoostRanker(**CAT).fit(X, GRADES, group_id=GROUPS), X),
    "cat multi-label": lambda: (
        cb.CatBoostClassifier(loss_function="MultiLogloss", **CAT).fit(
            X, np.c_[TWO, INDEX == 1] * 1
        ),
        X,
    ),
    "cat lossguide": lambda: (
        cb.CatBoostClassifier(grow_policy="Lossguide", **CAT).fit(X, INDEX),
        X,
    ),
}


def with_leaf_off(model):
    """Change the leaf in the middle of those that some training row reached."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    node = next(node for node in model.graph.node if node.op_type.startswith("Tree"))
    [weights] = (a for a in node.attribute if a.name.startswith("target_weights"))
    values = np.array(weights.floats or onnx.numpy_helper.to_array(weights.t))
    used = np.flatnonzero(values)
    values[used[len(used) // 2]] += 0.05
    if weights.floats:
        weights.floats[:] = values
    else:
        weights.t.CopyFrom(onnx.numpy_helper.from_array(values))
    return model


@pytest.mark.parametrize("name", MODELS)
def test_a_model_ends_as_a_file_and_one_wrong_leaf_is_caught(name):
    model, rows = MODELS[name]()
    report = onnx_parity.export(model, rows[:60], "model.onnx", strict=True)
    assert report.verdict == "pass", report
    assert report.coverage["leaves"]["verified"] == report.coverage["leaves"]["total"] > 0
    assert (
        onnx_parity.check(model, rows[:1], with_leaf_off(onnx.load("model.onnx"))).verdict == "fail"
    )


@pytest.mark.parametrize("name", ["lgb categories", "xgb sparse pipeline", "cat classifier"])
def test_the_file_takes_raw_values_that_the_product_never_saw(name):
    model, rows = MODELS[name]()
    file = exact_file(source_of(model), rows[:50]).model().SerializeToString()
    fresh = FRESH[rows.columns].astype(rows.dtypes.map(str).to_dict())
    assert differing_rows(file, model, fresh) == 0


def test_the_zeros_of_a_sparse_matrix_are_missing_to_xgboost():
    model, _ = MODELS["xgb sparse rows"]()
    assert onnx_parity.export(model, SPARSE, "model.onnx").verdict == "pass"
    session = onnxruntime.InferenceSession("model.onnx")
    for absent in (0, np.nan):
        rows = np.where(SPARSE.toarray() == 0, absent, SPARSE.toarray())
        [answers] = session.run(None, {"X": rows})
        np.testing.assert_allclose(answers.ravel(), model.predict(SPARSE), rtol=1e-5)


def test_the_inputs_keep_the_spaces_that_lightgbm_replaces():
    rows = NATIVE[["age", "town"]].rename(columns={"town": "home town"})
    joblib.dump(lgb.LGBMRegressor(**LGB).fit(rows, AMOUNT), "model.joblib")
    rows.to_csv("rows.csv", index=False)
    assert cli("export", "model.joblib", "--data", "rows.csv", "-o", "model.onnx").code == 0
    assert [value.name for value in onnx.load("model.onnx").graph.input] == ["age", "home town"]


def test_a_split_at_the_largest_float32_keeps_its_side():
    model = cb.CatBoostRegressor(nan_mode="Max", **CAT).fit(X, np.isnan(X).any(axis=1) * 1.0)
    assert onnx_parity.export(model, X.astype(float), "model.onnx").verdict == "pass"


def test_categories_outside_ascii_are_restored_from_the_rows():
    towns = pd.Categorical.from_codes(INDEX, ["Köln", "São Paulo", "東京"])
    rows = pd.DataFrame({"town": towns, "income": X[:, 1]})
    model = xgb.XGBRegressor(enable_categorical=True, **XGB).fit(rows, INDEX)
    model.save_model("m.json")
    rows.to_csv("all.csv", index=False)
    rows[INDEX < 2].to_csv("some.csv", index=False)
    done = cli("export", "m.json", "--data", "all.csv", "-o", "model.onnx")
    assert (done.code, "do not record `missing`" in done.out) == (0, True), done.out + done.err
    assert differing_rows(Path("model.onnx").read_bytes(), model, rows) == 0
    done = cli("export", "m.json", "--data", "some.csv", "-o", "model.onnx")
    assert (done.code, "all 3 of them" in done.err) == (2, True), done.out + done.err


def stock(model, rows):
    return stock_file(source_of(model), rows, "test")[0]


@pytest.mark.parametrize(
    ("make", "verdict"),
    [
        (lambda: xgb_native(X, AMOUNT), "pass"),
        (lambda: cb.CatBoostClassifier(**CAT).fit(X, INDEX), "pass"),
        (
            lambda: make_pipeline(
                StandardScaler(), xgb.XGBClassifier(objective="multi:softmax", **XGB)
            ).fit(X, INDEX),
            "fail",
        ),
        (lambda: xgb.XGBRegressor(objective="reg:logistic", **XGB).fit(X, TWO), "fail"),
        (lambda: lgb.LGBMRegressor(linear_tree=True, **LGB).fit(X, AMOUNT), "fail"),
        (lambda: lgb.LGBMClassifier(objective="multiclassova", **LGB).fit(X, INDEX), "fail"),
        (lambda: lgb.LGBMRegressor(zero_as_missing=True, **LGB).fit(X, AMOUNT), "fail"),
        (
            lambda: cb.CatBoostRegressor(loss_function="MultiRMSE", **CAT).fit(
                X, np.c_[AMOUNT, INDEX]
            ),
            "fail",
        ),
    ],
    ids=["booster", "three classes", "softmax", "sigmoid", "linear", "ova", "zeros", "two targets"],
)
def test_stock_exports_get_their_right_verdicts(make, verdict):
    assert onnx_parity.check(make(), X[:100]).verdict == verdict


def test_sparse_zeros_fail_the_stock_export_of_xgboost():
    rows = TABLE.fillna({"town": "?", "plan": "free", "age": 30})
    report = onnx_parity.check(encoded(xgb.XGBRegressor(**XGB)).fit(rows, AMOUNT), rows)
    assert (found(report, "data").cause, "boosted-trees" in found(report, "data").message) == (
        "wrong",
        True,
    )


def test_splits_that_are_a_little_off_fail():
    model = xgb_native(X, AMOUNT)
    file = stock(model, X)
    count = len(attribute(file, "nodes_values").floats)
    rounded = with_items(
        file, "nodes_values", dict.fromkeys(range(count), lambda v: v * (1 + 2e-4))
    )
    assert onnx_parity.check(model, X[:5], rounded).verdict == "fail"
    tenths = np.arange(400, dtype="f")[:, None] % 40 / 10
    model = lgb.LGBMRegressor(**LGB).fit(tenths, np.sin(5 * tenths[:, 0]))
    assert onnx_parity.check(model, tenths, strict=True).verdict == "fail"


@pytest.mark.parametrize(("values", "is_unsafe"), [(["b", "d", "f"], False), ([0, 1, 7], True)])
def test_a_stock_file_is_fed_codes_with_a_warning(values, is_unsafe):
    rows = pd.DataFrame({"kind": pd.Categorical.from_codes(INDEX, values), "income": X[:, 1]})
    report = onnx_parity.check(lgb.LGBMRegressor(**LGB).fit(rows, AMOUNT), rows)
    warning = found(report, "signature")
    assert (report.verdict, warning.status) == ("pass", "warn"), report
    assert ("the value 7 has the code 2" in warning.message) == is_unsafe


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("xgb categories", "m.ubj"),
        ("xgb early stopping", "m.json"),
        ("lgb categories", "m.txt"),
        ("cat tweedie", "m.cbm"),
        ("cat classifier", "m.cbm"),
    ],
)
def test_their_own_files_need_no_trust_and_keep_the_answers(name, file):
    model, rows = MODELS[name]()
    getattr(model, "booster_", model).save_model(file)
    loaded = source_of(load_model(file, "", Path("scratch"), False, []))
    method = loaded.main_roles({})[-1].method
    np.testing.assert_allclose(loaded.call(method, rows), getattr(model, method)(rows), rtol=1e-6)
    Path(file).write_bytes(Path(file).read_bytes()[:600])
    with pytest.raises(onnx_parity.UsageError, match="cut short"):
        load_model(file, "", Path("scratch"), False, [])


@pytest.mark.parametrize("name", ["xgb categories", "lgb categories", "cat classifier"])
def test_from_the_command_line(name):
    model, rows = MODELS[name]()
    joblib.dump(model, "model.joblib")
    rows[:80].to_csv("rows.csv", index=False)
    done = cli("export", "model.joblib", "--data", "rows.csv", "-o", "model.onnx")
    assert done.code == 0, done.out + done.err


@pytest.mark.e2e
@pytest.mark.parametrize("flavor", ["xgboost", "lightgbm", "catboost"])
def test_an_mlflow_model(flavor, servers):
    import mlflow

    model, rows = MODELS[
        {"xgboost": "xgb native", "lightgbm": "lgb native", "catboost": "cat booleans"}[flavor]
    ]()
    pd.DataFrame(rows).to_csv("rows.csv", index=False, header=isinstance(rows, pd.DataFrame))
    mlflow.set_tracking_uri(os.environ["MLFLOW_TRACKING_URI"])
    with mlflow.start_run(experiment_id=mlflow.create_experiment(flavor)):
        logged = getattr(mlflow, flavor).log_model(
            model, name="m", pip_requirements=[f"{flavor}==0.9"]
        )
    export = ("export", logged.model_uri, "--data", "rows.csv", "-o", "model.onnx")
    stopped = cli(*export)  # that release cannot be installed
    assert (stopped.code, Path("model.onnx").exists()) == (3, False), stopped
    done = cli(*export, *re.findall(r"(--with) (\S+)\.$", stopped.err.strip())[0])
    assert (done.code, f"logged with {flavor} 0.9" in done.out) == (0, True), done.out + done.err


def test_without_the_extra_a_file_names_the_install_command_and_a_case_is_skipped(monkeypatch):
    MODELS["xgb native"]()[0].save_model("model.json")
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(onnx_parity.UsageError, match=r"pip install .*\[xgboost\]"):
        load_model("model.json", "", Path("scratch"), False, [])
    lacking = {case.id: case for case in boosters.cases()}
    monkeypatch.setattr(build, "catalogue", lambda *_: lacking)
    [check] = build.built(load_suite("smoke"), "repaired/xgboost/binary")[1]
    assert (check.status, "[xgboost]" in check.message) == ("skipped", True)
