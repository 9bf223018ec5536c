"""The worker's side of checking a user's estimator, once it and its rows are loaded."""

import functools
import hashlib
import itertools
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from onnx_parity.core.files import Source
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.coverage import outputs_line
from onnx_parity.core.storage.bundle import pack
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import announce, steps_of
from onnx_parity.frameworks.base import Binding, Framework
from onnx_parity.frameworks.binding import guess_binding
from onnx_parity.frameworks.code.served import Served
from onnx_parity.frameworks.rows import first_rows, in_batches, main_answer
from onnx_parity.frameworks.sklearn.parts import has_own_code
from onnx_parity.frameworks.sources import source_of
from onnx_parity.frameworks.stated_outputs import confirm
from onnx_parity.graph.reading import real_inputs
from onnx_parity.inputs.readers.onnx_files import open_onnx
from onnx_parity.inputs.row_hashes import RowHashes
from onnx_parity.inputs.table import count_of
from onnx_parity.jobs.conversion import Converted, convert, has_stock_file, with_export_command
from onnx_parity.jobs.messages import Examined, Form
from onnx_parity.jobs.serving_folder import serving_files
from onnx_parity.transforms.transform import with_rewritten
from onnx_parity.verify.advice import with_advice
from onnx_parity.verify.diagnosis.exports import explain_export
from onnx_parity.verify.export import Export, on_primary

_FROM_PYTHON = (
    'onnx_parity.export(estimator, X, "model.onnx"), '
    "or onnx-parity export MODEL --data FILE -o model.onnx"
)
_ABOUT_SPARSE = (
    "XGBoost takes an absent entry of a sparse matrix for a missing value, and a stored zero for "
    "a number. The file is fed 0 for both. Call eliminate_zeros() on the rows and export with "
    "those, or give dense rows with NaN for each absent entry, as you will serve them."
)
_NO_STOCK_FILE = "No stock converter takes this code, so the file is the one that `export` writes."
# Without their names, which `get_dummies` takes from cells.
_LACKS_PARTS = "The file has no output for a part of what the code returns."
_DEFAULT_PARAMS = "The model is asked with its default `params`. A file takes none."


def examine(
    suite: Suite,
    case: str,
    source: Framework,
    read: Callable[[], Iterable[Any]],
    converted: Converted | Check | None,
    form: Form,
    command: str,
    titles: Sequence[str] = (),
) -> Examined:
    """`command` is the `export` command to recommend for a stock file."""
    batches = in_batches(source, read())
    rows = next(batches)
    origin = "given" if isinstance(converted, Converted) and converted.options is None else form
    said = []
    if origin == "stock" and not has_stock_file(source):
        origin, form, said = "repaired", "repaired", [_NO_STOCK_FILE]
    if isinstance(source.model, Served) and "params" in source.model.keywords:
        said.append(_DEFAULT_PARAMS)
    converted = converted or convert(case, source, rows, form, with_std=suite.with_std)
    is_logged = case in suite.logged and suite.name != "check"
    if is_logged and origin == "stock" and _lacks_converter(source, converted):
        origin, form, said = "repaired", "repaired", [_NO_STOCK_FILE]
        with steps_of("repaired"):
            converted = convert(case, source, rows, form)
    if isinstance(converted, Check):
        outcome = Examined([replace(converted, checked_file={"rows": count_of(rows)})])
    else:
        outcome = _checked(suite, case, source, itertools.chain([rows], batches), converted, titles)
        if converted.fallback and any(
            check.fails_if(suite.strict) or check.status == "missing" for check in outcome.checks
        ):
            with steps_of("fallback"):
                batches = in_batches(source, read())
                outcome = _checked(suite, case, source, batches, converted.fallback, titles)
    first, *others = outcome.checks
    first = replace(first, checked_file={"form": origin, **(first.checked_file or {})})
    outcome = replace(outcome, checks=[first, *others], notes=[*said, *outcome.notes])
    if origin == "given":
        outcome = replace(outcome, checks=list(map(_of_a_given_file, outcome.checks)))
    is_failing = any(check.fails and check.has_compared for check in outcome.checks)
    if is_failing and hasattr(rows, "tocsr") and source.absent_is_missing:
        outcome = replace(outcome, notes=[*outcome.notes, _ABOUT_SPARSE])
    if form != "stock":
        return outcome
    return replace(outcome, checks=with_export_command(outcome.checks, source, rows, command))


def _of_a_given_file(check: Check) -> Check:
    is_off = check.inputs == "data" and check.status == "fail" and check.cause == "wrong"
    advice = (
        "Make sure that the file was made from this very model. If not, no converter is at fault."
    )
    return check.advised(advice) if is_off else check


