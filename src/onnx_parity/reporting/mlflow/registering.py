"""Registers the file of `export` in MLflow, as a model that predicts from a DataFrame."""

import contextlib
import hashlib
import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import pandas as pd

from onnx_parity.core.errors import (
    ParityError,
    RowsRefusedError,
    UsageError,
    asking_a_model,
    describe,
    redact,
)
from onnx_parity.core.releases import installed
from onnx_parity.core.results.report import Report
from onnx_parity.core.storage.bundle import Bundle, unpack
from onnx_parity.core.tracking import connect_or_explain
from onnx_parity.graph.metadata import gaps_of_keys, listed_columns, takes_keys
from onnx_parity.inputs import serving
from onnx_parity.inputs.lineage import holders
from onnx_parity.inputs.locations import LOADER, is_mlflow_uri
from onnx_parity.inputs.registered import (
    EXAMPLE_TAG,
    OUTSIDE,
    SHA256_TAG,
    SOURCE_CREATED_TAG,
    SOURCE_FILE_TAG,
    SOURCE_TAG,
    Version,
    if_present,
    numbered,
    stored_key,
)
from onnx_parity.reporting.gating import tags
from onnx_parity.reporting.gating.gate import about_failure
from onnx_parity.reporting.gating.records import records_of
from onnx_parity.reporting.gating.standing import with_added
from onnx_parity.reporting.mlflow.examples import made_up_like
from onnx_parity.reporting.mlflow.models import facts_of, log_model
from onnx_parity.reporting.mlflow.version_descriptions import describe_version
from onnx_parity.reporting.mlflow.version_tags import standing_failure

# The server would take the text "false" for a true `boolean`.
_SIGNATURE_TYPES = {"f": "double", "i": "long", "b": "double"}


class NotRegisteredError(ParityError):
    """The file passed this check, and an earlier failure of it stands."""

    exit_code = 1


def register(name: str, packed: bytes, report: Report, model: str, method: str | None) -> str:
    """Return the new version's URI.

    `model` is the file or the MLflow URI that it came from, and `method` the one it is served with.
    """
    assert report.mlflow is not None
    assert report.verdict == "pass"
    bundle, connection, run_id = unpack(packed), connect_or_explain(), report.mlflow["run_id"]
    import mlflow

    output = _output_for(method, bundle, name)
    own = _tags(report, model if is_mlflow_uri(model) else OUTSIDE, name)
    if not is_mlflow_uri(model):
        own[SOURCE_FILE_TAG] = Path(redact(model).partition("?")[0]).name[:200]
    try:
        flavor = SimpleNamespace(__name__="onnx", save_model=_save)
        lasting = {key: own[key] for key in (SHA256_TAG, SOURCE_TAG)}  # the verdict may change
        facts = facts_of(onnx.load_from_string(bundle.model))
        saving: dict[str, Any] = {"bundle": bundle, "output": output}
        logged = log_model(connection, run_id, name, flavor, lasting, facts, **saving)
        if mlflow.models.get_model_info(logged).saved_input_example_info:
            own[EXAMPLE_TAG] = "true"
        stored = {stored_key(key): value for key, value in own.items()}
        version = mlflow.register_model(logged, name, tags=stored)
    except Exception as error:
        raise ParityError(
            f"The file passes, but MLflow did not register it as {name}: {describe(error, 300)}."
        ) from error
    describe_version(registered := Version.of(version))
    return registered.uri


def _output_for(method: str | None, bundle: Bundle, name: str) -> str | None:
    """Return the output that stands for the source's `method`, or None where that is not known."""
    if bundle.result.get("container"):
        return serving.ALL
    if method is None:
        return None
    whole, column = serving.split_column(method)
    if found := [output for output, own in bundle.methods.items() if own == whole]:
        return found[0] + column
    raise UsageError(
        f"The file passes and was written, but nothing was registered as {name}. In MLflow the "
        f"source answers with {method}, and the file has {', '.join(bundle.methods.values())}. "
        "Log a source that answers with one of those, or export it from a file."
    )


def _tags(report: Report, source: str, name: str) -> dict[str, str]:
    """Return the new version's tags. It inherits what is known of the same file elsewhere."""
    assert report.mlflow is not None
    new = records_of(report, report.cases[0], report.checks, report.mlflow["run_id"])
    passed = new[-1]
    for holder in holders(source, passed.sha256):
        if holder.is_first_format_file and numbered(holder.source):
            continue  # its failures are its source's too, and only that one hears of later passes
        old = [record for record in tags.records_in(holder) if not record.is_of_version]
        records = with_added(old, new, lambda *_: False)
        if failure := standing_failure(records, passed):
            said = " ".join(about_failure(holder, failure, "Repeat this export."))
            raise NotRegisteredError(f"Nothing was registered as {name}. {said}")
        new = [record for record in records if record.sha256 == passed.sha256]
    found = tags.changes_to({}, new) | {SOURCE_TAG: source}
    found[SOURCE_CREATED_TAG] = str(version.created if (version := if_present(source)) else 0)
    return {key: value for key, value in found.items() if value is not None}


