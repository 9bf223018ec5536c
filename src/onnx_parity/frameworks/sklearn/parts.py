"""Finds every fitted estimator inside another, and what input each one gets."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import RFE, SelectorMixin
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from onnx_parity.core.errors import asking_a_model
from onnx_parity.frameworks.boosting.libraries import Boosted
from onnx_parity.inputs.structure import View


@dataclass(frozen=True)
class Part:
    estimator: Any
    view: View


def _same(rows: Any) -> Any:
    return rows


def _then(first: View, second: View) -> View:
    return lambda rows: second(first(rows))


def _through(view: View, step: Any) -> View:
    return _then(view, asking_a_model()(step.transform))


def selected(rows: Any, columns: Any) -> Any:
    """Select columns as a `ColumnTransformer` does."""
    if scipy.sparse.issparse(rows):
        rows = rows.tocsr()
    elif isinstance(rows, list):
        rows = np.array(rows, object)
    return _safe_indexing(rows, columns, axis=1)


def _selecting(view: View, columns: Any) -> View:
    return _then(view, functools.partial(selected, columns=columns))


def parts(estimator: Any, view: View = _same) -> Iterator[Part]:
    """Yield `estimator` and all that it uses to answer. Parts with one input share one view."""
    if isinstance(estimator, BaseEstimator | Boosted):
        yield Part(estimator, view)
    if not isinstance(estimator, BaseEstimator) or isinstance(estimator, Boosted):
        return
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from parts(step, view)
            if hasattr(step, "transform"):
                view = _through(view, step)
    elif isinstance(estimator, ColumnTransformer):
        for _, transformer, columns in estimator.transformers_:
            if np.size(columns):
                yield from parts(transformer, _selecting(view, columns))
    elif isinstance(estimator, FeatureUnion):
        for _, transformer in estimator.transformer_list:
            yield from parts(transformer, view)
    elif isinstance(estimator, RFE):
        yield from parts(estimator.estimator_, _through(view, estimator))
    elif hasattr(estimator, "estimators_features_"):
        for member, columns in zip(
            estimator.estimators_, estimator.estimators_features_, strict=True
        ):
            # An isolation forest draws a permutation of all columns, and then ignores it.
            is_whole = len(columns) == estimator.n_features_in_ and hasattr(estimator, "offset_")
            yield from parts(member, view if is_whole else _selecting(view, columns))
    elif not isinstance(estimator, SelectorMixin):
        for member in members(estimator):
            yield from parts(member, view)
        if hasattr(estimator, "final_estimator_"):
            yield from parts(estimator.final_estimator_, _through(view, estimator))


def members(estimator: Any) -> list[Any]:
    state = vars(estimator)
    if "calibrated_classifiers_" in state:
        return [calibrated.estimator for calibrated in state["calibrated_classifiers_"]]
    if "estimators_" in state:  # an ensemble's `estimator_` is only its unfitted template
        found = state["estimators_"]
        return list(found.ravel() if isinstance(found, np.ndarray) else found)
    if type(estimator).__name__ == "FrozenEstimator":
        return [estimator.estimator]
    return [
        member
        for name, member in state.items()
        if name.endswith("_")
        and name != "final_estimator_"
        and isinstance(member, BaseEstimator | Boosted)
    ]


def last_part(estimator: Any) -> Part:
    """Return the estimator that gives the answers, behind pipelines and searches."""
    view: View = _same
    while True:
        if isinstance(estimator, Pipeline) and hasattr(estimator.steps[-1][1], "fit"):
            for _, step in estimator.steps[:-1]:
                if hasattr(step, "transform"):
                    view = _through(view, step)
            estimator = estimator.steps[-1][1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            return Part(estimator, view)


def children(estimator: Any, rows: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name, the estimator and the right input of each step or branch, in order."""
    if isinstance(estimator, Pipeline):
        steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
        for position, (name, step) in enumerate(steps, start=1):
            yield name, step, rows
            rows = step.transform(rows.copy()) if position < len(steps) else rows
    elif isinstance(estimator, ColumnTransformer):
        for name, branch, columns in estimator.transformers_:
            if hasattr(branch, "fit") and np.size(columns):
                yield name, branch, selected(rows, columns)
    elif isinstance(estimator, FeatureUnion):
        yield from ((n, b, rows) for n, b in estimator.transformer_list if hasattr(b, "fit"))
