"""`onnx-parity worker`."""

import argparse
import contextlib
import os
import sys
from pathlib import Path

from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.core.settings import home, store_location, usable_cores
from onnx_parity.core.suites.loading import builtin_targets
from onnx_parity.core.suites.tools import CPU_POOL, TargetSpec
from onnx_parity.engines.processes.pool import native_worker
from onnx_parity.runs.execution.devices import try_target
from onnx_parity.runs.store.deployed_suites import all_deployed
from onnx_parity.runs.store.objects import Store

_PREFECT_DEFAULTS = {
    "PREFECT_WORKER_QUERY_SECONDS": "1",  # each shard waits this long to be noticed
    "PREFECT_WORKER_HEARTBEAT_SECONDS": "10",  # three missed ones mark the worker offline
}


def execute(arguments: argparse.Namespace) -> int:
    pool, limit = arguments.pool, arguments.limit
    if limit is not None and (limit < 1 or (pool != CPU_POOL and limit > 1)):
        raise UsageError("--limit must be at least 1, and a device takes one shard at a time.")
    targets = builtin_targets()
    for suite in all_deployed(Store()).values():
        targets |= suite.known_targets
    if pool not in (pools := {spec.work_pool for spec in targets.values()}):
        raise UsageError(unknown_name("pool", pool, pools))
    if pool != CPU_POOL:
        _require_a_device(pool, {n: spec for n, spec in targets.items() if spec.work_pool == pool})

    # Flow runs start in temporary folders, with the `python` that PATH gives them.
    store = store_location()
    os.environ["ONNX_PARITY_STORE"] = (
        store if "://" in store else str(Path(store).expanduser().absolute())
    )
    os.environ["ONNX_PARITY_HOME"] = str(home())
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    for name, value in _PREFECT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    from onnx_parity.flows.working import work  # Prefect reads its settings on import

    with contextlib.suppress(KeyboardInterrupt):
        work(pool, limit or (usable_cores() if pool == CPU_POOL else 1))
    return 0


def _require_a_device(pool: str, targets: dict[str, TargetSpec]) -> None:
    with native_worker() as worker:
        trials = {name: try_target(worker, spec) for name, spec in targets.items()}
    lines = [f"  {name}: {trial.device or trial.problem}" for name, trial in trials.items()]
    if not any(trial.device for trial in trials.values()):
        raise UsageError("\n".join([f"No target of the pool {pool} can start here.", *lines]))
    print("\n".join([f"The targets of the pool {pool}:", *lines]), flush=True)
