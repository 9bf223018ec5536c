"""Moves a model's main arithmetic from float64 to float32, which every device has.

The inputs keep their type, and so do the steps in front of the first matrix product, of trees and
of a search for neighbours. Trees move only if that changes no branch.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import copy_of, element_types
from onnx_parity.trees.from_operators import TREE_OPERATORS, trees_of

_PRODUCTS = ("Gemm", "MatMul")
_DECIDERS = ("TreeEnsemble", "TopK")


def narrowed(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """Return None if there is nothing to move. Only a check shows whether float32 is enough."""
    model = copy_of(model)
    graph, types = model.graph, element_types(model)
    uncast = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Cast"}
    deciding = [node.input[0] for node in graph.node if node.op_type.startswith(_DECIDERS)]
    kept = {name for node in subgraphs.needed_for(model, deciding, ()) for name in node.output}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    moved: set[str] = set()
    copies: dict[str, str] = {}
    nodes: list[onnx.NodeProto] = []

    def starts(node: onnx.NodeProto) -> bool:
        if not node.input or types.get(node.input[0]) != TensorProto.DOUBLE:
            return False
        if node.op_type in TREE_OPERATORS:
            was_float32 = types.get(uncast.get(node.input[0], "")) == TensorProto.FLOAT
            return was_float32 or _splits_between_float32(node)
        return node.op_type in _PRODUCTS

    def in_float32(name: str) -> str:
        if name in moved or types.get(name) != TensorProto.DOUBLE:
            return name
        if name not in copies:
            copies[name] = copy = f"{name} in float32"
            if name in weights:
                with np.errstate(over="ignore"):
                    values = numpy_helper.to_array(weights[name]).astype(np.float32)
                graph.initializer.append(numpy_helper.from_array(values, copy))
            else:
                source = uncast.get(name, name)
                nodes.append(helper.make_node("Cast", [source], [copy], copy, to=TensorProto.FLOAT))
        return copies[name]

    for node in graph.node:
        if moved.intersection(node.input) or (kept.isdisjoint(node.output) and starts(node)):
            node.input[:] = [in_float32(name) for name in node.input]
            for attribute in node.attribute:
                if attribute.name == "to" and attribute.i == TensorProto.DOUBLE:
                    attribute.i = TensorProto.FLOAT
            moved.update(name for name in node.output if types.get(name) == TensorProto.DOUBLE)
        nodes.append(node)
    if not copies:
        return None
    for value in (*graph.output, *graph.value_info):
        if value.name in moved:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    _keep_needed(model, nodes)
    return model


def _splits_between_float32(node: onnx.NodeProto) -> bool:
    """Whether all inputs that round to one float32 take the same branches."""
    cuts = np.concatenate([tree.cuts[tree.numeric] for tree in trees_of(node)])
    cuts = cuts[np.isfinite(cuts)]
    with np.errstate(over="ignore"):
        return bool((cuts.astype("f") != np.nextafter(cuts, np.inf).astype("f")).all())


def _keep_needed(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> None:
    graph = model.graph
    ordered = onnx.ModelProto(graph=onnx.GraphProto(node=nodes))
    needed = subgraphs.needed_for(ordered, [output.name for output in graph.output], ())
    used = {name for node in needed for name in subgraphs.reads(node)}
    rest = onnx.GraphProto(initializer=[t for t in graph.initializer if t.name in used])
    del graph.node[:], graph.initializer[:]
    graph.node.extend(needed)
    graph.initializer.extend(rest.initializer)
