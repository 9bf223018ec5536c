"""Shared memory in which a worker records its current step and when that began.

It outlives a crash, and costs no system call per step. It also has the work's phase, in words.
"""

import mmap
import struct
import time

_STEP_SIZE, _PHASE_SIZE = 4096, 128
SIZE = _STEP_SIZE + _PHASE_SIZE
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

    def announce(self, phase: str) -> None:
        self._page[_STEP_SIZE:] = phase.encode(errors="replace")[:_PHASE_SIZE].ljust(_PHASE_SIZE)

    def phase(self) -> str:
        return self._page[_STEP_SIZE:].decode(errors="replace").strip("\0 ")

    def seconds_in_step(self) -> float:
        since: float = _HEADER.unpack_from(self._page)[0]
        return time.monotonic() - since

    def close(self) -> None:
        self._page.close()


def truncated(step: str) -> str:
    """Truncate a step's name from the left to fit in the shared memory."""
    return step[-(_STEP_SIZE - _HEADER.size) // 4 + 1 :]
