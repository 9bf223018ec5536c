"""Publishes a stored run: its HTML report to the store, and its results to MLflow."""

from onnx_parity.core.errors import ParityError, StoreError, describe
from onnx_parity.core.tracking import connect
from onnx_parity.engines.processes.child import notify
from onnx_parity.reporting.mlflow.publisher import Publisher
from onnx_parity.reporting.page import as_html
from onnx_parity.runs.history.nights import trend_of
from onnx_parity.runs.store import Store


class PublishError(ParityError):
    """MLflow did not take the results. They are safe in the store."""


def publish_run(run_id: str) -> None:
    store = Store()
    notify(("phase", "Publishing"))
    report = store.get_report(run_id)
    trend = trend_of(store, report)
    store.put_page(run_id, page := as_html(report, trend))
    try:
        published = Publisher(connect(), store, report, page).publish()
    except StoreError:
        raise
    except Exception as error:
        problem = (
            f"Could not publish to MLflow: {describe(error, 300)}. The results are safe in the "
            f"store: check MLFLOW_TRACKING_URI. The next run publishes them, and so does "
            f"`onnx-parity publish {run_id}`."
        )
        store.put_publication(run_id, None, problem)
        store.put_page(run_id, as_html(store.get_outcome(run_id), trend))
        raise PublishError(problem) from None  # Prefect would log the cause, secrets and all
    store.put_publication(run_id, published, None)
