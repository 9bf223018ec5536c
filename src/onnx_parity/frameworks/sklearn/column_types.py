"""Follows each column to the first step that reads it, which knows its type.

"passthrough" and an imputer only hand a column on. A fill such as "missing" says nothing of it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from onnx_parity.frameworks.boosting.libraries import Boosted, ensemble_of
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.sklearn.parts import children, members, own_categories
from onnx_parity.inputs.columns import EMPTY, blank_name
from onnx_parity.inputs.readers.layout import Column

TRUTHS = frozenset({"False", "True"})  # with gaps, pandas and the encoders hold these as objects
_MOST_MEMBERS = 10
_MADE = -1  # the index of a column that a step has computed


def is_code(step: Any) -> bool:
    return is_users(step) or (isinstance(step, FunctionTransformer) and step.func is not None)


def column_types(estimator: Any, count: int) -> list[Column]:
    walk = _Walk()
    walk.through(estimator, list(range(count)))
    return [walk.column(index) for index in range(count)]


class _Walk:
    def __init__(self) -> None:
        self._read: dict[int, Column] = {}
        self._handed_on: set[int] = set()
        self._imputed = defaultdict[int, list[tuple[Any, Any]]](list)  # each imputer, and its fill

    def column(self, index: int) -> Column:
        found = self._read.get(index)
        for imputer, fill in self._imputed[index]:
            takes_objects, marker = imputer.statistics_.dtype == object, imputer.missing_values
            if found is None or (found.kind == "inferred" and not takes_objects):
                found = _categorical([fill]) if takes_objects else Column()
            words = [marker, fill] if found.kind == "text" else [marker]
            known = found.known | {own for own in words if isinstance(own, str)}
            found = replace(found, known=known, takes_nan=not isinstance(marker, str))
        return found or Column(kind="number" if index in self._handed_on else "unused")

    def through(self, estimator: Any, indices: list[int]) -> list[int]:
        """Return where each column of its output comes from, or nothing if it computes all."""
        if isinstance(estimator, Pipeline):
            for step in children(estimator):
                if set(indices) - {_MADE}:
                    indices = self.through(step.estimator, indices)
            return indices
        if isinstance(estimator, ColumnTransformer):
            return self._through_branches(estimator, indices)
        if isinstance(estimator, FeatureUnion):
            return self._through_union(estimator, indices)
        if _is_passthrough(estimator):
            self._handed_on.update(indices)
            return indices
        if hasattr(estimator, "statistics_") and not is_code(estimator):
            return self._through_imputer(estimator, indices)
        self._read_by(estimator, indices)
        return []

    def _through_branches(self, union: Any, indices: list[int]) -> list[int]:
        found = [_MADE] * max(own.stop for own in union.output_indices_.values())
        for branch in children(union):
            given = self.through(branch.estimator, [indices[n] for n in branch.indices])
            if len(given) == len(found[place := union.output_indices_[branch.name]]):
                found[place] = given
        return found

    def _through_union(self, union: Any, indices: list[int]) -> list[int]:
        """A `FeatureUnion` does not record the widths of its branches."""
        branches = [self.through(branch.estimator, indices) for branch in children(union)]
        found = [index for branch in branches for index in branch]
        if all(branches):
            return found
        # What reads them is unknown, so the rows and the model's categories must tell.
        imputed = [n for n in found if self._imputed[n] and n not in self._read]
        self._read |= dict.fromkeys(imputed, Column(kind="inferred"))
        return []

    def _through_imputer(self, imputer: Any, indices: list[int]) -> list[int]:
        fills = dict(enumerate(imputer.statistics_))
        for place, fill in fills.items():
            self._imputed[indices[place]].append((imputer, fill))
        kept = [
            indices[n] for n, fill in fills.items() if imputer.keep_empty_features or fill == fill
        ]
        return kept + [_MADE] * len(getattr(imputer.indicator_, "features_", ()))

    def _read_by(self, estimator: Any, indices: list[int]) -> None:
        read = self._read
        if len(described := _described(estimator, len(indices))) == len(indices):
            for index, own in zip(indices, described, strict=True):
                read[index] = _for_both(read.get(index, Column()), own)
        elif is_code(estimator):
            is_open = [index for index in indices if read.get(index, Column()) == Column()]
            read |= dict.fromkeys(is_open, Column(kind="inferred"))
        elif not hasattr(estimator, "estimators_features_") and (inner := members(estimator)):
            for member in inner[:_MOST_MEMBERS]:  # each gets the same columns
                if getattr(member, "n_features_in_", len(indices)) <= len(indices):
                    self.through(member, indices)
            if read.keys().isdisjoint(set(indices) - {_MADE}):
                read |= dict.fromkeys(indices, Column())
        else:
            read |= {index: Column() for index in indices if index not in read}


def _for_both(earlier: Column, later: Column) -> Column:
    """CatBoost takes text or integers, so another step that reads the column knows better."""
    if earlier == Column() or earlier.is_hashed == later.is_hashed:
        return later
    other = later if earlier.is_hashed else earlier
    return replace(other, is_hashed=other.kind != "text")


def _is_passthrough(step: Any) -> bool:
    """A sampler, which has no `transform`, is skipped once it is fitted."""
    is_identity = isinstance(step, FunctionTransformer) and not is_code(step)
    return is_identity or not hasattr(step, "fit") or hasattr(step, "fit_resample")


def _described(estimator: Any, count: int) -> list[Column]:
    if isinstance(estimator, Boosted):
        ensemble = ensemble_of(estimator)
        if hashed := ensemble.category_features:
            name = Column(kind="text", is_hashed=True)
            return [name if n in hashed.columns else Column() for n in range(count)]
        found = {n: _categorical([*known, None]) for n, known in ensemble.categories.items()}
        unknown = {*ensemble.unplaced.candidates()} - {*found} if ensemble.unplaced else ()
        if hasattr(estimator, "feature_names_in_"):  # an array has no type `category`
            found |= dict.fromkeys((*unknown, *ensemble.coded), Column(kind="inferred"))
        return [found.get(n, Column()) for n in range(count)]
    if hasattr(estimator, "build_analyzer"):
        return [Column(kind="text", is_document=True)] * count
    return [Column() if own is None else _categorical(own) for own in own_categories(estimator)]


def _categorical(values: Sequence[Any]) -> Column:
    present = [value for value in values if blank_name(value) in (None, EMPTY)]
    if any(isinstance(value, str) for value in present):
        return Column(None, "text", frozenset(map(str, present)), len(present) < len(values))
    if len(present) < len(values) and present and all(isinstance(v, bool) for v in present):
        return Column(kind="integer", known=TRUTHS)
    return Column(kind="integer" if all(isinstance(v, int) for v in present) else "number")
