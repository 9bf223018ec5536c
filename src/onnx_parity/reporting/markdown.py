"""A run's summary as Markdown: for a pull request, Prefect's UI and MLflow's description."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from onnx_parity.core.listing import listed
from onnx_parity.core.results.check import STATUSES, Check
from onnx_parity.core.results.report import Report
from onnx_parity.core.results.totals import Totals
from onnx_parity.reporting.answer import answer_of
from onnx_parity.reporting.entries import ToDo, entries, printable
from onnx_parity.reporting.upgrade_table import HEADINGS, counted_results, lines_of

_LONGEST = 60_000  # a comment on GitHub takes 65,536 characters
_MOST_CASES = 15


def plain(text: str) -> str:
    """Escape every character that Markdown or HTML would interpret."""
    escaped = re.sub(r"[\\`*_\[\]<>&|~!#$]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))
    return re.sub("(?<![A-Za-z0-9])@", "@\u200b", escaped)  # or it could mention someone


def _detail(text: str | ToDo) -> str:
    """Keep a remedy's commands as code, so that they can be copied, and its upstream link."""
    if isinstance(text, str):
        return plain(text.strip())
    parts = re.split(r"(`[^`<]+`(?!`)|https://github\.com/[\w./-]*\w)", printable(text.with_code))
    return "**To do:** " + "".join(part if n % 2 else plain(part) for n, part in enumerate(parts))


def counted(report: Report) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in report.counts.items())


def summary(
    report: Report, longest: int = _LONGEST, opening: Sequence[str] = (), page: str = ""
) -> str:
    """MLflow folds all but a few lines away. So `opening` paragraphs and the `page` come first."""
    answer = answer_of(report)
    said = " ".join([f"**{plain(answer.headline)}**", *map(plain, answer.limits)])
    title = f"### Verdict: {answer.verdict}" + (f" · [Open the report]({page})" if page else "")
    paragraphs = [title, said, *opening, counted(report) or "No checks."]
    lines = [line for paragraph in paragraphs for line in (paragraph, "")]
    for key, text in (("report_url", "Open the report"), ("url", "Open the run in MLflow")):
        if url := (report.mlflow or {}).get(key):
            lines += [f"[{text}](<{url}>)", ""]
    lines += _upgrade_table(report, longest // 2)
    room = longest - sum(len(line) + 1 for line in lines)
    for label, heading, details in (own for own in entries(report) if own[0] != "upgrade"):
        for line in (
            f"- **{label}** {plain(heading)}",
            *(f"  - {_detail(d)}" for d in details),
        ):
            if (room := room - len(line) - 1) < 0:
                return "\n".join([*lines, "- The report has the rest.", ""])
            lines.append(line)
    return "\n".join([*lines, ""])


def _upgrade_table(report: Report, room: int) -> list[str]:
    if not (models := lines_of(report)):
        return []
    rows = [HEADINGS, ["---"] * len(HEADINGS), *(map(plain, own) for own in models)]
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    ends = itertools.accumulate(len(line) + 1 for line in lines)
    kept = [line for line, end in zip(lines, ends, strict=True) if end <= room]
    rest = ["", "The report has the other models."] if len(kept) < len(lines) else []
    return [f"Models: {counted_results(models)}", "", *kept, *rest, ""]


def failures(
    report: Report, checks: Sequence[Check], counts: Mapping[str, int], longest: int
) -> str:
    """Summarize a part of a run, and name its failing cases first."""
    cases = list(dict.fromkeys(c.case for c in checks if c.fails or c.status == "missing"))
    named = listed([plain(case[:100]) for case in cases], _MOST_CASES)
    opening = [f"Failing or without a result: {named}"] if cases else []
    totals = Totals().add(checks, {})
    totals.statuses = Counter({status: counts[status] for status in STATUSES})
    totals.results.clear()  # a summary has few of the checks that passed
    totals.unchecked.clear()
    part = Report(tuple(checks), report.run and replace(report.run, left_out=[]), summarizes=totals)
    return summary(part, longest, opening)
