"""Adds a known fault's advice to a failure of a user's model. It never excuses the failure."""

import itertools
import math
from collections.abc import Sequence

from onnx_parity.core.results import globs
from onnx_parity.core.results.check import REAL_INPUTS, Check
from onnx_parity.core.results.expectations import Expectation
from onnx_parity.core.suites.loading import builtin_expectations
from onnx_parity.frameworks.base import Framework
from onnx_parity.verify.conclusion import FLIPS

_OF_ORDINARY_ROWS = ("leaves", "decision-boundaries", "typical-values")  # any traffic has such rows
_FEW_FLIPS = 0.05  # the largest share of rows that we advise anyone to accept


def with_advice(
    checks: Sequence[Check], source: Framework | None, traits: Sequence[str]
) -> list[Check]:
    """`traits` are further variants that the model is like, such as `f64` or `return_std`.

    Without a `source`, no known fault is looked for.
    """
    if not any(check.status in ("fail", "error") for check in checks):
        return list(checks)
    cases = list(dict.fromkeys(source.similar_cases(traits))) if source else []
    expectations = builtin_expectations()
    return [_advised(check, cases, expectations) for check in checks]


def _advised(check: Check, cases: Sequence[str], expectations: Sequence[Expectation]) -> Check:
    if check.status not in ("fail", "error"):
        return check
    place = check.id.removeprefix(check.case)
    symptoms = [
        (expectation, glob)
        for expectation in expectations
        for symptom in expectation.symptom
        if (symptom.status, symptom.cause) == (check.status, check.cause)
        and (symptom.error or "") in check.message
        for glob in symptom.checks
    ]
    for case, (expectation, glob) in itertools.product(cases, symptoms):
        if globs.matches(glob, case + place):
            check = check.noted(f"This looks like a known fault. {expectation.reason}")
            link = expectation.link and f"Follow the upstream report: {expectation.link}"
            for advice in filter(None, [expectation.workaround, link]):
                check = check.advised(advice)
            break
    if check.inputs == "data" and check.cause in FLIPS and check.flipped_rows and check.rows:
        share = math.ceil(check.flipped_rows / check.rows * 1e4) / 1e4
        if share <= _FEW_FLIPS or check.cause == "tie":
            return check.advised(
                f"To accept such rows, pass `--max-flips {share:g}`, or set `max_flips` in a suite."
            )
    if check.inputs is not None and check.inputs not in REAL_INPUTS and check.cause in FLIPS:
        if check.cause == "boundary":
            check = check.advised("If your rows are float32, give the model and `export` float64.")
        return check.advised(
            "To accept flips on probes, and on a few of your own rows, pass `--max-flips 0.001`."
        )
    if check.inputs is not None and check.inputs not in (*REAL_INPUTS, *_OF_ORDINARY_ROWS):
        return check.advised(
            "If such inputs never reach the model, skip the probe with "
            f"`--skip-probe {check.inputs}`, or with `skip_probes` in a suite."
        )
    return check
