"""Prints the summary at the end of a run."""

import io
from collections.abc import Callable

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from onnx_parity.core.listing import counted
from onnx_parity.core.results.report import Report
from onnx_parity.reporting.answer import answer_of
from onnx_parity.reporting.entries import Entry, entries, printable
from onnx_parity.reporting.screen import INDENT, fitted, rows_of

_USUAL_SCREEN = (120, 30)  # taken for a pipe or a file
_SMALLEST_SCREEN = (60, 24)
_FRAME = 6  # rows for the totals, the page's address, the gaps and the next prompt
_STYLES = {
    "pass": "bold green",
    "warn": "yellow",
    "fail": "bold red",
    "error": "bold red",
    "known": "cyan",
    "skipped": "dim",
    "missing": "bold magenta",
    "incomplete": "bold magenta",
    "partial": "yellow",
    "history": "blue",
    "stale": "yellow",
    "device": "blue",
    "note": "blue",
    "basis": "blue",
    "support": "blue",
    "changed": "blue",
    "fixed": "green",
    "drifted": "yellow",
    "flaky": "yellow",
    "lost": "bold magenta",
    "slower": "yellow",
    "upgrade": "blue",
    "problem": "bold magenta",
}


def print_report(
    console: Console, report: Report, page: Callable[[], str | None] | None = None
) -> None:
    """With `page`, fit a screen. It returns where the rest can be read, or None if nowhere."""
    answer, listing, rest = answer_of(report), entries(report), None
    width, height = (
        map(max, console.size, _SMALLEST_SCREEN) if console.is_terminal else _USUAL_SCREEN
    )
    height -= _FRAME + rows_of([Entry("", str(answer), answer.limits)], width)
    is_long = rows_of(listing, width) > height
    if is_long and page is not None and (rest := page()):
        listing = fitted(listing, width, height - 2 * (report.run is not None))

    style = _STYLES[report.verdict]
    console.print(Text(printable(str(answer)), style), soft_wrap=not console.is_terminal)
    for limit in answer.limits:
        console.print(Text(printable(limit)), soft_wrap=not console.is_terminal)
    if listing:
        console.print()
    for entry in listing:
        _print_entry(console, entry)
    console.print(
        Text.assemble((f"\nVerdict: {answer.verdict}", style), _totals(report)), soft_wrap=True
    )
    if rest:
        console.print(Text(printable(f"The rest is in {rest}")), soft_wrap=True)
    elif is_long:  # the first line has scrolled away
        console.print(Text(printable(answer.headline)), soft_wrap=True)


def _print_entry(console: Console, entry: Entry) -> None:
    tag = Text(entry.label.upper().ljust(INDENT), _STYLES[entry.label])
    console.print(Text.assemble(tag, printable(entry.heading)), soft_wrap=True)
    for own in entry.details:
        detail = printable(str(own))
        # A remedy is not broken into lines, so that its command can be copied.
        if console.is_terminal and isinstance(own, str):
            console.print(Padding(Text(detail), (0, 0, 0, INDENT), expand=False))
        else:
            console.print(Text(" " * INDENT + detail), soft_wrap=True)


def _totals(report: Report) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in report.counts.items())
    totals = f"  {counted(report.totals.statuses.total(), 'check')}"
    if report.run is not None:
        totals += f" of {counted(len(report.cases), 'case')} in {report.run.seconds:.0f} s"
    return f"{totals}: {counts or 'none'}"


def as_text(report: Report) -> str:
    text = io.StringIO()
    print_report(
        Console(file=text, highlight=False, force_terminal=False, force_jupyter=False), report
    )
    return text.getvalue()
