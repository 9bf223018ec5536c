"""The stock export, by skl2onnx, onnxmltools or CatBoost, with the same bytes every time."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import pandas as pd
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import Pipeline

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.core.plugins import extra
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.boosting.libraries import Boosted, library_of
from onnx_parity.frameworks.sklearn import private
from onnx_parity.frameworks.sklearn.columns import columns_of
from onnx_parity.frameworks.sklearn.parts import (
    children,
    front_and_last,
    last_part,
    parts_of_type,
    unwrapped,
)
from onnx_parity.inputs.columns import is_numeric
from onnx_parity.inputs.table import Table, holds_dicts

# Pinned, since onnx, onnxruntime and skl2onnx each stop at another one.
DEFAULT_OPSET = 21
_BOOSTER_OPSET = 15  # the newest that onnxmltools writes
_ML_OPSET = 3  # the newest that IsolationForest converts to


def export(
    estimator: Any,
    rows: Any,
    name: str,
    options: Mapping[str, Any],
    opset: int = DEFAULT_OPSET,
    black_op: Collection[str] = (),
) -> onnx.ModelProto:
    last = _last_step(estimator)
    # The default locale, en_US.UTF-8, is absent from most containers.
    by_id: dict[int, dict[str, Any]] = {
        id(own): {"locale": "C.UTF-8"} for own in parts_of_type(estimator, CountVectorizer)
    }
    if options:
        by_id[id(last)] = {**by_id.get(id(last), {}), **options}
    restart_naming()
    model: onnx.ModelProto = private.import_skl2onnx().convert_sklearn(
        estimator,
        name,  # without one the graph gets a random name
        initial_types=initial_types(rows),
        target_opset={"": opset, "ai.onnx.ml": _ML_OPSET},
        options=by_id or None,
        black_op=set(black_op) or None,
    )
    return model


def _last_step(estimator: Any) -> Any:
    """Return the step that takes the converter's options. A search counts as one."""
    is_chain = isinstance(estimator, Pipeline)
    return _last_step(children(estimator)[-1].estimator) if is_chain else estimator


def restart_naming() -> None:
    """skl2onnx numbers some names with counters that run for as long as its process."""
    private.Variable._UNIQUE_NUMBER_ = 0
    private.unique_index["subgraph"] = 0


def initial_types(rows: Any) -> list[tuple[str, Any]]:
    """A DataFrame gets an input per column; anything else gets one input, `X`."""
    table, data_types = Table(rows), private.import_skl2onnx().common.data_types
    if holds_dicts(rows):
        key, value = data_types.StringTensorType([1]), data_types.FloatTensorType([1])
        return [("X", data_types.DictionaryType(key, value))]
    if table.names is not None:
        named = zip(table.names, table.columns, strict=True)
        return [(str(name), _tensor_type(column, [1])) for name, column in named]
    return [("X", _tensor_type(table.columns[0], table.row_shape))]


def _tensor_type(column: Array, row_shape: Sequence[int]) -> Any:
    is_usual = column.dtype.name in ("float32", "float64", "int32", "int64", "bool", "object")
    dtype = column.dtype if is_usual else np.dtype("i8" if column.dtype.kind in "iu" else "f4")
    return private.guess_tensor_type(dtype, [None, *row_shape])


def has_converter(cls: type) -> bool:
    return cls in private.operator_names


def allowed_options(cls: type) -> dict[str, Any]:
    with contextlib.suppress(KeyError, ValueError):  # a composition has a parser and no converter
        allowed = private.get_converter(private.operator_names[cls]).get_allowed_options()
        # A search passes its options on to the estimator that it found.
        return {"zipmap": [True, False]} if allowed == "passthrough" else dict(allowed or {})
    return {}


