"""Tries, for `doctor`, each thing that publishing does in MLflow. It leaves a deleted run."""

import contextlib
from collections.abc import Iterator

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.tracking import Connection, connect_or_explain, is_unity_catalog
from onnx_parity.inputs.registered import Version, write_tags
from onnx_parity.reporting.gating.tags import FORMAT, FORMAT_TAG
from onnx_parity.reporting.mlflow.models import has_logged_models


@contextlib.contextmanager
def _trying(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ParityError(
            f"Publishing cannot {what}: {describe(error, 300)}. "
            "Check this user's permissions, and the server's log."
        ) from error


def try_publishing() -> str:
    """Return what works, or raise a `ParityError` that names what does not."""
    connection = connect_or_explain()
    client = connection.client
    with _trying("create a run"):
        run_id = client.create_run(connection.experiment_id, run_name="doctor").info.run_id
    try:
        with _trying("log and search a run"):
            client.log_metric(run_id, "trial", 1)
            client.set_tag(run_id, "trial", "doctor")
            client.search_runs([connection.experiment_id], "tags.trial = 'doctor'")
            client.set_terminated(run_id)
        with _trying("store an artifact"):
            client.log_table(run_id, {"trial": [1]}, "trial.json")
            client.list_artifacts(run_id)
        with _trying("log a model"):
            if is_recent := has_logged_models(connection):
                made = client.create_logged_model(connection.experiment_id, "doctor", run_id)
                client.delete_logged_model(made.model_id)
    finally:
        with _trying("delete a run"):
            client.delete_run(run_id)
    models = "logged models" if is_recent else "models as artifacts (it has no logged models)"
    return f"{connection.uri} takes runs, artifacts and {models}. {_try_registry(connection)}"


def _try_registry(connection: Connection) -> str:
    """Write a tag of ours again as it is, since a version made for a trial would fire webhooks."""
    with _trying("read the registry"):
        connection.client.search_registered_models(max_results=1)
        query = f"tags.`{FORMAT_TAG}` = '{FORMAT}'"
        tagged = [] if is_unity_catalog() else connection.client.search_model_versions(query, 1)
    if not tagged:
        return "Its registry can be read; tagging was not tried."
    with _trying(f"tag {(version := Version.of(tagged[0])).uri}"):
        write_tags(version, {FORMAT_TAG: str(FORMAT)})
    return "Its registry can be read and tagged."
