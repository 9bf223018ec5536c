"""What probes are made from: a sample of the rows, and the structure of the model."""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.inputs.columns import Columns, is_numeric, stacked, take
from onnx_parity.inputs.structure import Structure, View

MOST_ROWS = 400  # of any one probe but those at splits


class ProbeContext:
    def __init__(
        self, structure: Structure, build: Callable[[Columns], Any], columns: Columns, seed: int
    ) -> None:
        """`columns` has the types of the ONNX inputs. `build` makes the rows that views take."""
        self.structure = structure
        self.build = build
        self.columns = columns
        self.rows = len(columns[0])
        self._seed = seed

    def rng(self, purpose: str) -> np.random.Generator:
        """Each probe has a stream of its own, so that leaving one out changes no other."""
        return np.random.default_rng([self._seed, zlib.crc32(purpose.encode())])

    @functools.cached_property
    def open_to_nan(self) -> list[int]:
        """The columns in which the model accepts a NaN."""
        floats = self.indices("f")
        return floats if self._takes_nan(floats) else [n for n in floats if self._takes_nan([n])]

    def _takes_nan(self, indices: list[int]) -> bool:
        row = take(self.columns, [0])
        for index in indices:
            row[index][0] = np.nan
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            self.structure.predict(self.build(row))
            return True
        return False

    def indices(self, kinds: str) -> list[int]:
        return [n for n, column in enumerate(self.columns) if column.dtype.kind in kinds]

    def seen_by(self, view: View, columns: Columns | None = None) -> Array | None:
        """Return a part's input for these rows, on two axes, or None if a step refuses them."""
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            seen = as_array(view(self.build(self.columns if columns is None else columns)))
            return seen.reshape(len(seen), -1)
        return None

    def source_of(self, seen: Array) -> int | None:
        """Return the column that reaches a part as `seen`, unchanged but for filled-in gaps."""
        for index, column in enumerate(self.columns):
            present = column == column  # NaN is not
            if present.any() and bool(np.all(column[present] == seen[present])):
                return index
        return None

    def with_values(
        self, rng: np.random.Generator, changes: Sequence[dict[int, Any]]
    ) -> Columns | None:
        """Return a row per change: one of the sample's, with the named columns overwritten."""
        if not changes:
            return None
        changes = [changes[n] for n in sampled(rng, len(changes), MOST_ROWS)]
        columns = take(self.columns, rng.integers(self.rows, size=len(changes)))
        for row, change in enumerate(changes):
            for index, value in change.items():
                columns[index][row] = _clipped(value, columns[index])
        return columns


def sampled(rng: np.random.Generator, count: int, most: int) -> Array:
    return np.sort(rng.permutation(count)[:most])


def joined(blocks: Iterable[Columns | None]) -> Columns | None:
    present = [block for block in blocks if block is not None]
    return stacked(present) if present else None


def _clipped(value: Any, column: Array) -> Any:
    if not is_numeric(column) or column.dtype.kind == "b" or value != value:
        return value
    limits: Any = np.finfo(column.dtype) if column.dtype.kind == "f" else np.iinfo(column.dtype)
    number = float if column.dtype.kind == "f" else int
    return min(max(value, number(limits.min)), number(limits.max))
