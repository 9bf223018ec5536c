"""ONNX's reference evaluator: a witness, not the truth."""

import re

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from onnx_parity.suites.schema import TargetSpec
from onnx_parity.targets.session import Feeds, Run, Source, UnsupportedError

_LACKS_OPERATOR = re.compile(r"(?:No registered implementation for operator|Node type) '(\w+)'")


def load(source: Source, spec: TargetSpec) -> Run:
    model = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
    try:
        evaluator = ReferenceEvaluator(model)
    except NotImplementedError as error:
        if lacking := _LACKS_OPERATOR.search(str(error)):
            raise UnsupportedError(f"it has no operator {lacking[1]}") from error
        raise

    def run(feeds: Feeds) -> dict[str, object]:
        with np.errstate(all="ignore"):
            outputs = evaluator.run(None, dict(feeds))
        return dict(zip(evaluator.output_names, outputs, strict=True))

    return run
