"""Runs a reserializer once for a whole folder of models."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from onnx_parity.errors import ParityError, UsageError, describe
from onnx_parity.files import safe_name
from onnx_parity.isolation.child import restart_clock
from onnx_parity.isolation.commands import CommandError, run_command
from onnx_parity.readers.onnx_files import open_onnx
from onnx_parity.reserializers.running import MODEL_FILE
from onnx_parity.suites.tools import ReserializerSpec

_ASIDE = ".onnx-parity-aside"

Outcome = dict[str, bytes] | ParityError  # a rewritten model's files by name, or why it has none


def reserialize_all(spec: ReserializerSpec, models: Mapping[str, bytes]) -> dict[str, Outcome]:
    """`models` and the result are by case."""
    fixed = {case: name for name, case in spec.files.items()}
    names = {
        case: fixed.get(case) or f"{safe_name(case.replace('/', '.'))}.onnx" for case in models
    }
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch, _turn(spec):
        source, target = (
            Path(spec.cwd, folder).absolute() if folder else Path(scratch, side)
            for side, folder in (("in", spec.input_folder), ("out", spec.output_folder))
        )
        outputs = {case: target / _output_name(spec, name) for case, name in names.items()}
        try:
            target.mkdir(parents=True, exist_ok=True)
            with _placed(source, {names[case]: model for case, model in models.items()}):
                before = {case: _identity(path) for case, path in outputs.items()}
                said = run_command(spec, Path(scratch), input=source, output=target)
                return {case: _collect(path, before[case], said) for case, path in outputs.items()}
        except CommandError as error:
            return dict.fromkeys(models, error)
        except OSError as error:
            return dict.fromkeys(
                models, ParityError(f"its folders are not usable: {describe(error)}")
            )


def _output_name(spec: ReserializerSpec, name: str) -> str:
    return name.join(
        part.replace("{stem}", Path(name).stem) for part in spec.output_name.split("{name}")
    )


@contextlib.contextmanager
def _turn(spec: ReserializerSpec) -> Iterator[None]:
    """Runs that share a fixed folder take turns."""
    with contextlib.ExitStack() as held:
        fixed = filter(None, (spec.input_folder, spec.output_folder))
        for folder in sorted({Path(spec.cwd, folder).resolve() for folder in fixed}):
            key = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
            lock = FileLock(Path(tempfile.gettempdir(), f"onnx-parity-{os.getuid()}-{key}.lock"))
            held.enter_context(lock.acquire(cancel_check=_keep_waiting))
        yield


def _keep_waiting() -> bool:
    restart_clock()
    return False


@contextlib.contextmanager
def _placed(folder: Path, files: Mapping[str, bytes]) -> Iterator[None]:
    """Put `files` in the folder for a while. What had their names waits in a folder inside it."""
    aside = folder / _ASIDE
    _put_back(aside, ())  # what a run that was killed left there
    aside.mkdir(parents=True)
    ours = []
    try:
        for name, data in files.items():
            if os.path.lexists(folder / name):
                (folder / name).rename(aside / name)
            ours.append(folder / name)
            (folder / name).write_bytes(data)
        yield
    finally:
        _put_back(aside, ours)


def _put_back(aside: Path, ours: Iterable[Path]) -> None:
    for path in ours:
        path.unlink(missing_ok=True)
    if aside.is_dir():
        for path in aside.iterdir():
            path.replace(aside.parent / path.name)
        aside.rmdir()


def _identity(path: Path) -> tuple[int, ...] | None:
    """Date an old output back, so that writing it again shows however coarse the clock is."""
    if not path.is_file():
        return None
    old = path.stat()
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns - 2 * 10**9))
    return _stamp(path)


def _stamp(path: Path) -> tuple[int, ...]:
    found = path.stat()
    return found.st_ino, found.st_mtime_ns, found.st_ctime_ns


def _collect(path: Path, before: tuple[int, ...] | None, said: str) -> Outcome:
    restart_clock()
    if not path.is_file():
        return CommandError(f"it ended without writing the output file {path.name}", said)
    if _stamp(path) == before:
        return CommandError(f"the output {path.name} is stale: this call did not write it", said)
    files = {MODEL_FILE: path.read_bytes()}
    with contextlib.suppress(UsageError):  # the stage reports an invalid file
        for file in open_onnx(path).data_files:
            files[file.relative_to(path.parent).as_posix()] = file.read_bytes()
    return files
