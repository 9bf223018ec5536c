"""Removes old runs, and the bundles that nothing refers to any more."""

import calendar
import contextlib
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from onnx_parity.core.errors import AbsentObjectError, ParityError
from onnx_parity.core.suites.schema import Suite
from onnx_parity.runs.history.nights import NEWEST, complete_nights, folder_of
from onnx_parity.runs.planning.plan import Plan, load_plan
from onnx_parity.runs.store.deployed_suites import all_deployed
from onnx_parity.runs.store.objects import Store

DAY = 86400.0
_ABANDONED_AFTER = 2 * DAY  # past its deadline, with no report
_RECHECK_EVERY = 500  # bundles removed between checks for a new run


@dataclass
class Pruning:
    runs: dict[str, str | None] = field(default_factory=dict)  # to remove, each with its suite
    bundles: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # old runs that stay, and why
    in_progress: list[str] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)  # every run in the store when this was chosen


def _started(run: str) -> float:
    if not re.match(r"\d{8}-\d{6}-", run):
        return time.time()  # not ours, so never old
    return calendar.timegm(time.strptime(run[:15], "%Y%m%d-%H%M%S"))


def _plan(store: Store, run: str) -> Plan | None:
    return load_plan(run) if store.has_record(run, "plan") else None  # `check --log` has none


def choose(store: Store, days: float) -> Pruning:
    """Choose what to remove. Raises on an unreadable record, whose references are unknown."""
    found, now = Pruning(seen=store.runs()), time.time()
    suites: dict[str, list[Suite]] = defaultdict(list)  # by name; these decide which runs stay
    names: dict[str, str | None] = {}
    has_whole_run: set[str] = set()
    for run in reversed(found.seen):
        plan, is_done = _plan(store, run), store.has_record(run, "report")
        names[run] = plan.suite.name if plan else None
        if plan is None:
            continue
        if not is_done and now < _started(run) + plan.suite.fleet.deadline + _ABANDONED_AFTER:
            found.in_progress.append(run)
        if run in found.in_progress or plan.suite.name not in has_whole_run:
            suites[plan.suite.name].append(plan.suite)
        if is_done and not (plan.run.patterns or plan.suite.narrowed):
            has_whole_run.add(plan.suite.name)
    for name, suite in all_deployed(store).items():
        suites[name].append(suite)
    reasons = dict(_needed(store, suites, found.in_progress))
    for run in (run for run in found.seen if _started(run) < now - days * DAY):
        is_unpublished = store.has_record(run, "report") and not store.is_published(run)
        if reason := reasons.get(run) or ("it is not published yet" if is_unpublished else ""):
            found.kept[run] = reason
        else:
            found.runs[run] = names[run]
    # A shard says which bundles it uses only when it ends, so a run in progress may use any.
    if not found.in_progress:
        used = {b for run in found.seen if run not in found.runs for b in _bundles_of(store, run)}
        found.bundles = [
            b for b in store.bundles() if b not in used and re.fullmatch("[0-9a-f]{64}", b)
        ]
    return found


def _needed(
    store: Store, suites: dict[str, list[Suite]], in_progress: list[str]
) -> Iterator[tuple[str, str]]:
    for name, versions in suites.items():
        nights = max(suite.replay.nights for suite in versions)
        for before in (NEWEST, *in_progress):
            kept = complete_nights(store, name, before, max(nights, 1))
            yield from ((night.run, f"{name} replays it") for night in kept[1:])
            yield from ((night.run, f"it is the baseline of {name}") for night in kept[:1])
        for suite in versions:
            yield from (
                (run, f"{name} names it") for run in (*suite.replay.runs, suite.baseline_run) if run
            )
    yield from ((run, "it is in progress") for run in in_progress)


def _bundles_of(store: Store, run: str) -> Iterator[str]:
    if store.has_record(run, "report"):
        for record in store.get_summary(run).cases:
            yield from filter(None, (record.bundle, *record.replays))
    elif plan := _plan(store, run):  # `publish` can still judge it
        for shard in plan.shards:
            with contextlib.suppress(AbsentObjectError):
                cases = store.get_record(run, f"shards/{shard}")["cases"].values()
                yield from (case["bundle"] for case in cases if case["bundle"])


def apply_pruning(store: Store, pruning: Pruning) -> None:
    def raise_if_new_run() -> None:
        if set(store.runs()) - set(pruning.seen):
            raise ParityError("A run has started, so pruning stopped. Prune again after it.")

    for run, suite in pruning.runs.items():
        raise_if_new_run()
        if suite is not None:  # first, so that no later run looks for it
            store.remove_note(folder_of(suite), run)
        store.remove_run(run)
    for start in range(0, len(pruning.bundles), _RECHECK_EVERY):
        raise_if_new_run()
        store.remove_bundles(pruning.bundles[start : start + _RECHECK_EVERY])
