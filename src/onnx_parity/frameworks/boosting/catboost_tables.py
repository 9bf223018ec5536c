"""Reads the counts behind CatBoost's category statistics from its binary format.

Its JSON format keeps only one of the tables that differ in nothing but their target.
"""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from flatbuffers.table import Table

from onnx_parity.core.comparator.leaves import Array

_SLOT = np.dtype([("key", "<i8"), ("row", "<u4")])
_FREE = -1  # the key of an unused slot
_MEAN = np.dtype([("sum", "<f4"), ("count", "<i4")])
_KINDS_OF_MEANS = (2, 3)


@dataclass(frozen=True, eq=False)
class Counts:
    keys: Array
    counts: Array  # a row for each key, and a last one of zeros for any other key
    denominator: int


class _Entry:
    """A table of FlatBuffers. Its fields go by their number in CatBoost's schema."""

    def __init__(self, data: memoryview, pointer: int = 0) -> None:
        self._data = data
        self._table = Table(data, pointer + struct.unpack_from("<I", data, pointer)[0])

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def number(self, field: int, form: str = "<i") -> int:
        offset = self._offset(field)
        return offset and int(struct.unpack_from(form, self._data, self._table.Pos + offset)[0])

    def entry(self, field: int) -> "_Entry":
        return _Entry(self._data, self._table.Pos + self._offset(field))

    def _span(self, field: int, size: int) -> range:
        offset = self._offset(field)
        start, count = (
            (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)
        )
        return range(start, start + size * count, size)

    def entries(self, field: int) -> list["_Entry"]:
        return [_Entry(self._data, pointer) for pointer in self._span(field, 4)]

    def items(self, field: int, size: int = 1) -> memoryview:
        span = self._span(field, size)
        return self._data[span.start : span.stop]


def counts_of(model: Any) -> list[Counts]:
    """Return the table of each statistic of a model, in the order of its JSON format."""
    data = memoryview(model._serialize_model())
    [size] = struct.unpack_from("<I", data, 4)
    statistics = _Entry(data[8:]).entry(1).entries(7)
    tables, at = {}, 8 + size + 4
    for _ in range(struct.unpack_from("<I", data, 8 + size)[0] if statistics else 0):
        table = _Entry(data[at + 4 :])
        tables[_identity(table.entry(0))] = _counts(table)
        at += 4 + struct.unpack_from("<I", data, at)[0]
    return [tables[_identity(own.entry(0).entry(0))] for own in statistics]


def _identity(base: _Entry) -> tuple[Any, ...]:
    """Return its categories, borders, flags, kind and target."""
    parts = (bytes(base.entry(0).items(field, size)) for field, size in enumerate((4, 8, 8)))
    return *parts, base.number(1, "b"), base.number(2)


def _counts(table: _Entry) -> Counts:
    slots = np.frombuffer(table.items(1), _SLOT)
    slots = slots[slots["key"] != _FREE]
    if table.entry(0).number(1, "b") in _KINDS_OF_MEANS:
        means = np.frombuffer(table.items(2), _MEAN)
        counts = np.column_stack([means["sum"], means["count"]])
    else:
        counts = np.frombuffer(table.items(2), "<i4").reshape(-1, max(table.number(4), 1))
    every = np.vstack([counts[slots["row"]], np.zeros(counts.shape[1])])
    return Counts(slots["key"].astype(np.int64), every, table.number(3))
