"""The disputes that a bundle holds all there is to know about."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from onnx_parity.comparison.leaves import flatten
from onnx_parity.comparison.tolerance import BITWISE
from onnx_parity.diagnosis.dispute import Dispute, Side
from onnx_parity.diagnosis.explaining import explain_all
from onnx_parity.results.check import BASELINE, Check
from onnx_parity.stages.conclusion import pooled, yardstick_for
from onnx_parity.stages.conformance import yardsticks_of
from onnx_parity.stages.reserialize import source_of
from onnx_parity.storage.bundle import ESTIMATOR, Bundle, Form, unpack
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import proto_of


def explain_bundle(
    suite: Suite, packed: bytes, checks: Sequence[Check], seconds: float, forms: Mapping[str, Form]
) -> list[Check]:
    bundle = unpack(packed, forms)
    return explain_all(checks, lambda check: _dispute(suite, bundle, check), seconds)


def _dispute(suite: Suite, bundle: Bundle, check: Check) -> Dispute | None:
    form = bundle.forms.get(check.reserializer or "")
    if check.id.endswith(":signature") or (check.reserializer and not (form and form.files)):
        return None
    data = bundle.batches[0]
    batch = next(batch for batch in bundle.batches if batch.name == (check.inputs or data.name))
    baseline = Side(BASELINE, bundle.model, suite.baseline, suite.folder)
    accused = baseline.on(check.target, suite.known_targets[check.target])
    oracle = flatten(batch.expected)

    def dispute(other: Side | None, source: str) -> Dispute:
        expected = other.run(batch.feeds) if other else batch.answers if is_replay else oracle
        expect = other.run if other and bundle.oracle == ESTIMATOR else None
        return Dispute(
            check,
            suite,
            accused,
            other,
            source,
            batch.feeds,
            expected,
            yardstick,
            expect,
            data.feeds,
            bundle.columns,
            oracle if other else None,
        )

    is_replay = check.stage == "replay"
    yardstick = yardstick_for(suite, check.link, data, data.answers, bundle.methods)
    if is_replay:
        yardstick = yardstick if bundle.oracle == ESTIMATOR else pooled(yardstick, data.answers, {})
        return dispute(None, "the runtime that stored it")
    if form is not None:
        with source_of(form) as source:
            file = source if isinstance(source, bytes) else proto_of(source).SerializeToString()
        accused = replace(baseline, label="rewritten", file=file)
        if suite.reserializer(check.link.subject).kind == "lossless":
            yardstick = BITWISE
        return dispute(replace(baseline, label="original"), "the original file")
    if bundle.oracle == ESTIMATOR:
        return dispute(baseline, BASELINE)
    yardstick = yardsticks_of(check.link, suite, bundle, batch)[-1]
    return dispute(None, bundle.oracle)
