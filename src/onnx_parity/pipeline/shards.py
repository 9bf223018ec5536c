"""Does one shard: hands each case to a supervised worker, and stores the results as one record.

The record is named after the shard, so doing a shard twice counts nothing twice.
"""

import time
from dataclasses import dataclass
from typing import Any

from onnx_parity.errors import CorruptObjectError, ParityError, StoreError, UsageError, describe
from onnx_parity.isolation.child import notify
from onnx_parity.isolation.pool import POOL
from onnx_parity.isolation.worker import StoppedError, Worker
from onnx_parity.pipeline.plan import load_plan
from onnx_parity.results.check import Check, Link
from onnx_parity.storage.store import Store
from onnx_parity.suites.schema import Suite


@dataclass(frozen=True)
class CaseResult:
    checks: list[Check]
    bundle: str | None = None
    seconds: float = 0.0


def read_shard(store: Store, run_id: str, shard: str) -> dict[str, CaseResult]:
    return {
        case: CaseResult(
            list(map(Check.from_dict, entry["checks"])), entry["bundle"], entry["seconds"]
        )
        for case, entry in store.get_record(run_id, f"shards/{shard}")["cases"].items()
    }


def do_shard(run_id: str, name: str) -> None:
    store, plan = Store(), load_plan(run_id)
    shard = plan.shards[name]
    suite = plan.suite.model_copy(update={"expectations": []})  # workers do not judge
    built = read_shard(store, run_id, shard.after) if shard.after else None
    entries: dict[str, Any] = {}
    with POOL, POOL.borrow() as worker:
        for case in shard.cases:
            started, links = time.perf_counter(), plan.links(shard, case)
            try:
                if built is None:
                    result = _build(worker, store, suite, case)
                else:
                    result = _run(worker, store, suite, built[case], links)
            except (StoppedError, StoreError, UsageError):
                raise
            except CorruptObjectError as error:
                result = CaseResult([link.whole("missing", str(error)) for link in links])
            except ParityError as error:
                message = f"Could not check the case: {describe(error)}"
                result = CaseResult([link.whole("error", message) for link in links])
            entries[case] = {
                "bundle": result.bundle,
                "seconds": round(time.perf_counter() - started, 4),
                "checks": [check.to_dict() for check in result.checks],
            }
            notify(("advance", 1))
    store.put_record(run_id, f"shards/{name}", {"cases": entries})


def _build(worker: Worker, store: Store, suite: Suite, case: str) -> CaseResult:
    job = "onnx_parity.stages.build:build_case"
    bundle, checks = worker.call(job, suite, case, step_seconds=suite.timeout)
    return CaseResult(checks, None if bundle is None else store.put_bundle(bundle))


def _run(
    worker: Worker, store: Store, suite: Suite, built: CaseResult, links: list[Link]
) -> CaseResult:
    """One fault fails one link: what `export` has reported is not reported again."""
    unsound = any(c.id.endswith((":model", ":file")) for c in built.checks)
    if built.bundle is None or unsound:
        reason = "There is no valid model that loads; see the export stage."
        return CaseResult([link.whole("skipped", reason) for link in links])
    if not links:
        return CaseResult([])
    failed = {check.inputs for check in built.checks if check.status == "error"}
    job, bundle = "onnx_parity.stages.run:run_bundle", store.get_bundle(built.bundle)
    return CaseResult(worker.call(job, suite, bundle, links, failed, step_seconds=suite.timeout))
