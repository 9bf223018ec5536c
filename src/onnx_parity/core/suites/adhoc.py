"""The suite for `check`, `compare` and `inspect`: only the export stage, by default."""

import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.core.results import globs
from onnx_parity.core.suites.files import validated
from onnx_parity.core.suites.loading import read_suite, resolve_suite
from onnx_parity.core.suites.names import PROBES
from onnx_parity.core.suites.schema import Suite, SuiteFile, ToleranceRule

_TIMEOUT = 600.0  # users' models can be far larger than the catalogue's


def adhoc_suite(
    name: str,
    *,
    settings: str | None = None,
    targets: Sequence[str] = (),
    reserializers: Sequence[str] = (),
    skip_probes: Sequence[str] = (),
    strict: bool = False,
    max_flips: float | None = None,
    min_agreement: float | None = None,
    timeout: float | None = None,
    **tolerance: Any,
) -> Suite:
    """Build a suite from flags and the targets, tolerances and expectations in `settings`."""
    _check_budget(min_agreement, tolerance.get("exact"))
    path, file = read_suite(settings) if settings else (Path(name), SuiteFile())
    keys = {
        key: value for key, value in tolerance.items() if value is not None and value is not False
    }
    update: dict[str, Any] = {
        "name": name,
        "targets": list(file.target) if file.targets is None else file.targets,
        "reserializers": list(file.reserializer)
        if file.reserializers is None
        else file.reserializers,
        "tolerance": [*file.tolerance, validated(ToleranceRule, keys, "The tolerance")],
        "builtin_expectations": False,
        "schedule": None,
        "timeout": file.timeout if "timeout" in file.model_fields_set else _TIMEOUT,
    }
    given = {k: v for k, v in {"max_flips": max_flips, "timeout": timeout}.items() if v is not None}
    update |= validated(SuiteFile, given, "The options").model_dump(include=set(given))
    suite = resolve_suite(path, file.model_copy(update=update), targets, reserializers, strict)
    for pattern in skip_probes:
        if not any(globs.matches(pattern, probe) for probe in PROBES):
            raise UsageError(
                f"{unknown_name('probe', pattern, PROBES)} `onnx-parity list` shows all."
            )
    kept = [
        probe for probe in suite.probes if not any(globs.matches(p, probe) for p in skip_probes)
    ]
    changes = {
        "probes": kept,
        "keeps_bundles": False,
        "min_agreement": min_agreement and float(min_agreement),
    }
    return suite.model_copy(update=changes)


def _check_budget(budget: object, is_exact: bool | None) -> None:
    if budget is None:
        return
    if isinstance(budget, bool) or not (
        isinstance(budget, numbers.Real) and 0 < float(budget) <= 1
    ):
        raise UsageError(
            f"--min-agreement is {budget!r}. Give a share above 0 and up to 1, such as 0.99."
        )
    if is_exact:
        raise UsageError("--exact allows no loss, and --min-agreement some. Give one of them.")
