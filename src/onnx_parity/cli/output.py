"""What the commands that give a verdict share: the JSON file, the summary, the exit code."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from rich.console import Console

from onnx_parity.errors import ParityError, UsageError
from onnx_parity.files import write_atomically
from onnx_parity.reports.terminal import print_report, printable
from onnx_parity.results.report import EXIT_CODES, Report


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, highlight=False, markup=False, emoji=False)


def check_writable(file: str | None) -> None:
    """Refuse a bad `--json` before the work, not after it."""
    if file is None:
        return
    path = Path(file)
    nearest = next(parent for parent in (path, *path.absolute().parents) if parent.exists())
    if path.is_dir() or not os.access(nearest, os.W_OK) or (nearest != path and nearest.is_file()):
        raise UsageError(f"Cannot write {file}. Give --json a file in a writable folder.")


def write_json(file: str | None, report: Report) -> None:
    if file is None:
        return
    path, data = Path(file), json.dumps(report.to_dict(), allow_nan=False).encode() + b"\n"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            path.write_bytes(data)
        else:
            write_atomically(path, data)
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}.") from error


def finish(report: Report, json_file: str | None) -> int:
    write_json(json_file, report)
    out = console()
    print_report(out, report)
    if report.run is not None:
        where = report.mlflow and report.mlflow.get("url", "`onnx-parity ui` opens it")
        out.print(
            f"Run {report.run.id}" + (f" is in MLflow: {where}" if where else ""), soft_wrap=True
        )
    return EXIT_CODES[report.verdict]


@contextlib.contextmanager
def unless_finished(json_file: str | None) -> Iterator[None]:
    """The file of an earlier run must not be left to pass for one that could not finish."""
    try:
        yield
    except UsageError:
        raise
    except (ParityError, KeyboardInterrupt) as error:
        write_json(json_file, Report((), problems=(str(error) or "Interrupted.",)))
        raise


def print_section(title: str, entries: Mapping[str, str]) -> None:
    width = max(map(len, entries), default=0)
    print(f"{title} ({len(entries)})")
    for name, text in entries.items():
        print(printable(f"  {name:{width}}  {text}".rstrip()))
    print()
