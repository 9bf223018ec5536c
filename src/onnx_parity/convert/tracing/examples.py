"""Runs the graph so far on some of the user's rows, where a real value is needed."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from onnx_parity.convert.tracing.masks import Mask
from onnx_parity.convert.tracing.trace import current
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.targets.onnxruntime import load
from onnx_parity.graph.stops import reason_for_stop
from onnx_parity.graph.values import Value


def _declared(name: str, dtype: np.dtype[np.generic]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)


def examples_of(
    values: Sequence[Value], where: Mask = True, *, may_be_any: bool = False
) -> list[Array]:
    """Return the values in the rows that reach this point and meet a condition.

    If there are none, and it `may_be_any`, they are those of all rows.
    """
    trace = current()
    graph, wanted = trace.graph, trace.guarded(where)
    if not (feeds := graph.examples()):
        trace.refuse_use("inside an ensemble that skl2onnx converts")
    asked = [trace.for_each_row(v) for v in (*values, wanted or trace.as_value(mask=False))]
    inputs = [_declared(name, rows.dtype) for name, rows in feeds.items()]
    outputs = [(v.name, _declared(graph.new_name("example"), v.dtype)) for v in asked]
    model = graph.as_model("examples", inputs, outputs).SerializeToString()
    try:
        answers = load(model, TargetSpec(engine="onnxruntime")).run(feeds)
    except Exception as error:  # onnxruntime's errors have no common class
        if (reason := reason_for_stop(str(error))) is None:
            raise
        trace.refuse(f"gets values on which a file would stop: {reason}")
    *found, kept = map(np.asarray, answers.values())
    return [own[kept.any(axis=1)] for own in found] if kept.any() or not may_be_any else found
