"""`export --portable`, from a fitted model or a file, and its files on other engines."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from support import cli
from xgboost import XGBRegressor

from onnx_parity import export
from onnx_parity.convert import stock as conversion

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(150, 4)).astype("f")
GAPS = np.where(RNG.random(ROWS.shape) < 0.1, np.float32("nan"), ROWS)
VALUES, CLASSES = ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2], ROWS[:, :3].argmax(axis=1)


def domains(path):
    return {node.domain for node in onnx.load(path).graph.node}


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (RandomForestClassifier(5, random_state=0), CLASSES),
        (HistGradientBoostingRegressor(max_iter=5), VALUES),
        (XGBRegressor(n_estimators=5, n_jobs=1), VALUES),
        (LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1), CLASSES),
        (make_pipeline(SimpleImputer(), StandardScaler(), SVR()), VALUES),
        (make_pipeline(SimpleImputer(), SVC()), CLASSES),
    ],
    ids=["forest", "boosting", "xgboost", "lightgbm", "svr", "svc"],
)
def test_portable_files_run_on_other_engines(estimator, target):
    engines = ["openvino", "tract"]
    report = export(estimator.fit(GAPS, target), GAPS, "m.onnx", portable=True, targets=engines)
    assert report.verdict == "pass", [c.message for c in report.checks if c.status != "pass"]
    assert domains("m.onnx") == {""}
    passed = {(c.target, c.inputs) for c in report.checks if c.status == "pass"}
    assert passed >= {(name, inputs) for name in engines for inputs in ("data", "missing-values")}


def saved(estimator, target, options=None):
    model = conversion.export(estimator.fit(ROWS, target), ROWS, "m", options or {})
    onnx.save(model, "stock.onnx")


def test_an_existing_file_needs_no_data():
    saved(RandomForestClassifier(3), CLASSES, {"zipmap": False})
    outcome = cli("export", "stock.onnx", "-o", "m.onnx", "--portable", "--target", "openvino")
    assert (outcome.code, domains("m.onnx")) == (0, {""}), outcome.out


def test_the_report_says_what_stays_on_the_cpu():
    saved(SVC(), np.array(["a", "b", "c"])[CLASSES], {"zipmap": False})
    np.save("rows.npy", ROWS)
    outcome = cli("export", "stock.onnx", "-o", "m.onnx", "--portable", "--data", "rows.npy")
    assert outcome.code == 0
    assert "Text stays on the CPU" in outcome.out


def test_a_target_that_cannot_run_the_file_keeps_it_from_being_written():
    saved(RandomForestClassifier(3), CLASSES, {"zipmap": True})
    outcome = cli("export", "stock.onnx", "-o", "m.onnx", "--portable", "--target", "tract")
    assert (outcome.code, Path("m.onnx").exists()) == (3, False)
    assert "Maps stay on the CPU (ZipMap)" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["stock.onnx"], "Add --portable"),
        (["stock.onnx", "--portable", "--log"], "--log is for a fitted model"),
        (["absent.onnx", "--portable"], "Cannot read absent.onnx"),
        (["model.joblib", "--portable"], "--data is required"),
    ],
)
def test_bad_usage(arguments, text):
    saved(SVR(), VALUES)
    outcome = cli("export", *arguments, "-o", "m.onnx")
    assert (outcome.code, Path("m.onnx").exists()) == (2, False)
    assert text in outcome.err


@pytest.mark.parametrize(("offset", "element"), [(0, np.float32), (1e7, np.float64)])
def test_float32_is_used_where_it_is_enough(offset, element):
    rows = ROWS.astype(float) + offset
    report = export(LinearRegression().fit(rows, VALUES), rows, "m.onnx", portable=True)
    [result] = onnxruntime.InferenceSession("m.onnx").run(None, {"X": rows})
    assert (report.verdict, result.dtype) == ("pass", element)
