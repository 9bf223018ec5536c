"""How long a call takes, measured cheaply enough to do for every model."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
_BRIEF = 0.002  # seconds: a first call this short is mostly warming up


def timed(call: Callable[[], Result], *, again: bool = False) -> tuple[Result, float]:
    """Return the first result, and with `again` the better time of two calls that are brief."""
    started = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - started
    if again and seconds < _BRIEF:
        seconds = min(seconds, timed(call)[1])
    return result, float(f"{seconds:.3g}")
