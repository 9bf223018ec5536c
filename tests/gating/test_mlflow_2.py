"""A real MLflow 2 server, which has no logged models."""

import subprocess
import sys

import mlflow
import numpy as np
import pytest
import services
from registry import ONLY_THESE, ROWS, forest, register, verdict, write_rows
from support import cli, mlflow_runs, parents, run_steps, suite_file
from uv import find_uv_bin

from onnx_parity.runs.publishing.publish import publish_run

RELEASES = ["mlflow==2.22.5", "sqlalchemy<2.1"]  # it does not import beside SQLAlchemy 2.1


@pytest.fixture
def server(index, tmp_path, monkeypatch):
    environment = tmp_path / "environment"
    for words in (
        ["venv", "--python", sys.executable, environment],
        ["pip", "install", "--python", environment, *RELEASES],
    ):
        subprocess.run([find_uv_bin(), "--quiet", *words], check=True)
    with services.older_mlflow_server(tmp_path / "server", environment) as started:
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", uri := started.client_settings["MLFLOW_TRACKING_URI"]
        )
        mlflow.set_tracking_uri(uri)
        yield started


def test_publishing_registering_and_the_gate_work(server):
    write_rows()
    good = register("good", model := forest(), pyfunc_predict_fn="predict_proba")
    bad = register("bad", forest(1))
    done = cli("export", good, "--data", "rows.csv", "-o", "m.onnx", "--register", "own", "--trust")
    assert done.code == 0, done.out + done.err
    served = mlflow.pyfunc.load_model("models:/own/1")
    np.testing.assert_allclose(served.predict(ROWS), model.predict_proba(ROWS), atol=1e-6)

    mlflow.MlflowClient().set_registered_model_alias("own", "champion", "1")
    table = "[[model]]\nestimator = 'models:/{bad,own}*@champion'\ntrust = true\ndata = 'rows.csv'"
    report = run_steps(suite_file(ONLY_THESE + table))
    for _ in range(2):
        publish_run(report.run.id)
    assert [verdict(uri) for uri in (good, "models:/own/1", bad)] == ["pass", "pass", "fail"]
    assert [cli("gate", uri).code for uri in ("models:/own@champion", bad)] == [0, 1]
    [night] = (run for run in parents(mlflow_runs()) if run.data.tags["suite"] == "suite")
    assert night.data.tags["verdict"] == "fail"
    assert mlflow.onnx.load_model(f"runs:/{night.info.run_id}/models-bad").graph.node

    assert "as artifacts (it has no logged models). Its registry can be" in cli("doctor").out
    artifacts = server.folder / "mlartifacts"
    artifacts.rename(server.folder / "moved")
    artifacts.touch()
    doctor = cli("doctor")
    assert (doctor.code, "Publishing cannot store an artifact" in doctor.out) == (1, True)
