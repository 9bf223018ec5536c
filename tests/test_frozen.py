"""What was stored with a released format opens whole. The samples are never regenerated."""

import shutil

import pytest
from support import TESTS, cli, mlflow_runs, parents

from onnx_parity.core.storage.bundle import unpack
from onnx_parity.runs.judge import judge_run
from onnx_parity.runs.plan import load_plan
from onnx_parity.runs.shards import do_shard
from onnx_parity.runs.store import Store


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
    assert "Map types" in forest.forms["onnx-ir"].error
    assert mlp.forms["external-data"].files.keys() == {"model.onnx", "model.data"}


def test_the_bundles_run_and_are_judged_as_they_were(frozen, workers):
    before = {check.id: check.status for check in Store().get_report(frozen).checks}
    for shard in load_plan(frozen).shards.values():
        if shard.after:
            do_shard(frozen, shard.name)
    judge_run(frozen, {})
    assert {check.id: check.status for check in Store().get_report(frozen).checks} == before


def test_the_run_can_be_published(frozen, servers):
    assert cli("publish").code == 0
    [parent] = parents(mlflow_runs())
    assert (parent.data.tags["parity.run"], parent.data.tags["verdict"]) == (frozen, "pass")
