"""A run's summary as Markdown: for a pull request, Prefect's UI and MLflow's description."""

import re

from onnx_parity.core.results.report import Report
from onnx_parity.reporting.terminal import entries, printable

_LONGEST = 60_000  # a comment on GitHub takes 65,536 characters


def _plain(text: str) -> str:
    """Escape every character that Markdown or HTML would interpret."""
    escaped = re.sub(r"[\\`*_\[\]<>&|~!#$]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))
    return escaped.replace("@", "@\u200b")  # or it could mention someone


def counted(report: Report) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in report.counts.items())


def summary(report: Report, longest: int = _LONGEST) -> str:
    lines = [f"### Verdict: {report.verdict}", "", counted(report) or "No checks.", ""]
    for key, text in (("report_url", "Open the report"), ("url", "Open the run in MLflow")):
        if url := (report.mlflow or {}).get(key):
            lines += [f"[{text}](<{url}>)", ""]
    for label, heading, details in entries(report):
        entry = [f"- **{label}** {_plain(heading)}", *(f"  - {_plain(d.strip())}" for d in details)]
        if sum(len(line) + 1 for line in (*lines, *entry)) > longest:
            lines.append("- The report has the rest.")
            break
        lines += entry
    return "\n".join([*lines, ""])
