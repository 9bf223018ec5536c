"""Which cases of the catalogue a suite and `-k` choose."""

from collections.abc import Sequence

from onnx_parity.errors import UsageError, unknown_name
from onnx_parity.isolation.pool import POOL
from onnx_parity.results import globs
from onnx_parity.results.report import CaseRecord
from onnx_parity.suites.schema import Suite


def select_cases(suite: Suite, patterns: Sequence[str]) -> tuple[list[CaseRecord], list[str]]:
    """Return the chosen cases, and the ids of the rest of the catalogue."""
    with POOL, POOL.borrow() as worker:
        listed = worker.call("onnx_parity.stages.build:list_cases", suite, step_seconds=300)
    every = [case_id for case_id, _, _ in listed]
    for rule in suite.tolerance:
        _matching([rule.case], every, "case in tolerance")
    chosen = _matching(suite.cases, every) - _matching(suite.exclude, every)
    if not chosen:
        raise UsageError("The suite excludes every case that it chooses.")
    if patterns:
        chosen = _matching(patterns, sorted(chosen), anywhere=True)
    records = [
        CaseRecord(name, family, showcase=shown) for name, family, shown in listed if name in chosen
    ]
    return records, [case_id for case_id in every if case_id not in chosen]


def _matching(
    patterns: Sequence[str], ids: list[str], kind: str = "case", *, anywhere: bool = False
) -> set[str]:
    """Every pattern must match: one that does not is a typo, and would quietly check less."""
    found: set[str] = set()
    for pattern in patterns:
        matched = {case_id for case_id in ids if globs.matches(pattern, case_id)}
        if anywhere and pattern and not matched:
            matched = {case_id for case_id in ids if globs.matches(f"*{pattern}*", case_id)}
        if not matched:
            words = {word for case_id in ids for word in case_id.replace("-", "/").split("/")}
            raise UsageError(unknown_name(kind, pattern, ids if "/" in pattern else words))
        found |= matched
    return found
