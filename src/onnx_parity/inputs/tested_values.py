"""Reads from a graph which values it tests its inputs for: NaN, a padding id, a sample rate."""

from typing import Any

import numpy as np
import onnx

from onnx_parity.graph.reading import all_nodes, attributes_of, constants_of, real_inputs
from onnx_parity.inputs.graph_structure import COMPARISONS, readers_of
from onnx_parity.trees.from_lowered import table_read_by

_MOST_MARKERS = 8
# These take any number at every input. Other operators take indices, sizes or divisors there.
_ARITHMETIC = {"Add", "Concat", "Equal", "Gemm", "MatMul", "Max", "Min", "Mul", "Sub", "Sum"}
_ARITHMETIC |= {"And", "Or", "Where", *COMPARISONS}
_COUNT_FIRST = ("BitShift", "ConstantOfShape", "Loop", "OneHot", "Range")


def _tests_for_nan(node: onnx.NodeProto) -> bool:
    return node.op_type == "IsNaN" or (node.op_type == "Equal" and len(set(node.input)) == 1)


def _float_readers(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    kinds = onnx.TensorProto
    floats = (kinds.FLOAT, kinds.DOUBLE, kinds.FLOAT16, kinds.BFLOAT16)
    names = [v.name for v in real_inputs(model) if v.type.tensor_type.elem_type in floats]
    return [node for node, _ in readers_of(model, *names)]


def defines_nan(model: onnx.ModelProto) -> bool:
    """Tell whether it has an imputer or trees, or tests its very inputs for NaN."""
    return any(
        node.op_type == "Imputer" or node.op_type.startswith("TreeEnsemble") or table_read_by(node)
        for node in all_nodes(model)
    ) or any(map(_tests_for_nan, _float_readers(model)))


def infinities_of(model: onnx.ModelProto) -> set[float]:
    """Return the infinities that it tests its very inputs for."""
    return {
        value
        for node in _float_readers(model)
        for key, value in (("detect_positive", np.inf), ("detect_negative", -np.inf))
        if node.op_type == "IsInf" and attributes_of(node).get(key, 1)
    }


def only_computes_with(model: onnx.ModelProto, name: str) -> bool:
    """Tell whether an input never becomes an index, a size, a category or a divisor."""
    reached = {name}
    for node in all_nodes(model):
        places = [at for at, read in enumerate(node.input) if read in reached]
        if not places or node.op_type in ("Shape", "Size"):
            continue
        is_data = places == [0] and node.op_type not in _COUNT_FIRST
        if node.domain not in ("", "ai.onnx") or not (is_data or node.op_type in _ARITHMETIC):
            return False
        reached.update(filter(None, node.output))
    return True


def tests_values(model: onnx.ModelProto) -> bool:
    """Tell whether it tests any value for NaN, or compares its float inputs with something."""
    return any(map(_tests_for_nan, all_nodes(model))) or any(
        node.op_type in (*COMPARISONS, "Equal") for node in _float_readers(model)
    )


def markers_of(model: onnx.ModelProto, name: str, like: Any) -> list[float]:
    """Return the numbers that an input is tested to equal, if the type of `like` has them."""
    if not isinstance(like, np.ndarray) or like.dtype.kind not in "fiu":
        return []
    tests = [(node, at) for node, at in readers_of(model, name) if node.op_type == "Equal"]
    constants = constants_of(model, _MOST_MARKERS) if tests else {}
    found: list[float] = []
    for node, at in tests:
        if (constant := constants.get(node.input[1 - at])) is not None:
            values = onnx.numpy_helper.to_array(constant).ravel()
            if values.dtype.kind in "fiu":
                with np.errstate(all="ignore"):
                    found += values[values.astype(like.dtype) == values].tolist()
    return list(dict.fromkeys(found))[:_MOST_MARKERS]
