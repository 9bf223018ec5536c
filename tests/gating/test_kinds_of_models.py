"""Each kind of model in a registry gets a true verdict from one pattern."""

import contextlib
import gzip
import re
import subprocess
import sys
from pathlib import Path

import joblib
import mlflow
import numpy as np
import onnx
import pytest
from registry import ONLY_THESE, ROWS, ridge, tags, verdict
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from support import run_steps, suite_file

import onnx_parity
from onnx_parity.core.releases import installed
from onnx_parity.core.results.sharing import shared_report
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.core.suites.schema import Logged
from onnx_parity.engines.environments.install import make, settings_for
from onnx_parity.runs.model_releases import choices_for
from onnx_parity.runs.publishing.publish import publish_run

pytestmark = pytest.mark.usefixtures("workers", "client")
PLAIN = {"pip_requirements": [], "serialization_format": "cloudpickle"}
STEP = """
from sklearn.base import BaseEstimator, TransformerMixin
class {0}(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self
    def transform(self, X):
        return X.assign(d={1})
"""
WITH_CODE = """
import sys, mlflow, pandas as pd, features
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
rows = pd.read_csv("../rows.csv")
model = make_pipeline(getattr(features, sys.argv[1])(), Ridge()).fit(rows, rows.a * rows.b)
mlflow.sklearn.save_model(
    model, "saved", code_paths=["features.py"], input_example=rows, pip_requirements=[],
    signature=False, serialization_format="cloudpickle",
)
"""


def champion(name, log, *model, **keys):
    """Log a model in the active run, or else in one of its own."""
    with contextlib.nullcontext() if mlflow.active_run() else mlflow.start_run():
        logged = log(*model, **{"name": "m", "registered_model_name": name, **keys})
    mlflow.MlflowClient().set_registered_model_alias(name, "champion", "1")
    return logged


def champion_from(name, folder):
    client = mlflow.MlflowClient()
    client.create_registered_model(name)
    client.create_model_version(name, str(Path(folder).absolute()))
    client.set_registered_model_alias(name, "champion", "1")


def night(name, suite=ONLY_THESE, keys="trust = true"):
    table = f"[[model]]\nestimator = 'models:/{name}*@champion'\n{keys}"
    report = run_steps(suite_file(suite + table))
    publish_run(report.run.id)
    return report


def about(report, name):
    return [check for check in report.checks if check.case == f"models/{name}"]


def said(report, name):
    return " ".join(check.message for check in about(report, name))


def statuses(report, name):
    return {check.status for check in about(report, name)} - {"skipped", "warn"}


def folder_of(logged):
    place = mlflow.MlflowClient().get_logged_model(logged.model_id).artifact_location
    return Path(place.removeprefix("file://"))


def log_onnx(name, model, **keys):
    keys |= {"pip_requirements": [], "save_as_external_data": False}
    return champion(name, mlflow.onnx.log_model, model, **keys)


def stock(model):
    return to_onnx(model, ROWS.to_numpy("f4")[:1], target_opset=21)


def network(seed=0):
    weights = np.random.default_rng(seed).normal(size=(3, 4)).astype("f4")
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21], producer_name: "pytorch">'
        "net (float[N, 3] x) => (float[N, 4] y) { h = MatMul(x, w)  y = Tanh(h) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def test_a_python_model_is_asked_with_its_artifacts(name):
    import joblib

    class Wrapped(mlflow.pyfunc.PythonModel):
        def __init__(self, centres):
            self.centres = centres

        def load_context(self, context):
            self.inner = joblib.load(context.artifacts["inner"])

        def predict(self, context, model_input, params=None):
            rows = model_input - model_input.mean() if self.centres else model_input
            return np.maximum(self.inner.predict(rows), 0)

    joblib.dump(ridge(), "inner.joblib")
    keys = {"artifacts": {"inner": "inner.joblib"}, "input_example": ROWS, "pip_requirements": []}
    for end, centres in (("-right", False), ("-faulty", True)):
        champion(name + end, mlflow.pyfunc.log_model, python_model=Wrapped(centres), **keys)
    night(name)
    assert [verdict(f"models:/{name}-{end}/1") for end in ("right", "faulty")] == ["pass", "fail"]


