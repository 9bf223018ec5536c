"""The sine and cosine of float64, rounded to the nearest float as NumPy's nearly always are.

The last bit matters. Of a cyclic feature, the sines of 1 and of 11 o'clock differ only there, and
a tree in float64 splits between them. onnxruntime's `Sin` is off by a bit on half of all inputs.
"""

import functools
import math
from fractions import Fraction
from typing import Any

import numpy as np

from onnx_parity.graph.values import INT, Value

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
_STEPS = 256  # of the table, in a whole turn
_LARGEST = 3e6  # beyond it, the count of steps has more than 27 bits
_SPLITTER = 2.0**27 + 1


def halves(x: Any) -> tuple[Any, Any]:
    """Cut a float64 into two parts of 26 bits, whose products with other such parts are exact."""
    high = x * _SPLITTER - (x * _SPLITTER - x)
    return high, x - high


def _pieces(number: Fraction, count: int) -> list[float]:
    """Return floats that add up to a number. All but the last have 26 bits."""
    if count == 1:
        return [float(number)]
    first = halves(float(number))[0]
    return [first, *_pieces(number - Fraction(first), count - 1)]


@functools.cache
def _sines() -> Any:
    """Return the two pieces of the sine at each step, over one and a half turns."""
    angles = (2 * _PI * step / _STEPS for step in range(_STEPS // 4 + 1))
    odd = range(1, 33, 2)
    series = (sum((-1) ** (n // 2) * a**n / math.factorial(n) for n in odd) for a in angles)
    quarter = np.array([_pieces(round(Fraction(sine), 26), 2) for sine in series])
    half = np.r_[quarter, quarter[-2:0:-1]]
    return np.r_[half, -half, half].T


def _exact_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """Return the rounded sum, and what the rounding lost."""
    total = a + b
    of_b = total - a
    return total, (a - (total - of_b)) + (b - of_b)


def _shifted_sine(x: Value, shift: int, beyond: Value) -> Value:
    """Return the sine, `shift` steps further, from the table and a short series for the rest."""
    is_near = abs(x) < _LARGEST
    x = x.constant([[0]]).replaced(is_near, x)
    steps = (x * (_STEPS / math.tau)).op("Round")
    first, second, third, last = (steps * piece for piece in _pieces(2 * _PI / _STEPS, 4))
    rest, lost = _exact_sum(x - first, -second)
    rest, more = _exact_sum(rest, -third)
    rest, lost = _exact_sum(rest, lost + more - last)

    place = steps.cast(INT).op("Mod", steps.constant(_STEPS, INT)) + shift
    sine, sine_low = (place.look_up(piece) for piece in _sines())
    slope, slope_low = ((place + _STEPS // 4).look_up(piece) for piece in _sines())
    square, (high, low) = rest * rest, halves(rest)
    of_sine = square * (square * (square * (-1 / 720) + 1 / 24) - 1 / 2)
    of_slope = rest * square * (square * (square * (-1 / 5040) + 1 / 120) - 1 / 6) + lost
    total, small = _exact_sum(sine, slope * high)
    small = small + sine_low + slope * low + slope_low * rest
    small = small + (sine + sine_low) * of_sine + (slope + slope_low) * of_slope
    found = beyond.replaced(is_near, total + small)
    return Value(found.graph, found.name, found.dtype, found.width, x.accuracy)


def sine(x: Value) -> Value:
    return _shifted_sine(x, 0, x.op("Sin"))


def cosine(x: Value) -> Value:
    """Older releases of onnxruntime have `Cos` in float32 only."""
    of_half = (x * 0.5).op("Sin")
    return _shifted_sine(x, _STEPS // 4, 1 - of_half * of_half * 2)
