"""Asks scikit-learn's trees, one at a time, which leaf a row ends in."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.trees.library import LibraryTrees
from onnx_parity.trees.table import Tree

_MOST_CELLS = 4_000_000


def _on_dense(function: Callable[[Array], Array], rows: Any, buffer: Array) -> Array:
    """Only dense rows can hold a NaN. Clearing just what was written keeps wide rows cheap."""
    found = []
    for start in range(0, rows.shape[0], len(buffer)):
        bounds = rows.indptr[start : start + len(buffer) + 1]
        entries, count = slice(bounds[0], bounds[-1]), len(bounds) - 1
        cells = np.repeat(np.arange(count), np.diff(bounds)), rows.indices[entries]
        buffer[cells] = rows.data[entries]
        found.append(function(buffer[:count]))
        buffer[cells] = 0
    return np.concatenate(found)


def _buffer(rows: Any, dtype: Any) -> Array:
    count, width = rows.shape
    return np.zeros((min(count, _MOST_CELLS // width + 1), width), dtype)


class DecisionTrees(LibraryTrees):
    library = "scikit-learn"

    def __init__(self, tables: Sequence[Tree], estimators: Sequence[Any]) -> None:
        self._trees = [estimator.tree_ for estimator in estimators]
        super().__init__(tables, max(tree.n_features for tree in self._trees))

    def leaf_counts(self) -> list[int]:
        return [tree.n_leaves for tree in self._trees]

    def codes(self, tree: int) -> Mapping[int, Array]:
        counts = getattr(self._trees[tree], "_n_categories", ())
        return {n: np.arange(count) for n, count in enumerate(counts) if count >= 0}

    def answer(self, trees: range, rows: Any, starts: Array) -> list[tuple[Array, Array]]:
        found, buffer = [], _buffer(rows, np.float32)
        for number, (start, end) in zip(trees, itertools.pairwise(starts), strict=True):
            leaves = _on_dense(self._trees[number].apply, rows[start:end], buffer)
            found.append((leaves, self._trees[number].value[leaves]))
        return found


class HistogramTrees(LibraryTrees):
    library = "scikit-learn"

    def __init__(self, tables: Sequence[Tree], model: Any) -> None:
        super().__init__(tables, model.n_features_in_)
        self._predictors = list(itertools.chain.from_iterable(model._predictors))
        self._bins = model._bin_mapper

    def leaf_counts(self) -> list[int]:
        return [predictor.get_n_leaf_nodes() for predictor in self._predictors]

    def codes(self, tree: int) -> Mapping[int, Array]:
        known = self._bins.bin_thresholds_  # of a categorical feature, its codes
        return {int(n): known[n] for n in np.flatnonzero(self._bins.is_categorical_)}

    def answer(self, trees: range, rows: Any, starts: Array) -> list[tuple[Array, Array]]:
        found, buffer = [], _buffer(rows, np.float64)
        known = self._bins.make_known_categories_bitsets()

        def predicted(predictor: Any, own: Any) -> Array:
            return _on_dense(lambda dense: predictor.predict(dense, *known, 1), own, buffer)

        for number, (start, end) in zip(trees, itertools.pairwise(starts), strict=True):
            predictor, own = self._predictors[number], rows[start:end]
            numbered = copy.deepcopy(predictor)  # a predictor gives only values
            numbered.nodes["value"] = np.arange(len(numbered.nodes))
            found.append((predicted(numbered, own), predicted(predictor, own)))
        return found