def test_models_with_a_module_of_one_name_each_get_their_own(name, monkeypatch):
    steps = {"a": ("Product", "X.a * X.b"), "b": ("Product", "X.a - X.a.mean()")}
    steps["c"] = ("Square", "X.c ** 2")
    for end, step in steps.items():
        Path(end).mkdir()
        Path(end, "features.py").write_text(STEP.format(*step))
        subprocess.run([sys.executable, "-c", WITH_CODE, step[0]], cwd=end, check=True)
        champion_from(f"{name}-{end}", f"{end}/saved")
    Path("installed").mkdir()
    Path("installed/features.py").write_text("raise SystemExit('not the logged module')")
    monkeypatch.setenv("PYTHONPATH", str(Path("installed").absolute()))
    assert "trust" in said(night(f"{name}-a", keys=""), f"{name}-a")
    night(name)
    assert [verdict(f"models:/{name}-{end}/1") for end in steps] == ["pass", "fail", "pass"]


def test_an_onnx_model_is_checked_against_the_model_of_its_run_or_its_tag(name, client):
    for end, file in (("right", stock(ridge())), ("wrong", stock(ridge(30))), ("net", network())):
        with mlflow.start_run():
            mlflow.sklearn.log_model(ridge(), name="source", input_example=ROWS, **PLAIN)
            log_onnx(f"{name}-{end}", file)
    champion(f"source-{name}", mlflow.sklearn.log_model, ridge(), input_example=ROWS, **PLAIN)
    log_onnx(f"{name}-tagged", stock(ridge(30)))
    client.set_model_version_tag(f"{name}-tagged", "1", "parity.source", f"models:/source-{name}/1")
    report = night(name)
    ends = ("right", "wrong", "net", "tagged")
    assert [verdict(f"models:/{name}-{end}/1") for end in ends] == ["pass", "fail", "pass", "fail"]
    shared = shared_report(report)
    for end in ends:
        basis = "checked as a file" if end == "net" else "checked against its source"
        assert basis in said(report, f"{name}-{end}")
        assert basis in said(shared, f"{name}-{end}")
        assert ("parity.checked_as" in tags(f"models:/{name}-{end}/1")) == (end == "net")


def test_an_onnx_model_without_a_source_is_checked_as_a_file(name, command):
    logged, uri = log_onnx(name, network()), f"models:/{name}/1"
    first = night(name, suite="")
    assert (first.verdict, verdict(uri)) == ("pass", "pass")
    compared = {check.stage for check in first.checks if check.has_compared}
    assert compared == {"export", "reserialize", "runtime"}
    assert "without a source model" in command("gate", uri).out
    second = night(name)
    assert {c.replayed_run for c in second.checks if c.stage == "replay"} == {first.run.id}

    drifting = ONLY_THESE + "[target.ort-cpu]\nengine = 'planted:scales_outputs'\n"
    assert {c.stage for c in night(name, drifting).checks if c.fails} >= {"replay"}
    assert night(name).verdict == "pass"
    assert night(name, "reserializers = ['planted:add_500']\n").verdict == "fail"

    onnx.save(network(1), file := folder_of(logged) / "model.onnx")
    for _ in range(2):
        assert [c.kind for c in night(name).checks if c.fails] == ["replaced"]
        assert (verdict(uri), command("gate", uri).code) == ("fail", 1)
    onnx.save(network(), file)
    assert (night(name).verdict, verdict(uri)) == ("pass", "pass")


def test_a_file_of_a_model_outside_mlflow_is_skipped_until_it_is_replaced(name, client, command):
    joblib.dump(ridge(), "m.joblib")
    done = command("export", "m.joblib", "--data", "rows.csv", "-o", "m.onnx", "--register", name)
    client.set_registered_model_alias(name, "champion", 1)
    before = tags(uri := f"models:/{name}/1")
    assert (done.code, {check.status for check in night(name).checks}) == (0, {"skipped"})
    assert (tags(uri), command("gate", uri).code) == (before, 0)

    folder = Path(client.get_model_version_download_uri(name, 1).removeprefix("file://"))
    [file] = folder.rglob("*.onnx")
    onnx_parity.export(ridge(50), ROWS, file)
    assert [check.kind for check in night(name).checks if check.fails] == ["replaced"]
    assert (verdict(uri), command("gate", uri).code) == ("fail", 1)


def test_a_file_that_is_swapped_does_not_get_away_from_its_source(name, command):
    with mlflow.start_run():
        mlflow.sklearn.log_model(ridge(), name="source", input_example=ROWS, **PLAIN)
        logged, uri = log_onnx(name, stock(ridge())), f"models:/{name}/1"
    assert night(name).verdict == "pass"
    onnx.save(network(), folder_of(logged) / "model.onnx")
    assert night(name).verdict == "fail"
    shut = command("gate", uri)
    assert shut.code == 1
    mlflow.MlflowClient().delete_model_version_tag(
        name, "1", re.findall(r"parity.record.\w+", shut.out)[0]
    )
    assert (night(name).verdict, command("gate", uri).code) == ("pass", 0)


