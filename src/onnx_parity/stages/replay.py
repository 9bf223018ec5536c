"""The `replay` stage: a stored bundle, against what today's runtime makes of it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import onnx

from onnx_parity.comparison.diff import compare, with_second_opinion
from onnx_parity.comparison.leaves import Leaves, flatten, output_of
from onnx_parity.explanation.causes import Witnesses
from onnx_parity.explanation.rounding import Rounding
from onnx_parity.isolation.child import steps_of
from onnx_parity.results.check import BY_SEVERITY, Check, Link, replayed_from
from onnx_parity.stages.attempts import load_on, run_on
from onnx_parity.stages.conclusion import conclude, pooled, yardstick_for
from onnx_parity.storage.bundle import ESTIMATOR, Batch, Bundle, unpack
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import Session


def replay_bundles(suite: Suite, bundles: Mapping[str, bytes]) -> list[Check]:
    """`bundles` are one case's, by the run that stored each. Return each check's worst result."""
    worst: dict[str, Check] = {}
    for run, packed in bundles.items():
        with steps_of(run):
            for check in _replay(suite, unpack(packed), f"run {run}"):
                said = check.message and f"{replayed_from(run)} {check.message}"
                found = (worst.get(check.id, check), replace(check, message=said))
                worst[check.id] = max(found[::-1], key=_severity)
    return list(worst.values())


def against_oracle(suite: Suite, packed: bytes) -> list[Check]:
    """Replay a bundle whose stored answers may be a bad release's own."""
    bundle = unpack(packed)
    batches = [replace(batch, answers=flatten(batch.expected)) for batch in bundle.batches]
    return list(_replay(suite, replace(bundle, batches=batches), bundle.oracle))


def _severity(check: Check) -> int:
    return -1 if check.status == "skipped" else BY_SEVERITY.index(check.status)


def _replay(suite: Suite, bundle: Bundle, then: str) -> Iterator[Check]:
    link = Link(bundle.case, "replay")
    batches = [batch for batch in bundle.batches if batch.answers]
    if not batches:
        yield link.whole("skipped", "It gave no answer when it was stored.")
        return
    session = load_on(link, suite, bundle.model)
    if isinstance(session, Check):  # it did load once, so lacking an operator now is no excuse
        yield replace(session, status="error")
        return
    for batch in batches:
        actual = run_on(link, session, batch, batch.answers)
        if isinstance(actual, Check):
            yield replace(actual, status="error")
        else:
            kept = set(map(output_of, batch.answers))
            actual = {name: leaf for name, leaf in actual.items() if output_of(name) in kept}
            yield _judge(link, suite, bundle, batch, session, actual, then)


def _judge(
    link: Link,
    suite: Suite,
    bundle: Bundle,
    batch: Batch,
    session: Session,
    leaves: Leaves,
    then: str,
) -> Check:
    def witnesses() -> Witnesses:
        """That night's runtime is gone, so today's has to show the noise and the ties."""
        rounding = Rounding(onnx.load_from_string(bundle.model), suite.baseline, session)
        sources = (session, session, rounding, data.feeds, bundle.methods, bundle.classes)
        return Witnesses(*sources, tied_rows=batch.tied_rows)

    data = bundle.batches[0]
    yardstick = yardstick_for(suite, link, data, data.answers, bundle.methods)
    if bundle.oracle != ESTIMATOR:
        yardstick = pooled(yardstick, data.answers, {})
    diff = compare(batch.answers, leaves, yardstick)
    if not diff.agrees:  # a runtime that has been fixed is not blamed
        diff = with_second_opinion(diff, compare(flatten(batch.expected), leaves, yardstick))
    return conclude(
        link, batch, diff, (then, "today"), witnesses, is_specified=bundle.oracle != ESTIMATOR
    )
