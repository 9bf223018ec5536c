"""Compares a run on other releases with the same checks on the installed ones."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from onnx_parity.core.results.check import Check, Kind, Status
from onnx_parity.core.results.sharing import shareable_finding
from onnx_parity.core.results.symptoms import ceiling
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.environments.install import by_package

_AS_BEFORE = "fails alike on the installed releases"


def not_tried(
    checks: Sequence[Check], installed: Sequence[Check], models: Collection[str]
) -> list[str]:
    """Return those of a user's `models` about which the upgrade says nothing.

    Either its real rows were compared on neither side, or the new releases could not be set up.
    """

    def compared(side: Sequence[Check]) -> set[str]:
        return {check.case for check in side if check.has_compared and check.inputs == "data"}

    broken = {check.case for check in checks if check.status in ("fail", "error", "known")}
    ran = compared(checks) | (broken & compared(installed))
    return list(dict.fromkeys(c.case for c in checks if c.case in models and c.case not in ran))


def against_installed(
    checks: Sequence[Check], installed: Sequence[Check], untried: Collection[str] = ()
) -> list[Check]:
    """Fail only what the upgrade breaks. Checks missing from `installed` are missing here too."""
    reasons = {check.case: check for check in reversed(checks) if not _agrees(check)}
    checks = [check for check in checks if check.case not in untried]
    installed = [check for check in installed if check.case not in untried]
    before = {check.id: check for check in installed}
    passing = {check.link for check in installed if _agrees(check)}
    unknown = [
        _missing(check, "On the installed releases", "installed")
        for check in installed
        if check.status == "missing"
    ]
    unknown += [_missing(reasons[case], f"{case} was not tried", "model") for case in untried]
    return [*(_judged(c, before.get(c.id), c.link in passing) for c in checks), *unknown]


def _agrees(check: Check) -> bool:
    return check.status in ("pass", "warn")


def _missing(check: Check, opening: str, kind: Kind) -> Check:
    shareable = f"{opening}: {shareable_finding(check)}"
    return check.link.whole("missing", f"{opening}: {check.message}", kind, shareable=shareable)


def moved_pins(suite: Suite) -> dict[str, list[str | None]]:
    """Return each release that a model pins and the upgrade replaces, before and after."""
    new = by_package(suite.requirements)
    return {
        f"{package} of {model.case}": [text.rpartition("==")[2] for text in (pin, new[package])]
        for model in suite.models
        for package, pin in by_package(model.requirements).items()
        if new.get(package, pin) != pin
    }


def as_baseline(installed: Sequence[Check]) -> list[Check]:
    """What fails on the installed releases is no news."""
    return [replace(check, status="known") if check.fails else check for check in installed]


def _judged(new: Check, old: Check | None, link_agreed: bool) -> Check:
    """Mark an old failure `known`, and fail a `known` check that passed before the upgrade."""
    agreed = _agrees(old) if old else link_agreed
    if new.status == "known" and agreed:
        message = f"It matches the expectation {new.expectation}."
        status: Status = "fail" if new.cause else "error"
        return replace(new, status=status, expectation=None).noted(message)
    if new.fails and _is_no_worse(new, old):
        return replace(new, status="known", expectation=_AS_BEFORE)
    return new


def _is_no_worse(new: Check, old: Check | None) -> bool:
    return (
        old is not None
        and old.status in (new.status, "known")
        and (new.cause, new.rows is None) == (old.cause, old.rows is None)
        and set(new.differences) <= set(old.differences)
        and (new.max_abs_error or 0) <= ceiling(old.max_abs_error or 0)
        and (new.differing_rows or 0) <= ceiling(old.differing_rows or 0)
        and (new.action, new.failure, new.error_type) == (old.action, old.failure, old.error_type)
    )
