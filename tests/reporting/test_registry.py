"""MLflow's registry as a gate, on a real server with its artifacts in S3."""

import hashlib
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pytest
import services
from playwright.sync_api import expect
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import PATIENT, ROOT, cli, mlflow_runs, run_steps, suite_file

from onnx_parity.catalogue.customers import customers, target_of
from onnx_parity.inputs import registered
from onnx_parity.runs.publishing.publish import publish_run

pytestmark = pytest.mark.usefixtures("workers")
NUMBERS = np.random.default_rng(0).normal(size=(60, 3)).astype("f")
SIDES = NUMBERS[:, 0] + NUMBERS[:, 1] ** 2 > 1
CHAMPIONS = "targets = []\nreserializers = []\n[[model]]\nestimator = 'models:/%s@champion'"


@pytest.fixture(scope="module")
def server(s3_server, tmp_path_factory):
    folder, [port] = tmp_path_factory.mktemp("registry"), services.free_ports(1)
    database, s3 = f"sqlite:///{folder}/mlflow.db", s3_server.client_settings
    flags = ["--allowed-hosts", f"mlflow.test:{port},127.0.0.1:{port}"]
    flags += ["--cors-allowed-origins", f"http://mlflow.test:{port}"]
    with services.mlflow_server(folder, port, database, "parity", s3, *flags) as started:
        yield started.client_settings["MLFLOW_TRACKING_URI"]


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    mlflow.set_tracking_uri(server)
    return mlflow.MlflowClient()


def register(client, name, model, example=None, alias="champion"):
    with mlflow.start_run(experiment_id="0"):
        logged = mlflow.sklearn.log_model(
            model,
            name="m",
            input_example=example,
            registered_model_name=name,
            pip_requirements=[],
            skops_trusted_types=["sklearn.tree._tree.Tree", "numpy.dtype"],
        )
    client.set_registered_model_alias(name, alias, logged.registered_model_version)


def tags(client, name, alias="champion"):
    return client.get_model_version_by_alias(name, alias).tags


def test_a_suite_tags_every_champion(client, monkeypatch):
    monkeypatch.setattr(registered, "_PAGE", 1)
    for name in ("team-a", "team-b", "team-bare"):
        example = None if name == "team-bare" else NUMBERS[:9]
        register(client, name, LogisticRegression().fit(NUMBERS, SIDES), example)
    register(client, "team-c", LogisticRegression().fit(NUMBERS, SIDES), NUMBERS, "other")
    suite = suite_file(CHAMPIONS % "team-*")
    publish_run((first := run_steps(suite)).run.id)
    assert [case.id for case in first.cases] == [
        "models/team-a",
        "models/team-b",
        "models/team-bare",
    ]
    assert "only the 9 of its input example" in first.checks[0].message
    verdicts = [tags(client, f"team-{n}")["parity.verdict"] for n in ("a", "b", "bare")]
    assert (verdicts, tags(client, "team-c", "other")) == (["pass", "pass", "incomplete"], {})
    assert (
        client.get_run(tags(client, "team-a")["parity.run_id"]).data.tags["parity.run"]
        == first.run.id
    )

    register(client, "team-b", LinearDiscriminantAnalysis().fit(NUMBERS, SIDES), NUMBERS)
    second = run_steps(suite)
    client.set_registered_model_alias("team-b", "champion", "1")  # it moves while the run goes on
    publish_run(second.run.id)
    verdicts = [client.get_model_version("team-b", n).tags["parity.verdict"] for n in "12"]
    assert verdicts == ["pass", "fail"]
    run_id = client.get_model_version("team-b", "2").tags["parity.run_id"]
    logged = {
        m.tags["case"]: m
        for m in client.search_logged_models(
            [client.get_run(run_id).info.experiment_id], f"source_run_id = '{run_id}'"
        )
    }
    failing = logged["models/team-b"]
    assert (failing.tags["verdict"], failing.metrics or []) == ("fail", [])
    assert mlflow.models.get_model_info(failing.model_uri).signature.inputs.inputs[0].shape == (
        -1,
        3,
    )
    table = client.load_table(failing.experiment_id, "results.json", [run_id])
    assert list(table["id"]) == [check.id for check in second.checks]
    not_passing = client.load_table(failing.experiment_id, "not-passing.json", [run_id]).iloc[:, 0]
    assert (not_passing.iloc[0], "missing" in set(not_passing)) == ("fail", True)
    [child] = (
        r
        for r in mlflow_runs()
        if (r.data.tags.get("family"), r.info.status) == ("models/team-b", "FAILED")
    )
    assert child.info.run_id in client.get_run(run_id).data.tags["mlflow.note.content"]

    assert cli("check", "models:/team-a@champion", "--target", "ort-cuda", "--log").code == 3
    publish_run(first.run.id)
    assert tags(client, "team-a")["parity.verdict"] == "pass"


