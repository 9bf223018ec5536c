"""Values as the protobuf files of ONNX's test layout."""

from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from onnx_parity.comparison.leaves import as_array


def encode(name: str, value: Any) -> tuple[str, bytes]:
    """Return the kind of a value, `tensor` or `sequence`, and its file."""
    if not isinstance(value, list):
        return "tensor", numpy_helper.from_array(as_array(value), name).SerializeToString()
    sequence = onnx.SequenceProto(name=name, elem_type=onnx.SequenceProto.TENSOR)
    for item in value:
        if isinstance(item, dict):
            sequence.elem_type = onnx.SequenceProto.MAP
            sequence.map_values.append(_map(item))
        else:
            sequence.tensor_values.append(numpy_helper.from_array(as_array(item)))
    return "sequence", sequence.SerializeToString()


def decode(kind: str, data: bytes) -> Any:
    if kind == "tensor":
        return numpy_helper.to_array(onnx.TensorProto.FromString(data))
    sequence = onnx.SequenceProto.FromString(data)
    if sequence.elem_type != onnx.SequenceProto.MAP:
        return [numpy_helper.to_array(tensor) for tensor in sequence.tensor_values]
    return [
        dict(
            zip(
                [key.decode() for key in entry.string_keys] or entry.keys,
                (numpy_helper.to_array(tensor).item() for tensor in entry.values.tensor_values),
                strict=True,
            )
        )
        for entry in sequence.map_values
    ]


def _map(items: dict[Any, Any]) -> onnx.MapProto:
    """Build it by hand: `numpy_helper.from_dict` refuses an empty map."""
    entry = onnx.MapProto(key_type=onnx.TensorProto.INT64)
    if all(isinstance(key, str) for key in items):
        entry.key_type = onnx.TensorProto.STRING
        entry.string_keys.extend(key.encode() for key in items)
    else:
        entry.keys.extend(int(key) for key in items)
    entry.values.elem_type = onnx.SequenceProto.TENSOR
    entry.values.tensor_values.extend(
        numpy_helper.from_array(np.asarray(value, np.float32)) for value in items.values()
    )
    return entry
