import os
import threading

import faulty_jobs
import pytest
from support import TESTS, processes_of, wait_for

from onnx_parity.engines.processes.spreading import map_over_workers
from onnx_parity.engines.processes.worker import Worker


@pytest.fixture
def first(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    with Worker() as made:
        yield made


def test_results_keep_their_order_and_a_crash_in_any_worker_is_one(first, home):
    together = threading.Barrier(2, timeout=60)

    def outcome(worker, name):
        together.wait()
        return worker.call(faulty_jobs.steps, name)[0].partition(":")[0]

    outcomes = map_over_workers(outcome, ["abort", "abort", "fine", "exit"], first, more=1)
    crashed = "crashed with SIGABRT"
    assert outcomes == [crashed, crashed, "done", "ended its process with exit code 0"]
    assert [process.pid for process in processes_of(home)] == [first.call(os.getpid)]


def test_an_error_in_a_further_worker_is_raised(first):
    together = threading.Barrier(2, timeout=60)

    def fail_in_the_other(worker, _):
        together.wait()
        if worker is not first:
            raise LookupError

    with pytest.raises(LookupError):
        map_over_workers(fail_in_the_other, range(2), first, more=1)


def test_an_interrupt_ends_a_further_worker_that_hangs(first, home, tmp_path):
    def hang_or_interrupt(worker, _):
        if worker is not first:
            worker.call(faulty_jobs.steps, "hang")
        wait_for((tmp_path / "hanging").exists)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        map_over_workers(hang_or_interrupt, range(2), first, more=1)
    assert not processes_of(home)
