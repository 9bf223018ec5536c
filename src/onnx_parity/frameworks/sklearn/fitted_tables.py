"""Finds the tables that an estimator stores, and asks it which of their entries a row reaches."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import nan_euclidean_distances, pairwise_kernels

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import asking_a_model
from onnx_parity.frameworks.sklearn.methods import calibrated_method
from onnx_parity.frameworks.sklearn.parts import Part, sklearn_classes
from onnx_parity.inputs.structure import Knots, StoredRows, View, then

# By class, the attribute that holds its table.
_VECTORS = {
    "BaseLibSVM": "support_vectors_",
    "KernelRidge": "X_fit_",
    "KernelPCA": "X_fit_",
    "Nystroem": "components_",
    "GaussianProcessRegressor": "X_train_",
    "_BinaryGaussianProcessClassifierLaplace": "X_train_",
}
_CENTRES = {
    "_BaseKMeans": "cluster_centers_",
    "MeanShift": "cluster_centers_",
    "AffinityPropagation": "cluster_centers_",
    "BaseMixture": "means_",
    "NearestCentroid": "centroids_",
}
_KERNELS = ("rbf", "laplacian", "linear", "poly", "polynomial", "sigmoid", "cosine")
_LEAST_KERNEL = 0.1  # of a vector's kernel with itself, for a row to count as reaching it
# Two distances that differ by a share between these are no tie, but float32 may swap them.
_NEARLY_TIED = (1e-12, 1e-5)
_MOST_CLASSES, _KERNEL_ROWS = 50, 256


def stored_rows(part: Part) -> Iterator[StoredRows]:
    model, classes = part.estimator, sklearn_classes(part.estimator)
    name, state = type(model).__name__, vars(model)

    def asking(ask: Callable[..., Array], *arguments: Any) -> Callable[[Array], Array]:
        def reached_by(seen: Array) -> Array:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that the rows have lost their columns' names
                return ask(model, *arguments, seen)

        return reached_by

    if "NeighborsBase" in classes and "_fit_X" in state and model.metric != "precomputed":
        reached_by = asking(_nearest if "KNeighborsMixin" in classes else _within_radius)
        answers = functools.partial(_targets, model)
        yield StoredRows(part.view, "neighbours", name, model._fit_X, reached_by, answers)
    elif "KNNImputer" in classes and "_fit_X" in state:
        points = np.where(model._mask_fit_X, np.nan, model._fit_X)
        gap = float(model.missing_values) if np.isreal(model.missing_values) else np.nan
        yield StoredRows(
            part.view, "neighbours", name, points, asking(_donors, points, gap), gap=gap
        )
    for own in classes & _VECTORS.keys():
        if (vectors := state.get(_VECTORS[own])) is not None and (kernel := _kernel_of(model)):
            sizes = functools.cache(functools.partial(_kernels_with_self, kernel, vectors))
            reached_by = functools.partial(_felt, kernel, vectors, sizes)
            yield StoredRows(part.view, "vectors", name, vectors, reached_by)
    for own in classes & _CENTRES.keys():
        if len(centres := state.get(_CENTRES[own], ())):
            yield StoredRows(part.view, "centres", name, centres, asking(_chosen, centres))


def _targets(model: Any) -> list[Array]:
    """Return a column for each target, or for each class of a target."""
    if (known := getattr(model, "_y", None)) is None:
        return []
    columns = list(np.reshape(known, (len(known), -1)).T.astype(float))
    if not hasattr(model, "classes_"):
        return columns
    few = [own for own in columns if own.max() < _MOST_CLASSES]
    return columns + [own == code for own in few for code in np.unique(own)]


def _surely_nearest(distances: Array, indices: Array, count: int, total: int) -> Array:
    """Mark the `count` nearest of each row's sorted neighbours, but for those that tie the next."""
    is_sure = np.isfinite(distances[:, :count])
    if distances.shape[1] > count:
        beyond = distances[:, count:]
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(1 - distances[:, :count] / beyond)
        is_sure &= gaps > _NEARLY_TIED[1]
        is_sure[(_NEARLY_TIED[0] < gaps[:, -1]) & (gaps[:, -1] <= _NEARLY_TIED[1])] = False
    found = np.zeros((len(distances), total), bool)
    np.put_along_axis(found, indices[:, :count], is_sure, axis=1)
    return found


