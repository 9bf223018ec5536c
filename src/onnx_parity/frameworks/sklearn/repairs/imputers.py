"""Imputers: on text as on numbers, in float64, and with their indicator columns."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.impute._iterative import IterativeImputer

from onnx_parity.core.building.values import BOOL, DOUBLE, TEXT, Value, joined
from onnx_parity.frameworks.base import RefusedError
from onnx_parity.frameworks.sklearn.repairs.frame import Frame
from onnx_parity.frameworks.sklearn.repairs.neighbours import (
    warning_of_ties,
    weights_of,
    with_equal_ties,
)
from onnx_parity.frameworks.sklearn.repairs.registry import Answers, in_float64, repair
from onnx_parity.frameworks.sklearn.repairs.steps import ask
from onnx_parity.inputs.columns import is_missing

_FARTHEST = 1e38  # stands for the distance between rows that have no column in common


def _runs(x: Frame) -> list[Value]:
    """Join neighbouring blocks of text, and those of numbers."""
    runs = itertools.groupby(x.blocks, lambda block: block.dtype == TEXT)
    return [joined(list(run), TEXT if is_text else x.float_type) for is_text, run in runs]


def _gaps(values: Value, marker: Any, x: Frame) -> Value:
    is_text = values.dtype == TEXT
    if not pd.isna(marker):
        if isinstance(marker, str) == is_text:
            return values.equals(marker)
    elif not is_text:
        return values.is_nan()
    elif marker is None or x.conversion.missing_text is not None:  # to NaN, None is no gap
        return values.equals("")
    return values.filled([False] * values.width, BOOL)


def _with_indicator(imputer: Any, blocks: list[Value], x: Frame) -> Answers:
    indicator = imputer.indicator_
    has_columns = indicator is not None and len(indicator.features_)
    return {"transform": [*blocks, ask(indicator, x, "transform")] if has_columns else blocks}


def _has_indicator(imputer: Any, x: Frame) -> bool:
    return bool(imputer.add_indicator)


@repair("imputer-indicator", MissingIndicator)
def _indicator(indicator: Any, x: Frame) -> Answers:
    gaps = joined([_gaps(run, indicator.missing_values, x) for run in _runs(x)])
    return {"transform": gaps.columns(indicator.features_)}


@repair("imputer-indicator", SimpleImputer, when=_has_indicator)
@repair("text-imputer", SimpleImputer, when=lambda _, x: x.has_text)
@repair("float64-no-kernel", SimpleImputer, when=in_float64)
@repair("empty-columns", SimpleImputer, when=lambda e, _: is_missing(e.statistics_).any())
def _simple(imputer: Any, x: Frame) -> Answers:
    fills, blocks, start = imputer.statistics_, [], 0
    kept = np.flatnonzero(imputer.keep_empty_features | (fills == fills))
    if (dtype := getattr(imputer, "_fill_dtype", fills.dtype)).kind != "O":
        fills = np.nan_to_num(fills).astype(dtype)
    if x.has_text and isinstance(imputer.missing_values, float):
        x.conversion.warnings.add(
            "The imputer fills only NaN, and takes None and the empty string for text of their "
            "own. The file has one missing text, so it cannot tell the three apart. "
            "Where your own code calls the model, give it NaN for missing text."
        )
    for run in _runs(x):
        # A fill of the other kind was never used in training, and is as unknown as a gap.
        gap = "" if run.dtype == TEXT else np.nan
        own = fills[start : (start := start + run.width)]
        own = [fill if isinstance(fill, str) == (run.dtype == TEXT) else gap for fill in own]
        blocks.append(run.replaced(_gaps(run, imputer.missing_values, x), own))
    return _with_indicator(imputer, Frame(blocks, None, x.conversion).selected(kept), x)


@repair("knn-imputer-empty-row", KNNImputer)
@repair("imputer-indicator", KNNImputer, when=_has_indicator)
@repair("neighbours-distance-weights", KNNImputer, when=lambda e, _: e.weights == "distance")
def _nearest(imputer: Any, x: Frame) -> Answers:
    if callable(imputer.metric):
        raise RefusedError("Its metric is a Python function.", 'Use metric="nan_euclidean".')
    gaps = _gaps(x.numbers(), imputer.missing_values, x)
    values, present = x.numbers(DOUBLE), gaps.op("Not").cast(DOUBLE)
    has = ~imputer._mask_fit_X
    known = np.where(has, imputer._fit_X, 0).astype(float)
    means = known.sum(axis=0) / np.maximum(has.sum(axis=0), 1)
    ours, theirs = (values - means).replaced(gaps, 0), np.where(has, known - means, 0)
    squares = joined([ours * ours, ours, present]) @ np.hstack([has, -2 * theirs, theirs**2]).T
    shared = present @ has.T
    # Its rounding must not hide a distance of zero, which takes all the weight.
    noise = (joined([ours * ours, present]) @ np.hstack([has, theirs**2]).T) * 1e-14
    squares = (squares.replaced(squares <= noise, 0) / shared).replaced(shared.equals(0), _FARTHEST)
    fills, rounded = [], with_equal_ties(squares)
    x.conversion.warnings.add(warning_of_ties(imputer))
    for column, mean in enumerate(means):
        if not len(donors := np.flatnonzero(has[:, column])):
            fills.append(values.filled([0]))
            continue
        count = min(imputer.n_neighbors, len(donors))
        _, which = rounded.columns(donors).top(count, largest=False)
        near = squares.op("GatherElements", which.look_up(donors), axis=1, width=count)
        weights = weights_of(imputer, near.op("Sqrt")) * (near < _FARTHEST)
        total = weights.reduced()
        fill = (weights * which.look_up(known[donors, column])).reduced() / total
        fills.append(fill.replaced(total.equals(0), mean))
    filled = values.replaced(gaps, joined(fills))
    if imputer.keep_empty_features:
        filled = filled * imputer._valid_mask
    else:
        filled = filled.columns(np.flatnonzero(imputer._valid_mask))
    return _with_indicator(imputer, [filled], x)


@repair("iterative-imputer", IterativeImputer)
def _iterative(imputer: Any, x: Frame) -> Answers:
    if imputer.sample_posterior:
        raise RefusedError("It draws random values.", "Use sample_posterior=False.")
    x.conversion.warnings.add(
        "For a batch in which every value is missing, IterativeImputer gives the initial fill. "
        "The file treats such a row as it does in any other batch."
    )
    is_empty = is_missing(imputer.initial_imputer_.statistics_)
    is_empty = getattr(imputer, "_is_empty_feature", is_empty)
    gaps = _gaps(x.numbers(), imputer.missing_values, x)
    gaps = gaps.columns(np.flatnonzero(imputer.keep_empty_features | ~is_empty))
    filled = ask(imputer.initial_imputer_, Frame.of(x.numbers(), x), "transform")
    for column, others, estimator in imputer.imputation_sequence_:
        if not (imputer.keep_empty_features and is_empty[column]):
            guess = ask(estimator, Frame.of(filled.columns(others), x), "predict")
            guess = guess.clipped(imputer._min_value[column], imputer._max_value[column])
            here = gaps.combined("And", np.arange(gaps.width) == column)
            filled = filled.replaced(here, guess.cast(filled.dtype))
    return _with_indicator(imputer, [filled], x)
