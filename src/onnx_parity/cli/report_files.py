"""Writes the files that a command's flags ask for."""

import argparse
import json
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from onnx_parity.core.errors import UsageError, redact
from onnx_parity.core.files import is_writable, write_atomically
from onnx_parity.core.results.explanations import Keep
from onnx_parity.core.results.report import Report
from onnx_parity.core.settings import home_path
from onnx_parity.core.storage.backends import Folder
from onnx_parity.reporting.junit import as_junit
from onnx_parity.reporting.markdown import summary

_FLAGS = ("json", "html", "junit", "markdown")


def requested_files(arguments: argparse.Namespace) -> dict[str, str]:
    return {flag: file for flag in _FLAGS if (file := getattr(arguments, flag, None)) is not None}


def check_writable(arguments: argparse.Namespace) -> None:
    """Raise if a requested report file cannot be written, before any work is done."""
    for flag, file in requested_files(arguments).items():
        if not is_writable(Path(file)):
            raise UsageError(f"Cannot write {file}. Give --{flag} a file in a writable folder.")


def write_reports(
    arguments: argparse.Namespace, report: Report, *, only_existing: bool = False
) -> None:
    for flag, file in requested_files(arguments).items():
        # /dev/stdout looks like a file when it is redirected to one.
        if only_existing and (
            file.startswith(("/dev/std", "/dev/fd/")) or not Path(file).is_file()
        ):
            continue
        if flag == "json":
            write_document(file, report.to_dict())
        elif flag == "html":
            _write(file, _page(arguments, report))
        else:
            _write(file, as_junit(report) if flag == "junit" else summary(report))


def page_of(arguments: argparse.Namespace, report: Report) -> str | None:
    """Return where the report's page is, and write one in the home unless `--html` has."""
    from onnx_parity.runs.planning.plan import new_run_id

    if arguments.html is not None and Path(arguments.html).is_file():
        return str(arguments.html)
    file = home_path() / "pages" / f"{new_run_id()}.html"
    try:
        _write(str(file), _page(arguments, report))
    except UsageError:  # the whole summary is printed instead
        return None
    return str(file)


def _page(arguments: argparse.Namespace, report: Report) -> str:
    from onnx_parity.reporting.page import as_html
    from onnx_parity.runs.history.nights import trend_of
    from onnx_parity.runs.store.objects import Store

    if arguments.command in ("check", "compare", "export"):
        return as_html(report, command=redact(shlex.join(["onnx-parity", *sys.argv[1:]])))
    return as_html(report, trend_of(Store(), report) if report.run else ())


def write_document(file: str | None, document: object) -> None:
    if file is not None:
        _write(file, json.dumps(document, allow_nan=False) + "\n")


def _write(file: str, text: str) -> None:
    path, data = Path(file), text.encode(errors="backslashreplace")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            path.write_bytes(data)
        else:
            write_atomically(path, data)
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}.") from error


def keep_in(root: Path) -> Keep:
    """Return a function that writes each reproduction to its own folder under `root`."""

    def keep(name: str, files: Mapping[str, bytes]) -> str:
        folder = Folder(root / name)
        if (root / name / "README.txt").exists():  # an older one's files must not mix with these
            shutil.rmtree(root / name, ignore_errors=True)
        for file, data in files.items():
            folder.write(file, data)
        return str(root / name)

    return keep
