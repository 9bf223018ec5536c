"""Seeded inputs from a model's signature, within the ranges that its graph shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.graph.reading import all_nodes, all_tensors, attributes_of, to_text
from onnx_parity.inputs.graph_structure import CATEGORY_KEYS, readers_of
from onnx_parity.inputs.graph_terms import counting_nodes
from onnx_parity.inputs.tested_values import markers_of

_TABLE_ROWS, _BATCH, _LENGTH, _SIDE = 64, 2, 16, 32
_LARGEST = 1 << 28  # elements in one input
_FACTORS = ("speed", "temperature")  # near zero, an output can grow without bound
_WORDS = ["alpha", "beta", "gamma", "delta", "Größe", "UPPER case", ""]

Shapes = Mapping[str, Sequence[int]]  # by the name of an input, or of a dimension


def generate(
    model: onnx.ModelProto,
    inputs: Sequence[onnx.ValueInfoProto],
    shapes: Shapes,
    seed: int,
    draw: int = 0,
) -> dict[str, Any]:
    check_names(shapes, inputs)
    sizes = _named_sizes(inputs, shapes)
    rng = np.random.default_rng([seed, draw])
    feeds: dict[str, Any] = {}
    for value in inputs:
        if value.type.HasField("map_type"):
            attributes = [attributes_of(node) for node, _ in readers_of(model, value.name)]
            keys = [
                k
                for a in attributes
                for k in a.get("string_vocabulary", a.get("int64_vocabulary", []))
            ]
            feeds[value.name] = [
                dict(zip(keys, rng.normal(size=len(keys)).tolist(), strict=True)) for _ in range(8)
            ]
        else:
            values = _values(model, value, _shape(value, shapes, sizes), rng)
            # A single number, such as a sample rate, takes in turn the values that pick a branch.
            markers = markers_of(model, value.name, values) if values.size == 1 else []
            if draw < len(markers):
                values = np.full_like(values, markers[draw])
            elif markers and rng.random() < 0.5:
                values = np.full_like(values, rng.choice(markers))
            feeds[value.name] = values
    return feeds


def names_in(inputs: Sequence[onnx.ValueInfoProto]) -> set[str]:
    """Return the names of the inputs and of their dimensions."""
    dims = [dim for value in inputs for dim in value.type.tensor_type.shape.dim]
    return {value.name for value in inputs} | {dim.dim_param for dim in dims if dim.dim_param}


def check_names(shapes: Shapes, inputs: Sequence[onnx.ValueInfoProto]) -> None:
    for name in shapes.keys() - (names := names_in(inputs)):
        raise UsageError("In --shape: " + unknown_name("input or dimension", name, names))


def _named_sizes(inputs: Sequence[onnx.ValueInfoProto], shapes: Shapes) -> dict[str, int]:
    """A named dimension has one size in every input. The unnamed first one is under ""."""
    every = [list(value.type.tensor_type.shape.dim) for value in inputs]
    is_table = all(len(dims) <= 2 and all(dim.dim_value > 0 for dim in dims[1:]) for dims in every)
    sizes = {"": _TABLE_ROWS if is_table else _BATCH}
    for dims in every:
        for axis, dim in enumerate(dims):
            sizes.setdefault(dim.dim_param, _usual_size(axis, len(dims), sizes))
    for value, dims in zip(inputs, every, strict=True):
        for axis, (dim, size) in enumerate(zip(dims, shapes.get(value.name, ()), strict=False)):
            if dim.dim_param or (axis == 0 and dim.dim_value <= 0):
                sizes[dim.dim_param] = size
    return sizes | {name: shape[0] for name, shape in shapes.items() if name in sizes}


def _usual_size(axis: int, rank: int, sizes: Mapping[str, int]) -> int:
    return sizes[""] if axis == 0 else _SIDE if rank >= 4 else _LENGTH


def _shape(value: onnx.ValueInfoProto, shapes: Shapes, sizes: Mapping[str, int]) -> tuple[int, ...]:
    tensor = value.type.tensor_type
    if not value.type.HasField("tensor_type") or not (
        tensor.HasField("shape") or value.name in shapes
    ):
        raise UsageError(
            f"Cannot make values for the input {value.name}, {to_text(value.type)}. "
            "Give --data, or for a tensor its --shape."
        )
    dims = list(tensor.shape.dim)
    shape = shapes.get(value.name) or [
        dim.dim_value
        if dim.dim_value > 0
        else sizes[dim.dim_param]
        if dim.dim_param
        else _usual_size(axis, len(dims), sizes)
        for axis, dim in enumerate(dims)
    ]
    check_shape(value, shape)
    if np.prod(shape, dtype=float) > _LARGEST:
        raise UsageError(
            f"The input {value.name} would pass the limit of {_LARGEST:,} elements. "
            "Use a smaller --shape."
        )
    return tuple(shape)


def check_shape(value: onnx.ValueInfoProto, shape: Sequence[int]) -> None:
    fixed = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    if value.type.tensor_type.HasField("shape") and (
        len(fixed) != len(shape)
        or any(0 < want != got for want, got in zip(fixed, shape, strict=True))
    ):
        raise UsageError(
            f"The input {value.name} is {to_text(value.type)}, which {tuple(shape)} does not fit."
        )


def _values(
    model: onnx.ModelProto,
    value: onnx.ValueInfoProto,
    shape: tuple[int, ...],
    rng: np.random.Generator,
) -> Array:
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
    readers = list(readers_of(model, value.name))
    encoders = (n for n, _ in readers if any(a.name in CATEGORY_KEYS for a in n.attribute))
    attributes = list(map(attributes_of, encoders))
    categories = [
        item for found in attributes for key in CATEGORY_KEYS for item in found.get(key, ())
    ]
    if dtype.kind == "O":
        pool = [word for _, terms in counting_nodes(model) for term in terms for word in term]
        if pool and not categories:
            categories = [" ".join(rng.choice(pool, rng.integers(1, 9))) for _ in range(256)]
        words = np.array(
            [item for item in categories if isinstance(item, str)] or _WORDS, dtype=object
        )
        return np.asarray(rng.choice(words, shape), dtype=object)
    numbers = [item for item in categories if not isinstance(item, str)]
    if numbers and (len(shape) < 2 or shape[1] == 1 or dtype.kind != "f"):
        return np.asarray(rng.choice(numbers, shape), dtype)
    if "mask" in value.name.lower():
        mask = np.ones(shape, dtype)
        if len(shape) > 1 and (shape[0] > 1 or rng.random() < 0.5):  # the last row is padded
            mask[-1, ..., -(-shape[-1] * 3 // 4) :] = 0
        return mask
    if dtype.kind in "iub":
        divides = any(node.op_type in ("Div", "Mod") and position for node, position in readers)
        return np.asarray(
            rng.integers(int(divides), _id_limit(model, readers, dtype), shape), dtype
        )
    if np.prod(shape) == 1 and value.name.lower() in _FACTORS:
        return np.asarray(rng.uniform(0.5, 2, shape), dtype)
    values = rng.normal(size=shape)
    for found in attributes:  # a Scaler says where the model's real rows lie
        if shape and len(found.get("offset", ())) == len(found.get("scale", ())) == shape[-1]:
            values = values / np.where(found["scale"], found["scale"], 1) + found["offset"]
            break
    return np.asarray(values, dtype)


def _id_limit(
    model: onnx.ModelProto, readers: Sequence[tuple[onnx.NodeProto, int]], dtype: Any
) -> int:
    """Return the size of the smallest table that the input indexes."""
    tables = {name: list(tensor.dims) for name, tensor in all_tensors(model)}
    for node in all_nodes(model):
        if node.op_type in ("Cast", "DequantizeLinear", "Identity") and node.input[0] in tables:
            tables[node.output[0]] = tables[node.input[0]]
    limits = []
    for node, position in readers:
        if node.op_type in ("Gather", "GatherElements") and position == 1:
            dims = tables.get(node.input[0])
            limits.append(dims[attributes_of(node).get("axis", 0)] if dims else 1)
        elif node.op_type == "EmbedLayerNormalization" and position < 2:
            limits.append(tables.get(node.input[2 + 2 * position], [1])[0])
    most = 2 if dtype.kind == "b" else int(np.iinfo(dtype).max) + 1
    return min([*(limits or [256 if dtype.itemsize == 1 else 10]), most])  # bytes are often pixels
