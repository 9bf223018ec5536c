"""Copies of an estimator that choose differently among equally near neighbours.

Distances are equal if scikit-learn's own numbers say so, up to the last bits of their type.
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
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.frameworks.code.contents import is_library_model
from onnx_parity.frameworks.sklearn.parts import parts
from onnx_parity.inputs.structure import SomeRows
from onnx_parity.inputs.table import count_of

_LAST_BITS = {np.dtype(np.float32): 2.0**-20, np.dtype(np.float64): 2.0**-46}  # of a distance
_NOISE = 1e-13  # of the rows' squares: what scikit-learn makes of a distance of zero
_TRIES = 64


class TieBreaks:
    def __init__(self, estimator: Any) -> None:
        self._original = estimator
        self._copy: Any = None
        self.are_possible = bool(_searchers(estimator))
        self._try, self._within = 0, 0.0
        self._saw_tie = False

    def copies(self, within: float) -> Iterator[Any]:
        """Yield the copy, set to another order each time. Ends once a use of it meets no tie.

        Distances that differ by the share `within` count as equal too.
        """
        if not self.are_possible:
            return
        if self._copy is None:
            try:
                with asking_a_model():
                    self._copy = copy.deepcopy(self._original)
            except RowsRefusedError:  # users' code can hold what cannot be copied
                return
            shared = set(map(id, _searchers(self._original)))  # the globals of users' functions
            for searcher in _searchers(self._copy):
                if id(searcher) not in shared:
                    self._take_over(searcher)
        for self._try in range(_TRIES):
            self._saw_tie, self._within = False, within
            yield self._copy
            if not self._saw_tie:
                return

    def _priorities(self, count: int) -> Array:
        """First the lowest index wins, as in ONNX's TopK; then the highest; then chance."""
        if self._try < 2:
            return np.arange(count) * (1 - 2 * self._try)
        return np.random.default_rng(self._try).permutation(count)

    def _reach(self, distances: Array) -> Array:
        """Return, for each distance, the largest one that is equal to it."""
        return np.asarray(distances * (1 + max(self._within, _LAST_BITS[distances.dtype])))

    def _order(self, distances: Array, priorities: Array, k: int) -> Array:
        """Return the places of the first `k` of each row's sorted distances, ties reordered."""
        is_further = ~(distances[:, 1:] <= self._reach(distances)[:, :-1])
        self._saw_tie |= not is_further[:, :k].all()
        groups = np.cumsum(np.c_[np.zeros(len(distances), int), is_further], axis=1)
        return np.asarray(np.lexsort((priorities, groups))[:, :k])

    def _take_over(self, searcher: Any) -> None:
        if isinstance(searcher, KNNImputer):
            searcher._calc_impute = functools.partial(self._impute, searcher)
            return
        search = copy.copy(searcher).kneighbors
        known = searcher.n_samples_fit_

        def kneighbors(X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
            k = n_neighbors or searcher.n_neighbors
            for width in (k + 16, k + 256, k + 4096):
                distances, indices = search(X, n_neighbors=min(width, known))
                if width >= known or (distances[:, -1] > self._reach(distances[:, k - 1])).all():
                    break
            order = self._order(distances, self._priorities(known)[indices], k)
            chosen = tuple(np.take_along_axis(a, order, axis=1) for a in (distances, indices))
            return chosen if return_distance else chosen[1]

        searcher.kneighbors = kneighbors
        searcher._fit_method = "kd_tree"  # for "brute", classifiers bypass `kneighbors`

    def _impute(self, imputer: Any, distances: Array, count: int, *donors: Array) -> Any:
        """Hide all donors but the chosen ones, since scikit-learn's own sort is unstable."""
        is_zero = distances**2 < _NOISE * np.nanmean(imputer._fit_X**2)
        ranked = np.where(is_zero, 0, distances)
        by_distance = np.argsort(ranked, axis=1)
        priorities = self._priorities(distances.shape[1])[by_distance]
        order = self._order(np.take_along_axis(ranked, by_distance, axis=1), priorities, count)
        nearest = np.take_along_axis(by_distance, order, axis=1)
        kept = np.full_like(distances, np.nan)
        np.put_along_axis(kept, nearest, np.take_along_axis(distances, nearest, axis=1), axis=1)
        return KNNImputer._calc_impute(imputer, kept, count, *donors)


def _searches(estimator: Any) -> bool:
    searches = hasattr(type(estimator), "kneighbors") or isinstance(estimator, KNNImputer)
    return searches and is_library_model(estimator)


def _searchers(estimator: Any) -> list[Any]:
    return [part.estimator for part in parts(estimator) if _searches(part.estimator)]


def tied_rows(estimator: Any, rows: Any) -> list[int]:
    """Return the rows whose last neighbour is as near as the next, within the float32 tolerance.

    A bundle keeps them for the stages that have no estimator to ask.
    """
    tied = np.zeros(count_of(rows), bool)
    for part in (part for part in parts(estimator) if _searches(part.estimator)):
        try:
            searcher, seen = part.estimator, part.view(copy.deepcopy(rows))
        except RowsRefusedError:  # users' code does not call it
            continue
        places = seen.places if isinstance(seen, SomeRows) else slice(None)
        seen = seen.rows if isinstance(seen, SomeRows) else seen
        k = searcher.n_neighbors + (getattr(searcher, "mode", None) == "distance")
        if isinstance(searcher, KNNImputer):
            seen = np.asarray(seen, float)
            distances = nan_euclidean_distances(seen, searcher._fit_X.astype(float))
            for gaps, absent in zip(np.isnan(seen).T, searcher._mask_fit_X.T, strict=True):
                nearest = np.sort(distances[:, ~absent], axis=1)
                tied[places] |= gaps & _has_tie(nearest[:, k - 1 : k + 1])
        else:
            distances = searcher.kneighbors(seen, min(k + 1, searcher.n_samples_fit_))[0]
            gives_order = isinstance(searcher, NearestNeighbors)
            tied[places] |= _has_tie(distances if gives_order else distances[:, k - 1 :])
    return list(np.flatnonzero(tied).tolist())


def _has_tie(distances: Array) -> Array:
    equal = np.diff(distances, axis=1) <= FLOAT32_BOUND * distances[:, 1:]
    return np.asarray(equal.any(axis=1))
