"""The outputs of a model whose answer users' code makes: a function, or a pipeline's last step."""

import functools
from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline

from onnx_parity.convert.contract import Output, tensor_output
from onnx_parity.convert.crossings import with_exact_crossings
from onnx_parity.convert.dispatch import transformed
from onnx_parity.convert.frame import TRACED, Frame
from onnx_parity.convert.overrides import is_own_code, own_object
from onnx_parity.convert.tracing.results import outputs_of
from onnx_parity.convert.tracing.tracer import traced
from onnx_parity.frameworks.code.contents import is_library_model
from onnx_parity.frameworks.code.outputs import VARIABLE
from onnx_parity.frameworks.code.served import Served
from onnx_parity.frameworks.sklearn.parts import has_own_code
from onnx_parity.frameworks.sources import source_of
from onnx_parity.graph.stops import with_stops


def served_outputs(served: Served, x: Frame) -> Iterator[Output]:
    x.conversion.repairs.add(TRACED)
    function = functools.partial(served.function, *served.before, **served.keywords)
    for name, value in traced(
        function, x, functools.partial(outputs_of, splits_tables=True)
    ).items():
        yield tensor_output(name, with_stops(value))


def _behind_the_front(estimator: Any, x: Frame) -> tuple[Any, Frame]:
    """A subclass of a library's model has thresholds, to which the steps in front must hold."""
    is_plain = isinstance(estimator, Pipeline) and not is_own_code(estimator)
    if not is_plain or len(estimator) < 2 or not is_own_code(last := estimator[-1]):
        return estimator, x
    if not is_library_model(last):
        return estimator, x
    front = estimator[:-1]
    return last, with_exact_crossings([front], x, transformed(front, x), source_of(last).model)


def method_outputs(estimator: Any, names: dict[str, str], x: Frame) -> Iterator[Output]:
    """`names` has the output of each method, for an answer that has no parts of its own."""
    x.conversion.repairs.add(TRACED if has_own_code(estimator) else "numpy-functions")
    finish = functools.partial(outputs_of, splits_tables=False)
    estimator, x = _behind_the_front(estimator, x)
    found = {method: traced(getattr(own_object(estimator), method), x, finish) for method in names}
    for method, parts in found.items():
        for part, value in parts.items():
            name = names[method] if part == VARIABLE else part
            if name == "label" == names[method] and value.width == 1:
                yield tensor_output(name, with_stops(value).reshaped(-1), ["N"])
            else:
                yield tensor_output(name, with_stops(value))
