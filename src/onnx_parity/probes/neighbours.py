"""Rows just beside the places where a row's nearest neighbours change."""

import contextlib
from collections.abc import Iterator

import numpy as np

from onnx_parity.comparison.leaves import Array
from onnx_parity.oracles.parts import Part
from onnx_parity.oracles.table import Columns, stacked, take
from onnx_parity.probes.material import Material

_PATHS, _HALVINGS = 50, 20
# Of the way between two rows: well beyond float32's rounding, and well within float16's.
_BESIDE = 2e-5


def beside_swaps(material: Material) -> Iterator[Columns]:
    for part in material.parts if material.indices("f") else ():
        if hasattr(part.estimator, "kneighbors"):
            with contextlib.suppress(Exception):  # a step refuses what lies between two rows
                yield from _along_paths(material, part)


def _along_paths(material: Material, part: Part) -> Iterator[Columns]:
    starts, ends = material.rng("swaps").integers(material.rows, size=(2, _PATHS))

    def at(shares: Array) -> Columns:
        rows = take(material.columns, starts)
        for index in material.indices("f"):
            rows[index] += shares * (material.columns[index][ends] - rows[index])
        return rows

    def neighbours(shares: Array) -> Array:
        seen = part.view(material.table.build(at(shares)))
        return np.sort(part.estimator.kneighbors(seen, return_distance=False))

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
