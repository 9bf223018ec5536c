"""Tests both end releases, then bisects on one failure through the releases between."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from onnx_parity.core.errors import UsageError
from onnx_parity.core.results.check import Check
from onnx_parity.engines.environments.index import InstallError

Trial = Callable[[str], Sequence[Check]]  # tests one release; may raise `InstallError`
Finding = Literal["good", "bad"]


@dataclass(frozen=True)
class Outcome:
    check: Check  # as it fails in the first bad release
    last_good: str
    first_bad: str
    skipped: dict[str, str]  # the releases found neither good nor bad, and why


def bisect(
    good: str,
    bad: str,
    between: Callable[[], tuple[list[str], list[str]]],
    trial: Trial,
    on_result: Callable[[str, str], None],
) -> Outcome:
    before, after = _try_endpoint(trial, good, "--good"), _try_endpoint(trial, bad, "--bad")
    followed = next((c for c in after if c.fails and _finding(c, before) == "good"), None)
    if followed is None:
        raise UsageError(_why_not(good, bad, before, after))
    on_result(good, "good")
    on_result(bad, f"bad: {followed.id}: {followed.message}")
    releases, absent = between()
    skipped = dict.fromkeys(absent, "It has no wheel for this machine, or was withdrawn.")
    while releases:
        release = releases[len(releases) // 2]
        position = releases.index(release)
        try:
            checks = trial(release)
            finding = _finding(followed, checks)
            why = "It fails in another way, or does not get that far."
        except InstallError as error:
            finding, why = None, str(error)
        on_result(release, finding or f"skipped. {why}")
        if finding == "good":
            good, releases = release, releases[position + 1 :]
        elif finding == "bad":
            bad, releases = release, releases[:position]
            followed = next(check for check in checks if check.id == followed.id)
        else:
            skipped[releases.pop(position)] = why
    return Outcome(followed, good, bad, skipped)


def _try_endpoint(trial: Trial, release: str, flag: str) -> Sequence[Check]:
    try:
        return trial(release)
    except InstallError as error:
        if "No solution" not in str(error):  # the index may only be out of reach
            raise
        raise UsageError(
            f"{flag} {release} cannot be installed here. Give another. {error}"
        ) from None


def _finding(followed: Check, checks: Sequence[Check]) -> Finding | None:
    same = next((check for check in checks if check.id == followed.id), None)
    if same is None:  # a model-level check exists only when it fails
        ran = any(c.link == followed.link and c.rows is not None for c in checks)
        return "good" if ran and followed.inputs is None else None
    if same.status in ("pass", "warn"):
        return "good"
    alike = (same.status, same.cause) == (followed.status, followed.cause)
    shared = set(same.differences) & set(followed.differences)
    return "bad" if alike and (shared or not followed.differences) else None


def _why_not(good: str, bad: str, before: Sequence[Check], after: Sequence[Check]) -> str:
    if not any(check.rows is not None for check in before):
        return f"Nothing runs on {good}: {before[0].message} Give another --good."
    if failing := next((check for check in after if check.fails), None):
        failure = f"{failing.id}: {failing.message}"
        return (
            f"What fails on {bad} does not pass on {good} either. {failure} Give an older --good."
        )
    return f"Nothing fails on {bad}. Give another --bad, or inputs that show the fault."
