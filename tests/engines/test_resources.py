"""A container's share of the cores, and a worker that runs out of memory."""

import builtins
import os
import signal
from pathlib import Path

import pytest

from onnx_parity.core.errors import UsageError
from onnx_parity.core.settings import usable_cores
from onnx_parity.engines.processes import worker
from onnx_parity.engines.processes.child import NativeFaultError

QUOTA = "/sys/fs/cgroup/cpu.max"


def test_a_quota_limits_the_workers_and_a_setting_overrides_it(monkeypatch):
    Path("cpu.max").write_text("200000 100000")
    exists, opened = os.path.exists, builtins.open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == QUOTA or exists(path))
    monkeypatch.setattr(
        builtins, "open", lambda p, *a, **k: opened("cpu.max" if p == QUOTA else p, *a, **k)
    )
    assert usable_cores() == 2
    monkeypatch.setenv("ONNX_PARITY_CORES", "5")
    assert usable_cores() == 5
    monkeypatch.setenv("ONNX_PARITY_CORES", "0")
    with pytest.raises(UsageError, match="ONNX_PARITY_CORES"):
        usable_cores()


@pytest.mark.parametrize(("kills", "words"), [(4, "by the kernel for lack"), (3, "with SIGKILL")])
def test_a_kill_for_memory_is_named(monkeypatch, kills, words):
    (counts := Path("vmstat")).write_text("pgfault 9\noom_kill 3\n")
    monkeypatch.setattr(worker, "_KERNEL_COUNTS", counts)
    with worker.Worker() as own:
        pid = own.call(os.getpid)
        counts.write_text(f"pgfault 10\noom_kill {kills}\n")
        with pytest.raises(NativeFaultError, match=f"was killed {words}"):
            own.call(os.kill, pid, signal.SIGKILL)
