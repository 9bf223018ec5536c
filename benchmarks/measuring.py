"""What the benchmarks share: commands timed side by side, and the line that each prints."""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from onnx_parity.core.settings import apply_quiet_defaults
from onnx_parity.runs.planning.machine import hardware

PRODUCT = str(Path(sys.executable).with_name("onnx-parity"))
Command = Sequence[object]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of all its processes together, shared pages counted once


@contextlib.contextmanager
def scratch() -> Iterator[None]:
    """Work in an empty folder, with nothing configured."""
    apply_quiet_defaults()
    warnings.simplefilter("ignore")
    for name in [
        n for n in os.environ if n.startswith(("ONNX_PARITY_", "MLFLOW_TR", "PREFECT_API"))
    ]:
        del os.environ[name]
    print(", ".join(f"{part}: {value}" for part, value in hardware().items()), flush=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def measure(command: Command, *, memory: bool = False, codes: Sequence[int] = (0,)) -> Cost:
    peaks, done = [0.0], threading.Event()
    used, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        if memory:
            threading.Thread(target=_watch, args=(process.pid, peaks, done), daemon=True).start()
        process.wait()
        seconds, now = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        done.set()
        if process.returncode not in codes:
            log.seek(0)
            sys.exit(f"{command} exited with {process.returncode}:\n{log.read()[-3000:]}")
    return Cost(seconds, now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime, max(peaks))


def _watch(pid: int, peaks: list[float], done: threading.Event) -> None:
    while not done.wait(0.5):
        with contextlib.suppress(psutil.Error):
            family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
            peaks.append(sum(member.memory_full_info().pss for member in family) / 1e6)


def in_turns(commands: Sequence[Command], rounds: int, codes: Sequence[int] = (0,)) -> list[float]:
    """Return each command's median seconds. They alternate, after a round to warm up."""
    times = [
        [measure(command, codes=codes).seconds for command in commands] for _ in range(rounds + 1)
    ]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def show(what: str, ratio: float, target: str, *figures: str) -> None:
    """`target` reads like "<= 0.8"."""
    sign, limit = target.split()
    is_met = ratio <= float(limit) if sign == "<=" else ratio >= float(limit)
    verdict = f"Target {target}: {'met' if is_met else 'MISSED'}"
    print(f"{what}: {ratio:.2f}x ({'; '.join(figures)}). {verdict}", flush=True)
