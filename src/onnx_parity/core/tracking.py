"""Connects to the user's MLflow, or to an embedded database in the home folder."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from filelock import FileLock

from onnx_parity.core.errors import ParityError, UsageError, describe, redact
from onnx_parity.core.settings import apply_quiet_defaults, home, home_path, store_location

if TYPE_CHECKING:
    from mlflow import MlflowClient

# On its own defaults, one call to a server that is down blocks for four minutes.
_CLIENT_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",  # else it attaches the lock file of the working folder
}
HOST, USUAL_PORT = "127.0.0.1", 5000
_RUNS_PAGE = "?workflowType=machine_learning"  # without it the UI opens on its GenAI page


@dataclass(frozen=True)
class Connection:
    client: "MlflowClient"
    uri: str
    experiment_id: str

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    def link(self, base: str | None = None, run_id: str | None = None, page: str = "") -> str:
        """Return a URL in MLflow's UI. Without a server, use the default of `onnx-parity ui`."""
        own = self.uri if self.is_server else f"http://{HOST}:{USUAL_PORT}"
        base = (
            redact(base or os.environ.get("ONNX_PARITY_MLFLOW_URL") or own)
            .replace("***@", "")
            .rstrip("/")
        )
        return f"{base}/{self.page(run_id, page)}"

    def page(self, run_id: str | None = None, page: str = "") -> str:
        """Return the same address as a link from another page of the UI."""
        run = f"/{run_id}" if run_id else ""
        return f"#/experiments/{self.experiment_id}/runs{run}{page}{_RUNS_PAGE}"


def artifact_root() -> str:
    """Return where artifacts go when there is no server: the S3 store, or the home folder."""
    store = store_location()
    return (
        f"{store.rstrip('/')}/mlflow" if store.startswith("s3://") else home("mlartifacts").as_uri()
    )


def _apply_defaults() -> None:
    apply_quiet_defaults()
    for key, value in _CLIENT_DEFAULTS.items():
        os.environ.setdefault(key, value)


def registry_client() -> "MlflowClient":
    """Return a client that has created nothing, so that the right to read is enough."""
    _apply_defaults()
    embedded = home_path() / "mlflow.db"
    uri = os.environ.get("MLFLOW_TRACKING_URI") or (embedded.exists() and f"sqlite:///{embedded}")
    if not uri:
        raise UsageError("There is no model registry here. Set MLFLOW_TRACKING_URI to your MLflow.")
    import mlflow

    try:
        mlflow.set_tracking_uri(uri)
        return mlflow.MlflowClient(uri)
    except Exception as error:
        raise unreachable(error) from error


def is_unity_catalog() -> bool:
    import mlflow

    return mlflow.get_registry_uri().startswith("databricks-uc")


def connect() -> Connection:
    _apply_defaults()
    import mlflow
    from mlflow.exceptions import MlflowException

    with FileLock(home() / "mlflow.lock"):  # two processes that create one database collide
        uri = os.environ.get("MLFLOW_TRACKING_URI") or _embedded_database()
        # On Databricks, an experiment's name is a path in the workspace.
        folder = "/Shared/" if uri.startswith("databricks") else ""
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or f"{folder}onnx-parity"
        mlflow.set_tracking_uri(uri)
        client = mlflow.MlflowClient(uri)
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            location = None if uri.startswith(("http", "databricks")) else artifact_root()
            try:
                return Connection(client, uri, client.create_experiment(name, location))
            except MlflowException:  # another machine may have been quicker
                if (experiment := client.get_experiment_by_name(name)) is None:
                    raise
    if experiment.lifecycle_stage != "active":
        client.restore_experiment(experiment.experiment_id)
    return Connection(client, uri, experiment.experiment_id)


def _embedded_database() -> str:
    """Return the SQLite URI. A new database gets its name only once it is complete."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    path = home() / "mlflow.db"
    if not path.exists():
        draft = path.with_name("mlflow.db.partial")
        for leftover in path.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        SqlAlchemyStore(f"sqlite:///{draft}", home("mlartifacts").as_uri()).engine.dispose()
        draft.rename(path)
    return f"sqlite:///{path}"


def connect_or_explain() -> Connection:
    """Connect, or raise a `ParityError` that says what to check."""
    try:
        return connect()
    except ParityError:
        raise
    except Exception as error:
        raise unreachable(error) from error


def unreachable(error: Exception) -> ParityError:
    fix = "Check MLFLOW_TRACKING_URI, and that the server is up."
    if "403" in str(error):
        fix = "Add this host name to the server's --allowed-hosts."
    return ParityError(f"Cannot reach MLflow: {describe(error, 300)}. {fix}")
