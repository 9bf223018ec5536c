"""The float form of each quantized operator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.session import load_here
from onnx_parity.verify.lossy import weights
from onnx_parity.verify.lossy.float_graph import FloatGraph, NotSimulatedError
from onnx_parity.verify.lossy.weights import Stored

# Each takes the inputs, padded with "", the outputs and the attributes.
Names = Sequence[str]
Attributes = dict[str, Any]
Form = Callable[[FloatGraph, Names, Names, Attributes], None]
CONTRIB = "com.microsoft"
_WIDEST_BNB4_GAP = 1 / 3  # between two of its sixteen values, which lie in [-1, 1]


def _emit(
    graph: FloatGraph,
    op_type: str,
    inputs: Names,
    outputs: Names,
    own: Attributes,
    domain: str = "",
) -> None:
    given = list(inputs)
    while not given[-1]:
        given.pop()
    graph.nodes.append(helper.make_node(op_type, given, outputs, domain=domain, **own))


def _quantize(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    if own.get("block_size"):
        raise NotSimulatedError("it quantizes a float tensor in blocks")
    axis, data_type = own.get("axis", 1), own.get("output_dtype", 0)
    graph.quantize(graph.value(x[0]), x[1], x[2], out[0], axis, data_type)


def _dequantize(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    real = graph.dequantized(x[0], x[1], x[2], own.get("axis", 1), own.get("block_size", 0))
    graph.op("Identity", real, out=out[0])


def _quantize_dynamically(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    graph.quantize_dynamically(graph.value(x[0]), *(name or graph.new_name() for name in out))


def _bias(graph: FloatGraph, name: str, *scales: Array | float) -> list[str]:
    """An int32 bias has the product of the other scales as its own."""
    scale = np.prod(np.broadcast_arrays(*map(np.ravel, scales)), axis=0, dtype=np.float32)
    graph.array(name)  # which refuses one that is computed
    return [graph.quantized_weight(name, scale, "")]


def _linear(op_type: str, operands: int) -> Form:
    """The inputs are a tensor, a scale and a zero point for each operand, and the result's two."""

    def form(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
        if own.pop("channels_last", 0):
            raise NotSimulatedError(f"its quantized {op_type} takes the channels last")
        own.pop("opset", None)
        axis = 0 if op_type == "Conv" else -1
        real = [
            graph.dequantized(x[n], x[n + 1], x[n + 2], axis) for n in range(0, 3 * operands, 3)
        ]
        if op_type == "Conv" and x[8]:
            real += _bias(graph, x[8], graph.array(x[1]), graph.array(x[4]))
        scale, zero = x[3 * operands : 3 * operands + 2]
        graph.quantize(graph.op(op_type, *real, **own), scale, zero, out[0])

    return form


def _gemm(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    a = graph.dequantized(x[0], x[1], x[2])
    b = graph.dequantized(x[3], x[4], x[5], 0 if own.get("transB") else 1)
    bias = [graph.number(0)]
    if x[6]:
        bias = _bias(graph, x[6], graph.array(x[1]), graph.array(x[4]), own.get("alpha", 1.0))
    result = graph.op("Gemm", a, b, *bias, out="" if x[7] else out[0], **own)
    if x[7]:
        graph.quantize(result, x[7], x[8], out[0])


def _concat(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    real = [graph.dequantized(x[n], x[n + 1], x[n + 2]) for n in range(2, len(x) - 2, 3) if x[n]]
    graph.quantize(graph.op("Concat", *real, **own), x[0], x[1], out[0])


def _where(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    real = [graph.dequantized(x[n], x[n + 1], x[n + 2]) for n in (1, 4)]
    graph.quantize(graph.op("Where", graph.value(x[0]), *real), x[7], x[8], out[0])


def later_scale(graph: FloatGraph, result: str, operand: int) -> str:
    """Return the stored scale of an operand, by which an integer product is later multiplied."""
    for node in graph.sources[graph.node + 1 :]:
        if result in node.input and node.op_type in ("Add", "Cast"):
            result = node.output[0]
        elif result in node.input and node.op_type == "Mul":
            other = node.input[1 - list(node.input).index(result)]
            makers = [n for n in graph.sources if other in n.output and n.op_type == "Mul"]
            scales = [name for maker in makers for name in maker.input]
            names = [other, *(scales[::-1] if operand else scales)]
            if constant := next((name for name in names if name in graph.constants), None):
                return constant
            result = node.output[0]
    raise NotSimulatedError("no stored scale follows one of its products of integers")


def _of_integers(op_type: str) -> Form:
    def form(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
        def operand(position: int, axis: int) -> str:
            name, zero = x[position], x[position + 2]
            if name not in graph.constants:
                return graph.steps(name, graph.parameter(zero))
            scale = graph.array(later_scale(graph, out[0], position)).ravel()
            return graph.quantized_weight(name, scale, zero, axis, form="steps")

        a, b = operand(0, -2), operand(1, 0 if op_type == "Conv" else -1)
        graph.op(op_type, a, b, out=out[0], **own)

    return form


def _product(graph: FloatGraph, a: str, b: str, bias: str, out: str) -> None:
    product = graph.op("MatMul", a, b, out="" if bias else out)
    if bias:
        graph.op("Add", product, graph.value(bias), out=out)


def _dynamic_matmul(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    a = graph.through_bytes(graph.value(x[0]))
    _product(graph, a, graph.dequantized(x[1], x[2], x[3]), x[4], out[0])


def _matmul_to_float(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    a, b = graph.dequantized(x[0], x[2], x[4]), graph.dequantized(x[1], x[3], x[5])
    _product(graph, a, b, x[6], out[0])


def _lstm(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    """The rounding of the state between two steps is left out."""

    def gates(name: str, scale: str, zero: str) -> str:
        stored, scales, zeros = (graph.array(part) for part in (name, scale, zero))
        scales, zeros = (
            part.reshape(len(stored) if part.size > 1 else 1, 1, -1) for part in (scales, zeros)
        )
        return graph.weight(
            name,
            lambda: weights.of_integers(stored, scales, zeros).rearranged(
                lambda part: part.swapaxes(1, 2)
            ),
            8,
            key=(scale, zero),
        )

    inputs = [graph.through_bytes(graph.value(x[0])), gates(x[1], x[8], x[9])]
    inputs += [gates(x[2], x[10], x[11]), *map(graph.value, x[3:8])]
    _emit(graph, "LSTM", inputs, out, own)


def _attention(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    real = [graph.dequantized(x[0], x[3], x[6]), graph.dequantized(x[1], x[4], x[7])]
    _emit(graph, "Attention", [*real, *map(graph.value, (x[2], x[5], x[8]))], out, own, CONTRIB)


def _embeddings(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    tables = [x[n] and graph.dequantized(x[n], x[n + 6], x[n + 11]) for n in range(2, 7)]
    inputs = [graph.value(x[0]), graph.value(x[1]), *tables, graph.value(x[7])]
    _emit(graph, "EmbedLayerNormalization", inputs, out, own, CONTRIB)


def _matmul_n_bits(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    if x[4]:
        raise NotSimulatedError("its MatMulNBits has `g_idx`")
    packed, scales = graph.array(x[1]), graph.array(x[2])
    zeros = graph.array(x[3]) if x[3] else None
    bits, shape = own.get("bits", 4), (own["N"], own["K"])

    def read() -> Stored:
        stored = weights.of_blocks(packed, scales, zeros, bits, own["block_size"], shape)
        return stored.rearranged(np.transpose)

    _product(graph, graph.value(x[0]), graph.weight(x[1], read, bits, key=x[2:4]), x[5], out[0])


def _matmul_bnb4(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    packed, largest = graph.array(x[1]), graph.array(x[2]).astype(np.float32)
    if not own.get("transB", 1):
        raise NotSimulatedError("its MatMulBnb4 has `transB = 0`")

    def read() -> Stored:
        codes = np.stack([packed >> 4, packed & 15], axis=-1).ravel()[: own["N"] * own["K"]]
        scales = np.repeat(largest, own["block_size"])[: codes.size]
        stored = Stored(_bnb4_values(own["quant_type"])[codes] * scales, _WIDEST_BNB4_GAP * scales)
        return stored.rearranged(lambda part: part.reshape(own["N"], own["K"]).T)

    _product(graph, graph.value(x[0]), graph.weight(x[1], read, 4, key=x[2:3]), "", out[0])


def _bnb4_values(quant_type: int) -> Array:
    """Ask onnxruntime what each of the sixteen codes stands for."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17, "{CONTRIB}": 1]>
        codes (float[16, 16] eye, uint8[8] codes, float[1] scale) => (float[16, 1] y) {{
            y = {CONTRIB}.MatMulBnb4<K = 16, N = 1, block_size = 16, quant_type = {quant_type:d}>(
                eye, codes, scale) }}""")
    session = load_here(TargetSpec(engine="onnxruntime"), model.SerializeToString(), None)
    codes = np.arange(0x01, 0x100, 0x22, dtype=np.uint8)
    feeds = {"eye": np.eye(16, dtype=np.float32), "codes": codes, "scale": np.ones(1, np.float32)}
    return session(feeds)["y"].ravel()


def _gather_blocks(graph: FloatGraph, x: Names, out: Names, own: Attributes) -> None:
    block, bits = own.get("block_size", 128), own.get("bits", 4)
    packed, scales = graph.array(x[0]), graph.array(x[2])
    if graph.constants[x[0]].data_type == TensorProto.UINT8:
        zeros = graph.array(x[3]) if x[3] else None
        shape = (*packed.shape[:-1], packed.shape[-1] * 8 // bits)
        flat = (int(np.prod(shape[:-1])), shape[-1])

        def read() -> Stored:
            stored = weights.of_blocks(packed, scales, zeros, bits, block, flat)
            return stored.rearranged(lambda part: part.reshape(shape))

        table = graph.weight(x[0], read, bits, key=x[2:4])
    else:
        table = graph.quantized_weight(x[0], scales, x[3], own.get("quantize_axis", 1), block)
    graph.op("Gather", table, graph.value(x[1]), axis=own.get("gather_axis", 0), out=out[0])


_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
FORMS: dict[str, Form] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _quantize_dynamically,
    **{f"QLinear{name}": _linear(name, 1) for name in _UNARY},
    **{f"QLinear{name}": _linear(name, 2) for name in ("Add", "Mul", "MatMul", "Conv")},
    "QGemm": _gemm,
    "QLinearConcat": _concat,
    "QLinearWhere": _where,
    "MatMulInteger": _of_integers("MatMul"),
    "ConvInteger": _of_integers("Conv"),
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "MatMulIntegerToFloat": _matmul_to_float,
    "DynamicQuantizeLSTM": _lstm,
    "QAttention": _attention,
    "QEmbedLayerNormalization": _embeddings,
    "MatMulNBits": _matmul_n_bits,
    "MatMulBnb4": _matmul_bnb4,
    "GatherBlockQuantized": _gather_blocks,
}
