"""Distances are the library's own, in the file and in the judge."""

import numpy as np
import onnxruntime
import pytest
from plain_files import FILE, assert_exports_rightly, refusal
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import KNNImputer
from sklearn.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import onnx_parity
from onnx_parity.convert.steps import neighbours
from onnx_parity.convert.steps.distances import Metric

RNG = np.random.default_rng(0)
RATINGS = RNG.integers(1, 6, (1500, 4)).astype(float)
LIKED = RATINGS.sum(axis=1) + RNG.normal(0, 2, 1500)


def dated(days):
    return np.c_[1.7e9 + 86400.0 * days, RNG.normal(20, 5, len(days))]


KNOWN, LATER = dated(RNG.integers(0, 400, 400) // 40 * 40), dated(RNG.integers(402, 405, 100))
BY_DATE = KNeighborsRegressor().fit(KNOWN, KNOWN[:, 1])


def test_neighbours_that_float32_cannot_tell_apart():
    assert_exports_rightly(BY_DATE, LATER)


def test_a_stock_file_that_cannot_tell_them_apart_has_no_tie():
    [data] = (c for c in onnx_parity.check(BY_DATE, LATER).checks if c.inputs == "data")
    assert data.status == "fail"
    assert data.cause != "tie"


def test_a_planted_bug_in_distances_is_refused(monkeypatch):
    exact = Metric.reduced
    monkeypatch.setattr(Metric, "reduced", lambda *own: exact(*own).cast("f").cast("d"))
    assert "rows differ" in refusal(BY_DATE, LATER)


@pytest.mark.parametrize(
    ("model", "stored"),
    [
        (KNeighborsRegressor(), 500),
        (KNeighborsRegressor(1), 500),
        (KNeighborsRegressor(8, weights="distance", p=1), 300),
        (KNeighborsRegressor(7, algorithm="ball_tree"), 300),
        (KNeighborsRegressor(4, metric="chebyshev"), 40),
        (KNeighborsRegressor(algorithm="brute"), 200),
        (make_pipeline(StandardScaler(), KNeighborsClassifier(6)), 300),
    ],
    ids=str,
)
def test_real_ties_are_broken_as_scikit_learn_breaks_them(model, stored):
    model.fit(RATINGS[:stored], LIKED[:stored].round())
    assert_exports_rightly(model, RATINGS[500:600], RATINGS)


def test_tied_neighbours_come_in_scikit_learns_order():
    model = NearestNeighbors(n_neighbors=12, metric="chebyshev").fit(RATINGS[:60])
    assert onnx_parity.export(model, RATINGS[500:600], FILE).verdict == "pass"
    [indices] = onnxruntime.InferenceSession(FILE).run(["indices"], {"X": RATINGS})
    assert np.array_equal(indices, model.kneighbors(RATINGS, return_distance=False))


def test_the_models_own_rounding_of_small_cosine_distances_is_no_boundary():
    rows = np.random.default_rng(0).normal(size=(400, 3)).astype("f")
    model = KNeighborsTransformer(metric="cosine").fit(rows[:300])
    report = onnx_parity.export(model, rows[300:], FILE)
    assert report.verdict == "pass", report
    assert "precision" in {check.cause for check in report.checks}


def test_ties_that_the_file_breaks_otherwise_need_max_flips(monkeypatch):
    monkeypatch.setattr(neighbours, "has_ties", lambda *_: False)
    model = KNeighborsRegressor().fit(RATINGS[:500], LIKED[:500])
    share = refusal(model, RATINGS[500:600]).partition("--max-flips ")[2].partition("`")[0]
    report = onnx_parity.export(model, RATINGS[500:600], FILE, max_flips=float(share))
    assert report.verdict == "pass", report


def test_tied_donors_need_max_flips():
    rows = np.where(np.random.default_rng(0).random((300, 4)) < 0.1, np.nan, RATINGS[:300])
    imputer = KNNImputer().fit(rows)
    assert "--max-flips" in refusal(imputer, rows)
    assert onnx_parity.export(imputer, rows, FILE, max_flips=1).verdict == "pass"


def test_ties_that_only_new_rows_have():
    grid = np.arange(0.0, 200, 2)[:, None]
    model = KNeighborsRegressor().fit(grid, LIKED[:100])
    assert_exports_rightly(model, grid[:50], grid + 1)


def test_ties_in_an_ensemble():
    model = BaggingRegressor(KNeighborsRegressor(), 3, random_state=0)
    assert_exports_rightly(model.fit(RATINGS[:200], LIKED[:200]), RATINGS[200:300], RATINGS)


def test_ties_that_gaps_or_new_documents_would_meet_are_refused():
    rows = np.where(np.random.default_rng(0).random((300, 4)) < 0.1, np.nan, RATINGS[:300])
    assert "--max-flips" in refusal(KNNImputer().fit(rows), RATINGS[300:400])
    words = [f"word{number}" for number in range(30)]
    texts = [" ".join(row) for row in np.random.default_rng(0).choice(words, (150, 2))]
    nearest = KNeighborsRegressor(3, metric="cosine")
    model = make_pipeline(CountVectorizer(), nearest).fit(texts, LIKED[:150])
    report = onnx_parity.export(model, texts[:100], FILE)
    assert [c.status for c in report.checks if c.inputs == "fitted-tables"] == ["fail"]


def test_a_soft_vote_that_ties_between_a_forest_and_neighbours():
    rows = np.random.default_rng(0).normal(size=(3000, 3))
    members = [("a", RandomForestClassifier(10, random_state=0)), ("b", KNeighborsClassifier())]
    model = VotingClassifier(members, voting="soft").fit(rows[:200], LIKED[:200].round() % 3)
    assert_exports_rightly(model, rows[200:230])
    [labels, _] = onnxruntime.InferenceSession(FILE).run(None, {"X": rows})
    assert np.array_equal(labels, model.predict(rows))


def test_a_radius_is_compared_in_squares():
    model = RadiusNeighborsRegressor(3**0.5).fit(RATINGS[:900], LIKED[:900])
    assert_exports_rightly(model, RATINGS[:50], RATINGS)