def test_a_pattern_that_matches_nothing_is_no_pass(client):
    report = run_steps(suite_file(CHAMPIONS % "nobody-*"))
    assert (report.verdict, "No registered model" in report.checks[0].message) == (
        "incomplete",
        True,
    )


def test_an_export_is_registered_only_on_a_pass_and_predicts_from_a_frame(client):
    table, fresh = customers(200, 0), customers(100, 1)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town", "plan"]),
        ("passthrough", ["income", "age", "member"]),
        sparse_threshold=0,
    )
    model = make_pipeline(encoder, RandomForestClassifier(3, max_depth=4, random_state=0))
    register(client, "churn", model.fit(table, target_of(table, "multiclass")))
    table.to_csv("rows.csv", index=False)
    command = ["export", "models:/churn@champion", "--data", "rows.csv", "-o", "m.onnx"]
    command += ["--register", "churn-onnx", "--trust"]
    assert cli(*command, "--target", "ort-cuda").code == 3
    assert not client.search_registered_models("name = 'churn-onnx'")
    done = cli(*command)
    assert (done.code, "models:/churn-onnx/1" in done.out) == (0, True), done.out + done.err
    own, file = client.get_model_version("churn-onnx", "1").tags, Path("m.onnx").read_bytes()
    created = str(client.get_model_version("churn", "1").creation_timestamp)
    source = {"parity.source": "models:/churn/1", "parity.source_created": created}
    assert own == tags(client, "churn") | source | {"parity.has_example": "true"}
    assert (own["parity.verdict"], own["parity.onnx_sha256"]) == (
        "pass",
        hashlib.sha256(file).hexdigest(),
    )

    loaded = mlflow.pyfunc.load_model("models:/churn-onnx/1")
    assert (fresh["town"].isna().any(), len(loaded.input_example)) == (True, 5)
    for rows in (fresh, fresh.astype({"town": "category"}), fresh.convert_dtypes()):
        assert list(loaded.predict(rows)) == list(model.predict(fresh))
    found = loaded.predict(fresh, params={"output": "probabilities"})
    np.testing.assert_allclose(found, model.predict_proba(fresh), atol=1e-6)
    alone = "import sys, mlflow; sys.modules['onnx_parity'] = None; "
    alone += "m = mlflow.pyfunc.load_model('models:/churn-onnx/1'); m.predict(m.input_example)"
    subprocess.run([sys.executable, "-c", alone], check=True)

    client.set_registered_model_alias("churn-onnx", "champion", "1")
    report = run_steps(suite_file(CHAMPIONS % "churn-*" + "\ndata = 'rows.csv'\ntrust = true"))
    assert (report.verdict, report.cases[0].registered) == (
        "pass",
        ["models:/churn/1", "models:/churn-onnx/1"],
    )


def test_the_ui_works_behind_a_host_name(client, server, page):
    assert "--cors-allowed-origins" in (ROOT / "infra/compose.yaml").read_text()
    client.create_run("0", run_name="seen by name")
    page.goto(
        server.replace("127.0.0.1", "mlflow.test")
        + "/#/experiments/0/runs?workflowType=machine_learning"
    )
    expect(page.get_by_text("seen by name").first).to_be_visible(timeout=PATIENT)
