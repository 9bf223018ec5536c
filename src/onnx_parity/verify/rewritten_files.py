"""The checks of a rewritten file itself, which come before it is run."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_parity.core.files import Source
from onnx_parity.core.results.check import Check, Link, Status
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import MODEL_FILE, RewrittenModel
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.targets.onnxruntime import is_ort_format
from onnx_parity.transforms.changes import signature_changes, structure_changes
from onnx_parity.verify.comparison import check_file


def not_written(link: Link, rewritten: RewrittenModel) -> Check | None:
    """Return the check for a reserializer that gave no file."""
    if rewritten.skipped is not None:
        return link.whole("skipped", f"Nothing to check: {rewritten.skipped}.")
    if rewritten.error is None:
        return None
    failure = Failure(
        rewritten.failure or "error", rewritten.error, rewritten.error_type, rewritten.log
    )
    status: Status = "missing" if failure.type == "unavailable" else "error"
    return link.failed("reserialize", failure, "Could not reserialize the model", None, status)


def file_changes(
    link: Link, original: OnnxRunner, rewritten: OnnxRunner, is_lossless: bool
) -> dict[str, Any] | Check:
    """Return what changed in the file, or the failure of one that is not worth running."""
    source = rewritten.source
    if source == original.source:  # which the export stage has found valid
        return {"bytes_changed": False, "structure_changed": False, "lost_fields": ()}
    if not is_lossless and is_ort_format(source):  # which only onnxruntime can read
        return {"bytes_changed": True}
    if invalid := check_file(link, source, "The rewritten file"):
        message = (
            invalid.finding.replace(str(source.parent), "...")
            if isinstance(source, Path)
            else invalid.finding
        )
        return replace(invalid, finding=message, bytes_changed=True)
    try:
        changed, lost = structure_changes(original.model, rewritten.model)
    except Exception as error:
        return link.failed("load", Failure.of(error), f"Could not {rewritten.loading}")
    changes: dict[str, Any] = {"bytes_changed": True, "structure_changed": changed}
    changes["lost_fields"] = tuple(lost) if is_lossless else None
    if signature := signature_changes(original.model, rewritten.model, with_shapes=is_lossless):
        return link.whole("fail", " ".join(signature), "signature", cause="wrong", **changes)
    return changes


@contextlib.contextmanager
def source_of(rewritten: RewrittenModel) -> Iterator[Source]:
    if len(rewritten.files) == 1:
        yield rewritten.files[MODEL_FILE]
        return
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        for name, data in rewritten.files.items():
            path = Path(scratch, name)
            if not path.resolve().is_relative_to(Path(scratch).resolve()):
                raise ValueError(f"the bundle names a file outside its folder: {name!r}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        yield Path(scratch, MODEL_FILE)
