"""Defers Ctrl-C until the work reaches a safe point."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def held_back() -> Iterator[Callable[[], None]]:
    """Defer SIGINT until the yielded function is called or the block ends, then raise it."""
    came = threading.Event()

    def stop_if_asked() -> None:
        if came.is_set():
            raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():  # it gets no signals
        yield stop_if_asked
        return
    usual = signal.signal(signal.SIGINT, lambda *_: came.set())
    try:
        yield stop_if_asked
    finally:
        signal.signal(signal.SIGINT, usual)
        stop_if_asked()
