"""The caller's side of `check`: one worker, no server, and a report."""

from collections.abc import Sequence

from onnx_parity.isolation.worker import Worker
from onnx_parity.pipeline.devices import absent_targets
from onnx_parity.pipeline.judge import judged
from onnx_parity.pipeline.plan import versions_for
from onnx_parity.pipeline.shards import later_stages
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
    links = [Link(case, "reserialize", reserializer=name) for name in suite.reserializers]
    links += [Link(case, "runtime", target) for target in suite.targets if target not in absent]
    every = [*checks, *later_stages(worker, suite, checks, bundle, links)]
    every += [Link(case, "runtime", target).whole(*why) for target, why in absent.items()]
    return as_report(suite, every, notes)


def as_report(suite: Suite, checks: Sequence[Check], notes: Sequence[str]) -> Report:
    versions = versions_for(suite) if suite.expectations else {}
    checks, stale = judged(checks, suite, versions, [])
    return Report(tuple(checks), stale_expectations=tuple(stale), notes=tuple(notes))
