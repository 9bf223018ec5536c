"""Fetches a user's rows, which may be many objects under one prefix in S3."""

import fnmatch
import re
from pathlib import Path

from onnx_parity.core.errors import UsageError, redact
from onnx_parity.core.files import safe_name
from onnx_parity.inputs.locations import fetch
from onnx_parity.inputs.readers.data_parts import is_a_part, is_glob


def fetch_rows(location: str, folder: str, scratch: Path) -> Path:
    """As `fetch`. An `s3://` address may also be a prefix or a glob, whose objects are parts."""
    if "://" in location and not location.startswith("s3://"):
        raise UsageError(
            f"{redact(location)} is not fetched. Give a path, an s3:// address or a runs:/ URI."
        )
    if not location.startswith("s3://"):
        return fetch(location, folder, scratch)
    from onnx_parity.core.storage.s3 import Bucket

    name, _, key = location.removeprefix("s3://").partition("/")
    bucket, start = Bucket(f"s3://{name}"), re.split(r"[*?[]", key)[0]
    # One object needs no right to list. Some servers answer for a folder with an empty one.
    if (last := key.rpartition("/")[2]) and (
        file := bucket.download(key, scratch / _as_path(last))
    ):
        if file.stat().st_size:
            return file
        file.unlink()
    inside = f"{key.rstrip('/')}/".lstrip("/")
    root = start[: start.rfind("/") + 1] if is_glob(key) else inside
    patterns = (key, key.replace("**/", ""), f"{inside}*") if is_glob(key) else (f"{inside}*",)
    keys = bucket.keys_from(start)
    keys = [own for own in keys if any(fnmatch.fnmatchcase(own, glob) for glob in patterns)]
    if not (parts := [own for own in keys if is_a_part(own.removeprefix(root))]):
        raise UsageError(f"{location} does not exist, or holds no file with rows.")
    for part in parts:
        bucket.download(part, scratch / _as_path(part.removeprefix(root)))
    return scratch


def _as_path(key: str) -> Path:
    return Path(*(safe_name(word) if word in ("", ".", "..") else word for word in key.split("/")))
