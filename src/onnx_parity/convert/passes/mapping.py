"""Maps keys to values in one node, which also does the work of an imputer of text in front."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx_parity.convert.passes.sources import constant_row
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.stops import stands_in
from onnx_parity.graph.values import DOUBLE, INT, TEXT, Value


def mapped(x: Value, keys: Sequence[Any] | Array, values: Array, default: Any) -> Value:
    """Return the value of each key, and `default` for anything else. No key may be NaN."""
    if not len(keys):
        keys, values = ["" if x.dtype == TEXT else 0], np.array([default], values.dtype)
    x = x if x.dtype in (TEXT, INT) else x.cast(DOUBLE)
    if filling := _before_filling(x):
        x, gap, fill = filling
        known = dict(zip(keys, values, strict=True))
        known[gap] = known.get(fill, default)
        keys, values = list(known), np.array(list(known.values()), values.dtype)
    kinds = {TEXT: "strings", INT: "int64s", DOUBLE: "tensor"}
    attributes: dict[str, Any] = {
        f"keys_{kinds[x.dtype]}": np.array(keys, x.dtype),
        f"values_{kinds[values.dtype]}": values,
        f"default_{kinds[values.dtype].removesuffix('s')}": np.array([default], DOUBLE)
        if values.dtype == DOUBLE
        else np.array(default, values.dtype).item(),
    }
    return x.op("ai.onnx.ml.LabelEncoder", dtype=values.dtype, **attributes)


def _before_filling(x: Value) -> tuple[Value, str, str] | None:
    """If `x` is a column with one text put for another, return that column, the old and the new."""
    if x.dtype != TEXT or x.width != 1 or (step := x.step) is None:
        return None
    filled, place = (x, 0) if (at := step.chosen_columns) is None else (step.operands[0], at[0])
    if filled.step is None or filled.step.operator != "Where":
        return None
    mask, new, texts = filled.step.operands
    test = mask.step
    if test is None or test.operator != "Equal" or test.operands[0].name != texts.name:
        return None
    gaps, fills = (constant_row(own, texts.width) for own in (test.operands[1], new))
    if gaps is None or fills is None or texts.width != filled.width:
        return None
    parts = texts.step.operands if texts.step and texts.step.joins_columns else ()
    column = parts[place] if len(parts) == texts.width else texts.columns([place])
    return (column, gaps[place], fills[place]) if stands_in(column, x) else None