def _nearest(model: Any, seen: Array) -> Array:
    count, total = getattr(model, "n_neighbors_", model.n_neighbors), model.n_samples_fit_
    if count is None:  # it only searches within a radius
        return _within_radius(model, seen)
    count += getattr(model, "mode", None) == "distance"  # a transformer then takes one more
    distances, indices = model.kneighbors(seen, min(count + 1, total))
    if getattr(model, "weights", "uniform") == "distance":
        is_faint = distances[:, :count] > 10 * distances[:, :1]  # the nearest outweighs it
        distances[:, :count][is_faint] = np.inf
    return _surely_nearest(distances, indices, count, total)


def _within_radius(model: Any, seen: Array) -> Array:
    found = np.zeros((len(seen), model.n_samples_fit_), bool)
    for row, near in zip(found, model.radius_neighbors(seen, return_distance=False), strict=True):
        row[near] = True
    return found


def _donors(imputer: Any, points: Array, gap: float, seen: Array) -> Array:
    """What is among the nearest of all stored rows is among the nearest that have a value."""
    seen, count = np.where(seen == gap, np.nan, seen), imputer.n_neighbors
    distances = np.nan_to_num(nan_euclidean_distances(seen, points), nan=np.inf, posinf=np.inf)
    near = np.argpartition(distances, range(most := min(count + 1, len(points))), axis=1)[:, :most]
    found = _surely_nearest(np.take_along_axis(distances, near, axis=1), near, count, len(points))
    return np.asarray(found & np.isnan(seen).any(axis=1, keepdims=True))


def _kernel_of(model: Any) -> Callable[[Any, Any], Array] | None:
    """Return None for a kernel that has no table of vectors: a linear SVM keeps only their sum."""
    if (fitted := getattr(model, "kernel_", None)) is not None:
        return fitted if fitted.requires_vector_input else None
    is_svm = hasattr(model, "support_vectors_")
    if model.kernel not in _KERNELS or (is_svm and model.kernel == "linear"):
        return None
    given = {"gamma": model._gamma if is_svm else model.gamma}
    given |= {"degree": model.degree, "coef0": model.coef0}
    settings = {key: value for key, value in given.items() if value is not None}
    settings = (getattr(model, "kernel_params", None) or {}) | settings
    return functools.partial(pairwise_kernels, metric=model.kernel, filter_params=True, **settings)


def _kernels_with_self(kernel: Callable[[Any, Any], Array], vectors: Any) -> Array:
    blocks = (vectors[n : n + _KERNEL_ROWS] for n in range(0, vectors.shape[0], _KERNEL_ROWS))
    return np.concatenate([np.abs(kernel(block, block).diagonal()) for block in blocks])


def _felt(
    kernel: Callable[[Any, Any], Array], vectors: Any, sizes: Callable[[], Array], seen: Array
) -> Array:
    return np.asarray(np.abs(kernel(seen, vectors)) > _LEAST_KERNEL * sizes())


def _chosen(model: Any, centres: Array, seen: Array) -> Array:
    labels = getattr(model, "classes_", np.arange(len(centres)))
    return np.asarray(model.predict(seen.astype(centres.dtype))[:, None] == labels)


def knots(part: Part) -> Iterator[Knots]:
    model, classes = part.estimator, sklearn_classes(part.estimator)
    name, state = type(model).__name__, vars(model)
    if "QuantileTransformer" in classes and "quantiles_" in state:
        yield Knots(part.view, name, list(model.quantiles_.T))
    elif "KBinsDiscretizer" in classes and "bin_edges_" in state:
        yield Knots(part.view, name, [own[1:-1] for own in model.bin_edges_], are_steps=True)
    elif "SplineTransformer" in classes and "bsplines_" in state:
        yield Knots(part.view, name, [own.t[own.k : len(own.t) - own.k] for own in model.bsplines_])
    elif "IsotonicRegression" in classes and "X_thresholds_" in state:
        yield Knots(part.view, name, [model.X_thresholds_])
    elif "CalibratedClassifierCV" in classes and model.method == "isotonic":
        for number, fold in enumerate(state.get("calibrated_classifiers_", ())):
            for place, curve in enumerate(fold.calibrators):
                view = _score_of(fold.estimator, part.view, place - len(fold.calibrators))
                yield Knots(
                    view, f"curve {place} in fold {number} of {name}", [curve.X_thresholds_]
                )


def _score_of(model: Any, view: View, column: int) -> View:
    method = getattr(model, calibrated_method(model))

    def score(given: Any) -> Array:
        with asking_a_model():
            scores = np.asarray(method(given))
        return scores.reshape(len(scores), -1)[:, column]

    return then(view, score)
