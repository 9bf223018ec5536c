"""Supervises a worker process: starts it, times its steps, and replaces it when it dies.

`multiprocessing` pools are no use here. They re-import the caller's `__main__`, and they time
whole jobs, so they could not say which check of a case crashed.
"""

import contextlib
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from pathlib import Path
from typing import IO, Any, TypeVar, TypeVarTuple, cast

from onnx_parity.core.errors import ParityError, redact
from onnx_parity.core.settings import QUIET_DEFAULTS
from onnx_parity.engines.processes import board
from onnx_parity.engines.processes.child import NativeFaultError

OTHER_PYTHON = "ONNX_PARITY_WORKER_PYTHON"  # in a worker's settings, what to start it with
_START = "from onnx_parity.engines.processes.child import serve; serve()"
_IMPORT_SECONDS = 300.0  # imports have their own limit: a cold one on a busy machine is slow
_POLL_SECONDS = 0.2
_KERNEL_COUNTS = Path("/proc/vmstat")

Arguments = TypeVarTuple("Arguments")
Returned = TypeVar("Returned")


class StoppedError(ParityError):
    """The worker was closed while it had a job."""


def _memory_kills() -> str:
    """Return Linux's count of the processes that it has killed for memory, in any container."""
    with contextlib.suppress(OSError):
        return _KERNEL_COUNTS.read_text().partition("oom_kill ")[2].partition("\n")[0]
    return ""


class _Process:
    def __init__(self, environment: Mapping[str, str], log: IO[bytes], module: str = "") -> None:
        python = environment.get(OTHER_PYTHON, sys.executable)
        self.channel, child_end = Pipe()
        self.earlier_memory_kills = _memory_kills()
        lifeline, self._lifeline = os.pipe()
        with tempfile.TemporaryFile() as page:
            page.truncate(board.SIZE)
            self.board = board.Board(page.fileno())
            passed = (child_end.fileno(), page.fileno(), lifeline)
            self.popen = subprocess.Popen(
                [python, "-P", "-c", _START, *map(str, passed), module],
                pass_fds=passed,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,  # Ctrl-C reaches the supervisor alone
            )
        child_end.close()
        os.close(lifeline)

    def kill(self, grace: float = 0) -> None:
        """End the process and all that it started. With `grace`, let it clean up first."""
        import psutil  # here, since it would delay the start of every command's worker

        descendants: list[psutil.Process] = []
        with contextlib.suppress(psutil.Error):
            descendants = psutil.Process(self.popen.pid).children(recursive=True)
        try:
            if grace:
                self.popen.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.popen.wait(grace)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            for member in descendants:
                with contextlib.suppress(psutil.Error):
                    member.kill()
            self.popen.wait()
            psutil.wait_procs(descendants, timeout=2)

    def release(self) -> None:
        self.channel.close()
        self.board.close()
        os.close(self._lifeline)


class Worker:
    """Runs jobs, one at a time, in a process that is reused until it dies."""

    def __init__(self, environment: Mapping[str, str] | None = None, log: Path | None = None):
        usual = {**QUIET_DEFAULTS, "PYTHONHASHSEED": "0"}  # users' code may go through a set
        self._environment = {**usual, **os.environ, **(environment or {})}
        self._log: IO[bytes] = log.open("a+b") if log else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._process: _Process | None = None
        self._closed = False
        self._lock = threading.Lock()

    def start(self, module: str) -> None:
        """Have the process import `module` now, while the caller does something else."""
        self._process = _Process(self._environment, self._log, module)
        importlib.import_module("psutil")  # for `kill`, when the user would be waiting

    def call(
        self,
        job: Callable[[*Arguments], Returned],
        *arguments: *Arguments,
        step_seconds: float | None = None,
        on_event: Callable[[Any], None] | None = None,
    ) -> Returned:
        """Run a module-level function. Raises `NativeFaultError` on a crash outside `guarded`."""
        reference = f"{job.__module__}:{job.__name__}"
        faults: dict[str, NativeFaultError] = {}
        while True:
            process = self._living_process()
            log_start = os.fstat(self._log.fileno()).st_size
            try:
                process.board.show("")
                process.board.announce("")
                process.channel.send((reference, arguments, faults))
                return cast(Returned, self._wait_for_result(process, step_seconds, on_event))
            except TimeoutError:
                fault = NativeFaultError(
                    f"timed out after {step_seconds or _IMPORT_SECONDS:g} s; "
                    "if it is only slow, raise `timeout` in the suite, "
                    "or --timeout for check and compare",
                    "timeout",
                )
            except (EOFError, ConnectionError):
                fault = self._crash_of(process, log_start)
            with self._lock:
                if self._closed:
                    raise StoppedError("The run was stopped.")
                process.kill()
                step = process.board.step()
                process.release()
                self._process = None
            if not step or step in faults:
                raise fault
            faults[step] = fault

    def phase(self) -> str:
        """Return what the job has announced last. Safe from another thread."""
        with contextlib.suppress(ValueError):  # its process has just been released
            return process.board.phase() if (process := self._process) else ""
        return ""

    def close(self, grace: float = 0) -> None:
        """End the process for good. Safe from another thread, whose `call` then raises."""
        with self._lock:
            self._closed = True
            if self._process is not None and self._process.popen.returncode is None:
                self._process.kill(grace)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._process is not None:
            self._process.release()
            self._process = None
        self._log.close()

    def _living_process(self) -> _Process:
        with self._lock:
            if self._closed:
                raise StoppedError("The run was stopped.")
            if self._process is not None and self._process.popen.poll() is not None:
                self._process.release()  # it died while idle, so no job is blamed
                self._process = None
            self._process = self._process or _Process(self._environment, self._log)
            return self._process

    @staticmethod
    def _wait_for_result(
        process: _Process, step_seconds: float | None, on_event: Callable[[Any], None] | None
    ) -> Any:
        limit: float | None = _IMPORT_SECONDS
        while True:
            if not process.channel.poll(_POLL_SECONDS):
                if process.popen.poll() is not None and not process.channel.poll():
                    raise EOFError  # a forked child can hold the channel open
                if limit is not None and process.board.seconds_in_step() > limit:
                    raise TimeoutError
                continue
            kind, payload = process.channel.recv()
            if kind == "result":
                return payload
            if kind == "error":
                raise payload
            if kind == "started":
                limit = step_seconds
            elif on_event is not None:
                on_event(payload)

    def _crash_of(self, process: _Process, log_start: int) -> NativeFaultError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.popen.wait(5)
        code = process.popen.returncode or 0
        if code == -signal.SIGKILL:
            is_sure = _memory_kills() != process.earlier_memory_kills
            why = (
                "by the kernel for lack of memory"
                if is_sure
                else "with SIGKILL, most often for lack of memory"
            )
            fix = "Give it more memory, or run fewer workers with ONNX_PARITY_CORES"
            return NativeFaultError(f"was killed {why}. {fix}", "crash", "crashed with SIGKILL")
        how = (
            f"crashed with {signal.Signals(-code).name}"
            if code < 0
            else f"ended its process with exit code {code}"
        )
        end = os.fstat(self._log.fileno()).st_size
        start = max(log_start, end - 2000)
        printed = redact(os.pread(self._log.fileno(), end - start, start).decode(errors="replace"))
        tail = " ".join(printed.split())[-300:]
        return NativeFaultError(how + (f": {tail}" if tail else ""), "crash", how)
