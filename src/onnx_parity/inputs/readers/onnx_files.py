"""Opens a user's ONNX model without loading its external data."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from onnx_parity.core.errors import UsageError
from onnx_parity.graph.reading import all_tensors

_LARGEST_FILE = 2**31 - 1  # protobuf's limit; a larger model keeps its tensors in external data


@dataclass(frozen=True)
class OnnxFile:
    source: bytes | Path
    proto: onnx.ModelProto
    data_files: list[Path]

    @property
    def size(self) -> int:
        own = len(self.source) if isinstance(self.source, bytes) else self.source.stat().st_size
        return own + sum(file.stat().st_size for file in self.data_files)

    def sha256(self) -> str:
        """Return the hash of the file's bytes, followed by those of its data files."""
        hashed = hashlib.sha256()
        for part in (self.source, *self.data_files):
            with io.BytesIO(part) if isinstance(part, bytes) else part.open("rb") as file:
                hashlib.file_digest(file, lambda: hashed)
        return hashed.hexdigest()

    def whole(self) -> onnx.ModelProto:
        """Return the model with its external data loaded."""
        if not self.data_files or isinstance(self.source, bytes):
            return self.proto
        if self.size > _LARGEST_FILE:
            raise UsageError(
                f"{self.source} is over the limit of 2 GB. Only `compare` accepts larger models."
            )
        return onnx.load(self.source, format="protobuf")


def open_onnx(source: bytes | Path) -> OnnxFile:
    name = "The model" if isinstance(source, bytes) else str(source)
    try:
        if isinstance(source, Path) and source.stat().st_size > _LARGEST_FILE:
            raise UsageError(f"{name} is over ONNX's limit of 2 GB. Save it with external data.")
        proto = onnx.load_from_string(source if isinstance(source, bytes) else source.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from error
    except DecodeError:
        proto = onnx.ModelProto()
    if not (proto.graph.output and proto.opset_import):
        raise UsageError(f"{name} is cut short, or is not an ONNX model. Export or copy it again.")
    files = {_data_file(name, source, t) for _, t in all_tensors(proto) if t.external_data}
    return OnnxFile(source, proto, sorted(files))


def _data_file(name: str, source: bytes | Path, tensor: onnx.TensorProto) -> Path:
    if isinstance(source, bytes):
        raise UsageError(f"{name} has external data. Give its path, so that the data can be found.")
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    file = source.parent / location
    if "\0" in location or not file.resolve().is_relative_to(source.parent.resolve()):
        raise UsageError(
            f"{name} keeps data in {location!r}, outside its own folder. "
            "Save it again with its data beside it."
        )
    end = sum(int(v) for key in ("offset", "length") if (v := entries.get(key, "")).isdecimal())
    if not file.is_file() or file.stat().st_size < end:
        raise UsageError(f"{name} keeps data in {file}, which is absent or cut short. Copy it too.")
    return file
