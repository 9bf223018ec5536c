"""What an estimator says of its input: the names and types of its columns, and their container."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.boosting.libraries import Boosted, ensemble_of
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.sklearn.other_libraries import PACKAGES, object_columns, package_of
from onnx_parity.frameworks.sklearn.parts import children, members, own_categories, parts, unwrapped
from onnx_parity.graph.reading import real_inputs
from onnx_parity.inputs.columns import EMPTY, blank_name, is_missing
from onnx_parity.inputs.readers.layout import Column, plain

_MOST_MEMBERS = 10
_TRUTHS = frozenset({"False", "True"})  # with gaps, pandas and the encoders hold these as objects


def takes_one_list(estimator: Any) -> bool:
    """Tell whether it takes documents or labels, on one axis, and not a table."""
    return getattr(estimator, "n_features_in_", None) is None and any(
        hasattr(part.estimator, "build_analyzer")
        or type(part.estimator).__name__.startswith("Label")
        for part in parts(estimator)
    )


def _is_code(step: Any) -> bool:
    return is_users(step) or (isinstance(step, FunctionTransformer) and step.func is not None)


def _starts_with_code(estimator: Any) -> bool:
    steps = [c.estimator for c in children(unwrapped(estimator)) if hasattr(c.estimator, "fit")]
    first = steps[:1] if isinstance(unwrapped(estimator), Pipeline) else steps
    return any(map(_starts_with_code, first)) if steps else _is_code(unwrapped(estimator))


def are_unknown(estimator: Any) -> bool:
    """Tell whether users' code reads the rows first, and has kept no record of their columns."""
    facts = (getattr(estimator, name, None) for name in ("n_features_in_", "feature_names_in_"))
    has_own_words = hasattr(estimator, "build_analyzer")
    return (
        all(fact is None for fact in facts) and not has_own_words and _starts_with_code(estimator)
    )


def columns_of(estimator: Any, model: onnx.ModelProto | None = None) -> list[Column]:
    counts = (getattr(part.estimator, "n_features_in_", None) for part in parts(estimator))
    count = 1 if takes_one_list(estimator) else next(filter(None, counts), None)
    count = len(getattr(estimator, "feature_names_in_", ())) or count
    if count is None or are_unknown(estimator):
        raise UsageError(
            f"The {type(estimator).__name__} does not say which columns it takes, so a file cannot "
            "be read for it. Give the rows to onnx_parity.check in Python."
        )
    names = getattr(estimator, "feature_names_in_", [None] * count)
    found: dict[int, Column] = {}
    _trace(estimator, list(range(count)), found)
    columns = [
        replace(found.get(n, Column(kind="unused")), name=name) for n, name in enumerate(names)
    ]
    inputs = real_inputs(model) if model else []
    types = {plain(value.name): value.type.tensor_type.elem_type for value in inputs}
    only = next(iter(types.values())) if len(types) == 1 else None
    return [_typed(column, types.get(plain(column.name), only)) for column in columns]


def _typed(column: Column, element: int | None) -> Column:
    if element is None or (column.kind in ("text", "inferred") and not column.is_hashed):
        return column
    kind = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element or onnx.TensorProto.FLOAT)).kind
    if column.is_hashed:
        return column if kind == "O" else Column(column.name, "integer")
    if kind == "f":
        return column if column.kind == "integer" else replace(column, kind="number")
    return replace(column, kind="text" if kind == "O" else "integer")


def _trace(estimator: Any, indices: list[int], found: dict[int, Column]) -> None:
    """Record what the first step that reads each of the columns `indices` takes it for."""
    if isinstance(estimator, Pipeline):
        steps = [step.estimator for step in children(estimator) if hasattr(step.estimator, "fit")]
        markers = []
        while len(steps) > 1 and hasattr(steps[0], "statistics_"):  # an imputer keeps its columns
            markers.append(steps.pop(0))
        _trace(steps[0] if steps else "passthrough", indices, found)
        for imputer in markers:
            marker = imputer.missing_values
            for index in (index for index in indices if index in found):
                if found[index].kind == "inferred" and imputer.statistics_.dtype != object:
                    found[index] = Column()
                known = found[index].known | ({marker} if isinstance(marker, str) else set())
                found[index] = replace(
                    found[index], known=known, takes_nan=not isinstance(marker, str)
                )
    elif isinstance(estimator, ColumnTransformer | FeatureUnion):
        for branch in children(estimator):
            chosen = indices if branch.columns is None else [indices[n] for n in branch.indices]
            _trace(branch.estimator, chosen, found)
    elif len(described := _described(estimator, len(indices))) == len(indices):
        found |= dict(zip(indices, described, strict=True))
    elif _is_code(estimator):
        is_open = (index for index in indices if found.get(index, Column()) == Column())
        found |= dict.fromkeys(is_open, Column(kind="inferred"))
    else:
        if hasattr(estimator, "fit") and not hasattr(estimator, "estimators_features_"):
            for member in members(estimator)[:_MOST_MEMBERS]:  # each gets the same columns
                _trace(member, indices, found)
            if any(index in found for index in indices) and members(estimator):
                return
        found |= {index: Column() for index in indices if index not in found}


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
    if getattr(estimator, "statistics_", np.zeros(0)).dtype == object:
        return [replace(_categorical([value]), takes_nan=True) for value in estimator.statistics_]
    return [Column() if own is None else _categorical(own) for own in own_categories(estimator)]


def _categorical(values: Sequence[Any]) -> Column:
    present = [value for value in values if blank_name(value) in (None, EMPTY)]
    if any(isinstance(value, str) for value in present):
        return Column(None, "text", frozenset(map(str, present)), len(present) < len(values))
    if len(present) < len(values) and present and all(isinstance(v, bool) for v in present):
        return Column(kind="integer", known=_TRUTHS)
    return Column(kind="integer" if all(isinstance(v, int) for v in present) else "number")


def as_rows(
    estimator: Any, columns: Sequence[Column], batch: Sequence[Array], nones: Collection[int] = ()
) -> Any:
    """Put a batch of columns into the container that the estimator was fitted on.

    In the columns `nones`, a gap is None.
    """
    batch = [
        np.where(is_missing(own), np.array(None), own) if n in nones else own
        for n, own in enumerate(batch)
    ]
    for n in (n for n, c in enumerate(columns) if c.kind != "text" and c.known == _TRUTHS):
        batch[n] = np.array([bool(v) if v in (0, 1) else v for v in batch[n].tolist()], object)
    if takes_one_list(estimator):
        return batch[0]
    if columns[0].name is not None:
        # pandas would turn None into NaN in a column that it takes for text.
        kept = (pd.Series(own, dtype=object) if n in nones else own for n, own in enumerate(batch))
        rows = pd.DataFrame({column.name: part for column, part in zip(columns, kept, strict=True)})
        steps = [part.estimator for part in parts(estimator)]
        if all(package_of(step) in PACKAGES for step in steps if _is_code(step)):  # none retypes
            numbers = (n for n in object_columns(steps) if n in rows and rows[n].dtype.kind in "if")
            return rows.astype(dict.fromkeys(numbers, object))
        return rows
    return np.stack([np.asarray(own) for own in batch], axis=1)
