"""Runs the later stages of `check` with one worker and no server, and builds the report."""

from collections.abc import Sequence

from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.results.expectations import known_faults
from onnx_parity.core.results.explanations import Keep, with_reproductions
from onnx_parity.core.results.report import Report
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs.execution.case_stages import later_stages, rewrite_folder
from onnx_parity.runs.execution.devices import absent_targets
from onnx_parity.runs.execution.explainer import Explainer
from onnx_parity.runs.judging.expected_failures import Expecting
from onnx_parity.runs.judging.unused_settings import unmatched_tolerances, unused_tools


def complete(
    worker: Worker, suite: Suite, checks: Sequence[Check], bundle: bytes | None
) -> list[Check]:
    """Add the stages after `export`, if the suite has any."""
    case, absent = checks[0].case, absent_targets(worker, suite, suite.targets)
    names = [name for name in suite.reserializers if suite.reserializer(name).takes(case)]
    links = [Link(case, "reserialize", reserializer=name) for name in names]
    links += [Link(case, "runtime", target) for target in suite.targets if target not in absent]
    rewritten: dict[str, object] = {}
    for name in (name for name in suite.reserializers_per("folder") if name in names):
        by_case = rewrite_folder(worker, suite, name, [(case, bundle)] if bundle else [])
        rewritten |= by_case.get(case, {})
    explainer = Explainer(suite, suite.expectations, suite.explain_seconds)
    with POOL:
        later = later_stages(worker, explainer, checks, bundle, links, rewritten)
    return [*checks, *later, *(Link(case, "runtime", t).whole(*why) for t, why in absent.items())]


def as_report(
    suite: Suite, checks: Sequence[Check], notes: Sequence[str], keep: Keep | None = None
) -> Report:
    """Judge the checks and return a report. Reproductions are saved only if `keep` is given."""
    versions = {}
    if suite.expectations:  # other commands do not pay for this import
        from onnx_parity.runs.planning.plan import versions_for

        versions = versions_for(suite)
    expecting = Expecting(suite, versions)
    checks = expecting.judged(with_reproductions(checks, keep))
    stale = expecting.stale(lambda _: checks)
    problems = unmatched_tolerances(suite, checks)
    if suite.name != "compare":  # there each check runs both sides, so no tool is unused
        problems += unused_tools(suite, checks)
    notes = [*notes, *_unused_tolerances(suite, checks)]
    known = known_faults(checks, suite.expectations)
    return Report(tuple(checks), None, (), stale, problems, notes=tuple(notes), known_faults=known)


def _unused_tolerances(suite: Suite, checks: Sequence[Check]) -> list[str]:
    """Return notes, not problems, on tolerances for other cases: models can share a suite."""
    cases = sorted({check.case for check in checks})
    return [
        f"The tolerance for the case {rule.case} does not apply to {cases[0]}"
        + (" or the others." if cases[1:] else ".")
        for rule in suite.tolerance
        if not any(globs.matches(rule.case, case) for case in cases)
    ]
