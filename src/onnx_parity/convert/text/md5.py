"""MD5, by which the `HashingEncoder` of category_encoders chooses a column."""

import numpy as np

from onnx_parity.convert.text.utf8 import Bytes
from onnx_parity.graph.bits import LOW_32, masked, rotated_right_32, xor
from onnx_parity.graph.loops import looped
from onnx_parity.graph.values import Value, joined

_START = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476)
_STEPS = np.arange(64)
_SINES = (np.abs(np.sin(_STEPS + 1.0)) * 2**32).astype(np.int64)
_TURNS = np.tile([[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]], 4).ravel()
_WORDS = (np.repeat([1, 5, 3, 7], 16) * _STEPS + np.repeat([0, 1, 5, 0], 16)) % 16
_MASKS, _END_MARKS = 256 ** np.arange(5) - 1, 128 * 256 ** np.arange(4)  # by the bytes in a word


def md5_remainders(texts: Bytes, divisor: int) -> Value:
    """Return each digest, read as one number with its first byte highest, modulo `divisor`."""
    lengths = texts.lengths
    last = (lengths + 8) / 64  # the block that ends with the length

    def word_at(block: Value, number: Value) -> Value:
        left = lengths - (offset := block * 64 + number * 4)
        kept = (left + 1).op("Clip", left.constant(0), left.constant(5))
        word = masked(texts.at(offset.combined("Min", lengths)), kept.look_up([0, *_MASKS]))
        is_length = block.equals(last).op("And", number.equals(14))
        return (word + kept.look_up([0, *_END_MARKS, 0])).replaced(is_length, lengths * 8)

    def with_block(block: Value, before: list[Value]) -> tuple[None, list[Value]]:
        def step(turn: Value, states: list[Value]) -> tuple[None, list[Value]]:
            a, b, c, d = states
            choices = [xor(d, masked(b, xor(c, d))), xor(c, masked(d, xor(b, c)))]
            choices += [xor(xor(b, c), d), xor(c, b.op("BitwiseOr", xor(d, LOW_32)))]
            mixed = joined([own.reshaped(1, -1) for own in choices], axis=0).op("Gather", turn / 16)
            total = a + mixed + turn.look_up(_SINES) + word_at(block, turn.look_up(_WORDS))
            return None, [
                d,
                masked(b + rotated_right_32(total, turn.look_up(32 - _TURNS)), LOW_32),
                b,
                c,
            ]

        pairs = zip(before, looped(len(_STEPS), before, step), strict=True)
        return None, [old.replaced(block <= last, masked(old + new, LOW_32)) for old, new in pairs]

    start = [lengths * 0 + own for own in _START]
    words = looped(last.op("ReduceMax", keepdims=0) + 1, start, with_block)
    every = joined([masked(own.reshaped(-1, 1) / 256 ** np.arange(4), 255) for own in words])
    weights = [[pow(256, 15 - place, divisor)] for place in range(16)]
    return (every @ weights).combined("Mod", divisor).reshaped(-1)
