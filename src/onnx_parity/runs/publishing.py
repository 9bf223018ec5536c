"""Publishes a stored run: its HTML report to the store, and its results to MLflow."""

import tempfile
from pathlib import Path

from onnx_parity.core.errors import ParityError, StoreError, describe
from onnx_parity.core.results.report import PAGE, Report
from onnx_parity.core.tracking import connect
from onnx_parity.engines.processes.child import notify
from onnx_parity.reporting.mlflow.figures import Figures
from onnx_parity.reporting.mlflow.publisher import Prepared, Publisher
from onnx_parity.reporting.mlflow.tables import RESULT_COLUMNS, Table, result_row
from onnx_parity.reporting.page import Page
from onnx_parity.runs.history.nights import trend_of
from onnx_parity.runs.store import Store


class PublishError(ParityError):
    """MLflow did not take the results. They are safe in the store."""


def publish_run(run_id: str) -> None:
    notify(("phase", "Publishing"))
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as folder:
        _publish(Store(), run_id, Path(folder))


def _publish(store: Store, run_id: str, folder: Path) -> None:
    report = store.get_summary(run_id)
    page, figures = Page(report), Figures(report)
    results = Table(folder / "results.json", RESULT_COLUMNS)
    with store.open_checks(run_id) as file:
        for checks in file.parts():
            page.add(checks)
            figures.add(checks)
            results.add(map(result_row, checks))
    trend = trend_of(store, report)

    def put_page(of: Report) -> None:
        with (folder / PAGE).open("wb") as written:
            written.writelines(page.pieces(of, trend))
        store.put_page(run_id, (folder / PAGE).read_bytes())

    put_page(report)
    try:
        published = Publisher(
            connect(), store, report, Prepared(folder / PAGE, figures, results)
        ).publish()
    except StoreError:
        raise
    except Exception as error:
        problem = (
            f"Could not publish to MLflow: {describe(error, 300)}. The results are safe in the "
            f"store: check MLFLOW_TRACKING_URI. The next run publishes them, and so does "
            f"`onnx-parity publish {run_id}`."
        )
        store.put_publication(run_id, None, problem)
        put_page(store.get_outcome(run_id, as_summary=True))
        raise PublishError(problem) from None  # Prefect would log the cause, secrets and all
    store.put_publication(run_id, published, None)
