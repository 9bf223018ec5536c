"""Compares a run with its baseline. Statuses are not changed: an old failure still fails."""

import itertools
import statistics
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnx_parity.core.results.check import Check
from onnx_parity.core.results.report import Changes, Report
from onnx_parity.runs.history.nights import Night, night_of

LOOK_BACK = 10  # complete runs
_FLIPS = 3  # breaking once and being fixed is two
_DRIFT, _LOSS_DRIFT = 10, 1.25
_FLOAT32_STEP, _FLOAT64_STEP = 1.2e-7, 2.3e-16
_SLOWER, _NOTICEABLE_SECONDS, _NIGHTS_FOR_A_MEDIAN = 3, 0.002, 3


def with_changes(
    checks: Sequence[Check], old: Sequence[Check], runs: tuple[str, str]
) -> list[Check]:
    """Say of each check of some cases how it has changed. `runs` are the baseline's id and ours."""
    before = {check.id: check for check in old}
    # A model that did not load had one check, and now has many.
    broken = {c.link for c in old if c.inputs is None and (c.fails or c.expectation)}
    broken -= {check.link for check in checks if check.inputs is None and check.id in before}
    marked = []
    for check in checks:
        was = before.get(check.id)
        change = _change(check, was, bool(broken) and check.link in broken)
        since = (was.since or runs[0] if was and was.fails else runs[1]) if check.fails else None
        is_marked = (check.change, check.since) == (change, since)
        marked.append(check if is_marked else replace(check, change=change, since=since))
    return marked


def changes_since(
    baseline: Report, report: Report, nights: Sequence[Night], lost: Mapping[str, str]
) -> Changes:
    """`nights` are earlier complete runs, newest first."""
    assert report.run is not None
    assert baseline.run is not None
    tonight, then = night_of(report), night_of(baseline)
    return Changes(
        then.run,
        _differences(then.versions, tonight.versions),
        _differences(then.hardware, tonight.hardware),
        [case for case, model in tonight.models.items() if then.models.get(case, model) != model],
        dict(lost),
        list(_slower(tonight, nights)),
        _differences(settings, report.run.settings) if (settings := baseline.run.settings) else {},
        then.started,
        then.verdict,
    )


def _change(check: Check, old: Check | None, was_broken: bool) -> str:
    agrees = check.status in ("pass", "warn")
    if check.fails:
        return "failing" if old and old.fails else "new"
    if old is None or (agrees and old.status in ("skipped", "missing")):
        return "fixed" if agrees and was_broken else "added"
    if agrees and (old.fails or old.status == "known"):
        return "fixed"
    if check.status == "known" and old.status in ("pass", "warn"):
        return "drifted"
    return "drifted" if agrees and _has_grown(old, check) else "unchanged"


def _has_grown(old: Check, new: Check) -> bool:
    """Whether the error grew notably. Errors below one rounding step count as one step."""
    if (old.status, new.status) == ("pass", "warn"):
        return True
    if old.loss and new.loss:
        before, after = (_lost(check.loss or {}) for check in (old, new))
        if after > _LOSS_DRIFT * max(before, _FLOAT32_STEP):
            return True
    was, now = old.max_scaled_error or 0.0, new.max_scaled_error or 0.0
    step = 10 * _FLOAT64_STEP if 0 < was < _FLOAT32_STEP**2 else _FLOAT32_STEP
    return now > _DRIFT * max(was, step)


def _lost(loss: Mapping[str, Any]) -> float:
    """Leave the labels out, since one more that turns can double their loss."""
    agreements = [own["agreement"] for own in loss["outputs"].values()]
    return max((1 - own for own in agreements if own is not None), default=0.0)


def flaky_checks(nights: Sequence[Night]) -> Iterator[str]:
    """Yield the checks that keep flipping with no change of version, hardware or model."""
    flips: dict[str, int] = {}
    for later, earlier in itertools.pairwise(nights):
        if (later.versions, later.hardware) != (earlier.versions, earlier.hardware):
            continue
        for check in set(later.failing) ^ set(earlier.failing):
            case = check.partition(":")[0]
            is_same = later.models.get(case) == earlier.models.get(case)
            flips[check] = flips.get(check, 0) + (1 if is_same and later.complete else 0)
    return (check for check, count in flips.items() if count >= _FLIPS)


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, list[str | None]]:
    return {k: [old.get(k), new.get(k)] for k in {**old, **new} if old.get(k) != new.get(k)}


def lost_checks(
    checks: Sequence[Check], earlier: Sequence[Check], replayed: Container[str], *, narrowed: bool
) -> Iterator[tuple[str, str]]:
    """Yield each check that compared values in the baseline and does not now, with the reason."""
    now = {check.id: check for check in checks}
    links = {check.link for check in checks} if narrowed else set()
    whole = {check.link: check for check in checks if check.kind == "model"}
    for old in earlier:
        new = now.get(old.id) or whole.get(old.link)
        if old.rows is None or (narrowed and old.link not in links):
            continue
        if new is None and (old.stage != "replay" or old.case in replayed):
            yield old.id, "It is no longer planned."
        elif new is not None and new.status in ("skipped", "missing"):
            yield old.id, new.message
        elif new is not None and new.status == "known" and new.rows is None:
            yield old.id, f"It no longer runs, as {new.expectation} expects."


def _slower(tonight: Night, nights: Sequence[Night]) -> Iterator[str]:
    """Yield the cases that were slow in both this run and the last, on the same hardware."""
    alike = [night for night in nights if night.hardware == tonight.hardware]
    for target, latencies in tonight.latencies.items():
        for case, seconds in latencies.items():
            past = [s for night in alike if (s := night.latencies.get(target, {}).get(case))]
            if len(past) > _NIGHTS_FOR_A_MEDIAN:
                usual = statistics.median(past[1:])
                if min(seconds, past[0]) > max(_SLOWER * usual, usual + _NOTICEABLE_SECONDS):
                    times = f"{seconds * 1e3:.3g} ms, usually {usual * 1e3:.3g} ms"
                    yield f"{case} on {target}: {times}"
