"""Holds Ctrl-C back until the work is at a place where it can stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def held_back() -> Iterator[Callable[[], None]]:
    """Yield a function that raises `KeyboardInterrupt` if one came. So does leaving the block."""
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
