"""Provides workers that use a suite's package releases."""

import contextlib
from collections.abc import Iterator, Sequence

from onnx_parity.core.suites.schema import OwnModel, Suite
from onnx_parity.engines.environments.install import (
    BUILD_STACK,
    by_package,
    make,
    settings_for,
    verify_in_worker,
    with_fitting_releases,
)
from onnx_parity.engines.processes.pool import POOL, native_worker
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs import job_names

_STACK_MODULES = ("onnx", "onnxruntime", job_names.catalogue.build_case.__module__)
_OWN_MODULES = ("onnx", "onnxruntime", job_names.model_files.examine_entry.__module__)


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
def started(
    requirements: Sequence[str], prereleases: bool = False, modules: Sequence[str] = _STACK_MODULES
) -> Iterator[Worker]:
    """Start a worker whose environment meets `requirements`, and stop it after the block."""
    folder = make(requirements, prereleases, BUILD_STACK) if requirements else None
    with native_worker(settings_for(folder) if folder else None) as worker:
        if folder:
            verify_in_worker(worker, folder, requirements, modules)
        yield worker


@contextlib.contextmanager
def started_for(model: OwnModel, suite: Suite) -> Iterator[Worker]:
    """Start a worker with the releases that a user's model asks for, or else with the suite's.

    In an upgrade the suite's come first, since they are what is being tried.
    """
    theirs, own = by_package(suite.requirements), by_package(model.requirements)
    asked = own | theirs if suite.against_installed else theirs | own
    wanted = with_fitting_releases(
        list(asked.values()), prereleases := suite.prereleases or model.prereleases
    )
    with started(wanted, prereleases, _OWN_MODULES) as worker:
        yield worker
