"""Copies of an estimator that choose differently among equally near neighbours.

Each copy is as right as the original, so an export that matches one of them is right too.
"""

import copy
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.impute import KNNImputer
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.neighbors import NearestNeighbors

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.comparator.tolerance import FLOAT32_BOUND
from onnx_parity.frameworks.sklearn.parts import parts

_EQUAL_WITHIN = 8 * float(np.finfo(np.float32).eps)  # relative; an export sums in float32
_NOISE = 1e-13  # of the rows' squares: what scikit-learn makes of a distance of zero
_TRIES = 64


class TieBreaks:
    def __init__(self, estimator: Any) -> None:
        self._original = estimator
        self._copy: Any = None
        self._imputers: list[Any] = []
        self.are_possible = bool(_searchers(estimator))
        self._try = 0
        self._saw_tie = False

    def __iter__(self) -> Iterator[Any]:
        """Yield the copy, set to another order each time. Ends once a use of it meets no tie."""
        if not self.are_possible:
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
            searcher._calc_impute = functools.partial(_first_among_equals, searcher)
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
            keys = distances * (1 + blur) if self._try else np.float32(distances**2)
            order = np.lexsort((priorities, keys))[:, :k]
            chosen = tuple(np.take_along_axis(a, order, axis=1) for a in (distances, indices))
            return chosen if return_distance else chosen[1]

        searcher.kneighbors = kneighbors
        searcher._fit_method = "kd_tree"  # for "brute", classifiers bypass `kneighbors`


def _first_among_equals(imputer: Any, distances: Array, count: int, *donors: Array) -> Any:
    """scikit-learn lets rounding and an unstable sort choose among equally near donors."""
    squares = distances**2
    squares[squares < _NOISE * np.nanmean(imputer._fit_X**2)] = 0
    nearest = np.argsort(np.float32(squares), axis=1, kind="stable")[:, :count]
    kept = np.full_like(distances, np.nan)
    np.put_along_axis(kept, nearest, np.take_along_axis(distances, nearest, axis=1), axis=1)
    return KNNImputer._calc_impute(imputer, kept, count, *donors)


def _searches(estimator: Any) -> bool:
    return hasattr(type(estimator), "kneighbors") or isinstance(estimator, KNNImputer)


def _searchers(estimator: Any) -> list[Any]:
    return [part.estimator for part in parts(estimator) if _searches(part.estimator)]


def tied_rows(estimator: Any, rows: Any) -> list[int]:
    """Return the rows whose last neighbour is as near as the next, within the float32 tolerance.

    A bundle keeps them for the stages that have no estimator to ask.
    """
    tied = np.zeros(len(rows), bool)
    for part in (part for part in parts(estimator) if _searches(part.estimator)):
        searcher, seen = part.estimator, part.view(copy.deepcopy(rows))
        k = searcher.n_neighbors + (getattr(searcher, "mode", None) == "distance")
        if isinstance(searcher, KNNImputer):
            seen = np.asarray(seen, float)
            distances = nan_euclidean_distances(seen, searcher._fit_X.astype(float))
            for gaps, absent in zip(np.isnan(seen).T, searcher._mask_fit_X.T, strict=True):
                tied |= gaps & _has_tie(np.sort(distances[:, ~absent], axis=1)[:, k - 1 : k + 1])
        else:
            distances = searcher.kneighbors(seen, min(k + 1, searcher.n_samples_fit_))[0]
            gives_order = isinstance(searcher, NearestNeighbors)
            tied |= _has_tie(distances if gives_order else distances[:, k - 1 :])
    return list(np.flatnonzero(tied).tolist())


def _has_tie(distances: Array) -> Array:
    equal = np.diff(distances, axis=1) <= FLOAT32_BOUND * distances[:, 1:]
    return np.asarray(equal.any(axis=1))
