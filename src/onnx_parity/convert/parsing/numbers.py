"""Reads numbers from a flat tensor of texts, as `float`, `int` and `pd.to_numeric` do.

onnxruntime's `Cast` rounds correctly. But it reads "12abc" as 12, and ends the run on an empty text
or on a number that is too large or too small for a normal float64. So it gets only checked texts.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

from onnx_parity.convert.parsing.pieces import (
    SPACE,
    WIDE_SPACE,
    any_case,
    both,
    column,
    either,
    only,
    pieces,
    unless,
)
from onnx_parity.convert.text.strings import concatenated, matches
from onnx_parity.graph.values import DOUBLE, INT, TEXT, Value

_SHORT = "(?s:.{0,300})"  # so that digits without an exponent stay within float64
_INFINITY = f"[+-]?{any_case('inf')}(?:{any_case('inity')})?"
_EXACT_INTEGERS = 2.0**53
_SHIFT = 200  # powers of ten, by which an extreme number is moved to where `Cast` can read it
_OVERFLOW = float(Fraction(2**1024 - 2**970, 10**_SHIFT))
_STEPS_PER_UNIT = float(Fraction(2**1074, 10**_SHIFT))  # a step is the smallest float64
_DIGITS_READ = 17  # by pandas before 3.1, leading zeros included


@dataclass(frozen=True)
class Parsed:
    """Where `beyond` is true, the other two mean nothing."""

    value: Value  # NaN or NaT where the text is not valid
    is_valid: Value  # false where the real function raises
    beyond: Value  # where the real function's answer is not known, so that the file must stop


def _flat(value: Value, is_valid: Value, beyond: Value) -> Parsed:
    """Arithmetic with a float constant has put an axis in front."""
    return Parsed(value.reshaped(-1), is_valid, beyond.reshaped(-1))


def _decimal(digits: str) -> str:
    return rf"[+-]?(?:{digits}(?:\.(?:{digits})?)?|\.{digits})(?:[eE][+-]?{digits})?"


def _grouped(digit: str) -> str:
    return f"{digit}+(?:_{digit}+)*"


def _spaced(pattern: str, space: str = WIDE_SPACE) -> str:
    return f"{space}*(?:{pattern}){space}*"


def _bare(texts: Value, is_number: Value) -> Value:
    """Return numbers without their sign, spaces and underscores, and "0" for other texts."""
    kept = pieces(only(texts, is_number, "0"), r"[0-9.]+|[eE][+-]?", "0", "")
    # `concatenated` needs a row.
    whole = concatenated(kept.op("Concat", _blank_row(kept), axis=0))
    return whole.op("Slice", *(texts.constant([n], INT) for n in (0, -1, 0)))


def _blank_row(table: Value) -> Value:
    size = table.constant([1], INT).op("Concat", table.op("Shape", dtype=INT, start=1), axis=0)
    return table.constant("").op("Expand", size)


def _signed(size: Value, texts: Value, *, has_negative_zero: Value | None = None) -> Value:
    """A product, since onnxruntime's `Where` can lose the sign of a zero."""
    is_negative = matches(texts, f"{WIDE_SPACE}*-(?s:.*)")
    if has_negative_zero is not None:
        is_negative = both(is_negative, either(has_negative_zero, size.equals(0).op("Not")))
    return size * (1 - is_negative.cast(DOUBLE) * 2)


def _mantissa_and_exponent(bare: Value) -> tuple[Value, Value]:
    halves = pieces(bare, "[^eE]+", "0e0", "0")
    return column(halves, 0), column(halves, 1).cast(DOUBLE).clipped(-9999, 9999)


def _nearest_float(bare: Value) -> tuple[Value, Value]:
    """Return the correctly rounded number, and where it is too near a tie at float64's ends."""
    mantissa, exponent = _mantissa_and_exponent(bare)
    order = mantissa.cast(DOUBLE).op("Log") / math.log(10) + exponent
    is_zero, is_infinite = order < -330, order > 310
    is_small, is_large = order < -307.652, order > 308.254  # a little inside the normal floats
    shift = (is_small.cast(DOUBLE) - is_large.cast(DOUBLE)) * _SHIFT
    power = (exponent + shift).cast(INT).cast(TEXT)
    moved = mantissa.op("StringConcat", mantissa.constant("e")).op("StringConcat", power)
    near = moved.replaced(either(is_zero, is_infinite), "0").cast(DOUBLE)

    steps = near * _STEPS_PER_UNIT
    is_denormal = both(is_small, steps < 2.0**52 + 4)
    is_tie = abs(steps - steps.op("Floor") - 0.5) <= steps * 2.0**-51
    overflows = either(is_infinite, both(is_large, near >= _OVERFLOW))
    size = bare.replaced(either(is_denormal, overflows), "0").cast(DOUBLE)
    size = size.replaced(is_denormal, steps.op("Round") * math.ulp(0)).replaced(overflows, np.inf)
    return size, either(both(is_denormal, is_tie), both(is_large, near.equals(_OVERFLOW)))


