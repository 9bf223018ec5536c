"""Runs a reserializer on one model, and collects the files that it wrote."""

import tempfile
from pathlib import Path

import onnx

from onnx_parity.errors import ParityError, describe
from onnx_parity.isolation.commands import CommandError, run_command
from onnx_parity.plugins import resolve
from onnx_parity.reserializers.builtin import BUILTIN, NothingToDoError
from onnx_parity.reserializers.rewrites import REWRITES
from onnx_parity.suites.schema import Suite

MODEL_FILE = "model.onnx"


def reserialize(name: str, model: bytes, suite: Suite) -> dict[str, bytes]:
    """Return the rewritten model and whatever it came with, by file name."""
    spec, said = suite.reserializer(name), ""
    # New folders each time: a stale output cannot pass, and saving external data appends.
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        source, target = Path(scratch, "in", MODEL_FILE), Path(scratch, "out", MODEL_FILE)
        source.parent.mkdir()
        target.parent.mkdir()
        source.write_bytes(model)
        try:
            if spec.command:
                said = run_command(spec, Path(scratch), input=source, output=target)
            elif spec.function:
                _call_function(spec.function, suite.folder, source, target)
            else:
                (BUILTIN | REWRITES)[name](source, target)
        except (NothingToDoError, CommandError):
            raise
        except (Exception, SystemExit) as error:
            raise ParityError(describe(error).replace(scratch, "...")) from error
        if not target.is_file():
            raise CommandError("it ended without writing the output file", said)
        written = sorted(path for path in target.parent.rglob("*") if path.is_file())
        return {path.relative_to(target.parent).as_posix(): path.read_bytes() for path in written}


def _call_function(reference: str, folder: str, source: Path, target: Path) -> None:
    rewritten = resolve(reference, folder)(onnx.load(source))
    if not isinstance(rewritten, onnx.ModelProto):
        raise ParityError(f"it returned {type(rewritten).__name__}, not an onnx.ModelProto")
    onnx.save(rewritten, target)
