"""A file of `export` is exact at every threshold, or is not written."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from plain_files import FILE, assert_exports_rightly, refusal
from sklearn import ensemble
from sklearn import preprocessing as pre
from sklearn.cluster import DBSCAN
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.impute._iterative import IterativeImputer
from sklearn.linear_model import LogisticRegression, Ridge, SGDOneClassSVM
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import onnx_parity
from onnx_parity.convert import tree_nodes
from onnx_parity.convert.steps import composition

AMOUNTS = (np.random.default_rng(0).lognormal(5, 1, (20_000, 2)).round() + 1).astype("f")
WAVES = np.sin(np.log(AMOUNTS) * 3).sum(axis=1)
BOOSTER = XGBRegressor(n_estimators=10, max_depth=4, n_jobs=1)
LOG = pre.FunctionTransformer(np.log1p)


def fitted(*steps):
    return make_pipeline(*steps).fit(AMOUNTS[:2000], WAVES[:2000])


@pytest.mark.parametrize(
    "steps",
    [
        (LOG, BOOSTER),
        (pre.FunctionTransformer(np.log), pre.StandardScaler(), BOOSTER),
        (pre.PowerTransformer("box-cox"), LGBMRegressor(n_estimators=5, verbose=-1)),
        (pre.FunctionTransformer(np.log10), pre.KBinsDiscretizer(30), Ridge()),
    ],
    ids=range(4),
)
def test_float32_stays_on_its_side_behind_a_function(steps):
    report = assert_exports_rightly(fitted(*steps), AMOUNTS[2000:2100], AMOUNTS)
    assert "boundary" not in {check.cause for check in report.checks}


def test_a_last_bit_of_float32_is_no_excuse(monkeypatch):
    monkeypatch.setattr(composition, "with_exact_crossings", lambda front, x, features, _: features)
    model = fitted(pre.PowerTransformer(), BOOSTER)
    assert "must answer as the model does" in refusal(model, AMOUNTS[:1] + 0.37)


def test_a_float32_rotation_before_trees_is_refused_with_fixes_that_work():
    model = fitted(PCA(), pre.StandardScaler(), ensemble.RandomForestRegressor(3, random_state=0))
    rows = AMOUNTS[2000:2050] + np.float32(0.5)
    message = refusal(model, rows)
    assert "float64" in message and "--max-flips 0.001" in message
    assert_exports_rightly(model, rows.astype(float), AMOUNTS.astype(float))
    assert onnx_parity.export(model, rows, FILE, max_flips=0.001).verdict == "pass"


def test_a_threshold_that_is_one_float64_step_off_is_refused(monkeypatch):
    def one_step_lower(tree):
        return replace(tree, thresholds=np.nextafter(tree.thresholds, -np.inf))

    write = tree_nodes._tree_attributes
    monkeypatch.setattr(
        tree_nodes, "_tree_attributes", lambda n, t, *rest: write(n, one_step_lower(t), *rest)
    )
    rows = AMOUNTS[:300].astype(float)
    model = ensemble.HistGradientBoostingRegressor(max_iter=3).fit(rows, WAVES[:300])
    assert "rows differ" in refusal(model, rows)


def test_the_iterative_imputer_on_a_batch_without_any_value():
    rows = np.where(AMOUNTS[:200] % 7 == 0, np.nan, AMOUNTS[:200]).astype(float)
    rows[:, 1] += np.nan_to_num(rows[:, 0]) ** 2 / 100
    imputer = IterativeImputer(max_iter=2, initial_strategy="median").fit(rows)
    assert_exports_rightly(imputer, rows, np.full((2, 2), np.nan))


class WithThreshold(Pipeline):
    def predict(self, rows):
        return self.predict_proba(rows)[:, 1] >= 0.8


class Capped(XGBRegressor):
    def predict(self, rows):
        return np.minimum(super().predict(rows), 0.5)


class CappedTarget(TransformedTargetRegressor):
    def predict(self, rows):
        return np.minimum(super().predict(rows), 0.5)


class CappedTree(DecisionTreeRegressor):
    def _validate_X_predict(self, rows, check_input):
        return super()._validate_X_predict(np.minimum(rows, 1e12), check_input)


class Stemmed(CountVectorizer):
    def build_analyzer(self):
        words = super().build_analyzer()
        return lambda text: [word.removesuffix("ing") for word in words(text)]


class Logged(Pipeline):
    def fit(self, rows, target):
        self.count_ = len(rows)
        return super().fit(rows, target)

    def describe(self):
        return self.count_


@pytest.mark.parametrize(
    "model",
    [
        Capped(n_estimators=2),
        CappedTarget(Ridge()),
        make_pipeline(LOG, Capped(n_estimators=2)),
    ],
    ids=range(3),
)
def test_a_subclass_with_a_method_of_its_own_is_exported(model):
    model.fit(AMOUNTS[:100], (WAVES[:100] > 0) * 1)
    assert_exports_rightly(model, AMOUNTS[:100], AMOUNTS)
    assert model.predict(AMOUNTS).max() == 0.5


def test_a_classifier_keeps_a_threshold_of_its_own():
    model = WithThreshold([("last", LogisticRegression())])
    model.fit(AMOUNTS[:100], AMOUNTS[:100, 0] + 100 * WAVES[:100] > 200)
    assert_exports_rightly(model, AMOUNTS[:100])
    labels = onnxruntime.InferenceSession(FILE).run(["label"], {"X": AMOUNTS})[0]
    assert labels.ravel().tolist() == model.predict(AMOUNTS).tolist()
    assert labels.ravel().tolist() != model[-1].predict(AMOUNTS).tolist()


def test_a_subclass_inside_a_bagging_ensemble_is_refused():
    model = ensemble.BaggingRegressor(CappedTree(max_depth=2), 2).fit(AMOUNTS[:100], WAVES[:100])
    assert "CappedTree, whose code cannot be traced" in refusal(model, AMOUNTS[:100])


def test_a_vectorizer_with_its_own_analyzer_is_refused():
    texts = ["good film", "dull film"]
    assert "build_analyzer" in refusal(Stemmed().fit(texts), texts)


def test_a_method_that_was_replaced_on_the_object_is_exported():
    model = Ridge().fit(AMOUNTS[:100], WAVES[:100])
    model.predict = lambda rows: np.minimum(Ridge.predict(model, rows), 0)
    assert_exports_rightly(model, AMOUNTS[:100], AMOUNTS)


def test_a_subclass_that_answers_as_its_parent_is_exported():
    model = Logged([("last", Ridge())]).fit(AMOUNTS[:100], WAVES[:100])
    assert_exports_rightly(model, AMOUNTS[:100])


def halved_for_members(table):
    return table.apply(
        lambda row: row["a"] / 2 if row["b"] is True else row["a"], axis=1
    ).to_frame()


def test_a_function_that_tests_a_cell_with_is_is_exported():
    rows = pd.DataFrame({"a": AMOUNTS[:50, 0].astype(float), "b": False})
    model = pre.FunctionTransformer(halved_for_members).fit(rows)
    assert_exports_rightly(model, rows, rows.assign(b=rows["a"] > 150))


@pytest.mark.parametrize("gap", [np.nan, 0])
def test_a_filled_gap_stays_on_its_side_behind_a_function(gap):
    rows = np.where(np.random.default_rng(0).random((2000, 2)) < 0.2, gap, AMOUNTS[:2000])
    steps = SimpleImputer(missing_values=gap, strategy="median"), pre.PowerTransformer("box-cox")
    model = make_pipeline(*steps, BOOSTER).fit(rows, WAVES[:2000])
    assert_exports_rightly(model, rows[:100], rows)


@pytest.mark.parametrize("last", [Ridge(), DecisionTreeRegressor(max_depth=6)], ids=range(2))
def test_timestamps_behind_a_logarithm_keep_their_value_when_whole_or_missing(last):
    rows = pd.DataFrame({"time": 1_700_000_000 + AMOUNTS[:300, 0].astype(int) * 2})
    steps = SimpleImputer(strategy="median"), LOG, pre.MinMaxScaler(clip=True)
    model = make_pipeline(*steps, last).fit(rows, WAVES[:300])
    times = [np.nan, *range(rows["time"].min(), rows["time"].max())]
    assert_exports_rightly(model, rows, pd.DataFrame({"time": times}))


def test_a_one_class_model_has_a_label_on_its_boundary():
    rows = AMOUNTS[:200] / 1000
    model = SGDOneClassSVM(fit_intercept=False, random_state=0).fit(rows)
    assert onnx_parity.export(model, rows, "m.onnx").verdict == "pass"
    zeros = np.zeros((1, 2), np.float32)
    [label, _] = onnxruntime.InferenceSession("m.onnx").run(None, {"X": zeros})
    assert list(label) == list(model.predict(zeros)) == [1]


class Tuned(Ridge):
    def fit(self, rows, target):
        return super().fit(rows, target * 2)


def test_a_subclass_that_only_fits_otherwise_is_converted_as_its_base():
    assert_exports_rightly(Tuned().fit(AMOUNTS[:200], WAVES[:200]), AMOUNTS[:200])


def test_a_model_that_cannot_answer_new_rows_is_told_so():
    with pytest.raises(onnx_parity.UsageError, match="neither predict nor transform"):
        onnx_parity.export(DBSCAN().fit(AMOUNTS[:50]), AMOUNTS[:50], FILE)
