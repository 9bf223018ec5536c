"""Runs an outside program: an argument list and never a shell, under a time limit."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

import psutil

from onnx_parity.core.errors import FailureType, ParityError, redact
from onnx_parity.engines.processes.child import is_supervised, restart_clock

_PANIC = re.compile(r"^thread .* panicked at ", re.MULTILINE)  # how a program in Rust crashes
_PLACEHOLDER = re.compile(r"\{(env:)?(\w+)\}")
_KEPT_BYTES = 8000
_READ_BYTES = 64 << 20
_SIGNALLED = 128  # a shell or another wrapper passes a child's signal N on as the exit code 128 + N


class Program(Protocol):
    @property
    def command(self) -> Sequence[str]: ...
    @property
    def cwd(self) -> str: ...
    @property
    def env(self) -> Mapping[str, str]: ...
    @property
    def timeout(self) -> float: ...


class CommandError(ParityError):
    """A program failed. `code` is its exit code, or None if it crashed or never ended."""

    def __init__(
        self,
        what: str,
        output: str = "",
        code: int | None = None,
        failure_type: FailureType = "error",
    ) -> None:
        tail = " ".join(output.split())[-300:]
        super().__init__(what + (f": {tail}" if tail else ""), shareable=what)
        self.log = output[-_KEPT_BYTES:] or None
        self.code, self.failure_type, self.error_type = code, failure_type, what


def _filled(program: Program, values: Mapping[str, object]) -> tuple[list[str], dict[str, str]]:
    """Return the command and environment, filled in one pass so values are never re-expanded."""
    known = {"cwd": Path(program.cwd).absolute(), **values}

    def fill(text: str) -> str:
        return _PLACEHOLDER.sub(
            lambda m: os.environ.get(m[2], "") if m[1] else str(known.get(m[2], m[0])), text
        )

    settings = {name: fill(value) for name, value in program.env.items()}
    return list(map(fill, program.command)), {**os.environ, **settings}


def why_absent(program: Program) -> str | None:
    """Return why the program cannot start on this machine, or None if it can."""
    if not Path(program.cwd).is_dir():
        return f"its working folder {program.cwd} does not exist. Correct `cwd`."
    (name, *_), environment = _filled(program, {})
    if shutil.which(Path(program.cwd, name) if "/" in name else name, path=environment.get("PATH")):
        return None
    return f"the program {name!r} was not found. Put it on PATH, or give its path."


def run_command(program: Program, scratch: Path, **values: object) -> str:
    """Run the program and return its output, with the random `scratch` path masked."""
    words, environment = _filled(program, values)
    # A file and not a pipe, which a daemon that the command leaves behind would hold open.
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                words,
                cwd=program.cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        except (OSError, ValueError) as error:
            reason = f"it did not start: {why_absent(program) or error}"
            raise CommandError(reason, failure_type="unavailable") from None
        code = _wait(process, program.timeout)
        output = _read(log).replace(str(scratch), "...")
    if code is None:
        fix = "if it is only slow, raise its `timeout`"
        raise CommandError(
            f"it timed out after {program.timeout:g} s ({fix})", output, None, "timeout"
        )
    if number := -code if code < 0 else max(code - _SIGNALLED, 0):
        with contextlib.suppress(ValueError):
            raise CommandError(
                f"it crashed with {signal.Signals(number).name}", output, None, "crash"
            )
    if code and _PANIC.search(output):
        raise CommandError("it crashed with a panic", output, None, "crash")
    if code:
        raise CommandError(f"it exited with {code}", output, code)
    return output


def _wait(process: "subprocess.Popen[bytes]", seconds: float) -> int | None:
    deadline = time.monotonic() + seconds
    try:
        while (left := deadline - time.monotonic()) > 0:
            restart_clock()  # the command's own limit holds, and not the step's
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(min(left, 0.5))
        return None
    finally:
        if process.returncode is None:
            parent = psutil.Process(process.pid)
            for member in (*parent.children(recursive=True), parent, *_orphans()):
                with contextlib.suppress(psutil.Error):
                    member.kill()
            process.wait()


def _orphans() -> Iterator[psutil.Process]:
    """Yield the other processes in this worker's group. Only commands can have started them."""
    for pid in psutil.pids() if is_supervised() else ():
        with contextlib.suppress(OSError, psutil.Error):
            if pid != os.getpid() == os.getpgid(pid):
                yield psutil.Process(pid)


def _read(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _READ_BYTES))
    return redact(log.read().decode(errors="replace"))
