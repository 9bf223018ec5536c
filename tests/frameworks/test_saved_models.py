"""Saved models: the release that wrote them, what they hold, and whose `predict` answers."""

import json
import pickle
import re
import struct
from pathlib import Path

import catboost as cb
import joblib
import lightgbm as lgb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost as xgb
from editing import found, with_last_node, with_outputs
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import onnx_parity
from onnx_parity.convert.exact import exact_file
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.core.suites.schema import OwnModel
from onnx_parity.engines.environments.install import with_fitting_releases
from onnx_parity.frameworks.boosters import require_known_categories
from onnx_parity.frameworks.boosting import catboost, ubjson, xgboost_releases
from onnx_parity.frameworks.boosting.libraries import ensemble_of
from onnx_parity.frameworks.boosting.xgboost import XGBoost
from onnx_parity.frameworks.sources import load_model, source_of
from onnx_parity.jobs.model_files import examine_entry

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = X[:, 0] * 2 + RNG.normal(size=200)
XGB = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
LGB = {"n_estimators": 4, "n_jobs": 1, "verbose": -1}
CAT = {"iterations": 4, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.45, 0.5, 0.55])}
HERE = xgboost_releases.release_of(xgb.__version__)


def loaded(file, chosen=()):
    return load_model(file, "", Path("scratch"), False, [], chosen)


def refusal(file, chosen=()):
    with pytest.raises(onnx_parity.UsageError) as raised:
        loaded(file, chosen)
    return str(raised.value)


def file_of(model, rows=X):
    return exact_file(source_of(model), rows).model().SerializeToString()


def answers(file, rows=X):
    return onnxruntime.InferenceSession(file).run(None, {"X": rows})


def dump(release, **settings):
    model = xgb.XGBRegressor(**XGB, **settings).fit(X, Y)
    return {**json.loads(model.get_booster().save_raw("json")), "version": list(release)}


def dart(release):
    """XGBoost 3.3 made dart a gbtree with weights, and 3.4 moved those into the model."""
    document = dump(release, booster="dart", rate_drop=0.5)
    old = document["learner"]["gradient_booster"]
    if "gbtree" in old:
        new = document["learner"]["gradient_booster"] = old["gbtree"]
        (new if release < (3, 4) else new["model"])["weight_drop"] = old["weight_drop"]
    return document


def as_of(release, saved):
    """Change the release that UBJSON, or a pickle of it, names."""
    own, other = (b"\x03i%ci%ci%c" % numbers for numbers in (HERE, release))
    assert own in saved
    return saved.replace(own, other)


@pytest.mark.parametrize(
    ("make", "running", "needed"),
    [
        (lambda: dump((1, 7, 6)), "3.2.0", None),
        (lambda: dump((3, 4, 1)), "3.2.0", None),
        (lambda: dump((2, 1, 4), **QUANTILES), "3.2.0", None),
        (lambda: dart((3, 4, 1)), "3.5.0", None),
        (lambda: dart((3, 3, 0)), "3.2.0", "3.3.0"),
        (lambda: dart((3, 5, 0)), "3.3.0", "3.5.0"),
        (lambda: dump((3, 4, 1), **QUANTILES), "3.2.0", "3.4.1"),
        (lambda: dump((3, 2, 0), **QUANTILES), "3.4.1", "3.2.0"),
        (lambda: dump((3, 1, 0)), "3.0.5", "3.1.0"),
        (lambda: dump((4, 0, 0)), "3.2.0", "4.0.0"),
        (lambda: dump((3, 2, 0)), "4.0.0", "3.2.0"),
    ],
)
def test_another_xgboost_is_needed_only_where_releases_differ(make, running, needed):
    other = XGBoost().other_release(json.dumps(make()).encode(), running)
    assert (other and other.requirement.partition("==")[2]) == needed


def test_the_release_is_read_from_every_format(monkeypatch):
    model = make_pipeline(StandardScaler(), xgb.XGBRegressor(**XGB)).fit(X, Y)
    Path("m.json").write_text(json.dumps(dump((4, 0, 0))))
    Path("m.ubj").write_bytes(as_of((4, 0, 0), bytes(model[-1].get_booster().save_raw("ubj"))))
    state = xgb.Booster.__getstate__
    with monkeypatch.context() as newer:
        newer.setattr("sklearn.base.__version__", "1.5.2")
        newer.setattr(
            xgb.Booster,
            "__getstate__",
            lambda own: state(own) | {"handle": as_of((4, 0, 0), state(own)["handle"])},
        )
        joblib.dump(model, "m.joblib", compress=3)
        Path("m.pkl").write_bytes(pickle.dumps(model[-1], protocol=2))
    for file in ("m.json", "m.ubj", "m.joblib", "m.pkl"):
        assert "--with xgboost==4.0.0" in refusal(file, ["xgboost"])
    assert "--with scikit-learn==1.5.2" in refusal("m.joblib")


