"""Reads a run's results from its shards, and marks what did not come back as `missing`."""

import time
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, Protocol

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.report import CaseRecord, RunInfo
from onnx_parity.runs.execution.shards import CaseResult, not_beside, read_shard
from onnx_parity.runs.planning.plan import Plan
from onnx_parity.runs.planning.sharding import Shard
from onnx_parity.runs.store.objects import Store


class Failures(Protocol):
    def get(self, shard: str, /) -> str | None:
        """Return why a shard did not finish, or None if it did. This may wait for its end."""


def of_both_sides(
    store: Store, plan: Plan, failures: Failures, build: Shard
) -> dict[str, CaseResult]:
    """Return what an upgrade found for the users' models of one build shard."""
    shards = (own for own in plan.shards.values() if own.of_both and build.name in own.builds)
    if (shard := next(shards, None)) is None:
        return {}
    why = failures.get(shard.name) or ""
    try:
        return read_shard(store, plan.run.id, shard.name).cases
    except (AbsentObjectError, CorruptObjectError):
        return {case: CaseResult([not_beside(case, why, why)]) for case in shard.cases}


class Gathering:
    def __init__(self, store: Store, plan: Plan, failures: Failures, *, installed: bool) -> None:
        self._store, self._plan, self._failures = store, plan, failures
        shards = [shard for shard in plan.shards.values() if shard.installed == installed]
        shards = [shard for shard in shards if not shard.of_both]
        self.builds = [shard for shard in shards if not shard.builds]
        self._built: dict[str, dict[str, Any]] = {}
        self._run_seconds: Counter[str] = Counter()
        self._workers: list[dict[str, Any]] = []
        self._after = defaultdict(list)
        for shard in shards:
            self._after[shard.after].append(shard)
        # A reserializer of folders has one shard for the cases of many builds.
        self._of_folders = self._read_all([shard for shard in shards if shard.after_all])

    def checks(self, build: Shard) -> list[Check]:
        """Return every check of the cases of one build shard."""
        parts = [*self._read_all([build, *self._after[build.name]]), *self._of_folders]
        return [check for case in build.cases for part in parts for check in part.get(case, ())]

    def _read_all(self, shards: list[Shard]) -> list[dict[str, list[Check]]]:
        """Read them once they have all ended."""
        reasons = [list(map(self._failures.get, (*s.builds, s.name))) for s in shards]
        return [
            self._read(shard, next(filter(None, own), None))
            for shard, own in zip(shards, reasons, strict=True)
        ]

    def _read(self, shard: Shard, why: str | None) -> dict[str, list[Check]]:
        results = {}
        try:
            record = read_shard(self._store, self._plan.run.id, shard.name)
            results = record.cases
            if record.worker not in self._workers:
                self._workers.append(record.worker)
        except AbsentObjectError:
            pass
        except CorruptObjectError as error:
            why = why or str(error)
        message, found = f"No result came back. {why or ''}".strip(), {}
        for case in shard.cases:
            result = results.get(case, CaseResult([]))
            answered = {(c.case, c.stage, c.target, c.reserializer) for c in result.checks}
            lost = [
                k for k in self._plan.links(shard, case) if tuple(vars(k).values()) not in answered
            ]
            found[case] = [*result.checks, *(link.whole("missing", message) for link in lost)]
            if shard.builds:
                self._run_seconds.update({case: result.seconds})
            else:
                facts = {"bundle": result.bundle, "build_seconds": result.seconds}
                self._built[case] = facts | result.model
        return found

    def ended(self, run: RunInfo) -> tuple[RunInfo, tuple[CaseRecord, ...]]:
        """Return the run and its cases with what the shards have recorded of them."""
        cases = (
            replace(case, run_seconds=self._run_seconds[case.id], **self._built.pop(case.id))
            for case in self._plan.cases
        )
        seconds = round(time.time() - run.started, 2)
        return replace(run, seconds=seconds, workers=self._workers), tuple(cases)
