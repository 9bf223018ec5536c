"""Provides workers that use a suite's package releases."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from onnx_parity.core.releases import installed
from onnx_parity.core.suites.schema import OwnModel, Suite
from onnx_parity.engines.environments.index import InstallError
from onnx_parity.engines.environments.install import (
    BUILD_STACK,
    by_package,
    make,
    settings_for,
    verify_in_worker,
    versions_in,
    with_fitting_releases,
)
from onnx_parity.engines.processes.pool import POOL, native_worker
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs import job_names
from onnx_parity.runs.model_releases import (
    asked_for,
    choices_for,
    is_installed,
    logged_with,
    require_supported,
)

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
    """Start a worker with the releases of a user's model."""
    prereleases, errors = suite.prereleases or model.prereleases, []
    with contextlib.ExitStack() as stack:
        for choice in choices_for(model, suite):
            try:
                require_supported(choice)
                is_here = len(versions_in(choice)) == len(choice) and all(map(is_installed, choice))
                wanted = [] if is_here else with_fitting_releases(choice, prereleases)
                worker = stack.enter_context(started(wanted, prereleases, _OWN_MODULES))
                break
            except InstallError as error:
                errors.append(error)
        else:
            raise InstallError(f"{errors[-1]}{_how_to_replace(model, suite)}") from None
        yield worker


def _how_to_replace(model: OwnModel, suite: Suite) -> str:
    logged, asked = logged_with(model, suite), asked_for(model, suite)
    others = {n: text for n, text in logged.items() if n not in asked and not is_installed(text)}
    if not (pins := [f"{name}=={release}" for name, release in installed(others).items()]):
        return ""
    return (
        f" The model was logged with {', '.join(others.values())}. To run it on the installed "
        f"releases instead, add `requirements = {json.dumps(pins)}` to its [[model]], or pass "
        f"{' '.join(f'--with {pin}' for pin in pins)}."
    )


def worker_for(model: OwnModel, suite: Suite, usual: Worker) -> AbstractContextManager[Worker]:
    """Return `usual`, which has the suite's releases, unless the model needs a process of its own.

    Code from a registry gets one, since it may change the process for every later model.
    """
    runs_code = model.trust and model.case in suite.logged and suite.logged[model.case].has_code
    has_releases = choices_for(model, suite) != [list(by_package(suite.requirements).values())]
    return started_for(model, suite) if runs_code or has_releases else contextlib.nullcontext(usual)
