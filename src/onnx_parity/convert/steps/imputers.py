"""Imputers: on text as on numbers, in float64, and with their indicator columns."""

import itertools
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.dispatch import ask
from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.convert.steps.distances import centre_of
from onnx_parity.convert.steps.neighbours import weights_of
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.values import BOOL, DOUBLE, INT, TEXT, Value, joined
from onnx_parity.inputs.columns import EMPTY, blank_name, is_missing

_FARTHEST = 1e38  # stands for the distance between rows that have no column in common
_SPLITTER = 2.0**22 + 1  # drops 22 of a float64's 53 bits


def _runs(x: Frame) -> list[Value]:
    """Join neighbouring blocks of text, and those of numbers."""
    runs = itertools.groupby(x.blocks, lambda block: block.dtype == TEXT)
    return [joined(list(run), TEXT if is_text else x.float_type) for is_text, run in runs]


def _is_marker(blank: str, marker: Any) -> bool:
    """To NaN, None is no gap, and the reverse. pandas' own marker stands for both."""
    return blank != EMPTY if marker is pd.NA else blank == blank_name(marker)


def _gaps(values: Value, marker: Any) -> Value:
    is_text = values.dtype == TEXT
    if is_text and blank_name(marker):
        is_gap = [_is_marker(blank, marker) for blank in values.blanks]
        return values.equals("") if all(is_gap) else values.equals("").combined("And", is_gap)
    if not is_text and pd.isna(marker):
        return values.is_nan()
    if isinstance(marker, str) == is_text:
        return values.equals(marker)
    return values.filled([False] * values.width, BOOL)


def _with_indicator(imputer: Any, blocks: list[Value], x: Frame) -> Answers:
    indicator = imputer.indicator_
    has_columns = indicator is not None and len(indicator.features_)
    return {"transform": [*blocks, ask(indicator, x, "transform")] if has_columns else blocks}


def missing_indicator(indicator: Any, x: Frame) -> Answers:
    gaps = joined([_gaps(run, indicator.missing_values) for run in _runs(x)])
    return {"transform": gaps.columns(indicator.features_)}


def simple_imputer(imputer: Any, x: Frame) -> Answers:
    fills, blocks, start = imputer.statistics_, [], 0
    kept = np.flatnonzero(imputer.keep_empty_features | (fills == fills))
    if (dtype := getattr(imputer, "_fill_dtype", fills.dtype)).kind != "O":
        fills = np.nan_to_num(fills).astype(dtype)
    marker = imputer.missing_values
    for run in _runs(x):
        own = fills[start : (start := start + run.width)]
        blanks = tuple(
            blank_name(fill) or blank if _is_marker(blank, marker) else blank
            for blank, fill in zip(run.blanks, own, strict=False)
        )
        if run.dtype == TEXT and x.conversion.integers_are_names:
            own = [str(int(v)) if isinstance(v, Integral | np.bool_) else v for v in own]
        # A fill of the other kind was never used in training, and is as unknown as a gap.
        gap = "" if run.dtype == TEXT else np.nan
        own = [fill if isinstance(fill, str) == (run.dtype == TEXT) else gap for fill in own]
        blocks.append(replace(run.replaced(gaps := _gaps(run, marker), own), blanks=blanks))
        if x.is_sparse and 0 in own:
            x.conversion.stored_zeros[blocks[-1].name] = gaps.op("And", blocks[-1].equals(0))
    return _with_indicator(imputer, Frame(blocks, None, x.conversion).selected(kept), x)


def knn_imputer(imputer: Any, x: Frame) -> Answers:
    if callable(imputer.metric):
        raise RefusedError("Its metric is a Python function.", 'Use metric="nan_euclidean".')
    gaps = _gaps(x.numbers(), imputer.missing_values)
    values, present = x.numbers(DOUBLE), gaps.op("Not").cast(DOUBLE)
    has = ~imputer._mask_fit_X
    known = np.where(has, imputer._fit_X, 0).astype(float)
    means = known.sum(axis=0) / np.maximum(has.sum(axis=0), 1)
    centre = centre_of(np.where(has, known, np.nan))
    ours, theirs = (values - centre).replaced(gaps, 0), np.where(has, known - centre, 0)
    squares = joined([ours * ours, ours, present]) @ np.hstack([has, -2 * theirs, theirs**2]).T
    shared = present @ has.T
    # Its rounding must not hide a distance of zero, which takes all the weight.
    noise = (joined([ours * ours, present]) @ np.hstack([has, theirs**2]).T) * 1e-14
    squares = (squares.replaced(squares <= noise, 0) / shared).replaced(shared.equals(0), _FARTHEST)
    # The product's last bits are noise, in scikit-learn too. Without them the first of equals wins.
    coarse = squares * _SPLITTER
    squares, fills = coarse - (coarse - squares), []
    for column, mean in enumerate(means):
        if not len(donors := np.flatnonzero(has[:, column])):
            fills.append(values.filled([0]))
            continue
        count = min(imputer.n_neighbors, len(donors))
        near, which = squares.columns(donors).top(count, largest=False)
        weights = weights_of(imputer, near.op("Sqrt")) * (near < _FARTHEST / 2)
        total = weights.reduced()
        fill = (weights * which.look_up(known[donors, column])).reduced() / total
        fills.append(fill.replaced(total.equals(0), mean))
    filled = values.replaced(gaps, joined(fills))
    if imputer.keep_empty_features:
        filled = filled * imputer._valid_mask
    else:
        filled = filled.columns(np.flatnonzero(imputer._valid_mask))
    return _with_indicator(imputer, [filled], x)


def iterative_imputer(imputer: Any, x: Frame) -> Answers:
    if imputer.sample_posterior:
        raise RefusedError("It draws random values.", "Use sample_posterior=False.")
    is_empty = is_missing(imputer.initial_imputer_.statistics_)
    is_empty = getattr(imputer, "_is_empty_feature", is_empty)
    gaps = _gaps(x.numbers(), imputer.missing_values)
    gaps = gaps.columns(np.flatnonzero(imputer.keep_empty_features | ~is_empty))
    # For a batch without any value, scikit-learn stops at the initial fill.
    gaps = gaps.combined("And", gaps.op("Not").cast(INT).op("ReduceSum", width=1) > 0)
    filled = ask(imputer.initial_imputer_, Frame.of(x.numbers(), x), "transform")
    for column, others, estimator in imputer.imputation_sequence_:
        if not (imputer.keep_empty_features and is_empty[column]):
            guess = ask(estimator, Frame.of(filled.columns(others), x), "predict")
            guess = guess.clipped(imputer._min_value[column], imputer._max_value[column])
            here = gaps.combined("And", np.arange(gaps.width) == column)
            filled = filled.replaced(here, guess.cast(filled.dtype))
    return _with_indicator(imputer, [filled], x)