def test_a_model_of_another_form_in_its_run_gives_a_file_no_verdict(name):
    with mlflow.start_run():
        mlflow.sklearn.log_model(StandardScaler().fit(ROWS), name="s", input_example=ROWS, **PLAIN)
        log_onnx(name, stock(ridge()))
    assert (night(name).verdict, verdict(f"models:/{name}/1")) == ("incomplete", "incomplete")


def test_a_tag_cannot_name_code_as_a_source(name, client):
    Path("train.py").write_text("open('ran', 'w')")
    log_onnx(name, network())
    client.set_model_version_tag(name, "1", "parity.source", "train.py:model")
    assert "is no MLflow URI" in said(night(name, keys=""), name)
    assert not Path("ran").exists()


def test_a_file_with_zipmap_passes_the_default_suite(name):
    log_onnx(name, stock(LogisticRegression().fit(ROWS.to_numpy(), ROWS.a > 0)))
    assert (night(name, suite="").verdict, verdict(f"models:/{name}/1")) == ("pass", "pass")


@pytest.mark.parametrize("example", [ROWS.iloc[0].to_dict(), ROWS.to_dict("list")])
def test_an_input_example_may_be_a_dictionary(name, example):
    champion(name, mlflow.sklearn.log_model, ridge(), input_example=example, **PLAIN)
    assert night(name).verdict == "pass"


def test_an_invalid_file_without_a_source_fails(name):
    broken = network()
    broken.graph.node[0].input[1] = "absent"
    onnx.save(broken, folder_of(log_onnx(name, network())) / "model.onnx")
    assert (night(name).verdict, verdict(f"models:/{name}/1")) == ("fail", "fail")


def test_a_pass_as_a_file_does_not_replace_a_verdict_against_a_model(name, command):
    champion(f"source-{name}", mlflow.sklearn.log_model, ridge(), input_example=ROWS, **PLAIN)
    log_onnx(name, stock(ridge(1.01)))
    check = ("check", f"models:/source-{name}/1", uri := f"models:/{name}/1")
    assert (night(name).verdict, verdict(uri)) == ("pass", "pass")
    assert (command(*check, "--atol", 1).code, verdict(uri)) == (0, "relaxed")
    assert (night(name).verdict, verdict(uri)) == ("pass", "relaxed")
    assert command(*check).code == 1
    assert (night(name).verdict, verdict(uri)) == ("pass", "fail")


@pytest.mark.filterwarnings("ignore")
def test_rows_come_from_a_tag_or_a_dataset_or_the_model_is_incomplete(name, client):
    Path("log.jsonl.gz").write_bytes(gzip.compress(ROWS[:50].to_json(orient="records").encode()))
    ROWS.rename(columns={"a": "raw"}).to_csv("raw.csv", index=False)
    datasets = {"dataset": ["gone.csv", "raw.csv", "rows.csv"], "unread": ["raw.csv"]}
    for end in ("tag", "bad-tag", "dataset", "unread", "none"):
        with mlflow.start_run():
            for n, file in enumerate(datasets.get(end, ["rows.csv"] * ("tag" in end))):
                mlflow.log_input(
                    mlflow.data.from_pandas(ROWS + n, str(Path(file).absolute()), name=end)
                )
            champion(f"{name}-{end}", mlflow.sklearn.log_model, ridge(), **PLAIN)
    client.set_model_version_tag(f"{name}-tag", "1", "parity.data", "log.jsonl.gz")
    client.set_model_version_tag(f"{name}-bad-tag", "1", "parity.data", "http://127.0.0.1:9/a.csv")
    report = night(name)
    rows = {c.case.partition("-")[2]: c.rows for c in report.checks if c.inputs == "data"}
    assert (report.verdict, rows) == ("incomplete", {"tag": 50, "dataset": 80})
    for end in ("bad-tag", "unread", "none"):
        assert statuses(report, f"{name}-{end}") == {"missing"}
        assert verdict(f"models:/{name}-{end}/1") == "incomplete"
    line = said(report, f"{name}-none").split("`")[-2]
    exec(line.replace("s3://BUCKET/", ""))
    assert night(f"{name}-none").verdict == "pass"


