"""Loads a user's model and rows from files or MLflow, in a worker, and has them checked."""

import hashlib
import shlex
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from onnx_parity.core.errors import ParityError, StoreError, UsageError, redact
from onnx_parity.core.plugins import file_in, names_a_model
from onnx_parity.core.releases import installed
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.results.sharing import shareable_finding
from onnx_parity.core.suites.schema import OwnModel, Suite
from onnx_parity.engines.environments.install import by_package
from onnx_parity.engines.processes.child import guarded
from onnx_parity.frameworks.boosting.libraries import LIBRARIES
from onnx_parity.frameworks.code.python_models import with_context_loaded
from onnx_parity.frameworks.rows import in_batches
from onnx_parity.frameworks.sources import MLFLOW_FLAVORS, load_model, source_of
from onnx_parity.inputs.locations import fetch, input_example, is_model_folder, served_method
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.inputs.readers.onnx_files import open_onnx
from onnx_parity.inputs.readers.tables import keeps_types
from onnx_parity.jobs.conversion import Converted
from onnx_parity.jobs.data_rows import read_rows
from onnx_parity.jobs.messages import Examined, Form
from onnx_parity.jobs.own_model import examine
from onnx_parity.jobs.user_modules import UserModules
from onnx_parity.verify.input_type import about_float32
from onnx_parity.verify.served import served_check

_NO_SOURCE = (
    "This file was exported from a model outside MLflow, so there is nothing to compare it with. "
    "Add a [[model]] with its name, its `estimator`, and its URI as `onnx`."
)


def examine_entry(suite: Suite, entry: OwnModel, base: str, form: Form = "stock") -> Examined:
    """`base` is the folder of the entry's paths and modules."""
    notes: list[str] = []
    read_notes: list[str] = []  # they may quote the data file
    reading = ReadOptions(entry.columns, entry.decimal, entry.encoding)
    chosen = _chosen_libraries(suite, entry)
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as name, UserModules(base) as modules:
        modules.import_plugins(entry.plugins)
        scratch, rows = Path(name), None
        folder = "" if Path(base) == Path.cwd() else base
        local = Path(folder, Path(entry.estimator).expanduser())
        saved = local if is_model_folder(local) else scratch / "model"
        with guarded("load"):
            if names_a_model(entry.estimator) and not local.exists():
                estimator, rows = modules.named(entry.estimator)
            else:
                with modules.as_main():
                    estimator = load_model(
                        entry.estimator, folder, saved, entry.trust, notes, chosen, modules.search
                    )
            estimator = with_context_loaded(estimator)
        source = source_of(estimator)
        notes += [_versions()] if entry.requirements else []
        model = converted = None
        if entry.onnx is not None:
            file = fetch(entry.onnx, folder, scratch / "onnx", ["onnx"])
            converted = _given(file)
            model = converted.model
        data = None if entry.data is None else fetch(entry.data, folder, scratch / "data")
        if data is None and rows is None:
            rows = _example(entry, saved, notes)
            if isinstance(rows, pd.DataFrame):  # the reader restores the types that JSON lost
                rows.rename(columns=str).to_parquet(data := scratch / "example.parquet")

        def read() -> Iterable[Any]:
            return [rows] if data is None else read_rows(data, source, model, reading, read_notes)

        probes = [
            p for p in suite.probes if not any(globs.matches(g, p) for g in entry.skip_probes)
        ]
        own = {"probes": probes, "outputs": entry.outputs, "with_std": entry.with_std}
        suite = suite.model_copy(update=own)
        command = _export_command(entry, folder)
        try:
            examined = examine(
                suite, entry.case, source, read, converted, form, command, reading.titles
            )
        except UsageError as error:  # how the file was read can be the cause
            error.args = ("\n".join(dict.fromkeys([str(error), *read_notes])),)
            raise
        if form != "stock" and examined.file and data and not keeps_types(data):
            notes += about_float32(source, next(in_batches(source, read())))
        flavor = MLFLOW_FLAVORS.get(source.library, "")
        method = served_method(saved, flavor, source.predict_of)
        served = list(served_check(examined.checks, method, scratch / "onnx"))
    said = _as_sentences([*notes, *examined.notes])
    checks = [
        replace(c, shareable=f"{shareable_finding(c)} {said}".strip()) if c.inputs == "data" else c
        for c in (*served, *examined.checks)
    ]
    notes = [*dict.fromkeys([*notes, *read_notes]), *examined.notes]
    return replace(examined, checks=checks, notes=notes, served_method=method)


