"""Small seeded networks of several shapes, and the ways in which onnxruntime shrinks one."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.reading import copy_of


@dataclass(frozen=True)
class Network:
    text: str  # its input is X, and each node is named after its output
    row: tuple[int, ...]
    weights: dict[str, tuple[int, ...]]
    layers: tuple[str, ...]  # the nodes that multiply by a matrix or a kernel


_WORDS = 50
NETWORKS = {
    "perceptron": Network(
        """(float[N, 16] X) => (float[N, 4] logits) {
        first = MatMul(X, W1)  shifted = Add(first, b1)  a = Relu(shifted)
        second = MatMul(a, W2)  moved = Add(second, b2)  b = Relu(moved)
        third = MatMul(b, W3)  c = Tanh(third)  logits = MatMul(c, W4) }""",
        (16,),
        {"W1": (16, 32), "b1": (32,), "W2": (32, 32), "b2": (32,), "W3": (32, 24), "W4": (24, 4)},
        ("first", "second", "third", "logits"),
    ),
    "classifier": Network(
        """(float[N, 20] X) => (int64[N] label, float[N, 5] probabilities) {
        first = Gemm<transB = 1>(X, W1, b1)  a = LeakyRelu(first)
        second = Gemm<transB = 1>(a, W2, b2)  b = Tanh(second)
        third = Gemm<transB = 1>(b, W3, b3)  probabilities = Softmax(third)
        label = ArgMax<axis = 1, keepdims = 0>(third) }""",
        (20,),
        {"W1": (32, 20), "b1": (32,), "W2": (32, 32), "b2": (32,), "W3": (5, 32), "b3": (5,)},
        ("first", "second", "third"),
    ),
    "convolutional": Network(
        """(float[N, 3, 8, 8] X) => (float[N, 6] Y) <float zero = {0}, float top = {2}> {
        first = Conv<pads = [1, 1, 1, 1]>(X, W1, b1)  a = Relu(first)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
        second = Conv<pads = [1, 1, 1, 1]>(pooled, W2, b2)  b = Clip(second, zero, top)
        third = Conv(b, W3)  joined = Add(third, pooled)  flat = Flatten(joined)
        Y = MatMul(flat, W4) }""",
        (3, 8, 8),
        {"W1": (8, 3, 3, 3), "b1": (8,), "W2": (12, 8, 3, 3), "b2": (12,), "W3": (8, 12, 1, 1)}
        | {"W4": (128, 6)},
        ("first", "second", "third", "Y"),
    ),
    "transformer": Network(
        """(int64[N, L] X) => (float[N, L, 32] Y) <float root = {0.18}> {
        words = Gather(table, X)  queries = MatMul(words, Wq)  keys = MatMul(words, Wk)
        values = MatMul(words, Wv)  turned = Transpose<perm = [0, 2, 1]>(keys)
        raw = MatMul(queries, turned)  scaled = Mul(raw, root)  shares = Softmax(scaled)
        mixed = MatMul(shares, values)  joined = Add(mixed, words)
        normal = LayerNormalization(joined, gain, b1)  up = MatMul(normal, W1)  a = Relu(up)
        down = MatMul(a, W2)  Y = Add(down, normal) }""",
        (10,),
        {"table": (_WORDS, 32), "Wq": (32, 32), "Wk": (32, 32), "Wv": (32, 32), "gain": (32,)}
        | {"b1": (32,), "W1": (32, 64), "W2": (64, 32)},
        ("queries", "keys", "values", "up", "down"),
    ),
    "recurrent": Network(
        """(float[N, 6, 8] X) => (float[N, 3] Y) <int64[1] axis = {0}> {
        first = MatMul(X, W1)  steps = Transpose<perm = [1, 0, 2]>(first)
        states, last = LSTM<hidden_size = 16>(steps, Wx, Wh)  state = Squeeze(last, axis)
        second = MatMul(state, W2)  a = Tanh(second)  Y = MatMul(a, W3) }""",
        (6, 8),
        {"W1": (8, 16), "Wx": (1, 64, 16), "Wh": (1, 64, 16), "W2": (16, 32), "W3": (32, 3)},
        ("first", "second", "Y"),
    ),
}


def network(shape: str, seed: int = 0) -> onnx.ModelProto:
    own, rng = NETWORKS[shape], np.random.default_rng([seed, 0])
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {shape} {own.text}')
    for name, sizes in own.weights.items():
        inputs = np.prod(sizes[1:]) if len(sizes) == 4 else sizes[-1] if sizes[2:] else sizes[0]
        values = rng.normal(size=sizes) * (1 if name == "table" else (2 / inputs) ** 0.5)
        tensor = (values + (name == "gain")).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(tensor, name))
    for node in model.graph.node:
        node.name = f"{node.output[0]}_node"
    return model


def rows_for(shape: str, count: int, seed: int = 0) -> Array:
    sizes, rng = (count, *NETWORKS[shape].row), np.random.default_rng([seed, 1])
    if shape == "transformer":
        return rng.integers(_WORDS, size=sizes)
    return rng.normal(size=sizes).astype(np.float32)


class _Calibration:
    def __init__(self, rows: Array) -> None:
        self._batches: Iterator[dict[str, Array]] = iter([{"X": rows}])

    def get_next(self) -> dict[str, Array] | None:
        return next(self._batches, None)


def _through_files(model: onnx.ModelProto, write: Callable[[Path, Path], None]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "small.onnx")
        onnx.save(model, source)
        write(source, target)
        return onnx.load(target)


def _dynamic(model: onnx.ModelProto, rows: Array, excluded: list[str], **more: Any) -> Any:
    from onnxruntime import quantization

    # Products with int8 weights saturate on some processors.
    options = {"weight_type": quantization.QuantType.QUInt8, "nodes_to_exclude": excluded} | more
    return _through_files(model, lambda a, b: quantization.quantize_dynamic(a, b, **options))


def _static(form: str, **settings: Any) -> Callable[..., Any]:
    def shrink(model: onnx.ModelProto, rows: Array, excluded: list[str], **more: Any) -> Any:
        from onnxruntime import quantization

        unsigned = quantization.QuantType.QUInt8
        options = {"activation_type": unsigned, "weight_type": unsigned, **settings, **more}
        options |= {"quant_format": quantization.QuantFormat[form], "nodes_to_exclude": excluded}
        return _through_files(
            model, lambda a, b: quantization.quantize_static(a, b, _Calibration(rows), **options)
        )

    return shrink


def _four_bits(model: onnx.ModelProto, rows: Array, excluded: list[str], **more: Any) -> Any:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    options = {"block_size": 16, "nodes_to_exclude": excluded} | more
    quantizer = MatMulNBitsQuantizer(model, **options)
    quantizer.process()
    return quantizer.model.model


def _float16(model: onnx.ModelProto, rows: Array, excluded: list[str], **more: Any) -> Any:
    from onnxruntime.transformers.onnx_model import OnnxModel

    half = OnnxModel(model)
    options = {"keep_io_types": True, "node_block_list": excluded} | more
    half.convert_float_to_float16(use_symbolic_shape_infer=False, **options)
    half.topological_sort()
    return half.model


FORMS: dict[str, Callable[..., Any]] = {
    "dynamic": _dynamic,
    "qdq": _static("QDQ"),
    "qoperator": _static("QOperator"),
    "int4": _four_bits,
    "float16": _float16,
}


def shrunk(
    model: onnx.ModelProto, form: str, rows: Array, excluded: Sequence[str] = (), **options: Any
) -> onnx.ModelProto:
    """`rows` calibrate a static form. The `options` go to onnxruntime's tool."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)  # the tools give advice on each call
    try:
        small: onnx.ModelProto = FORMS[form](copy_of(model), rows, list(excluded), **options)
    finally:
        logging.disable(before)
    return small
