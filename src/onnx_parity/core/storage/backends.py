"""Storage backends. A write is atomic: a reader sees the whole object or none of it."""

import shutil
from pathlib import Path
from typing import Protocol

from onnx_parity.core.errors import StoreError, UsageError, redact
from onnx_parity.core.files import write_atomically


class Backend(Protocol):
    def url(self, key: str) -> str: ...

    def read(self, key: str) -> bytes | None:
        """Return the object, or None if there is none."""

    def write(self, key: str, data: bytes) -> None: ...

    def children(self, folder: str) -> list[str]:
        """Return the names directly under `folder`, sorted."""

    def remove(self, *keys: str) -> None: ...

    def remove_folder(self, folder: str) -> None: ...


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def url(self, key: str) -> str:
        return str(self._root / key)

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._error("read", key, error) from error

    def write(self, key: str, data: bytes) -> None:
        try:
            (self._root / key).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._root / key, data)
        except OSError as error:
            raise self._error("write", key, error) from error

    def children(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self._root / folder).glob("[!.]*"))

    def remove(self, *keys: str) -> None:
        for key in keys:
            try:
                (self._root / key).unlink(missing_ok=True)
            except OSError as error:
                raise self._error("remove", key, error) from error

    def remove_folder(self, folder: str) -> None:
        try:
            shutil.rmtree(self._root / folder)
        except OSError as error:
            raise self._error("remove", folder, error) from error

    def _error(self, verb: str, key: str, error: OSError) -> StoreError:
        return StoreError(
            f"Cannot {verb} {self.url(key)}: {error.strerror}. Check the folder's permissions and "
            "free space, or set ONNX_PARITY_STORE to another place."
        )


def open_backend(location: str) -> Backend:
    if location.startswith("s3://"):
        from onnx_parity.core.storage.s3 import Bucket

        return Bucket(location)
    root = Path(location).expanduser().absolute()
    if "://" in location or root.is_file():
        raise UsageError(
            f"ONNX_PARITY_STORE must be a folder or s3://bucket/prefix, not {redact(location)!r}."
        )
    return Folder(root)


def check_format(found: object, supported: int, what: str) -> None:
    if not isinstance(found, int) or found > supported:
        raise UsageError(f"{what} has format {found}, from a newer release. Upgrade onnx-parity.")
