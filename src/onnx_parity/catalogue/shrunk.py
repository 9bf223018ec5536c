"""The cases `shrunk/SHAPE/FORM`: a small network against its quantized or float16 form."""

from dataclasses import replace

from onnx_parity.catalogue.networks import FORMS, NETWORKS, network, rows_for, shrunk
from onnx_parity.core.results.check import PRIMARY, Check, Link
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.results.report import CaseRecord
from onnx_parity.core.storage.bundle import Batch, Bundle
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.processes.child import guarded
from onnx_parity.jobs.compare import TwoFiles
from onnx_parity.jobs.lone_file import as_export
from onnx_parity.transforms.transform import with_rewritten
from onnx_parity.verify.pair import Pair

FAMILY = "shrunk"
# These are well below what onnxruntime's tools keep. A smaller fall is a change.
_BUDGETS = {"dynamic": 0.95, "qdq": 0.95, "qoperator": 0.95, "int4": 0.75, "float16": 0.98}
_ROWS, _CALIBRATION_ROWS = 256, 1024


def cases() -> list[CaseRecord]:
    return [
        CaseRecord(f"{FAMILY}/{shape}/{form}", FAMILY)
        for shape in NETWORKS
        for form in FORMS
        if (shape, form) != ("classifier", "int4")  # that tool leaves a Gemm as it is
    ]


def has(case: str) -> bool:
    return case.startswith(f"{FAMILY}/") and case in {own.id for own in cases()}


def built(suite: Suite, case: str) -> tuple[Bundle | None, list[Check]]:
    """The `export` stage compares the two files. The later ones take the smaller file."""
    link, (_, shape, form) = Link(case, "export"), case.split("/")
    full, rows = network(shape, suite.seed), rows_for(shape, _CALIBRATION_ROWS, suite.seed)
    try:
        with guarded("convert"):
            small = shrunk(full, form, rows).SerializeToString()
    except Exception as error:
        return None, [link.failed("convert", Failure.of(error), "Could not shrink the network")]
    pair = Pair(case, (full.SerializeToString(), small), (PRIMARY, PRIMARY), {"X": rows[:_ROWS]})
    both = TwoFiles(suite.model_copy(update={"min_agreement": _BUDGETS[form]}), pair)
    checks = [as_export(link, check) for check in both.checks()]
    if checks[0].has_compared and not (checks[0].loss and checks[0].max_abs_error):
        checks.append(link.whole("missing", "The tool left the network as it was.", "graph"))
    real, b = both.comparison.real, both.comparison.candidate
    if real is None or (result := b.result_for(real)) is None:
        return None, checks
    batch = Batch("data", real.rows, real.feeds, dict(result.leaves), answers=result.leaves)
    bundle = Bundle(case, small, dict(both.comparison.methods), None, [batch], {}, PRIMARY)
    return with_rewritten(replace(bundle, stands_alone=True), suite), checks
