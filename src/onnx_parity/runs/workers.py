"""Provides workers that use a suite's package releases."""

import contextlib
from collections.abc import Iterator, Sequence

from onnx_parity.engines.environments.install import (
    BUILD_STACK,
    make,
    settings_for,
    verify_in_worker,
)
from onnx_parity.engines.processes.pool import POOL, native_worker
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs import jobs

_STACK_MODULES = ("onnx", "onnxruntime", jobs.catalogue.build_case.__module__)


@contextlib.contextmanager
def borrowed(requirements: Sequence[str], prereleases: bool, kind: str = "") -> Iterator[Worker]:
    """Borrow a pool worker whose environment meets `requirements`."""
    if not requirements:
        with POOL.borrow(kind) as worker:
            yield worker
        return
    folder = make(requirements, prereleases, BUILD_STACK)
    with POOL.borrow(f"{folder} {kind}", settings_for(folder)) as worker:
        verify_in_worker(worker, folder, requirements, _STACK_MODULES)
        yield worker


@contextlib.contextmanager
def started(requirements: Sequence[str], prereleases: bool = False) -> Iterator[Worker]:
    """Start a worker whose environment meets `requirements`, and stop it after the block."""
    folder = make(requirements, prereleases, BUILD_STACK) if requirements else None
    with native_worker(settings_for(folder) if folder else None) as worker:
        if folder:
            verify_in_worker(worker, folder, requirements, _STACK_MODULES)
        yield worker
