"""Quantization: degenerate ranges, ties, saturation, and sums that float32 cannot hold."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx_parity.catalogue.operators.case import OperatorCase
from onnx_parity.catalogue.operators.edges.builders import UNOPTIMIZED, f32, node, normal, whole

_SIGNS = {"unsigned": np.uint8, "signed": np.int8}


def cases() -> Iterator[OperatorCase]:
    yield from _dynamic()
    for sign, dtype in _SIGNS.items():
        yield from _linear(sign, dtype)
    yield from _products()
    yield from _convolutions()
    yield from _lstms()


def _dynamic() -> Iterator[OperatorCase]:
    operator, sizes = "DynamicQuantizeLinear", np.abs(normal(3, 7)) + f32(0.5)
    yield node(operator, "positive", sizes, outputs=3)
    yield node(operator, "negative", -sizes, outputs=3)
    # The specification divides by zero for one and is silent on the other, so onnxruntime decides.
    yield node(operator, "zeros", np.zeros((2, 5), np.float32), outputs=3, oracle=UNOPTIMIZED)
    with_nan = f32([1.5, np.nan, -2.0, 0.25, 4.0])
    yield node(operator, "nan", with_nan, outputs=3, oracle=UNOPTIMIZED)


def _linear(sign: str, dtype: Any) -> Iterator[OperatorCase]:
    limits, scale, zero = np.iinfo(dtype), f32(0.5), dtype(3)
    rows = {
        "ties": f32(np.arange(-3, 18) + 0.5) * scale,
        "saturation": f32([-1e9, -300, -66, -65.5, -2, 61.5, 62.5, 126, 126.5, 300, 1e9]),
    }
    for name, values in rows.items():
        steps = np.clip(np.rint(values / scale) + zero, limits.min, limits.max).astype(dtype)
        yield node("QuantizeLinear", f"{name}-{sign}", values, scale, zero, gives=[steps])
    steps = whole(dtype, 2, 3, 4)
    for axis in (0, 1, -1):
        size = steps.shape[axis]
        scales, zeros = f32(0.25 * np.arange(1, size + 1)), whole(dtype, size)
        moved = (np.moveaxis(steps, axis, -1).astype(np.float32) - zeros) * scales
        name, values = f"axis={axis}-{sign}", np.moveaxis(moved, -1, axis)
        yield node("DequantizeLinear", name, steps, scales, zeros, gives=[values], axis=axis)


def _products() -> Iterator[OperatorCase]:
    def product(name: str, a: Any, b: Any, a_zero: Any, b_zero: Any) -> OperatorCase:
        exact = ((a.astype(np.int64) - a_zero) @ (b.astype(np.int64) - b_zero)).astype(np.int32)
        return node("MatMulInteger", name, a, b, a_zero, b_zero, gives=[exact])

    for (left, a_type), (right, b_type) in itertools.product(_SIGNS.items(), repeat=2):
        # Near the top of both ranges: each sum is odd and above 2**24, and pairs overflow int16.
        a = np.full((2, 1301), np.iinfo(a_type).max, a_type)
        b = np.full((1301, 3), np.iinfo(b_type).max, b_type) - np.array([0, 2, 4], b_type)
        yield product(f"wide-sum-{left}-{right}", a, b, a_type(0), b_type(0))
        zeros = (dtype(131 if dtype is np.uint8 else -7) for dtype in (a_type, b_type))
        a, b = whole(a_type, 4, 9) // a_type(2), whole(b_type, 9, 5) // b_type(2)
        yield product(f"zero-points-{left}-{right}", a, b, *zeros)


def _convolutions() -> Iterator[OperatorCase]:
    forms: dict[str, tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = {
        "grouped": ((1, 4, 5, 5), (6, 2, 3, 3), {"group": 2, "pads": [1, 1, 1, 1]}),
        "dilated": ((1, 2, 7, 7), (3, 2, 3, 3), {"dilations": [2, 2], "pads": [2, 0, 1, 1]}),
        "one-axis": ((2, 3, 11), (4, 3, 3), {"strides": [2], "pads": [1, 2]}),
    }
    for name, (image, kernel, attributes) in forms.items():
        x, w = whole(np.uint8, *image), whole(np.uint8, *kernel)
        yield node("ConvInteger", name, x, w, np.uint8(119), np.uint8(131), **attributes)


def _lstms() -> Iterator[OperatorCase]:
    steps, batch, width, hidden = 5, 3, 4, 6
    options = itertools.product(("forward", "reverse", "bidirectional"), (0, 1), (0, 1))
    for direction, has_lengths, has_state in options:
        ways = 2 if direction == "bidirectional" else 1
        # Seven bits, as processors without VNNI saturate on sums of larger weights.
        w, r = (whole(np.int8, ways, size, 4 * hidden) // np.int8(2) for size in (width, hidden))
        states = [normal(ways, batch, hidden, seed=n) if has_state else None for n in (1, 2)]
        lengths = np.array([5, 2, 4], np.int32) if has_lengths else None
        scale, zero = np.full(ways, 0.01, np.float32), np.zeros(ways, np.int8)
        yield node(
            "com.microsoft:DynamicQuantizeLSTM",
            direction + ("-lengths" if has_lengths else "") + ("-state" if has_state else ""),
            *(normal(steps, batch, width), w, r, normal(ways, 8 * hidden), lengths, *states),
            *(None, scale, zero, scale, zero),
            outputs=3,
            oracle=UNOPTIMIZED,
            weights=(1, 2, 3, 8, 9, 10, 11),
            direction=direction,
            hidden_size=hidden,
        )
