"""Shapes to try for generated inputs, when a model refuses the usual ones."""

import itertools
import math
from collections.abc import Iterator, Sequence

import onnx

from onnx_parity.engines.session import Feeds
from onnx_parity.graph.reading import all_tensors, attributes_of
from onnx_parity.inputs.axes import Axis, free_axes
from onnx_parity.inputs.generated import Shapes
from onnx_parity.inputs.graph_structure import readers_of

# Those of images, frames of sound and sentences, then a few small ones.
_SIZES = (64, 224, 256, 512, 128, 384, 1024, 3000, 16_000, 28, 77, 8, 4, 3, 2, 1)
_MOST_FROM_WEIGHTS, _MOST_DOUBLED = 12, 6
_MOST_ELEMENTS = 1 << 21


def other_shapes(
    model: onnx.ModelProto, inputs: Sequence[onnx.ValueInfoProto], usual: Feeds, given: Shapes
) -> Iterator[Shapes]:
    """Yield shapes by input, the likeliest first. What the user has `given` stays as it is."""
    axes = [
        axis
        for axis in free_axes(inputs, usual)
        if axis.name not in given and not any(name in given for name, _ in axis.places)
    ]
    tensors = [value.name for value in inputs if value.type.HasField("tensor_type")]
    seen = [{name: list(usual[name].shape) for name in tensors}]
    for sizes in _sizes(model, axes, usual):
        shapes = {name: list(shape) for name, shape in seen[0].items()}
        for axis, size in sizes.items():
            for name, position in axis.places:
                shapes[name][position] = size
        if shapes not in seen and sum(map(math.prod, shapes.values())) <= _MOST_ELEMENTS:
            seen.append(shapes)
            yield shapes


def _sizes(model: onnx.ModelProto, axes: list[Axis], usual: Feeds) -> Iterator[dict[Axis, int]]:
    weights = {name: list(tensor.dims) for name, tensor in all_tensors(model)}
    known = {axis: size for axis in axes if (size := _size_read(model, weights, axis, usual))}
    batches = [a for a in axes if a not in known and any(at == 0 for _, at in a.places)]
    lengths = [a for a in axes if a not in known and a not in batches]
    # A recurrent state has its batch behind a fixed axis.
    with_batch = {name for axis in batches for name, _ in axis.places}
    states = [axis for axis in lengths if axis.places[0][0] not in with_batch]
    channels = [a for a in lengths if a.position == 1 and usual[a.places[0][0]].ndim == 4]
    yield known
    for axis in lengths[::-1][:_MOST_DOUBLED]:  # the sum of two others, as a cache's mask is
        yield known | {axis: 2 * axis.size}
    in_weights = dict.fromkeys(size for dims in weights.values() for size in dims if size > 1)
    more = [size for size in in_weights if size not in _SIZES][:_MOST_FROM_WEIGHTS]
    for size, batch in itertools.product((0, *_SIZES, *more), (2, 1)):
        sizes = known | dict.fromkeys(batches, batch) | {a: size or a.size for a in lengths}
        yield sizes
        yield sizes | dict.fromkeys(states, batch)
        yield sizes | dict.fromkeys(channels, 3)
    for size in (*_SIZES, *more):  # a first axis need not be a batch
        yield known | dict.fromkeys(batches, size)


def _size_read(
    model: onnx.ModelProto, weights: dict[str, list[int]], axis: Axis, usual: Feeds
) -> int | None:
    """Return the size that the weights of a first layer demand."""
    for name, position in axis.places:
        for node, at in readers_of(model, name):
            dims = weights.get(node.input[1], []) if at == 0 and len(node.input) > 1 else []
            if len(dims) < 2 or node.input[0] != name:
                continue
            if node.op_type == "Conv" and position == 1:
                return int(dims[1] * attributes_of(node).get("group", 1))
            if node.op_type in ("MatMul", "Gemm") and position == usual[name].ndim - 1:
                return dims[-1 if attributes_of(node).get("transB") else -2]
    return None
