"""Keeps each `Loop` and `If` that passes text on the CPU.

onnxruntime's CUDA provider takes such a node, cannot copy its strings to the card, and then refuses
the whole file. It picks a kernel by the first value that the node passes on, and has none for an
optional. So these nodes get an optional in front, which nothing reads.
"""

from collections.abc import Callable

import onnx
from onnx import TensorProto, helper

from onnx_parity.graph.reading import all_graphs

# It holds an empty sequence: onnxruntime 1.22 tries to fold an optional of a constant, and fails.
_TEXT = helper.make_tensor_type_proto(TensorProto.STRING, None)
_OPTIONAL = helper.make_optional_type_proto(helper.make_sequence_type_proto(_TEXT))


def keep_text_on_cpu(model: onnx.ModelProto, new_name: Callable[[str], str]) -> None:
    """Change the model in place. `new_name` gives an unused name for a stem."""
    for graph in list(all_graphs(model)):
        for place, node in reversed(list(enumerate(graph.node))):
            if node.op_type not in ("Loop", "If") or not _passes_text(node.attribute[0].g):
                continue
            node.output.insert(0, new_name("unused"))
            if node.op_type == "If":
                for branch in (attribute.g for attribute in node.attribute):
                    branch.output.insert(0, _declared(_add_optional(branch, 0, new_name)))
                continue
            body, given, passed = node.attribute[0].g, new_name("on_cpu"), new_name("on_cpu")
            body.input.insert(2, _declared(given))
            body.output.insert(1, _declared(passed))
            body.node.append(helper.make_node("Identity", [given], [passed], passed))
            node.input.insert(2, _add_optional(graph, place, new_name))


def _passes_text(body: onnx.GraphProto) -> bool:
    items = (v.type.sequence_type.elem_type for v in body.output)
    types = (*(value.type for value in body.output), *items)
    return any(own.tensor_type.elem_type == TensorProto.STRING for own in types)


def _add_optional(graph: onnx.GraphProto, place: int, new_name: Callable[[str], str]) -> str:
    empty, name = new_name("SequenceEmpty"), new_name("on_cpu")
    sequence = helper.make_node("SequenceEmpty", [], [empty], empty, dtype=TensorProto.STRING)
    graph.node.insert(place, helper.make_node("Optional", [empty], [name], name))
    graph.node.insert(place, sequence)
    return name


def _declared(name: str) -> onnx.ValueInfoProto:
    return onnx.ValueInfoProto(name=name, type=_OPTIONAL)
