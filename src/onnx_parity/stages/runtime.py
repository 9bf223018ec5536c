"""The `runtime` stage: another target against the baseline, on the same file."""

from dataclasses import replace

from onnx_parity.comparison.diff import compare, with_second_opinion
from onnx_parity.comparison.leaves import Leaves, flatten
from onnx_parity.errors import describe
from onnx_parity.explanation.causes import Witnesses
from onnx_parity.isolation.child import guarded
from onnx_parity.results.check import BASELINE, Check, Link
from onnx_parity.stages.baseline import Baseline
from onnx_parity.stages.conclusion import conclude, yardstick_for
from onnx_parity.storage.bundle import Batch
from onnx_parity.suites.schema import TargetSpec
from onnx_parity.targets.session import Session, UnsupportedError, open_session


def check_runtime(link: Link, baseline: Baseline) -> list[Check]:
    suite, bundle = baseline.suite, baseline.bundle
    try:
        with guarded(link.name("model")):
            session = open_session(suite.targets[link.target], bundle.model, suite.folder)
    except UnsupportedError as reason:
        return [link.whole("skipped", f"{link.target} cannot run this model: {reason}.")]
    except Exception as error:
        return [link.whole("error", f"Could not load the model: {describe(error)}")]
    if skipped := unplaced(link, link.target, suite.targets[link.target], session):
        return [skipped]
    data = bundle.batches[0]
    yardstick = yardstick_for(
        suite, link, data, baseline.answers.get(data.name, {}), bundle.methods
    )

    def judge(batch: Batch, expected: Leaves, actual: Leaves) -> Check:
        def witnesses() -> Witnesses:
            sources = (baseline.session, session, baseline.rounding, data.feeds)
            return Witnesses(*sources, bundle.methods, bundle.classes, tied_rows=batch.tied_rows)

        first = diff = compare(expected, actual, yardstick)
        if not first.agrees:
            diff = with_second_opinion(first, compare(flatten(batch.expected), actual, yardstick))
        check = conclude(link, batch, diff, (BASELINE, link.target), witnesses)
        if diff.agrees and not first.agrees:
            return replace(
                check, message=f"Where it differs from {BASELINE}, it agrees with the oracle."
            )
        return check

    checks = baseline.against(link, session, judge)
    return [replace(c, device=session.device, device_nodes=session.device_nodes) for c in checks]


def unplaced(link: Link, target: str, spec: TargetSpec, session: Session) -> Check | None:
    """Return the skip for a model of which nothing is shown to be on the target's device."""
    if spec.provider is None or session.device_nodes:
        return None
    proof = "No node ran" if session.device_nodes == 0 else "No node could be shown to run"
    message = f"{proof} on the device of {target}."
    return link.whole("skipped", message, device=session.device, device_nodes=session.device_nodes)
