"""Each entry of a fitted table is reached by a row, or counted and named."""

import copy

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.isotonic import IsotonicRegression
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor, LocalOutlierFactor, RadiusNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    PolynomialFeatures,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import SVR

from onnx_parity.core.results.coverage import summed
from onnx_parity.core.results.report import verdict_of
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.frameworks.sources import source_of
from onnx_parity.jobs.conversion import convert
from onnx_parity.jobs.own_model import examine_objects

RNG = np.random.default_rng(0)
X = RNG.normal(size=(320, 3))
Y = X[:300].sum(axis=1) + RNG.normal(size=300)
FRAME = pd.DataFrame(X * [1, 100, 0.01] + 50).add_prefix("x")
FRAME = FRAME.assign(n=RNG.integers(100, size=320), k=RNG.choice(list("abc"), 320))
ENCODED = make_column_transformer((OneHotEncoder(), ["k"]), remainder=StandardScaler())
LOG = FunctionTransformer(np.log)


def checked(model, rows, file_of, probes=("missing-values", "fitted-tables")):
    suite = adhoc_suite("test").model_copy(update={"probes": list(probes), "explain_seconds": 0})
    file = convert("models/m", source_of(file_of), rows, "repaired")
    checks = examine_objects(suite, "models/m", model, rows, file, "repaired").checks
    return {check.inputs: check for check in checks}


def with_entry(model, table_of, place, change):
    changed = copy.deepcopy(model)
    table_of(changed)[place] += change
    return changed


@pytest.mark.parametrize(
    ("steps", "rows", "kind", "table_of", "place", "change"),
    [
        ([KNeighborsRegressor(3)], X, "neighbours", lambda m: m[0]._y, 7, 0.1),
        ([KNeighborsRegressor(3)], X, "neighbours", lambda m: m[0]._fit_X, (7, 1), 0.02),
        ([ENCODED, KNeighborsRegressor(3)], FRAME, "neighbours", lambda m: m[1]._y, 7, 1),
        ([LOG, KNeighborsRegressor(3)], np.exp(X), "neighbours", lambda m: m[1]._y, 7, 1),
        ([PCA(2), KNeighborsRegressor(3)], X, "neighbours", lambda m: m[1]._y, 7, 1),
        ([RadiusNeighborsRegressor(radius=1.0)], X, "neighbours", lambda m: m[0]._y, 7, 1),
        ([LocalOutlierFactor(3, novelty=True)], X, "neighbours", lambda m: m[0]._lrd, 7, 0.1),
        ([KNNImputer(), Ridge()], X, "neighbours", lambda m: m[0]._fit_X, (7, 2), 0.5),
        ([StandardScaler(), SVR(gamma=50)], X, "vectors", lambda m: m[1].dual_coef_, (0, 7), 0.1),
        ([KernelRidge(kernel="rbf", gamma=50)], X, "vectors", lambda m: m[0].X_fit_, (7, 0), 0.01),
        ([KMeans(30, random_state=0)], X, "centres", lambda m: m[0].cluster_centers_, (7, 0), 0.1),
        ([QuantileTransformer(), Ridge()], X, "knots", lambda m: m[0].quantiles_, (7, 1), 0.005),
        ([KBinsDiscretizer(30), Ridge()], X, "knots", lambda m: m[0].bin_edges_[1], 7, 0.01),
        ([SplineTransformer(40), Ridge()], X, "knots", lambda m: m[0].bsplines_[1].t, 9, 0.02),
        ([IsotonicRegression(out_of_bounds="clip")], X[:, :1], "knots",
         lambda m: m[0].X_thresholds_, 4, -0.003),
        ([CalibratedClassifierCV(LogisticRegression(), method="isotonic", cv=2)], X, "knots",
         lambda m: m[0].calibrated_classifiers_[1].calibrators[0].y_thresholds_, 4, -0.01),
    ],
    ids=lambda value: "-".join(type(s).__name__ for s in value) if type(value) is list else "",
)  # fmt: skip
def test_every_entry_is_verified_and_one_wrong_entry_fails(
    steps, rows, kind, table_of, place, change
):
    model = make_pipeline(*steps)
    model.fit(rows[:300], Y > 0 if hasattr(model, "predict_proba") else Y)
    right = checked(model, rows[300:], model)
    assert verdict_of(right.values()) == "pass"
    coverage = right["data"].coverage[kind]
    assert coverage["verified"] >= 0.97 * coverage["total"] > 0
    wrong = checked(model, rows[300:], with_entry(model, table_of, place, change))
    assert wrong["fitted-tables"].status == "fail"


@pytest.mark.slow
def test_one_wrong_target_among_twenty_thousand_behind_a_scaler():
    rows = np.random.default_rng(1).normal(size=(20_020, 3)) * 100
    model = make_pipeline(StandardScaler(), KNeighborsRegressor()).fit(rows[20:], rows[20:, 0])
    changed = with_entry(model, lambda m: m[1]._y, 12_345, 5)
    file = convert("m", source_of(changed), rows[:20], "repaired").model.SerializeToString()
    [answer] = onnxruntime.InferenceSession(file).run(None, {"X": rows[[12_365]]})
    assert abs(answer.item() - model.predict(rows[[12_365]])[0]) > 0.9
    checks = checked(model, rows[:20], changed)
    assert (checks["data"].status, checks["fitted-tables"].status) == ("pass", "fail")


def test_what_no_row_reaches_is_named():
    """Of four equal stored rows, none is surely among the three nearest."""
    model = KNeighborsRegressor(3).fit(np.r_[[[9.0] * 3] * 4, X[:50]], np.r_[[1] * 4, Y[:50]])
    assert checked(model, X[300:], model)["data"].coverage["neighbours"] == {
        "verified": 50,
        "total": 54,
        "unverified": [f"row {n} of KNeighborsRegressor" for n in range(4)],
    }
    assert checked(model, X[300:], model, [])["data"].coverage["neighbours"]["verified"] == 0


def test_coverage_stored_without_the_newer_kinds_still_adds_up():
    stored = {"leaves": {"verified": 1, "total": 2, "unverified": ["tree 0, node 1"]}}
    assert summed([("a", stored)])["leaves"] == stored["leaves"]


def test_a_column_of_integers_gets_gaps_on_the_way_to_a_table():
    steps = (
        SimpleImputer(add_indicator=True),
        PolynomialFeatures(),
        QuantileTransformer(n_quantiles=9),
    )
    rows = FRAME[["x0", "n"]].assign(x0=FRAME["x0"].mask(X[:, 1] > 1))
    model = make_pipeline(*steps, KNeighborsRegressor()).fit(rows[:300], Y)
    checks = checked(model, rows[300:], model)
    assert checks["fitted-tables"].rows > 300
    assert "missing" not in {check.status for check in checks.values()}
