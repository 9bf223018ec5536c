"""Which targets can start on this machine, and what it means for a run when one cannot."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Status
from onnx_parity.core.suites.names import EXTRAS
from onnx_parity.core.suites.schema import Suite
from onnx_parity.core.suites.tools import CPU_POOL, TargetSpec
from onnx_parity.engines.environments.install import make
from onnx_parity.engines.processes.child import NativeFaultError
from onnx_parity.engines.processes.worker import StoppedError, Worker
from onnx_parity.runs import job_names

_START_SECONDS = 120


@dataclass(frozen=True)
class Trial:
    device: str | None = None
    problem: str | None = None
    crashed: bool = False


def try_target(worker: Worker, spec: TargetSpec, folder: str | None = None) -> Trial:
    try:
        if spec.requirements:  # outside the worker, so that downloading has no step timeout
            make(spec.requirements, spec.prereleases, ["onnx"])
        return Trial(
            device=worker.call(job_names.trial.try_out, spec, folder, step_seconds=_START_SECONDS)
        )
    except StoppedError:
        raise
    except ParityError as error:
        return Trial(problem=describe(error), crashed=isinstance(error, NativeFaultError))


def _is_always_required(spec: TargetSpec) -> bool:
    """Whether a target is implicitly required: a user's own engine, or a requested release."""
    return spec.is_outside or bool(spec.requirements)


def _may_be_absent(spec: TargetSpec) -> bool:
    return spec.on_device or _is_always_required(spec) or spec.engine in EXTRAS


def absent_targets(
    worker: Worker, suite: Suite, targets: Mapping[str, TargetSpec]
) -> dict[str, tuple[Status, str]]:
    """Return the status and message that each target which cannot start gives its checks."""
    trials = {
        name: try_target(worker, spec, suite.folder) if _may_be_absent(spec) else Trial()
        for name, spec in targets.items()
    }
    working = [name for name, trial in trials.items() if trial.problem is None]
    required = [
        *suite.required,
        *(globs.escape(n) for n, t in targets.items() if _is_always_required(t)),
    ]
    unmet = [g for g in required if not any(globs.matches(g, name) for name in working)]
    return {
        name: (
            "missing" if trial.crashed or any(globs.matches(g, name) for g in unmet) else "skipped",
            f"{name} cannot start: {trial.problem}",
        )
        for name, trial in trials.items()
        if trial.problem is not None
    }


@contextlib.contextmanager
def device_locks(worker: Worker, targets: Iterable[TargetSpec]) -> Iterator[None]:
    """Allow one shard per device, across a user's workers and runs."""
    ids = {spec.device_id for spec in targets if spec.work_pool != CPU_POOL}
    keys = {worker.call(job_names.trial.device_key, n, step_seconds=_START_SECONDS) for n in ids}
    with contextlib.ExitStack() as stack:
        for key in sorted(keys):
            name = f"onnx-parity-{os.getuid()}-device-{quote(key, safe='')}.lock"
            stack.enter_context(FileLock(Path(tempfile.gettempdir(), name)))
        yield
