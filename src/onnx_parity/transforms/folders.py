"""Runs a reserializer once for a whole folder of models."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from onnx_parity.core.errors import ParityError, UsageError, describe
from onnx_parity.core.storage.bundle import MODEL_FILE
from onnx_parity.core.suites.tools import ReserializerSpec
from onnx_parity.engines.processes.child import restart_clock
from onnx_parity.engines.processes.commands import CommandError, run_command
from onnx_parity.inputs.readers.onnx_files import open_onnx
from onnx_parity.transforms.fixtures import file_names

_BACKDATE_NS = 2 * 10**9  # nanoseconds: more than the step of the coarsest file system's clock

Rewrite = dict[str, bytes] | ParityError  # a rewritten model's files by name, or why it has none


def reserialize_all(spec: ReserializerSpec, models: Mapping[str, bytes]) -> dict[str, Rewrite]:
    """Run the tool once; return results by case. A fixed input folder must be filled already."""
    names = file_names(spec, models)
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        source, target = (
            Path(spec.cwd, folder).absolute() if folder else Path(scratch, side)
            for side, folder in (("in", spec.input_folder), ("out", spec.output_folder))
        )
        outputs = {case: target / _output_name(spec, name) for case, name in names.items()}
        try:
            for folder in (source, target):
                folder.mkdir(parents=True, exist_ok=True)
            for case, model in models.items() if spec.input_folder is None else ():
                (source / names[case]).write_bytes(model)
            with _backdated(outputs.values()) as is_stale:
                printed = run_command(spec, Path(scratch), input=source, output=target)
                return {case: _collect(p, is_stale(p), printed) for case, p in outputs.items()}
        except CommandError as error:
            return dict.fromkeys(models, error)
        except OSError as error:
            problem = ParityError(f"its folders are not usable: {describe(error)}")
            return dict.fromkeys(models, problem)


def _output_name(spec: ReserializerSpec, name: str) -> str:
    return name.join(
        part.replace("{stem}", Path(name).stem) for part in spec.output_name.split("{name}")
    )


@contextlib.contextmanager
def _backdated(paths: Iterable[Path]) -> Iterator[Callable[[Path], bool]]:
    """Backdate old outputs, so that even an instant rewrite shows. Yield a test for staleness."""
    before = {path: path.stat() for path in paths if path.is_file()}
    marks = {}
    for path, old in before.items():
        os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns - _BACKDATE_NS))
        marks[path] = path.stat().st_mtime_ns

    def is_stale(path: Path) -> bool:
        return path.is_file() and path.stat().st_mtime_ns == marks.get(path)

    try:
        yield is_stale
    finally:
        for path in filter(is_stale, before):
            os.utime(path, ns=(before[path].st_atime_ns, before[path].st_mtime_ns))


def _collect(path: Path, is_stale: bool, printed: str) -> Rewrite:
    restart_clock()
    if not path.is_file():
        return CommandError(f"it ended without writing the output file {path.name}", printed)
    if is_stale:
        return CommandError(f"the output {path.name} is stale: this call did not write it", printed)
    files = {MODEL_FILE: path.read_bytes()}
    with contextlib.suppress(UsageError):  # the stage reports an invalid file
        for file in open_onnx(path).data_files:
            files[file.relative_to(path.parent).as_posix()] = file.read_bytes()
    return files
