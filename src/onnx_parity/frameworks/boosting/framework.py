"""What the three boosting libraries share. Their models get scikit-learn's interface."""

import functools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError, describe
from onnx_parity.frameworks.boosting.ensemble import Ensemble
from onnx_parity.frameworks.boosting.libraries import Boosted, imported, library_of
from onnx_parity.frameworks.other_releases import OtherRelease
from onnx_parity.frameworks.sklearn.framework import Sklearn
from onnx_parity.frameworks.sklearn.parts import parts
from onnx_parity.inputs.readers.layout import Column

_HEAD_BYTES = 256
POSITIVE_CLASS = "predict_proba[:, 1]"  # what a native booster of two classes predicts
STOCK_OPSET = 15  # the newest that onnxmltools writes


@dataclass(frozen=True)
class Facts:
    width: int
    names: Sequence[str] | None
    classes: Any = None  # None for a regressor or a ranker


@dataclass(frozen=True)
class Pickled:
    """Where a pickle holds a library's model."""

    marker: bytes  # which every such pickle has
    class_name: str
    keys: Sequence[str]  # of its state, under which it may be


class Boosting(Sklearn):
    """A subclass reads one library's models. `library` is also the name of its module and extra."""

    pickled: ClassVar[Pickled]

    @classmethod
    @abstractmethod
    def is_own_file(cls, head: bytes) -> bool: ...

    @classmethod
    @abstractmethod
    def other_release(cls, saved: bytes, running: str) -> OtherRelease | None:
        """Say why the running release must not load a saved model, if so."""

    @classmethod
    @abstractmethod
    def open(cls, module: Any, path: Path) -> Any: ...

    @classmethod
    @abstractmethod
    def facts(cls, model: Any) -> Facts: ...

    @classmethod
    @abstractmethod
    def answer(cls, model: Any, method: str, rows: Any) -> Any:
        """Give `predict` or `predict_proba`, of a native booster too."""

    @classmethod
    @abstractmethod
    def margins(cls, model: Any, rows: Any) -> Any:
        """Give the sum of the trees, before the objective's link."""

    @classmethod
    def columns_taken_as_codes(cls, model: Any) -> Sequence[str]:
        """Name the columns that may have had the type `category`, whose values are not kept."""
        return ()

    @classmethod
    @abstractmethod
    def ensemble(cls, model: Any) -> Ensemble: ...

    @classmethod
    @abstractmethod
    def stock(cls, model: Any, width: int) -> onnx.ModelProto:
        """Convert with the library's usual converter."""

    @classmethod
    def recognises(cls, model: Any) -> bool:
        is_model = isinstance(model, Boosted) and hasattr(model, "predict")
        return is_model and library_of(model)[0] is cls

    @classmethod
    def of(cls, model: Any) -> "Boosting":
        try:
            facts = cls.facts(model)
        except Exception as error:
            name = type(model).__name__
            raise UsageError(
                f"The {name} is not fitted ({describe(error, 80)}). Call fit first."
            ) from error
        return cls(_Regressor(model, facts) if facts.classes is None else _Classifier(model, facts))

    @classmethod
    def owns(cls, path: Path) -> bool:
        with path.open("rb") as file:
            return cls.is_own_file(file.read(_HEAD_BYTES))

    @classmethod
    def load(cls, path: Path, location: str, trusted: bool, notes: list[str]) -> Any:
        """The library's own formats hold no code, and so need no trust."""
        if not cls.owns(path):
            return None
        module = imported(cls.library, cls.library)
        try:
            return cls.open(module, path)
        except Exception as error:
            raise damaged(location, cls.library, error) from error

    @property
    def category_codes(self) -> Mapping[int, Sequence[Any]]:
        found: Ensemble = self.model.ensemble
        return found.categories

    def as_rows(self, wanted: Sequence[Column], batch: Sequence[Array]) -> Any:
        rows = super().as_rows(wanted, batch)
        for index, known in self.model.ensemble.categories_in(rows).items():
            values = rows.iloc[:, index].astype(object)
            others = values[~values.isin(known)].dropna().unique().tolist()
            rows.isetitem(index, pd.Categorical(values, [*known, *others]))
        return rows

    def call(self, method: str, rows: Any) -> Any:
        """XGBoost raises on most unknown categories, and mistakes the rest for a known one."""
        if self.model.ensemble.refuses_unknown:
            for index, known in self.model.ensemble.categories_in(rows).items():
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


def damaged(location: str, library: str, error: Exception) -> UsageError:
    return UsageError(
        f"{location} is cut short, or is no model that this {library} reads "
        f"({describe(error, 120)}). Save it again."
    )


def require_known_categories(model: Any) -> None:
    """Refuse a data file for a booster that takes pandas' codes, since a file holds values."""
    every = list(parts(model))
    for part in (part for part in every if isinstance(part.estimator, Boosted)):
        library, own = library_of(part.estimator)
        # Behind other steps, columns that are declared categorical hold an encoder's codes.
        if part.view is not every[0].view and getattr(own, "feature_types", None):
            continue
        if names := library.columns_taken_as_codes(own):
            raise UsageError(
                f"The model does not hold the categories of {', '.join(names)}, as none of XGBoost "
                "before 3.1 does. It takes pandas' codes, which a data file does not give. Call "
                "onnx_parity.export or onnx_parity.check in Python, on a DataFrame with the types "
                "and categories of training, or train it again with XGBoost 3.2 or later."
            )


def from_probabilities(found: Array, method: str) -> Array:
    """Answer for a native booster, which gives one probability of two classes, and no label."""
    found = np.stack([1 - found, found], axis=1) if found.ndim == 1 else found
    return found.argmax(axis=1) if method == "predict" else found
