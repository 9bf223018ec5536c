"""The `runtime` stage: another target against the baseline, on the same file."""

from onnx_parity.results.check import BASELINE, Check, Link
from onnx_parity.stages.attempts import load_on
from onnx_parity.stages.baseline import Baseline


def check_runtime(link: Link, baseline: Baseline) -> list[Check]:
    session = load_on(link, baseline.suite, baseline.bundle.model)
    if isinstance(session, Check):
        return [session]
    judge = baseline.within_tolerance(link, session, (BASELINE, link.target))
    return list(baseline.against(link, session, judge))
