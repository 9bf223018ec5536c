"""Scalers, in scikit-learn's types and order of operations, so no row crosses a later split."""

from typing import Any

import numpy as np
import sklearn
from packaging.version import Version

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.graph.arithmetic import normalized
from onnx_parity.graph.values import DOUBLE, Value

_ROUNDS_ITS_CONSTANTS = Version("1.8")  # from which StandardScaler does so for float32 rows


def _in_place(x: Value, operator: str, constant: Any) -> Value:
    """As NumPy's `x -= constant`, which computes in the wider type and rounds the result."""
    if constant is None:
        return x
    return x.combined(operator, x.constant(constant, constant.dtype)).cast(x.dtype)


def _divided(values: Value, scale: Any, x: Frame) -> Value:
    if x.is_sparse and scale is not None:
        return _in_place(values, "Mul", 1 / scale)
    return _in_place(values, "Div", scale)


def _sparse(x: Frame, scale: Any) -> Answers:
    if (entries := x.entries) is None or scale is None:
        return {"transform": list(x.blocks)}
    scaled = entries.with_values(entries.values * entries.of_columns(1 / scale))
    return {"transform": x.conversion.as_block(scaled)}


def standard_scaler(scaler: Any, x: Frame) -> Answers:
    if x.entries:
        return _sparse(x, scaler.scale_)
    if Version(sklearn.__version__) < _ROUNDS_ITS_CONSTANTS:
        centred = _in_place(x.numbers(), "Sub", scaler.mean_ if scaler.with_mean else None)
        return {"transform": _divided(centred, scaler.scale_, x)}
    values = x.numbers() - scaler.mean_ if scaler.with_mean else x.numbers()
    if scaler.with_std:
        values = _divided(
            values, scaler.scale_ if x.is_sparse else scaler.scale_.astype(values.dtype), x
        )
    return {"transform": values}


def robust_scaler(scaler: Any, x: Frame) -> Answers:
    return {"transform": _divided(_in_place(x.numbers(), "Sub", scaler.center_), scaler.scale_, x)}


def min_max_scaler(scaler: Any, x: Frame) -> Answers:
    values = _in_place(_in_place(x.numbers(), "Mul", scaler.scale_), "Add", scaler.min_)
    return {"transform": values.clipped(*scaler.feature_range) if scaler.clip else values}


def max_abs_scaler(scaler: Any, x: Frame) -> Answers:
    if x.entries and not getattr(scaler, "clip", False):
        return _sparse(x, scaler.scale_)
    values = _divided(x.numbers(), scaler.scale_, x)
    return {"transform": values.clipped(-1, 1) if getattr(scaler, "clip", False) else values}


def row_normalizer(normalizer: Any, x: Frame) -> Answers:
    if x.entries:
        return {"transform": x.conversion.as_block(x.entries.normalized(normalizer.norm))}
    smallest = 0 if x.is_sparse else 10 * float(np.finfo(x.float_type).eps)
    return {"transform": normalized(x.numbers(), normalizer.norm, smallest)}


def threshold_binarizer(binarizer: Any, x: Frame) -> Answers:
    return {"transform": x.numbers() > binarizer.threshold} if x.float_type == DOUBLE else {}
