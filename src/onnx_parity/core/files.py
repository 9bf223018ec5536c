"""Safe file names for arbitrary text, and atomic writes."""

import os
import re
import uuid
import zlib
from pathlib import Path

Source = bytes | Path  # a model's bytes, or its path if it has external data


def safe_name(name: str) -> str:
    """Return `name` as one safe path component, with a checksum for uniqueness if it changed."""
    safe = re.sub(r"[^\w=+.-]+|^[.-]+", "_", name)[:80]
    return safe if safe == name != "" else f"{safe}-{zlib.crc32(name.encode(errors='replace')):08x}"


def is_writable(path: Path) -> bool:
    """Tell whether a file can be written there, once the folders that are missing are made."""
    nearest = next(parent for parent in (path, *path.absolute().parents) if parent.exists())
    is_under_a_file = nearest != path and nearest.is_file()
    return not path.is_dir() and not is_under_a_file and os.access(nearest, os.W_OK)


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
