import ast
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import faulty_jobs
import pytest
from support import TESTS, processes_of, wait_for

from onnx_parity.core.errors import ParityError
from onnx_parity.core.plugins import resolve
from onnx_parity.engines.processes.child import NativeFaultError
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs import job_names


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    with Worker() as made:
        yield made


def test_a_worker_is_reused_and_keeps_dependencies_quiet(worker):
    assert worker.call(os.getpid) == worker.call(os.getpid) != os.getpid()
    assert worker.call(os.getenv, "ORT_DISABLE_TELEMETRY") == "1"


def test_each_native_fault_costs_its_own_step(worker, home):
    names = ("fine", "abort", "fine", "hang", "exit", "fine")
    outcomes = worker.call(faulty_jobs.steps, *names, step_seconds=6)
    assert [outcome.split(";")[0] for outcome in outcomes] == [
        "done",
        "crashed with SIGABRT",
        "done",
        "timed out after 6 s",
        "ended its process with exit code 0",
        "done",
    ]
    assert [process.pid for process in processes_of(home)] == [worker.call(os.getpid)]


def test_a_fault_outside_any_step_ends_the_job_and_not_the_worker(worker):
    with pytest.raises(NativeFaultError, match="SIGABRT"):
        worker.call(os.abort)
    with pytest.raises(ParityError, match="ValueError"):
        worker.call(math.sqrt, -1)
    assert worker.call(math.sqrt, 4) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can end a process that hangs")
def test_a_hung_worker_does_not_outlive_a_killed_supervisor(worker, home):
    script = "import faulty_jobs, onnx_parity.engines.processes.worker as w\n"
    script += "w.Worker().call(faulty_jobs.steps, 'hang')"
    supervisor = subprocess.Popen([sys.executable, "-c", script])
    wait_for(Path("hanging").exists)
    assert len(processes_of(home)) == 3
    supervisor.send_signal(signal.SIGKILL)
    supervisor.wait()
    wait_for(lambda: not processes_of(home), 20)


def test_each_job_module_is_the_one_that_type_checkers_see():
    source = ast.parse(Path(job_names.__file__).read_text())
    [branch] = [node for node in source.body if isinstance(node, ast.If)]
    typed = {
        a.asname or a.name: f"{line.module}.{a.name}" for line in branch.body for a in line.names
    }
    assert {name: getattr(job_names, name).job.__module__ for name in typed} == typed
    assert (
        resolve(f"{job_names.compare.compare_pair.__module__}:compare_pair").__name__
        == "compare_pair"
    )


def test_a_supervisor_imports_no_engine_and_no_training_library():
    script = "import sys, onnx_parity.cli.check, onnx_parity.cli.compare, onnx_parity.cli.run\n"
    script += "print({'onnx', 'onnxruntime', 'sklearn', 'pandas', 'prefect'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
