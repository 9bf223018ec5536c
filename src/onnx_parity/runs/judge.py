"""Gathers the shards' results into the report: what is missing, what is known, the verdict."""

import contextlib
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.expectations import (
    apply_expectations,
    known_faults,
    stale_expectations,
)
from onnx_parity.core.results.report import Report, RunInfo
from onnx_parity.core.suites.schema import Suite
from onnx_parity.runs.history.changes import LOOK_BACK, with_changes
from onnx_parity.runs.history.nights import complete_nights, left_out_before, night_of, remember
from onnx_parity.runs.history.upgrading import against_installed
from onnx_parity.runs.plan import Plan, load_plan, versions_for
from onnx_parity.runs.sharding import remember_costs
from onnx_parity.runs.shards import CaseResult, read_shard
from onnx_parity.runs.store import Store
from onnx_parity.runs.unused_settings import unmatched_tolerances, unused_tools


def judged(checks: Sequence[Check], suite: Suite, versions: Mapping[str, str]) -> list[Check]:
    """Apply `strict` and the expectations."""
    return judged_with_stale(checks, suite, versions, None)[0]


def judged_with_stale(
    checks: Sequence[Check],
    suite: Suite,
    versions: Mapping[str, str],
    cases_left_out: Sequence[str] | None,
) -> tuple[list[Check], list[str]]:
    """Return the stale expectations too, which only a whole run's `cases_left_out` can tell."""
    if suite.strict:
        checks = [
            replace(c, status="fail", cause=c.cause or "wrong") if c.status == "warn" else c
            for c in checks
        ]
    expectations = [entry for entry in suite.expectations if entry.applies_to(versions)]
    checks, used = apply_expectations(checks, expectations)
    if cases_left_out is None:
        return checks, []
    return checks, stale_expectations(checks, expectations, used, cases_left_out)


def judge_run(run_id: str, failures: Mapping[str, str]) -> None:
    """Store the report. `failures` says, for the shards that did not finish, why."""
    store, plan = Store(), load_plan(run_id)
    suite = plan.suite
    run = replace(plan.run, left_out=list(left_out_before(store, suite.name, run_id)))
    report = _gathered(store, plan, run, failures, installed=False)
    if suite.against_installed:
        run = replace(
            plan.run, versions=versions_for(suite.model_copy(update={"requirements": []}))
        )
        report = against_installed(report, _gathered(store, plan, run, failures, installed=True))
    else:
        report = _with_history(store, suite, report, run_id)
    store.put_report(run_id, report)
    remember(store, suite.name, night_of(report))
    remember_costs(store, suite.name, report.cases)


def _with_history(store: Store, suite: Suite, report: Report, run_id: str) -> Report:
    nights = complete_nights(store, suite.name, run_id, LOOK_BACK)
    for baseline in [suite.baseline_run] if suite.baseline_run else [night.run for night in nights]:
        with contextlib.suppress(AbsentObjectError, CorruptObjectError):
            return with_changes(report, store.get_report(baseline), nights)
    return report


def _gathered(
    store: Store, plan: Plan, run: RunInfo, failures: Mapping[str, str], *, installed: bool
) -> Report:
    by_case: dict[str, list[Check]] = {case.id: [] for case in plan.cases}
    built: dict[str, CaseResult] = {}
    run_seconds: Counter[str] = Counter()
    workers: list[dict[str, Any]] = []
    for shard in (shard for shard in plan.shards.values() if shard.installed == installed):
        why = next((failures[s] for s in (*shard.builds, shard.name) if s in failures), None)
        try:
            record = read_shard(store, run.id, shard.name)
            results = record.cases
            if record.worker not in workers:
                workers.append(record.worker)
        except AbsentObjectError:
            results = {}
        except CorruptObjectError as error:
            results, why = {}, why or str(error)
        for case in shard.cases:
            result = results.get(case, CaseResult([]))
            answered = {check.link for check in result.checks}
            lost = [link for link in plan.links(shard, case) if link not in answered]
            message = f"No result came back. {why or ''}".strip()
            by_case[case] += [*result.checks, *(link.whole("missing", message) for link in lost)]
            if not shard.builds:
                built[case] = result
            else:
                run_seconds.update({case: result.seconds})

    every = [check for checks in by_case.values() for check in checks]
    checks, stale = judged_with_stale(every, plan.suite, run.versions, plan.cases_left_out)
    cases = [
        replace(
            case,
            bundle=built[case.id].bundle,
            build_seconds=built[case.id].seconds,
            run_seconds=run_seconds[case.id],
            **built[case.id].model,
        )
        for case in plan.cases
    ]
    run = replace(run, seconds=round(time.time() - run.started, 2), workers=workers)
    problems = unused_tools(plan.suite, checks)
    if not run.patterns:  # -k may have left out the models that have the output
        problems += unmatched_tolerances(plan.suite, checks)
    known = known_faults(checks, plan.suite.expectations)
    return Report(tuple(checks), run, tuple(cases), tuple(stale), problems, known_faults=known)
