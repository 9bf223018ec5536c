"""Describes failures exactly enough that only the same failures will match."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.expectations import Symptom

_HEADROOM = 1.5  # for another processor's rounding
_ERROR_TEXT = 120


def symptoms_of(checks: Iterable[Check]) -> list[Symptom]:
    """Return a symptom for each group of checks that fail alike, and by about as much."""
    groups: dict[tuple[Any, ...], list[Check]] = defaultdict(list)
    for check in checks:
        text = None
        if check.status == "error" or not check.differences:
            text = check.finding[: None if check.log else _ERROR_TEXT]
        size = math.floor(math.log10(check.max_abs_error)) if check.max_abs_error else None
        groups[check.status, check.cause, text, check.differences, size].append(check)
    return [_symptom(members, key[2]) for key, members in groups.items()]


def _symptom(checks: list[Check], text: str | None) -> Symptom:
    first = checks[0]
    keys: dict[str, Any] = {"checks": [globs.escape(c.id) for c in checks], "status": first.status}
    if text is not None:
        keys["error"] = text
    if first.status == "fail":
        error = max(check.max_abs_error or 0.0 for check in checks)
        keys |= {"cause": first.cause, "max_abs_error": ceiling(error)}
    if first.differences:
        share = max((check.differing_rows or 0) / (check.rows or 1) for check in checks)
        keys["differences"] = [globs.escape(difference) for difference in first.differences]
        keys["max_differing_share"] = min(ceiling(share), 1.0)
    return Symptom(**keys)


def ceiling(value: float) -> float:
    """Return `value` plus headroom, rounded to two digits, for use as an upper limit."""
    return min(float(f"{value * _HEADROOM:.2g}"), 1.7e308)
