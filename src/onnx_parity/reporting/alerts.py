"""Decides whether a run needs an alert, and writes its text. `runs.publishing` sends it."""

from collections import Counter
from collections.abc import Sequence

from onnx_parity.core.listing import listed
from onnx_parity.core.results.check import REAL_INPUTS
from onnx_parity.core.results.report import Report
from onnx_parity.core.results.sharing import shared_report
from onnx_parity.core.suites.names import PROBES
from onnx_parity.reporting.answer import answer_of
from onnx_parity.reporting.entries import printable
from onnx_parity.reporting.markdown import counted
from onnx_parity.reporting.upgrade_table import counted_results, lines_of

_MOST, _MOST_NAMED = 5, 100


def for_slack(text: str) -> str:
    """Escape `&`, `<` and `>`, so that text cannot create a Slack link or mention a channel."""
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def alert_for(report: Report, last_verdict: str | None, failed: Sequence[str]) -> str | None:
    """Return the alert's text, or None for a repeated pass or only already reported failures.

    `failed` are the checks that failed in the last run.
    """
    report = shared_report(report)
    assert report.run is not None
    new = [check for check in report.checks if check.fails and check.change != "failing"]
    lost = report.changes.lost if report.changes else {}
    news = [f"{len(new):,} new failure{'s' if len(new) > 1 else ''}"] if new else []
    if not report.is_complete:
        news.append("incomplete")
    elif lost:
        news.append(f"{len(lost):,} checks no longer compared")
    models = lines_of(report)
    if notable := [own for own in models if own.result in ("changed", "slower")]:
        news.append(counted_results(notable))
    if report.verdict == "pass" and last_verdict not in (None, "pass"):
        news.append(_recovery(report, failed))
    if not news:
        return None
    firsts = list({check.link: check for check in reversed(new)}.values())[::-1]
    details = [f"{check.id}: {check.message[:200]}" for check in firsts[:_MOST]]
    if others := sorted({c.case for c in firsts} - {c.case for c in firsts[:_MOST]}):
        details.append(f"New failures too: {listed(others)}")
    if report.changes and (untried := report.changes.not_tried):
        details.append(f"Not tried: {listed(untried, _MOST_NAMED)}")
    reasons = [c.message for c in report.checks if c.status == "missing"]
    reasons = reasons or [f"{check.partition(':')[0]}: {why}" for check, why in lost.items()]
    commonest = Counter(reasons).most_common(2)
    details += [f"{count:,} check{'s' * (count > 1)}: {text}" for text, count in commonest]
    details += report.problems
    for name, (old, now) in report.changes.versions.items() if report.changes else ():
        details.append(f"{name} changed from {old or 'none'} to {now or 'none'}")
    answer = answer_of(report)
    lines = [
        f"onnx-parity {report.run.suite}: {', '.join(news)}",
        f"Run {report.run.id}: {answer.verdict}, with {counted(report)}",
        answer.sentences,
        *(f"• {detail}" for detail in details),
        *([f"Models: {counted_results(models)}"] if models else []),
        *(f"• {' | '.join(filter(None, own))}" for own in models[:_MOST_NAMED]),
        *filter(None, [(report.mlflow or {}).get("report_url")]),
    ]
    return "\n".join(map(for_slack, lines))


def _recovery(report: Report, failed: Sequence[str]) -> str:
    """Say "recovered" only if what failed has run again, and now agrees for good."""
    if gone := _not_repeated(report, failed):
        return f"{gone:,} that failed did not run"
    earlier = set(failed)
    again = [check for check in report.checks if check.id in earlier]
    if accepted := sum(check.status == "known" for check in again):
        return f"{accepted:,} that failed still do, and are now accepted as known"
    if flaky := sum(check.change == "flaky" for check in again):
        return f"{flaky:,} that failed passed this time, but are flaky"
    return "recovered, with relaxed settings" if any(c.relaxed for c in again) else "recovered"


def _not_repeated(report: Report, failed: Sequence[str]) -> int:
    """Count the `failed` checks that did not run again."""
    # A model-level check exists only when it fails, so it has run if any check of its link has.
    ran = {check.id for check in report.checks if check.rows is not None or check.expectation}
    links = {check.rpartition(":")[0] for check in ran}
    places = (check.rpartition(":") for check in failed if check not in ran)
    return sum(inputs in (*REAL_INPUTS, *PROBES) or link not in links for link, _, inputs in places)
