"""Every case by id."""

import functools
from dataclasses import replace

from onnx_parity.catalogue import (
    boosters,
    bundled,
    composed,
    compositions,
    estimators,
    examples,
    further_steps,
    kernels,
    lowered,
    pipelines,
    repaired,
)
from onnx_parity.catalogue.case import Case
from onnx_parity.core.errors import UsageError
from onnx_parity.core.plugins import resolve

_STOCK = (bundled.cases, estimators.cases, compositions.cases, kernels.cases, examples.cases)


def _builtin() -> list[Case]:
    stock = [_listed(case) for source in _STOCK for case in source()]
    with_repairs, other_exports = repaired.cases(stock)
    found = [*stock, *with_repairs, *pipelines.cases(), *boosters.cases(), *further_steps.cases()]
    return [*found, *other_exports, *lowered.cases(found), *composed.cases()]


def _listed(case: Case) -> Case:
    library, estimator, *_ = case.id.split("/")
    return replace(case, listed_as=estimator) if library == "sklearn" else case


@functools.cache
def catalogue(extra: tuple[str, ...] = (), folder: str | None = None) -> dict[str, Case]:
    """Return the built-in cases, and those that each `module:function` in `extra` yields."""
    found: dict[str, Case] = {}
    for source in (_builtin, *(resolve(reference, folder) for reference in extra)):
        for case in source():
            if case.id in found or ":" in case.id:
                raise UsageError(
                    f"The case id {case.id!r} is used twice or holds a colon. Rename it."
                )
            found[case.id] = case
    return found
