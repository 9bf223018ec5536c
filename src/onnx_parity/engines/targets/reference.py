"""ONNX's reference evaluator. It serves as a second opinion, not as ground truth."""

import contextlib
import re
from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from onnx_parity.core.errors import describe
from onnx_parity.core.files import Source
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.session import Feeds, Session, UnsupportedError, proto_of
from onnx_parity.graph.reading import all_nodes

_LACKS_OPERATOR = re.compile(
    r"(?:No (?:registered )?implementation for operator|Node type) '(\w+)'"
)


@contextlib.contextmanager
def _detecting_unsupported() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # NotImplementedError is one
        if lacking := _LACKS_OPERATOR.search(str(error)):
            raise UnsupportedError(f"it has no operator {lacking[1]}") from error
        if " not implemented" in str(error):
            raise UnsupportedError(describe(error, 200)) from error
        raise


def load(source: Source, spec: TargetSpec, extra: list[type[OpRun]] | None = None) -> Session:
    model = proto_of(source)
    _sort_functions(model)
    with _detecting_unsupported():
        evaluator = ReferenceEvaluator(model, new_ops=extra)

    def run(feeds: Feeds) -> dict[str, object]:
        with _detecting_unsupported(), np.errstate(all="ignore"):
            try:
                outputs = evaluator.run(None, dict(feeds))
            except ValueError as error:
                if isinstance(error.__cause__, re.error):
                    raise UnsupportedError("it lacks parts of RE2's syntax") from error
                raise
            except TypeError as error:  # it takes these attributes, and never reads them
                if any(
                    a.name == "nodes_values_as_tensor"
                    for n in all_nodes(model)
                    for a in n.attribute
                ):
                    raise UnsupportedError("it has no trees in float64") from error
                raise
        return dict(zip(evaluator.output_names, outputs, strict=True))

    return Session(run)


def _sort_functions(model: onnx.ModelProto) -> None:
    """Sort local functions in place so that callees come first, as the evaluator requires."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    calls = {}
    for key, function in functions.items():
        nodes = all_nodes(onnx.ModelProto(functions=[function]))
        called = {(node.domain, node.op_type, node.overload) for node in nodes}
        calls[key] = called & functions.keys()
    ordered = onnx.ModelProto(
        functions=[functions[key] for key in TopologicalSorter(calls).static_order()]
    )
    del model.functions[:]
    model.functions.extend(ordered.functions)
