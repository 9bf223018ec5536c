"""Finds the columns of a matrix that come from a category or from a sparse matrix."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.values import INT, TEXT, Step, Value

FIXED, OTHER = -1, -2  # in place of a source: the same in all rows, or computed in any other way
DEPTH = 40  # of the nodes that are looked through
# NumPy gives the same bits as an engine for these, on floats and booleans.
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Cast": np.asarray,
    "Div": np.divide,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Sub": np.subtract,
    "Where": np.where,
}


@dataclass(frozen=True)
class Origins:
    """Each array has an entry for each column.

    A column of a category is `on` in the rows where its source equals its key, and else `off`.
    A column of a sparse matrix has its place there as its key. Its `on` is 1 while no node has
    changed it.
    """

    sources: Array  # places in `Sources.values`, or FIXED or OTHER
    keys: Array
    off: Array
    on: Array

    @classmethod
    def alike(cls, source: int, row: Array) -> "Origins":
        return cls(np.full(len(row), source), np.zeros(len(row), INT), row, row)

    def __getitem__(self, columns: Any) -> "Origins":
        return Origins(*(own[columns] for own in vars(self).values()))


class Sources:
    """The codes of categories and the sparse blocks that a matrix `x` is made of."""

    def __init__(self, x: Value) -> None:
        self.values: list[Value] = []
        self._numbers: dict[str, int] = {}
        self._known: dict[str, Origins] = {}
        self.origins = self._of(x, DEPTH)
        self.is_sparse = self._are_sparse(self.origins.sources)
        self.is_category = (self.origins.sources >= 0) & ~self.is_sparse

    def is_plain(self, x: Value) -> bool:
        """Tell whether a value in front of the matrix has no column but `OTHER` ones."""
        return bool((self._of(x, DEPTH).sources == OTHER).all())

    def _are_sparse(self, sources: Array) -> Array:
        sparse = [n for n, own in enumerate(self.values) if own.name in own.graph.entries]
        return np.isin(sources, sparse)

    def _numbered(self, source: Value, keys: Array, dtype: Any) -> Origins:
        if source.name not in self._numbers:
            self._numbers[source.name] = len(self.values)
            self.values.append(source)
        numbers = np.full(len(keys), self._numbers[source.name])
        return Origins(numbers, keys, np.zeros(len(keys), dtype), np.ones(len(keys), dtype))

    def _of(self, x: Value, depth: int) -> Origins:
        if x.name not in self._known:
            found = self._read(x, x.step, depth - 1) if x.step and depth else None
            self._known[x.name] = found or Origins.alike(OTHER, np.zeros(x.width, x.dtype))
        return self._known[x.name]

    def _read(self, x: Value, step: Step, depth: int) -> Origins | None:
        if x.name in x.graph.entries:
            return self._numbered(x, np.arange(x.width), x.dtype)
        if x.dtype == TEXT:
            return None
        first, last = step.operands[0], step.operands[-1]
        if step.joins_columns:
            parts = [vars(self._of(own, depth)).values() for own in step.operands]
            return Origins(*map(np.concatenate, zip(*parts, strict=True)))
        if (indices := step.chosen_columns) is not None:
            return self._of(first, depth)[indices]
        if step.operator == "Expand" and (row := constant_row(first, x.width)) is not None:
            return Origins.alike(FIXED, row)
        if step.operator == "Equal" and first.width == 1 and _are_codes(first, depth):
            keys = constant_row(last, x.width)
            return None if keys is None else self._numbered(first, keys, bool)
        if step.operator not in ELEMENTWISE:
            return None
        return self._combined(x, step, [self._spread(own, x.width, depth) for own in step.operands])

    def _spread(self, x: Value, width: int, depth: int) -> Origins:
        if (row := constant_row(x, width)) is not None:
            return Origins.alike(FIXED, row)
        if x.width in (1, width):
            return self._of(x, depth)[np.arange(width) % x.width]
        return Origins.alike(OTHER, np.zeros(width, x.dtype))

    def _combined(self, x: Value, step: Step, parts: Sequence[Origins]) -> Origins | None:
        """A column keeps its source if all operands that vary have that source and key."""
        source = functools.reduce(np.maximum, (own.sources for own in parts))
        if source.max(initial=OTHER) == OTHER or any(own.dtype == TEXT for own in step.operands):
            return None
        keys = np.select([own.sources == source for own in parts], [own.keys for own in parts])
        is_sparse, fits = self._are_sparse(source), np.ones(x.width, bool)
        for own in parts:
            is_same = (own.sources == source) & (own.keys == keys)
            fits &= is_same | (own.sources == FIXED) | (is_sparse & self._are_sparse(own.sources))
        if x.dtype.kind in "iu" and step.operands[-1].dtype.kind != "b":  # engines differ in those
            fits &= is_sparse
        with np.errstate(all="ignore"):
            off = ELEMENTWISE[step.operator](*(own.off for own in parts)).astype(x.dtype)
            on = ELEMENTWISE[step.operator](*(own.on for own in parts)).astype(x.dtype)
        if step.operator != "Cast" or x.dtype.kind != "f" or step.operands[0].dtype.kind != "f":
            on[is_sparse] = 0
        return Origins(np.where(fits, source, OTHER), keys, off, on)


def constant_row(x: Value, width: int) -> Array | None:
    """Return a constant that has one row or one element, with `width` columns."""
    array = x.array
    if array is None or array.shape not in ((), (1,), (1, 1), (width,), (1, width)):
        return None
    return np.broadcast_to(array.ravel(), width)


def _are_codes(x: Value, depth: int) -> bool:
    """Tell whether these are integers that an encoder gives, and so have a row for each sample."""
    if x.dtype != INT or x.step is None or x.graph.is_fixed(x.name) or not depth:
        return False
    if x.step.operator in ("Gather", "Where") and not x.step.attributes:
        return any(_are_codes(own, depth // 2) for own in x.step.operands[1:])
    return x.step.operator == "ai.onnx.ml.LabelEncoder"
