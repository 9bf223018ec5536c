"""Defers Ctrl-C until the work reaches a safe point."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Defer SIGINT until the yielded function is called or the block ends, then raise it."""
    interrupted = threading.Event()

    def stop_if_asked() -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():  # it gets no signals
        yield stop_if_asked
        return
    previous = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield stop_if_asked
    finally:
        signal.signal(signal.SIGINT, previous)
        stop_if_asked()
