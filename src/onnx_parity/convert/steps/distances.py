"""Distances from rows to stored ones, in float64 and in scikit-learn's order of operations."""

import functools
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.arithmetic import affine, normalized
from onnx_parity.graph.values import Value, joined

_POWERS = {"euclidean": 2, "l2": 2, "sqeuclidean": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
_POWERS |= {"chebyshev": 0, "infinity": 0}  # 0 stands for the largest difference


def unit_rows(rows: Array) -> Array:
    sizes = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(sizes == 0, 1, sizes))


def centre_of(rows: Array) -> Array:
    """Return a middle value of each column. Whole numbers stay whole around it, and so exact."""
    with warnings.catch_warnings(action="ignore"):  # a column may have no value
        return np.asarray(np.nan_to_num(np.nanquantile(rows, 0.5, axis=0, method="lower")))


def squared_distances(x: Value, rows: Array, factor: float = 1) -> Value:
    """Return `factor` times each, by one product. Centring keeps that from losing digits."""
    centre = centre_of(rows)
    x, rows = x - centre, rows - centre
    weights = np.vstack([-2 * rows.T, np.ones(len(rows))])
    return affine(
        joined([x, x.reduced("ReduceSumSquare")]), factor * weights, factor * (rows**2).sum(axis=1)
    )


class Metric:
    """A search ranks by the *reduced* distance, which lacks the last root, as scikit-learn does."""

    def __init__(self, model: Any) -> None:
        name, settings = model.effective_metric_, model.effective_metric_params_
        self.rows = as_array(model._fit_X).astype(float)
        self._is_cosine = name == "cosine"
        if name in ("minkowski", "p") and settings.get("w") is None:
            self.power = float(settings.get("p", model.p))
        elif name in _POWERS or self._is_cosine:
            self.power = _POWERS.get(name, 1)
        else:
            raise RefusedError(
                f"Its metric {getattr(name, '__name__', name)} cannot be converted.",
                "Use euclidean, manhattan, chebyshev, minkowski or cosine, with a scaler for "
                "weights.",
            )
        self._root = 1.0 if name == "sqeuclidean" else self.power or 1.0
        # Only a search by brute force expands the square. A tree subtracts, and loses no digit.
        self.is_expanded = self.power == 2 and model._fit_method == "brute"

    def reduced(self, x: Value) -> Value:
        """Return the reduced distance to each stored row."""
        if self._is_cosine:
            return affine(normalized(x, "l2"), -unit_rows(self.rows).T, 1).clipped(0, 2)
        if self.is_expanded:
            return squared_distances(x, self.rows)
        return self.summed(x.columns([n]) - column for n, column in enumerate(self.rows.T))

    def summed(self, gaps: Iterable[Value]) -> Value:
        """Add up column by column, since all differences at once would take too much memory."""
        if self.power == 2:
            terms = (gap * gap for gap in gaps)
        else:
            terms = (abs(gap) if self.power in (0, 1) else abs(gap) ** self.power for gap in gaps)
        return functools.reduce(lambda a, b: a.combined("Add" if self.power else "Max", b), terms)

    def whole(self, reduced: Value) -> Value:
        if self._root == 1:
            return reduced
        return reduced.op("Sqrt") if self._root == 2 else reduced ** (1 / self._root)

    def reduce(self, distance: float) -> float:
        return float(distance**self._root)
