"""Files that hold whole tensors: .npy, .npz and ONNX's test-data folders. None is unpickled."""

import re
import zipfile
from pathlib import Path, PurePosixPath

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers.data_parts import LARGEST_UNPACKED


def read_tensors(path: Path) -> list[dict[str, Array]]:
    """Return each set of tensors by name. An unnamed tensor is named by its position."""
    if path.is_dir():
        sets = sorted(path.glob("test_data_set_*"), key=_number) or [path]
        return [_test_data(folder) for folder in sets]
    try:
        if not zipfile.is_zipfile(path):
            return [{"0": np.load(path, mmap_mode="r", allow_pickle=False)}]
        _check_archive(path)
        with np.load(path, allow_pickle=False) as archive:
            return [{name: np.asarray(archive[name]) for name in archive.files}]
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        if "object" in str(error).lower():
            raise UsageError(
                "it holds Python objects, which only a pickle can load. Save strings with "
                "astype(str), or use CSV or Parquet."
            ) from error
        raise UsageError("it is cut short, or is not a NumPy file. Save it again.") from error


def _number(path: Path) -> int:
    return int(re.sub(r"\D", "", path.name) or 0)


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    for member in members:
        name = PurePosixPath(member.filename.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts:
            raise UsageError(f"its member {member.filename!r} points outside it. Save it again.")
    if sum(member.file_size for member in members) > LARGEST_UNPACKED:  # it cannot be mapped
        raise UsageError(
            f"it unpacks to more than the limit of {LARGEST_UNPACKED >> 30} GiB. "
            "Use .npy or Parquet, which are read in parts."
        )


def _test_data(folder: Path) -> dict[str, Array]:
    tensors = {}
    for position, file in enumerate(sorted(folder.glob("input_*.pb"), key=_number)):
        try:
            proto = onnx.load_tensor(file)
            if proto.external_data:
                raise ValueError
            tensors[proto.name or str(position)] = onnx.numpy_helper.to_array(proto)
        except Exception as error:
            raise UsageError(f"{file.name} is not an ONNX tensor with its own data.") from error
    if not tensors:
        raise UsageError("it has no input_0.pb, and no test_data_set_0 folder that has one.")
    return tensors
