"""One result for rows that were checked in several batches."""

from collections.abc import Sequence
from dataclasses import replace

from onnx_parity.core.results.check import Check
from onnx_parity.verify.causes.findings import CAUSES

_BY_SEVERITY = ("skipped", "pass", "warn", "known", "missing", "fail", "error")


def merged(parts: Sequence[Check]) -> Check:
    """Return the worst part, with the figures of all."""
    worst = max(parts, key=_severity)
    if len(parts) == 1 or worst.rows is None:
        return worst
    compared = [part for part in parts if part.rows is not None]
    rows, differing = (
        sum(p.rows or 0 for p in compared),
        sum(p.differing_rows or 0 for p in compared),
    )
    tolerances = [part.passing_tolerance for part in compared]
    passing = None
    if all(tolerances):
        columns = {key: [found[key] for found in tolerances if found] for key in ("atol", "rtol")}
        passing = {
            key: None if None in values else _largest(values) for key, values in columns.items()
        }
    message = worst.finding
    if differing:
        start = sum(part.rows or 0 for part in parts[: parts.index(worst)])
        message = f"{differing} of {rows} rows differ. In the batch from row {start}: {message}"
    return replace(
        worst,
        finding=message,
        relaxed=parts[0].relaxed,
        seconds=parts[0].seconds,
        load_seconds=parts[0].load_seconds,
        oracle_seconds=parts[0].oracle_seconds,
        rows=rows,
        differing_rows=differing,
        flipped_rows=sum(part.flipped_rows or 0 for part in compared) or worst.flipped_rows,
        max_abs_error=_largest([part.max_abs_error for part in compared]),
        max_scaled_error=_largest([part.max_scaled_error for part in compared]),
        passing_tolerance=passing,
        differences=tuple(sorted({kind for part in compared for kind in part.differences})),
    )


def _severity(check: Check) -> tuple[int, int, float]:
    cause = CAUSES.index(check.cause) if check.cause else 0
    return _BY_SEVERITY.index(check.status), cause, check.max_abs_error or 0.0


def _largest(values: Sequence[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)
