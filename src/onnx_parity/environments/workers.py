"""Workers that run in an environment."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from onnx_parity.environments.index import UnmadeError
from onnx_parity.environments.making import BUILD_STACK, make, settings_for
from onnx_parity.isolation.child import NativeFaultError
from onnx_parity.isolation.pool import POOL, native_worker
from onnx_parity.isolation.worker import Worker

_STACK_MODULES = ("onnx", "onnxruntime", "onnx_parity.stages.build")


def prove(
    worker: Worker, folder: Path, requirements: Sequence[str], modules: Sequence[str]
) -> None:
    try:
        worker.call("onnx_parity.environments.making:verify", folder, requirements, modules)
    except NativeFaultError as fault:
        raise UnmadeError(f"The environment for {' '.join(requirements)} {fault}") from None


@contextlib.contextmanager
def borrowed(requirements: Sequence[str], prereleases: bool, kind: str = "") -> Iterator[Worker]:
    """Borrow from the pool a worker that has a suite's releases of the whole stack."""
    if not requirements:
        with POOL.borrow(kind) as worker:
            yield worker
        return
    folder = make(requirements, prereleases, BUILD_STACK)
    with POOL.borrow(f"{folder} {kind}", settings_for(folder)) as worker:
        prove(worker, folder, requirements, _STACK_MODULES)
        yield worker


@contextlib.contextmanager
def started(requirements: Sequence[str], prereleases: bool = False) -> Iterator[Worker]:
    """As `borrowed`, for a worker that ends with the block."""
    folder = make(requirements, prereleases, BUILD_STACK) if requirements else None
    with native_worker(settings_for(folder) if folder else None) as worker:
        if folder:
            prove(worker, folder, requirements, _STACK_MODULES)
        yield worker
