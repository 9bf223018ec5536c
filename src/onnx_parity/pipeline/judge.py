"""Gathers the shards' results into the report: what is missing, what is known, the verdict."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnx_parity.errors import AbsentObjectError, CorruptObjectError
from onnx_parity.pipeline.plan import load_plan
from onnx_parity.pipeline.sharding import remember_costs
from onnx_parity.pipeline.shards import CaseResult, read_shard
from onnx_parity.results.check import Check
from onnx_parity.results.expectations import apply_expectations, stale_expectations
from onnx_parity.results.report import Report
from onnx_parity.storage.store import Store
from onnx_parity.suites.schema import Suite


def judged(
    checks: Sequence[Check],
    suite: Suite,
    versions: Mapping[str, str],
    cases_left_out: Sequence[str],
) -> tuple[list[Check], list[str]]:
    """Apply `strict` and the expectations. Return the checks, and the stale expectations."""
    if suite.strict:
        checks = [replace(c, status="fail") if c.status == "warn" else c for c in checks]
    expectations = [entry for entry in suite.expectations if entry.applies_to(versions)]
    checks, used = apply_expectations(checks, expectations)
    return checks, stale_expectations(checks, expectations, used, cases_left_out)


def idle_tools(suite: Suite, checks: Sequence[Check]) -> tuple[str, ...]:
    """A gate for someone's tool must not pass on the strength of the other checks."""
    tools = [name for name, spec in suite.targets.items() if spec.is_outside]
    tools += [name for name in suite.reserializers if name in suite.known_reserializers]
    used = {check.reserializer or check.target for check in checks if check.status != "skipped"}
    return tuple(
        f"{name} compared nothing. Choose cases that it takes, or see why they were skipped."
        for name in tools
        if name not in used
    )


def judge_run(run_id: str, failures: Mapping[str, str]) -> None:
    """Store the report. `failures` says, for the shards that did not finish, why."""
    store, plan = Store(), load_plan(run_id)
    by_case: dict[str, list[Check]] = {case.id: [] for case in plan.cases}
    built: dict[str, CaseResult] = {}
    run_seconds: Counter[str] = Counter()
    workers: list[dict[str, Any]] = []
    for shard in plan.shards.values():
        why = next((failures[s] for s in (*shard.builds, shard.name) if s in failures), None)
        try:
            record = read_shard(store, run_id, shard.name)
            results = record.cases
            workers += [record.worker] * (record.worker not in workers)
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
    checks, stale = judged(every, plan.suite, plan.run.versions, plan.cases_left_out)
    cases = [
        replace(
            case,
            bundle=built[case.id].bundle,
            build_seconds=built[case.id].seconds,
            run_seconds=run_seconds[case.id],
        )
        for case in plan.cases
    ]
    run = replace(plan.run, seconds=round(time.time() - plan.run.started, 2), workers=workers)
    store.put_report(
        run_id,
        Report(tuple(checks), run, tuple(cases), tuple(stale), idle_tools(plan.suite, checks)),
    )
    remember_costs(store, run.suite, cases)
