"""What an estimator says of its input: the names and types of its columns, and their container."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import pandas as pd
from sklearn.pipeline import Pipeline

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.sklearn.column_types import TRUTHS, column_types, is_code
from onnx_parity.frameworks.sklearn.other_libraries import PACKAGES, object_columns, package_of
from onnx_parity.frameworks.sklearn.parts import children, parts, unwrapped
from onnx_parity.graph.reading import real_inputs
from onnx_parity.inputs.columns import is_missing
from onnx_parity.inputs.readers.layout import Column, plain


def takes_one_list(estimator: Any) -> bool:
    """Tell whether it takes documents or labels, on one axis, and not a table."""
    return getattr(estimator, "n_features_in_", None) is None and any(
        hasattr(part.estimator, "build_analyzer")
        or type(part.estimator).__name__.startswith("Label")
        for part in parts(estimator)
    )


def _starts_with_code(estimator: Any) -> bool:
    steps = [c.estimator for c in children(unwrapped(estimator)) if hasattr(c.estimator, "fit")]
    first = steps[:1] if isinstance(unwrapped(estimator), Pipeline) else steps
    return any(map(_starts_with_code, first)) if steps else is_code(unwrapped(estimator))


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
    found = column_types(estimator, count)
    columns = [replace(column, name=name) for column, name in zip(found, names, strict=True)]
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
    for n in (n for n, c in enumerate(columns) if c.kind != "text" and c.known == TRUTHS):
        batch[n] = np.array([bool(v) if v in (0, 1) else v for v in batch[n].tolist()], object)
    if takes_one_list(estimator):
        return batch[0]
    if columns[0].name is not None:
        # pandas would turn None into NaN in a column that it takes for text.
        kept = (pd.Series(own, dtype=object) if n in nones else own for n, own in enumerate(batch))
        rows = pd.DataFrame({column.name: part for column, part in zip(columns, kept, strict=True)})
        steps = [part.estimator for part in parts(estimator)]
        if all(package_of(step) in PACKAGES for step in steps if is_code(step)):  # none retypes
            numbers = [n for n in object_columns(steps) if n in rows and rows[n].dtype.kind in "if"]
            if numbers:  # `astype` copies each column into a block of its own, even with none named
                return rows.astype(dict.fromkeys(numbers, object))
        return rows
    return np.stack([np.asarray(own) for own in batch], axis=1)