def stock_file(source: Framework, rows: Any, name: str) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """Return the model and the options that made it."""
    estimator = source.model
    last = _last_step(estimator)
    if isinstance(last_part(estimator).estimator, Boosted):
        return _with_booster(estimator, rows, name), {}
    options: dict[str, Any] = {}
    if is_classifier(last):
        allowed = allowed_options(type(unwrapped(last)))
        # Without some option of its own, the last step of a pipeline is given `zipmap` regardless.
        options = {key: False for key in ("zipmap", "raw_scores") if key in allowed}
        options = dict(list(options.items())[:1])
    return export(estimator, _as_inputs(estimator, rows), name, options), options


def _with_booster(estimator: Any, rows: Any, name: str) -> onnx.ModelProto:
    """Join skl2onnx's export of the steps in front to the library's own. Nothing is registered."""
    steps, booster = front_and_last(estimator)
    last: onnx.ModelProto = _of_booster(booster)
    if not steps:
        return last
    front = Pipeline([(f"{step.name}{n}", step.estimator) for n, step in enumerate(steps)])
    whole = export(front, _as_inputs(front, rows), name, {}, _BOOSTER_OPSET)
    first = onnx.compose.add_prefix_graph(whole.graph, "front_", rename_inputs=False)
    first.node.append(
        onnx.helper.make_node(
            "Cast", [first.output.pop().name], ["booster_input"], to=onnx.TensorProto.FLOAT
        )
    )
    for node in last.graph.node:
        node.input[:] = [
            "booster_input" if n == last.graph.input[0].name else n for n in node.input
        ]
    for field in ("node", "initializer", "output"):
        getattr(first, field).extend(getattr(last.graph, field))
    whole.graph.CopyFrom(first)
    if all(entry.domain != "ai.onnx.ml" for entry in whole.opset_import):
        whole.opset_import.add(domain="ai.onnx.ml", version=1)
    return whole


def _of_booster(booster: Any) -> Any:
    library, model = library_of(booster)
    if library.name == "catboost":
        return extra("catboost.utils", "catboost").convert_to_onnx_object(model)
    private.import_skl2onnx()  # which onnxmltools imports
    tools = extra("onnxmltools", library.name)
    given = tools.convert.common.data_types.FloatTensorType([None, library.facts(model).width])
    settings = {"zipmap": False} if library.name == "lightgbm" else {}
    convert = getattr(tools, f"convert_{library.name}")
    return convert(model, library.name, [("X", given)], target_opset=_BOOSTER_OPSET, **settings)


def _as_inputs(estimator: Any, rows: Any) -> Any:
    """Return rows whose container and types are those that the model's inputs should have."""
    if holds_dicts(rows):
        return rows
    table = Table(rows)
    try:
        kinds = [column.kind for column in columns_of(estimator)]
    except UsageError:
        kinds = ["number"] * len(table.columns)
    dtypes: list[Any] = []
    for column, kind in zip(table.columns, kinds, strict=True):
        is_text = kind == "text" or (kind in ("unused", "inferred") and not is_numeric(column))
        is_text |= column.dtype == object and isinstance(column[0], str)
        is_code = kind == "integer" and (column == column).all()
        dtypes.append(object if is_text else np.int64 if is_code else np.float32)
    picks_columns = bool(parts_of_type(estimator, ColumnTransformer))  # so it needs them apart
    if len(set(dtypes)) > 1 and not picks_columns and object not in dtypes:
        dtypes = [np.float32] * len(dtypes)
    if len(set(dtypes)) > 1 or (table.names is not None and picks_columns):
        names = table.names or [f"column{number}" for number in range(len(dtypes))]
        return pd.DataFrame(
            {n: pd.Series([0], dtype=t) for n, t in zip(names, dtypes, strict=True)}
        )
    return np.zeros((1, *table.row_shape), dtypes[0])


def advice_for(error: Exception) -> str | None:
    """Say what to do if skl2onnx failed for lack of a converter."""
    if type(error).__name__ not in ("MissingShapeCalculator", "MissingConverter"):
        return None
    return "Register a converter for it; on the command line, with --plugin."