def _lacks_converter(source: Framework, converted: Converted | Check) -> bool:
    return isinstance(converted, Check) and has_own_code(source.model)


def _binding(
    suite: Suite, source: Framework, rows: Any, converted: Converted, file: OnnxRunner
) -> Binding:
    answer = functools.cache(lambda: main_answer(source, rows))
    if binding := source.bind_result(answer, converted.model, suite.outputs):
        return binding
    if converted.options is None or (suite.outputs and converted.repairs is None):
        return guess_binding(source, first_rows(source, rows), file, suite.outputs)
    binding = source.bind(converted.model, converted.options)
    confirm(binding, suite.outputs)
    return binding


def _checked(
    suite: Suite,
    case: str,
    source: Framework,
    batches: Iterator[Any],
    converted: Converted,
    titles: Sequence[str],
) -> Examined:
    model, rows = converted.model, next(batches)
    file = on_primary(suite, model)
    binding = _binding(suite, source, rows, converted, file)
    export = Export(suite, case, source, rows, file, binding)
    export.runner.is_users, export.titles = True, titles
    hashes = export.row_hashes = RowHashes() if suite.keeps_bundles else None
    checks, serving = export.checks(batches), dict[str, bytes]()
    has_compared = any(check.inputs == "data" and check.has_compared for check in checks)
    if suite.with_serving and has_compared:  # after a failure too, which an expectation may cover
        serving, examples = serving_files(export)
        checks.append(examples)
    bundle = replace(
        export.bundle(),
        row_hashes=hashes.to_store() if hashes else b"",
        times=export.runner.feeder.times(),
        result=export.runner.described(export.real_rows()),
    )
    failing = [c for c in checks if c.fails_if(suite.strict)]
    announce("Explaining the failure" if failing else "Finishing")
    explained = {c.id: c for c in explain_export(export, bundle, failing, suite.explain_seconds)}
    checks = [explained.get(check.id, check) for check in checks]
    if binding.lacking and source.ends_in_code:
        checks = [replace(c, shareable=_LACKS_PARTS) if c.kind == "outputs" else c for c in checks]
    sha256 = converted.sha256 or hashlib.sha256(bundle.model).hexdigest()
    checks = [replace(c, basis=c.basis | {"sha256": sha256}) if c.basis else c for c in checks]
    checked_file = {"sha256": sha256, **(hashes.summary() if hashes else {})}
    unchecked = tuple(f"output {name}=none" for name in binding.unmatched if name in suite.outputs)
    relaxed = (*(checks[0].relaxed or ()), *unchecked)
    checks[0] = replace(checks[0], checked_file=checked_file, relaxed=relaxed or None)

    notes = [outputs_line({name: binding.roles[name].describe() for name in bundle.methods})]
    total = next((check.rows for check in checks if check.inputs == "data"), None) or 0
    if bundle.batches and total > bundle.batches[0].rows:
        notes.append(
            f"The export stage checked all {total:,} rows. Probes, other targets and "
            f"reserializers start from the first {bundle.batches[0].rows:,}."
        )
    is_needed = suite.keeps_bundles or suite.targets or suite.reserializers
    packed = pack(with_rewritten(bundle, suite)) if is_needed else None
    if converted.repairs is not None:  # the known faults are those of stock exports
        notes += converted.notes
        checks = with_advice(checks, None, [])
        return Examined(checks, packed, notes, converted.repairs, bundle.model, serving=serving)
    is_wide = any(
        v.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE for v in real_inputs(model)
    )
    traits = [*bundle.methods.values(), "f64" if is_wide else "f32"]
    return Examined(with_advice(checks, source, traits), packed, notes)


def examine_objects(
    suite: Suite,
    case: str,
    estimator: Any,
    rows: Any,
    model: Converted | Check | Source,
    form: Form,
) -> Examined:
    given = model if isinstance(model, Converted | Check) else Converted(open_onnx(model).whole())
    source = source_of(estimator)
    return examine(suite, case, source, lambda: [rows], given, form, _FROM_PYTHON)


def examine_pickled(current: Path, search_path: list[str], pickled: bytes) -> Examined | None:
    """Check what the calling process itself pickled. None means that it does not load here."""
    os.chdir(current)  # the caller's may have changed since this worker started
    sys.path += [folder for folder in search_path if folder not in sys.path]
    try:
        settings, arguments = pickle.loads(pickled)
    except Exception:
        return None
    with settings():
        return examine_objects(*arguments)
