"""Applies `strict` and a suite's expectations, to a few checks at a time."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from onnx_parity.core.results.check import Check
from onnx_parity.core.results.expectations import apply_expectations, stale_expectations
from onnx_parity.core.suites.schema import Suite


class Expecting:
    def __init__(self, suite: Suite, versions: Mapping[str, str]) -> None:
        self._is_strict, self._max_flips = suite.strict, suite.max_flips
        self._expectations = [entry for entry in suite.expectations if entry.applies_to(versions)]
        self._used: set[tuple[str, str]] = set()

    def judged(self, checks: Sequence[Check]) -> list[Check]:
        if self._is_strict:
            checks = [
                replace(c, status="fail", cause=c.cause or "wrong") if c.status == "warn" else c
                for c in checks
            ]
        if self._max_flips is not None:
            checks = [self._with_max_flips(check) for check in checks]
        judged, used = apply_expectations(checks, self._expectations)
        self._used |= used
        return judged

    def _with_max_flips(self, check: Check) -> Check:
        """Note the setting where it allows more than the default. 0 still does that on probes."""
        if check.cause in ("tie", "boundary") or (self._max_flips and check.basis):
            return replace(check, relaxed=(*(check.relaxed or ()), f"max_flips={self._max_flips}"))
        return check

    def stale(
        self, checks_of: Callable[[re.Pattern[str]], Iterable[Check]], left_out: Sequence[str] = ()
    ) -> tuple[str, ...]:
        """Call it once every check is judged."""
        return tuple(stale_expectations(self._expectations, self._used, checks_of, left_out))
