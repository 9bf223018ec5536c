"""Rows just beside the places where a row's nearest neighbours change."""

import contextlib
from collections.abc import Iterator

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, stacked, take
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.structure import View

_PATHS, _HALVINGS = 50, 20
# Of the way between two rows: well beyond float32's rounding, and well within float16's.
_BESIDE = 2e-5


def beside_swaps(context: ProbeContext) -> Iterator[Columns]:
    for nearest in context.structure.neighbours if context.indices("f") else ():
        with contextlib.suppress(Exception):  # a step refuses what lies between two rows
            yield from _along_paths(context, nearest)


def _along_paths(context: ProbeContext, nearest: View) -> Iterator[Columns]:
    starts, ends = context.rng("swaps").integers(context.rows, size=(2, _PATHS))

    def at(shares: Array) -> Columns:
        rows = take(context.columns, starts)
        for index in context.indices("f"):
            rows[index] += shares * (context.columns[index][ends] - rows[index])
        return rows

    def neighbours(shares: Array) -> Array:
        return np.sort(nearest(context.build(at(shares))))

    low, high = np.zeros(_PATHS), np.ones(_PATHS)
    first = neighbours(low)
    changing = (neighbours(high) != first).any(axis=1)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        same = (neighbours(middle) == first).all(axis=1)
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    # Rows that start on a tie would show only that tie.
    if (kept := changing & (low > _BESIDE)).any():
        yield stacked([take(at(low + step), kept) for step in (-_BESIDE, _BESIDE)])
