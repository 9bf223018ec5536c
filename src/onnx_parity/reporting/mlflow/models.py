"""Logs the showcase models and the failing ones, so that `mlflow.onnx.load_model` opens them."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from onnx_parity.core.errors import CorruptObjectError
from onnx_parity.core.listing import listed
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.report import CaseRecord, Report, counts_of, verdict_of
from onnx_parity.core.tracking import Connection
from onnx_parity.inputs.registered import SHA256_TAG
from onnx_parity.reporting.gating.tags import RUN

if TYPE_CHECKING:
    import onnx

MOST_FAILING = 10  # failing models to log; the rest are still in their bundles
_MOST_NAMED = 20  # of the inputs or the outputs
_WITHOUT_RUN_METRICS = 1  # MLflow gives a model the run's metrics of its step; ours are at 0


class Stored(Protocol):
    """What publishing needs of the store."""

    def get_bundle(self, bundle: str) -> bytes: ...

    def bundle_url(self, bundle: str) -> str: ...

    def get_summary(self, run: str) -> Report: ...


def has_logged_models(connection: Connection) -> bool:
    """Tell whether the server has MLflow 3's logged models. A 2.x server answers with 404."""
    from mlflow.exceptions import MlflowException

    try:
        connection.client.search_logged_models([connection.experiment_id], max_results=1)
    except MlflowException as error:
        if error.error_code != "ENDPOINT_NOT_FOUND":
            raise
        return False
    return True


def log_model(
    connection: Connection,
    run_id: str,
    name: str,
    flavor: Any,
    tags: dict[str, str],
    params: dict[str, str],
    **saving: Any,
) -> str:
    """Return the model's URI. This ignores MLflow's active run and experiment, and sets neither."""
    from mlflow.models import Model

    name = re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:200]
    if not has_logged_models(connection):
        with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
            folder = str(Path(scratch, "model"))
            flavor.save_model(path=folder, mlflow_model=Model(name, run_id), **saving)
            connection.client.log_artifacts(run_id, folder, name)
        return f"runs:/{run_id}/{name}"
    made = connection.client.create_logged_model(
        connection.experiment_id, name, run_id, tags, params
    )
    place: dict[str, Any] = {"run_id": run_id, "model_id": made.model_id, "name": name}
    return str(Model.log(None, flavor, step=_WITHOUT_RUN_METRICS, **place, **saving).model_uri)


def facts_of(model: "onnx.ModelProto") -> dict[str, str]:
    """Return the parameters of a logged model, which its page shows: what it takes and gives."""
    import onnx

    from onnx_parity.graph.reading import real_inputs

    def described(value: onnx.ValueInfoProto) -> str:
        if not (tensor := value.type.tensor_type).elem_type:
            return f"{value.name}: {str(value.type.WhichOneof('value')).removesuffix('_type')}"
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name.replace(
            "object", "string"
        )
        sizes = (str(size.dim_value or size.dim_param or "N") for size in tensor.shape.dim)
        return f"{value.name}: {dtype} [{', '.join(sizes)}]"

    sides = {"inputs": real_inputs(model), "outputs": model.graph.output}
    return {
        key: listed(list(map(described, own)), _MOST_NAMED)[:2000] for key, own in sides.items()
    }


def _signature(model: "onnx.ModelProto") -> Any:
    """Describe the tensors. MLflow has no type for maps and sequences."""
    import onnx
    from mlflow.models import ModelSignature
    from mlflow.types import Schema, TensorSpec

    from onnx_parity.graph.reading import real_inputs

    def schema(values: Iterable[onnx.ValueInfoProto]) -> Schema | None:
        tensors = {v.name: v.type.tensor_type for v in values if v.type.tensor_type.elem_type}
        specs: list[Any] = [
            TensorSpec(
                onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type),
                [size.dim_value or -1 for size in tensor.shape.dim],
                name,
            )
            for name, tensor in tensors.items()
        ]
        return Schema(specs) if specs else None

    inputs, outputs = schema(real_inputs(model)), schema(model.graph.output)
    return ModelSignature(inputs, outputs) if inputs or outputs else False


def log_models(
    connection: Connection,
    run_id: str,
    store: Stored,
    report: Report,
    stop_if_asked: Callable[[], None],
) -> dict[str, str]:
    """Return the URI of each logged case. A model that an earlier try logged is kept."""
    import mlflow.onnx
    import onnx  # here, since flows that only supervise have no other use for it

    from onnx_parity.core.storage.bundle import unpack

    assert report.run is not None
    failing = {check.case for check in report.checks if check.status in ("fail", "error")}
    built = [case for case in report.cases if case.bundle]
    chosen = [case for case in built if case.showcase]
    chosen += [case for case in built if case.id in failing and not case.showcase][:MOST_FAILING]

    uris = {}
    query = [connection.experiment_id], f"source_run_id = '{run_id}'"
    is_recent = has_logged_models(connection)
    for model in connection.client.search_logged_models(*query) if is_recent else ():
        if model.status == "READY":
            uris[model.tags.get("case", "")] = model.model_uri
        else:
            connection.client.delete_logged_model(model.model_id)

    requirements = [f"{name}=={report.run.versions[name]}" for name in ("onnx", "onnxruntime")]
    for case in chosen:
        stop_if_asked()
        with contextlib.suppress(CorruptObjectError):  # the run has already reported it
            if case.id in uris or case.bundle is None:
                continue
            file = onnx.load_from_string(unpack(store.get_bundle(case.bundle)).model)
            own = [check for check in report.checks if check.case == case.id]
            tags = {"case": case.id, "bundle": case.bundle, "verdict": verdict_of(own)}
            tags |= {f"checks.{status}": str(n) for status, n in counts_of(own).items()}
            tags |= {SHA256_TAG: hash_of(case, own), RUN: report.run.id}
            uris[case.id] = log_model(
                connection,
                run_id,
                case.id,
                mlflow.onnx,
                tags,
                facts_of(file),
                onnx_model=file,
                signature=_signature(file),
                pip_requirements=requirements,  # inferring them takes seconds
                onnx_execution_providers=["CPUExecutionProvider"],
                save_as_external_data=False,
            )
    return uris


def hash_of(case: CaseRecord, checks: Iterable[Check]) -> str:
    files = (check.checked_file for check in checks if check.checked_file)
    return next(files, {}).get("sha256") or case.model_hash or ""