def test_the_old_binary_format_names_a_release_that_reads_it():
    header = struct.pack("<fIiiiII", 0.5, 3, 0, 1, 0, 1, 7).ljust(136, b"\0")
    names = b"".join(struct.pack("<Q", len(n)) + n for n in (b"binary:logistic", b"gbtree"))
    Path("model.xgb").write_bytes(b"binf" + header + names + bytes(200))
    assert re.search(r"XGBoost 1\.7, .* --with xgboost(-cpu)?==3\.0\.5", refusal("model.xgb"))
    assert "scikit-learn==1.5.2" in with_fitting_releases(["xgboost==2.0.3"], False)


def test_ubjson_is_read_as_json_is():
    booster = xgb.XGBRegressor(**XGB).fit(X, Y).get_booster()
    ours = json.dumps(ubjson.loads(bytes(booster.save_raw("ubj"))), default=np.ndarray.tolist)
    theirs = booster.save_raw("json")
    assert json.loads(ours, parse_float=np.float32) == json.loads(theirs, parse_float=np.float32)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"split_type": [0', '"split_type": [2', "splits of the kind 2"),
        ('"tree_param"', '"leaf_slopes": [], "tree_param"', "trees.leaf_slopes"),
        ('"name": "reg:', '"clip_param": {}, "name": "reg:', "objective.clip_param"),
        ('"name": "gbtree"', '"name": "oblique"', "the booster oblique"),
    ],
)
def test_what_is_unknown_in_xgboost_is_refused(old, new, named):
    Path("m.json").write_text(json.dumps(dump(HERE)).replace(old, new))
    assert named in refusal("m.json", ["xgboost"])


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("decision_type=2", "decision_type=18", "splits of the kind 18"),
        ("shrinkage=", "leaf_slope=1\nshrinkage=", "tree.leaf_slope"),
        ("objective=regression", "objective=regression clip:1", "setting clip:1"),
        ("version=v4", "version=v5", "the format v5"),
    ],
)
def test_what_is_unknown_in_lightgbm_is_refused(old, new, named, monkeypatch):
    model = lgb.LGBMRegressor(**LGB).fit(X, Y)
    text = model.booster_.model_to_string().replace(old, new)
    Path("m.txt").write_text(text)
    monkeypatch.setattr(lgb.Booster, "model_to_string", lambda *_, **__: text)
    joblib.dump(model, "m.joblib")
    assert all(named in m for m in (refusal("m.txt"), refusal("m.joblib")))
    assert named in str(ensemble_of(model).refusal)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"FloatFeature"', '"Oblique"', "splits of the kind Oblique"),
        ('"leaf_values"', '"leaf_slopes": [], "leaf_values"', "oblivious_trees.leaf_slopes"),
        ('"AsIs"', '"AsMean"', "AsMean"),
    ],
)
def test_what_is_unknown_in_catboost_is_refused(old, new, named, monkeypatch):
    model = cb.CatBoostRegressor(**CAT).fit(X, Y)
    model.save_model("m.json", format="json")
    text = Path("m.json").read_text().replace(old, new)
    monkeypatch.setattr(model, "save_model", lambda path, **_: path.write_text(text))
    assert named in str(catboost.CatBoost().ensemble(model).refusal)


def test_a_newer_catboost_is_asked_for():
    cb.CatBoostRegressor(**CAT).fit(X, Y).save_model("m.cbm")
    Path("m.cbm").write_bytes(Path("m.cbm").read_bytes().replace(b"tags/v1", b"tags/v9"))
    assert "--with catboost==9." in refusal("m.cbm")


