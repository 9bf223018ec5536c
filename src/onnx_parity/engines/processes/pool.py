"""The workers of this process, shared by every shard that it runs."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping

from onnx_parity.engines.processes.worker import StoppedError, Worker

# Shards already use every core, and one thread makes sums repeatable.
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_prestarted: list[Worker] = []


def native_worker(settings: Mapping[str, str] | None = None) -> Worker:
    """Return a worker for training, conversion and inference."""
    if _prestarted and not settings:
        return _prestarted.pop()
    threads = {name: os.environ.get(name, "1") for name in _ONE_THREAD}
    # skl2onnx iterates over sets, so the bytes of an export depend on the hash seed.
    return Worker({**threads, "PYTHONHASHSEED": "0", **(settings or {})})


def start_ahead(job: Callable[..., object]) -> None:
    """Start the next worker now, so that its imports overlap with the caller's."""
    worker = native_worker()
    worker.start(job.__module__)
    _prestarted.append(worker)


class WorkerPool:
    """Reusable workers that threads can borrow while the pool is entered as a context."""

    def __init__(self) -> None:
        self._all: list[Worker] = []
        self._idle: dict[str, list[Worker]] = {}
        self._users = 0
        self._stopped = False
        self._lock = threading.Lock()

    def __enter__(self) -> "WorkerPool":
        with self._lock:
            self._users += 1
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            self._users = max(self._users - 1, 0)
            interrupted = error_type is not None and not issubclass(error_type, Exception)
            if self._users and not interrupted:
                return
        self.stop()

    def stop(self, *, permanently: bool = False) -> None:
        """End every worker now. Threads that have one, or ask for one, get `StoppedError`."""
        with self._lock:
            self._stopped |= permanently
            self._users = 0
            workers, self._all, self._idle = self._all, [], {}
        for worker in workers:
            worker.close()

    @contextlib.contextmanager
    def borrow(self, kind: str = "", settings: Mapping[str, str] | None = None) -> Iterator[Worker]:
        """Yield a worker. It is reused only for the same `kind`, which must imply `settings`."""
        with self._lock:
            if self._stopped or not self._users:
                raise StoppedError("The run was stopped.")
            if self._idle.get(kind):
                worker = self._idle[kind].pop()
            else:
                worker = native_worker(settings)
                self._all.append(worker)
        try:
            yield worker
        finally:
            with self._lock:
                if worker in self._all:
                    self._idle.setdefault(kind, []).append(worker)


POOL = WorkerPool()
