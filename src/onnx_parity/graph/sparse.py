"""A sparse matrix in a graph: the row, the column and the value of each entry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.values import BOOL, DOUBLE, INT, Value, joined


@dataclass(frozen=True, eq=False)
class Entries:
    """The first three have one axis. No two entries have the same row and column."""

    rows: Value
    columns: Value
    values: Value
    count: Value  # of the matrix's rows, in the shape [1]
    width: int
    is_hashed: bool = False  # then an entry may be zero, and the dense form may be too wide

    @classmethod
    def of(cls, dense: Value) -> "Entries":
        flat = dense.reshaped(-1)
        places = flat.cast(BOOL).op("NonZero", dtype=INT).reshaped(-1)
        count = dense.op("Shape", dtype=INT, width=1, end=1)
        return cls.at(places, flat.op("Gather", places), count, dense.width)

    @classmethod
    def side_by_side(cls, parts: Sequence["Entries"], dtype: Any) -> "Entries":
        starts = np.cumsum([0, *(own.width for own in parts)])
        columns = [own.columns + start for own, start in zip(parts, starts, strict=False)]
        rows, values = [own.rows for own in parts], [own.values for own in parts]
        flat = joined(rows, axis=0), joined(columns, axis=0), joined(values, dtype, axis=0)
        return cls(*flat, parts[0].count, int(starts[-1]), any(own.is_hashed for own in parts))

    @classmethod
    def at(cls, places: Value, values: Value, count: Value, width: int) -> "Entries":
        """The places count the cells row by row."""
        return cls(places / width, places.combined("Mod", width), values, count, width)

    def summed(self) -> "Entries":
        """Add up the entries that share a place. A sum of zero stays an entry, as in SciPy."""

        def rest(own: Value) -> Value:
            return own.op("Slice", own.constant([1], INT), own.constant([2**62], INT))

        places = self.rows * self.width + self.columns
        places = joined([places.constant([-1]), places], axis=0)  # `Unique` takes no empty tensor
        names = places.graph.node("Unique", [places.name], {"sorted": 1}, outputs=3)
        distinct, _, numbers = (rest(replace(places, name=name)) for name in names)
        sums = _added(self.values, numbers - 1, distinct.op("Shape"))
        return self.at(distinct, sums, self.count, self.width)

    def selected(self, indices: Sequence[int] | Array) -> "Entries":
        """Keep some columns, each once."""
        moved = np.full(self.width, -1)
        moved[indices] = np.arange(len(indices))
        new = self.of_columns(moved, INT)
        rows, columns, values = (
            own.op("Compress", new >= 0) for own in (self.rows, new, self.values)
        )
        return replace(self, rows=rows, columns=columns, values=values, width=len(indices))

    def with_values(self, values: Value) -> "Entries":
        return replace(self, values=values)

    def dense(self) -> Value:
        places = self.rows * self.width + self.columns
        return _added(self.values, places, self.count * self.width).reshaped(-1, self.width)

    def as_block(self) -> Value:
        """Return the dense form, from which later steps can get back to this one."""
        block = self.dense()
        block.graph.entries[block.name] = self
        return block

    def row_sums(self, amounts: Value) -> Value:
        """Add up by row. The amounts have a row for each entry."""
        places = self.rows.reshaped(-1, 1).op("Expand", amounts.op("Shape", dtype=INT))
        shape = joined([self.count, self.count.constant([amounts.width])], axis=0)
        return replace(_added(amounts, places, shape), width=amounts.width)

    def of_columns(self, table: Array, dtype: Any = None) -> Value:
        """Return each entry's row of a table. After hashing most rows are alike, and kept once."""
        distinct, places, counts = np.unique(table, False, True, True, axis=0)
        rare = np.flatnonzero(places.ravel() != counts.argmax())
        dtype = self.values.dtype if dtype is None else dtype
        if not 0 < len(rare) < len(table) / 2:
            return self.columns.look_up(table, dtype)
        return self.columns.op(
            "ai.onnx.ml.LabelEncoder",
            keys_int64s=rare,
            values_int64s=places.ravel()[rare],
            default_int64=int(counts.argmax()),
        ).look_up(distinct, dtype)

    def times(self, weights: Array) -> Value:
        return self.row_sums(self.of_columns(weights) * self.values.reshaped(-1, 1))

    def normalized(self, norm: str) -> "Entries":
        """Divide each row by its `l1`, `l2` or `max` norm, unless that is zero."""
        amounts = (self.values * self.values if norm == "l2" else abs(self.values)).cast(DOUBLE)
        sizes = _added(amounts, self.rows, self.count, "max" if norm == "max" else "add")
        sizes = sizes.op("Sqrt") if norm == "l2" else sizes
        sizes = sizes + sizes.cast(BOOL).op("Not").cast(sizes.dtype)
        found = self.values / sizes.op("Gather", self.rows)
        return self.with_values(found.cast(self.values.dtype))


def _added(values: Value, places: Value, shape: Value, reduction: str = "add") -> Value:
    zeros = values.constant(0).op("Expand", shape)
    return zeros.op("ScatterElements", places, values, reduction=reduction, width=1)
