"""Keeps `ReduceLogSumExp` from overflowing on devices that do not subtract the maximum first."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_parity.graph.builder import Graph
from onnx_parity.graph.reading import element_types

LOG_SUM = "ReduceLogSumExp"


def shift_log_sums(model: onnx.ModelProto, builder: Graph) -> None:
    """Rewrite each one in float32 as `log_sum(x - m) + m`, where `m` is the finite maximum."""
    graph, nodes = model.graph, list[onnx.NodeProto]()
    if all(node.op_type != LOG_SUM for node in graph.node):
        return
    types, limits = element_types(model), [builder.new_name("limit") for _ in range(2)]

    def added(operator: str, inputs: list[str], like: onnx.NodeProto | None = None) -> str:
        name = builder.new_name(operator)
        nodes.append(helper.make_node(operator, inputs, [name], name))
        nodes[-1].attribute.extend(like.attribute if like else ())
        return name

    for node in graph.node:
        if node.op_type != LOG_SUM or types.get(node.input[0]) != onnx.TensorProto.FLOAT:
            nodes.append(node)
            continue
        x, *axes = node.input
        keeping = onnx.NodeProto(attribute=[a for a in node.attribute if a.name != "keepdims"])
        kept, shift = (
            added("Clip", [added("ReduceMax", [x, *axes], like), *limits])
            for like in (keeping, node)
        )
        total = added(LOG_SUM, [added("Sub", [x, kept]), *axes], node)
        nodes.append(helper.make_node("Add", [total, shift], node.output, node.name))
    if len(nodes) > len(graph.node):
        bounds = np.finfo(np.float32).min, np.finfo(np.float32).max
        graph.initializer.extend(map(numpy_helper.from_array, map(np.asarray, bounds), limits))
        ordered = onnx.GraphProto(node=nodes)
        del graph.node[:]
        graph.node.extend(ordered.node)
