"""The first version of CityHash64, by which CatBoost knows a category."""

import functools
from collections.abc import Callable

from onnx_parity.convert.text.utf8 import Bytes
from onnx_parity.graph.bits import LOW_32, masked, rotated_right, shifted_right, signed, xor
from onnx_parity.graph.loops import changed_where, looped
from onnx_parity.graph.values import Value

_K0, _K1 = signed(0xC3A5C85C97CB3127), signed(0xB492B66FBE98F273)
_K2, _K3 = signed(0x9AE16A3B2F90404F), signed(0xC949D7C7509E6557)
_JOINING = signed(0x9DDFEA08EB382D69)
_BLOCK = 64


def city_hashes(texts: Bytes) -> Value:
    """Each range of lengths has a formula of its own."""
    formulas = [_tiny, _short, _two_words, _four_words, _eight_words, _blocks]
    ranges = (texts.lengths.reshaped(-1, 1) > [0, 3, 8, 16, 32, _BLOCK]).cast(texts.lengths.dtype)
    numbers, found = ranges.reduced().reshaped(-1), texts.lengths * 0 + _K2
    for number, formula in enumerate(formulas, 1):
        found = changed_where(found, numbers.equals(number), functools.partial(_on, texts, formula))
    return found


def _on(texts: Bytes, formula: Callable[[Bytes], Value], rows: Value) -> Value:
    return formula(texts.of(rows))


def _folded(x: Value) -> Value:
    return xor(x, shifted_right(x, 47))


def _joined(low: Value, high: Value) -> Value:
    return _folded(xor(high, _folded(xor(low, high) * _JOINING)) * _JOINING) * _JOINING


def _tiny(texts: Bytes) -> Value:
    first, middle, last = (masked(texts.at(n), 255) for n in (0, texts.lengths / 2, -1))
    return _folded(xor((first + middle * 256) * _K2, (texts.lengths + last * 4) * _K3)) * _K2


def _short(texts: Bytes) -> Value:
    return _joined(texts.lengths + masked(texts.at(0), LOW_32) * 8, masked(texts.at(-4), LOW_32))


def _two_words(texts: Bytes) -> Value:
    last = texts.at(-8)
    return xor(_joined(texts.at(0), rotated_right(last + texts.lengths, texts.lengths)), last)


def _four_words(texts: Bytes) -> Value:
    first, second, last = texts.at(0) * _K1, texts.at(8), texts.at(-8) * _K2
    return _joined(
        rotated_right(first - second, 43) + rotated_right(last, 30) + texts.at(-16) * _K0,
        first + rotated_right(xor(second, _K3), 20) - last + texts.lengths,
    )


def _eight_words(texts: Bytes) -> Value:
    def half(start: Value, offset: int) -> tuple[Value, Value]:
        further, end = start + texts.at(offset), texts.at(offset + 16)
        total = further + texts.at(offset + 8)
        turned = rotated_right(start + end, 52) + rotated_right(start, 37)
        return total + end, turned + rotated_right(further, 7) + rotated_right(total, 31)

    front = half(texts.at(0) + (texts.lengths + texts.at(-16)) * _K0, 8)
    back = half(texts.at(16) + texts.at(-32), -24)
    mixed = _folded((front[0] + back[1]) * _K2 + (back[0] + front[1]) * _K0)
    return _folded(mixed * _K0 + front[1]) * _K2


def _seeded(texts: Bytes, offset: Value, one: Value, other: Value) -> tuple[Value, Value]:
    """Mix 32 bytes into two seeds."""
    start, end = one + texts.at(offset), texts.at(offset + 24)
    total = start + texts.at(offset + 8) + texts.at(offset + 16)
    return total + end, rotated_right(other + start + end, 21) + rotated_right(total, 44) + start


def _blocks(texts: Bytes) -> Value:
    lengths, seed = texts.lengths, xor(texts.at(-16), _K1)
    blocks = (lengths - 1) / _BLOCK

    def mixed(turn: Value, old: list[Value]) -> tuple[None, list[Value]]:
        x, y, z, v0, v1, w0, w1 = old
        is_done = blocks <= turn
        at = (turn * _BLOCK).replaced(is_done, 0)
        x = xor(rotated_right(x + y + v0 + texts.at(at + 16), 37) * _K1, w1)
        y = xor(rotated_right(y + v1 + texts.at(at + 48), 42) * _K1, v0)
        z = rotated_right(xor(z, w0), 33)
        new = [z, y, x, *_seeded(texts, at, v1 * _K1, x + w0), *_seeded(texts, at + 32, z + w1, y)]
        return None, [own.replaced(is_done, kept) for own, kept in zip(new, old, strict=True)]

    v = _seeded(texts, lengths - 64, lengths, seed)
    w = _seeded(texts, lengths - 32, lengths * _K1, lengths.constant(_K0))
    z = xor(texts.at(-56), _K0) + _folded(v[1]) * _K1
    start = [rotated_right(z + texts.at(0), 39) * _K1, rotated_right(seed, 33) * _K1, z, *v, *w]
    x, y, z, v0, v1, w0, w1 = looped(blocks.op("ReduceMax", keepdims=0), start, mixed)
    return _joined(_joined(v0, w0) + _folded(y) * _K1 + z, _joined(v1, w1) + x)
