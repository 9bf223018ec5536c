"""The caller's side of `check`: one worker, no server, and a report."""

from collections.abc import Sequence

from onnx_parity.isolation.worker import Worker
from onnx_parity.pipeline.devices import absent_targets
from onnx_parity.pipeline.judge import idle_tools, judged
from onnx_parity.pipeline.plan import versions_for
from onnx_parity.pipeline.shards import folder_forms, later_stages
from onnx_parity.results.check import Check, Link
from onnx_parity.results.report import Report
from onnx_parity.suites.schema import Suite


def complete(
    worker: Worker,
    suite: Suite,
    checks: Sequence[Check],
    bundle: bytes | None,
    notes: Sequence[str],
) -> Report:
    """Add the stages after `export`, if the suite has any, and judge."""
    case, absent = checks[0].case, absent_targets(worker, suite, suite.targets)
    names = [name for name in suite.reserializers if suite.reserializer(name).takes(case)]
    links = [Link(case, "reserialize", reserializer=name) for name in names]
    forms: dict[str, object] = {}
    for name in (name for name in suite.reserializers_per("folder") if name in names):
        forms |= folder_forms(worker, suite, name, [(case, bundle)] if bundle else []).get(case, {})
    links += [Link(case, "runtime", target) for target in suite.targets if target not in absent]
    every = [*checks, *later_stages(worker, suite, checks, bundle, links, forms)]
    every += [Link(case, "runtime", target).whole(*why) for target, why in absent.items()]
    return as_report(suite, every, notes)


def as_report(suite: Suite, checks: Sequence[Check], notes: Sequence[str]) -> Report:
    versions = versions_for(suite) if suite.expectations else {}
    checks, stale = judged(checks, suite, versions, [])
    problems = idle_tools(suite, checks)
    return Report(tuple(checks), None, (), tuple(stale), problems, notes=tuple(notes))
