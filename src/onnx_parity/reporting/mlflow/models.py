"""Logs the showcase models and the failing ones, so that `mlflow.onnx.load_model` opens them."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Protocol

from onnx_parity.core.errors import CorruptObjectError
from onnx_parity.core.results.report import Report
from onnx_parity.core.tracking import Connection

MOST_FAILING = 10  # failing models to log; the rest are still in their bundles


class Bundles(Protocol):
    """What publishing needs of the store."""

    def get_bundle(self, bundle: str) -> bytes: ...

    def bundle_url(self, bundle: str) -> str: ...


@contextlib.contextmanager
def _resumed(connection: Connection, run_id: str) -> Iterator[None]:
    """Reopen the run for `log_model`. Leave it KILLED: only the verdict may mark it finished."""
    import mlflow

    mlflow.start_run(run_id=run_id, experiment_id=connection.experiment_id)
    try:
        yield
    finally:
        mlflow.end_run("KILLED")


def log_models(
    connection: Connection,
    run_id: str,
    store: Bundles,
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
    for model in connection.client.search_logged_models(
        [connection.experiment_id], f"source_run_id = '{run_id}'"
    ):
        if model.status == "READY":
            uris[model.tags.get("case", "")] = model.model_uri
        else:
            connection.client.delete_logged_model(model.model_id)

    requirements = [f"{name}=={report.run.versions[name]}" for name in ("onnx", "onnxruntime")]
    with _resumed(connection, run_id):
        for case in chosen:
            stop_if_asked()
            with contextlib.suppress(CorruptObjectError):  # the run has already reported it
                if case.id in uris or case.bundle is None:
                    continue
                uris[case.id] = mlflow.onnx.log_model(
                    onnx.load_from_string(unpack(store.get_bundle(case.bundle)).model),
                    name=re.sub(r"[^A-Za-z0-9_-]+", "-", case.id)[:200],
                    tags={"case": case.id, "bundle": case.bundle},
                    pip_requirements=requirements,  # inferring them takes seconds
                    onnx_execution_providers=["CPUExecutionProvider"],
                    save_as_external_data=False,
                ).model_uri
    return uris
