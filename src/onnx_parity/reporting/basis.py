"""Says in a few lines what a verdict rests on."""

from collections.abc import Iterable, Iterator

from onnx_parity.core.listing import listed
from onnx_parity.core.results.check import REAL_INPUTS, WITNESS, Check
from onnx_parity.core.results.coverage import Coverage, outputs_line, summed
from onnx_parity.core.results.loss import kept_in_words, worst_rows_in_words
from onnx_parity.core.results.relaxations import has_wider_tolerance
from onnx_parity.core.results.report import Report
from onnx_parity.reporting.answer import MOST_NAMED

_MOST_LINES = 12


def basis_title(report: Report) -> str:
    return "What the pass rests on:" if report.verdict == "pass" else "What was compared:"


def is_approved(report: Report) -> bool:
    """Tell whether a single model's file may be served: it passed, and has no accepted fault."""
    return report.verdict == "pass" and not (_without_agreement(report) or report.still_failing)


def _without_agreement(report: Report) -> set[str]:
    return {
        check.case
        for check in report.checks
        if check.fails
        or check.status == "missing"
        or (check.status == "known" and check.target != WITNESS)
    }


def verified(report: Report) -> Coverage:
    """Add up the coverage of the cases that agree.

    That leaves out a file that is wrong, has no source, or passes by a wider tolerance or flips.
    """
    if report.is_one_model and not is_approved(report):
        return summed(())
    left_out = _without_agreement(report) | {*report.totals.loosened, *report.without_source}
    return summed(entry for entry in report.totals.coverage if entry[0] not in left_out)


def basis_lines(report: Report, *, with_totals: bool = True) -> list[str]:
    """Describe one model's outputs, rows, probes, coverage and inputs, or a run's coverage.

    The totals are the coverage and the repairs, which the page shows in a form of its own.
    """
    totals: list[str] = []
    if with_totals:
        where = (
            ", in the cases that agree"
            if _without_agreement(report) or report.totals.loosened
            else ""
        )
        totals += _coverage(verified(report), where)
    if report.repairs and (with_totals or not is_approved(report)):
        tried = "" if is_approved(report) else " that were tried"
        totals.append(f"Repairs{tried}: {', '.join(report.repairs)}.")
    if len(cases := report.without_source) > MOST_NAMED:  # the answer names the first few
        totals.append(f"Checked as a file, without a source model: {listed(cases, _MOST_LINES)}.")
    with_basis = [check for check in report.checks if check.basis and check.has_compared]
    if len(with_basis) != 1 or not report.is_one_model:
        return totals
    [data] = with_basis
    basis = data.basis or {}
    checks = [check for check in report.checks if check.link == data.link and check.inputs]
    outputs = f"Outputs: {', '.join(data.outputs or ())}"
    lines = [outputs_line(basis["methods"]) if "methods" in basis else outputs]
    lines += [_rows(data, checks, basis["probes_left_out"]), *totals]
    if data.loss and data.differing_rows:
        if not data.fails:  # a failure's own entry has the figures
            lines.append(data.finding if data.status == "pass" else kept_in_words(data.loss))
        lines += worst_rows_in_words(data.loss)
    later = (c for c in report.checks if c.stage != data.stage and c.has_compared)
    if others := ", ".join(dict.fromkeys(check.link.subject for check in later)):
        lines.append(f"Also compared: {others}.")
    if "feeding" in basis and is_approved(report):
        has_gaps_checked = "missing-values" not in basis["probes_left_out"]
        caveat = "" if has_gaps_checked else " But missing values were not probed, so send none."
        lines.append(f"Feed it {basis['feeding']}{caveat}")
    return lines


def _rows(data: Check, checks: list[Check], left_out: list[str]) -> str:
    probes = [check for check in checks if check.inputs != "data"]
    ran, is_relaxed = [c for c in probes if c.has_compared], has_wider_tolerance(checks)
    real = [check for check in checks if check.inputs in REAL_INPUTS]
    text = f"Rows: {data.rows:,}{_largest(real, is_relaxed)}."
    if ran:
        rows = sum(check.rows or 0 for check in ran)
        names = ", ".join(str(check.inputs) for check in ran)
        text += f" Probes: {rows:,} rows of {names}{_largest(ran, is_relaxed)}."
    not_run = [f"{check.inputs} ({check.status})" for check in probes if not check.has_compared]
    not_run += [f"{', '.join(left_out)} (left out)"] if left_out else []
    return f"{text} Not run: {', '.join(not_run)}." if not_run else text


def _largest(checks: Iterable[Check], is_relaxed: bool) -> str:
    measured = [check for check in checks if check.max_abs_error is not None]
    if not measured:
        return ""
    worst = max(measured, key=lambda check: check.max_abs_error or 0)
    text = f", with a largest difference of {worst.max_abs_error:.3g}"
    looks_alarming = worst.status == "pass" and (worst.max_abs_error or 0) >= 1
    looks_alarming &= not worst.finding  # which then says why it passed
    looks_alarming &= not is_relaxed
    return f"{text} (within the tolerance for such large values)" if looks_alarming else text


def _coverage(coverage: Coverage, where: str) -> Iterator[str]:
    parts = {kind: part for kind, part in coverage.items() if part["total"] and kind != "lines"}
    if parts:
        counts = ", ".join(
            f"{p['verified']:,} of {p['total']:,} {kind}" for kind, p in parts.items()
        )
        left = [
            f"{kind} such as {'; '.join(p['unverified'][:3])}"
            for kind, p in parts.items()
            if p["unverified"]
        ]
        yield f"Verified{where}: {counts}." + "".join(f" Not verified: {text}." for text in left)
    if (lines := coverage["lines"])["total"]:
        names = ", ".join(lines["unverified"][:_MOST_LINES])
        more = lines["total"] - lines["verified"] - _MOST_LINES
        unchecked = f" No row ran {names}{f' and {more:,} more' if more > 0 else ''}."
        ran = f"Your code: rows ran {lines['verified']:,} of its {lines['total']:,} lines."
        yield f"{ran}{unchecked} What the file does there is not checked." if names else ran
