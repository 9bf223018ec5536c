"""Night after night: what changed, who is alerted, and what may be pruned."""

import gzip
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
from outage import DOWN
from parent import stored_run
from support import cli, plan, published, run_steps, suite_file
from synthetic import store_as_shards

from onnx_parity.core.errors import CorruptObjectError, ParityError
from onnx_parity.core.results.check import Link
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.results.report import CaseRecord, Report, RunInfo, verdict_of
from onnx_parity.core.settings import store_location
from onnx_parity.engines.processes.child import NativeFaultError
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.reporting.junit import as_junit
from onnx_parity.reporting.terminal import as_text
from onnx_parity.runs import pruning
from onnx_parity.runs.execution.shards import do_shard
from onnx_parity.runs.history.nights import night_of
from onnx_parity.runs.history.upgrading import against_installed
from onnx_parity.runs.judging.judge import judge_run
from onnx_parity.runs.planning.plan import new_run_id
from onnx_parity.runs.publishing.webhook import alert_run
from onnx_parity.runs.store.objects import Store

pytestmark = pytest.mark.usefixtures("workers")
SUITE = """
    name = "nights"
    cases = ["sklearn/{Ridge,Lasso}/f32"]
    reserializers = []
    probes = []
    targets = ["next", "gpu"]
    [target.next]
    engine = "%s"
    [target.gpu]
    engine = "onnxruntime"
    pool = "gpu"
"""
HEALTHY, BROKEN = SUITE % "onnxruntime", SUITE % "planted:scales_outputs"


def night(text, *patterns, without="no pool"):
    with POOL:
        run_id, shards = plan(suite_file(text), *patterns)
        for shard in (shard for shard in shards if without not in shard):
            do_shard(run_id, shard)
    judge_run(
        run_id, {shard: "The pool gpu has no worker." for shard in shards if without in shard}
    )
    report = published(Store().get_report(run_id))
    alert_run(run_id)
    return report


def changes_on(report, target):
    return {check.change for check in report.checks if check.target == target}


def test_five_nights(webhook):
    green = night(HEALTHY)
    assert (green.verdict, green.changes, changes_on(green, "next"), webhook) == (
        "pass",
        None,
        {None},
        [],
    )

    broken = night(BROKEN)
    assert (broken.verdict, changes_on(broken, "next"), changes_on(broken, "gpu")) == (
        "fail",
        {"new"},
        {"unchanged"},
    )
    assert webhook.pop().startswith("onnx-parity nights: 2 new failures\n")
    alert_run(broken.run.id)

    again = night(BROKEN)
    assert (again.verdict, changes_on(again, "next"), webhook) == ("fail", {"failing"}, [])
    assert {check.since for check in again.checks if check.fails} == {broken.run.id}
    assert (night(HEALTHY, "Ridge").changes.lost, webhook) == ({}, [])

    fixed = night(HEALTHY)
    assert (fixed.verdict, changes_on(fixed, "next"), fixed.changes.baseline) == (
        "pass",
        {"fixed"},
        again.run.id,
    )
    assert webhook.pop().startswith("onnx-parity nights: recovered\n")

    down = night(HEALTHY, without="gpu")
    assert (down.verdict, set(down.changes.lost.values())) == (
        "incomplete",
        {"No result came back. The pool gpu has no worker."},
    )
    said = webhook.pop()
    assert (said.startswith("onnx-parity nights: incomplete\n"), "has no worker" in said) == (
        True,
        True,
    )

    after = night(HEALTHY)
    assert (after.changes.baseline, "recovered" in webhook.pop()) == (fixed.run.id, True)
    fewer = night(HEALTHY.replace("{Ridge,Lasso}", "Ridge"))
    assert (len(fewer.changes.lost), "3 checks no longer compared" in webhook.pop()) == (3, True)
    assert webhook == []


def test_dropping_what_fails_is_no_recovery(webhook):
    night(BROKEN)
    dropped = night(BROKEN.replace('["next", "gpu"]', '["gpu"]'))
    assert webhook[-1].startswith(
        "onnx-parity nights: 2 checks no longer compared, 2 that failed did not run\n"
    )
    for text in (as_text(dropped), as_junit(dropped), webhook[-1]):
        assert "sklearn/Lasso/f32" in text
    assert as_junit(dropped).count('type="lost"') == 2


def test_a_baseline_must_be_whole():
    for run in (night(HEALTHY, without="gpu"), night(HEALTHY, "Ridge")):
        outcome = cli("run", "--baseline", run.run.id)
        assert (outcome.code, "cannot be the baseline" in outcome.err) == (2, True)


def test_an_expectation_hides_no_change():
    assert last_of(made(0), made(1, "known")).checks[0].change == "drifted"
    assert upgraded(made(1, "known"), made(0)) == "fail"
    assert upgraded(made(1, "known"), made(0, "known")) == "pass"


@pytest.mark.parametrize(
    ("action", "error", "verdict"),
    [
        ("load", ValueError("model.cc:2 no kernel"), "pass"),
        ("load", TypeError("model.cc:1 no kernel"), "fail"),
        ("load", NativeFaultError("crashed with SIGSEGV: no kernel"), "fail"),
        ("convert", ValueError("model.cc:1 no kernel"), "fail"),
    ],
)
def test_an_upgrade_fails_on_an_error_of_another_kind(action, error, verdict):
    def erring(report, action, error):
        failed = Link("b", "export").failed(action, Failure.of(error), "Could not do it")
        return replace(report, checks=(*report.checks, failed))

    installed = erring(made(0), "load", ValueError("model.cc:1 no kernel"))
    assert upgraded(erring(made(1), action, error), installed) == verdict


