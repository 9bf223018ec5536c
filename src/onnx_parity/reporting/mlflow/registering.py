"""Registers the file of `export` in MLflow, as a model that predicts from a DataFrame."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import pandas as pd

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.metadata import listed_columns
from onnx_parity.core.releases import installed
from onnx_parity.core.results.report import Report
from onnx_parity.core.storage.bundle import Bundle, unpack
from onnx_parity.core.tracking import connect_or_explain
from onnx_parity.inputs import onnx_parity_serving as serving
from onnx_parity.inputs.registered import OUTSIDE, SOURCE_TAG, Version
from onnx_parity.reporting.mlflow.models import log_model
from onnx_parity.reporting.mlflow.registry import tags_for

_EXAMPLE_ROWS = 5


def register(name: str, packed: bytes, report: Report, source: str | None) -> str:
    """Return the new version's URI. `source` is the MLflow URI that the model came from."""
    assert report.mlflow is not None
    assert report.verdict == "pass"
    connection = connect_or_explain()
    import mlflow

    run_id = report.mlflow["run_id"]
    tags = tags_for(report, report.checks, run_id) | {SOURCE_TAG: source or OUTSIDE}
    try:
        flavor = SimpleNamespace(__name__="onnx", save_model=_save)
        logged = log_model(connection, run_id, name, flavor, tags, bundle=unpack(packed))
        version = mlflow.register_model(logged, name, tags=tags)
    except Exception as error:
        raise ParityError(
            f"The file passes, but MLflow did not register it as {name}: {describe(error, 300)}."
        ) from error
    return Version(name, str(version.version)).uri


def _save(path: str, mlflow_model: Any, bundle: Bundle) -> None:
    """Save it in the `onnx` flavour, with our loader in place of that flavour's own."""
    import mlflow.onnx

    model, folder = onnx.load_from_string(bundle.model), Path(path)
    rows, positions = _rows(model, bundle)
    example = rows.head(_EXAMPLE_ROWS)
    pins = installed(["onnxruntime", "onnx", "numpy", "pandas"])
    mlflow.onnx.save_model(
        model,
        path,
        mlflow_model=mlflow_model,
        code_paths=[serving.__file__],
        signature=False,
        input_example=example,
        pip_requirements=[f"{package}=={pin}" for package, pin in pins.items()],
        onnx_execution_providers=["CPUExecutionProvider"],
        save_as_external_data=False,
    )
    (folder / serving.FILE).write_bytes(bundle.model)  # the very bytes that were verified
    (folder / serving.LAYOUT).write_text(json.dumps(positions))
    mlflow_model.signature = _signature(rows, serving.Exported(folder).predict(example), model)
    flavor = mlflow_model.flavors["python_function"]
    flavor["loader_module"] = Path(serving.__file__).stem
    del flavor["data"]  # so that the loader is given the folder
    mlflow_model.save(str(folder / "MLmodel"))


def _rows(model: onnx.ModelProto, bundle: Bundle) -> tuple[pd.DataFrame, dict[str, list[int]]]:
    """Return the real rows as a table, and the columns of each input."""
    feeds: Mapping[str, Any] = bundle.batches[0].feeds
    inputs = [value.name for value in model.graph.input]
    columns: list[Any] = []
    positions = {}
    for name in inputs:
        values = feeds[name].reshape(len(feeds[name]), -1)
        positions[name] = list(range(len(columns), len(columns) + values.shape[1]))
        if values.dtype == object:
            values = values.copy()
            values[values == ""] = None
        columns += list(values.T)
    rows = pd.DataFrame(dict(enumerate(columns)))
    if names := listed_columns(model):
        rows.columns = names
    elif not all(re.fullmatch(r"X|column\d+", name) for name in inputs):
        rows.columns = pd.Index(inputs)
    return rows, positions


def _signature(rows: pd.DataFrame, answers: Any, model: onnx.ModelProto) -> Any:
    """MLflow refuses int64 for `double` and `category` for `string`, so those columns are `any`."""
    from mlflow.models import ModelSignature, infer_signature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    columns: list[Any] = [
        ColSpec(
            "double" if column.dtype.kind == "f" and (column % 1 > 0).any() else AnyType(),
            name if isinstance(name, str) else None,
        )
        for name, column in rows.items()
    ]
    outputs = None if isinstance(answers, list) else infer_signature(answers).inputs
    choice = ParamSchema([ParamSpec("output", "string", model.graph.output[0].name)])
    return ModelSignature(Schema(columns), outputs, choice)
