"""The estimator methods that an output can stand for. Each takes (estimator, rows)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from packaging.version import Version

from onnx_parity.core.comparator.leaves import as_array
from onnx_parity.frameworks.boosting.libraries import Boosted, library_of
from onnx_parity.frameworks.sklearn.parts import last_part

Method = Callable[[Any, Any], Any]
# From this release on, calibration prefers a model's probabilities to its margins.
CALIBRATES_PROBABILITIES = Version(sklearn.__version__).release >= (1, 10)


def calibrated_method(estimator: Any) -> str:
    """Return the method whose answers `CalibratedClassifierCV` calibrates."""
    methods = ("decision_function", "predict_proba")[:: -1 if CALIBRATES_PROBABILITIES else 1]
    return next(method for method in methods if hasattr(estimator, method))


def _on_last_part(method: Method) -> Method:
    def call(estimator: Any, rows: Any) -> Any:
        part = last_part(estimator)
        return method(part.estimator, part.view(rows))

    return call


def _decision_path(estimator: Any, rows: Any) -> Any:
    """skl2onnx gives a string per row and tree, with a 1 for each node that the row visits."""
    paths = [
        tree.decision_path(as_array(rows)).toarray()
        for tree in getattr(estimator, "estimators_", [estimator])
    ]
    texts = [["".join(map(str, row)) for row in path.tolist()] for path in paths]
    return np.array(texts, dtype=object).T


def _margins(estimator: Any, rows: Any) -> Any:
    """Boosters have margins, though most of them lack the method."""
    part = last_part(estimator)
    if isinstance(part.estimator, Boosted) and not hasattr(estimator, "decision_function"):
        library, model = library_of(part.estimator)
        return library.margins(model, part.view(rows))
    return estimator.decision_function(rows)


def _with_nan_for_zero(estimator: Any, rows: Any) -> Any:
    """TF-IDF's option `nan` marks absent terms, for models that were trained on sparse rows."""
    dense = as_array(estimator.transform(rows))
    return np.where(dense == 0, np.nan, dense)


_SPECIAL: dict[str, Method] = {
    "transform with NaN for zero": _with_nan_for_zero,
    "apply": _on_last_part(lambda estimator, rows: estimator.apply(rows)),
    "classes_": lambda estimator, rows: estimator.classes_,
    "decision_function": _margins,
    "decision_path": _on_last_part(_decision_path),
    "kneighbors distances": _on_last_part(lambda estimator, rows: estimator.kneighbors(rows)[0]),
    "kneighbors indices": _on_last_part(lambda estimator, rows: estimator.kneighbors(rows)[1]),
    "return_cov": _on_last_part(
        lambda estimator, rows: estimator.predict(rows, return_cov=True)[1]
    ),
    "return_std": _on_last_part(
        lambda estimator, rows: estimator.predict(rows, return_std=True)[1]
    ),
}


def call(method: str, estimator: Any, rows: Any) -> Any:
    if method in _SPECIAL:
        return _SPECIAL[method](estimator, rows)
    return getattr(estimator, method)(rows)
