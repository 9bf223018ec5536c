"""Puts a run in its place among the others: how it was narrowed, and what it is compared with."""

import time

from onnx_parity.core.results.report import INSTALLED, Changes, RunInfo


def baseline_name(changes: Changes) -> str:
    if changes.baseline == INSTALLED:
        return INSTALLED
    if changes.baseline_started is None:
        return f"run {changes.baseline}"
    return f"the {_run_name(changes.baseline, changes.baseline_started, changes.baseline_verdict)}"


def narrowing(run: RunInfo | None) -> list[str]:
    """A run of `check` has no suite to be narrowed from."""
    if run is None or not run.source:
        return []
    recorded = [f"-k chose only {' '.join(run.patterns)}."] if run.patterns else []
    recorded += ["Flags changed what it checks."] if run.narrowed else []
    return run.narrowing or recorded


def left_out(run: RunInfo | None) -> list[str]:
    return [
        f"The {_run_name(other['run'], other['started'], other['verdict'])}. {other['why']}"
        for other in (run.left_out if run else ())
    ]


def date_of(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def _run_name(run: str, started: float, verdict: str | None) -> str:
    return f"run of {date_of(started)} ({verdict}, {run})"