def test_another_scikit_learn_is_refused_unless_it_is_chosen(monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("sklearn.base.__version__", "1.6.1")
        joblib.dump(Ridge().fit(X, Y), "m.joblib")
    assert "--with scikit-learn==1.6.1" in refusal("m.joblib")
    np.save("rows.npy", X)
    entry = OwnModel(name="m", estimator="m.joblib", data="rows.npy")
    suite = adhoc_suite("check", skip_probes=["*"])
    for upgrade, own in (
        ({"against_installed": True}, {}),
        ({"requirements": ["scikit-learn"]}, {}),
        ({}, {"requirements": ["scikit_learn>=1.7"]}),
    ):
        given = suite.model_copy(update=upgrade), entry.model_copy(update=own)
        assert "saved by scikit-learn 1.6.1" in examine_entry(*given, ".", "repaired").notes[0]


def test_a_model_without_its_categories_takes_them_from_a_frame_and_not_from_a_file():
    rows = pd.DataFrame({"a": X[:, 0], "zip": pd.Categorical(RNG.choice([30, 10, 20], 200))})
    model = xgb.XGBRegressor(enable_categorical=True, **XGB).fit(rows, Y + (rows.zip == 20) * 5)
    document = json.loads(model.get_booster().save_raw("json")) | {"version": [2, 1, 4]}
    del document["learner"]["gradient_booster"]["model"]["cats"]
    Path("m.json").write_text(json.dumps(document))
    old = loaded("m.json")
    for estimator in (source_of(old).model, make_pipeline(old)):
        with pytest.raises(onnx_parity.UsageError, match="does not hold the categories of zip"):
            require_known_categories(estimator)
    assert onnx_parity.export(old, rows, "m.onnx").verdict == "pass"
    [ours] = answers("m.onnx", np.asarray(rows, float))
    np.testing.assert_allclose(ours.ravel(), model.predict(rows), atol=1e-5)


def test_codes_that_an_encoder_makes_need_no_categories():
    rows = pd.DataFrame({"zip": RNG.choice([30, 10, 20], 200)})
    last = xgb.XGBRegressor(enable_categorical=True, feature_types=["c"], **XGB)
    model = make_pipeline(OrdinalEncoder().set_output(transform="pandas"), last)
    require_known_categories(GridSearchCV(model, {}, cv=2).fit(rows, Y))


class Squares:
    def calc_ders_range(self, margins, targets, weights):
        return [(targets[n] - margins[n], -1.0) for n in range(len(targets))]


@pytest.mark.filterwarnings("ignore:Failed to import numba")
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (cb.CatBoostRegressor(loss_function="RMSEWithUncertainty", **CAT), Y),
        (cb.CatBoostRegressor(objective="Poisson", **CAT), np.abs(Y)),
        (cb.CatBoostClassifier(loss_function=Squares(), eval_metric="Logloss", **CAT), (Y > 0) * 1),
    ],
    ids=["uncertainty", "poisson", "custom classifier"],
)
def test_a_catboost_file_answers_as_the_estimator_that_saved_it(model, target):
    model.fit(X, target).save_model("m.cbm")
    expected = getattr(model, "predict_proba", model.predict)(X)
    ours = answers(file_of(loaded("m.cbm")))[-1]
    np.testing.assert_allclose(ours.reshape(expected.shape), expected, rtol=1e-6)


def inverted(model, method):
    """Return the model as one of a subclass whose `method` gives the other class."""

    def own(self, *arguments, **settings):
        return 1 - getattr(parent, method)(self, *arguments, **settings)

    parent = type(model)
    model.__class__ = type("Inverted", (parent,), {method: own})
    return model


def native_xgboost(**settings):
    return xgb.train({"nthread": 1, **settings}, xgb.DMatrix(X, Y > 0), 4)


CLASSIFIERS = {
    "xgboost": lambda: xgb.XGBClassifier(**XGB).fit(X, (Y > 0) * 1),
    "lightgbm": lambda: lgb.LGBMClassifier(**LGB).fit(X, (Y > 0) * 1),
    "catboost": lambda: cb.CatBoostClassifier(**CAT).fit(X, (Y > 0) * 1),
    "native xgboost": lambda: native_xgboost(objective="binary:logistic"),
    "native softmax": lambda: native_xgboost(objective="multi:softmax", num_class=2),
    "native lightgbm": lambda: lgb.LGBMClassifier(**LGB).fit(X, Y > 0).booster_,
    "native catboost": lambda: cb.CatBoost({**CAT, "loss_function": "Logloss"}).fit(X, (Y > 0) * 1),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_the_judge_asks_the_methods_of_a_subclass(name):
    for method in ["predict"] if "native" in name else ["predict", "predict_proba"]:
        model = CLASSIFIERS[name]()
        before = source_of(model).call(method, X)
        assert (source_of(inverted(model, method)).call(method, X) != before).mean() > 0.9


@pytest.mark.parametrize("name", ["xgboost", "native lightgbm", "catboost"])
def test_the_margins_of_a_booster_can_be_stated(name):
    model = CLASSIFIERS[name]()
    file = exact_file(source_of(model), X).model()
    for node in (node for node in file.graph.node if node.op_type == "Sigmoid"):
        node.op_type = "Identity"
    file = with_last_node(
        with_outputs(file, "probabilities"), "probabilities", "Gather", [1], axis=1
    )
    file.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    report = onnx_parity.check(model, X, file, skip_probes=["*"])
    assert "--output probabilities=decision_function" in found(report, "data").message
    onnx_parity.assert_parity(
        model, X, file, outputs={"probabilities": "margins"}, skip_probes=["*"]
    )


def test_lightgbm_rounds_an_array_of_integers_and_no_frame():
    rows = 1_700_000_000 + np.arange(200)[:, None] * 7
    ensemble = ensemble_of(lgb.LGBMRegressor(**LGB).fit(rows, Y))
    np.testing.assert_array_equal(ensemble.features(rows), rows.astype("f"))
    np.testing.assert_array_equal(ensemble.features(pd.DataFrame(rows)), rows)


def test_a_pickle_of_raw_logits_needs_its_own_side_of_xgboost_3_5():
    model = xgb.XGBClassifier(n_estimators=1, objective="binary:logitraw").fit(X, Y.mean() < Y)
    state = bytes(model.get_booster().__getstate__()["handle"])
    assert "binary:logitraw" in XGBoost().other_release(state, "3.5.0").reason
    assert XGBoost().other_release(state, "3.4.1") is None
