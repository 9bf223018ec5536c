"""Encodes and decodes values as the protobuf files of ONNX's test layout."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from onnx_parity.core.comparator.leaves import Array, as_array


def kind_of_file(declared: onnx.TypeProto) -> str:
    """Return the kind of protobuf message that stores this type. Maps are stored as sequences."""
    kinds = {"optional_type": "optional", "sequence_type": "sequence", "map_type": "sequence"}
    return kinds.get(declared.WhichOneof("value") or "", "tensor")


def encode(name: str, value: Any, declared: onnx.TypeProto) -> tuple[str, bytes]:
    """Return the kind of a value, `tensor`, `sequence` or `optional`, and its file."""
    if declared.HasField("optional_type"):
        optional = onnx.OptionalProto(name=name)
        if isinstance(value, list):
            optional.elem_type = onnx.OptionalProto.SEQUENCE
            optional.sequence_value.CopyFrom(_sequence("", value))
        elif value is not None:
            optional.elem_type = onnx.OptionalProto.TENSOR
            optional.tensor_value.CopyFrom(numpy_helper.from_array(as_array(value)))
        return "optional", optional.SerializeToString()
    if isinstance(value, list):
        return "sequence", _sequence(name, value).SerializeToString()
    return "tensor", numpy_helper.from_array(as_array(value), name).SerializeToString()


def _sequence(name: str, value: list[Any]) -> onnx.SequenceProto:
    sequence = onnx.SequenceProto(name=name, elem_type=onnx.SequenceProto.TENSOR)
    for item in value:
        if isinstance(item, dict):
            sequence.elem_type = onnx.SequenceProto.MAP
            sequence.map_values.append(_map(item))
        else:
            sequence.tensor_values.append(numpy_helper.from_array(as_array(item)))
    return sequence


def decode(kind: str, data: bytes) -> Any:
    if kind == "tensor":
        return _array(onnx.TensorProto.FromString(data))
    if kind == "sequence":
        return _items(onnx.SequenceProto.FromString(data))
    optional = onnx.OptionalProto.FromString(data)
    if optional.HasField("sequence_value"):
        return _items(optional.sequence_value)
    return _array(optional.tensor_value) if optional.HasField("tensor_value") else None


def read_values(
    folder: Path, prefix: str, declared: Sequence[onnx.ValueInfoProto]
) -> dict[str, Any]:
    """Read `input_K.pb` or `output_K.pb` for each declared value. Raises ValueError."""
    values = {}
    for position, value in enumerate(declared):
        file, kind = folder / f"{prefix}_{position}.pb", kind_of_file(value.type)
        if not file.is_file():
            raise ValueError(f"there is no {file.name}, for the {prefix} {value.name}")
        try:
            values[value.name] = decode(kind, file.read_bytes())
        except Exception:
            raise ValueError(f"{file.name} is not an ONNX {kind} with its own data") from None
    if (folder / f"{prefix}_{len(declared)}.pb").exists():
        raise ValueError(f"there is an {prefix}_{len(declared)}.pb, which the model has no use for")
    return values


def write_values(
    folder: Path, prefix: str, declared: Sequence[onnx.ValueInfoProto], values: Mapping[str, Any]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for position, value in enumerate(declared):
        if value.name in values:
            data = encode(value.name, values[value.name], value.type)[1]
            (folder / f"{prefix}_{position}.pb").write_bytes(data)


def to_raw(array: Array) -> bytes:
    """Return an array's bytes as ONNX packs them: little-endian, and two int4 to a byte."""
    return numpy_helper.from_array(array).raw_data


def from_raw(data: bytes, data_type: int, shape: Sequence[int]) -> Array:
    return numpy_helper.to_array(onnx.TensorProto(data_type=data_type, dims=shape, raw_data=data))


def _array(tensor: onnx.TensorProto) -> Array:
    if tensor.external_data:
        raise ValueError("the tensor points at another file")
    return numpy_helper.to_array(tensor)


def _items(sequence: onnx.SequenceProto) -> list[Any]:
    if sequence.elem_type != onnx.SequenceProto.MAP:
        return [_array(tensor) for tensor in sequence.tensor_values]
    return [
        dict(
            zip(
                [key.decode() for key in entry.string_keys] or entry.keys,
                (_array(tensor).item() for tensor in entry.values.tensor_values),
                strict=True,
            )
        )
        for entry in sequence.map_values
    ]


def _map(items: dict[Any, Any]) -> onnx.MapProto:
    """Build a MapProto by hand, since `numpy_helper.from_dict` rejects an empty map."""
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
