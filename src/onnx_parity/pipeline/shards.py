"""Does one shard: hands each case to a supervised worker, and stores the results as one record.

The record is named after the shard, so doing a shard twice counts nothing twice.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from onnx_parity.errors import (
    AbsentObjectError,
    CorruptObjectError,
    ParityError,
    StoreError,
    UsageError,
    describe,
)
from onnx_parity.isolation.child import notify
from onnx_parity.isolation.pool import POOL
from onnx_parity.isolation.worker import StoppedError, Worker
from onnx_parity.pipeline import machine
from onnx_parity.pipeline.devices import absent_targets, device_lock
from onnx_parity.pipeline.plan import load_plan
from onnx_parity.results.check import Check, Link
from onnx_parity.storage.store import Store
from onnx_parity.suites.schema import Suite


@dataclass(frozen=True)
class CaseResult:
    checks: list[Check]
    bundle: str | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class ShardResult:
    cases: dict[str, CaseResult]
    worker: dict[str, Any]  # the pool, hardware and versions of the machine that did it


def read_shard(store: Store, run_id: str, shard: str) -> ShardResult:
    record = store.get_record(run_id, f"shards/{shard}")
    cases = {
        case: CaseResult(
            list(map(Check.from_dict, entry["checks"])), entry["bundle"], entry["seconds"]
        )
        for case, entry in record["cases"].items()
    }
    return ShardResult(cases, record["worker"])


def do_shard(run_id: str, name: str) -> None:
    store, plan = Store(), load_plan(run_id)
    shard = plan.shards[name]
    suite = plan.suite.model_copy(update={"expectations": []})  # workers do not judge
    built = read_shard(store, run_id, shard.after).cases if shard.after else None
    entries: dict[str, Any] = {}
    with POOL, device_lock(shard.pool), POOL.borrow() as worker:
        absent = absent_targets(worker, suite, plan.targets(shard))
        for case in shard.cases:
            started, links = time.perf_counter(), plan.links(shard, case)
            checks = [link.whole(*absent[link.target]) for link in links if link.target in absent]
            links = [link for link in links if link.target not in absent]
            result = _do_case(worker, store, suite, links, None if built is None else built[case])
            entries[case] = {
                "bundle": result.bundle,
                "seconds": round(time.perf_counter() - started, 4),
                "checks": [check.to_dict() for check in (*result.checks, *checks)],
            }
            notify(("advance", 1))
    here = {"pool": shard.pool, "hardware": machine.hardware(), "versions": machine.versions()}
    store.put_record(run_id, f"shards/{name}", {"worker": here, "cases": entries})


def _do_case(
    worker: Worker, store: Store, suite: Suite, links: list[Link], built: CaseResult | None
) -> CaseResult:
    try:
        if built is None:
            return _build(worker, store, suite, links[0].case)
        bundle = store.get_bundle(built.bundle) if built.bundle and links else None
        return CaseResult(later_stages(worker, suite, built.checks, bundle, links))
    except (StoppedError, StoreError, UsageError):
        raise
    except (CorruptObjectError, AbsentObjectError) as error:
        return CaseResult([link.whole("missing", str(error)) for link in links])
    except ParityError as error:
        message = f"Could not check the case: {describe(error)}"
        return CaseResult([link.whole("error", message) for link in links])


def _build(worker: Worker, store: Store, suite: Suite, case: str) -> CaseResult:
    is_own = any(entry.case == case for entry in suite.models)
    job = "onnx_parity.own.jobs:build_model" if is_own else "onnx_parity.stages.build:build_case"
    bundle, checks = worker.call(job, suite, case, step_seconds=suite.timeout)
    return CaseResult(checks, None if bundle is None else store.put_bundle(bundle))


def later_stages(
    worker: Worker, suite: Suite, exported: Sequence[Check], bundle: bytes | None, links: list[Link]
) -> list[Check]:
    """One fault fails one link: what `export` has reported is not reported again."""
    if bundle is None or any(check.id.endswith((":model", ":file")) for check in exported):
        reason = "There is no valid model that loads; see the export stage."
        return [link.whole("skipped", reason) for link in links]
    failed = {check.inputs for check in exported if check.status == "error"}
    job = "onnx_parity.stages.run:run_bundle"
    return (
        worker.call(job, suite, bundle, links, failed, step_seconds=suite.timeout) if links else []
    )
