"""ONNX's reference evaluator: a witness, not the truth."""

import re
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from onnx_parity.graphs import all_nodes
from onnx_parity.suites.schema import TargetSpec
from onnx_parity.targets.session import Feeds, Session, Source, UnsupportedError

_LACKS_OPERATOR = re.compile(r"(?:No registered implementation for operator|Node type) '(\w+)'")


class ZipMap(OpRun):
    op_domain = "ai.onnx.ml"

    def _run(self, scores: Any, **labels: Any) -> tuple[Any]:
        keys = labels.get("classlabels_strings") or labels["classlabels_int64s"]
        return ([dict(zip(keys, row, strict=True)) for row in scores.tolist()],)


def load_with_zipmap(source: Source, spec: TargetSpec) -> Session:
    """For evidence only. As a target, the evaluator is reported as it is, without ZipMap."""
    return load(source, spec, [ZipMap])


def load(source: Source, spec: TargetSpec, extra: list[type[OpRun]] | None = None) -> Session:
    model = (
        onnx.load_from_string(source)
        if isinstance(source, bytes)
        else onnx.load(source, "protobuf")
    )
    _sort_functions(model)
    try:
        evaluator = ReferenceEvaluator(model, new_ops=extra)
    except NotImplementedError as error:
        if lacking := _LACKS_OPERATOR.search(str(error)):
            raise UnsupportedError(f"it has no operator {lacking[1]}") from error
        raise

    def run(feeds: Feeds) -> dict[str, object]:
        with np.errstate(all="ignore"):
            outputs = evaluator.run(None, dict(feeds))
        return dict(zip(evaluator.output_names, outputs, strict=True))

    return Session(run)


def _sort_functions(model: onnx.ModelProto) -> None:
    """The evaluator needs each local function after those that it calls."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    calls = {}
    for key, function in functions.items():
        nodes = all_nodes(onnx.ModelProto(functions=[function]))
        calls[key] = {
            (node.domain, node.op_type, node.overload) for node in nodes
        } & functions.keys()
    ordered = onnx.ModelProto(
        functions=[functions[key] for key in TopologicalSorter(calls).static_order()]
    )
    del model.functions[:]
    model.functions.extend(ordered.functions)
