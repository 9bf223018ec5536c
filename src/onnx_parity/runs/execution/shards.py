"""Runs one shard, case by case, and stores the results as one record.

The record is named after the shard, so a retry overwrites it and nothing is counted twice.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from onnx_parity.core.errors import (
    AbsentObjectError,
    CorruptObjectError,
    ParityError,
    StoreError,
    UsageError,
)
from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.results.explanations import with_reproductions
from onnx_parity.engines.environments.index import InstallError
from onnx_parity.engines.processes.child import notify
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.engines.processes.worker import StoppedError, Worker
from onnx_parity.runs.execution import case_stages
from onnx_parity.runs.execution.both_sides import beside_each_other
from onnx_parity.runs.execution.devices import absent_targets, device_locks
from onnx_parity.runs.execution.explainer import Explainer
from onnx_parity.runs.planning import machine
from onnx_parity.runs.planning.plan import Plan, load_plan
from onnx_parity.runs.planning.sharding import Shard
from onnx_parity.runs.store.objects import Store, digest
from onnx_parity.runs.workers import borrowed


@dataclass(frozen=True)
class CaseResult:
    checks: list[Check]
    bundle: str | None = None
    seconds: float = 0.0
    model: dict[str, Any] = field(default_factory=dict)  # its `model_hash` and `model_bytes`


@dataclass(frozen=True)
class ShardResult:
    cases: dict[str, CaseResult]
    worker: dict[str, Any]  # the pool, hardware and versions of the machine that did it


def read_shard(store: Store, run_id: str, shard: str) -> ShardResult:
    record = store.get_record(run_id, f"shards/{shard}")
    cases = {
        case: CaseResult(**{**entry, "checks": list(map(Check.from_dict, entry["checks"]))})
        for case, entry in record["cases"].items()
    }
    return ShardResult(cases, record["worker"])


def do_shard(run_id: str, name: str) -> list[Check]:
    """Store the results, and return the checks, to which no expectation is applied yet."""
    store, plan = Store(), load_plan(run_id)
    shard = plan.shards[name]
    with POOL:
        results = dict((_of_both_sides if shard.of_both else _of_one_side)(store, plan, shard))
    entries = {
        case: {**vars(result), "checks": [check.to_dict(brief=True) for check in result.checks]}
        for case, result in results.items()
    }
    here = {"pool": shard.pool, "hardware": machine.hardware(), "versions": machine.versions()}
    store.put_record(run_id, f"shards/{name}", {"worker": here, "cases": entries})
    return [check for result in results.values() for check in result.checks]


def _of_one_side(store: Store, plan: Plan, shard: Shard) -> list[tuple[str, CaseResult]]:
    work = _Work(store, plan, shard)
    try:
        with (
            borrowed(work.suite.requirements, work.suite.prereleases) as worker,
            device_locks(worker, plan.targets(shard).values()),
        ):
            return list(work.results(worker))
    except InstallError as error:
        return [
            (
                case,
                CaseResult([own.whole("missing", str(error)) for own in plan.links(shard, case)]),
            )
            for case in shard.cases
        ]


def _of_both_sides(store: Store, plan: Plan, shard: Shard) -> Iterator[tuple[str, CaseResult]]:
    sides = [read_shard(store, plan.run.id, build).cases for build in shard.builds]
    suite = plan.suite.model_copy(update={"expectations": []})
    for case in shard.cases:
        built, result = [side[case] for side in sides], CaseResult([])
        has_run = (any(c.inputs == "data" and c.has_compared for c in own.checks) for own in built)
        if all(has_run) and all(own.bundle for own in built):
            try:
                bundles = [store.get_bundle(str(own.bundle)) for own in built]
                checks, timings = beside_each_other(suite, case, bundles)
                result = CaseResult(checks, model={"timings": timings})
            except (StoppedError, StoreError):
                raise
            except ParityError as error:
                result = CaseResult([not_beside(case, str(error), error.shareable)])
        yield case, result
        notify(("advance", 1))


def not_beside(case: str, why: str, shareable: str) -> Check:
    said, shareable = (
        f"Its two sides were not compared. {own}".strip() for own in (why, shareable)
    )
    return Link(case, "export").whole("missing", said, "answers", shareable=shareable)


class _Work:
    def __init__(self, store: Store, plan: Plan, shard: Shard) -> None:
        self._store, self._plan, self._shard = store, plan, shard
        # The installed side of an upgrade is only a baseline, so its failures are not explained.
        seconds = 0 if shard.installed else plan.suite.explain_seconds / len(plan.shards)
        # Workers get no expectations: only the judge applies them.
        changes: dict[str, Any] = {"expectations": [], "explain_seconds": seconds}
        suite = plan.suite.installed_side() if shard.installed else plan.suite
        self.suite = suite.model_copy(update=changes)
        applying = [e for e in plan.suite.expectations if e.applies_to(plan.run.versions)]
        self._explainer = Explainer(self.suite, applying, seconds)
        self._built: dict[str, CaseResult] = {}
        for build in shard.builds:
            self._built |= read_shard(store, plan.run.id, build).cases

    def results(self, worker: Worker) -> Iterator[tuple[str, CaseResult]]:
        plan, shard, rewritten = self._plan, self._shard, {}
        absent = absent_targets(worker, self.suite, plan.targets(shard))
        if shard.reserializer is not None:
            rewritten = case_stages.rewrite_folder(
                worker, self.suite, shard.reserializer, self._bundles()
            )
        for case in shard.cases:
            started, links = time.perf_counter(), plan.links(shard, case)
            lacking = [link.whole(*absent[link.target]) for link in links if link.target in absent]
            replays = [link for link in links if link.stage == "replay"]
            links = [link for link in links if link.target not in absent and link not in replays]
            result = self._attempt(
                links, functools.partial(self._do, worker, rewritten.get(case, {}))
            )
            replayed = self._attempt(replays, functools.partial(self._replay, worker))
            checks = with_reproductions([*result.checks, *replayed.checks, *lacking], self._keep)
            seconds = round(time.perf_counter() - started, 4)
            yield case, replace(result, checks=checks, seconds=seconds)
            notify(("advance", 1))

    def _keep(self, name: str, files: Mapping[str, bytes]) -> str:
        return self._store.put_files(self._plan.run.id, f"reproductions/{name}", files)

    def _bundles(self) -> Iterator[tuple[str, bytes]]:
        for case in self._shard.cases:
            built = self._built[case]
            if built.bundle and not any(c.kind in ("model", "file") for c in built.checks):
                with contextlib.suppress(CorruptObjectError, AbsentObjectError):  # `_do` reports it
                    yield case, self._store.get_bundle(built.bundle)

    @staticmethod
    def _attempt(links: list[Link], work: Callable[[list[Link]], CaseResult]) -> CaseResult:
        try:
            return work(links) if links else CaseResult([])
        except (StoppedError, StoreError, UsageError):
            raise
        except (CorruptObjectError, AbsentObjectError, InstallError) as error:
            return CaseResult([link.whole("missing", str(error)) for link in links])
        except ParityError as error:
            return CaseResult([case_stages.not_checked(link, error) for link in links])

    def _do(
        self, worker: Worker, rewritten: case_stages.Rewritten, links: list[Link]
    ) -> CaseResult:
        case = links[0].case
        if (built := self._built.get(case)) is not None:
            bundle = self._store.get_bundle(built.bundle) if built.bundle else None
            return CaseResult(
                case_stages.later_stages(
                    worker, self._explainer, built.checks, bundle, links, rewritten
                )
            )
        bundle, checks = case_stages.build(worker, self.suite, case)
        checks = self._explainer.with_explanations(worker, bundle, checks, {})
        if bundle is None:
            return CaseResult(checks)
        model = case_stages.model_of(bundle)
        facts = {"model_hash": digest(model)[:16], "model_bytes": len(model)}
        return CaseResult(checks, self._store.put_bundle(bundle), model=facts)

    def _replay(self, worker: Worker, links: list[Link]) -> CaseResult:
        replays = self._plan.replays[links[0].case]
        bundles = {run: self._store.get_bundle(bundle) for bundle, run in replays.items()}
        return CaseResult(case_stages.replay(worker, self._explainer, links[0].case, bundles))
