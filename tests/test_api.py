"""`check`, `compare` and `assert_parity` from Python."""

import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import real_faults
import scipy.sparse
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType
from sklearn import (
    cluster,
    compose,
    datasets,
    decomposition,
    ensemble,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import onnx_parity
from onnx_parity.convert.stock import export
from onnx_parity.graph.reading import repack

WINE, KIND = (part.astype("f") for part in datasets.load_wine(return_X_y=True))
KIND = KIND.astype(int)
PATIENTS, SCORE = datasets.load_diabetes(return_X_y=True, scaled=False)
PATIENTS = PATIENTS.astype("f")
LOGISTIC = linear_model.LogisticRegression(max_iter=40).fit(WINE, KIND)


def causes(report, status):
    return {check.cause for check in report.checks if check.status == status}


def data_check(report):
    return next(check for check in report.checks if check.inputs == "data")


@pytest.mark.parametrize(("fault", "status", "cause", "seen_on"), real_faults.FAULTS)
def test_a_real_fault_in_a_given_file(fault, status, cause, seen_on):
    estimator, rows, options = fault(real_faults.World(3))
    report = onnx_parity.check(estimator, rows, model=export(estimator, rows, "test", options))
    found = next(check for check in report.checks if check.inputs == seen_on)
    assert (found.status, found.cause) == (status, cause)
    assert report.verdict == ("fail" if status == "fail" else "pass")


def test_an_expectation_lends_its_advice_and_excuses_nothing():
    forest = ensemble.RandomForestRegressor(5, random_state=0).fit(PATIENTS, SCORE)
    with pytest.raises(AssertionError) as raised:
        onnx_parity.assert_parity(forest, PATIENTS)
    for text in (
        "missing-values",
        "442 real rows agree",
        "Impute before",
        "issues/1253",
        "skip the probe",
    ):
        assert text in str(raised.value)
    onnx_parity.assert_parity(forest, PATIENTS, skip_probes=["missing-values"])


def regressors(scale):
    target = SCORE * scale
    mlp = neural_network.MLPRegressor(hidden_layer_sizes=(8,), max_iter=30, random_state=0)
    mlp.fit(PATIENTS, SCORE)
    mlp.coefs_[-1] *= scale
    mlp.intercepts_[-1] *= scale
    yield mlp
    for estimator in (
        linear_model.LinearRegression(),
        linear_model.Ridge(),
        linear_model.Lasso(alpha=0.1 * scale),
        linear_model.OrthogonalMatchingPursuit(n_nonzero_coefs=4),
        make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(4), linear_model.Ridge()),
        ensemble.AdaBoostRegressor(linear_model.Ridge(), n_estimators=1),
        ensemble.VotingRegressor([("a", linear_model.Ridge()), ("b", linear_model.Lars())]),
        svm.SVR(C=100 * scale, epsilon=0.1 * scale, tol=1e-3 * scale),
        neighbors.KNeighborsRegressor(),
    ):
        yield estimator.fit(PATIENTS, target)


def weights_of(model):
    """Yield, last first, a function that scales each array of weights."""
    for tensor in reversed(model.graph.initializer):
        if tensor.data_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
            values = onnx.numpy_helper.to_array(tensor).copy()
            yield lambda factor, t=tensor, v=values: repack(t, v * np.float32(factor))
    for attribute in (a for node in reversed(model.graph.node) for a in node.attribute):
        if attribute.name == "coefficients":
            values = np.array(attribute.floats)
            yield lambda factor, a=attribute, v=values: a.floats.__setitem__(
                slice(None), v * factor
            )


def change_a_weight(model, rows):
    """Scale one array of weights just enough to move the output by 0.1% of its size."""
    import onnxruntime

    def output():
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": rows})[-1]

    before = output()
    for scale in weights_of(model):
        for step in 1e-4 * 1.3 ** np.arange(25):
            scale(1 + step)
            if 1e-3 <= np.abs(output() - before).max() / np.abs(before).max() < 2e-3:
                return model
        scale(1)
    raise AssertionError(f"no weight of {model.graph.name} moves the output so little")


@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e6])
def test_correct_exports_never_fail_and_a_tenth_of_a_percent_does(scale):
    for estimator in regressors(scale):
        model = to_onnx(estimator, PATIENTS[:1])
        assert onnx_parity.check(estimator, PATIENTS, model).verdict == "pass", estimator
        changed = onnx_parity.check(estimator, PATIENTS, change_a_weight(model, PATIENTS))
        assert data_check(changed).status == "fail", estimator


