"""Gives the bytes of texts, for which ONNX has no operator.

onnxruntime's `MurmurHash3` loses nothing of up to four bytes. So it is run on each character, and
then undone.
"""

from dataclasses import dataclass

import numpy as np

from onnx_parity.convert.text.streams import appended, chosen, classes_of, cut, shifted, taken
from onnx_parity.graph.bits import LOW_32, masked, rotated_right_32, shifted_right, xor
from onnx_parity.graph.values import INT, Value

# The code points that take one, two, three and four bytes.
_BY_LENGTH = [((0, 0x80),), ((0x80, 0x800),), ((0x800, 0x10000),), ((0x10000, 0x110000),)]


@dataclass(frozen=True)
class Bytes:
    """The bytes of all texts lie in one flat tensor."""

    words: Value  # the eight bytes from each place on, with the first as the lowest
    starts: Value  # of each text
    lengths: Value

    def of(self, rows: Value) -> "Bytes":
        return Bytes(self.words, taken(self.starts, rows), taken(self.lengths, rows))

    def at(self, offset: Value | int) -> Value:
        """Return eight bytes of each text. A negative number counts from its end."""
        is_from_end = isinstance(offset, int) and offset < 0
        first = self.starts + self.lengths if is_from_end else self.starts
        return taken(self.words, first + offset)


def murmur_hashes(texts: Value, dtype: type[np.integer]) -> Value:
    """Return the 32-bit MurmurHash3 of each text with the seed 0, as int64."""
    positive = int(dtype is np.uint32)
    return texts.op("com.microsoft.MurmurHash3", dtype=dtype, positive=positive, seed=0).cast(INT)


def bytes_of(texts: Value) -> Bytes:
    """The texts have one axis."""
    stream = cut(texts)
    counts = classes_of(stream.pieces, _BY_LENGTH)
    packed = _unhashed(murmur_hashes(stream.pieces, np.uint32), counts).reshaped(-1, 1)
    is_there = counts.reshaped(-1, 1) > np.arange(4)
    every = masked(packed / 256 ** np.arange(4), 255)
    words = appended(chosen(every.reshaped(-1), is_there.reshaped(-1)), 0)
    for width in (1, 2, 4):
        words = words + shifted(words, 0, by=-width) * 256**width
    lengths = stream.totals(counts)
    return Bytes(words, lengths.op("CumSum", lengths.constant(0), exclusive=1), lengths)


def _unhashed(hashes: Value, lengths: Value) -> Value:
    def divided(x: Value, factor: int) -> Value:
        return masked(x * pow(factor, -1, 2**32), LOW_32)

    x = divided(xor(hashes, shifted_right(hashes, 16)), 0xC2B2AE35)
    x = divided(xor(xor(x, shifted_right(x, 13)), shifted_right(x, 26)), 0x85EBCA6B)
    x = xor(xor(x, shifted_right(x, 16)), lengths)
    # Four bytes are a whole block, which is mixed once more.
    x = x.replaced(lengths.equals(4), rotated_right_32(divided(x - 0xE6546B64, 5), 13))
    return divided(rotated_right_32(divided(x, 0x1B873593), 15), 0xCC9E2D51)