def test_a_webhook_that_is_down_is_a_note_without_its_address(monkeypatch):
    monkeypatch.setenv("ONNX_PARITY_WEBHOOK", f"http://{DOWN}/secret-path")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    outcome = Store().get_outcome(night(BROKEN).run.id)
    assert outcome.notes == ("The alert was not delivered (no answer). Check ONNX_PARITY_WEBHOOK.",)


def made(number, status="pass", error=1e-7, seconds=0.001, version="1", model="a"):
    run = RunInfo(f"{number:02}", "s", 0, False, [], 0.0, {"onnxruntime": version}, {"cpu": "x"})
    figures = {"rows": 1, "differing_rows": 0, "max_scaled_error": error, "seconds": seconds}
    check = Link("c", "export").check("data", status, "", **figures)
    return Report((check,), run, (CaseRecord("c", "f", model_hash=model),))


def last_of(*reports):
    """Store the runs as their shards would, judge each, and return the last."""
    for report in reports:
        run = replace(report.run, id=new_run_id())
        store_as_shards(run, report.cases, [report.checks])
        judge_run(run.id, {})
        last = published(Store().get_report(run.id))
        time.sleep(1 / 200)  # ids tell 256ths of a second apart
    return last


def upgraded(report, installed):
    return verdict_of(against_installed(report.checks, installed.checks))


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (1e-7, 5e-6, "drifted"),
        (0, 3e-7, "unchanged"),
        (1e-9, 1e-7, "unchanged"),
        (1e-16, 1e-11, "drifted"),
    ],
)
def test_an_error_drifts_only_beyond_rounding(before, after, change):
    assert last_of(made(0, error=before), made(1, error=after)).checks[0].change == change


def test_a_check_is_flaky_only_if_nothing_explains_its_turns():
    statuses = list(enumerate(["pass", "fail", "pass", "fail"]))
    flaky = last_of(*(made(n, status) for n, status in statuses))
    assert (flaky.checks[0].change, flaky.verdict) == ("flaky", "fail")
    shutil.rmtree(store_location())
    explained = last_of(*(made(n, status, version=str(n), model=str(n)) for n, status in statuses))
    assert explained.checks[0].change == "new"
    assert (explained.changes.versions, explained.changes.models) == (
        {"onnxruntime": ["2", "3"]},
        ["c"],
    )


def test_only_a_large_and_repeated_slow_down_is_flagged():
    def slower(*last):
        shutil.rmtree(store_location(), ignore_errors=True)
        report = last_of(*(made(n, seconds=s) for n, s in enumerate([0.01] * 4 + list(last))))
        assert report.verdict == "pass"
        return report.changes.slower

    assert slower(0.1) == slower(0.02, 0.02) == []
    assert slower(0.1, 0.1) == ["c on ort-cpu: 100 ms, usually 10 ms"]


def test_a_run_that_is_not_published_is_no_baseline():
    first = night(HEALTHY)
    unpublished = run_steps(suite_file(HEALTHY))
    assert night(HEALTHY).changes.baseline == first.run.id == unpublished.changes.baseline


def test_timings_are_recorded():
    report = night(HEALTHY)
    export, runtime = report.checks[:2]
    assert min(export.seconds, export.load_seconds, export.oracle_seconds, runtime.seconds) > 0
    assert report.cases[0].model_bytes > 0


@pytest.mark.parametrize(
    "on_s3", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["folder", "s3"]
)
def test_pruning(on_s3, request):
    if on_s3:
        request.getfixturevalue("s3")
    store = Store()
    old, baseline = (night(f"seed = {seed}\n{HEALTHY}") for seed in (1, 2))
    narrowed = night(f"seed = 3\n{HEALTHY}", "Ridge")
    before = store.runs(), store.bundles()
    assert "Removed 0 runs and 0 bundles" in cli("prune").out
    assert "Would remove 2 runs and 3 bundles" in cli("prune", "--older-than", 0, "--dry-run").out
    assert (store.runs(), store.bundles()) == before

    chosen = pruning.choose(store, 0)
    assert list(chosen.runs) == [old.run.id, narrowed.run.id]
    with POOL:
        running, shards = plan(suite_file(f"seed = 1\n{HEALTHY}"))
    with pytest.raises(ParityError, match="A run has started"):
        pruning.apply_pruning(store, chosen)
    assert "in progress" in cli("prune", "--older-than", 0).out
    assert (store.runs(), store.bundles()) == ([baseline.run.id, running], before[1])

    with POOL:
        for shard in shards:
            do_shard(running, shard)
    judge_run(running, {})
    assert published(store.get_report(running)).changes.baseline == baseline.run.id
    assert cli("prune", "--older-than", 0).code == 0
    assert (store.runs(), store.bundles()) == ([running], sorted(case.bundle for case in old.cases))
    assert (Path(os.environ["ONNX_PARITY_HOME"]) / "store").exists() != on_s3


def test_a_large_run_is_judged_in_parts_and_its_summary_tells_the_same():
    for _ in range(2):
        judge_run(run := stored_run(12_000, "large"), {})
        whole = published(Store().get_report(run))
    summary = Store().get_summary(run)
    assert (len(whole.checks), len(summary.checks)) == (12_000, whole.counts["warn"])
    assert as_text(summary) == as_text(whole)
    assert night_of(summary) == night_of(whole)
    assert {check.change for check in whole.checks} == {"unchanged"}
    with Store().open_checks(run) as file:
        assert tuple(check for part in file.parts() for check in part) == whole.checks
    path = Path(store_location(), "runs", run, "report.json.gz")
    path.write_bytes(
        gzip.compress(gzip.decompress(path.read_bytes()).replace(b'"warn"', b'"pass"'))
    )
    with pytest.raises(CorruptObjectError):
        Store().open_checks(run)
