"""Shared memory in which a worker records its current step and when that began.

It outlives a crash, and costs no system call per step.
"""

import mmap
import struct
import time

SIZE = 4096
_HEADER = struct.Struct("dH")


class Board:
    def __init__(self, descriptor: int) -> None:
        self._page = mmap.mmap(descriptor, SIZE)

    def show(self, step: str) -> None:
        name = truncated(step).encode()
        entry = _HEADER.pack(time.monotonic(), len(name)) + name
        self._page[: len(entry)] = entry

    def step(self) -> str:
        length = _HEADER.unpack_from(self._page)[1]
        return self._page[_HEADER.size : _HEADER.size + length].decode(errors="replace")

    def seconds_in_step(self) -> float:
        since: float = _HEADER.unpack_from(self._page)[0]
        return time.monotonic() - since

    def close(self) -> None:
        self._page.close()


def truncated(step: str) -> str:
    """Truncate a step's name from the left to fit in the shared memory."""
    return step[-(SIZE - _HEADER.size) // 4 + 1 :]
