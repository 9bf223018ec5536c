"""Builds variants of a graph that round differently: with jittered constants, or in float64.

Both are made from the file under test, never from a new export, which would not share its faults.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, inliner, numpy_helper

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.reading import all_graphs, all_nodes, all_tensors, copy_of, repack
from onnx_parity.trees.from_lowered import table_read_by

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE)
_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
# Thresholds and keys select a branch. Moving them would pass a wrong branch off as noise.
_SELECTING = {
    "keys_floats",
    "keys_tensor",
    "membership_values",
    "nodes_hitrates",
    "nodes_hitrates_as_tensor",
    "nodes_splits",
    "nodes_values",
    "nodes_values_as_tensor",
    "replaced_value_float",
    "threshold",
}
_SUMS = {"Add", "Gemm", "MatMul", "ReduceLogSumExp", "ReduceSum", "ReduceSumSquare", "Sub"}
_PASSING_ON = {
    "Concat",
    "Div",
    "Exp",
    "Identity",
    "Log",
    "LpNormalization",
    "Mul",
    "Neg",
    "Pow",
    "Reshape",
    "Sqrt",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
    "Where",
}
_FLOAT32_OPERATORS = {
    "DictVectorizer",
    "LinearClassifier",
    "LinearRegressor",
    "Normalizer",
    "SVMClassifier",
    "SVMRegressor",
    "Scaler",
    "TfIdfVectorizer",
    "TreeEnsembleClassifier",
    "TreeEnsembleRegressor",
}


def _was_rounded(values: Array) -> Array:
    """Return which values look rounded. One whose last 12 bits are zero, like 0.5, is exact."""
    bits: Array = values.view(np.uint32 if values.dtype == np.float32 else np.uint64)
    return np.asarray(np.isfinite(values) & (bits & 0xFFF != 0))


def _fits_float32(values: Array) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.array_equal(values.astype(np.float32), values, equal_nan=True))


def jittered(values: Array, rng: np.random.Generator) -> Array:
    """Move each rounded value one ulp up or down, in the float type that it was rounded to."""
    narrow = values.astype(np.float32) if _fits_float32(values) else values
    towards = rng.choice([-np.inf, np.inf], narrow.shape).astype(narrow.dtype)
    with np.errstate(over="ignore"):
        moved = np.nextafter(narrow, towards)
    return np.where(_was_rounded(narrow), moved, narrow).astype(values.dtype)


def _weights(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    compared = {
        name
        for node in all_nodes(model)
        if node.op_type in _COMPARISONS or table_read_by(node) not in (None, "values")
        for name in node.input
    }
    for name, tensor in all_tensors(model):
        if tensor.data_type in _FLOATS and name not in compared and name not in _SELECTING:
            yield tensor


def with_jitter(model: onnx.ModelProto, seed: int) -> onnx.ModelProto:
    model = inliner.inline_local_functions(model) if model.functions else copy_of(model)
    rng = np.random.default_rng(seed)
    for tensor in _weights(model):
        repack(tensor, jittered(numpy_helper.to_array(tensor), rng))
    for attribute in (attribute for node in all_nodes(model) for attribute in node.attribute):
        if attribute.floats and attribute.name not in _SELECTING:
            attribute.floats[:] = jittered(np.array(attribute.floats, np.float32), rng).tolist()
    _jitter_results(model, rng)
    return model


def _jitter_results(model: onnx.ModelProto, rng: np.random.Generator) -> None:
    """Perturb by one rounding step each sum that involves a rounded weight.

    Jittered weights alone miss a small term that is rounded into a large one the same way every
    time, as in the log-likelihoods of naive Bayes. Counts, votes and indices stay exact.
    """
    graph = model.graph
    inexact = {
        name: tensor.data_type
        for name, tensor in all_tensors(model)
        if tensor.data_type in _FLOATS and _was_rounded(numpy_helper.to_array(tensor)).any()
    }
    nodes = []
    for node in graph.node:
        nodes.append(node)
        types = [inexact[name] for name in node.input if name in inexact]
        if not types or node.op_type not in _SUMS | _PASSING_ON:
            continue
        result = node.output[0]
        inexact[result] = types[0]
        if node.op_type in _SUMS:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(types[0])
            factor = np.asarray(1 + rng.choice([-1, 0, 1]) * np.finfo(dtype).eps, dtype)
            node.output[0] = f"{result} (unmoved)"
            graph.initializer.append(numpy_helper.from_array(factor, f"{result} (step)"))
            nodes.append(
                onnx.helper.make_node("Mul", [node.output[0], f"{result} (step)"], [result])
            )
    if len(nodes) == len(graph.node):  # a forest is one node, and slow to copy
        return
    ordered = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(ordered.node)


def passes_through_float32(model: onnx.ModelProto) -> bool:
    """Whether any operation or weight is limited to float32 precision."""
    for node in all_nodes(model):
        casts = node.op_type == "Cast" and any(
            attribute.name == "to" and attribute.i == TensorProto.FLOAT
            for attribute in node.attribute
        )
        if casts or node.op_type in _FLOAT32_OPERATORS:
            return True
        if any(_was_rounded(np.array([a.f, *a.floats], np.float32)).any() for a in node.attribute):
            return True
    arrays = map(numpy_helper.to_array, _weights(model))
    return any(_fits_float32(a) and _was_rounded(a.astype(np.float32)).any() for a in arrays)


def in_float64(model: onnx.ModelProto) -> onnx.ModelProto:
    model = copy_of(model)
    for _, tensor in all_tensors(model):
        if tensor.data_type == TensorProto.FLOAT:
            repack(tensor, numpy_helper.to_array(tensor).astype(np.float64))
    for node in all_nodes(model):
        for attribute in node.attribute:
            if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.DOUBLE
    for graph in all_graphs(model):
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type == TensorProto.FLOAT:
                value.type.tensor_type.elem_type = TensorProto.DOUBLE
    return model
