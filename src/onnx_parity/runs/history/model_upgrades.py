"""Says of each of a user's models whether an upgrade leaves it the same."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.results.sharing import shareable_finding
from onnx_parity.core.results.upgrades import ModelUpgrade, Result, Timing

_ADVICE = "Stay on the installed releases, or raise `max_slowdown` in the suite."


def speed_check(case: str, timings: Sequence[Timing], budget: float | None) -> Iterator[Check]:
    """Only a suite with a budget has a check of speed."""
    link = Link(case, "export")
    if budget is not None and not timings:
        yield link.whole("missing", "It was not timed, and the suite sets `max_slowdown`.", "speed")
    elif budget is not None and (over := [own for own in timings if own.is_slower_by(budget)]):
        message = f"It is slower by more than {budget:.0%}: {'; '.join(map(str, over))}."
        yield link.whole("fail", message, "speed", cause="wrong").advised(_ADVICE)


def model_upgrade(
    case: str,
    judged: Sequence[Check],
    sides: Sequence[Sequence[Check]],
    timings: Sequence[Timing],
    budget: float | None,
) -> ModelUpgrade:
    """`judged` are the model's checks in the report, and `sides` those that each side gave."""
    old, new = (next((c.releases for c in side if c.releases), {}) for side in sides)
    result, why = _result(judged, timings, budget)
    return {
        "case": case,
        "result": result,
        "why": why,
        "releases": {name: [old.get(name), new.get(name)] for name in old | new},
        "timings": list(map(asdict, timings)),
    }


def _result(
    checks: Sequence[Check], timings: Sequence[Timing], budget: float | None
) -> tuple[Result, str]:
    def about(check: Check) -> str:
        place = f"{check.link.subject}, {check.inputs}: " if check.inputs else ""
        return place + shareable_finding(check)

    failing = [check for check in checks if check.fails and check.kind != "speed"]
    for check in (own for own in failing if own.status == "error" or own.kind == "file"):
        return "broken", about(check)
    for check in failing:
        return "changed", about(check)
    for check in (own for own in checks if own.status == "missing"):
        return "not tried", about(check)
    if fixed := sum(check.change == "fixed" for check in checks):
        return "changed", f"Checks that failed on the installed releases and pass now: {fixed}."
    if any(own.is_finding(budget) for own in timings):
        return "slower", ""
    known = any(check.status == "known" for check in checks)
    return "same", "It has the same failures on both sides." if known else ""
