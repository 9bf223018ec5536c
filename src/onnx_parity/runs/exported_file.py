"""Writes the file of `export`, and only on a pass."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from onnx_parity.core.errors import UsageError
from onnx_parity.core.files import is_writable, write_atomically
from onnx_parity.core.results.report import Report


def check_destination(path: Path, others: Iterable[str | None] = ()) -> None:
    """Raise before any work if the file cannot be written, or is one of the `others`."""
    if not is_writable(path) or (path.exists() and not path.is_file()):
        raise UsageError(f"Cannot write {path}. Give a file in a writable folder.")
    if os.path.realpath(path) in {os.path.realpath(other) for other in others if other}:
        raise UsageError(f"This command also reads or writes {path}. Give the export another name.")


def with_file_written(report: Report, file: bytes | None, path: Path) -> Report:
    if report.verdict != "pass" or file is None:
        note = f"{path} was left as it was." if path.exists() else f"{path} was not written."
        return replace(report, notes=(note, *report.notes))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path.resolve(), file)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
    return replace(report, notes=(f"Wrote {path}, {len(file):,} bytes.", *report.notes))
