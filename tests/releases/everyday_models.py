"""Everyday models export rightly. test_supported.py runs this on the oldest and newest releases."""

from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from plain_files import FILE, answers, assert_exports_rightly
from sklearn import ensemble, linear_model, neighbors, svm
from sklearn import preprocessing as pre
from sklearn.base import is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import onnx_parity
from onnx_parity.cli.main import main

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "age": np.where(RNG.random(200) < 0.1, np.nan, RNG.uniform(18, 80, 200)),
        "income": RNG.lognormal(3, 0.8, 200),
        "town": RNG.choice(["Lyon", "Köln", "Oslo", "Bern"], 200),
        "note": [" ".join(RNG.choice(["late", "fast", "café", "refund"], 3)) for _ in range(200)],
    }
)
SCORE = np.log(ROWS["income"]) + (ROWS["town"] == "Oslo") + RNG.normal(size=200)
LABEL = (SCORE.median() < SCORE).astype(int)
TELLING = pd.DataFrame({"score": SCORE + RNG.normal(size=200) / 5, "income": ROWS["income"]})
NATIVE = ROWS[["age", "income", "town"]].astype({"town": "category"})
HASTY = {"n_estimators": 30, "learning_rate": 1}
FOREST = ensemble.RandomForestClassifier(4, max_depth=4, random_state=0)
LAST_STEPS = [
    linear_model.LogisticRegression(),
    linear_model.Ridge(),
    FOREST,
    ensemble.GradientBoostingRegressor(n_estimators=4),
    svm.SVR(),
    GaussianNB(),
    MLPClassifier((4,), max_iter=20, random_state=0),
    neighbors.KNeighborsRegressor(),
    CalibratedClassifierCV(FOREST, cv=2),
    GridSearchCV(make_pipeline(PCA(3), linear_model.Ridge()), {"ridge__alpha": [1, 2]}, cv=2),
    TransformedTargetRegressor(linear_model.Ridge(), func=np.arcsinh, inverse_func=np.sinh),
    catboost.CatBoostRegressor(4, depth=3, verbose=0, allow_writing_files=False),
]
BOOSTERS = [
    xgboost.XGBClassifier(n_estimators=4, enable_categorical=True),
    xgboost.XGBRegressor(n_estimators=4, enable_categorical=True, booster="dart", rate_drop=0.5),
    xgboost.XGBClassifier(n_estimators=4, enable_categorical=True, objective="binary:logitraw"),
    lightgbm.LGBMClassifier(n_estimators=4, min_data_per_group=5, verbose=-1),
    ensemble.HistGradientBoostingRegressor(max_iter=4, categorical_features=["town"]),
]


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("last", LAST_STEPS, ids=name)
def test_a_pipeline_on_mixed_columns(last):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), pre.StandardScaler()), ["age"]),
        (pre.FunctionTransformer(np.log1p), ["income"]),
        (pre.OneHotEncoder(handle_unknown="ignore"), ["town"]),
        (TfidfVectorizer(), "note"),
        sparse_threshold=0,
    )
    is_number = is_regressor(last) or "Regressor" in name(last)
    model = make_pipeline(columns, last).fit(ROWS, SCORE if is_number else LABEL)
    assert_exports_rightly(model, ROWS)


@pytest.mark.parametrize("model", BOOSTERS, ids=name)
def test_a_booster_on_its_own_categories(model):
    assert_exports_rightly(model.fit(NATIVE, SCORE if is_regressor(model) else LABEL), NATIVE)


@pytest.mark.parametrize(
    "model", [FOREST, xgboost.XGBClassifier(), lightgbm.LGBMClassifier(verbose=-1)], ids=name
)
def test_the_stock_export_is_made_and_compared(model):
    rows = ROWS[["income"]].to_numpy("f")
    report = onnx_parity.check(model.set_params(n_estimators=3).fit(rows, LABEL), rows)
    assert [c.status for c in report.checks if c.inputs == "data"] == ["pass"], report


def sure_booster(l2):
    return ensemble.HistGradientBoostingClassifier(
        learning_rate=1, max_iter=15, min_samples_leaf=2, l2_regularization=l2
    )


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize(
    "sure",
    [
        sure_booster(l2=0.01),
        linear_model.LogisticRegression(C=1e4),
        lightgbm.LGBMClassifier(**HASTY, min_child_samples=2, verbose=-1),
        lightgbm.LGBMClassifier(**HASTY, reg_lambda=0.01, min_child_samples=2, verbose=-1),
        xgboost.XGBClassifier(**HASTY, reg_lambda=0.01, min_child_weight=0),
        catboost.CatBoostClassifier(
            **HASTY, l2_leaf_reg=0.01, verbose=0, allow_writing_files=False
        ),
    ],
    ids=name,
)
def test_calibration_of_probabilities_near_zero_and_one(sure, method):
    model = CalibratedClassifierCV(sure, method=method, cv=3)
    assert_exports_rightly(model.fit(TELLING, LABEL), TELLING)


def test_a_curve_that_rises_within_the_last_bit_is_exact_or_refused():
    """Without a penalty, leaves have equal values, and knots differ by the order of a sum."""
    model = CalibratedClassifierCV(sure_booster(l2=0), method="isotonic", cv=3).fit(TELLING, LABEL)
    report = onnx_parity.export(model, TELLING, FILE)
    if report.verdict == "pass":
        np.testing.assert_allclose(answers(TELLING), model.predict_proba(TELLING), atol=2e-5)
    else:
        assert (report.verdict, Path(FILE).exists()) == ("fail", False), report


def test_a_pickle_of_a_step_without_a_state():
    joblib.dump(model := HashingVectorizer(n_features=16), "model.joblib")
    ROWS[["note"]].to_parquet("rows.parquet")
    assert main(["export", "model.joblib", "--data", "rows.parquet", "-o", FILE]) == 0
    expected = model.transform(ROWS["note"]).toarray()
    np.testing.assert_allclose(answers(ROWS["note"]), expected, atol=1e-6)


def test_one_versus_rest_breaks_a_tie_as_this_release_does():
    rows, labels = np.arange(3.0)[:, None] * 100, [0, 1, 2]
    model = GaussianProcessClassifier(optimizer=None).fit(rows, labels)
    assert_exports_rightly(model, rows)
    [found] = onnxruntime.InferenceSession(FILE).run(["label"], {"X": rows + 50})
    assert list(found) == list(model.predict(rows + 50))
