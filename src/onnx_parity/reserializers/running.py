"""Runs a reserializer of any kind on a model, and collects the files that it wrote."""

import re
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

import onnx

from onnx_parity.errors import ParityError, describe, redact
from onnx_parity.plugins import is_reference, resolve
from onnx_parity.reserializers.builtin import BUILTIN, NothingToDoError

MODEL_FILE = "model.onnx"


def reserialize(name: str, model: bytes, folder: str) -> dict[str, bytes]:
    """Return the rewritten model and whatever it came with, by file name."""
    # New folders each time: a stale output cannot pass, and saving external data appends.
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        source, target = Path(scratch, "in", MODEL_FILE), Path(scratch, "out", MODEL_FILE)
        source.parent.mkdir()
        target.parent.mkdir()
        source.write_bytes(model)
        try:
            if name in BUILTIN:
                BUILTIN[name](source, target)
            elif is_reference(name):
                _call_function(name, folder, source, target)
            else:
                _run_command(name, source, target)
        except NothingToDoError:
            raise
        except Exception as error:
            raise ParityError(describe(error).replace(scratch, "...")) from error
        if not target.is_file():
            raise ParityError("it ended without writing the output file")
        written = sorted(path for path in target.parent.rglob("*") if path.is_file())
        return {path.relative_to(target.parent).as_posix(): path.read_bytes() for path in written}


def _call_function(reference: str, folder: str, source: Path, target: Path) -> None:
    rewritten = resolve(reference, folder)(onnx.load(source))
    if not isinstance(rewritten, onnx.ModelProto):
        raise ParityError(f"it returned {type(rewritten).__name__}, not an onnx.ModelProto")
    onnx.save(rewritten, target)


def _run_command(command: str, source: Path, target: Path) -> None:
    paths = {"{input}": str(source), "{output}": str(target)}
    # Split first, so that a path is one argument whatever it holds. No shell is involved.
    words = [
        re.sub(r"\{input\}|\{output\}", lambda found: paths[found[0]], word)
        for word in shlex.split(command)
    ]
    # A file and not a pipe, which a daemon that the command leaves behind would hold open.
    with tempfile.TemporaryFile() as log:
        code = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if code:
            log.seek(max(0, log.seek(0, 2) - 4000))
            said = " ".join(redact(log.read().decode(errors="replace")).split())[-400:]
            how = (
                f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
            )
            raise ParityError(f"it {how}" + (f": {said}" if said else ""))
