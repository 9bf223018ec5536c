"""Reads trees whose leaves hold only numbers of rows in a table, which a `Gather` then reads."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import onnx

from onnx_parity.trees.table import Tree

NAME = "leaf values"  # of that node
# What stands between the trees and the table, in an exported or a lowered file.
_PASSING_ON = ("Cast", "Identity", "ReduceSum", "Reshape")


class LeafTables:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._readers = defaultdict(list)
        for node in model.graph.node:
            for name in node.input:
                self._readers[name].append(node)

    def filled(self, trees: list[Tree], output: str) -> list[Tree]:
        """Return the trees that give `output`, with the table's rows if it only indexes one."""
        if (tensor := self._table_behind(output)) is None:
            return trees
        table = onnx.numpy_helper.to_array(tensor).astype(np.float64)
        numbers = [np.where(tree.inner, 0, tree.values.sum(axis=1)) for tree in trees]
        every = np.concatenate(numbers)
        if table.ndim != 2 or not np.isin(every, np.arange(len(table))).all():
            return trees
        return [
            replace(t, values=table[n.astype(int)]) for t, n in zip(trees, numbers, strict=True)
        ]

    def _table_behind(self, value: str) -> onnx.TensorProto | None:
        while len(readers := self._readers[value]) == 1:
            [node] = readers
            if node.op_type == "Gather" and node.name.startswith(NAME):
                return self._constants.get(node.input[0])
            if node.op_type not in _PASSING_ON:
                break
            value = node.output[0]
        return None
