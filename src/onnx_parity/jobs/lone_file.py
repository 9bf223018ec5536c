"""Checks an ONNX model that has no source model: it must be valid, and answer alike everywhere."""

import hashlib
from dataclasses import replace
from typing import Any

from onnx_parity.core.results.check import ALONE, PRIMARY, Check, Link
from onnx_parity.core.storage.bundle import Batch, Bundle, pack
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.jobs.compare import TwoFiles
from onnx_parity.jobs.conversion import Converted
from onnx_parity.jobs.messages import Examined
from onnx_parity.transforms.transform import with_rewritten
from onnx_parity.verify.comparison import Comparison, check_file
from onnx_parity.verify.export import on_primary
from onnx_parity.verify.file_probes import probe_names
from onnx_parity.verify.pair import Pair

_ORACLE = "ort-cpu-unoptimized"
_HOW = (
    "No source model is known, so it is checked as a file: it must be valid, and answer alike "
    f"without onnxruntime's optimizations (A, {_ORACLE}) and with them (B, {PRIMARY}), after each "
    "reserializer, on each target, and as at its last pass."
)


def examine_file(
    suite: Suite, case: str, given: Converted, rows: Any, reading: ReadOptions
) -> Examined:
    """Without `rows`, inputs are generated."""
    link, file = Link(case, "export"), on_primary(suite, given.model)
    facts: dict[str, Any] = {"form": ALONE, "sha256": given.sha256}
    fault = check_file(link, file.source)
    if fault is None and (failure := file.load("load the file")):
        fault = link.failed("load", failure, "Could not load the model", in_file=True)
    if fault is not None:
        return Examined([replace(fault, checked_file=facts)], notes=[_HOW])

    both = TwoFiles(suite, Pair(case, (file.source,) * 2, (_ORACLE, PRIMARY), rows, {}, reading))
    first, *others = [as_export(link, check) for check in both.explained(list(both.checks()))]
    bundle = None
    if (real := both.comparison.real) and (batches := _recorded(both.comparison)):
        methods, classes = dict(both.comparison.methods), both.comparison.classes
        whole = Bundle(case, file.file, methods, list(classes or ()) or None, batches, {}, _ORACLE)
        bundle = pack(with_rewritten(replace(whole, stands_alone=True), suite))
        hashed = hashlib.sha256(repr(_as_bytes(real)).encode()).hexdigest()[:16]
        facts |= {"rows": first.rows or 0, "rows_hash": hashed, "order_hash": hashed}
    checks = [replace(first, checked_file=facts), *others]
    return Examined(checks, bundle, [_HOW, *both.notes])


def as_export(link: Link, check: Check) -> Check:
    return replace(check, id=link.name(check.id.rpartition(":")[2]), stage=link.stage)


def _as_bytes(batch: Batch) -> list[Any]:
    return [
        own.tobytes() if own.dtype.kind != "O" else list(map(str, own.flat))
        for own in batch.feeds.values()
        if hasattr(own, "flat")
    ]


def _recorded(comparison: Comparison) -> list[Batch]:
    """Return a batch of each kind of input, but for those whose answers are left to the engine."""
    oracle, primary = comparison.reference, comparison.candidate
    assert isinstance(oracle, OnnxRunner)
    names = {"data", *probe_names(comparison, oracle)} - {"padding"}
    batches = []
    for batch in (own for name, own in comparison.first.items() if name in names):
        feeds = oracle.own_feeds(batch.feeds)
        if oracle.session.takes_one_row and batch.rows > 1:
            feeds, batch = {n: v[:1] for n, v in feeds.items()}, replace(batch, rows=1)
        elif not (oracle.result_for(batch) and primary.result_for(batch)):
            continue
        expected, answers = dict(oracle.session.run(feeds)), primary.session(feeds)
        batches.append(Batch(batch.name, batch.rows, feeds, expected, answers=answers))
    return batches if [batch.name for batch in batches[:1]] == ["data"] else []