@pytest.mark.parametrize(
    ("estimator", "keys", "methods"),
    [
        (LOGISTIC, {}, "predict predict_proba"),
        (
            LOGISTIC,
            {"options": {"zipmap": "columns"}},
            "predict|" + "|".join(f"predict_proba[:, {n}]" for n in range(3)),
        ),
        (
            LOGISTIC,
            {"options": {"zipmap": False, "output_class_labels": True}},
            "predict predict_proba classes_",
        ),
        (svm.SVC(), {"options": {"zipmap": False}}, "predict decision_function"),
        (cluster.KMeans(3, random_state=0), {}, "predict transform"),
        (
            ensemble.RandomForestClassifier(2, random_state=0),
            {
                "options": {"zipmap": False, "decision_leaf": True},
                "final_types": [
                    ("a", Int64TensorType([None])),
                    ("b", FloatTensorType([None, 3])),
                    ("c", Int64TensorType([None, 2])),
                ],
            },
            "predict predict_proba apply",
        ),
    ],
)
def test_outputs_are_recognised_whatever_the_options(estimator, keys, methods):
    fitted = clone(estimator).fit(WINE, KIND)
    report = onnx_parity.check(
        fitted, WINE, to_onnx(fitted, WINE[:1], **keys), skip_probes="missing*"
    )
    assert [
        part.split(" stands for ")[1] for part in re.split(r", (?!\d)", report.notes[0][:-1])
    ] == methods.split("|" if "|" in methods else " ")
    assert report.verdict == "pass"
    # The stock KMeans expands the square in float32, which loses digits close to a centre.
    rounding = {("fitted-tables", "precision")} if "transform" in methods else set()
    assert {(c.inputs, c.cause) for c in report.checks if c.status == "warn"} <= rounding


def test_probabilities_alone_pass_and_swapped_classes_fail():
    model = to_onnx(LOGISTIC, WINE[:1], options={"zipmap": False})
    del model.graph.output[0]
    assert onnx_parity.check(LOGISTIC, WINE, model, strict=True).verdict == "pass"
    other = clone(LOGISTIC).fit(WINE, 2 - KIND)
    assert causes(onnx_parity.check(other, WINE, model), "fail") == {"wrong"}


def test_renamed_and_dropped_columns_of_a_frame():
    frame = pd.DataFrame(
        {
            "1st dose": WINE[:, 0].astype("d"),
            "a b": KIND,
            "a_b": WINE[:, 1] > 2,
            "shop": np.array(["x", "y"])[KIND % 2],
        }
    ).assign(when=pd.Timestamp("2020-01-01"))
    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), ["1st dose", "a_b"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["a b"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["shop"]),
    )
    fitted = make_pipeline(columns, linear_model.LogisticRegression()).fit(frame, KIND == 1)
    report = onnx_parity.check(fitted, frame[frame.columns[::-1]].assign(target=KIND))
    assert report.verdict == "pass", report.checks
    assert {"known-categories", "unseen-categories", "zeros"} <= {c.inputs for c in report.checks}


@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, scipy.sparse.csr_matrix, pd.DataFrame, np.float64]
)
@pytest.mark.parametrize(
    "estimator",
    [naive_bayes.MultinomialNB(), make_pipeline(preprocessing.MaxAbsScaler(), svm.LinearSVC())],
)
def test_any_container_of_rows(form, estimator):
    report = onnx_parity.check(estimator.fit(WINE, KIND), form(WINE))
    assert (report.verdict, data_check(report).rows) == ("pass", len(WINE))


def test_every_batch_of_many_rows_is_checked():
    rows = np.tile(WINE, (150, 1))
    rows[-1, 0] = np.nan
    tree = ensemble.RandomForestRegressor(3, random_state=0).fit(WINE, WINE[:, 0])
    report = onnx_parity.check(tree, rows, skip_probes=["*"])
    assert (report.verdict, data_check(report).rows, data_check(report).differing_rows) == (
        "fail",
        len(rows),
        1,
    )
    assert "start from the first 10,000" in report.notes[-1]


