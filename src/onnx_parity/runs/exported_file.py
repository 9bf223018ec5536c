"""Writes the file of `export`, and its folder for serving, and only on a pass."""

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from onnx_parity.core.errors import UsageError
from onnx_parity.core.files import is_writable, write_atomically
from onnx_parity.core.results.report import Report
from onnx_parity.jobs.messages import SERVING_FILES, Examined


def check_destinations(
    path: Path | None, folder: Path | None, others: Iterable[str | None] = ()
) -> None:
    """Raise before any work if they cannot be written, or would replace one of the `others`."""
    used = {Path(os.path.realpath(other)) for other in others if other}
    if path is not None:
        if not is_writable(path) or (path.exists() and not path.is_file()):
            raise UsageError(f"Cannot write {path}. Give a file in a writable folder.")
        if path.resolve() in used:
            raise UsageError(
                f"This command also reads or writes {path}. Give the export another name."
            )
        used.add(path.resolve())
    if folder is not None:
        _check_folder(folder)
        for own in (own for own in (*used, Path.cwd()) if own.is_relative_to(folder.resolve())):
            raise UsageError(
                f"{folder} is replaced as a whole, and this command uses {own}. Give --serving a "
                "folder of its own."
            )


def _check_folder(folder: Path) -> None:
    """Only a folder that is empty, or that an earlier export wrote, is replaced."""
    real = folder.resolve()  # `absent/../mine` lists as empty, and `mine` would be replaced
    if real.is_file() or not is_writable(real.parent / uuid.uuid4().hex):
        raise UsageError(f"Cannot write {folder}. Give --serving a folder in a writable place.")
    held = {own.relative_to(real).as_posix() for own in real.rglob("*") if not _is_folder(own)}
    if others := sorted(held - set(SERVING_FILES) if _is_ours(real) else held):
        raise UsageError(
            f"{folder} holds {others[0]}, which would be lost. Move that away, or give --serving "
            "another folder."
        )


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_ours(folder: Path) -> bool:
    """Its schema has the hash of its model."""
    schema, *_, model = (folder / name for name in SERVING_FILES)
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        sha256: str = json.loads(schema.read_bytes())["sha256"]
        return sha256 == hashlib.sha256(model.read_bytes()).hexdigest()
    return False


def with_files_written(
    report: Report, examined: Examined, path: Path | None, folder: Path | None = None
) -> Report:
    places = [place for place in (path, folder) if place is not None]
    if report.verdict != "pass" or examined.file is None or (folder and not examined.serving):
        notes = [
            f"{p} was left as it was." if p.exists() else f"{p} was not written." for p in places
        ]
        problems = [*report.problems, *(["No file was made."] if report.verdict == "pass" else [])]
        return replace(report, notes=(*notes, *report.notes), problems=tuple(problems))
    notes = []
    try:
        if (place := path) is not None:
            place.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(place.resolve(), examined.file)
            notes.append(f"Wrote {place}, {len(examined.file):,} bytes.")
        if (place := folder) is not None:
            _check_folder(place)
            _replace_folder(place.resolve(), examined.serving)
            notes.append(f"Wrote {place}, with {', '.join(SERVING_FILES)}.")
    except OSError as error:
        raise UsageError(f"Cannot write {place}: {error.strerror}.") from error
    return replace(report, notes=(*notes, *report.notes))


def _replace_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """The draft is hidden, so that a server that watches the parent folder does not load it."""
    draft, old = (folder.with_name(f".{uuid.uuid4().hex}.{end}") for end in ("partial", "old"))
    try:
        for name in SERVING_FILES:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(draft / name, files[name])
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)
