"""The `reserialize` stage: the original file against the rewritten one."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_parity.comparison.diff import compare
from onnx_parity.comparison.leaves import Leaves
from onnx_parity.comparison.tolerance import BITWISE
from onnx_parity.errors import describe
from onnx_parity.files import Source
from onnx_parity.isolation.child import guarded
from onnx_parity.isolation.commands import NOT_STARTED
from onnx_parity.reserializers.changes import signature_changes, structure_changes
from onnx_parity.results.check import Check, Link, Status
from onnx_parity.stages.baseline import Baseline
from onnx_parity.stages.conclusion import conclude
from onnx_parity.stages.validity import objection_to
from onnx_parity.storage.bundle import MODEL_FILE, Batch, Form
from onnx_parity.targets.ort import is_ort_format
from onnx_parity.targets.session import open_session, proto_of

_SIDES = ("original", "rewritten")


def check_reserialized(link: Link, baseline: Baseline) -> list[Check]:
    form, suite = baseline.bundle.forms[link.subject], baseline.suite
    if form.skipped is not None:
        return [link.whole("skipped", f"Nothing to check: {form.skipped}.")]
    if form.error is not None:
        status: Status = "missing" if form.error.startswith(NOT_STARTED) else "error"
        message = f"Could not reserialize the model: {form.error}"
        return [link.whole(status, message, log=form.log)]
    is_rewrite = suite.reserializer(link.subject).kind == "rewrite"
    with source_of(form) as source:
        try:
            changes: dict[str, Any] | Check = {"bytes_changed": True}
            if not (is_rewrite and is_ort_format(source)):  # which only onnxruntime can read
                changes = _examine(link, baseline, source, is_rewrite)
            if isinstance(changes, Check):
                return [changes]
            with guarded(link.name("model")):
                session = open_session(suite.baseline, source, suite.folder)
        except Exception as error:
            return [link.whole("error", f"Could not load the rewritten model: {describe(error)}")]

        def bit_for_bit(batch: Batch, expected: Leaves, actual: Leaves) -> Check:
            return conclude(link, batch, compare(expected, actual, BITWISE), _SIDES)

        judge = baseline.within_tolerance(link, session, _SIDES) if is_rewrite else bit_for_bit
        return [replace(check, **changes) for check in baseline.against(link, session, judge)]


def _examine(
    link: Link, baseline: Baseline, source: Source, is_rewrite: bool
) -> dict[str, Any] | Check:
    """Return what changed in the file, or the failure of one that is not worth running."""
    if source == baseline.bundle.model:  # which the export stage has found valid
        return {"bytes_changed": False, "structure_changed": False, "lost_fields": ()}
    if objection := objection_to(source, link.name("file")):
        message = f"The rewritten file is invalid: {objection}".replace(_folder(source), "...")
        return link.whole("fail", message, "file", cause="wrong", bytes_changed=True)
    rewritten = proto_of(source)
    changed, lost = structure_changes(baseline.model, rewritten)
    changes: dict[str, Any] = {"bytes_changed": True, "structure_changed": changed}
    changes["lost_fields"] = None if is_rewrite else tuple(lost)
    if signature := signature_changes(baseline.model, rewritten, with_shapes=not is_rewrite):
        return link.whole("fail", " ".join(signature), "signature", cause="wrong", **changes)
    return changes


def _folder(source: Source) -> str:
    return str(source.parent) if isinstance(source, Path) else "\0"


@contextlib.contextmanager
def source_of(form: Form) -> Iterator[Source]:
    if len(form.files) == 1:
        yield form.files[MODEL_FILE]
        return
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        for name, data in form.files.items():
            path = Path(scratch, name)
            if not path.resolve().is_relative_to(Path(scratch).resolve()):
                raise ValueError(f"the bundle names a file outside its folder: {name!r}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        yield Path(scratch, MODEL_FILE)
