"""Planted faults through the whole command, on real servers: the status and the exit code."""

import os
from pathlib import Path

import mlflow
import pytest
from outage import DOWN
from support import cli, mlflow_runs, parents, run, suite_file

from onnx_parity.core.storage.backends import open_backend

pytestmark = [pytest.mark.e2e, pytest.mark.usefixtures("servers")]


def planted(case, reserializers=("json",)):
    return suite_file(f"""
        catalogues = ["planted:cases"]
        cases = ["planted/healthy", "planted/{case}"]
        reserializers = {list(reserializers)}
        probes = []
        timeout = 10
    """)


def test_each_planted_fault_has_its_status_and_the_run_exits_1():
    faults = ["planted:rename_output", "planted:round_floats"]
    outcome = run(planted("{crash,hang}-in-conversion", faults))
    assert (outcome.code, outcome.report["verdict"]) == (1, "fail")
    assert {c["id"]: c["status"] for c in outcome.checks("fail", "error")} == {
        "planted/healthy:reserialize:planted:rename_output:signature": "fail",
        "planted/healthy:reserialize:planted:round_floats:data": "fail",
        "planted/crash-in-conversion:export:ort-cpu:model": "error",
        "planted/hang-in-conversion:export:ort-cpu:model": "error",
    }
    assert len(outcome.checks("pass")) >= 3
    assert outcome.out.startswith("Fail: 4 failures.")


def test_a_changed_weight_fails_is_logged_and_can_be_accepted():
    suite = planted("changed-weight")
    outcome = run(suite)
    [check] = outcome.checks("fail", "error")
    assert (outcome.code, check["id"]) == (1, "planted/changed-weight:export:ort-cpu:data")
    [parent] = parents(mlflow_runs())
    assert (parent.info.status, parent.data.tags["verdict"]) == ("FAILED", "fail")
    model = mlflow.onnx.load_model(f"runs:/{parent.info.run_id}/planted-changed-weight")
    assert model.graph.name == "planted/changed-weight"

    reason = 'The "converter" scales\na weight.'
    assert cli("accept", "--reason", reason).code == 0
    written = Path("suite.expectations.toml").read_text()
    assert "no failure left" in cli("accept", "--reason", reason).out
    assert Path("suite.expectations.toml").read_text() == written
    outcome = run(suite)
    assert (outcome.code, [c["id"] for c in outcome.checks("known")]) == (0, [check["id"]])


def test_strict_makes_warnings_fail():
    outcome = run("-k", "HistGradientBoosting", "--target", "ort-cpu", "--strict")
    assert outcome.code == 1
    assert [(c["inputs"], c["cause"]) for c in outcome.checks("fail")] == [
        ("boundaries", "boundary")
    ]


@pytest.mark.slow
def test_mlflow_down_is_incomplete_and_can_be_published_later(monkeypatch, home):
    with monkeypatch.context() as down:
        down.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@{DOWN}")
        outcome = run("-k", "StandardScaler")
    assert (outcome.code, outcome.report["verdict"]) == (3, "incomplete")
    run_id = outcome.report["run"]["id"]
    assert f"onnx-parity publish {run_id}" in outcome.out
    logs = "".join(path.read_text() for path in (home / "logs").iterdir())
    assert "hunter2" not in outcome.out + outcome.err + logs

    def state():
        assert cli("publish", run_id).code == 0
        runs = mlflow_runs()
        [parent] = parents(runs)
        table = mlflow.artifacts.load_dict(f"{parent.info.artifact_uri}/results.json")
        models = mlflow.search_logged_models([parent.info.experiment_id])
        return len(runs), parent.info.status, len(table["data"]), len(models)

    assert state() == state() == (2, "FINISHED", len(outcome.report["checks"]), 1)


def test_prefect_down_is_incomplete(monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", f"http://{DOWN}/api")
    outcome = run("-k", "StandardScaler")
    assert (outcome.code, outcome.report["verdict"]) == (3, "incomplete")
    assert "Check PREFECT_API_URL" in outcome.err


def test_smoke_passes_with_the_store_and_the_artifacts_on_s3(s3, home):
    outcome = run()
    assert outcome.code == 0
    assert len(open_backend(s3).children("bundles")) == len(outcome.report["cases"])
    [parent] = parents(mlflow_runs())
    assert parent.info.artifact_uri.startswith(f"{s3}/mlflow/")
    models = mlflow.search_logged_models([parent.info.experiment_id], output_format="list")
    assert len(models) == 3
    for model in models:
        assert model.artifact_location.startswith(f"{s3}/mlflow/")
        assert mlflow.onnx.load_model(model.model_uri).graph.name == model.tags["case"]
    assert not (home / "store").exists()
    kept = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in kept