def test_another_flavour_is_skipped_by_its_name_and_keeps_its_tags(name, client, command):
    Path("network").mkdir()
    flavors = {"pytorch": {}, "python_function": {"loader_module": "mlflow.pytorch"}}
    mlflow.models.Model(flavors=flavors).save("network/MLmodel")
    champion_from(f"{name}-torch", "network")
    assert night(name).verdict == "incomplete"
    champion(f"{name}-ridge", mlflow.sklearn.log_model, ridge(), input_example=ROWS, **PLAIN)
    report = night(name)
    [skipped] = about(report, f"{name}-torch")
    assert (report.verdict, skipped.status, "pytorch" in skipped.message) == ("pass", "skipped", 1)
    assert tags(f"models:/{name}-torch/1") == {}
    assert "flavour pytorch" in command("check", f"models:/{name}-torch/1").err


OLD = ["scikit-learn==1.5.2", "numpy==1.26.4", "scipy==1.13.1", "pandas==2.2.3"]
UNDER_OLD = """
import mlflow, pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
rows = pd.read_csv("rows.csv")
for name, model in (("ridge", Ridge()), ("forest", RandomForestRegressor(3, random_state=0))):
    mlflow.sklearn.save_model(
        model.fit(rows, rows.a * rows.b), name, input_example=rows, signature=False,
        pip_requirements=%r, serialization_format="cloudpickle",
    )
"""


def test_a_model_runs_under_the_releases_that_it_was_logged_with(index, name, monkeypatch):
    with monkeypatch.context() as old:
        old.setenv("PYTHONPATH", settings_for(make([*OLD, "pyarrow==17.0.0"]))["PYTHONPATH"])
        listed = [*OLD, "mlflow==2.9.0", "no-such-package-of-a-team==1"]
        subprocess.run([sys.executable, "-c", UNDER_OLD % listed], check=True)
    for kind in ("ridge", "forest"):  # the stock file of a forest is wrong on missing values
        champion_from(f"{name}-{kind}", kind)
    report = night(name)
    assert [verdict(f"models:/{name}-{kind}/1") for kind in ("ridge", "forest")] == ["pass", "fail"]
    for releases in (check.releases for check in report.checks if check.releases):
        assert {f"{package}=={release}" for package, release in releases.items()} >= set(OLD)
    assert "ran with scikit-learn 1.5.2, numpy 1.26.4" in said(report, f"{name}-ridge")

    Path("ridge/requirements.txt").write_text("numpy==0.0.7")
    report = night(f"{name}-ridge")
    assert (report.verdict, "`requirements = " in said(report, f"{name}-ridge")) == (
        "incomplete",
        1,
    )


@pytest.mark.parametrize(
    ("suite", "keys", "first"),
    [
        ("", "", ["scikit-learn==1.5.2", "pandas==2.2.3"]),
        ("", "trust = true", ["scikit-learn==1.5.2", "pandas==2.2.3", "humanize==4.0.0"]),
        ("", "requirements = ['pandas==2.3.3']", ["scikit-learn==1.5.2", "pandas==2.3.3"]),
        ("requirements = ['scikit-learn']\n", "", ["scikit-learn", "pandas==2.2.3"]),
    ],
)
def test_other_packages_need_trust_and_the_suite_comes_first(suite, keys, first):
    listed = ["scikit-learn==1.5.2", "pandas==2.2.3", "humanize==4.0.0", "mlflow==2.9", "onnx==1.2"]
    found = load_suite(suite_file(f"{suite}[[model]]\nname = 'm'\nestimator = 'm'\n{keys}"))
    found = found.model_copy(update={"logged": {"models/m": Logged(requirements=listed)}})
    assert choices_for(found.models[0], found)[0] == first


def test_a_model_of_a_release_that_is_too_old_is_incomplete(name):
    keys = PLAIN | {"pip_requirements": ["scikit-learn==1.3.2"], "input_example": ROWS}
    champion(name, mlflow.sklearn.log_model, ridge(), **keys)
    assert "does not run on scikit-learn 1.3.2" in said(night(name), name)
    assert verdict(f"models:/{name}/1") == "incomplete"


def test_a_model_of_the_installed_releases_needs_no_environment(name, home):
    pins = [f"{package}=={pin}" for package, pin in installed(["scikit-learn", "numpy"]).items()]
    keys = PLAIN | {"pip_requirements": [*pins, "pandas>=1"], "input_example": ROWS}
    file = folder_of(champion(name, mlflow.sklearn.log_model, ridge(), **keys)) / "requirements.txt"
    file.write_text(f"--index-url http://127.0.0.1:9\n{file.read_text()}\nscipy @ file:///a.whl")
    assert (night(name).verdict, (home / "environments").exists()) == ("pass", False)
