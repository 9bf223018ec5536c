"""Compares a run on other releases with the same checks on the installed ones."""

from collections.abc import Sequence
from dataclasses import replace

from onnx_parity.core.results.accepting import ceiling
from onnx_parity.core.results.check import Check, Status

_AS_BEFORE = "fails alike on the installed releases"


def against_installed(checks: Sequence[Check], installed: Sequence[Check]) -> list[Check]:
    """Fail only what the upgrade breaks. Checks missing from `installed` are missing here too."""
    before = {check.id: check for check in installed}
    passing = {check.link for check in installed if check.status in ("pass", "warn")}
    unknown = [
        check.link.whole("missing", f"On the installed releases: {check.message}", "installed")
        for check in installed
        if check.status == "missing"
    ]
    return [*(_judged(c, before.get(c.id), c.link in passing) for c in checks), *unknown]


def as_baseline(installed: Sequence[Check]) -> list[Check]:
    """What fails on the installed releases is no news."""
    return [replace(check, status="known") if check.fails else check for check in installed]


def _judged(new: Check, old: Check | None, link_agreed: bool) -> Check:
    """Mark an old failure `known`, and fail a `known` check that passed before the upgrade."""
    agreed = old.status in ("pass", "warn") if old else link_agreed
    if new.status == "known" and agreed:
        message = f"{new.message} It matches the expectation {new.expectation}."
        status: Status = "fail" if new.cause else "error"
        return replace(new, status=status, expectation=None, message=message)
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
