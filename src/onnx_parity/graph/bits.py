"""Treats int64 values as words of 64 bits, as hash functions do. Sums and products wrap around."""

import numpy as np

from onnx_parity.graph.values import INT, Value

LOW_32 = 2**32 - 1


def signed(number: int) -> int:
    """Return the int64 with the same lowest 64 bits."""
    return (number + 2**63) % 2**64 - 2**63


def xor(x: Value, other: Value | int) -> Value:
    return x.combined("BitwiseXor", other)


def masked(x: Value, other: Value | int) -> Value:
    return x.combined("BitwiseAnd", other)


def _shift(x: Value, by: Value | int, direction: str) -> Value:
    """`BitShift` takes no signed type."""
    count = by.cast(np.uint64) if isinstance(by, Value) else x.constant(by, np.uint64)
    return x.cast(np.uint64).op("BitShift", count, direction=direction).cast(INT)


def shifted_right(x: Value, by: Value | int) -> Value:
    return _shift(x, by, "RIGHT")


def rotated_right(x: Value, by: Value | int) -> Value:
    """`by` lies between 1 and 63."""
    left = _shift(x, 64 - by, "LEFT") if isinstance(by, Value) else x * signed(1 << (64 - by))
    return shifted_right(x, by) + left


def rotated_right_32(x: Value, by: Value | int) -> Value:
    """Rotate the lowest 32 bits, and clear the others."""
    return masked(shifted_right(masked(x, LOW_32) * (2**32 + 1), by), LOW_32)
