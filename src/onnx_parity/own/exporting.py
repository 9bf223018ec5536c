"""Converts a user's estimator in the usual way: float32, and probabilities as a tensor."""

from typing import Any

import numpy as np
import onnx
import pandas as pd
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from onnx_parity.cases.conversion import allowed_options, export
from onnx_parity.errors import UsageError
from onnx_parity.oracles.table import Table, is_numeric
from onnx_parity.own.columns import columns_of, takes_columns
from onnx_parity.own.rows import first_rows


def convert_own(estimator: Any, rows: Any, name: str) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """Return the model and the options that made it."""
    last = estimator
    while isinstance(last, Pipeline):
        last = last.steps[-1][1]
    options: dict[str, Any] = {}
    if is_classifier(last):
        allowed = allowed_options(type(getattr(last, "best_estimator_", last)))
        # Without some option of its own, the last step of a pipeline is given `zipmap` regardless.
        options = {key: False for key in ("zipmap", "raw_scores") if key in allowed}
        options = dict(list(options.items())[:1])
    return export(
        estimator, _as_inputs(estimator, first_rows(estimator, rows)), name, options
    ), options


def _as_inputs(estimator: Any, rows: Any) -> Any:
    """Return rows whose container and types are those that the model's inputs should have."""
    if isinstance(rows, list):
        return rows
    table = Table(rows)
    try:
        kinds = [column.kind for column in columns_of(estimator)]
    except UsageError:
        kinds = ["number"] * len(table.columns)
    dtypes: list[Any] = []
    for column, kind in zip(table.columns, kinds, strict=True):
        is_text = kind == "text" or (kind == "unused" and not is_numeric(column))
        is_text |= column.dtype == object and isinstance(column[0], str)
        is_code = kind == "integer" and (column == column).all()
        dtypes.append(object if is_text else np.int64 if is_code else np.float32)
    if len(set(dtypes)) > 1 and not takes_columns(estimator) and object not in dtypes:
        dtypes = [np.float32] * len(dtypes)
    if len(set(dtypes)) > 1 or (table.names is not None and takes_columns(estimator)):
        names = table.names or [f"column{number}" for number in range(len(dtypes))]
        return pd.DataFrame(
            {n: pd.Series([0], dtype=t) for n, t in zip(names, dtypes, strict=True)}
        )
    return np.zeros((1, *rows.shape[1:]), dtypes[0])
