"""`onnx-parity run` with nothing configured, as a newcomer meets it."""

import contextlib
import json
import os
import pty
import re
import signal
import sqlite3
import subprocess
import urllib.request
from pathlib import Path

import mlflow
import onnxruntime
import pytest
import sqlalchemy
from support import (
    COMMAND,
    finish,
    mlflow_runs,
    parents,
    processes_of,
    run,
    run_steps,
    start,
    suite_file,
    wait_for,
)

from onnx_parity.runs.publishing.publish import publish_run

pytestmark = pytest.mark.e2e

FIELDS = (
    "id case stage target reserializer inputs status cause message max_abs_error rows "
    "differing_rows device_nodes step node change"
)
ONE_CASE = ("-k", "StandardScaler")


def prefect_states(home, table):
    with sqlite3.connect(home / "prefect" / "prefect.db") as database:
        return [state for (state,) in database.execute(f"SELECT state_type FROM {table}")]


def test_smoke_passes_and_is_in_mlflow(home):
    outcome = run()
    assert (outcome.code, outcome.err) == (0, "")
    assert "Verdict: pass" in outcome.out
    assert "\x1b" not in outcome.out
    assert len(outcome.out.splitlines()) < 25
    assert sorted(path.name for path in Path().iterdir()) == ["home", "report.json"]
    assert processes_of(home) == []

    report = outcome.report
    assert (report["format"], report["verdict"], report["stale_expectations"]) == (1, "pass", [])
    assert len(report["cases"]) >= 25
    assert len({check["id"] for check in report["checks"]}) == sum(report["counts"].values())
    assert all(set(FIELDS.split()) <= set(check) for check in report["checks"])
    assert len({(c["stage"], c["target"], c["reserializer"]) for c in outcome.checks("pass")}) == 9
    assert prefect_states(home, "flow_run") == ["COMPLETED"]

    runs = mlflow_runs(f"sqlite:///{home}/mlflow.db")
    [parent] = parents(runs)
    assert (parent.info.status, parent.data.tags["verdict"]) == ("FINISHED", "pass")
    assert parent.data.tags["prefect.url"].endswith(report["run"]["prefect_run_id"])
    assert parent.data.params["version.onnxruntime"] == onnxruntime.__version__
    assert {"seed", "hardware.cpu"} <= set(parent.data.params)
    assert {"max_abs_error.pass", "seconds.total"} <= set(parent.data.metrics)
    children = [found for found in runs if found is not parent]
    families = {case["family"] for case in report["cases"]}
    assert {c.info.run_name[11:] for c in children} == {f"pass {name}" for name in families}
    passes = [found.data.metrics["checks.pass"] for found in (parent, *children)]
    assert passes[0] == sum(passes[1:]) == report["counts"]["pass"]

    def table(name):
        found = mlflow.artifacts.load_dict(f"{parent.info.artifact_uri}/{name}")
        return [dict(zip(found["columns"], row, strict=True)) for row in found["data"]]

    assert [row["id"] for row in table("results.json")] == [c["id"] for c in report["checks"]]
    assert all(Path(row["bundle"]).is_file() for row in table("models.json"))
    logged = [row for row in table("models.json") if row["model_uri"]]
    assert len(logged) == 3
    for row in logged:
        assert mlflow.onnx.load_model(row["model_uri"]).graph.name == row["case"]

    server = start("ui")
    try:
        link = re.search(
            r"(http://127.0.0.1:\d+)/#/experiments/(\d+)/runs\?", server.stdout.readline()
        )
        assert link[2] == parent.info.experiment_id
        url = f"{link[1]}/get-artifact?run_uuid={parent.info.run_id}&path=models.json"
        assert len(json.load(urllib.request.urlopen(url))["data"]) == len(report["cases"])
    finally:
        server.send_signal(signal.SIGINT)
    assert finish(server).code == 0
    assert processes_of(home) == []


@pytest.mark.slow
def test_two_first_runs_at_once_both_succeed(home):
    outcomes = [finish(process) for process in [start("run", *ONE_CASE) for _ in range(2)]]
    assert [(outcome.code, outcome.err) for outcome in outcomes] == [(0, "")] * 2
    assert [r.info.status for r in parents(mlflow_runs(f"sqlite:///{home}/mlflow.db"))] == [
        "FINISHED"
    ] * 2


def interrupt(process, home):
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    outcome = finish(process, 60)
    assert (outcome.code, outcome.err) == (130, "onnx-parity: interrupted\n")
    assert processes_of(home) == []
    return outcome


def test_ctrl_c_leaves_nothing_behind(home):
    suite = suite_file('catalogues = ["planted:cases"]\ncases = ["planted/hang-in-conversion"]')
    Path("report.json").write_text('{"verdict": "pass"}')

    starting = start("run", suite, start_new_session=True)
    wait_for((home / "prefect" / "prefect.db").exists)
    interrupt(starting, home)

    hanging = start("run", suite, "--json", "report.json", start_new_session=True)
    wait_for(Path("hanging").exists)
    assert interrupt(hanging, home).report["verdict"] == "incomplete"
    assert prefect_states(home, "flow_run") == ["CRASHED"]


def test_ctrl_c_while_publishing_leaves_no_run_open(servers, home):
    uri = os.environ["MLFLOW_TRACKING_URI"]
    mlflow_runs(uri)
    process = start("run", "-k", "iris", start_new_session=True)
    wait_for(lambda: mlflow_runs(uri), pause=0.02)
    interrupt(process, home)
    assert "RUNNING" not in {found.info.status for found in mlflow_runs(uri)}


def test_ctrl_c_inside_a_transaction_of_mlflow_leaves_no_run_open(servers):
    report = run_steps("smoke", "StandardScaler")

    def after_writing(_connection, _cursor, statement, *_):
        if statement.startswith("INSERT INTO metrics"):
            signal.raise_signal(signal.SIGINT)

    sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", after_writing)
    try:
        with pytest.raises(KeyboardInterrupt):
            publish_run(report.run.id)
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "after_cursor_execute", after_writing)
    [parent] = mlflow_runs()
    assert parent.info.status == "KILLED"
    assert parent.data.metrics  # the call that was under way got to its end


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_terminal_gets_a_progress_bar(servers):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [COMMAND, "run", *ONE_CASE],
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert re.search(r"Publishing.*━.*\d+%.*Verdict: pass", shown.decode(), re.DOTALL)
