"""The code that runs inside a worker process.

A job is plain code that wraps native calls in `guarded(step)`. If the process dies or hangs in
one, the supervisor runs the job again in a new process, where that step raises `NativeFaultError`
instead of running. So a job handles a crash as it handles any exception, and must be repeatable.
"""

import contextlib
import fcntl
import gc
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

from onnx_parity.core.errors import FailureType, ParityError, describe, redact, root_cause
from onnx_parity.core.plugins import resolve
from onnx_parity.core.settings import collect_garbage_seldom
from onnx_parity.engines.processes.board import Board, truncated


class NativeFaultError(ParityError):
    """The process crashed or timed out."""

    def __init__(
        self, message: str, failure_type: FailureType = "crash", error_type: str | None = None
    ) -> None:
        super().__init__(message, shareable=error_type)  # the message ends with what it printed
        self.failure_type, self.error_type = failure_type, error_type


@dataclass
class _Supervision:
    channel: Connection
    board: Board
    faults: dict[str, NativeFaultError] = field(default_factory=dict)
    steps: list[str] = field(default_factory=lambda: [""])
    prefix: str = ""
    sending: threading.Lock = field(default_factory=threading.Lock)

    def send(self, kind: str, payload: object) -> None:
        with self.sending:
            self.channel.send((kind, payload))


_supervision: _Supervision | None = None


@contextlib.contextmanager
def guarded(step: str) -> Iterator[None]:
    """Run a step under the time limit. Its name must be unique in the job, and repeatable."""
    if _supervision is None:
        yield
        return
    step = _supervision.prefix + step
    if fault := _supervision.faults.get(truncated(step)):
        raise fault
    _supervision.steps.append(step)
    _supervision.board.show(step)
    try:
        yield
    finally:
        _supervision.steps.pop()
        _supervision.board.show(_supervision.steps[-1])


@contextlib.contextmanager
def steps_of(part: str) -> Iterator[None]:
    """Prefix step names with `part`, to keep them unique when a job repeats the same steps."""
    if _supervision is None:
        yield
        return
    outer, _supervision.prefix = _supervision.prefix, f"{_supervision.prefix}{part} "
    try:
        yield
    finally:
        _supervision.prefix = outer


def is_supervised() -> bool:
    return _supervision is not None


def restart_clock() -> None:
    """Reset the current step's timeout, while it waits for something with its own limit."""
    if _supervision is not None:
        _supervision.board.show(_supervision.steps[-1])


def announce(phase: str) -> None:
    """Say what the job is doing, for the supervisor to show if it wants to. It costs little."""
    if _supervision is not None:
        _supervision.board.announce(phase)


def notify(event: object) -> None:
    """Send a progress event to the supervisor, if there is one."""
    if _supervision is not None:
        _supervision.send("event", event)


def _end_with_supervisor(lifeline: int) -> None:
    """Have the kernel kill this process group, even if hung, when the supervisor's pipe closes."""
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _import_ahead(module: str) -> None:
    """What an import makes is there to stay, so the garbage collector need never look at it."""
    gc.disable()
    with contextlib.suppress(ParityError):  # a job that needs the module will say so
        resolve(module)
    gc.freeze()
    gc.enable()


def serve() -> None:
    global _supervision
    channel, board, lifeline = descriptors = [int(argument) for argument in sys.argv[1:4]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    _end_with_supervisor(lifeline)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    warnings.simplefilter("ignore")
    collect_garbage_seldom()
    _supervision = _Supervision(Connection(channel), Board(board))
    _import_ahead(sys.argv[4] or __name__)
    with contextlib.suppress(EOFError, KeyboardInterrupt, ConnectionError):
        while True:
            reference, arguments, _supervision.faults = _supervision.channel.recv()
            try:
                function = resolve(reference)
                _supervision.board.show("")  # the import is over: restart the clock
                _supervision.send("started", None)
                _supervision.send("result", function(*arguments))
            except ParityError as error:
                _supervision.send("error", error)
            except Exception as error:
                sys.stderr.write(redact(traceback.format_exc()))
                unexpected = ParityError(describe(error), shareable=type(error).__name__)
                unexpected.error_type = type(root_cause(error)).__name__
                _supervision.send("error", unexpected)
