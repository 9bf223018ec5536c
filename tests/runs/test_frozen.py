"""What was stored with a released format opens whole. The samples are never regenerated."""

import contextlib
import json
import shutil
import sqlite3
import tarfile
from pathlib import Path

import mlflow
import pytest
from support import TESTS, cli, mlflow_runs, parents, run_steps

from onnx_parity.core.storage.bundle import unpack
from onnx_parity.runs.execution.shards import do_shard
from onnx_parity.runs.judging.judge import judge_run
from onnx_parity.runs.planning.plan import load_plan
from onnx_parity.runs.store.objects import Store


@pytest.fixture
def frozen(home):
    shutil.copytree(TESTS / "frozen" / "format-1", home / "store")
    return Store().find_run(None)


def test_the_report_and_its_bundles_open(frozen):
    report = Store().get_outcome(frozen)
    assert report.verdict == "pass"
    assert report.to_dict()["counts"] == Store().get_record(frozen, "report")["counts"]
    assert {"pass", "known", "skipped"} <= set(report.counts)
    forest, mlp = (unpack(Store().get_bundle(case.bundle)) for case in report.cases)
    assert forest.batches[0].expected["output_probability"][0].keys() == {0, 1, 2}
    assert "Map types" in forest.rewritten["onnx-ir"].error
    assert mlp.rewritten["external-data"].files.keys() == {"model.onnx", "model.data"}


def test_the_bundles_run_and_are_judged_as_they_were(frozen, workers):
    before = {check.id: check.status for check in Store().get_report(frozen).checks}
    for shard in load_plan(frozen).shards.values():
        if shard.after:
            do_shard(frozen, shard.name)
    judge_run(frozen, {})
    assert {check.id: check.status for check in Store().get_report(frozen).checks} == before


@pytest.mark.e2e
def test_the_run_can_be_published(frozen, servers):
    assert cli("publish").code == 0
    [parent] = parents(mlflow_runs())
    assert (parent.data.tags["parity.run"], parent.data.tags["verdict"]) == (frozen, "pass")


@pytest.fixture
def two_nights(home):
    """Return the ids of two runs with failures, in a home whose store and MLflow have format 1."""
    with tarfile.open(TESTS / "frozen" / "format-1-home.tar.xz") as archive:
        archive.extractall(home, filter="data")
    with contextlib.closing(sqlite3.connect(home / "mlflow.db")) as database, database:
        for table, column in (
            ("experiments", "artifact_location"),
            ("runs", "artifact_uri"),
            ("logged_models", "artifact_location"),
        ):
            moved = f"UPDATE {table} SET {column} = replace({column}, '/tmp/sample/home', ?)"
            database.execute(moved, [str(home)])
    return Store().runs()


def test_stored_checks_get_the_fields_that_came_later(two_nights):
    checks = Store().get_report(two_nights[1]).checks
    errors = {(c.kind, c.action, c.failure) for c in checks if c.status == "error"}
    assert errors == {("model", "load", "error"), ("model", "reserialize", "error")}
    assert {c.kind for c in checks if c.inputs} == {"inputs"}
    assert two_nights[0] in {c.replayed_run for c in checks}
    stored = Store().get_record(two_nights[1], "report")["checks"]
    assert all(
        old.items() <= new.to_dict().items() for old, new in zip(stored, checks, strict=True)
    )


def test_a_new_run_has_them_as_history_and_replays_them(two_nights, workers):
    old = load_plan(two_nights[1]).suite
    keys = f"cases = {old.cases}\nprobes = {old.probes}\nreserializers = {old.reserializers}\n"
    keys += "targets = ['reference']\nbuiltin_expectations = false\nreplay = { nights = 2 }"
    Path("sample.toml").write_text(keys)
    report = run_steps("sample.toml")
    assert (report.changes.baseline, report.changes.lost) == (two_nights[1], {})
    assert {(c.change, c.since) for c in report.checks if c.fails} == {("failing", two_nights[0])}
    replayed = [c for c in report.checks if c.stage == "replay" and c.inputs]
    assert {(c.status, c.replayed_run) for c in replayed} == {("pass", two_nights[0])}


def test_their_failures_can_be_explained(two_nights):
    assert cli("explain", two_nights[0], "--json", "explained.json").code == 0
    checks = json.loads(Path("explained.json").read_text())["checks"]
    found = {(c["case"].split("/")[1], c["stage"]): (c["step"], c["blame"]) for c in checks}
    assert found["DecisionTreeRegressor", "export"] == ("decisiontreeregressor", "converter")
    assert found["RandomForestClassifier", "reserialize"] == (None, "reserializer")


def test_publishing_them_again_keeps_the_mlflow_history(two_nights, home):
    def history():
        runs = mlflow_runs(f"sqlite:///{home / 'mlflow.db'}")
        return {run.info.run_id: (run.data.tags["verdict"], run.data.metrics) for run in runs}

    before = history()
    assert len(before) == 10
    assert cli("publish", two_nights[1]).code == 0
    assert {
        run: (verdict, history()[run][1] | metrics) for run, (verdict, metrics) in before.items()
    } == history()
    model = mlflow.search_logged_models(["1"], output_format="list")[0]
    assert mlflow.onnx.load_model(model.model_uri).graph.name == model.tags["case"]
