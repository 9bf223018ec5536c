"""Transformers that bend or cut each column: powers, quantiles, bins, splines and polynomials."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from onnx_parity.convert.dispatch import ask
from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.frameworks.sklearn.private import BOUNDS_THRESHOLD
from onnx_parity.graph.arithmetic import (
    Intervals,
    expm1,
    interpolated,
    nonzero,
    nudged,
    yeo_johnson,
)
from onnx_parity.graph.values import DOUBLE, Accuracy, Value, joined

_NDTRI_DEGREE = 28  # at which the series is within 1e-13


def power_transformer(transformer: Any, x: Frame) -> Answers:
    values, lambdas = x.numbers(DOUBLE), transformer.lambdas_.astype(float)
    if transformer.method == "box-cox":
        powers = values.constant(nonzero(lambdas))
        bent = expm1(values.op("Log") * powers) / powers
    else:
        bent = yeo_johnson(values, lambdas)
    bent = bent.cast(x.float_type).at_most(
        Accuracy.FLOAT64 if x.float_type == DOUBLE else Accuracy.FLOAT32
    )
    if transformer.standardize:
        bent = ask(transformer._scaler, Frame.of(bent, x), "transform")
    return {"transform": bent}


def quantile_transformer(transformer: Any, x: Frame) -> Answers:
    """Where quantiles repeat, scikit-learn takes the mean of the lowest and the highest rank."""
    values, knots = x.numbers(), transformer.quantiles_.T
    ranks = np.broadcast_to(transformer.references_, knots.shape)
    above, below = (nudged(values, side * np.abs(knots).max(axis=1)) for side in (1, -1))
    highest = interpolated(above, list(knots), list(ranks))
    lowest = interpolated(-below, list(-knots[:, ::-1]), list(ranks[:, ::-1]))
    rank = ((highest + lowest) * 0.5).cast(values.dtype)
    if transformer.output_distribution == "uniform":
        rank = rank.replaced(above.cast(DOUBLE) >= knots[:, -1], 1)
        rank = rank.replaced(below.cast(DOUBLE) <= knots[:, 0], 0)
    else:
        rank = rank.replaced((values + BOUNDS_THRESHOLD).cast(DOUBLE) > knots[:, -1], 1)
        rank = rank.replaced((values - BOUNDS_THRESHOLD).cast(DOUBLE) < knots[:, 0], 0)
        rank = _normal_quantile(rank.cast(DOUBLE))
    return {"transform": rank.replaced(values.equals(0), 0) if x.is_sparse else rank}


def _normal_quantile(rank: Value) -> Value:
    """A polynomial in sqrt(-log(tail)), fitted here to SciPy's function."""
    least = BOUNDS_THRESHOLD - np.spacing(1)
    tail = rank.replaced(is_upper := rank > 0.5, 1 - rank).clipped(least)
    low, high = (math.sqrt(-math.log(share)) for share in (0.5, least))
    series = np.polynomial.Chebyshev.interpolate(
        lambda t: ndtri(np.exp(-((low + (t + 1) * (high - low) / 2) ** 2))), _NDTRI_DEGREE
    )
    place = ((-tail.op("Log")).op("Sqrt") - (low + high) / 2) * (2 / (high - low))
    *rest, last = np.polynomial.chebyshev.cheb2poly(series.coef)
    found: Value = place.constant(last)
    for coefficient in reversed(rest):
        found = found * place + float(coefficient)
    return found.replaced(is_upper, -found).replaced(rank.equals(0.5), 0)


def bins_discretizer(discretizer: Any, x: Frame) -> Answers:
    values = x.numbers(discretizer.dtype).cast(DOUBLE)
    edges = [own[1:-1] for own in discretizer.bin_edges_]
    values = nudged(values, [np.abs(own).max(initial=0) for own in edges])
    bins = Intervals(values, edges).counts()
    if discretizer.encode == "ordinal":
        return {"transform": bins}
    owners = np.repeat(np.arange(x.width), discretizer.n_bins_)
    return {
        "transform": bins.columns(owners).equals(
            np.concatenate([np.arange(n) for n in discretizer.n_bins_])
        )
    }


def polynomial_features(transformer: Any, x: Frame) -> Answers:
    """Each product is built from its last factor to its first, as in scikit-learn."""
    values = joined([x.numbers(), x.numbers().filled([1])])
    factors = np.full((len(transformer.powers_), max(transformer._max_degree, 1)), x.width)
    for row, powers in zip(factors, transformer.powers_, strict=True):
        row[: powers.sum()] = np.repeat(np.arange(x.width), powers)[::-1]
    first, *rest = (values.columns(indices) for indices in factors.T)
    return {"transform": math.prod(rest, start=first)}


def spline_transformer(transformer: Any, x: Frame) -> Answers:
    columns = [x.numbers().columns([index]).cast(DOUBLE) for index in range(x.width)]
    pairs = zip(columns, transformer.bsplines_, strict=True)
    blocks = [_basis(transformer, column, spline) for column, spline in pairs]
    for index in np.flatnonzero(getattr(transformer, "_unique_knot_mask", ())):  # from 1.10
        blocks[index] = columns[index].filled(np.zeros(blocks[index].width))
    return {"transform": blocks}


def _basis(transformer: Any, column: Value, spline: Any) -> Value:
    """Between two knots each spline is a polynomial, whose coefficients are its derivatives."""
    knots, beyond = spline.t[spline.k : len(spline.t) - spline.k], transformer.extrapolation
    place, period = column, knots[-1] - knots[0]
    if beyond == "periodic" and period:
        place = column - ((column - knots[0]) / period).op("Floor") * period
    starts = np.r_[knots[0], knots]
    if beyond in ("continue", "periodic"):
        starts[-1] = knots[-2]
    found = Intervals(place, [knots])
    offset, total = place - found.look_up([starts]), None
    kept = slice(None if transformer.include_bias else -1)
    for order in reversed(range(spline.k + 1)):
        table = spline(starts, nu=order, extrapolate=True)[:, kept] / math.factorial(order)
        if order > {"constant": 0, "linear": 1}.get(beyond, order):
            table[[0, -1]] = 0
        term = found.look_up([table]).reshaped(-1, table.shape[1])
        total = term if total is None else total * offset + term
    assert total is not None
    return total.replaced(column.is_nan(), 0).at_most(Accuracy.FLOAT64)
