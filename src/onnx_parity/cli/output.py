"""What the commands that give a verdict share: the summary, and the exit code."""

import argparse
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from rich.console import Console

from onnx_parity.cli.report_files import check_writable, page_of, write_reports
from onnx_parity.core.errors import ParityError, UsageError
from onnx_parity.core.results.report import EXIT_CODES, Report
from onnx_parity.reporting.entries import printable
from onnx_parity.reporting.terminal import print_report

_Result = TypeVar("_Result")
_Work = Callable[[argparse.Namespace], _Result]


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, highlight=False, markup=False, emoji=False)


def finish(report: Report, arguments: argparse.Namespace) -> int:
    write_reports(arguments, report)
    is_short = arguments.command in ("check", "export")
    print_report(console(), report, partial(page_of, arguments, report) if is_short else None)
    if report.run is not None:
        print_links(report.run.id, report.mlflow)
    return EXIT_CODES[report.verdict]


def print_links(run: str, mlflow: Mapping[str, str] | None) -> None:
    from onnx_parity.runs.store.objects import Store

    links = mlflow or {}
    where = links.get("url", "`onnx-parity ui` opens it")
    print(f"Run {run} is in MLflow: {where}" if links else f"Run {run}")
    print(printable(f"Report: {links.get('report_url') or Store().page_url(run)}"))
    if charts := links.get("charts_url"):
        print(f"Charts: {charts}" + ("" if "url" in links else ", while `onnx-parity ui` runs"))


def replaces_old_reports(work: _Work[_Result]) -> _Work[_Result]:
    """Decorate `work` to overwrite old report files, so they are never taken for this run's."""

    def guarded(arguments: argparse.Namespace) -> _Result:
        check_writable(arguments)
        write_reports(arguments, _unfinished("The run gave no report."), only_existing=True)
        try:
            return work(arguments)
        except (ParityError, KeyboardInterrupt) as error:
            report = _unfinished(str(error) or "Interrupted.")
            write_reports(arguments, report, only_existing=isinstance(error, UsageError))
            raise

    return guarded


def _unfinished(problem: str) -> Report:
    return Report((), problems=(problem,))


def print_section(title: str, entries: Mapping[str, str]) -> None:
    width = max(map(len, entries), default=0)
    print(f"{title} ({len(entries)})")
    for name, text in entries.items():
        print(printable(f"  {name:{width}}  {text}".rstrip()))
    print()
