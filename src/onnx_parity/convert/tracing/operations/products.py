"""Products with fitted arrays, and distances to fitted points."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.spatial.distance
from sklearn import preprocessing
from sklearn.metrics import pairwise

from onnx_parity.convert.tracing.objects.base import StandIn, holds_stand_in
from onnx_parity.convert.tracing.objects.conversions import as_array
from onnx_parity.convert.tracing.objects.grids import Array, Row, Series, slots_of, unpacked
from onnx_parity.convert.tracing.objects.registry import FUNCTIONS, fixed_method, function, method
from onnx_parity.convert.tracing.objects.scalars import scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.reductions import side_by_side
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import Cell, Kind, flag, number_of, truth
from onnx_parity.graph.arithmetic import normalized
from onnx_parity.graph.values import DOUBLE, FLOAT, Accuracy, Value


def _vectors(thing: Any) -> tuple[Array, Value]:
    """Return an array that has one vector for each row, and those vectors."""
    array = as_array(thing)
    if array.axis == array.slots.ndim - 1 or array.slots.size != array.slots.shape[-1]:
        current().refuse_batch(f"combines the rows with `{current().operation}`")
    with current().within(array.rows.mask, is_scalar=False):
        return array, side_by_side(array.slots)[0]


def _like(array: Array, values: Value) -> Array:
    values = values.at_most(Accuracy.FLOAT32) if values.dtype == FLOAT else values
    slots = unpacked(Cell.of(Kind.FLOAT, values, values.dtype), values.width)
    return Array(slots.reshape(*array.slots.shape[:-1], -1), array.axis, array.rows)


def _fixed(values: Any) -> Any:
    if holds_stand_in(values) or values is None:
        current().refuse_batch(f"compares the rows with each other in `{current().operation}`")
    return values.toarray() if scipy.sparse.issparse(values) else np.asarray(values)


@fixed_method(np.ndarray, "dot")
@function(np.dot)
def _numpy_dot(left: Any, right: Any) -> Any:
    """It goes by position, where pandas goes by label."""
    return _dot(*(as_array(own) if holds_stand_in(own) else _fixed(own) for own in (left, right)))


def _in_type(found: Array, dtype: Any) -> Array:
    """A product of integers or of booleans is one too."""
    if dtype.kind not in "biu":
        return found
    cells = (
        flag(truth(own), dtype)
        if dtype.kind == "b"
        else Cell.of(Kind.INT, number_of(own), dtype, widened=True)
        for own in found.cells()
    )
    return found.like(slots_of(cells, found.slots.shape))


@method("array sparse DataFrame row", "dot")
@function(np.matmul)
def _dot(left: Any, right: Any) -> Any:
    if isinstance(right, Row) and isinstance(left, Row | pd.Series):
        return FUNCTIONS[np.sum].run(as_array(right * left))
    if holds_stand_in(left) and holds_stand_in(right):
        first, second = as_array(left), as_array(right)
        if first.slots.ndim > 1 or second.slots.ndim > 1:
            _fixed(right)
        return FUNCTIONS[np.sum].run(first * second)
    if not holds_stand_in(left):
        turned = _dot(as_array(right).attribute("T"), _fixed(left).T)
        return turned.attribute("T") if isinstance(turned, Array) else turned
    labels = (
        left.names if isinstance(left, Table) else left.labels if isinstance(left, Row) else None
    )
    if labels is not None and isinstance(right, pd.Series | pd.DataFrame):
        right = right.loc[labels]
    (array, vectors), weights = _vectors(left), _fixed(right)
    dtype = FLOAT if np.result_type(vectors.dtype, weights.dtype) == FLOAT else DOUBLE
    found = _like(array, vectors.cast(dtype) @ weights.reshape(vectors.width, -1).astype(dtype))
    found = _in_type(found, np.result_type(array.dtype, weights.dtype))
    if isinstance(left, Table):
        if weights.ndim == 1:
            return Series(found.slots.flat[0], left.rows)
        return Table(
            getattr(right, "columns", pd.RangeIndex(found.slots.size)), found.slots.flat, left.rows
        )
    if weights.ndim > 1:
        return found
    return found.like(found.slots[..., 0]) if found.slots.ndim > 1 else scalar(found.cells()[0])


def _squared_distances(vectors: Value, points: Any) -> Value:
    """By scikit-learn's formula, which rounds otherwise than a sum of squared differences."""
    x, points = vectors.cast(DOUBLE), _fixed(points).astype(float)
    squares: Value = (x @ points.T) * -2 + x.reduced("ReduceSumSquare") + (points**2).sum(axis=1)
    return squares.clipped(0)


def _finite(thing: Any) -> tuple[Array, Value]:
    array, vectors = _vectors(thing)
    with current().within(array.rows.mask, is_scalar=False):
        current().stop((abs(vectors) < np.inf).op("Not"), ValueError("a value is NaN or infinite"))
    return array, vectors


@function(pairwise.rbf_kernel)
def _rbf_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> StandIn:
    array, vectors = _finite(X)
    gamma = 1 / vectors.width if gamma is None else gamma
    return _like(array, (_squared_distances(vectors, Y) * -gamma).op("Exp"))


@function(pairwise.euclidean_distances)
def _euclidean_distances(X: Any, Y: Any = None, *, squared: bool = False) -> StandIn:
    array, vectors = _finite(X)
    squares = _squared_distances(vectors, Y)
    return _like(array, squares if squared else squares.op("Sqrt"))


@function(scipy.spatial.distance.cdist)
def _cdist(XA: Any, XB: Any, metric: str = "euclidean") -> StandIn:
    (array, vectors), points = _vectors(XA), _fixed(XB).astype(float)
    away = vectors.cast(DOUBLE).reshaped(0, 1, vectors.width) - points[None]
    sums = abs(away).reduced() if metric == "cityblock" else away.reduced("ReduceSumSquare")
    sums = sums.reshaped(0, len(points))
    return _like(
        array, {"euclidean": sums.op("Sqrt"), "sqeuclidean": sums, "cityblock": sums}[metric]
    )


@function(pairwise.cosine_similarity)
def _cosine_similarity(X: Any, Y: Any = None) -> StandIn:
    array, vectors = _finite(X)
    points = preprocessing.normalize(_fixed(Y).astype(float))
    return _like(array, normalized(vectors.cast(DOUBLE), "l2") @ points.T)


@function(preprocessing.normalize)
def _normalize(X: Any, norm: str = "l2") -> StandIn:
    array, vectors = _finite(X)
    return type(array)(_like(array, normalized(vectors, norm)).slots, array.axis, array.rows)
