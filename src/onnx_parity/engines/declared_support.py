"""Checks a model against a target's `supports`, `lacks` and `lacks_types` settings."""

from collections.abc import Iterator

import onnx

from onnx_parity.core.results import globs
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.graph.reading import all_nodes, all_tensors, element_name


def declared_unsupported(spec: TargetSpec, model: onnx.ModelProto) -> str | None:
    """Return why the target's settings rule out this model, or None if they do not."""
    local = {(function.domain, function.name) for function in model.functions}
    for node in all_nodes(model):
        names = (node.op_type, f"{node.domain or 'ai.onnx'}.{node.op_type}")
        supported, lacking = (
            any(globs.matches(glob, name) for glob in patterns for name in names)
            for patterns in (spec.supports, spec.lacks)
        )
        if (node.domain, node.op_type) not in local and (lacking or not supported):
            return f"it is declared to lack the operator {node.op_type}"
    types = [element_name(tensor.data_type) for _, tensor in all_tensors(model)]
    types += [
        name for v in (*model.graph.input, *model.graph.output) for name in _type_names(v.type)
    ]
    for name in types:
        if any(globs.matches(glob, name) for glob in spec.lacks_types):
            return f"it is declared to lack the type {name}"
    return None


def _type_names(declared: onnx.TypeProto) -> Iterator[str]:
    kind = declared.WhichOneof("value")
    if kind in ("tensor_type", "sparse_tensor_type"):
        yield element_name(getattr(declared, kind).elem_type)
    elif kind is not None:
        yield kind.removesuffix("_type")
        if kind in ("sequence_type", "optional_type"):
            yield from _type_names(getattr(declared, kind).elem_type)
