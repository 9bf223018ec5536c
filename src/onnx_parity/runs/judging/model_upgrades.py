"""Says of each of a user's models whether an upgrade leaves it the same."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.results.sharing import shareable_finding
from onnx_parity.core.results.upgrades import ModelUpgrade, Result, Timing
from onnx_parity.core.suites.schema import Suite
from onnx_parity.runs.execution.shards import CaseResult

_ADVICE = "Stay on the installed releases, or raise `max_slowdown` in the suite."


def _timings(result: CaseResult) -> list[Timing]:
    return [Timing(**own) for own in result.model.get("timings", ())]


def checks_of_both(
    results: Mapping[str, CaseResult], others: Sequence[Check], suite: Suite
) -> Iterator[Check]:
    """Yield the checks of the two sides' answers and, if the suite has a budget, of their speed."""
    budget, failing = suite.max_slowdown, {check.case for check in others if check.fails}
    for case, result in results.items():
        yield from result.checks
        link, timings = Link(case, "export"), _timings(result)
        if budget is not None and not timings and case not in failing:
            yield link.whole("missing", "It was not timed, and there is a `max_slowdown`.", "speed")
        elif budget is not None and (over := [t for t in timings if t.is_slower_by(budget)]):
            message = f"It is slower by more than {budget:.0%}: {'; '.join(map(str, over))}."
            yield link.whole("fail", message, "speed", cause="wrong").advised(_ADVICE)


def model_upgrade(
    case: str,
    of_both: CaseResult,
    judged: Sequence[Check],
    sides: Sequence[Sequence[Check]],
    suite: Suite,
    lost: Iterable[str],
) -> ModelUpgrade:
    """`judged` are the checks in the report, and `sides` those that each side gave.

    `lost` are the ids of those that only the installed side has compared.
    """
    old, new = (next((c.releases for c in s if c.case == case and c.releases), {}) for s in sides)
    timings = _timings(of_both)
    result, why = _result([c for c in judged if c.case == case], timings, suite.max_slowdown)
    inputs = [own.rpartition(":")[2] for own in lost if own.startswith(f"{case}:export:")]
    if inputs and result in ("same", "slower"):
        result, why = "changed", f"It no longer answers {', '.join(inputs)}."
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
