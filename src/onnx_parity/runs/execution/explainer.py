"""Chooses which failures to explain, within a time budget."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx_parity.core.results.check import OPERATOR_CASES, OWN_CASES, Check
from onnx_parity.core.results.expectations import Expectation, apply_expectations
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.processes.child import NativeFaultError
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs import job_names


@dataclass
class Explainer:
    suite: Suite
    expectations: Sequence[Expectation]
    seconds: float  # the remaining time budget

    def with_explanations(
        self,
        worker: Worker,
        bundle: bytes | None,
        checks: Sequence[Check],
        rewritten: Mapping[str, Any],
    ) -> list[Check]:
        """Explain unexpected failures. `checks` are of one case, and all or none are `export`."""
        failing = [c for c in checks if c.fails_if(self.suite.strict)]
        if self.seconds <= 0 or not failing:
            return list(checks)
        judged = apply_expectations(failing, self.expectations)[0]
        new = [
            c for c, j in zip(failing, judged, strict=True) if j.status != "known" and not c.blame
        ]
        found = {check.id: check for check in self.explain(worker, bundle, new, rewritten)}
        return [found.get(check.id, check) for check in checks]

    def explain(
        self,
        worker: Worker,
        bundle: bytes | None,
        checks: Sequence[Check],
        rewritten: Mapping[str, Any],
    ) -> list[Check]:
        if not checks:
            return []
        case, is_export, suite = checks[0].case, checks[0].stage == "export", self.suite
        started, limit = time.monotonic(), suite.timeout
        with contextlib.suppress(NativeFaultError):
            if is_export and not case.startswith((OPERATOR_CASES, OWN_CASES)):
                job = job_names.catalogue.explain_case
                checks = worker.call(job, suite, bundle, checks, self.seconds, step_seconds=limit)
            # A user's estimator is explained earlier, while it is loaded.
            elif bundle is not None and (not is_export or is_operator_case(suite, case)):
                arguments = (suite, bundle, checks, self.seconds, rewritten)
                checks = worker.call(
                    job_names.stages.explain_bundle, *arguments, step_seconds=limit
                )
        self.seconds -= time.monotonic() - started
        return list(checks)


def is_operator_case(suite: Suite, case: str) -> bool:
    sources = (f"{entry.case}/" for entry in (*suite.cuts, *suite.test_folders))
    return case.startswith((OPERATOR_CASES, *sources))
