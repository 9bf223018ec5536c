"""Models of trees that users' code calls give their library's own bits."""

import numpy as np
import onnx
import onnxruntime
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from small_graphs import computed, model_of
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

import onnx_parity
from onnx_parity.convert.dispatch import ask
from onnx_parity.convert.frame import Conversion, Frame
from onnx_parity.convert.table import converter_of
from onnx_parity.frameworks.boosters import Boosting
from onnx_parity.graph.values import Accuracy, Value
from onnx_parity.inputs.graph_structure import structure_of
from onnx_parity.transforms.lowering.model import lowered

RNG = np.random.default_rng(0)
X, FRESH = RNG.normal(size=(200, 4)), RNG.normal(size=(3000, 4))
NUMBER = np.exp(X[:, 0] + X[:, 1] * X[:, 2] / 2)
TARGETS = {
    "number": NUMBER,
    "pair": np.c_[NUMBER, X[:, 3]],
    "two": (NUMBER + X[:, 3] > 1).astype(int),
    "three": np.digitize(NUMBER + X[:, 3], [0.5, 2]),
}
XGB = {"n_estimators": 70, "max_depth": 3, "n_jobs": 1}
LGBM = {"n_estimators": 70, "num_leaves": 6, "n_jobs": 1, "verbose": -1}
CAT = {"iterations": 70, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
BAGGED = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
EXACT, NEAR, ROUNDED = Accuracy
# The accuracy is that of the probabilities, if there are any.
MODELS = [
    (DecisionTreeClassifier(max_depth=3), "three", EXACT),
    (ensemble.RandomForestClassifier(70, min_samples_leaf=3), "two", EXACT),
    (ensemble.ExtraTreesRegressor(10), "pair", EXACT),
    (ensemble.GradientBoostingRegressor(n_estimators=20), "number", EXACT),
    (
        ensemble.GradientBoostingRegressor(n_estimators=9, init=DecisionTreeRegressor(max_depth=2)),
        "number",
        EXACT,
    ),
    (ensemble.GradientBoostingClassifier(n_estimators=25), "three", NEAR),
    (ensemble.GradientBoostingClassifier(n_estimators=9, loss="exponential"), "two", NEAR),
    (ensemble.HistGradientBoostingRegressor(max_iter=20), "number", EXACT),
    (ensemble.HistGradientBoostingClassifier(max_iter=20), "two", NEAR),
    (ensemble.IsolationForest(n_estimators=10), "number", NEAR),
    (XGBRegressor(**XGB), "pair", EXACT),
    (XGBRegressor(**XGB, objective="count:poisson"), "number", EXACT),
    (XGBRegressor(**XGB | {"n_estimators": 9}, booster="dart", rate_drop=0.3), "number", ROUNDED),
    (XGBClassifier(**XGB), "two", EXACT),
    (XGBClassifier(**XGB), "three", EXACT),
    (XGBClassifier(**XGB, objective="multi:softmax"), "three", ROUNDED),
    (XGBRFClassifier(**XGB), "three", EXACT),
    (LGBMRegressor(**LGBM), "number", EXACT),
    (LGBMRegressor(**LGBM, **BAGGED), "number", EXACT),
    (LGBMClassifier(**LGBM), "two", NEAR),
    (LGBMClassifier(**LGBM), "three", NEAR),
    (CatBoostRegressor(**CAT), "number", EXACT),
    (CatBoostRegressor(**CAT, grow_policy="Depthwise"), "number", EXACT),
    (CatBoostRegressor(**CAT, loss_function="MultiRMSE"), "pair", EXACT),
    (CatBoostClassifier(**CAT), "two", NEAR),
    (CatBoostClassifier(**CAT), "three", NEAR),
]


def converter(model, method, needs_last_bits=True):
    own = Boosting.of(model).model if Boosting.recognises(model) else model

    def convert(x):
        conversion = Conversion(converter_of, False, False, needs_last_bits=needs_last_bits)
        rows = Value(x.graph, x.name, x.dtype, X.shape[1])
        found = ask(own, Frame([rows], X[:1], conversion), method)
        convert.accuracy = found.accuracy
        return [found]

    return convert


@pytest.mark.parametrize(("model", "target", "accuracy"), MODELS, ids=lambda v: str(v)[:22])
def test_answers_have_the_bits_of_the_library(model, target, accuracy):
    model.fit(X, TARGETS[target])
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    convert, expected = converter(model, method), getattr(model, method)(FRESH)
    [found] = computed(convert, FRESH)
    assert (convert.accuracy, found.dtype) == (accuracy, expected.dtype)
    error = {EXACT: 0, NEAR: 1e-15, ROUNDED: 1e-5}[accuracy]
    np.testing.assert_allclose(found.reshape(expected.shape), expected, rtol=error, atol=error)
    assert computed(convert, FRESH[:0])[0].shape == (0, found.shape[1])
    if method != "predict":
        [labels] = computed(converter(model, "predict"), FRESH)
        np.testing.assert_array_equal(labels.ravel(), model.predict(FRESH).ravel())


@pytest.fixture(scope="module")
def forest():
    return ensemble.RandomForestClassifier(10, random_state=0).fit(X, TARGETS["three"])


def test_a_share_of_votes_on_a_threshold_flips_only_without_the_last_bits(forest):
    expected = forest.predict_proba(FRESH) > 0.3
    for needs_last_bits in (False, True):
        [found] = computed(converter(forest, "predict_proba", needs_last_bits), FRESH)
        assert np.array_equal(found.astype(float) > 0.3, expected) == needs_last_bits


@pytest.mark.parametrize("rewritten", [lambda file: file, lowered], ids=["plain", "lowered"])
def test_the_judge_reads_the_leaves_from_their_table(forest, rewritten):
    file = rewritten(model_of(converter(forest, "predict_proba"), X))
    [found] = onnxruntime.InferenceSession(file.SerializeToString()).run(None, {"in0": FRESH})
    np.testing.assert_array_equal(found, forest.predict_proba(FRESH))
    trees = [own.tree for own in structure_of(file, lambda _: np.asarray, X).splits if own.tree]
    for tree, fitted in zip(trees, forest.estimators_, strict=True):
        leaves = fitted.tree_.value[fitted.tree_.children_left < 0, 0]
        assert sorted(tree.values[~tree.inner].tolist()) == sorted(leaves.tolist())


def test_the_judge_passes_such_a_file_and_finds_one_wrong_leaf(tmp_path):
    model = ensemble.GradientBoostingRegressor(n_estimators=70, random_state=0).fit(X, NUMBER)
    file = model_of(converter(model, "predict"), X)
    file.graph.input[0].type.tensor_type.shape.dim[1].dim_value = X.shape[1]
    file = onnx.shape_inference.infer_shapes(file)
    onnx.save(file, path := tmp_path / "model.onnx")
    report = onnx_parity.check(model, X[:3], path)
    assert report.verdict == "pass", report

    table = max(file.graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    values = onnx.numpy_helper.to_array(table).copy()
    values[100] += 1
    table.CopyFrom(onnx.numpy_helper.from_array(values, table.name))
    onnx.save(file, path)
    assert onnx_parity.check(model, X[:3], path).verdict == "fail"
