"""XGBoost, LightGBM and CatBoost, written from their tables of trees."""

from collections.abc import Callable
from typing import Any

import numpy as np

from onnx_parity.convert import last_bits
from onnx_parity.convert.dispatch import per_method
from onnx_parity.convert.frame import Answer, Frame
from onnx_parity.convert.lookup import encoded
from onnx_parity.convert.steps.category_statistics import with_category_features
from onnx_parity.convert.steps.linear_leaves import linear_margins
from onnx_parity.convert.tree_nodes import regressed, summed
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.boosting.ensemble import NEAR_ZERO, Ensemble, Link, OwnSum
from onnx_parity.frameworks.boosting.libraries import ensemble_of, library_of
from onnx_parity.graph.arithmetic import affine, log1p, two_classes
from onnx_parity.graph.stops import stopping
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, Accuracy, Value, joined

_LINKS: dict[Link, Callable[[Value], Value]] = {
    "identity": lambda x: x,
    "sigmoid": lambda x: x.op("Sigmoid"),
    "softmax": lambda x: x.op("Softmax"),
    "exponent": lambda x: x.op("Exp"),
    "softplus": lambda x: log1p(x.op("Exp")),
    "signed square": lambda x: x * abs(x),
    "hinge": lambda x: (x > 0).cast(x.dtype),
    "ascending": lambda x: x.top(x.width, largest=False)[0],
    # The second margin is the logarithm of the deviation.
    "mean and variance": lambda x: joined([x.columns([0]), (x.columns([1]) * 2).op("Exp")]),
}
# By the type in which the library computes, which is float32 only in XGBoost.
_OWN_LINKS: dict[Any, dict[Link, Callable[[Value], Value]]] = {
    DOUBLE: _LINKS | {"sigmoid": last_bits.sigmoid},
    FLOAT: _LINKS
    | {
        "sigmoid": last_bits.xgboost_sigmoid,
        "softmax": last_bits.xgboost_softmax,
        "exponent": last_bits.expf,
    },
}


@per_method
def booster(model: Any, x: Frame, method: str) -> Answer:
    if (key := ("margins", id(model))) not in x.answers:
        ensemble = ensemble_of(model)
        if ensemble.refusal:
            raise ensemble.refusal
        x.answers[key] = ensemble, _margins(ensemble, _in_fitted_order(model, x))
    ensemble, margins = x.answers[key]
    method = method if len(getattr(model, "classes_", ())) else "regress"
    return _answer(ensemble, x, margins, method)


def _margins(ensemble: Ensemble, x: Frame) -> Value:
    values = _features(ensemble, x)
    if ensemble.weights is not None:
        present = values.cast(FLOAT).replaced(values.is_nan(), 0).cast(DOUBLE)
        margins = affine(present, ensemble.weights, ensemble.base)
        return margins.cast(FLOAT).at_most(Accuracy.FLOAT32)
    if ensemble.linear_leaves:
        return linear_margins(ensemble, values)
    if x.conversion.needs_last_bits and ensemble.own_sum:
        return _own_margins(ensemble, ensemble.own_sum(), values)
    if ensemble.link == "identity" and not any(ensemble.targets):
        return regressed(values, ensemble.trees, ensemble.base)
    return summed(values, ensemble.trees, ensemble.targets, ensemble.base)


def _in_fitted_order(model: Any, x: Frame) -> Frame:
    """CatBoost takes the columns of a DataFrame by their names."""
    library, own = library_of(model)
    if library.name != "catboost" or not hasattr(x.sample, "columns"):
        return x
    given = [str(name) for name in x.sample.columns]
    if given == own.feature_names_ or not set(own.feature_names_) <= set(given):
        return x
    return x.part([given.index(name) for name in own.feature_names_])


def _own_margins(ensemble: Ensemble, own: OwnSum, values: Value) -> Value:
    total = last_bits.added_up(values, own.trees, ensemble.targets, own.start, ensemble.link_dtype)
    if own.factor != 1 or own.divisor != 1 or np.any(own.bias):
        total = total * own.factor / own.divisor + own.bias
    return total if own.is_exact else total.at_most(Accuracy.FLOAT32)


