import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import processes_of, wait_for

from onnx_parity.core.errors import ParityError
from onnx_parity.engines.processes.child import NativeFaultError
from onnx_parity.engines.processes.worker import Worker

JOBS = """
import ctypes, os, resource, subprocess
from pathlib import Path
from onnx_parity.engines.processes.child import NativeFaultError, guarded

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

def hang():
    subprocess.Popen(["sleep", "3600"])
    Path("hanging").touch()
    ctypes.PyDLL(None).sleep(3600)

def steps(*names):
    actions = {"fine": os.getpid, "abort": os.abort, "exit": lambda: os._exit(0), "hang": hang}
    outcomes = []
    for number, name in enumerate(names):
        try:
            with guarded(f"{number} {name}"):
                actions[name]()
            outcomes.append("done")
        except NativeFaultError as fault:
            outcomes.append(str(fault))
    return outcomes
"""


@pytest.fixture
def worker(tmp_path, monkeypatch):
    Path("jobs.py").write_text(JOBS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Worker() as made:
        yield made


def test_a_worker_is_reused_and_keeps_dependencies_quiet(worker):
    assert worker.call("os:getpid") == worker.call("os:getpid") != os.getpid()
    assert worker.call("os:getenv", "ORT_DISABLE_TELEMETRY") == "1"


def test_each_native_fault_costs_its_own_step(worker, home):
    names = ("fine", "abort", "fine", "hang", "exit", "fine")
    outcomes = worker.call("jobs:steps", *names, step_seconds=6)
    assert [outcome.split(";")[0] for outcome in outcomes] == [
        "done",
        "crashed with SIGABRT",
        "done",
        "timed out after 6 s",
        "ended its process with exit code 0",
        "done",
    ]
    assert [process.pid for process in processes_of(home)] == [worker.call("os:getpid")]


def test_a_fault_outside_any_step_ends_the_job_and_not_the_worker(worker):
    with pytest.raises(NativeFaultError, match="SIGABRT"):
        worker.call("os:abort")
    with pytest.raises(ParityError, match="ValueError"):
        worker.call("math:sqrt", -1)
    assert worker.call("math:sqrt", 4) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can end a process that hangs")
def test_a_hung_worker_does_not_outlive_a_killed_supervisor(worker, home):
    script = "from onnx_parity.engines.processes.worker import Worker; Worker().call('jobs:steps', 'hang')"
    supervisor = subprocess.Popen([sys.executable, "-c", script])
    wait_for(Path("hanging").exists)
    assert len(processes_of(home)) == 3
    supervisor.send_signal(signal.SIGKILL)
    supervisor.wait()
    wait_for(lambda: not processes_of(home), 20)
