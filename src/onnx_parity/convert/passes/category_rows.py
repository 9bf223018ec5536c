"""Gives each category a row of a table, straight from the encoder that makes its code."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.arithmetic import one_hot
from onnx_parity.graph.values import FLOAT, INT, Value

_WIDEST_TABLE = 32  # up to which copying a row of ones and zeros is faster than comparing


def one_hot_rows(codes: Value, width: int, dtype: Any) -> Value:
    """As `one_hot`. A narrow block comes from a table in `dtype`, and a wide one as booleans."""
    compared = one_hot(codes, width)
    if width > _WIDEST_TABLE:
        return compared
    copied = category_rows(codes, np.arange(width), np.eye(width + 1, width, dtype=dtype))
    codes.graph.steps[copied.name] = compared.cast(dtype).step  # which later steps can read
    return copied


def category_rows(codes: Value, keys: Array, table: Array) -> Value:
    """Return row n of `table` where `codes` is key n, and its last row where it is none of them."""
    step, known = codes.step, pd.Index(keys)

    def places(values: Array) -> Array:
        return np.asarray(known.get_indexer(np.ravel(values)) % len(table))

    if step and (listed := step.table) is not None:
        # This node keeps its name, since it may be the one that stops on an unknown category.
        return _rows_at(step.operands[1], table[places(listed)], step.name)
    if step and "values_int64s" in step.attributes:
        [codes] = step.operands
        [keys] = (own for name, own in step.attributes.items() if name.startswith("keys_"))
        wanted = places(np.r_[step.attributes["values_int64s"], step.attributes["default_int64"]])
    else:
        wanted = np.arange(len(table))
    if table.shape[1] == 1 and table.dtype != FLOAT:  # onnxruntime maps no float64 to float32
        return mapped(codes, keys, table[wanted[:-1], 0], table[wanted[-1], 0])
    return _rows_at(mapped(codes, keys, wanted[:-1].astype(INT), wanted[-1]), table)


def _rows_at(indices: Value, table: Array, name: str = "") -> Value:
    if table.shape[1] == 1:
        return replace(indices.look_up(table[:, 0], name=name), width=1)
    return indices.look_up(table, name=name).reshaped(0, table.shape[1])
