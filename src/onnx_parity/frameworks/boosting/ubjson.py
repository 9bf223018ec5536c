"""Reads Universal Binary JSON, as far as XGBoost writes it."""

from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): np.dtype(f">{code}")
    for marker, code in zip("iUIlLdD", ("i1", "u1", "i2", "i4", "i8", "f4", "f8"), strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(data: bytes) -> Any:
    """Typed arrays become NumPy arrays. Raises a ValueError if the data is damaged."""
    reader = _Reader(data)
    return reader.value(reader.take(1))


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._place = data, 0

    def take(self, count: int) -> bytes:
        start, self._place = self._place, self._place + count
        if count < 0 or self._place > len(self._data):
            raise ValueError("its end is missing")
        return self._data[start : self._place]

    def _skips(self, marker: bytes) -> bool:
        if is_next := self._data.startswith(marker, self._place):
            self._place += 1
        return is_next

    def _type(self, marker: bytes) -> "np.dtype[Any]":
        if marker not in _NUMBERS:
            raise ValueError(f"it has the unknown marker {marker!r}")
        return _NUMBERS[marker]

    def _count(self) -> int:
        return int.from_bytes(self.take(self._type(self.take(1)).itemsize), signed=True)

    def _text(self) -> str:
        return self.take(self._count()).decode(errors="replace")

    def value(self, marker: bytes) -> Any:
        if marker == b"{":
            fields = {}
            while not self._skips(b"}"):
                key = self._text()
                fields[key] = self.value(self.take(1))
            return fields
        if marker == b"[":
            return self._array()
        if marker == b"S":
            return self._text()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        dtype = self._type(marker)
        return np.frombuffer(self.take(dtype.itemsize), dtype).item()

    def _array(self) -> Any:
        if self._skips(b"$"):
            dtype = self._type(self.take(2)[:1])  # a count always follows the type
            return np.frombuffer(self.take(self._count() * dtype.itemsize), dtype)
        if self._skips(b"#"):
            return [self.value(self.take(1)) for _ in range(self._count())]
        items = []
        while not self._skips(b"]"):
            items.append(self.value(self.take(1)))
        return items
