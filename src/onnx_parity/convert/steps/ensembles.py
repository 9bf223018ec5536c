"""Estimators that combine the answers of others: by class, by vote, by target or by stacking."""

import math
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.tree import DecisionTreeClassifier

from onnx_parity.convert.dispatch import answer, ask, named, per_method, transformed
from onnx_parity.convert.frame import Answer, Answers, Frame
from onnx_parity.convert.sharing import latest
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.frameworks.sklearn.parts import last_part, own_categories, parts
from onnx_parity.frameworks.sklearn.private import ForestClassifier
from onnx_parity.graph.arithmetic import (
    affine,
    class_of,
    one_hot,
    shares,
    two_classes,
    weighted_mean,
)
from onnx_parity.graph.values import DOUBLE, INT, Value, joined

_SMALL_LEAVES = 2520  # every number up to ten divides it
_MOST_PARTS = 2**21  # of which float32 can still tell one from the next


def _score(member: Any, x: Frame, method: str | None = None) -> Value:
    """Return a two-class member's score for the second class. By default margins come first."""
    methods = [method] if method else ["decision_function", "predict_proba", "predict"]
    if type(member).__name__ == "_ConstantPredictor":
        return x.blocks[0].filled(np.ravel(member.y_)[:1], DOUBLE)
    with named("estimator"):
        scores = ask(member, x, next(name for name in methods if hasattr(member, name)))
    return scores.columns([scores.width - 1])


def _threshold(member: Any) -> float:
    return 0.0 if hasattr(member, "decision_function") and is_classifier(member) else 0.5


def _takes_last_of_tied() -> bool:
    """Older releases of scikit-learn take the last of tied classes, and newer ones the first."""
    rows = np.zeros((3, 1))
    return bool(OneVsRestClassifier(DummyClassifier()).fit(rows, [0, 1, 2]).predict(rows)[0])


@per_method
def one_vs_rest(model: Any, x: Frame, method: str) -> Answer:
    wanted = None if method == "predict" else method
    scores = joined([_score(member, x, wanted) for member in model.estimators_])
    if method == "predict":
        if model.label_binarizer_.y_type_ == "multiclass":
            return scores.argmax(last=_takes_last_of_tied())
        return (scores > _threshold(model.estimators_[0])).cast(INT)
    if method == "predict_proba" and not model.multilabel_:
        return two_classes(scores) if scores.width == 1 else shares(scores)
    return scores


def _pairs(count: int) -> tuple[Array, Array]:
    first, second = (np.eye(count)[side] for side in np.triu_indices(count, 1))
    return first, second


def one_vs_one_votes(second_wins: Value, count: int) -> Value:
    first, second = _pairs(count)
    return affine(second_wins.cast(DOUBLE), second - first, first.sum(axis=0))


def one_vs_one_scores(second_wins: Value, confidences: Value, count: int) -> Value:
    """The confidences add less than a third of a vote, and so only break ties."""
    first, second = _pairs(count)
    total = confidences.cast(DOUBLE) @ (second - first)
    return one_vs_one_votes(second_wins, count) + total / ((abs(total) + 1) * 3)


@per_method
def one_vs_one(model: Any, x: Frame, method: str) -> Answer:
    if method == "predict":
        scores = ask(model, x, "decision_function")
        return (
            (scores > _threshold(model.estimators_[0])).cast(INT)
            if scores.width == 1
            else scores.argmax()
        )
    confidences = joined([_score(member, x) for member in model.estimators_])
    wins = joined([ask(member, x, "predict") for member in model.estimators_])
    scores = one_vs_one_scores(wins, confidences, len(model.classes_))
    return scores.columns([1]) if scores.width == 2 else scores


def as_fractions(member: Any, scores: Value, method: str) -> Value:
    """Restore a tree's or a forest's probabilities, such as 3/10, from float32.

    They often tie with another member's or with a threshold, and then their last bit decides.
    """
    last = last_part(member).estimator
    if method != "predict_proba" or not isinstance(last, ForestClassifier | DecisionTreeClassifier):
        return scores
    count = len(getattr(last, "estimators_", [last]))
    parts = common if (common := math.lcm(_SMALL_LEAVES, count)) < _MOST_PARTS else count
    wide = scores.cast(DOUBLE)
    nearest = (wide * parts).op("Round") / parts
    return wide.replaced(abs(nearest - wide) <= np.finfo(np.float32).eps, nearest)


def _members(model: Any, x: Frame, methods: list[str]) -> list[Value]:
    names, found = [name for name, member in model.estimators if member != "drop"], []
    for name, member, method in zip(names, model.estimators_, methods, strict=False):
        with named(name):
            found.append(as_fractions(member, ask(member, x, method), method))
    return found


@per_method
def voting(model: Any, x: Frame, method: str) -> Answer:
    if method == "predict" and getattr(model, "voting", None) == "soft":
        return ask(model, x, "predict_proba").argmax()
    answers = _members(model, x, [method] * len(model.estimators_))
    if method == "predict" and is_classifier(model):
        votes = [one_hot(label, len(model.classes_)).cast(DOUBLE) for label in answers]
        return weighted_mean(votes, model._weights_not_none).argmax()
    return weighted_mean(answers, model._weights_not_none)


@per_method
def stacking(model: Any, x: Frame, method: str) -> Answer:
    if method != "transform":
        features = transformed(model, x)
        with named("final_estimator"):
            return answer(model.final_estimator_, features, method)
    blocks = [
        value.columns([1]) if used == "predict_proba" and value.width == 2 else value
        for value, used in zip(
            _members(model, x, model.stack_method_), model.stack_method_, strict=True
        )
    ]
    return [*blocks, *latest(x).blocks] if model.passthrough else blocks


def ada_boost(model: Any, x: Frame) -> Answers:
    """skl2onnx has it in float32 only, which would round the categories of its members."""
    is_samme = getattr(model, "algorithm", "SAMME") != "SAMME.R"  # the default before 1.6
    if not (is_samme and any(own_categories(part.estimator) for part in parts(model))):
        return {}
    count = len(model.classes_)
    with named("estimator"):
        votes = [one_hot(ask(own, x, "predict"), count).cast(DOUBLE) for own in model.estimators_]
    mean = weighted_mean(votes, model.estimator_weights_[: len(votes)])
    scores = (mean * count - 1) / (count - 1)
    margins = scores.columns([1]) - scores.columns([0]) if count == 2 else scores
    return {
        "predict": class_of(margins),
        "predict_proba": (scores / (count - 1)).op("Softmax"),
        "decision_function": margins,
    }


@per_method
def multi_output(model: Any, x: Frame, method: str) -> Answer:
    with named("estimator"):
        answers = [ask(member, x, method) for member in model.estimators_]
    return answers if method == "predict_proba" else joined(answers)
