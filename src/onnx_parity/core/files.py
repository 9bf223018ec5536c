"""File names and writes that are safe, whatever a user's text holds and whenever a run ends."""

import os
import re
import uuid
import zlib
from pathlib import Path

Source = bytes | Path  # of a model: a path, when tensors are in files beside it


def safe_name(name: str) -> str:
    """Return one path component. A name that had to change gets a checksum, to stay its own."""
    safe = re.sub(r"[^\w=+.-]+|^[.-]+", "_", name)[:80]
    return safe if safe == name != "" else f"{safe}-{zlib.crc32(name.encode(errors='replace')):08x}"


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