def _answer(ensemble: Ensemble, x: Frame, margins: Value, method: str) -> Value:
    if method == "decision_function":
        return margins
    if method == "predict" and margins.width > 1 and not ensemble.is_multi_label:
        return margins.argmax()
    scaled = margins if ensemble.slope == 1 else margins * ensemble.slope
    links = {"sigmoid": x.sigmoid, "softmax": x.softmax}
    if x.conversion.needs_last_bits:
        found = _OWN_LINKS[scaled.dtype][ensemble.link](scaled)
    elif method == "predict_proba" and ensemble.link in links:
        found = links[ensemble.link](scaled, ensemble.link_dtype)
    else:
        found = _LINKS[ensemble.link](scaled)
    if method == "predict":
        return (found > ensemble.threshold).cast(INT)
    return two_classes(found) if method == "predict_proba" and found.width == 1 else found


def _is_integer_array(sample: Any) -> bool:
    return isinstance(sample, np.ndarray) and sample.dtype.kind in "iu"


def _with_gaps(values: Value, x: Frame) -> Value:
    """Return NaN for the zeros of a sparse matrix, apart from those that it stores."""
    stored, is_absent = x.conversion.stored_zeros, values.equals(0)
    if not stored:
        return values.replaced(is_absent, np.nan)
    held = [stored.get(own.name) or own.filled([False] * own.width, bool) for own in x.blocks]
    values = values.replaced(is_absent.op("And", joined(held).op("Not")), np.nan)
    derived = values.graph.used_by({own.name for own in x.blocks} - stored.keys())
    for name in (name for name in stored if name in derived):
        values = stopping(
            values, stored[name], "a zero that a sparse matrix stores reaches XGBoost"
        )
    return values


def _features(ensemble: Ensemble, x: Frame) -> Value:
    """As `Ensemble.features`, in the graph."""
    if ensemble.category_features:
        return with_category_features(ensemble.category_features, x)
    if categories := ensemble.categories_in(x.sample):
        columns = [x.column(index) for index in range(x.width)]
        for index, known in categories.items():
            codes = np.r_[np.arange(len(known)), [np.nan] * (2 if ensemble.refuses_unknown else 3)]
            names = [*known, None, np.nan]
            if index in ensemble.coded:
                _require_all_codes(ensemble, x, index, len(known))
            name, is_marked = x.column_name(index), x.conversion.marks_empty_text
            columns[index] = encoded(columns[index], names, codes, name, is_marked=is_marked)
        x = Frame(columns, None, x.conversion)
    values, every = x.numbers(), np.arange(x.width)
    if ensemble.rounds_integer_arrays and _is_integer_array(x.sample):
        # A batch with a gap or a fraction can only have come as an array of floats.
        fractions = values.equals(values.op("Floor")).op("Not").cast(INT).op("ReduceSum", width=1)
        values = values.replaced(fractions.equals(0), values.cast(FLOAT).cast(values.dtype))
    if x.is_sparse and ensemble.absent_is_missing:
        values = _with_gaps(values, x)
    if not np.isnan(ensemble.missing):
        values = values.replaced(values.equals(ensemble.missing), np.nan)
    if whole := sorted(set(ensemble.truncated) - set(categories)):
        cut = abs(values).op("Floor") * values.op("Sign")
        values = values.replaced(values.constant([np.isin(every, whole)], bool), cut)
    if zeros := list(ensemble.zero_is_missing):
        values = values.replaced(
            abs(values) <= np.where(np.isin(every, zeros), NEAR_ZERO, -1), np.nan
        )
    return values


def _require_all_codes(ensemble: Ensemble, x: Frame, index: int, count: int) -> None:
    """A model of XGBoost before 3.1 holds only codes, so the rows' categories give them meaning."""
    name = x.column_name(index)
    sets = (s for t in ensemble.trees for n, s in t.category_sets.items() if t.features[n] == index)
    if (needed := int(max((own.max(initial=0) for own in sets), default=0)) + 1) > count:
        raise RefusedError(
            f"It takes pandas' codes for {name}, and had at least {needed} categories there in "
            f"training. The rows have {count}.",
            "Give that column the categories of training, in their order.",
        )
    x.conversion.warnings.add(
        f"The model does not hold the categories of {name}. The file has those of your rows, "
        "which must be the ones of training, in their order."
    )
