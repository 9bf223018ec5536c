"""Does one shard: hands each case to a supervised worker, and stores the results as one record.

The record is named after the shard, so doing a shard twice counts nothing twice.
"""

import contextlib
import io
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from onnx_parity.isolation.child import NativeFaultError, notify
from onnx_parity.isolation.pool import POOL
from onnx_parity.isolation.worker import StoppedError, Worker
from onnx_parity.pipeline import machine
from onnx_parity.pipeline.devices import absent_targets, device_lock
from onnx_parity.pipeline.plan import load_plan
from onnx_parity.results.check import OPERATOR_CASES, OWN_CASES, Check, Link
from onnx_parity.storage.store import Store
from onnx_parity.suites.names import EXTRAS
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
    built: dict[str, CaseResult] = {}
    for build in shard.builds:
        built |= read_shard(store, run_id, build).cases
    entries: dict[str, Any] = {}
    with POOL, device_lock(shard.pool), POOL.borrow() as worker:
        absent = absent_targets(worker, suite, plan.targets(shard))
        forms = {}
        if shard.reserializer is not None:
            bundles = _stored_bundles(store, {case: built[case] for case in shard.cases})
            forms = folder_forms(worker, suite, shard.reserializer, bundles)
        for case in shard.cases:
            started, links = time.perf_counter(), plan.links(shard, case)
            checks = [link.whole(*absent[link.target]) for link in links if link.target in absent]
            links = [link for link in links if link.target not in absent]
            result = _do_case(worker, store, suite, links, built.get(case), forms.get(case, {}))
            entries[case] = {
                "bundle": result.bundle,
                "seconds": round(time.perf_counter() - started, 4),
                "checks": [check.to_dict() for check in (*result.checks, *checks)],
            }
            notify(("advance", 1))
    here = {"pool": shard.pool, "hardware": machine.hardware(), "versions": machine.versions()}
    store.put_record(run_id, f"shards/{name}", {"worker": here, "cases": entries})


def _stored_bundles(store: Store, built: Mapping[str, CaseResult]) -> Iterator[tuple[str, bytes]]:
    for case, result in built.items():
        if result.bundle and not any(c.id.endswith((":model", ":file")) for c in result.checks):
            with contextlib.suppress(CorruptObjectError, AbsentObjectError):  # `_do_case` says so
                yield case, store.get_bundle(result.bundle)


def _do_case(
    worker: Worker,
    store: Store,
    suite: Suite,
    links: list[Link],
    built: CaseResult | None,
    forms: Mapping[str, Any],
) -> CaseResult:
    try:
        if built is None:
            return _build(worker, store, suite, links[0].case)
        bundle = store.get_bundle(built.bundle) if built.bundle and links else None
        checks = []
        for engine, group in _by_process(suite, links).items():
            with POOL.borrow(engine) if engine else contextlib.nullcontext(worker) as own:
                checks += later_stages(own, suite, built.checks, bundle, group, forms)
        return CaseResult(checks)
    except (StoppedError, StoreError, UsageError):
        raise
    except (CorruptObjectError, AbsentObjectError) as error:
        return CaseResult([link.whole("missing", str(error)) for link in links])
    except ParityError as error:
        message = f"Could not check the case: {describe(error)}"
        return CaseResult([link.whole("error", message) for link in links])


def _by_process(suite: Suite, links: list[Link]) -> dict[str, list[Link]]:
    """Other people's native engines get a process each: one that corrupts memory harms no other."""
    groups: dict[str, list[Link]] = {}
    for link in links:
        spec = suite.known_targets[link.target]
        groups.setdefault(spec.backend or spec.engine * (spec.engine in EXTRAS), []).append(link)
    return groups


def _build(worker: Worker, store: Store, suite: Suite, case: str) -> CaseResult:
    job = "onnx_parity.stages.build:build_case"
    if any(entry.case == case for entry in suite.models):
        job = "onnx_parity.own.jobs:build_model"
    elif case.startswith((OPERATOR_CASES, OWN_CASES)):
        job = "onnx_parity.operators.jobs:build_case"
    bundle, checks = worker.call(job, suite, case, step_seconds=suite.timeout)
    return CaseResult(checks, None if bundle is None else store.put_bundle(bundle))


def folder_forms(
    worker: Worker, suite: Suite, name: str, bundles: Iterable[tuple[str, bytes]]
) -> dict[str, dict[str, Any]]:
    """Call a reserializer once for all `bundles`. Return for each case its form, by that name."""
    models = {}
    for case, bundle in bundles:
        with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
            models[case] = archive.read("model.onnx")
    job = "onnx_parity.stages.forms:folder_forms"
    forms = worker.call(job, suite, name, models, step_seconds=suite.timeout) if models else {}
    return {case: {name: form} for case, form in forms.items()}


def later_stages(
    worker: Worker,
    suite: Suite,
    exported: Sequence[Check],
    bundle: bytes | None,
    links: list[Link],
    forms: Mapping[str, Any],
) -> list[Check]:
    job, arguments = "onnx_parity.stages.run:run_bundle", (suite, bundle, links, exported, forms)
    try:
        return worker.call(job, *arguments, step_seconds=suite.timeout) if links else []
    except NativeFaultError as fault:  # between two steps, as when damaged memory is freed
        if len(links) == 1:
            return [links[0].whole("error", f"Could not check the case: {fault}")]
        alone = [later_stages(worker, suite, exported, bundle, [link], forms) for link in links]
        checks = [check for found in alone for check in found]
        if any(check.status == "error" for check in checks):
            return checks
        raise
