"""The `reserialize` stage: the original file against the rewritten one."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from onnx_parity.comparison.diff import compare
from onnx_parity.comparison.leaves import Leaves
from onnx_parity.comparison.tolerance import BITWISE
from onnx_parity.errors import describe
from onnx_parity.isolation.child import guarded
from onnx_parity.reserializers.changes import signature_changes, structure_changes
from onnx_parity.results.check import Check, Link
from onnx_parity.stages.baseline import Baseline
from onnx_parity.stages.conclusion import conclude
from onnx_parity.stages.validity import objection_to
from onnx_parity.storage.bundle import MODEL_FILE, Batch, Form
from onnx_parity.targets.session import Source, open_session


def check_reserialized(link: Link, baseline: Baseline) -> list[Check]:
    form = baseline.bundle.forms[link.subject]
    if form.skipped is not None:
        return [link.whole("skipped", f"Nothing to check: {form.skipped}.")]
    if form.error is not None:
        return [link.whole("error", f"Could not reserialize the model: {form.error}")]
    with _source_of(form) as source:
        try:
            if objection := objection_to(source, link.name("file")):
                message = f"The rewritten file is invalid: {objection}".replace(
                    _folder(source), "..."
                )
                return [link.whole("fail", message, "file", cause="wrong", bytes_changed=True)]
            rewritten = (
                onnx.load(source) if isinstance(source, Path) else onnx.load_from_string(source)
            )
            changes = _changes(baseline, form, rewritten)
            if signature := signature_changes(baseline.model, rewritten):
                return [
                    link.whole("fail", " ".join(signature), "signature", cause="wrong", **changes)
                ]
            with guarded(link.name("model")):
                session = open_session(baseline.suite.baseline, source, baseline.suite.folder)
        except Exception as error:
            return [link.whole("error", f"Could not load the rewritten model: {describe(error)}")]

        def judge(batch: Batch, expected: Leaves, actual: Leaves) -> Check:
            diff = compare(expected, actual, BITWISE)
            return conclude(link, batch, diff, ("original", "rewritten"), **changes)

        return list(baseline.against(link, session, judge))


def _folder(source: Source) -> str:
    return str(source.parent) if isinstance(source, Path) else "\0"


@contextlib.contextmanager
def _source_of(form: Form) -> Iterator[Source]:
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


def _changes(baseline: Baseline, form: Form, rewritten: onnx.ModelProto) -> dict[str, Any]:
    bytes_changed = form.files[MODEL_FILE] != baseline.bundle.model
    changed, lost = structure_changes(baseline.model, rewritten) if bytes_changed else (False, [])
    return {
        "bytes_changed": bytes_changed,
        "structure_changed": changed,
        "lost_fields": tuple(lost),
    }
