"""Recognises from its graph that a file loses precision on purpose."""

import math
from collections import Counter

import onnx
from onnx import TensorProto

from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.graph.reading import (
    all_graphs,
    all_nodes,
    all_tensors,
    attributes_of,
    constants_of,
)
from onnx_parity.verify.lossy.cast_weights import CastWeight, cast_weights

HALF_TYPES: dict[int, str] = {TensorProto.FLOAT16: "float16", TensorProto.BFLOAT16: "bfloat16"}
_DYNAMIC = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"}
_PACKED = {"MatMulNBits", "MatMulBnb4", "GatherBlockQuantized"}
_OF_INTEGERS = {"MatMulInteger", "ConvInteger", "MatMulIntegerToFloat", "QGemm", "QAttention"}
_FEWEST_WEIGHTS = 16
_BITS = {"8": 8, "16": 16, "4": 4, "2": 2}


def is_quantized_operator(op_type: str) -> bool:
    return (
        op_type in (*_DYNAMIC, *_PACKED, *_OF_INTEGERS, "QEmbedLayerNormalization", "QMoE")
        or op_type in ("QuantizeLinear", "DequantizeLinear")
        or op_type.startswith(("QLinear", "QOrdered"))
    )


def bits_of(data_type: int) -> int:
    """Return the width of a type that quantizers use, or 32."""
    name = TensorProto.DataType.Name(data_type).removeprefix("U")
    width = name.removeprefix("INT").removeprefix("FLOAT").partition("E")[0]
    return _BITS.get(width, 32)


def dequantized_by_hand(model: onnx.ModelProto) -> dict[str, CastWeight]:
    tensors = dict(all_tensors(model))
    integers = {
        name
        for name, tensor in tensors.items()
        if bits_of(tensor.data_type) <= 8 and math.prod(tensor.dims) >= _FEWEST_WEIGHTS
    }
    return cast_weights(all_nodes(model), integers, tensors) if integers else {}


def fixed_scales(model: onnx.ModelProto) -> set[float]:
    """Return the single scales and zero points that a calibration chose."""
    single = constants_of(model, 1)
    return {
        float(onnx.numpy_helper.to_array(single[name]).astype(float).sum())
        for node in all_nodes(model)
        if node.op_type.startswith(("QuantizeLinear", "QLinear", "QGemm"))
        for name in node.input[1:]
        if name in single
    }


def kinds_of(model: onnx.ModelProto) -> Counter[str]:
    """Count the places where a model loses precision, by the usual name of each kind."""
    found: Counter[str] = Counter()
    types = {name: tensor.data_type for name, tensor in all_tensors(model)}
    nodes = list(all_nodes(model))
    operators = {node.op_type for node in nodes}
    has_integer_operators = any(op.startswith("QLinear") or op == "QGemm" for op in operators)
    static = "static quantization" + ("" if has_integer_operators else " (QDQ)")
    ports = [v.type.tensor_type.elem_type for graph in all_graphs(model) for v in graph.input]
    found.update(HALF_TYPES[own] for own in (*types.values(), *ports) if own in HALF_TYPES)
    by_hand = dequantized_by_hand(model)
    for node in nodes:
        if node.output[:1] and node.output[0] in by_hand:
            found[f"weights in {bits_of(types[node.input[0]])} bits"] += 1
        if node.op_type == "Gather" and node.input[0] in types:
            types[node.output[0]] = types[node.input[0]]
        elif node.op_type == "Cast" and (to := attributes_of(node).get("to")) in HALF_TYPES:
            found[HALF_TYPES[to]] += 1
        elif node.op_type in _DYNAMIC:
            found["dynamic quantization"] += 1
        elif node.op_type == "QuantizeLinear" and node.input[0] not in types:
            found[static] += 1
        elif node.op_type in _PACKED:
            found[f"weights in {attributes_of(node).get('bits', 4)} bits"] += 1
        elif is_quantized_operator(node.op_type):
            found[f"weights in {_weight_bits(node, types)} bits"] += _has_weights(node, types)
    return +found


def _has_weights(node: onnx.NodeProto, types: dict[str, int]) -> bool:
    if node.op_type == "DequantizeLinear":  # of a constant that is no bias, or of its rows
        return node.input[0] in types and bits_of(types[node.input[0]]) < 32
    return node.op_type in (*_OF_INTEGERS, "QuantizeLinear", "QLinearConv", "QLinearMatMul", "QMoE")


def _weight_bits(node: onnx.NodeProto, types: dict[str, int]) -> int:
    own = [types[name] for name in node.input if name in types]
    widths = [bits_of(data_type) for data_type in own if data_type not in HALF_TYPES]
    return min((bits for bits in widths if bits < 32), default=8)


def loses_more(a: Counter[str], b: Counter[str]) -> bool:
    """Tell whether B has a kind of loss that A lacks, or has one in more places."""
    return bool(b - a)


def is_ort_cpu(target: TargetSpec) -> bool:
    return target.engine == "onnxruntime" and target.provider is None


def notes_on(
    a: Counter[str], b: Counter[str], target: TargetSpec, budget: float | None
) -> list[str]:
    """`target` is that of B."""
    notes = []
    if a and not b:
        notes.append(f"A is the file with {next(iter(a))}. To measure its loss, give it as B.")
    if budget is not None and not b:
        notes.append(
            "--min-agreement does not apply: the graph of B shows no float16 and no quantization."
        )
    if "float16" in b - a and is_ort_cpu(target):
        notes.append(
            "On the CPU, onnxruntime computes many float16 nodes in float32, so a GPU may lose "
            "more. The inner values are checked for overflow in a simulation of float16."
        )
    return notes
