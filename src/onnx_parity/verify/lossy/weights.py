"""Reads the real values of weights that are stored in few bits, and the size of their steps."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.comparator.tolerance import relative_bound

HALF_BOUND = relative_bound(np.zeros(0, np.float16))


@dataclass(frozen=True)
class Stored:
    """A rounded tensor in float32. The other fields broadcast to `values`."""

    values: Array
    step: Array  # the gap between neighbouring values that it could hold
    low: Array | float = -np.inf  # the range that it could hold
    high: Array | float = np.inf

    def rearranged(self, change: Callable[[Array], Array]) -> "Stored":
        parts = (self.values, self.step, self.low, self.high)
        return Stored(*(change(np.broadcast_to(part, self.values.shape)) for part in parts))


@dataclass(eq=False)
class Weight:
    """A rounded constant. The float graph takes it as the input `id`, so it can be swapped."""

    id: str
    name: str
    node: int  # the first that reads it
    bits: int
    is_float: bool
    read: Callable[[], Stored]
    # The graph takes `values / scale + zero`, where its own nodes apply the scale later.
    scale: Array | None = None
    zero: Array | float = 0.0
    original: Array | None = field(default=None, repr=False)  # as the graph takes it

    def fed(self, values: Array) -> Array:
        scaled = values if self.scale is None else values / self.scale + self.zero
        return np.asarray(scaled, np.float32, order="C")

    @property
    def is_half(self) -> bool:
        """Whether it is in float16, whose steps are too fine to hide much."""
        return self.is_float and self.bits > 8

    def real(self, fed: Array) -> Array:
        return fed if self.scale is None else np.asarray((fed - self.zero) * self.scale)

    def nearest(self) -> Array:
        """Return what plain rounding would have made of the original, as the graph takes it."""
        assert self.original is not None
        stored = self.read()
        step = np.where(stored.step > 0, stored.step, np.float32(1))
        off = np.round((self.real(self.original) - stored.values) / step) * step
        return self.fed(np.clip(stored.values + off, stored.low, stored.high))

    @functools.cached_property
    def rounded(self) -> Array:
        return self.fed(self.read().values)


def of_floats(stored: Array, scale: Array | float = 1.0) -> Stored:
    """Read float16, bfloat16, or a narrower float type with its scale."""
    limits: Any = ml_dtypes.finfo(stored.dtype)
    values = stored.astype(np.float32)
    step = np.fmax(np.abs(values) * float(limits.eps), float(limits.smallest_subnormal))
    most = float(limits.max) * np.abs(scale)
    return Stored(np.asarray(values * scale), np.asarray(step * np.abs(scale)), -most, most)


def of_integers(stored: Array, scale: Array, zero: Array, bits: int | None = None) -> Stored:
    """`bits` is the width of unsigned values that were packed into a wider type."""
    limits: Any = ml_dtypes.iinfo(stored.dtype)
    ends = (0, 2**bits - 1) if bits else (limits.min, limits.max)
    zero = zero.astype(np.float32)
    first, last = ((np.float32(end) - zero) * scale for end in ends)
    values = np.asarray((stored.astype(np.float32) - zero) * scale)
    return Stored(values, np.abs(scale), np.fmin(first, last), np.fmax(first, last))


def spread(parameter: Array, shape: tuple[int, ...], axis: int, block: int = 0) -> Array:
    """Shape a scale or a zero point so that it broadcasts: per tensor, per channel or per block."""
    if parameter.size == 1:
        return parameter.reshape(())
    if block:
        return np.take(parameter, np.arange(shape[axis]) // block, axis=axis)
    if parameter.ndim > 1:
        return parameter
    return parameter.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))


def unpacked(packed: Array, bits: int) -> Array:
    """Split each byte of the last axis into its values, the low bits first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return np.asarray((packed[..., None] >> shifts) & (2**bits - 1)).reshape(*packed.shape[:-1], -1)


def of_blocks(
    packed: Array, scales: Array, zeros: Array | None, bits: int, block: int, shape: tuple[int, int]
) -> Stored:
    """Read a matrix of `shape` whose rows are packed in blocks, each with its scale."""
    rows, columns = shape
    scales = scales.astype(np.float32).reshape(rows, -1)
    if zeros is None:
        zeros = np.asarray(2 ** (bits - 1))
    elif zeros.dtype == np.uint8:
        zeros = unpacked(zeros.reshape(rows, -1), bits)
    else:
        zeros = zeros.reshape(rows, -1)
    stored = unpacked(packed.reshape(rows, -1), bits)[:, :columns]
    return of_integers(
        stored, spread(scales, shape, 1, block), spread(zeros, shape, 1, block), bits
    )
