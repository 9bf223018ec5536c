"""Writes every stage's model to a folder, for `--dump`."""

import contextlib
import shutil
from pathlib import Path

from onnx_parity.core.errors import RowsRefusedError, UsageError, asking_a_model
from onnx_parity.core.files import Source, safe_name
from onnx_parity.core.storage.bundle import MODEL_FILE, unpack
from onnx_parity.core.suites.schema import Suite
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.processes.child import guarded
from onnx_parity.engines.targets import onnxruntime as ort
from onnx_parity.inputs.readers.onnx_files import open_onnx


def _write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}. Give --dump another folder."
        ) from error


def _optimized(source: bytes | Path, spec: TargetSpec, path: Path) -> None:
    if spec.engine == "onnxruntime" and spec.optimization != "none":
        # The checks report a file that does not load.
        with contextlib.suppress(RowsRefusedError), asking_a_model(), guarded(str(path)):
            ort.load(source, spec, keep_optimized=path)


def dump_bundle(suite: Suite, root: Path, data: bytes) -> None:
    bundle = unpack(data)
    folder = root.joinpath(*map(safe_name, bundle.case.split("/")))
    _write(folder / MODEL_FILE, bundle.model)
    for reserializer, form in bundle.rewritten.items():
        for name, content in form.files.items():
            _write(
                folder.joinpath(
                    "reserialized", safe_name(reserializer), *map(safe_name, name.split("/"))
                ),
                content,
            )
    for name, spec in {"ort-cpu": suite.primary, **suite.targets}.items():
        _optimized(bundle.model, spec, folder / f"optimized.{safe_name(name)}.onnx")


def dump_file(suite: Suite, root: Path, case: str, side: str, source: Source, target: str) -> None:
    assert isinstance(source, Path)
    folder = root.joinpath(*map(safe_name, case.split("/")), side)
    try:
        files = open_onnx(source).data_files
    except UsageError:  # the checks report it
        return
    _write(folder / MODEL_FILE, source.read_bytes())
    for file in files:
        copy = folder / file.resolve().relative_to(source.parent.resolve())
        _write(copy, b"")
        shutil.copyfile(file, copy)
    _optimized(source, suite.known_targets[target], folder / f"optimized.{safe_name(target)}.onnx")
