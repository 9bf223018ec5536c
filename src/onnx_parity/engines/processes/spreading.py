"""Spreads a list of jobs over a worker and some further ones."""

import contextlib
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from onnx_parity.engines.processes.pool import native_worker
from onnx_parity.engines.processes.worker import Worker

Item = TypeVar("Item")
Returned = TypeVar("Returned")


def map_over_workers(
    function: Callable[[Worker, Item], Returned], items: Sequence[Item], first: Worker, *, more: int
) -> list[Returned]:
    """Return `function(worker, item)` for each item, in order. An exception ends the work.

    `more` workers are started beside `first`, and stopped at the end.
    """
    waiting: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in range(len(items)):
        waiting.put(number)
    results: dict[int, Returned] = {}
    has_failed = False

    def work(worker: Worker) -> None:
        nonlocal has_failed
        while not has_failed:
            try:
                number = waiting.get_nowait()
            except queue.Empty:
                return
            try:
                results[number] = function(worker, items[number])
            except BaseException:
                has_failed = True
                raise

    with contextlib.ExitStack() as stack:
        others = [stack.enter_context(native_worker()) for _ in range(more)]
        threads = stack.enter_context(ThreadPoolExecutor(max(more, 1)))
        for worker in others:  # after an error, this frees the thread that waits for it
            stack.callback(worker.close)
        futures = [threads.submit(work, worker) for worker in others]
        work(first)
        for future in futures:
            future.result()
    return [results[number] for number in range(len(items))]
