"""Turns the shards' results into the report: what is known, what has changed, the verdict.

It takes the cases of one build shard at a time, and keeps only the checks that need attention.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.expectations import known_faults
from onnx_parity.core.results.report import INSTALLED, Report, operators_of
from onnx_parity.core.results.totals import Totals
from onnx_parity.core.results.upgrades import ModelUpgrade
from onnx_parity.runs.history import changes, nights
from onnx_parity.runs.history.upgrading import against_installed, as_baseline, moved_pins, not_tried
from onnx_parity.runs.judging.expected_failures import Expecting
from onnx_parity.runs.judging.model_upgrades import checks_of_both, model_upgrade
from onnx_parity.runs.judging.shard_results import Failures, Gathering, of_both_sides
from onnx_parity.runs.judging.unused_settings import Samples
from onnx_parity.runs.planning.plan import Plan, load_plan, versions_for
from onnx_parity.runs.planning.sharding import remember_costs
from onnx_parity.runs.store.check_file import CheckFile
from onnx_parity.runs.store.objects import Store

_FEW_CHECKS = 2000  # a summary of so few has them all


def judge_run(run_id: str, failures: Failures) -> None:
    """Store the report."""
    store, plan = Store(), load_plan(run_id)
    with CheckFile() as checks, contextlib.ExitStack() as stack:
        judge = _Judge(store, plan, failures, checks)
        summary = judge.upgrade() if plan.suite.against_installed else judge.night(stack)
        store.put_checks(run_id, summary, checks)
    nights.remember(store, plan.suite.name, nights.night_of(summary))
    remember_costs(store, plan.suite.name, summary.cases)


def _needs_attention(check: Check) -> bool:
    return check.status not in ("pass", "skipped") or check.change in ("fixed", "drifted", "flaky")


class _Judge:
    def __init__(self, store: Store, plan: Plan, failures: Failures, file: CheckFile) -> None:
        self._store, self._plan, self._failures, self._file = store, plan, failures, file
        self._gathering = Gathering(store, plan, failures, installed=False)
        self._expecting = Expecting(plan.suite, plan.run.versions)
        self._totals, self._samples = Totals(), Samples(plan.suite)
        self._operators = operators_of(plan.cases)
        self._notable: dict[str, list[Check]] = {}  # by case
        self._lost: dict[str, str] = {}

    def night(self, stack: contextlib.ExitStack) -> Report:
        """Compare with the last complete run, if there is one."""
        store, suite, run = self._store, self._plan.suite, self._plan.run
        earlier = nights.complete_nights(store, suite.name, run.id, changes.LOOK_BACK)
        baseline = old = None
        for other in [suite.baseline_run] if suite.baseline_run else [n.run for n in earlier]:
            with contextlib.suppress(AbsentObjectError, CorruptObjectError):
                baseline, old = (
                    store.get_summary(other),
                    stack.enter_context(store.open_checks(other)),
                )
                break
        for build in self._gathering.builds:
            checks = self._expecting.judged(self._gathering.checks(build))
            self._keep(self._compared(checks, old.get(build.cases), other) if old else checks)
        if baseline is None or old is None:
            return self._summary(self._report())
        for case in (case for case in old.cases if case not in self._plan.families):
            self._compared([], old.get([case]), other)
        report = self._report()
        flaky = set(changes.flaky_checks([nights.night_of(report), *earlier]))
        marked = self._file.get({name.partition(":")[0] for name in flaky})
        self._note([replace(c, change="flaky") if c.id in flaky else c for c in marked])
        found = changes.changes_since(baseline, report, earlier, self._lost)
        return self._summary(replace(report, changes=found))

    def upgrade(self) -> Report:
        """Compare with the same checks on the installed releases."""
        plan, totals = self._plan, Totals()
        versions = versions_for(plan.suite.installed_side())
        installed = Gathering(self._store, plan, self._failures, installed=True)
        expecting, untried = Expecting(plan.suite, versions), list[str]()
        models, by_model = {model.case for model in plan.suite.models}, list[ModelUpgrade]()
        for build, twin in zip(self._gathering.builds, installed.builds, strict=True):
            old = expecting.judged(installed.checks(twin))
            totals.add(old, {})
            new = self._expecting.judged(self._gathering.checks(build))
            untried += (own := not_tried(new, old, models))
            both = of_both_sides(self._store, plan, self._failures, build)
            checks = against_installed(new, old, own)
            tried = {case: result for case, result in both.items() if case not in own}
            checks += self._expecting.judged(list(checks_of_both(tried, checks, plan.suite)))
            self._keep(checks := self._compared(checks, as_baseline(old), plan.run.id))
            by_model += (
                model_upgrade(case, result, checks, (old, new), plan.suite, self._lost)
                for case, result in both.items()
            )
        baseline = Report(
            (), *installed.ended(replace(plan.run, versions=versions)), summarizes=totals
        )
        found = changes.changes_since(baseline, report := self._report(), [], self._lost)
        moved = found.versions | moved_pins(plan.suite)
        found = replace(found, baseline=INSTALLED, versions=moved, not_tried=sorted(untried))
        slower = [own["case"] for own in by_model if own["result"] == "slower"]
        found = replace(found, by_model=by_model, slower=slower)
        return self._summary(replace(report, changes=found))

    def _compared(self, checks: list[Check], old: Sequence[Check], baseline: str) -> list[Check]:
        run = self._plan.run
        is_narrowed = run.narrowed or bool(run.patterns)
        self._lost.update(
            changes.lost_checks(checks, old, self._plan.replays, narrowed=is_narrowed)
        )
        return changes.with_changes(checks, old, (baseline, run.id))

    def _keep(self, checks: list[Check]) -> None:
        self._totals.add(checks, self._operators)
        self._samples.add(checks)
        self._note(checks)

    def _note(self, checks: list[Check]) -> None:
        self._file.put(checks)
        for case, own in itertools.groupby(
            sorted(filter(_needs_attention, checks), key=_case), _case
        ):
            self._notable[case] = list(own)

    def _report(self) -> Report:
        plan, suite = self._plan, self._plan.suite
        left_out = list(nights.left_out_before(self._store, suite.name, plan.run.id))
        notable = [check for checks in self._notable.values() for check in checks]

        def checks_of(cases: re.Pattern[str]) -> Iterator[Check]:
            for case in filter(cases.fullmatch, plan.families):
                yield from self._file.get([case])

        return Report(
            tuple(notable),
            *self._gathering.ended(replace(plan.run, left_out=left_out)),
            self._expecting.stale(checks_of, plan.cases_left_out),
            # -k may have left out the models that have a tolerance's output.
            self._samples.problems(with_tolerances=not plan.run.patterns),
            known_faults=known_faults(notable, suite.expectations),
            summarizes=self._totals,
        )

    def _summary(self, report: Report) -> Report:
        """Keep all checks of a case that MLflow gets a model or a tag for, or an alert is about."""
        last = next(
            nights.nights_before(self._store, self._plan.suite.name, self._plan.run.id), None
        )
        whole = {name.partition(":")[0] for name in last.failing} if last else set()
        whole |= {check.case for check in report.checks if check.fails}
        is_small = self._totals.statuses.total() <= _FEW_CHECKS
        checks: list[Check] = []
        for case in report.cases:
            is_whole = is_small or case.id in whole or case.showcase or case.registered
            checks += self._file.get([case.id]) if is_whole else self._notable.get(case.id, ())
        return replace(report, checks=tuple(checks))


def _case(check: Check) -> str:
    return check.case
