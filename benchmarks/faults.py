"""Faults to plant in a model. Each changes it in place, or returns None if it does not apply.

It returns a hint for the witness: the value of a column at which the fault may show.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from onnx_parity.graph.reading import all_graphs, all_nodes

Hint = dict[int, float]
Fault = Callable[[onnx.ModelProto, np.random.Generator], Hint | None]
_WEIGHTS = {
    "class_weights",
    "coefficients",
    "intercepts",
    "offset",
    "scale",
    "support_vectors",
    "target_weights",
}


def _weights(model: onnx.ModelProto) -> Iterator[tuple[np.ndarray, Callable[[Any], None]]]:
    """Yield each array of weights, and a way to write it back."""
    for attribute in (a for node in all_nodes(model) for a in node.attribute if a.name in _WEIGHTS):

        def write_floats(values: Any, floats: Any = attribute.floats) -> None:
            floats[:] = values.tolist()

        yield np.array(attribute.floats, np.float32), write_floats
    for tensor in (t for graph in all_graphs(model) for t in graph.initializer):
        if tensor.data_type == onnx.TensorProto.FLOAT:

            def write_tensor(values: Any, tensor: onnx.TensorProto = tensor) -> None:
                tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))

            yield numpy_helper.to_array(tensor).copy(), write_tensor


def through_float16(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
    found = list(_weights(model))
    for values, write in found:
        write(values.astype(np.float16).astype(np.float32))
    return {} if found else None


def weight_off(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
    found = [(values, write) for values, write in _weights(model) if values.any()]
    if not found:
        return None
    values, write = found[rng.integers(len(found))]
    values.flat[rng.choice(np.flatnonzero(values))] *= np.float32(1.001)
    write(values)
    return {}


def _split(model: onnx.ModelProto, rng: np.random.Generator) -> tuple[dict[str, Any], int] | None:
    """Choose a tree ensemble's attributes, and one of its splits."""
    trees = [node for node in all_nodes(model) if node.op_type.startswith("TreeEnsemble")]
    keys = {a.name: a for a in trees[rng.integers(len(trees))].attribute} if trees else {}
    modes = keys["nodes_modes"].strings if "nodes_values" in keys else []
    splits = [n for n, mode in enumerate(modes) if mode == b"BRANCH_LEQ"]
    return (keys, int(rng.choice(splits))) if splits else None


def _at_a_split(change: Callable[[dict[str, Any], int], float]) -> Fault:
    def fault(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
        if (chosen := _split(model, rng)) is None:
            return None
        return {chosen[0]["nodes_featureids"].ints[chosen[1]]: change(*chosen)}

    return fault


def _moved(keys: dict[str, Any], split: int) -> float:
    values = keys["nodes_values"].floats
    values[split] = float(np.nextafter(np.float32(values[split]), np.float32(np.inf)))
    return float(values[split])


def _strict(keys: dict[str, Any], split: int) -> float:
    keys["nodes_modes"].strings[split] = b"BRANCH_LT"
    return float(keys["nodes_values"].floats[split])


def _flipped(keys: dict[str, Any], split: int) -> float:
    keys["nodes_missing_value_tracks_true"].ints[split] ^= 1
    return float("nan")


def classes_swapped(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
    labels: list[Any] = [
        a.ints or a.strings
        for n in all_nodes(model)
        for a in n.attribute
        if a.name.startswith("classlabels")
    ]
    labels += [
        t.int32_data or t.int64_data or t.string_data
        for t in model.graph.initializer
        if t.name == "classes"
    ]
    if not labels or len(labels[0]) < 2:
        return None
    a, b = rng.choice(len(labels[0]), 2, replace=False).tolist()
    labels[0][a], labels[0][b] = labels[0][b], labels[0][a]
    return {}


def node_dropped(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
    idle = ("Cast", "Identity", "Reshape")
    nodes = [
        n for n in model.graph.node if n.input and len(n.output) == 1 and n.op_type not in idle
    ]
    if not nodes:
        return None
    node = nodes[rng.integers(len(nodes))]
    node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output))
    return {}


def _attributes(model: onnx.ModelProto, *names: str) -> list[onnx.AttributeProto]:
    return [a for node in all_nodes(model) for a in node.attribute if a.name in names]


def leaf_off(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
    if not (found := _attributes(model, "class_weights", "target_weights")):
        return None
    weights = found[rng.integers(len(found))].floats
    weights[int(rng.integers(len(weights)))] += max(map(abs, weights))
    return {}


def terms_swapped(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
    if not (found := _attributes(model, "cats_strings", "pool_strings")):
        return None
    terms = found[rng.integers(len(found))].strings
    a, b = rng.choice(len(terms), 2, replace=False).tolist()
    terms[a], terms[b] = terms[b], terms[a]
    return {}


def constant_label_last(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
    graph = model.graph
    if (
        len(graph.output) < 2
        or graph.output[0].type.tensor_type.elem_type != onnx.TensorProto.INT64
    ):
        return None
    label = graph.output.pop(0)
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = ["right label" if name == label.name else name for name in names]
    graph.node.append(onnx.helper.make_node("Sub", ["right label"] * 2, [label.name]))
    graph.output.append(label)
    return {}


def scores_dropped(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
    if len(model.graph.output) < 2:
        return None
    del model.graph.output[1:]
    return {}


def link_lost(model: onnx.ModelProto, rng: np.random.Generator) -> Hint | None:
    found = [a for a in _attributes(model, "post_transform") if a.s != b"NONE"]
    for attribute in found:
        attribute.s = b"NONE"
    return {} if found else None


FAULTS: dict[str, Fault] = {
    "weights through float16": through_float16,
    "a weight off by 0.1%": weight_off,
    "a threshold moved one step": _at_a_split(_moved),
    "<= turned into <": _at_a_split(_strict),
    "NaN routing flipped": _at_a_split(_flipped),
    "classes swapped": classes_swapped,
    "a node dropped": node_dropped,
    "one leaf off": leaf_off,
    "two words or categories swapped": terms_swapped,
    "a constant label, listed last": constant_label_last,
    "the scores left out": scores_dropped,
    "the softmax or sigmoid lost": link_lost,
}
