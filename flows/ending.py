"""How every run ends: with a final state that is its verdict."""

import contextlib
from collections.abc import Mapping
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.results.report import EXIT_CODES
from onnx_parity.core.results.sharing import shared_report
from onnx_parity.reporting import markdown
from onnx_parity.reporting.answer import answer_of
from onnx_parity.reporting.entries import printable
from onnx_parity.runs.store.objects import Store
from onnx_parity.tasks import steps
from onnx_parity.tasks.logs import log_failures

# The labels of a flow run, from which `trigger` learns how it ended.
_EXIT_CODE, _RUN = "onnx-parity.exit-code", "onnx-parity.run"


def conclude(run_id: str) -> State[Any]:
    """Publish a judged run, and alert."""
    published = steps.publish(run_id, return_state=True)  # a failure here is in the verdict
    steps.alert(run_id, return_state=True)
    if published.is_completed():
        steps.catch_up(return_state=True)
    return _verdict_as_state(run_id)


def _verdict_as_state(run_id: str) -> State[Any]:
    """Log the summary and the links, and return the run's final state."""
    report, log = Store().get_outcome(run_id, as_summary=True), get_run_logger()
    answer = answer_of(shared := shared_report(report))
    log.info("%s", printable(" ".join([str(answer), *answer.limits])))
    log_failures(report, with_the_rest=True)
    report = shared
    links = report.mlflow or {}
    log.info("Report: %s", links.get("report_url") or Store().page_url(run_id))
    for name, key in (("MLflow", "url"), ("Charts", "charts_url")):
        if key in links:
            log.info("%s: %s", name, links[key])
    with contextlib.suppress(httpx.HTTPError):  # the verdict does not depend on Prefect's server
        create_markdown_artifact(
            markdown.summary(report), "onnx-parity-summary", markdown.plain(str(answer))
        )
    message = printable(f"Run {run_id}: {answer.verdict}. {answer.headline} ")
    message += f"Checks: {markdown.counted(report)}"
    if first := next((check for check in report.checks if check.fails), None):
        message += printable(f". First: {first.id}: {first.finding[:200]}")
    _label(EXIT_CODES[report.verdict], run_id)
    return (Completed if report.verdict == "pass" else Failed)(message=message)


def stopped_by(error: ParityError) -> State[Any]:
    _label(error.exit_code, "")
    return Failed(message=describe(error))


def _label(exit_code: int, run_id: str) -> None:
    with contextlib.suppress(httpx.HTTPError), get_client(sync_client=True) as client:
        client.update_flow_run_labels(UUID(flow_run.id), {_EXIT_CODE: exit_code, _RUN: run_id})


def read_ending(state: State[Any], labels: Mapping[str, Any]) -> tuple[int, str | None]:
    """Return the exit code of a flow run that has ended, and its run's id if it was judged."""
    code = labels.get(_EXIT_CODE)
    if code is None or not (state.is_completed() if code == 0 else state.is_failed()):
        return ParityError.exit_code, None
    return code, labels[_RUN] or None
