"""Publishes a stored run: its HTML report to the store, and its results to MLflow."""

import tempfile
from pathlib import Path

from onnx_parity.core.errors import ParityError, StoreError, describe
from onnx_parity.core.results.report import PAGE, Report
from onnx_parity.core.results.sharing import shared_check, shared_report
from onnx_parity.core.tracking import connect
from onnx_parity.engines.processes.child import notify
from onnx_parity.reporting.mlflow.figures import Figures
from onnx_parity.reporting.mlflow.publisher import Prepared, Publisher
from onnx_parity.reporting.mlflow.tables import Results
from onnx_parity.reporting.page import Page
from onnx_parity.runs.history.nights import trend_of
from onnx_parity.runs.store.objects import Store


class PublishError(ParityError):
    """MLflow did not take the results. They are safe in the store."""


def publish_run(run_id: str) -> None:
    notify(("phase", "Publishing"))
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as folder:
        _publish(Store(), run_id, Path(folder))


def _publish(store: Store, run_id: str, folder: Path) -> None:
    report = store.get_summary(run_id)
    shared = shared_report(report)
    page, figures = Page(report), Figures(shared)
    shared_page = page if shared is report else Page(shared)
    results = Results(folder)
    with store.open_checks(run_id) as file:
        for checks in file.parts():
            page.add(checks)
            if shared is not report:
                checks = list(map(shared_check, checks))
                shared_page.add(checks)
            figures.add(checks)
            results.add(checks)
    trend = trend_of(store, report)

    def written(own: Page, of: Report) -> Path:
        with (folder / PAGE).open("wb") as file:
            file.writelines(own.pieces(of, trend))
        return folder / PAGE

    store.put_page(run_id, written(page, report).read_bytes())
    path = folder / PAGE if shared is report else written(shared_page, shared)
    try:
        publisher = Publisher(connect(), store, shared, Prepared(path, figures, results))
        published = publisher.publish()
    except StoreError:
        raise
    except Exception as error:
        problem = (
            f"Could not publish to MLflow: {describe(error, 300)}. The results are safe in the "
            f"store: check MLFLOW_TRACKING_URI. The next run publishes them, and so does "
            f"`onnx-parity publish {run_id}`."
        )
        store.put_publication(run_id, None, problem)
        outcome = store.get_outcome(run_id, as_summary=True)
        store.put_page(run_id, written(page, outcome).read_bytes())
        raise PublishError(problem) from None  # Prefect would log the cause, secrets and all
    store.put_publication(run_id, published, None, publisher.notes)
    if publisher.notes:  # on the tags, which are written after the page
        outcome = store.get_outcome(run_id, as_summary=True)
        store.put_page(run_id, written(page, outcome).read_bytes())
