"""The two ways to write an edge case: one node, or a graph in ONNX's text syntax."""

import zlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx

from onnx_parity.catalogue.operators.case import Contents, OperatorCase
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.results.check import OPERATOR_CASES
from onnx_parity.core.storage.bundle import STORED
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import real_inputs

REFERENCE, UNOPTIMIZED = "reference", "ort-cpu-unoptimized"
_FAMILY = "operator-edges"
_IR_VERSION = 10
_OPSETS = {"": 21, "ai.onnx.ml": 3, "com.microsoft": 1}


def f32(values: Any) -> Array:
    return np.asarray(values, np.float32)


def i64(values: Any) -> Array:
    return np.asarray(values, np.int64)


def normal(*shape: int, seed: int = 0) -> Array:
    return f32(_rng(shape, seed).normal(size=shape))


def whole(dtype: Any, *shape: int, seed: int = 0) -> Array:
    """Return integers from the whole range of their type."""
    limits = np.iinfo(dtype)
    return _rng(shape, seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def _rng(shape: Sequence[int], seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(repr(shape).encode())])


def node(
    operator: str,
    name: str,
    *inputs: Any,
    gives: Sequence[Any] | None = None,
    outputs: int = 1,
    oracle: str = REFERENCE,
    weights: Collection[int] = (),
    opset: int | None = None,
    tolerance: dict[str, float] | None = None,
    **attributes: Any,
) -> OperatorCase:
    """Return a one-node case. `weights` are the positions of inputs that become initializers."""
    # `gives` holds the expected outputs. Without it, the `oracle` target computes them.
    domain, _, operator = operator.rpartition(":")
    names = ["" if value is None else f"input{n}" for n, value in enumerate(inputs)]
    values = {n: np.asarray(value) for n, value in zip(names, inputs, strict=True) if n}
    constants = {names[position]: values[names[position]] for position in weights}
    feeds = {name: value for name, value in values.items() if name not in constants}
    results = [f"output{n}" for n in range(outputs if gives is None else len(gives))]
    opsets = {"": _OPSETS[""], domain: opset or _OPSETS[domain]}
    frame = onnx.ModelProto(
        ir_version=_IR_VERSION,
        opset_import=[onnx.helper.make_opsetid(*entry) for entry in opsets.items()],
    )
    model = subgraphs.piece(
        frame,
        [onnx.helper.make_node(operator, names, results, domain=domain, **attributes)],
        [subgraphs.typed_like(name, value) for name, value in feeds.items()],
        [onnx.ValueInfoProto(name=result) for result in results],
        constants,
    )
    return from_model(operator, name, model, list(feeds.values()), gives, oracle, tolerance)


def graph(operator: str, name: str, text: str, *inputs: Any, gives: Sequence[Any]) -> OperatorCase:
    return from_model(operator, name, parsed(text), inputs, gives)


def parsed(text: str) -> onnx.ModelProto:
    header = f'<ir_version: {_IR_VERSION}, opset_import: ["": {_OPSETS[""]}]>'
    return onnx.parser.parse_model(f"{header} edge {text}")


def from_model(
    operator: str,
    name: str,
    model: onnx.ModelProto,
    inputs: Sequence[Any],
    gives: Sequence[Any] | None,
    oracle: str = REFERENCE,
    tolerance: dict[str, float] | None = None,
) -> OperatorCase:
    feeds = dict(zip((value.name for value in real_inputs(model)), inputs, strict=True))
    stored = None
    if gives is not None:
        stored = dict(zip((value.name for value in model.graph.output), gives, strict=True))
    contents = Contents(model, [(feeds, stored)], oracle if gives is None else STORED, tolerance)
    return OperatorCase(f"{OPERATOR_CASES}{operator}/{name}", _FAMILY, operator, lambda: contents)
