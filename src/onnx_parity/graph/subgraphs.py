"""Extracts subgraphs, and exposes intermediate values as outputs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx


def reads(node: onnx.NodeProto) -> list[str]:
    """Return a node's inputs, with the outer values that its subgraphs capture."""
    names = [name for name in node.input if name]
    for attribute in node.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            own = {value.name for value in graph.input} | {t.name for t in graph.initializer}
            own |= {name for inner in graph.node for name in inner.output}
            used = [name for inner in graph.node for name in reads(inner)]
            names += [n for n in (*used, *(v.name for v in graph.output)) if n not in own]
    return list(dict.fromkeys(names))


def needed_for(
    model: onnx.ModelProto, values: Iterable[str], given: Collection[str] = ()
) -> list[onnx.NodeProto]:
    """Return, in order, the nodes that `values` depend on, stopping at the `given` values."""
    wanted, nodes = set(values), []
    for node in reversed(model.graph.node):
        if any(name in wanted and name not in given for name in node.output):
            nodes.append(node)
            wanted.update(reads(node))
    return nodes[::-1]


def varying(model: onnx.ModelProto, inputs: Iterable[str]) -> set[str]:
    """Return the values that depend on `inputs`."""
    found = set(inputs)
    for node in model.graph.node:
        if found.intersection(reads(node)):
            found.update(node.output)
    return found


def typed_like(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        item = typed_like(name, value[0] if value else np.zeros(0, np.float32)).type.tensor_type
        return onnx.helper.make_tensor_sequence_value_info(name, item.elem_type, None)
    data_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return onnx.helper.make_tensor_value_info(name, data_type, value.shape)


def piece(
    model: onnx.ModelProto,
    nodes: Sequence[onnx.NodeProto],
    inputs: Iterable[onnx.ValueInfoProto],
    outputs: Iterable[onnx.ValueInfoProto],
    constants: Mapping[str, Any] | None = None,
) -> onnx.ModelProto:
    """Return a model of `nodes`, with the initializers that they read and any more `constants`."""
    outputs = list(outputs)
    read = {name for node in nodes for name in reads(node)} | {value.name for value in outputs}
    made = onnx.ModelProto(
        ir_version=max(model.ir_version, 4),  # before that, an initializer had to be an input too
        opset_import=model.opset_import,
        functions=model.functions,
    )
    graph = made.graph
    graph.name = model.graph.name or "piece"
    graph.node.extend(nodes)
    graph.input.extend(value for value in inputs if value.name in read)
    graph.output.extend(outputs)
    graph.initializer.extend(t for t in model.graph.initializer if t.name in read)
    graph.sparse_initializer.extend(
        t for t in model.graph.sparse_initializer if t.values.name in read
    )
    graph.initializer.extend(
        onnx.numpy_helper.from_array(value, name) for name, value in (constants or {}).items()
    )
    return made


def exposing(
    model: onnx.ModelProto, inputs: Iterable[onnx.ValueInfoProto], values: Sequence[str]
) -> onnx.ModelProto:
    """Return the subgraph that outputs `values`. The engine must infer their types."""
    outputs = [onnx.ValueInfoProto(name=name) for name in values]
    return piece(model, needed_for(model, values), inputs, outputs)
