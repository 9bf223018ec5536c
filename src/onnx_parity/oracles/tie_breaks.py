"""Copies of an estimator that choose differently among equally near neighbours.

Each copy is as right as the original, so an export that matches one of them is right too.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.impute import KNNImputer

from onnx_parity.comparison.leaves import Array
from onnx_parity.oracles.parts import parts

_EQUAL_WITHIN = 8 * float(np.finfo(np.float32).eps)  # relative; an export sums in float32
_TRIES = 64


class TieBreaks:
    def __init__(self, estimator: Any) -> None:
        self._original = estimator
        self._copy: Any = None
        self._imputers: list[Any] = []
        self._possible = bool(_searchers(estimator))
        self._try = 0
        self._saw_tie = False

    def __iter__(self) -> Iterator[Any]:
        """Yield the copy, set to another order each time. Ends once a use of it meets no tie."""
        if not self._possible:
            return
        if self._copy is None:
            self._copy = copy.deepcopy(self._original)
            for searcher in _searchers(self._copy):
                self._take_over(searcher)
        for self._try in range(_TRIES):
            self._saw_tie = bool(self._imputers)
            for imputer, rows, mask in self._imputers:
                order = np.argsort(self._priorities(len(rows)))
                imputer._fit_X, imputer._mask_fit_X = rows[order], mask[order]
            yield self._copy
            if not self._saw_tie:
                return

    def _priorities(self, count: int) -> Array:
        """First the lowest index wins, as in ONNX's TopK; then the highest; then chance."""
        if self._try < 2:
            return np.arange(count) * (1 - 2 * self._try)
        return np.random.default_rng(self._try).permutation(count)

    def _take_over(self, searcher: Any) -> None:
        if isinstance(searcher, KNNImputer):
            self._imputers.append((searcher, searcher._fit_X, searcher._mask_fit_X))
            return
        search = copy.copy(searcher).kneighbors
        known = searcher.n_samples_fit_

        def kneighbors(X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
            k = n_neighbors or searcher.n_neighbors
            for width in (k + 16, k + 256, k + 4096):
                distances, indices = search(X, n_neighbors=min(width, known))
                reach = distances * (1 + _EQUAL_WITHIN)
                if width >= known or (distances[:, -1] > reach[:, k - 1]).all():
                    break
            self._saw_tie |= bool((distances[:, 1:] <= reach[:, :-1])[:, :k].any())
            priorities = self._priorities(known)[indices]
            # A random try also reorders distances that differ only by rounding.
            blur = _EQUAL_WITHIN * priorities / known * (self._try > 1)
            order = np.lexsort((priorities, distances * (1 + blur)))[:, :k]
            chosen = tuple(np.take_along_axis(a, order, axis=1) for a in (distances, indices))
            return chosen if return_distance else chosen[1]

        searcher.kneighbors = kneighbors
        searcher._fit_method = "kd_tree"  # for "brute", classifiers bypass `kneighbors`


def _searchers(estimator: Any) -> list[Any]:
    return [
        part.estimator
        for part in parts(estimator)
        if hasattr(type(part.estimator), "kneighbors") or isinstance(part.estimator, KNNImputer)
    ]
