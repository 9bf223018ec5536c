"""Finds columns that a model accepts or refuses alike, so that a few can be asked for all."""

import contextlib
from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator

from onnx_parity.frameworks.boosting.libraries import Boosted
from onnx_parity.frameworks.sklearn.parts import children, front_and_last, parts, unwrapped


def alike_columns(estimator: Any) -> list[list[int]]:
    """Return groups of columns that go through the same steps, none of which tells them apart."""
    front, last = front_and_last(estimator := unwrapped(estimator))
    first, *rest = *(step.estimator for step in front), last
    if not isinstance(first, ColumnTransformer):
        is_alike = not _tells_apart(estimator)
        return [list(range(getattr(estimator, "n_features_in_", 0)))] if is_alike else []
    if any(map(_tells_apart, rest)):
        return []
    routes: dict[int, list[str]] = {index: [] for index in range(first.n_features_in_)}
    for branch in (branches := children(first)):
        for index in branch.indices:
            routes[index].append(branch.name)
    apart = {branch.name for branch in branches if _tells_apart(branch.estimator)}
    groups = defaultdict(list)
    for index, route in routes.items():
        if apart.isdisjoint(route):
            groups[tuple(route)].append(index)
    return list(groups.values())


def _tells_apart(estimator: Any) -> bool:
    return any(_is_by_column(part.estimator) for part in parts(estimator))


def _is_by_column(step: Any) -> bool:
    if isinstance(step, SelectorMixin):  # one that lets NaN through may drop its column
        with contextlib.suppress(ValueError):
            step.transform(np.full((1, step.n_features_in_), np.nan))
            return True
        return False
    is_known = type(step).__module__.startswith("sklearn.") or isinstance(step, Boosted)
    return (
        not is_known
        or isinstance(step, ColumnTransformer | MissingIndicator)
        or any(
            getattr(step, name, None) is not None
            for name in ("categories_", "estimators_features_", "func")
        )
    )
