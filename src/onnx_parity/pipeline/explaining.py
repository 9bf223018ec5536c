"""Chooses the failures to explain, and keeps to the time that they may take."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx_parity.isolation.child import NativeFaultError
from onnx_parity.isolation.worker import Worker
from onnx_parity.results.check import OPERATOR_CASES, OWN_CASES, Check
from onnx_parity.results.expectations import Expectation, apply_expectations
from onnx_parity.suites.schema import Suite


@dataclass
class Explainer:
    suite: Suite
    expectations: Sequence[Expectation]
    seconds: float  # what is left

    def with_explanations(
        self,
        worker: Worker,
        bundle: bytes | None,
        checks: Sequence[Check],
        forms: Mapping[str, Any],
    ) -> list[Check]:
        """`checks` are of one case, and either all of its `export` stage or none."""
        failing = [c for c in checks if c.fails_if(self.suite.strict)]
        if self.seconds <= 0 or not failing:
            return list(checks)
        judged = apply_expectations(failing, self.expectations)[0]
        new = [
            c for c, j in zip(failing, judged, strict=True) if j.status != "known" and not c.blame
        ]
        found = {check.id: check for check in self.explain(worker, bundle, new, forms)}
        return [found.get(check.id, check) for check in checks]

    def explain(
        self,
        worker: Worker,
        bundle: bytes | None,
        checks: Sequence[Check],
        forms: Mapping[str, Any],
    ) -> list[Check]:
        if not checks:
            return []
        case, is_export, suite = checks[0].case, checks[0].stage == "export", self.suite
        arguments: tuple[Any, ...] = (suite, bundle, checks, self.seconds)
        if is_export and not case.startswith((OPERATOR_CASES, OWN_CASES)):
            job = "onnx_parity.diagnosis.catalogue:explain_case"
        elif bundle is None or (is_export and not is_operator_case(suite, case)):
            return list(checks)  # a user's estimator is explained while it is loaded
        else:
            job, arguments = "onnx_parity.diagnosis.bundles:explain_bundle", (*arguments, forms)
        started = time.monotonic()
        with contextlib.suppress(NativeFaultError):
            checks = worker.call(job, *arguments, step_seconds=suite.timeout)
        self.seconds -= time.monotonic() - started
        return list(checks)


def is_operator_case(suite: Suite, case: str) -> bool:
    sources = (f"{entry.case}/" for entry in (*suite.cuts, *suite.test_folders))
    return case.startswith((OPERATOR_CASES, *sources))
