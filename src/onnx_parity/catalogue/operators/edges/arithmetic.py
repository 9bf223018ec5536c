"""Float arithmetic: broadcasting, odd ranks, negative bases, and infinities."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx_parity.catalogue.operators.case import OperatorCase
from onnx_parity.catalogue.operators.edges.builders import UNOPTIMIZED, f32, i64, node, normal

_BINARY = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_UNARY: dict[str, Any] = {
    "Abs": np.abs,
    "Atan": np.arctan,
    "Exp": np.exp,
    "Floor": np.floor,
    "Log": np.log,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
}
_PRODUCTS = {
    "batched": ((2, 1, 3, 4), (3, 4, 2)),
    "vector-matrix": ((4,), (2, 4, 3)),
    "matrix-vector": ((2, 3, 4), (4,)),
    "vector-vector": ((5,), (5,)),
}


def cases() -> Iterator[OperatorCase]:
    with np.errstate(all="ignore"):
        made = list(_cases())
    return iter(made)


def _cases() -> Iterator[OperatorCase]:
    a, b = normal(2, 1, 4), normal(3, 1, 3, 1)
    for operator, function in _BINARY.items():
        yield node(operator, "both-broadcast", a, b, gives=[function(a, b)])
    for name, shapes in _PRODUCTS.items():
        a, b = (normal(*shape, seed=side) for side, shape in enumerate(shapes))
        yield node("MatMul", name, a, b, gives=[f32(a @ b)])
    bases, powers = f32([[-2], [-0.5], [-1], [3]]), f32([-3, -2, 0, 0.5, 1, 2, 3])
    yield node("Pow", "negative-bases", bases, powers, gives=[bases**powers])
    yield node("Pow", "integer-powers", bases, i64([2, 3]), gives=[bases ** f32([2, 3])])
    for name, x in (("inner-axis", normal(2, 3, 4)), ("inner-axis-large", normal(2, 3, 4) + 200)):
        shares = np.exp(x - x.max(axis=1, keepdims=True))
        yield node("Softmax", name, x, gives=[shares / shares.sum(axis=1, keepdims=True)], axis=1)
    x = f32([-np.inf, -2, -0.5, 0, 0.5, 2, np.inf])
    for operator, function in _UNARY.items():
        yield node(operator, "infinities", x, gives=[f32(function(x))])
    for name, x in (("one-axis", normal(2, 3, 9)), ("off-centre", normal(1, 3, 4, 5) + 10)):
        yield node("InstanceNormalization", name, x, normal(3), normal(3, seed=1), weights=(1, 2))
    for name, size, attributes in (
        ("grouped", (4, 5), {"strides": [2, 1], "pads": [1, 0, 0, 1], "output_padding": [1, 0]}),
        ("grouped-one-axis", (6,), {"strides": [2], "dilations": [2]}),
    ):
        inputs = normal(1, 4, *size), normal(4, 3, *[3] * len(size)), normal(6)
        more: dict[str, Any] = {"oracle": UNOPTIMIZED, "weights": (1, 2), **attributes}
        yield node("ConvTranspose", name, *inputs, group=2, **more)
