"""Functions of one number that take fixed settings: power transforms, curves and sorted edges."""

import functools
from typing import Any

import numpy as np
import scipy.special
import scipy.stats

from onnx_parity.convert.tracing.objects.broadcasting import elementwise
from onnx_parity.convert.tracing.objects.registry import function
from onnx_parity.convert.tracing.operations.arithmetic import unlabelled
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import numbers
from onnx_parity.convert.tracing.values.cells import (
    Cell,
    Kind,
    number_of,
    whole,
)
from onnx_parity.graph.arithmetic import (
    Intervals,
    expm1,
    interpolated,
    log1p,
    normal_cdf,
    yeo_johnson,
)
from onnx_parity.graph.values import DOUBLE, INT


def _of_float(formula: Any, target: Any) -> Any:
    def compute(cell: Cell) -> Cell:
        value = current().for_each_row(number_of(numbers.numeric(cell)).cast(DOUBLE))
        return Cell.of(Kind.FLOAT, formula(value), DOUBLE)

    return elementwise(compute, target)


@function(scipy.special.ndtr, scipy.stats.norm.cdf)
def _normal_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    scale = current().call(np.where, scale > 0, scale, np.nan)
    return _of_float(normal_cdf, (unlabelled(x) - unlabelled(loc)) / scale)


@function(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    x = unlabelled(x)
    return functools.reduce(lambda total, factor: total * x + factor, np.asarray(p), 0)


@function(scipy.stats.boxcox)
def _fitted_boxcox(x: Any, lmbda: Any = None) -> Any:
    if lmbda is None:
        current().refuse_batch("lets `boxcox` choose its power", "Pass the one from training.")
    return _boxcox(unlabelled(x), lmbda)


@function(scipy.stats.yeojohnson)
def _yeojohnson(x: Any, lmbda: Any = None) -> Any:
    if lmbda is None:
        current().refuse_batch("lets `yeojohnson` choose its power", "Pass the one from training.")
    return _of_float(lambda v: yeo_johnson(v, np.float64(lmbda)), unlabelled(x))


@function(scipy.special.boxcox)
def _boxcox(x: Any, lmbda: float) -> Any:
    return _of_float(lambda v: expm1(v.op("Log") * lmbda) / lmbda if lmbda else v.op("Log"), x)


@function(scipy.special.boxcox1p)
def _boxcox1p(x: Any, lmbda: float) -> Any:
    return _of_float(lambda v: expm1(log1p(v) * lmbda) / lmbda if lmbda else log1p(v), x)


@function(scipy.special.inv_boxcox)
def _inv_boxcox(x: Any, lmbda: float) -> Any:
    return _of_float(lambda v: (log1p(v * lmbda) / lmbda if lmbda else v).op("Exp"), x)


@function(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, heights = np.asarray(xp, float), np.asarray(fp, float)

    def curve(value: Any) -> Any:
        inside = value.clipped(knots[0], knots[-1])
        found = interpolated(inside, [knots] * value.width, [heights] * value.width)
        found = found.replaced(value < knots[0], heights[0] if left is None else left)
        return found.replaced(value > knots[-1], heights[-1] if right is None else right)

    return _of_float(curve, unlabelled(x))


def edges_below(cell: Cell, edges: Any, *, counts_equal: bool) -> Any:
    """Return how many of some sorted edges are below the value. NaN is above all."""
    value = current().for_each_row(number_of(numbers.numeric(cell)).cast(DOUBLE))
    edges = np.asarray(edges, float)
    if not (np.diff(edges) >= 0).all():
        current().refuse_use("with edges that do not rise")
    if counts_equal:
        counts = Intervals(value, [edges] * value.width).counts()
    else:
        counts = len(edges) - Intervals(-value, [-edges[::-1]] * value.width).counts()
    return counts.replaced(value.is_nan(), len(edges))


@function(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    counts_equal = side == "right"
    return elementwise(
        lambda c: whole(edges_below(c, a, counts_equal=counts_equal), INT), unlabelled(v)
    )


@function(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    return searchsorted(bins, x, "left" if right else "right")
