"""The outputs of a model whose answer users' code makes: a function, or a pipeline's last step."""

import functools
from collections.abc import Iterator
from typing import Any

from onnx_parity.convert.contract import Output, tensor_output
from onnx_parity.convert.frame import TRACED, Frame
from onnx_parity.convert.overrides import own_object
from onnx_parity.convert.tracing.results import outputs_of
from onnx_parity.convert.tracing.tracer import traced
from onnx_parity.frameworks.code.outputs import VARIABLE
from onnx_parity.frameworks.code.served import Served
from onnx_parity.frameworks.sklearn.parts import has_own_code
from onnx_parity.graph.stops import with_stops


def served_outputs(served: Served, x: Frame) -> Iterator[Output]:
    x.conversion.repairs.add(TRACED)
    function = functools.partial(served.function, *served.before, **served.keywords)
    for name, value in traced(
        function, x, functools.partial(outputs_of, splits_tables=True)
    ).items():
        yield tensor_output(name, with_stops(value))


def method_outputs(estimator: Any, names: dict[str, str], x: Frame) -> Iterator[Output]:
    """`names` has the output of each method, for an answer that has no parts of its own."""
    x.conversion.repairs.add(TRACED if has_own_code(estimator) else "numpy-functions")
    finish = functools.partial(outputs_of, splits_tables=False)
    found = {method: traced(getattr(own_object(estimator), method), x, finish) for method in names}
    for method, parts in found.items():
        for part, value in parts.items():
            name = names[method] if part == VARIABLE else part
            if name == "label" == names[method] and value.width == 1:
                yield tensor_output(name, with_stops(value).reshaped(-1), ["N"])
            else:
                yield tensor_output(name, with_stops(value))
