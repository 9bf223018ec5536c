"""ONNX's reference evaluator with ZipMap added, for evidence only.

As a target, the evaluator is tested as it is.
"""

from typing import Any

from onnx.reference.op_run import OpRun

from onnx_parity.core.files import Source
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.session import Session, proto_of
from onnx_parity.engines.targets import reference
from onnx_parity.engines.targets.reference_forests import without_large_forests


class ZipMap(OpRun):
    op_domain = "ai.onnx.ml"

    def _run(self, scores: Any, **labels: Any) -> tuple[Any]:
        keys = labels.get("classlabels_strings") or labels["classlabels_int64s"]
        return ([dict(zip(keys, row, strict=True)) for row in scores.tolist()],)


def load(source: Source, spec: TargetSpec) -> Session:
    model = proto_of(source)
    forests = without_large_forests(model)
    return reference.load(model.SerializeToString(), spec, [ZipMap, forests])
