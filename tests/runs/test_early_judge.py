"""A fleet's parent judges each part of a run as soon as its shards have ended."""

import pytest
from support import plan, suite_file, wait_for

from onnx_parity.runs.execution.shards import do_shard, read_shard
from onnx_parity.runs.judging import shard_results
from onnx_parity.runs.judging.early_judge import EarlyJudge
from onnx_parity.runs.store.objects import Store

SUITE = "cases = ['sklearn/{Ridge,Lasso}/f32']\n"
SUITE += "targets = ['reference']\nreserializers = []\nprobes = []"
FIRST = ["build-000", "run-cpu-000"]


@pytest.fixture
def half_done(workers):
    run, shards = plan(suite_file(SUITE), shards=2)
    assert len(shards) == 4
    for shard in FIRST:
        do_shard(run, shard)
    return run


def test_the_first_part_is_read_early_and_a_lost_one_is_missing(half_done, monkeypatch):
    read = []

    def noted(store, run, shard):
        read.append(shard)
        return read_shard(store, run, shard)

    monkeypatch.setattr(shard_results, "read_shard", noted)
    with EarlyJudge(half_done) as judge:
        judge.note_ended(dict.fromkeys(FIRST))
        wait_for(lambda: read == FIRST, 30)
        assert not Store().has_record(half_done, "report")
        judge.note_ended({"build-001": "Its worker died.", "run-cpu-001": "Its worker died."})
    report = Store().get_report(half_done)
    assert judge.has_stored_report
    assert (report.verdict, report.counts) == ("incomplete", {"pass": 2, "missing": 2})
    assert "Its worker died." in report.checks[-1].message


def test_a_parent_that_stops_early_leaves_no_report(half_done):
    with EarlyJudge(half_done) as judge:
        judge.note_ended(dict.fromkeys(FIRST))
    assert (judge.has_stored_report, Store().has_record(half_done, "report")) == (False, False)
