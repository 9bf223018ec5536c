"""The job that explains the export of a catalogue's case, whose estimator it trains again."""

from collections.abc import Sequence

import onnx

from onnx_parity.cases.catalogue import catalogue
from onnx_parity.cases.conversion import export as convert
from onnx_parity.diagnosis.exports import explain_conversion, explain_export
from onnx_parity.isolation.child import guarded
from onnx_parity.oracles.binding import bind
from onnx_parity.results.check import Check
from onnx_parity.stages.export import Export
from onnx_parity.storage.bundle import unpack
from onnx_parity.suites.schema import Suite


def explain_case(
    suite: Suite, packed: bytes | None, checks: Sequence[Check], seconds: float
) -> list[Check]:
    case = catalogue(tuple(suite.catalogues), suite.folder)[checks[0].case]
    if packed is None and not checks[0].message.startswith("Could not convert"):
        return list(checks)
    with guarded("train"):
        estimator, rows = case.train(suite.seed)
    if packed is None:
        return [
            explain_conversion(
                checks[0],
                estimator,
                rows,
                lambda *part: convert(part[0], part[1], "step", {}, case.opset),
            )
        ]
    bundle = unpack(packed)
    model = onnx.load_from_string(bundle.model)
    export = Export(
        case.id, estimator, rows, model, bind(estimator, model, case.options, case.methods)
    )
    return explain_export(export, suite, bundle, checks, seconds)
