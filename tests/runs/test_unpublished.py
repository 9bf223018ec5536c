"""Runs that MLflow missed are published by a later one."""

import time
from dataclasses import replace

import pytest
from outage import DOWN
from support import cli, mlflow_runs, parents, plan, run_steps, suite_file

from onnx_parity.runs.planning.plan import run_id_at
from onnx_parity.runs.publishing import unpublished
from onnx_parity.runs.publishing.publish import PublishError, publish_run
from onnx_parity.runs.store.objects import Store

SUITE = "cases = ['sklearn/Ridge/f32']\ntargets = []\nreserializers = []\nprobes = []"


@pytest.mark.e2e
def test_the_oldest_are_published_first_and_only_a_few_at_once(workers, servers, monkeypatch):
    import mlflow

    # A program that publishes may have an experiment of its own open.
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", "other")
    missed = [run_steps(suite_file(SUITE)).run.id for _ in range(2)]
    with monkeypatch.context() as down:
        down.setenv("MLFLOW_TRACKING_URI", f"http://{DOWN}")
        down.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        for run in missed:
            with pytest.raises(PublishError):
                publish_run(run)
    crashed, _ = plan("suite.toml")
    record = Store().get_record(crashed, "plan")
    Store().put_record(crashed, "plan", record | {"run": record["run"] | {"prefect_run_id": "x"}})
    publishing = run_steps("suite.toml")
    assert cli("doctor").out.count("It is not in MLflow") == 2

    monkeypatch.setattr(unpublished, "MOST_AT_ONCE", 2)
    assert list(unpublished.publish_owed(lambda _: True)) == [
        f"Published the earlier run {run}, which MLflow had missed." for run in missed
    ]
    assert len(list(unpublished.publish_owed(lambda _: True))) == 1
    verdicts = {
        run.data.tags["parity.run"]: run.data.tags["verdict"] for run in parents(mlflow_runs())
    }
    assert verdicts == {missed[0]: "pass", missed[1]: "pass", crashed: "incomplete"}

    assert unpublished.owed_runs(Store()) == []
    long_ago = replace(publishing.run, started=publishing.run.started - 3600)
    Store().put_report(long_ago.id, replace(publishing, run=long_ago))
    assert unpublished.owed_runs(Store()) == [long_ago.id]


def test_whoever_publishes_late_sends_the_alert_once_and_no_outdated_recovery(workers, webhook):
    crashed, _ = plan(suite_file(SUITE))
    passing = run_steps("suite.toml").run.id
    plan("suite.toml")
    later = Store().runs()[-1]
    for run in (crashed, later, passing, crashed):
        unpublished.publish_late(run)
    assert [text.splitlines()[:2] for text in webhook] == [
        ["onnx-parity suite: incomplete", f"Run {run}: incomplete, with 1 missing"]
        for run in (crashed, later)
    ]


def test_an_unreadable_run_is_given_up_after_a_week_and_looking_writes_nothing():
    store = Store()
    old, recent = (run_id_at(time.time() - days * 86400) for days in (8, 1))
    for run in (old, recent):
        store.put_page(run, b"")
    assert (unpublished.owed_runs(store), store.note_names("publishing")) == ([], [])
    assert list(unpublished.publish_owed()) == []
    assert store.get_note("publishing", "settled") == old
