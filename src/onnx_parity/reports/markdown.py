"""A run's summary as Markdown, for Prefect's UI."""

import re

from onnx_parity.reports.terminal import entries, printable
from onnx_parity.results.report import Report


def _plain(text: str) -> str:
    """Users' text stays text: every mark that Markdown or HTML would read is escaped."""
    return re.sub(r"[\\`*_\[\]<>&|~!#]", r"\\\g<0>", printable(text))


def counted(report: Report) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in report.counts.items())


def summary(report: Report) -> str:
    lines = [f"# Verdict: {report.verdict}", "", counted(report), ""]
    if report.mlflow and (url := report.mlflow.get("url")):
        lines += [f"[Open the run in MLflow](<{url}>)", ""]
    for label, heading, details in entries(report):
        lines.append(f"- **{label}** {_plain(heading)}")
        lines += [f"  - {_plain(detail.strip())}" for detail in details]
    return "\n".join(lines)
