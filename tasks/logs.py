"""What a run says in Prefect's logs, where an operator looks first."""

import logging

from prefect import get_run_logger

from onnx_parity.core.results.report import Report
from onnx_parity.core.results.sharing import shared_report
from onnx_parity.reporting.entries import entries, printable

_LEVELS = {
    **dict.fromkeys(("fail", "error"), logging.ERROR),
    **dict.fromkeys(("missing", "problem", "lost"), logging.WARNING),
}


def log_failures(report: Report, *, with_the_rest: bool = False) -> None:
    """Log the summary that a terminal would show, an entry at a time."""
    for label, heading, details in entries(shared_report(report)):
        if label in _LEVELS or with_the_rest:
            text = "\n".join(map(printable, [f"{label.upper()} {heading}", *map(str, details)]))
            get_run_logger().log(_LEVELS.get(label, logging.INFO), "%s", text)
