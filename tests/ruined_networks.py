"""Ways to ruin one layer of a network. The float file computes what it did."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_parity.graph.reading import copy_of, repack


def node_named(model, name):
    return next(node for node in model.graph.node if node.name == name)


def change(model, name, how):
    """Return a copy with another value for one initializer."""
    model = copy_of(model)
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    values = numpy_helper.to_array(tensor)
    changed = np.asarray(how(values.copy()), values.dtype)
    repack(tensor, changed)
    tensor.dims[:] = changed.shape
    return model


def with_wrong_scale(small, layer, factor):
    """Multiply the scale that a quantized file has for the weights of a float file's node."""
    names = (tensor.name for tensor in small.graph.initializer)
    name = next(n for n in names if n.startswith(layer.input[1]) and "_scale" in n)
    return change(small, name, lambda scale: scale * factor)


def with_idle_input(model, layer, value, weight):
    """Give a layer one more input, which is always `value`, and the `weight` for it.

    One of the two is zero, and the other can then be an outlier that sets a scale.
    """
    node = node_named(model, layer)
    axis = 0 if node.op_type == "MatMul" else 1

    def widened(weights):
        idle = np.zeros_like(weights.take([0], axis))
        idle.flat[0] = weight
        return np.concatenate([weights, idle], axis)

    model = change(model, node.input[1], widened)
    node = node_named(model, layer)
    constants = {"pads": [0, 1], "value": np.float32(value), "axes": [-1]}
    if node.op_type == "Conv":  # onnxruntime's layout optimizer breaks a Pad with `axes`
        constants = {"pads": [0, 0, 0, 0, 0, 1, 0, 0], "value": np.float32(value)}
    for name, own in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(own), f"{layer} {name}"))
    inputs = [node.input[0], *(f"{layer} {name}" for name in constants)]
    pad = helper.make_node("Pad", inputs, [f"{layer} padded"], name=f"pad of {layer}")
    node.input[0] = pad.output[0]
    nodes = [added for own in model.graph.node for added in ([pad, own] if own is node else [own])]
    ordered = onnx.GraphProto(node=nodes)
    del model.graph.node[:]
    model.graph.node.extend(ordered.node)
    return model
