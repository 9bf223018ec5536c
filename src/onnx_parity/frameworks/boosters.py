"""The `Framework` of XGBoost, LightGBM and CatBoost. Their models get scikit-learn's interface."""

import functools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError, describe
from onnx_parity.frameworks.boosting.ensemble import Ensemble
from onnx_parity.frameworks.boosting.libraries import LIBRARIES, Boosted, library_of
from onnx_parity.frameworks.boosting.library import Facts
from onnx_parity.frameworks.sklearn.framework import Sklearn
from onnx_parity.frameworks.sklearn.parts import parts
from onnx_parity.inputs.readers.layout import Column


class Boosting(Sklearn):
    mlflow_flavors: ClassVar[Mapping[str, str]] = {name: name for name in LIBRARIES}
    _places: Sequence[int] = ()  # the columns of LightGBM's lists of categories

    @property
    def library(self) -> str:
        return library_of(self.model)[0].name

    @property
    def name(self) -> str:
        return type(library_of(self.model)[1]).__name__

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return isinstance(model, Boosted) and hasattr(model, "predict")

    @classmethod
    def of(cls, model: Any) -> "Boosting":
        try:
            facts = library_of(model)[0].facts(model)
        except Exception as error:
            name = type(model).__name__
            raise UsageError(
                f"The {name} is not fitted ({describe(error, 80)}). Call fit first."
            ) from error
        return cls(_Regressor(model, facts) if facts.classes is None else _Classifier(model, facts))

    @classmethod
    def load(cls, path: Path, location: str, trusted: bool, notes: list[str]) -> Any:
        """The libraries' own formats hold no code, and so need no trust."""
        owner = next((library for library in LIBRARIES.values() if library.owns(path)), None)
        return owner and owner.load(path, location, notes)

    @property
    def replaces_spaces(self) -> bool:
        return library_of(self.model)[0].replaces_spaces

    def predict_of(self, class_name: str) -> str:
        library, own = library_of(self.model)
        return library.predict_of(own, class_name)

    @property
    def category_codes(self) -> Mapping[int, Sequence[Any]]:
        found: Ensemble = self.model.ensemble
        return found.categories

    def as_rows(self, wanted: Sequence[Column], batch: Sequence[Array]) -> Any:
        rows = super().as_rows(wanted, batch)
        ensemble = self.model.ensemble
        if ensemble.unplaced:
            rows = pd.DataFrame(rows)
            # A later batch may be too small to show them.
            self._places = self._places or ensemble.unplaced.places(rows, ensemble.categories)
            rows = ensemble.unplaced.typed(rows, self._places)
        for index, known in ensemble.categories_in(rows).items():
            values = rows.iloc[:, index].astype(object)
            others = values[~values.isin(known)].dropna().unique().tolist()
            rows.isetitem(index, pd.Categorical(values, [*known, *others]))
        return rows

    def call(self, method: str, rows: Any) -> Any:
        """XGBoost raises on most unknown categories, and mistakes the rest for a known one."""
        categories = self.model.ensemble.categories_in(rows)
        if self.model.ensemble.refuses_unknown:
            for index, known in categories.items():
                if unknown := set(rows.iloc[:, index].dropna()) - set(known):
                    raise ValueError(f"{rows.columns[index]} has no category {unknown.pop()!r}")
        if not hasattr(self.model, method) and callable(getattr(self.model.inner, method, None)):
            return getattr(self.model.inner, method)(rows)
        return super().call(method, rows)


class _Wrapped(BaseEstimator):  # type: ignore[misc]
    def __init__(self, inner: Any, facts: Facts) -> None:
        self.inner, self.facts, self.n_features_in_ = inner, facts, facts.width
        if facts.names:
            self.feature_names_in_ = np.array(facts.names, object)
        if facts.classes is not None:
            self.classes_ = np.asarray(facts.classes)

    def fit(self) -> None:
        """scikit-learn knows an estimator by this method."""
        raise TypeError("it is fitted already")

    @functools.cached_property
    def ensemble(self) -> Ensemble:
        return library_of(self.inner)[0].ensemble(self.inner)

    def predict(self, rows: Any) -> Any:
        found = np.asarray(library_of(self.inner)[0].answer(self.inner, "predict", rows))
        return found[:, 0] if found.shape[1:] == (1,) else found


class _Regressor(RegressorMixin, _Wrapped):  # type: ignore[misc]
    pass


class _Classifier(ClassifierMixin, _Wrapped):  # type: ignore[misc]
    def predict_proba(self, rows: Any) -> Any:
        return library_of(self.inner)[0].answer(self.inner, "predict_proba", rows)


Boosted.register(_Wrapped)


def require_known_categories(model: Any, typed: Collection[Any] = ()) -> None:
    """Refuse a data file for a booster that takes pandas' codes, unless it has the categories.

    `typed` names the columns for which it has them, as only Parquet can.
    """
    every = list(parts(model))
    for part in (part for part in every if isinstance(part.estimator, Boosted)):
        library, own = library_of(part.estimator)
        # Behind other steps, columns that are declared categorical hold an encoder's codes.
        if part.view is not every[0].view and getattr(own, "feature_types", None):
            continue
        if names := [name for name in library.columns_taken_as_codes(own) if name not in typed]:
            raise UsageError(
                f"The model does not hold the categories of {', '.join(names)}, as none of XGBoost "
                "before 3.1 does. It takes pandas' codes, which this file does not give. Save "
                "rows with the `category` columns of training as Parquet, which keeps categories "
                "of text but not of numbers, or give them to onnx_parity.export or "
                "onnx_parity.check in Python."
            )
