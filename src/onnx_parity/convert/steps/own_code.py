"""Steps that run users' code: their own estimators, and `FunctionTransformer`."""

from typing import Any

from onnx_parity.convert.dispatch import per_method
from onnx_parity.convert.frame import TRACED, Answer, Frame
from onnx_parity.convert.overrides import own_object
from onnx_parity.convert.tracing.objects.conversions import as_array
from onnx_parity.convert.tracing.results import next_columns
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.tracer import traced
from onnx_parity.convert.tracing.values.lookups import place_among
from onnx_parity.frameworks.sklearn.outputs import is_of_type
from onnx_parity.graph.values import Value, joined


@per_method
def function_transformer(step: Any, x: Frame, method: str) -> Answer:
    if (step.func if method == "transform" else step.inverse_func) is None:
        return list(x.blocks)
    return list(traced(getattr(step, method), x, next_columns).values())


@per_method
def own_estimator(estimator: Any, x: Frame, method: str) -> Answer:
    x.conversion.repairs.add(TRACED)
    estimator = own_object(estimator)

    def class_indices(result: Any, real: Any) -> dict[int, Value]:
        next_columns(result, real)
        place = place_among(as_array(result).cells()[0], list(estimator.classes_))
        return {0: current().limited(place, place < 0, "a label is not among the classes")}

    gives_labels = method == "predict" and is_of_type(estimator, "classifier")
    finish = class_indices if gives_labels else next_columns
    blocks = list(traced(getattr(estimator, method), x, finish).values())
    return blocks if method == "transform" else joined(blocks)
