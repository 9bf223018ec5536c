"""A catalogue's expectation never excuses a user's model, but one that matches lends its advice."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from onnx_parity.oracles.parts import parts
from onnx_parity.results import globs
from onnx_parity.results.check import REAL_INPUTS, Check
from onnx_parity.results.expectations import Expectation
from onnx_parity.suites.loading import builtin_expectations


def with_advice(checks: Sequence[Check], estimator: Any, traits: Sequence[str]) -> list[Check]:
    """`traits` are further variants that the model is like, such as `f64` or `return_std`."""
    if not any(check.status in ("fail", "error") for check in checks):
        return list(checks)
    cases, expectations = (
        list(dict.fromkeys(_similar_cases(estimator, traits))),
        builtin_expectations(),
    )
    return [_advised(check, cases, expectations) for check in checks]


def _similar_cases(estimator: Any, traits: Sequence[str]) -> Iterator[str]:
    """Yield the ids that the catalogue would give to the model's parts, the most specific first."""
    kinds = {type(part.estimator): part.estimator for part in parts(estimator)}
    for general in (False, True):
        for cls, part in kinds.items():
            problem = ""
            with contextlib.suppress(AttributeError, TypeError):
                problem = "binary-" if len(part.classes_) == 2 else "multiclass-"
            variants = [*traits, "strings"] if general else list(_settings(part))
            for prefix, variant in itertools.product({problem, ""}, variants):
                yield f"sklearn/{cls.__name__}/{prefix}{variant}"


def _settings(part: Any) -> Iterator[str]:
    for key, value in part.get_params(deep=False).items():
        if isinstance(value, str | bool):
            yield f"{key}={value}"
    if getattr(part, "is_categorical_", None) is not None:
        yield "categorical_features=0"
    if getattr(part, "analyzer", None) == "word" and part.ngram_range[1] > 1:
        yield from (*(["stop_words-bigrams"] if part.stop_words else []), "ngram_range=1..2")
    if hasattr(part, "calibrated_classifiers_") and hasattr(part.estimator, "steps"):
        yield "calibrated-pipeline"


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
            said = [check.message, "This looks like a known fault.", expectation.reason]
            said += filter(None, [expectation.workaround, expectation.link])
            check = replace(check, message=" ".join(said))
            break
    if check.inputs is not None and check.inputs not in REAL_INPUTS:
        hint = f"If such inputs never reach the model, skip the probe {check.inputs}."
        return replace(check, message=f"{check.message} {hint}")
    return check
