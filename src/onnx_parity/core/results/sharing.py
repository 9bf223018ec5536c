"""Makes the copy of a report that leaves the machine: for alerts, Prefect and MLflow.

Any message about a user's model may quote the rows, as the errors of other libraries do. So none is
searched for values: it is written anew from the check's fields, unless it is known to hold none.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnx_parity.core.results.check import OWN_CASES, Check
from onnx_parity.core.results.coverage import Coverage
from onnx_parity.core.results.report import STAYS_FAILED, Report
from onnx_parity.core.results.totals import Totals
from onnx_parity.core.settings import SHARE_VALUES, shares_values

_NOTE = (
    "Values of your rows are left out here. The report in the store has them, "
    f"and {SHARE_VALUES}=1 shares them."
)
_SEE_THE_STORE = "The report in the store says why."
# The messages of these kinds hold only the names of outputs, methods and registered versions.
_WITHOUT_VALUES = {"outputs", "unmatched-outputs", "variation", "stale", "served"}
_WITHOUT_VALUES |= {"replaced", "speed"}
_OF_KIND = {
    "file": "The file is invalid.",
    "signature": "The file's inputs or outputs are not as expected.",
    "coverage": "A part of the model was left unchecked.",
}


def has_private_values(report: Report) -> bool:
    cases = {case.id for case in report.cases} or {check.case for check in report.checks}
    return not shares_values() and any(case.startswith(OWN_CASES) for case in cases)


def shareable_finding(check: Check) -> str:
    """Say what a check found, without a value of the rows or of the answers to them."""
    if check.shareable is not None:
        return check.shareable
    has_not_run = check.kind == "model" and check.action is None and not check.fails
    if check.kind in _WITHOUT_VALUES or (has_not_run and check.status != "known"):
        return check.finding
    if check.has_compared:
        return _differences(check)
    if check.action is not None:
        how = ", ".join(filter(None, [check.failure, check.error_type]))
        return f"Could not {check.action} the model ({how}). {_SEE_THE_STORE}"
    return f"{_OF_KIND.get(check.kind, 'Nothing was compared.')} {_SEE_THE_STORE}"


def _differences(check: Check) -> str:
    if not check.differing_rows:
        return ""
    size = f", by up to {check.max_abs_error:.3g}" if check.max_abs_error else ""
    outputs = ", ".join(check.differences)
    return f"{check.differing_rows} of {check.rows} rows differ{size}: {outputs}."


def shared_check(check: Check) -> Check:
    if not check.case.startswith(OWN_CASES) or shares_values():
        return check
    return replace(
        check,
        finding=shareable_finding(check),
        not_covered=None,
        max_abs_error=_rounded(check.max_abs_error),
        max_scaled_error=_rounded(check.max_scaled_error),
        log=None,
        points=None,
        explanation=check.explanation and _shared_explanation(check, check.explanation),
        coverage=check.coverage and _counts_only(check.coverage),
    )


def _rounded(error: float | None) -> float | None:
    """An exact error gives a cell away, as where a transformer's file has 0 in its place."""
    return error and float(f"{error:.3g}")


def _shared_explanation(check: Check, explanation: Mapping[str, Any]) -> dict[str, Any]:
    text = [f'The step "{check.step}" is the first that fails.'] if check.step else []
    text += [f"The node {check.node} is the first that differs."] if check.node else []
    text += [f"The {check.blame} is at fault."] if check.blame not in (None, "undetermined") else []
    kept = {key: explanation[key] for key in ("reproduction", "holds_users_rows")}
    return {"text": text, "smallest_input": None, "values": [], **kept}


def _counts_only(coverage: Coverage) -> Coverage:
    """The names of what is unverified are categories, words and thresholds."""
    return {kind: part | {"unverified": []} for kind, part in coverage.items()}


def shared_report(report: Report) -> Report:
    if not has_private_values(report):
        return report
    checks = tuple(map(shared_check, report.checks))
    changes = report.changes
    if changes is not None:
        reasons = {old.message: new.finding for old, new in zip(report.checks, checks, strict=True)}
        lost = {
            name: reasons.get(why, _SEE_THE_STORE) if name.startswith(OWN_CASES) else why
            for name, why in changes.lost.items()
        }
        changes = replace(changes, lost=lost)
    totals = report.summarizes and _shared_totals(report.summarizes, checks)
    notes = (*(f"{uri}{STAYS_FAILED}." for uri in report.still_failing), _NOTE)
    return replace(report, checks=checks, notes=notes, changes=changes, summarizes=totals)


def _shared_totals(totals: Totals, checks: tuple[Check, ...]) -> Totals:
    """`checks` are those that the summary has, which may be few of the skipped ones."""
    skipped = Counter(check.message for check in checks if check.status == "skipped")
    skipped += Counter({_SEE_THE_STORE: totals.skipped.total() - skipped.total()})
    coverage = [
        (case, _counts_only(own) if case.startswith(OWN_CASES) else own)
        for case, own in totals.coverage
    ]
    worst = _rounded(totals.worst_error) or 0.0
    return replace(totals, skipped=skipped, coverage=coverage, worst_error=worst)
