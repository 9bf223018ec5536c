"""Computes some columns of a matrix without the others."""

from dataclasses import replace

import numpy as np

from onnx_parity.convert.passes.sources import DEPTH, ELEMENTWISE, Sources, constant_row
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.values import Step, Value, columns_by_block, joined


def picked(x: Value, columns: Array, found: Sources) -> Value:
    """As `x.columns(columns)`. The nodes behind the sources are made again for these alone."""
    return _Picker(found).columns(x, np.asarray(columns), DEPTH)


class _Picker:
    def __init__(self, found: Sources) -> None:
        self._found = found
        self._known: dict[tuple[str, bytes], Value] = {}

    def columns(self, x: Value, wanted: Array, depth: int) -> Value:
        step = x.step if depth and not self._found.is_plain(x) else None
        if step and (indices := step.chosen_columns) is not None:
            return self.columns(
                step.operands[0], indices[wanted] % step.operands[0].width, depth - 1
            )
        if step is None or np.array_equal(wanted, np.arange(x.width)):
            return x.columns(wanted)
        if (key := (x.name, wanted.tobytes())) not in self._known:
            self._known[key] = self._made_again(x, step, wanted, depth - 1) or x.columns(wanted)
        return self._known[key]

    def _made_again(self, x: Value, step: Step, wanted: Array, depth: int) -> Value | None:
        first, *others = step.operands
        if (entries := x.graph.entries.get(x.name)) is not None:
            distinct, places = np.unique(wanted, return_inverse=True)
            some: Value = entries.selected(distinct).dense()
            return some.columns(places)
        if step.joins_columns:
            runs = columns_by_block(step.operands, wanted)
            return joined([self.columns(block, np.array(own), depth) for block, own in runs])
        if step.operator == "Expand" and (row := constant_row(first, x.width)) is not None:
            return first.constant([row[wanted]]).op("Expand", *others, width=len(wanted))
        if step.operator not in ELEMENTWISE:
            return None
        first, *others = (self._operand(own, x.width, wanted, depth) for own in step.operands)
        found = first.op(
            step.operator, *others, dtype=x.dtype, width=len(wanted), **step.attributes
        )
        return replace(found, accuracy=x.accuracy)

    def _operand(self, x: Value, width: int, wanted: Array, depth: int) -> Value:
        if (array := x.array) is not None and array.shape[-1:] == (width,):
            return x.constant(array[..., wanted])
        return self.columns(x, wanted, depth) if array is None and x.width == width else x
