"""Reads and walks an ONNX model, into subgraphs and local functions."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx

LARGE_FOREST = 50_000  # nodes


def _subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    for node in nodes:
        for attribute in node.attribute:
            for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield graph
                yield from _subgraphs(graph.node)


def all_graphs(model: onnx.ModelProto) -> Iterator[onnx.GraphProto]:
    yield model.graph
    yield from _subgraphs(model.graph.node)
    for function in model.functions:
        yield from _subgraphs(function.node)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for graph in all_graphs(model):
        yield from graph.node
    for function in model.functions:
        yield from function.node


def all_tensors(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    """Yield initializers and tensor attributes, with the name by which nodes know them."""
    for graph in all_graphs(model):
        for tensor in graph.initializer:
            yield tensor.name, tensor
    for node in all_nodes(model):
        for attribute in node.attribute:
            name = node.output[0] if node.op_type == "Constant" else attribute.name
            for tensor in [attribute.t] if attribute.HasField("t") else attribute.tensors:
                yield name, tensor


def is_large_forest(node: onnx.NodeProto) -> bool:
    """Whether it is a tree ensemble of which each loaded copy costs seconds and much memory."""
    return any(a.name == "nodes_nodeids" and len(a.ints) > LARGE_FOREST for a in node.attribute)


def repack(tensor: onnx.TensorProto, values: object = None) -> None:
    """Store a tensor's values, or new ones, as `raw_data`, keeping its name and metadata."""
    array = onnx.numpy_helper.to_array(tensor) if values is None else values
    packed = onnx.numpy_helper.from_array(array)  # type: ignore[arg-type]
    for field in ("float_data", "double_data", "int32_data", "int64_data", "uint64_data"):
        tensor.ClearField(field)
    tensor.data_type = packed.data_type
    tensor.raw_data = packed.raw_data


def real_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Return the inputs that must be fed: old files list their initializers as inputs too."""
    constants = {tensor.name for tensor in model.graph.initializer}
    constants |= {tensor.values.name for tensor in model.graph.sparse_initializer}
    return [value for value in model.graph.input if value.name not in constants]


def copy_of(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def to_text(proto: onnx.TypeProto, with_shape: bool = True) -> str:
    """Return a type as text, such as `tensor(float)[N, 3]`."""
    kind = proto.WhichOneof("value")
    if kind is None:
        return "untyped"
    inner = getattr(proto, kind)
    label = kind.removesuffix("_type")
    if kind == "map_type":
        return f"map({element_name(inner.key_type)}, {to_text(inner.value_type, with_shape)})"
    if kind in ("sequence_type", "optional_type"):
        return f"{label}({to_text(inner.elem_type, with_shape)})"
    if kind == "opaque_type":
        return f"opaque({inner.domain}.{inner.name})"
    dims = (d.dim_value if d.HasField("dim_value") else d.dim_param or "?" for d in inner.shape.dim)
    shape = f"[{', '.join(map(str, dims))}]" if with_shape and inner.HasField("shape") else ""
    return f"{label}({element_name(inner.elem_type)}){shape}"


def element_name(data_type: int) -> str:
    known = data_type in onnx.TensorProto.DataType.values()
    return onnx.TensorProto.DataType.Name(data_type).lower() if known else str(data_type)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    """Return a node's attributes, with text as `str` and tensors as flat arrays."""

    def readable(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return [] if value.external_data else onnx.numpy_helper.to_array(value).ravel()
        if isinstance(value, list):
            return [readable(item) for item in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    own = (attribute for attribute in node.attribute if not attribute.ref_attr_name)
    return {
        attribute.name: readable(onnx.helper.get_attribute_value(attribute)) for attribute in own
    }


def constants_of(model: onnx.ModelProto, most_elements: int) -> dict[str, onnx.TensorProto]:
    """Return the initializers and the values of `Constant` nodes, up to a size."""
    found = dict(all_tensors(model))
    for node in (node for node in all_nodes(model) if node.op_type == "Constant"):
        for name, value in attributes_of(node).items() if node.output[0] not in found else ():
            if name.startswith(("value_float", "value_int")):
                found[node.output[0]] = onnx.numpy_helper.from_array(np.asarray(value))
    return {
        n: t for n, t in found.items() if not t.external_data and np.prod(t.dims) <= most_elements
    }


def element_types(model: onnx.ModelProto) -> dict[str, int]:
    """Return the element type of each tensor for which ONNX can infer one."""
    types: dict[str, int] = {}
    for graph in all_graphs(onnx.shape_inference.infer_shapes(model)):
        values = (*graph.input, *graph.value_info, *graph.output)
        types |= {value.name: value.type.tensor_type.elem_type for value in values}
        types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    return types
