"""Recognises integer weights that a graph dequantizes by hand, with a Cast and a Mul."""

import collections
from collections.abc import Container, Iterable
from dataclasses import dataclass

import onnx


@dataclass(frozen=True)
class CastWeight:
    scale: str
    zero: str
    axis: int  # to which a vector of scales belongs


def cast_weights(
    nodes: Iterable[onnx.NodeProto], integers: Container[str], constants: Container[str]
) -> dict[str, CastWeight]:
    """Return the parameters by the output of each Cast. The scale may come after the product."""
    readers, casts = collections.defaultdict(list), {}
    for node in nodes:
        for name in node.input:
            readers[name].append(node)
        if node.op_type == "Cast" and node.input[0] in constants:
            casts[node.output[0]] = node.input[0]

    def followed(value: str, zero: str = "", axis: int = -1) -> CastWeight | None:
        for node in readers[value][:1]:
            others = [casts.get(name, name) for name in node.input if name != value]
            other = next((name for name in others if name in constants), None)
            if node.op_type == "Mul" and other:
                return CastWeight(other, zero, axis)
            if node.op_type == "Sub" and other and node.input[0] == value:
                return followed(node.output[0], other, axis)
            if node.op_type == "Transpose":
                return followed(node.output[0], zero, -1 - axis)
            if node.op_type == "MatMul" and node.input[1] == value:
                return followed(node.output[0], zero, axis)
        return None

    found = {output: followed(output) for output, name in casts.items() if name in integers}
    return {output: own for output, own in found.items() if own}
