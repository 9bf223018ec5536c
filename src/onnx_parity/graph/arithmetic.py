"""Functions that ONNX lacks, or has in float32 only."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.values import DOUBLE, INT, Accuracy, Value

_ROUNDING = 1e-13  # of a feature's scale: what sums and series in float64 can differ by
_CDF_REACH, _CDF_STEPS, _CDF_ORDER = 8, 8, 8  # with which the series is within 1e-14
_LEAST_POWER = 1e-19  # in place of 0, where the limit is the logarithm


def log1p(x: Value) -> Value:
    """The quotient cancels the rounding of 1 + x."""
    whole = x + 1
    quotient = x / (whole - 1)  # NaN at infinity
    return (whole.op("Log") * quotient.replaced(quotient.is_nan(), 1)).replaced(whole.equals(1), x)


def expm1(x: Value) -> Value:
    power = x.op("Exp")
    corrected = ((power - 1) * (x / power.op("Log"))).replaced(power.equals(1), x)
    return (power - 1).replaced(abs(x) < 0.5, corrected)


def nonzero(powers: Any) -> Any:
    return np.where(np.abs(powers) < _LEAST_POWER, _LEAST_POWER, powers)


def yeo_johnson(x: Value, lambdas: Any) -> Value:
    powers = x.constant(nonzero(lambdas)).replaced(is_negative := x < 0, nonzero(2 - lambdas))
    bent = expm1(log1p(abs(x)) * powers) / powers
    return bent.replaced(is_negative, -bent)


def normal_cdf(x: Value) -> Value:
    """A Taylor series around the nearest of some tabulated points, since `Erf` has no float64."""
    points = np.linspace(-_CDF_REACH, _CDF_REACH, 2 * _CDF_REACH * _CDF_STEPS + 1)
    inside = x.clipped(-_CDF_REACH, _CDF_REACH)
    nearest = ((inside.replaced(x.is_nan(), 0) + _CDF_REACH) * _CDF_STEPS).op("Round").cast(INT)
    offset, total = inside - nearest.look_up(points), x.constant(0)
    for order in range(_CDF_ORDER, 0, -1):
        hermite = np.polynomial.HermiteE.basis(order - 1)(-points)
        derivative = hermite * np.exp(-(points**2) / 2) / math.sqrt(2 * math.pi)
        total = (total + nearest.look_up(derivative / math.factorial(order))) * offset
    return total + nearest.look_up([math.erfc(-point / math.sqrt(2)) / 2 for point in points])


def erf(x: Value) -> Value:
    """Near zero a series keeps all digits, which the difference from a half would lose."""
    series = x.constant(0)
    for order in reversed(range(_CDF_ORDER)):
        series = series * (x * x) + (-1) ** order / (math.factorial(order) * (2 * order + 1))
    far = normal_cdf(x * math.sqrt(2)) * 2 - 1
    return far.replaced(abs(x) < 0.1, series * x * (2 / math.sqrt(math.pi)))


def affine(x: Value, weights: Any, bias: Any) -> Value:
    """Return `x @ weights + bias`, as one node."""
    matrix = x.constant(weights)
    offsets = x.constant(np.broadcast_to(bias, matrix.width))
    return x.op("Gemm", matrix, offsets, width=matrix.width)


def two_classes(positive: Value) -> Value:
    """Return 1 - p and p. A product is faster than joining narrow columns."""
    return replace(affine(positive, [[-1, 1]], [1, 0]), accuracy=positive.accuracy, last=positive)


def class_of(margins: Value) -> Value:
    return (margins > 0).cast(INT) if margins.width == 1 else margins.argmax()


def shares(x: Value, if_all_zero: float = 0.0) -> Value:
    total = x.reduced()
    return (x / total).replaced(total.equals(0), if_all_zero)


def normalized(x: Value, norm: str, smallest: float = 0.0) -> Value:
    """Divide each row by its `l1`, `l2` or `max` norm, unless that is at most `smallest`."""
    if norm == "l2":
        size = x.reduced("ReduceSumSquare").op("Sqrt")
    else:
        size = abs(x).reduced("ReduceSum" if norm == "l1" else "ReduceMax")
    return x / size.replaced(size <= smallest, 1)


def weighted_mean(values: Sequence[Value], weights: Any = None) -> Value:
    terms = values if weights is None else [v * w for v, w in zip(values, weights, strict=True)]
    return sum(terms[1:], terms[0]) / (len(values) if weights is None else np.sum(weights))


def one_hot(indices: Value, count: int) -> Value:
    return indices.equals(np.arange(count))


def nudged(x: Value, scales: Any) -> Value:
    """Move an inexact float64 by its possible error, towards the side that equals take.

    A threshold is often a value of the training data, which would else fall on either side.
    `scales` has the size of each column's thresholds, and the direction as its sign.
    """
    is_inexact = x.accuracy == Accuracy.FLOAT64 and x.dtype == DOUBLE
    return x + _ROUNDING * np.asarray(scales) if is_inexact else x


class Intervals:
    """Finds by bisection how many of its column's sorted edges are at most each value."""

    def __init__(self, x: Value, edges: Sequence[Array]) -> None:
        steps = max(map(len, edges)).bit_length()
        self._size = 1 << steps
        self._starts = np.arange(len(edges)) * self._size
        table = self._padded([np.r_[np.nan, own] for own in edges], np.nan)
        self._places = x.constant(self._starts, INT) if steps else x.filled(self._starts, INT)
        for step in reversed(range(steps)):
            further = self._places + (1 << step)
            self._places = self._places.replaced(further.look_up(table, x.dtype) <= x, further)

    def _padded(self, tables: Sequence[Array], filler: float) -> Array:
        padded = np.full((len(tables), self._size, *np.shape(tables[0])[1:]), filler)
        for row, table in zip(padded, tables, strict=True):
            row[: len(table)] = table
        return padded.reshape(-1, *padded.shape[2:])

    def counts(self) -> Value:
        return self._places - self._starts

    def look_up(self, tables: Sequence[Array]) -> Value:
        """Each column has a table with an entry for each interval, from below the first edge."""
        return self._places.look_up(self._padded(tables, 0.0))


def interpolated(x: Value, knots: Sequence[Array], heights: Sequence[Array]) -> Value:
    """As `np.interp` on each column, in float64."""
    x, slopes = x.cast(DOUBLE), []
    for xs, ys in zip(knots, heights, strict=True):
        runs, rises = np.diff(xs.astype(float)), np.diff(ys.astype(float))
        slopes.append(np.r_[0, np.divide(rises, runs, out=np.zeros(len(runs)), where=runs > 0), 0])
    found = Intervals(x, knots)
    starts, levels = ([np.r_[own[0], own] for own in table] for table in (knots, heights))
    return found.look_up(slopes) * (x - found.look_up(starts)) + found.look_up(levels)