def _as_sentences(notes: list[str]) -> str:
    return " ".join(note if note.endswith(".") else f"{note}." for note in notes)


class BrokenFileError(UsageError):
    """The ONNX file that was given is there, and is no model."""

    sha256 = ""


def _given(file: Path) -> Converted:
    try:
        opened = open_onnx(file)
    except UsageError as error:
        if isinstance(error.__cause__, OSError):
            raise
        broken = BrokenFileError(str(error))
        with file.open("rb") as stream:
            broken.sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        raise broken from error
    return Converted(opened.whole(), sha256=opened.sha256())


def _chosen_libraries(suite: Suite, entry: OwnModel) -> set[str]:
    """Return the libraries that run in another release than the model's own on purpose."""
    if suite.against_installed:
        return set(MLFLOW_FLAVORS)
    return set(by_package([*suite.requirements, *entry.requirements]))


def _example(entry: OwnModel, fetched: Path, notes: list[str]) -> Any:
    rows = input_example(fetched)
    if rows is None:
        raise UsageError(
            f"The model {entry.name} has no rows. Set its `data`, pass --data, "
            "or log it to MLflow with an input example."
        )
    count = rows.shape[0] if hasattr(rows, "shape") else len(rows)
    notes.append(
        f"Warning: its real rows are only the {count} of its input example, from which the probes "
        "are made too. Give `data` to check more."
    )
    return rows


def _versions() -> str:
    def listed(*packages: str) -> str:
        return ", ".join(f"{name} {release}" for name, release in installed(packages).items())

    libraries = [name for name in LIBRARIES if name in sys.modules]
    source = listed("scikit-learn", *libraries, "numpy", "scipy", "pandas")
    file = listed("skl2onnx", "onnx", "onnxruntime")
    return f"The model ran with {source}, and its file with {file}."


def _export_command(entry: OwnModel, folder: str) -> str:
    def located(name: str) -> str:
        return str(Path(folder, name)) if Path(folder, file_in(name)).exists() else redact(name)

    words = [located(entry.estimator), "--data", located(entry.data) if entry.data else "FILE"]
    flags = {
        "--columns": ",".join(entry.columns or ()),
        "--decimal": entry.decimal,
        "--encoding": entry.encoding,
    }
    words += [word for flag, value in flags.items() if value for word in (flag, value)]
    words += [word for plugin in entry.plugins for word in ("--plugin", located(plugin))]
    words += [word for requirement in entry.requirements for word in ("--with", requirement)]
    words += ["--trust"] if entry.trust else []
    return shlex.join(["onnx-parity", "export", *words, "-o", "exported.onnx"])


def build_model(suite: Suite, case: str) -> tuple[bytes | None, list[Check]]:
    """The job of a suite's run, in which one model's bad files must not stop the others."""
    entry, link = next(entry for entry in suite.models if entry.case == case), Link(case, "export")
    if entry.is_pattern:
        why = suite.unresolved.get(case, f"MLflow gave no model for {entry.estimator}.")
        return None, [link.whole("missing", why)]
    if case in suite.unresolved:  # fetching it now could give a version that no tag would reach
        return None, [link.whole("error", suite.unresolved[case], shareable=suite.unresolved[case])]
    if entry.onnx == entry.estimator:
        return None, [link.whole("skipped", _NO_SOURCE)]
    try:
        examined = examine_entry(
            suite, entry, suite.folder, "repaired" if entry.repairs else "stock"
        )
    except StoreError:
        raise
    except ParityError as error:
        check = link.whole("error", str(error), shareable=error.shareable)
        if isinstance(error, BrokenFileError):
            file = {"form": "given", "sha256": error.sha256}
            check = replace(check, in_file=True, checked_file=file)
        return None, [check]
    said = _as_sentences(examined.notes)
    return examined.bundle, [
        check.noted(said) if check.inputs == "data" else check for check in examined.checks
    ]
