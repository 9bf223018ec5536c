"""Lowers the operators that prepare features."""

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.search import key_table, places_in
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, Value, joined
from onnx_parity.transforms.lowering.operator import UNKNOWN, Operator


def _per_column(x: Value, values: Array) -> Value:
    return x.constant(np.squeeze(values))


def _floats(operator: Operator) -> Value:
    return operator.x if operator.x.dtype == DOUBLE else operator.x.cast(FLOAT)


def scaler(operator: Operator) -> list[Value]:
    x = _floats(operator)
    for name, applied in (("offset", "Sub"), ("scale", "Mul")):
        if len(values := operator.array(name)):
            x = x.op(applied, _per_column(x, values))
    return [x.cast(FLOAT)]


def imputer(operator: Operator) -> list[Value]:
    values = operator.array("imputed_value_floats", "imputed_value_int64s")
    x = operator.x.cast(values.dtype) if operator.x.dtype == UNKNOWN else operator.x
    marker = operator.setting(
        "replaced_value_int64" if values.dtype == INT else "replaced_value_float", 0
    )
    if np.isnan(marker):
        return [_per_column(x, values).replaced(x.is_number(), x)]
    return [x.replaced(x.equals(x.constant(marker)), _per_column(x, values))]


def binarizer(operator: Operator) -> list[Value]:
    x, dtype = _floats(operator), FLOAT if operator.x.dtype == UNKNOWN else operator.x.dtype
    return [(x > x.constant(operator.setting("threshold", 0))).cast(dtype)]


def normalizer(operator: Operator) -> list[Value]:
    x, norm = _floats(operator), operator.setting("norm", "MAX")
    if norm not in ("MAX", "L1", "L2"):
        raise operator.refusal(f"has the unknown norm {norm}")
    if norm == "MAX":  # of the values, not of their sizes
        size = x.reduced("ReduceMax")
    else:
        size = abs(x).reduced() if norm == "L1" else (x * x).reduced().op("Sqrt")
    return [(x / size.replaced(size.equals(x.constant(0)), x.constant(1))).cast(FLOAT)]


def array_feature_extractor(operator: Operator) -> list[Value]:
    x, indices = operator.inputs
    flat = indices if len(operator.shapes[1] or ()) == 1 else indices.reshaped(-1)
    chosen = x.op("Gather", flat, axis=-1)
    return [chosen.reshaped(1, -1) if operator.is_vector else chosen]


def feature_vectorizer(operator: Operator) -> list[Value]:
    parts = []
    widths = operator.array("inputdimensions")
    for x, shape, width in zip(operator.inputs, operator.shapes, widths, strict=True):
        rows = x.cast(FLOAT).op("Flatten", axis=0 if len(shape or ()) == 1 else 1)
        if list(shape or ())[1:] != [width]:  # it is cut or filled with zeros
            rows = rows.op("Pad", x.constant([0, 0, 0, width], INT))
            rows = rows.op("Slice", *(x.constant([n], INT) for n in (0, width, 1)))
        parts.append(rows)
    return [joined(parts)]


def one_hot_encoder(operator: Operator) -> list[Value]:
    x, categories = operator.x.cast(INT), operator.array("cats_int64s")
    hits = x.op("Unsqueeze", x.constant([-1])).equals(categories).cast(FLOAT)
    if operator.setting("zeros", 1):
        return [hits]
    is_unknown = hits.reduced().op("Equal", hits.constant(0), dtype=BOOL).cast(INT)
    return [hits * is_unknown.look_up([1], FLOAT, name="unknown category")]


def label_encoder(operator: Operator) -> list[Value]:
    keys, values = (
        operator.array(*(f"{side}_{kind}" for kind in ("int64s", "floats", "tensor")))
        for side in ("keys", "values")
    )
    default = operator.array("default_tensor")
    if not len(default):
        is_float = values.dtype.kind == "f"
        name, usual = ("default_float", -0.0) if is_float else ("default_int64", -1)
        default = np.array([operator.setting(name, usual)])
    x, is_nan = operator.x.cast(keys.dtype), np.isnan(keys)
    known, firsts = np.unique(keys[~is_nan], return_index=True)
    table = np.r_[default, values[~is_nan][firsts], default].astype(values.dtype)
    # Without any other key, a made-up one leads to the second default.
    places = places_in(x, key_table([known if len(known) else np.zeros(1)]))
    found = (places + 1).look_up(table)
    if is_nan.any():
        return [found.constant(values[is_nan][0]).replaced(x.is_number(), found)]
    return [found]