def _save(path: str, mlflow_model: Any, bundle: Bundle, output: str | None) -> None:
    """Save it in the `onnx` flavour, with our loader in place of that flavour's own."""
    import mlflow.onnx

    model, folder = onnx.load_from_string(bundle.model), Path(path)
    rows, positions = _rows(model, bundle)
    output = output or model.graph.output[0].name
    layout: dict[str, Any] = {"inputs": positions, "output": output}
    layout |= {"times": bundle.times, "result": bundle.result}
    layout |= {"keys": list(positions), "gaps": gaps_of_keys(model)} if takes_keys(model) else {}
    names = [name for name in rows.columns if isinstance(name, str)]
    layout |= {"names": names, "has_order": not names or bool(listed_columns(model))}
    served = serving.Exported(bundle.model, **layout)

    def answer(table: pd.DataFrame) -> Any:
        """To the loader a gap in a table is null. In the file's rows it may be an absent key."""
        with_gaps = table.columns[table.isna().any()]
        absent = [key for key in with_gaps if layout.get("gaps", {}).get(key) == "absent"]
        return served.predict(table.drop(columns=absent))

    def accepts(example: pd.DataFrame) -> bool:
        try:
            with asking_a_model():
                answer(example)
        except RowsRefusedError:
            return False
        return True

    pins = installed(["onnxruntime", "onnx", "numpy", "pandas"])
    # A process imports a name once, and may load models that different releases registered.
    code = Path(serving.__file__).read_bytes()
    loader = f"{LOADER}_{hashlib.sha256(code).hexdigest()[:8]}"
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        (module := Path(scratch, f"{loader}.py")).write_bytes(code)
        mlflow.onnx.save_model(
            model,
            path,
            mlflow_model=mlflow_model,
            code_paths=[str(module)],
            signature=False,
            input_example=made_up_like(rows, model, accepts),
            pip_requirements=[f"{package}=={pin}" for package, pin in pins.items()],
            onnx_execution_providers=["CPUExecutionProvider"],
            save_as_external_data=False,
        )
    (folder / serving.FILE).write_bytes(bundle.model)  # the very bytes that were verified
    (folder / serving.LAYOUT).write_text(json.dumps(layout))
    mlflow_model.signature = _signature(rows, answer(rows.head()), output, model)
    flavor = mlflow_model.flavors["python_function"]
    flavor["loader_module"] = loader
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
        if name in bundle.times:
            dtype = pd.api.types.pandas_dtype(bundle.times[name])
            times = serving.from_nanoseconds(values, dtype.base)
            columns += [serving.as_times(column, dtype) for column in times.T]
        else:
            columns += list(values.T)
    rows = pd.DataFrame(dict(enumerate(columns)))
    if names := listed_columns(model):
        rows.columns = names
    elif not all(re.fullmatch(r"X|column\d+", name) for name in inputs):
        rows.columns = pd.Index(inputs)
    return rows, positions


def _signature(rows: pd.DataFrame, answers: Any, output: str, model: onnx.ModelProto) -> Any:
    """The scoring server reads a request by these types. It cannot read dates from CSV."""
    from mlflow.exceptions import MlflowException
    from mlflow.models import ModelSignature, infer_signature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    types = [_SIGNATURE_TYPES.get(own.kind, "string") for own in rows.dtypes]
    names = [name if isinstance(name, str) else None for name in rows.columns]
    if names[0] is None and "string" in types:  # it reads an array by the first type alone
        types[0] = "string"
    columns: list[Any] = [
        ColSpec(own, name, required=not takes_keys(model))
        for own, name in zip(types, names, strict=True)
    ]
    outputs = None
    with contextlib.suppress(MlflowException):  # it has no word for a span of time, or a zone
        outputs = None if isinstance(answers, list | tuple) else infer_signature(answers).inputs
    choice = ParamSchema([ParamSpec("output", "string", output)])
    is_ragged = any(d.dim_param == "T" for d in model.graph.input[0].type.tensor_type.shape.dim)
    return ModelSignature(None if is_ragged else Schema(columns), outputs, choice)