def test_a_missing_locale_is_named_with_its_fix():
    texts = np.array(["red wine", "white wine"], dtype=object)
    fitted = TfidfVectorizer().fit(texts)
    model = export(fitted, texts, "test", {"locale": "xx_XX.UTF-8"})
    [check] = onnx_parity.check(fitted, list(texts), model).checks
    assert check.status == "error"
    assert "locale='C.UTF-8'" in check.message


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((linear_model.Ridge(), WINE), "not fitted"),
        (("model.pkl", WINE), "not a fitted scikit-learn estimator"),
        ((LOGISTIC, WINE[:0]), "no rows"),
        ((LOGISTIC, WINE[:, :3]), "refuses the rows"),
        ((LOGISTIC, WINE, b"junk"), "not an ONNX model"),
        ((LOGISTIC, WINE, "absent.onnx"), "No such file"),
        (
            (LOGISTIC, WINE, to_onnx(clone(LOGISTIC).fit(WINE[:, :2], KIND), WINE[:1, :2])),
            "takes 2 columns",
        ),
        ((LOGISTIC, WINE, to_onnx(LOGISTIC, WINE[:1].astype(int))), "cannot hold"),
    ],
)
def test_bad_input(arguments, text):
    with pytest.raises(onnx_parity.UsageError, match=text):
        onnx_parity.check(*arguments)


def test_an_estimator_that_cannot_be_pickled():
    fitted = clone(LOGISTIC).fit(WINE, KIND)
    fitted.lock = threading.Lock()
    assert onnx_parity.check(fitted, WINE).verdict == "pass"


def test_a_report_is_json_and_a_table():
    model = to_onnx(preprocessing.StandardScaler().fit(WINE), WINE[:1])
    Path("<script>.onnx").write_bytes(model.SerializeToString())
    report = onnx_parity.compare("<script>.onnx", model)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["verdict"] == "pass"
    assert "<td>models/&lt;script&gt;</td>" in report._repr_html_()


def test_a_plain_script_is_quiet_and_leaves_nothing():
    Path("script.py").write_text("""
import sys
import onnx_parity
assert not {"numpy", "onnx"} & set(sys.modules)
import numpy as np
from onnx_parity.catalogue.custom import from_operators as custom
from skl2onnx import update_registered_converter

class Mine(custom.Winsorizer):
    pass

update_registered_converter(Mine, "Mine", custom.shape, custom.converter)
rows = np.random.default_rng(0).normal(size=(50, 3))
print(onnx_parity.check(Mine().fit(rows), rows).verdict, {"prefect", "mlflow"} & set(sys.modules))
""")
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.stderr) == ("pass set()\n", "")
    assert [path.name for path in Path().iterdir()] == ["script.py"]


def test_a_renamed_extra_output_can_fail():
    fitted = mixture.GaussianMixture(2, random_state=0).fit(WINE[:, :3])
    for operator, verdict in (("Identity", "pass"), ("Neg", "fail")):
        model = to_onnx(fitted, WINE[:1, :3], options={"score_samples": True})
        model.graph.node.add(op_type=operator, input=["score_samples"], output=["likelihood"])
        model.graph.output[-1].name = "likelihood"
        assert onnx_parity.check(fitted, WINE[:, :3], model).verdict == verdict


@pytest.mark.parametrize(
    ("keys", "outputs"),
    [
        ({"initial_types": [("X", FloatTensorType([1, 13]))]}, {}),
        ({"X": WINE[:1], "options": {"nocl": True, "zipmap": False}}, {"label": "indices"}),
    ],
)
def test_a_fixed_batch_and_class_indices(keys, outputs):
    fitted = clone(LOGISTIC).fit(WINE, np.array(["b", "c", "a"])[KIND])
    model = to_onnx(fitted, **keys)
    assert onnx_parity.check(fitted, WINE, model, outputs=outputs).verdict == "pass"
    assert (
        onnx_parity.check(
            clone(fitted).fit(WINE, np.array(["a", "b", "c"])[KIND]), WINE, model, outputs=outputs
        ).verdict
        == "fail"
    )


def test_a_large_offset_does_not_hide_the_signal():
    rows = np.random.default_rng(0).normal(size=(200, 2)).astype("f")
    fitted = linear_model.LinearRegression().fit(rows, 1e5 + rows @ [5.0, 2.0])
    model = to_onnx(fitted, rows[:1])
    assert onnx_parity.check(fitted, rows, model).verdict == "pass"
    next(weights_of(model))(1.05)
    assert data_check(onnx_parity.check(fitted, rows, model)).cause == "wrong"
