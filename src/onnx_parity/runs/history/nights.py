"""A summary of each run, stored by suite, so that history queries need not read reports."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError
from onnx_parity.core.results.report import Report
from onnx_parity.runs.store.objects import Store, key_part

HISTORY = "history"
NEWEST = "~"  # it sorts after every run's id
_TREND = 20  # runs


@dataclass(frozen=True)
class Night:
    run: str
    started: float
    seconds: float
    verdict: str
    counts: dict[str, int]
    narrowed: bool  # by -k, or by a flag that changes what is checked
    complete: bool  # nothing was missing
    on_device: int
    worst_error: float
    versions: dict[str, str]
    hardware: dict[str, str]
    failing: list[str]
    bundles: dict[str, str] = field(default_factory=dict)  # these three by case
    models: dict[str, str] = field(default_factory=dict)
    failed_replays: dict[str, dict[str, str]] = field(default_factory=dict)
    latencies: dict[str, dict[str, float]] = field(default_factory=dict)  # by target, then case
    narrowing: list[str] = field(default_factory=list)


def night_of(report: Report) -> Night:
    run, checks, totals = report.run, report.checks, report.totals
    assert run is not None
    replayed = {check.case for check in checks if check.stage == "replay" and check.fails}
    of_targets = {
        f"{package} of {target}": version
        for target, versions in run.target_versions.items()
        for package, version in versions.items()
        if target in totals.targets
    }
    return Night(
        run.id,
        run.started,
        run.seconds,
        report.verdict,
        report.counts,
        narrowed=run.narrowed or bool(run.patterns),
        complete=report.is_complete,
        on_device=totals.on_device.total(),
        worst_error=totals.worst_error,
        versions=run.versions | of_targets,
        hardware=run.hardware | _workers(report),
        failing=[check.id for check in checks if check.fails],
        bundles={case.id: case.bundle for case in report.cases if case.bundle},
        models={case.id: case.model_hash for case in report.cases if case.model_hash},
        failed_replays={case.id: case.replays for case in report.cases if case.id in replayed},
        latencies=totals.latencies,
        narrowing=run.narrowing,
    )


def _workers(report: Report) -> dict[str, str]:
    assert report.run is not None
    processors = {worker["hardware"]["cpu"] for worker in report.run.workers}
    devices = set(filter(None, report.totals.devices))
    found = {"workers' processors": processors - {report.run.hardware["cpu"]}, "devices": devices}
    return {part: ", ".join(sorted(names)) for part, names in found.items() if names}


def folder_of(suite: str) -> str:
    return f"{HISTORY}/{key_part(suite)}"


def remember(store: Store, suite: str, night: Night) -> None:
    store.put_note(folder_of(suite), night.run, vars(night))


def _runs_before(store: Store, suite: str, run: str) -> Iterator[Night]:
    for name in reversed(store.note_names(folder_of(suite))):
        with contextlib.suppress(AbsentObjectError, CorruptObjectError):
            if name < run:
                yield Night(**store.get_note(folder_of(suite), name))


def nights_before(store: Store, suite: str, run: str) -> Iterator[Night]:
    """Yield the earlier runs that checked the whole suite, the newest first."""
    return (night for night in _runs_before(store, suite, run) if not night.narrowed)


def left_out_before(store: Store, suite: str, run: str) -> Iterator[dict[str, Any]]:
    """Yield the narrowed runs in the trend's span, and the others passed over for a baseline."""
    whole, has_baseline = 1, False
    for night in _runs_before(store, suite, run):
        why = None
        if night.narrowed:
            why = " ".join(["It was narrowed, so trends and charts omit it.", *night.narrowing])
        elif (whole := whole + 1) >= _TREND:
            return
        elif not has_baseline and not (has_baseline := _can_be_baseline(store, night)):
            why = f"It is no baseline: it is {'not in MLflow' if night.complete else 'incomplete'}."
        if why:
            yield {"run": night.run, "started": night.started, "verdict": night.verdict, "why": why}


def _can_be_baseline(store: Store, night: Night) -> bool:
    return night.complete and store.is_published(night.run)


def trend_of(store: Store, report: Report, most: int = _TREND) -> list[dict[str, Any]]:
    """Return the headline figures of recent runs, the oldest first and this one last."""
    assert report.run is not None
    earlier = itertools.islice(nights_before(store, report.run.suite, report.run.id), most - 1)
    keys = ("run", "started", "verdict", "counts", "seconds", "on_device", "worst_error")
    nights = [night_of(report), *earlier]
    return [{key: getattr(night, key) for key in keys} for night in reversed(nights)]


def complete_nights(store: Store, suite: str, run: str, most: int) -> list[Night]:
    """Return up to `most` earlier runs that can be a baseline: complete and published."""
    whole = (n for n in nights_before(store, suite, run) if _can_be_baseline(store, n))
    return list(itertools.islice(whole, most))