def python_float(texts: Value) -> Parsed:
    """As `float(text)`, which `astype(float)` calls."""
    is_number = both(matches(texts, _spaced(_decimal(_grouped("[0-9]")))), matches(texts, _SHORT))
    is_infinite = matches(texts, _spaced(_INFINITY))
    is_nan = matches(texts, _spaced(f"[+-]?{any_case('nan')}"))
    size, is_unsure = _nearest_float(_bare(texts, is_number))
    size = size.replaced(is_number.op("Not"), np.nan).replaced(is_infinite, np.inf)
    is_unread = unless(matches(texts, _spaced(_decimal(_grouped(r"\p{Nd}")))), is_number)
    is_valid = either(is_number, is_infinite, is_nan)
    return _flat(_signed(size, texts), is_valid, either(is_unread, is_unsure))


def python_int(texts: Value) -> Parsed:
    """As `int(text)`, in float64."""
    is_number = both(matches(texts, _spaced("[+-]?" + _grouped("[0-9]"))), matches(texts, _SHORT))
    size = _bare(texts, is_number).cast(DOUBLE).replaced(is_number.op("Not"), np.nan)
    is_unread = unless(matches(texts, _spaced("[+-]?" + _grouped(r"\p{Nd}"))), is_number)
    value = _signed(size, texts, has_negative_zero=is_number.op("Not"))
    return _flat(value, is_number, either(is_unread, size >= _EXACT_INTEGERS))


def is_whole_text(texts: Value) -> Value:
    """Return where `pd.to_numeric` gives an integer."""
    return matches(texts, _spaced("[+-]?[0-9]+", SPACE))


def to_numeric(texts: Value) -> Parsed:
    """As the installed pandas' `to_numeric`, in float64."""
    number = _spaced(_decimal("[0-9]+"), SPACE)
    is_written, is_whole = matches(texts, number), is_whole_text(texts)
    is_number, is_infinite = both(is_written, matches(texts, _SHORT)), matches(texts, _INFINITY)
    bare = _bare(texts, is_number)
    if _pandas_rounds_correctly():
        size, is_unsure = _nearest_float(bare)
        # After a plus sign it falls back to the older parser, which agrees on a few digits.
        is_signed = both(is_number, matches(texts, rf"{SPACE}*\+(?s:.*)"))
        is_unsure = either(is_unsure, unless(is_signed, matches(bare, "[0-9.]{1,15}")))
    else:
        size, is_unsure = _digit_by_digit(bare, is_whole)
    size = size.replaced(is_number.op("Not"), np.nan).replaced(is_infinite, np.inf)
    beyond = either(
        is_unsure,
        unless(is_written, is_number),
        both(is_whole, size >= _EXACT_INTEGERS),
        # Some releases end a text at a NUL, and some take spaces in front of an exponent.
        matches(texts, rf"(?:{number}|{_INFINITY})\x00(?s:.*)"),
        matches(texts, _spaced(f"[+-]?[0-9.]+[eE]{SPACE}+[+-]?[0-9]+", SPACE)),
    )
    value = _signed(size, texts, has_negative_zero=is_whole.op("Not"))
    return _flat(value, either(is_number, is_infinite, texts.equals("")), beyond)


def _pandas_rounds_correctly() -> bool:
    text = "0.000000000000000000001"  # which the older parser reads as zero
    return bool(pd.to_numeric(pd.Series([text], dtype=object))[0] == float(text))


def _digit_by_digit(bare: Value, is_whole: Value) -> tuple[Value, Value]:
    """As the older `precise_xstrtod` of pandas. Also return where releases or batches differ."""
    mantissa, exponent = _mantissa_and_exponent(bare)

    def digits_of(texts: Value) -> tuple[Value, Value]:
        found = pieces(texts, "[0-9]", "0" * _DIGITS_READ, "-1").cast(DOUBLE)
        return found, (found >= 0).cast(DOUBLE).reduced().reshaped(-1)

    digits, count = digits_of(mantissa)
    number = column(digits, 0)
    for digit in (column(digits, place) for place in range(1, _DIGITS_READ)):
        number = number.replaced(digit >= 0, number * 10 + digit)
    before_point = digits_of(column(pieces(mantissa, r"^[0-9]+", "0", ""), 0))[1]
    power = exponent + before_point - count.clipped(high=_DIGITS_READ)

    def ten_to(powers: Value) -> Value:
        return powers.clipped(0, 308).cast(INT).look_up([float(f"1e{n}") for n in range(309)])

    size = number * ten_to(power) / ten_to(-308 - power) / ten_to(-power)
    return size, either(
        power > 308,
        power < -616,
        size.equals(np.inf),
        matches(bare, ".*[eE][+-]?[0-9]{10,}"),
        both(is_whole, count > _DIGITS_READ),  # read in full only if the whole batch is integers
    )
