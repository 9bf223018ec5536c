"""The places where a fitted estimator's answer steps: splits, bin edges and thresholds."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_parity.oracles.parts import Part, View
from onnx_parity.probes.trees import Box, Tree


@dataclass(frozen=True)
class Split:
    view: View
    feature: int
    threshold: float
    box: Callable[[], Box] = dict  # where a row must lie to reach it; costly, so made on demand
    is_rounded: bool = False  # every export moves it to the nearest float32


def splits_of(part: Part) -> Iterator[Split]:
    estimator, view = part.estimator, part.view
    if hasattr(estimator, "tree_"):
        tree = estimator.tree_
        inner = tree.children_left >= 0
        children = (tree.children_left, tree.children_right)
        places = (tree.feature, tree.threshold)
        yield from tree_splits(view, Tree(*places, children, inner, inner, tree.value))
    elif hasattr(estimator, "_predictors"):  # histogram gradient boosting
        if (encoder := estimator._preprocessor) is not None:  # it moves categories to the front
            view = functools.partial(_encoded, encoder, view)
        for nodes in (tree.nodes for trees in estimator._predictors for tree in trees):
            inner = nodes["is_leaf"] == 0
            numeric = inner & (nodes["is_categorical"] == 0)
            children = (nodes["left"], nodes["right"])
            places = (nodes["feature_idx"], nodes["num_threshold"])
            yield from tree_splits(view, Tree(*places, children, inner, numeric), is_rounded=True)
    else:
        for feature, thresholds in enumerate(_thresholds(estimator)):
            yield from (Split(view, feature, float(threshold)) for threshold in thresholds)


def _encoded(encoder: Any, view: View, rows: Any) -> Any:
    return encoder.transform(view(rows))


def _thresholds(estimator: Any) -> list[Any]:
    """Return, for each feature, the values at which the estimator changes its rule."""
    if hasattr(estimator, "bin_edges_"):
        return [edges[np.isfinite(edges)] for edges in estimator.bin_edges_]
    if getattr(estimator, "clip", False) and hasattr(estimator, "data_min_"):
        return list(zip(estimator.data_min_, estimator.data_max_, strict=True))
    name = {"Binarizer": "threshold", "BernoulliNB": "binarize"}.get(type(estimator).__name__)
    threshold = getattr(estimator, name) if name else None
    return [] if threshold is None else [[threshold]] * getattr(estimator, "n_features_in_", 0)


def tree_splits(view: View, tree: Tree, *, is_rounded: bool = False) -> Iterator[Split]:
    nodes = np.flatnonzero(tree.numeric & np.isfinite(tree.thresholds))
    for node, feature, threshold in zip(
        nodes.tolist(), tree.features[nodes].tolist(), tree.thresholds[nodes].tolist(), strict=True
    ):
        yield Split(view, feature, threshold, functools.partial(tree.box, node), is_rounded)
