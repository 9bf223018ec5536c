"""Trees, forests and boosting, written from the table of trees."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.dummy import DummyClassifier, DummyRegressor

from onnx_parity.convert import last_bits
from onnx_parity.convert.dispatch import ask, transformed
from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.convert.tree_nodes import regressed, summed
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sklearn.parts import category_encoder
from onnx_parity.frameworks.sklearn.private import (
    IdentityLink,
    LogitLink,
    average_path_length,
)
from onnx_parity.frameworks.sklearn.tree_tables import histogram_table, tree_table
from onnx_parity.graph.arithmetic import (
    class_of,
    one_hot,
    two_classes,
)
from onnx_parity.graph.values import DOUBLE, INT, Value, joined
from onnx_parity.trees.table import Tree


def _tables(model: Any) -> list[Tree]:
    return [tree_table(tree) for tree in np.ravel(getattr(model, "estimators_", [model]))]


def _with_codes(model: Any, x: Frame) -> Frame:
    """Encode a model's `categorical_features`. Histogram boosting also moves them to the front."""
    if (encoder := category_encoder(model)) is None:
        return x
    categories, numbers = (
        np.flatnonzero(model.is_categorical_),
        np.flatnonzero(~model.is_categorical_),
    )
    x = Frame(
        [*transformed(encoder, x.part(categories)).blocks, *x.selected(numbers)], None, x.conversion
    )
    if hasattr(model, "_predictors"):
        return x
    return Frame(x.selected(np.argsort(np.r_[categories, numbers])), None, x.conversion)


def _exact_mean(x: Frame, trees: list[Tree]) -> Value:
    return last_bits.added_up(x.numbers(), trees) / len(trees)


def tree_regressor(model: Any, x: Frame) -> Answers:
    x, trees = _with_codes(model, x), _tables(model)
    if x.conversion.needs_last_bits:
        return {"predict": _exact_mean(x, trees)}
    return {"predict": regressed(x.numbers(), trees, averaged=True)}


def tree_classifier(model: Any, x: Frame) -> Answers:
    """Averaging keeps whole votes exact, so that a tie goes to the first class."""
    x, trees, counts = _with_codes(model, x), _tables(model), np.atleast_1d(model.n_classes_)
    is_exact = x.conversion.needs_last_bits
    if counts.tolist() == [2] and not is_exact:
        positive = summed(
            x.numbers(), [replace(t, values=t.values[:, 1:]) for t in trees], averaged=True
        )
        both = two_classes(positive)
        return {"predict": both.argmax(), "predict_proba": both}
    every = _exact_mean(x, trees) if is_exact else summed(x.numbers(), trees, averaged=True)
    means = [every.columns(n * counts.max() + np.arange(count)) for n, count in enumerate(counts)]
    label = joined([own.argmax() for own in means])
    return {"predict": label, "predict_proba": means if len(means) > 1 else means[0]}


def isolation_forest(forest: Any, x: Frame) -> Answers:
    trees = []
    for number, tree in enumerate(_tables(forest)):
        depths = (
            forest._decision_path_lengths[number] + forest._average_path_length_per_tree[number] - 1
        )
        if len(columns := forest.estimators_features_[number]) < x.width:
            tree = replace(tree, features=columns[np.maximum(tree.features, 0)])
        trees.append(replace(tree, values=depths[:, None]))
    usual, answers = average_path_length([forest._max_samples]), {}
    if x.conversion.needs_last_bits:
        total = last_bits.added_up(x.numbers(), trees)
        answers["score_samples"] = -(total.constant(2) ** (total / (-len(trees) * usual)))
        score = answers["score_samples"] - forest.offset_
    else:
        depth = summed(x.numbers(), trees, averaged=True).cast(DOUBLE)
        score = -forest.offset_ - depth.constant(2) ** (depth / -usual)
    return answers | {"predict": (score >= 0).cast(INT) * 2 - 1, "decision_function": score}


def trees_embedding(forest: Any, x: Frame) -> Answers:
    trees = [replace(t, values=np.cumsum(~t.inner)[:, None] - 1.0) for t in _tables(forest)]
    leaves, counts = (
        summed(x.numbers(), trees, range(len(trees))),
        [(~t.inner).sum() for t in trees],
    )
    return {"transform": [one_hot(leaves.columns([n]), count) for n, count in enumerate(counts)]}


def gradient_boosting(model: Any, x: Frame) -> Answers:
    trees = [replace(tree, values=tree.values * model.learning_rate) for tree in _tables(model)]
    is_constant = isinstance(model.init_, str | DummyClassifier | DummyRegressor)
    base = model._raw_predict_init(np.zeros((1, x.width), np.float32))[0] if is_constant else 0.0
    if isinstance(model, ensemble.GradientBoostingRegressor):
        if x.conversion.needs_last_bits:
            rounded = Frame.of(x.numbers().cast(np.float32), x)
            start = base if is_constant else ask(model.init_, rounded, "predict")
            return {"predict": last_bits.added_up(x.numbers(), trees, start=start)}
        found = regressed(x.numbers(), trees, base)
        rounded = Frame.of(x.numbers().cast(np.float32), x)
        return {"predict": found if is_constant else found + ask(model.init_, rounded, "predict")}
    if not is_constant:
        raise RefusedError("It starts from another classifier.", 'Use init=None or init="zero".')
    margins = _margins(x, trees, base)
    doubled = (
        margins if margins.width > 1 or isinstance(model._loss.link, LogitLink) else margins * 2
    )
    return {
        "predict": (margins >= 0).cast(INT) if margins.width == 1 else margins.argmax(),
        "predict_proba": _probabilities(x, doubled),
        "decision_function": margins,
    }


def _margins(x: Frame, trees: list[Tree], base: Any) -> Value:
    """The trees take turns among the classes."""
    targets = [number % len(base) for number in range(len(trees))]
    if x.conversion.needs_last_bits:
        return last_bits.added_up(x.numbers(), trees, targets, base)
    return summed(x.numbers(), trees, targets, base)


def _probabilities(x: Frame, margins: Value) -> Value:
    is_exact = x.conversion.needs_last_bits
    return last_bits.probabilities(margins) if is_exact else x.probabilities(margins)


def histogram_boosting(model: Any, x: Frame) -> Answers:
    x = _with_codes(model, x)
    trees = [histogram_table(tree) for own in model._predictors for tree in own]
    base = model._baseline_prediction.ravel()
    if isinstance(model, ensemble.HistGradientBoostingRegressor):
        is_exact = x.conversion.needs_last_bits
        found = _margins(x, trees, base) if is_exact else regressed(x.numbers(), trees, base)
        return {"predict": found if isinstance(model._loss.link, IdentityLink) else found.op("Exp")}
    margins = _margins(x, trees, base)
    return {
        "predict": class_of(margins),
        "predict_proba": _probabilities(x, margins),
        "decision_function": margins,
    }
