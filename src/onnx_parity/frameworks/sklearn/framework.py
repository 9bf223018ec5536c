"""The `Framework` of scikit-learn."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx
import sklearn
from sklearn.base import ClusterMixin
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.pipeline import Pipeline

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.base import Binding, Framework, Role, Step
from onnx_parity.frameworks.boosting.libraries import Boosted, ensemble_of
from onnx_parity.frameworks.code.binding import bind_parts
from onnx_parity.frameworks.code.outputs import is_mixed, named_results
from onnx_parity.frameworks.sklearn import columns, loading, methods, outputs, parts, tie_breaks
from onnx_parity.frameworks.sklearn.blanks import KnownBlanks
from onnx_parity.frameworks.sklearn.dictionaries import key_columns, takes_dictionaries
from onnx_parity.frameworks.sklearn.similar_cases import similar_cases
from onnx_parity.frameworks.sklearn.structure import structure_of
from onnx_parity.graph.metadata import is_exported
from onnx_parity.inputs.readers.layout import Column
from onnx_parity.inputs.structure import Structure
from onnx_parity.inputs.table import Table, holds_dicts

_VARIANCE_ROUNDING = 1e-13  # some 500 steps of float64


class Sklearn(Framework):
    mlflow_flavors: ClassVar[Mapping[str, str]] = {"scikit-learn": "sklearn"}

    @property
    def library(self) -> str:
        return "scikit-learn"

    @classmethod
    def recognises(cls, model: Any) -> bool:
        return hasattr(model, "fit") and not isinstance(model, type)

    @classmethod
    def load(cls, path: Path, location: str, trusted: bool, notes: list[str]) -> Any:
        return loading.load_estimator(path, location, trusted)

    def require_fitted(self) -> None:
        loading.require_fitted(self.model)

    def refusal(self, error: Exception) -> UsageError:
        # A model without those two methods is taken for a search of neighbours.
        if isinstance(error, AttributeError) and error.name == "kneighbors":
            return UsageError(
                f"The {self.name} has neither predict nor transform, so it cannot answer new rows. "
                "Give a model that can."
            )
        return super().refusal(error)

    def settings(self) -> Callable[[], AbstractContextManager[Any]]:
        return functools.partial(sklearn.config_context, **sklearn.get_config())

    @property
    def column_names(self) -> list[Any] | None:
        return list(getattr(self.model, "feature_names_in_", ())) or None

    def columns(self, exported: onnx.ModelProto | None = None) -> list[Column]:
        if self.takes_dictionaries:
            return key_columns(self.model)
        return [] if columns.are_unknown(self.model) else columns.columns_of(self.model, exported)

    def as_rows(self, wanted: Sequence[Column], batch: Sequence[Array]) -> Any:
        """A data file has one kind of gap. It stands for None where the model knows only that."""
        rows = columns.as_rows(self.model, wanted, batch)
        if not (texts := [n for n, c in enumerate(wanted) if c.kind == "text" or c.is_hashed]):
            return rows
        known = KnownBlanks(self.model, Table(rows))
        nones = [n for n in texts if known.takes_only_none(n)]
        return columns.as_rows(self.model, wanted, batch, nones) if nones else rows

    @functools.cached_property
    def takes_dictionaries(self) -> bool:
        return takes_dictionaries(self.model)

    @property
    def absent_is_missing(self) -> bool:
        boosters = parts.parts_of_type(self.model, Boosted)
        return any(ensemble_of(booster).absent_is_missing for booster in boosters)

    def call(self, method: str, rows: Any) -> Any:
        return methods.call(method, self.model, rows)

    def main_roles(self, options: Mapping[str, Any]) -> list[Role]:
        return outputs.main_roles(self.model, options)

    def bind(self, exported: onnx.ModelProto, options: Mapping[str, Any]) -> Binding:
        return outputs.bind(self.model, exported, options)

    @functools.cached_property
    def ends_in_code(self) -> bool:
        return outputs.ends_in_code(self.model)

    @property
    def variance_noise(self) -> float:
        """A Gaussian process takes a sum of squares from its prior variance."""
        last = parts.last_part(self.model).estimator
        if not isinstance(last, GaussianProcessRegressor) or not hasattr(last, "X_train_"):
            return 0.0
        prior = np.median(last.kernel_.diag(last.X_train_)) * np.min(last._y_train_std) ** 2
        return _VARIANCE_ROUNDING * float(prior)

    def bind_result(
        self, answer: Callable[[], Any], exported: onnx.ModelProto, stated: Mapping[str, str]
    ) -> Binding | None:
        first, *others = self.main_roles({})
        is_by_column = (
            first.method == "transform" and len(exported.graph.output) > 1 and is_exported(exported)
        )
        if others or not (self.ends_in_code or is_by_column):
            return None
        found, names = list(named_results(answer())), [v.name for v in exported.graph.output]
        has_several = len(found) > 1 and len(names) > 1
        shares_names = any({name, name.removesuffix("_out")} & set(found) for name in names)
        is_by_part = has_several and (is_exported(exported) or shares_names or is_mixed(answer()))
        is_named = isinstance(answer(), dict | tuple) or holds_dicts(answer())
        return bind_parts(first.method, found, exported, stated) if is_by_part or is_named else None

    @functools.cached_property
    def is_classifier(self) -> bool:
        return outputs.is_of_type(self.model, "classifier")

    @functools.cached_property
    def classes(self) -> list[Any] | None:
        last = parts.last_part(self.model).estimator
        classes = getattr(last, "classes_", None)
        if isinstance(classes, np.ndarray) and classes.ndim == 1:
            return list(as_array(classes).tolist())
        groups = getattr(
            last, "n_clusters" if isinstance(last, ClusterMixin) else "n_components", None
        )
        return list(range(groups)) if isinstance(groups, int) else None

    @functools.cached_property
    def _tie_breaks(self) -> tie_breaks.TieBreaks:
        return tie_breaks.TieBreaks(self.model)

    def tie_breaks(self, within: float) -> Iterator[Framework]:
        return map(Sklearn, self._tie_breaks.copies(within))

    def tied_rows(self, rows: Any) -> list[int]:
        return tie_breaks.tied_rows(self.model, rows) if self._tie_breaks.are_possible else []

    def structure(self) -> Structure:
        return structure_of(self.model)

    def steps(self, rows: Any) -> Iterator[Step]:
        own = [
            c for c in parts.children(parts.unwrapped(self.model)) if hasattr(c.estimator, "fit")
        ]
        for step in own:
            given = rows if step.columns is None else parts.selected(rows, step.columns)
            yield Step(step.name, Sklearn(step.estimator), given)
            if self.is_chain and step is not own[-1]:
                rows = step.estimator.transform(rows.copy())

    @property
    def is_chain(self) -> bool:
        return isinstance(parts.unwrapped(self.model), Pipeline)

    def similar_cases(self, traits: Sequence[str]) -> Iterable[str]:
        return similar_cases(self.model, traits)
