"""Which cases of the catalogue a suite and `-k` choose."""

import contextlib
from collections.abc import Sequence

from packaging.version import Version

from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.core.plugins import extra, is_reference, resolve
from onnx_parity.core.releases import installed
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import OPERATOR_CASES, OWN_CASES
from onnx_parity.core.results.report import CaseRecord
from onnx_parity.core.suites.names import EXTRAS
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.environments.index import InstallError
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.runs import job_names
from onnx_parity.runs.workers import borrowed

_LIST_SECONDS = 300


def select_cases(suite: Suite, patterns: Sequence[str]) -> tuple[list[CaseRecord], list[str]]:
    """Return the chosen cases, and the ids of the rest of the catalogue."""
    listed = _listed(suite)
    every = [case.id for case in listed]
    for rule in suite.tolerance:
        _matching([rule.case], every, "case in tolerance")
    chosen = in_suite(suite, every)
    if not chosen:
        raise UsageError("The suite excludes every case that it chooses.")
    for name in suite.reserializers_per("folder"):
        for case in set(suite.reserializer(name).files.values()) - chosen:
            problem = unknown_name("case of this suite", case, chosen)
            raise UsageError(f"In reserializer.{name}.files: {problem}")
    if patterns:
        chosen = _matching(patterns, sorted(chosen), anywhere=True)
    return [c for c in listed if c.id in chosen], [name for name in every if name not in chosen]


def in_suite(suite: Suite, every: list[str]) -> set[str]:
    return _matching(suite.cases, every) - _matching(suite.exclude, every)


def _listed(suite: Suite) -> list[CaseRecord]:
    """List the cases, loading only the catalogues that the suite can match: each takes seconds."""
    named = [*suite.cases, *suite.exclude, *(r.case for r in suite.tolerance if r.case != "*")]
    listed = [  # each is a family
        CaseRecord(
            own.case, own.case, form="given" if own.onnx else "repaired" if own.repairs else "stock"
        )
        for own in suite.models
    ]
    with POOL, contextlib.ExitStack() as stack:
        try:
            worker = stack.enter_context(borrowed(suite.requirements, suite.prereleases))
        except InstallError:  # the shards will report it, for the cases as they are installed
            worker = stack.enter_context(POOL.borrow())
        worker.call(require_tools, suite, step_seconds=_LIST_SECONDS)
        if not all(glob.startswith((OPERATOR_CASES, OWN_CASES)) for glob in named):
            if not suite.requirements:
                _require_new_sklearn()
            listed += worker.call(job_names.catalogue.list_cases, suite, step_seconds=_LIST_SECONDS)
        builtin = any(globs.may_start_with(glob, OPERATOR_CASES) for glob in named)
        if builtin or suite.cuts or suite.test_folders:
            listed += worker.call(
                job_names.operators.list_cases, suite, builtin, step_seconds=_LIST_SECONDS
            )
    return listed


def _require_new_sklearn() -> None:
    if Version(release := installed(["scikit-learn"])["scikit-learn"]) < Version("1.9"):
        raise UsageError(
            f"The catalogue needs scikit-learn 1.9, and {release} is installed. Upgrade it, or "
            "run a suite of your own models. check, export and compare work with this release."
        )


def require_tools(suite: Suite) -> None:
    """Import the suite's tools now, so a bad one is one usage error, not a failure per case."""
    engines = [spec.engine for spec in (suite.primary, *suite.targets.values())]
    functions = [suite.reserializer(name).function or "" for name in suite.reserializers]
    for reference in filter(is_reference, (*functions, *engines)):
        resolve(reference, suite.folder)
    for name in set(suite.reserializers) & set(EXTRAS) - set(suite.known_reserializers):
        extra(name)


def _matching(
    patterns: Sequence[str], ids: list[str], kind: str = "case", *, anywhere: bool = False
) -> set[str]:
    """Return the ids that match. Raise if a pattern matches none: a typo would check less."""
    found: set[str] = set()
    for pattern in patterns:
        matched = {case_id for case_id in ids if globs.matches(pattern, case_id)}
        if anywhere and pattern and not matched:
            matched = {case_id for case_id in ids if globs.matches(f"*{pattern}*", case_id)}
        if not matched:
            words = {word for case_id in ids for word in case_id.replace("-", "/").split("/")}
            raise UsageError(unknown_name(kind, pattern, ids if "/" in pattern else words))
        found |= matched
    return found
