"""Passes the values that onnxruntime's `run` cannot: sparse tensors and non-NumPy types."""

import ctypes
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnxruntime import OrtValue
from onnxruntime.capi import onnxruntime_pybind11_state as native

from onnx_parity.core import protos

_BEYOND_NUMPY = re.compile(r"tensor\((bfloat16|float[468]e\w+|u?int[24])\)", re.IGNORECASE)


def needs_raw(session: Any) -> bool:
    values = (*session.get_inputs(), *session.get_outputs())
    return any(_BEYOND_NUMPY.fullmatch(value.type) for value in values)


def run_raw(session: Any, feeds: Mapping[str, Any]) -> list[Any]:
    values = {name: _value(array) for name, array in feeds.items()}
    return [
        protos.from_raw(
            ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()),
            value.element_type(),
            value.shape(),
        )
        for value in session.run_with_ort_values(None, values)
    ]


def _value(array: Any) -> Any:
    data_type, raw = onnx.helper.np_dtype_to_tensor_dtype(array.dtype), protos.to_raw(array)
    value = OrtValue.ortvalue_from_shape_and_type(list(array.shape), data_type)
    if len(raw) != value.tensor_size_in_bytes():
        raise ValueError(f"onnxruntime packs {array.dtype} otherwise than onnx does")
    ctypes.memmove(value.data_ptr(), raw, len(raw))
    return value


def dense(value: Any) -> Any:
    if not isinstance(value, native.SparseTensor):
        return value
    array = np.zeros(value.dense_shape(), value.values().dtype)
    indices = value.get_coo_data().indices()
    if indices.ndim == 1:
        array.flat[indices] = value.values()
    else:
        array[tuple(indices.T)] = value.values()
    return array
