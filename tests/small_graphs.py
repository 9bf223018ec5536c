"""Runs a function of `Value`s on arrays, with plain onnxruntime."""

import numpy as np
import onnxruntime
from onnx import helper

from onnx_parity.graph.builder import Graph
from onnx_parity.graph.values import Value


def model_of(function, *arrays):
    def declared(name, dtype, shape=None):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    graph = Graph()
    inputs = [Value(graph, f"in{n}", array.dtype, 1) for n, array in enumerate(arrays)]
    return graph.as_model(
        "small",
        [declared(v.name, v.dtype, [None] * a.ndim) for v, a in zip(inputs, arrays, strict=True)],
        [(v.name, declared(f"out{n}", v.dtype)) for n, v in enumerate(function(*inputs))],
    )


def computed(function, *arrays):
    session = onnxruntime.InferenceSession(model_of(function, *arrays).SerializeToString())
    return session.run(None, {f"in{n}": np.ascontiguousarray(a) for n, a in enumerate(arrays)})
