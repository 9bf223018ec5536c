"""Finds values among sorted keys, with standard operators only."""

from collections.abc import Sequence

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.values import BOOL, Value

INDEX = np.dtype(np.int32)  # WebGPU has no int64


def key_table(keys: Sequence[Array]) -> Array:
    """Return a row for each list of sorted keys. Repeats of its last key fill a row to 2**n."""
    size = 1 << (max(map(len, keys)) - 1).bit_length()
    return np.stack([np.pad(own, (0, size - len(own)), mode="edge") for own in keys])


def places_in(x: Value, table: Array, name: str = "") -> Value:
    """Return, by bisection, each value's first place in its column's row of a `key_table`, or -1.

    A table of one row serves a value of any shape.
    """
    keys = x.constant(table)
    flat = keys.op("Reshape", x.constant([-1], np.int64), name=name)
    starts = x.constant(np.squeeze(np.arange(len(table)) * table.shape[1]), INDEX)
    places = starts
    for step in reversed(range(table.shape[1].bit_length() - 1)):
        is_beyond = flat.op("Gather", places + ((1 << step) - 1)).op("Less", x, dtype=BOOL)
        places = places + is_beyond.cast(INDEX) * (1 << step)
    is_found = flat.op("Gather", places).op("Equal", x, dtype=BOOL)
    return (places - starts + 1) * is_found.cast(INDEX) - 1
