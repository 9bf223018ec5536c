"""Shows on stderr what a long `check` or `export` is doing."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from onnx_parity.cli.output import console
from onnx_parity.reporting.entries import printable

_QUIET_SECONDS, _REFRESH_SECONDS = 1.0, 0.25
LOG_SECONDS = 20.0  # between two lines, where stderr is a pipe or a file


class Progress:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._phase: Callable[[], str] = str

    def say(self, phase: str, closer: Callable[[], str] = str) -> None:
        """`closer` may tell more exactly what is being done. It is called from another thread."""
        self._phase = lambda: closer() or phase

    def __str__(self) -> str:
        return printable(f"{self._phase()} ({time.monotonic() - self._started:.0f} s)")


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    progress, done, screen = Progress(), threading.Event(), console(stderr=True)

    def on_a_terminal() -> None:
        if not done.wait(_QUIET_SECONDS):
            with screen.status(str(progress)) as status:
                while not done.wait(_REFRESH_SECONDS):
                    status.update(str(progress))

    def in_a_log() -> None:
        while not done.wait(LOG_SECONDS):
            screen.print(f"Working: {progress}", soft_wrap=True)

    thread = threading.Thread(target=on_a_terminal if screen.is_terminal else in_a_log)
    progress.say("Starting")
    thread.start()
    try:
        yield progress
    finally:
        done.set()
        thread.join()
