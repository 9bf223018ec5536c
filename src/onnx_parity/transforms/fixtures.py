"""Temporarily puts our models in a tool's fixtures folder, then restores its files.

The supervisor does this, since a worker is killed when a run is interrupted.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from onnx_parity.core.errors import UsageError, describe
from onnx_parity.core.files import safe_name
from onnx_parity.core.settings import home
from onnx_parity.core.suites.tools import ReserializerSpec


def file_names(spec: ReserializerSpec, cases: Iterable[str]) -> dict[str, str]:
    fixed = {case: name for name, case in spec.files.items()}
    return {case: fixed.get(case) or f"{safe_name(case.replace('/', '.'))}.onnx" for case in cases}


@contextlib.contextmanager
def staged_fixtures(spec: ReserializerSpec, models: Mapping[str, bytes]) -> Iterator[None]:
    """Place `models` in the tool's fixed input folder, and lock its folders against other runs."""
    folders = {Path(spec.cwd, f).resolve() for f in (spec.input_folder, spec.output_folder) if f}
    with contextlib.ExitStack() as held:
        for folder in sorted(folders):
            lock = Path(tempfile.gettempdir(), f"onnx-parity-{os.getuid()}-{_key(folder)}.lock")
            held.enter_context(FileLock(lock))
        if spec.input_folder is not None and Path(spec.cwd).is_dir():
            files = {name: models[case] for case, name in file_names(spec, models).items()}
            held.enter_context(_placed(Path(spec.cwd, spec.input_folder).resolve(), files))
        yield


def _key(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]


@contextlib.contextmanager
def _placed(folder: Path, files: Mapping[str, bytes]) -> Iterator[None]:
    """Write `files` to `folder`, keeping any that they replace in the home until the end."""
    theirs, ours = (home("fixtures", _key(folder), side) for side in ("theirs", "ours"))
    try:
        _recover(folder, theirs, ours)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for name, data in files.items():
                if os.path.lexists(folder / name):
                    shutil.move(folder / name, theirs / name)
                for place in (ours, folder):
                    (place / name).write_bytes(data)
            yield
        finally:
            for name in {path.name for side in (ours, theirs) for path in side.iterdir()}:
                _restore(name, folder, theirs, ours)
    except OSError as error:
        raise UsageError(
            f"Cannot use {folder} as `input_folder`: {describe(error)}. "
            f"Any file of yours that is not there is in {theirs}."
        ) from error


def _restore(name: str, folder: Path, theirs: Path, ours: Path) -> None:
    (folder / name).unlink(missing_ok=True)
    if os.path.lexists(theirs / name):
        folder.mkdir(parents=True, exist_ok=True)
        shutil.move(theirs / name, folder / name)
    (ours / name).unlink(missing_ok=True)


def _recover(folder: Path, theirs: Path, ours: Path) -> None:
    """Restore the files that a killed run replaced, unless they have been edited since."""
    for name in {path.name for side in (ours, theirs) for path in side.iterdir()}:
        there, placed = folder / name, ours / name
        if not there.exists() or (placed.exists() and there.read_bytes() == placed.read_bytes()):
            _restore(name, folder, theirs, ours)
        elif os.path.lexists(theirs / name):
            raise UsageError(
                f"A run that was killed left your {name} in {theirs}, and {there} has changed "
                "since. Keep the one that you want there, and remove the other."
            )
        else:
            placed.unlink()
