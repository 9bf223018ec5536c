"""Loads a user's model and rows from files or MLflow, in a worker, and has them checked."""

import hashlib
import platform
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from onnx_parity.core.errors import UsageError, redact
from onnx_parity.core.plugins import file_in, names_a_model
from onnx_parity.core.releases import MODEL_PACKAGES, installed
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.sharing import shareable_finding
from onnx_parity.core.suites.schema import Logged, OwnModel, Suite
from onnx_parity.engines.environments.install import by_package, versions_in
from onnx_parity.engines.processes.child import announce, guarded
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.boosting.libraries import LIBRARIES
from onnx_parity.frameworks.code.python_models import with_context_loaded
from onnx_parity.frameworks.rows import first_rows, in_batches, main_answer
from onnx_parity.frameworks.sources import MLFLOW_FLAVORS, load_model, source_of
from onnx_parity.graph.reading import real_inputs
from onnx_parity.inputs.given import given_feeds
from onnx_parity.inputs.locations import default_output, fetch, is_model_folder, served_method
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.inputs.readers.onnx_files import open_onnx
from onnx_parity.inputs.readers.tables import keeps_types
from onnx_parity.inputs.registered import SOURCE_TAG
from onnx_parity.jobs.conversion import Converted
from onnx_parity.jobs.data_rows import read_rows
from onnx_parity.jobs.lone_file import examine_file
from onnx_parity.jobs.messages import Examined, Form
from onnx_parity.jobs.model_rows import NoRowsError, UndecidedError, as_request, rows_for
from onnx_parity.jobs.own_model import examine
from onnx_parity.jobs.user_modules import UserModules
from onnx_parity.verify.input_type import about_float32
from onnx_parity.verify.served import replaced_check, served_check

# How the converters of the training libraries sign their files.
_CONVERTERS = ("skl2onnx", "onnxmltools", "catboost", "onnx-parity")
_OF_A_FILE = ("skl2onnx", "onnx", "onnxruntime")


def examine_entry(suite: Suite, entry: OwnModel, base: str, form: Form = "stock") -> Examined:
    """`base` is the folder of the entry's paths and modules."""
    probes = [p for p in suite.probes if not any(globs.matches(g, p) for g in entry.skip_probes)]
    own = {"probes": probes, "outputs": entry.outputs, "with_std": entry.with_std}
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as name, UserModules(base) as modules:
        folder = "" if Path(base) == Path.cwd() else base
        job = _Entry(suite.model_copy(update=own), entry, folder, Path(name), modules)
        try:
            examined = job.examined(form)
        except UsageError as error:  # what was read, and how, can be the cause
            said = dict.fromkeys([str(error), *job.about_source, *job.read_notes])
            error.args = ("\n".join(said),)
            error.shareable = " ".join([error.shareable, *job.about_source])
            raise
    shareable = as_sentences([*job.about_source, *job.notes, *examined.notes])
    checks = [
        replace(c, shareable=f"{shareable_finding(c)} {shareable}".strip())
        if c.inputs == "data"
        else c
        for c in examined.checks
    ]
    notes = [*dict.fromkeys([*job.about_source, *job.notes, *job.read_notes]), *examined.notes]
    return replace(examined, checks=checks, notes=notes)


@dataclass
class _Entry:
    suite: Suite
    entry: OwnModel
    folder: str
    scratch: Path
    modules: UserModules
    about_source: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    read_notes: list[str] = field(default_factory=list)  # they may quote the data file

    def __post_init__(self) -> None:
        entry = self.entry
        self._logged = self.suite.logged.get(entry.case, Logged())
        self._reading = ReadOptions(entry.columns, entry.decimal, entry.encoding, entry.data_key)
        self._saved = self._place(entry.estimator, "model")
        self._saved_file = self._place(entry.onnx or "", "onnx")

    def _place(self, location: str, name: str) -> Path:
        """Return the folder that an MLflow model is in, once it is fetched."""
        local = Path(self.folder, Path(location).expanduser())
        return local if location and is_model_folder(local) else self.scratch / name

    def examined(self, form: Form) -> Examined:
        entry, given = self.entry, None
        self.modules.import_plugins(entry.plugins)
        if entry.onnx is not None:
            given = _given(fetch(entry.onnx, self.folder, self.scratch / "onnx", ["onnx"]))
        if given and self._logged.alone is not None:
            return self._alone(given, self._logged.alone)
        if given and self._logged.source_is_from_run:
            fix = f"name its source in its tag `{SOURCE_TAG}`."
            if given.model.producer_name.lower() not in _CONVERTERS:
                why = f"No converter of {entry.estimator}, which its run has logged, wrote it."
                return self._alone(given, f"{why} To compare it with a model, {fix}")
            self.about_source.append(
                f"It is checked against its source, {entry.estimator}: the one model that its run "
                f"has logged. If that is wrong, {fix[:-1]}, or have it checked as a file by a "
                "[[model]] that has its URI as both `estimator` and `onnx`."
            )
            examined = self._against_source(given, form)
            if any(map(_is_of_another_model, examined.checks)):
                raise UndecidedError(
                    "The file's outputs do not have the form of the model's answers."
                )
            return examined
        if entry.onnx is not None and self._logged.version:
            self.notes.append(f"It is checked against its source, {redact(entry.estimator)}.")
        return self._against_source(given, form)

    def _alone(self, given: Converted, note: str) -> Examined:
        def require_fit(path: Path) -> None:
            next(given_feeds(path, real_inputs(given.model), self._reading, []))

        try:
            rows = self._rows([self._saved_file], require_fit)
        except NoRowsError:
            if self._logged.tagged_data:
                raise
            rows = None
        case = self.entry.case
        examined = examine_file(self.suite, case, given, rows, self._reading)
        how, *others = examined.notes
        self.notes[:0] = [f"{how} {note}".strip()]
        self.read_notes += others
        replaced = replaced_check(case, given.sha256, self._logged.passed_files)
        return replace(examined, checks=[*replaced, *examined.checks], notes=[])

    def _rows(self, examples: list[Path], require_fit: Callable[[Path], object]) -> Any:
        places = (self.folder, self.scratch, examples)
        return rows_for(self.entry, self._logged, *places, require_fit, self.notes)

    def _loaded(self) -> tuple[Framework, Any]:
        """Return the source model, and the rows if its factory gives those too."""
        entry, modules, rows = self.entry, self.modules, None
        local = Path(self.folder, Path(entry.estimator).expanduser())
        announce("Loading the model")
        with guarded("load"):
            if names_a_model(entry.estimator) and not local.exists():
                estimator, rows = modules.named(entry.estimator)
            else:
                how = (
                    entry.trust,
                    self.notes,
                    _chosen_libraries(self.suite, entry),
                    modules.prefer,
                )
                with modules.as_main():
                    estimator = load_model(entry.estimator, self.folder, self._saved, *how)
            estimator = with_context_loaded(estimator)
        if entry.requirements or self._logged.requirements:
            self.notes.append(_about_releases(self._logged))
        return source_of(estimator), rows

    def _against_source(self, given: Converted | None, form: Form) -> Examined:
        entry, model = self.entry, given.model if given else None
        source, rows = self._loaded()

        def require_fit(path: Path) -> None:
            batch = next(read_rows(path, source, model, replace(self._reading, titles=[]), []))
            main_answer(source, first_rows(source, batch))

        def read() -> Iterable[Any]:
            if isinstance(rows, Path):
                return read_rows(rows, source, model, self._reading, self.read_notes)
            return [rows]

        if rows is None or entry.data is not None:
            is_made_up = default_output(self._saved_file) is not None  # as `--register` does it
            rows = self._rows(
                [self._saved, *([] if is_made_up else [self._saved_file])], require_fit
            )
        if isinstance(rows, dict):  # an input example, which MLflow's server reads as a request
            rows = as_request(rows, self.scratch)
        command, titles = _export_command(entry, self.folder), self._reading.titles
        examined = examine(self.suite, entry.case, source, read, given, form, command, titles)
        if form != "stock" and examined.file and isinstance(rows, Path) and not keeps_types(rows):
            self.notes += about_float32(source, next(in_batches(source, read())))
        flavor = MLFLOW_FLAVORS.get(source.library, "")
        method = served_method(self._saved, flavor, source.predict_of)
        served = served_check(examined.checks, method, self.scratch / "onnx")
        return replace(examined, checks=[*served, *examined.checks], served_method=method)


def _is_of_another_model(check: Check) -> bool:
    kinds = {difference.rpartition(":")[2] for difference in check.differences}
    is_unlike = check.inputs == "data" and not kinds.isdisjoint(("shape", "absent"))
    return check.fails and (is_unlike or check.kind == "outputs")


def as_sentences(notes: list[str]) -> str:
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


def running_releases() -> dict[str, str]:
    """Return the releases in this process of what a model and its file run on."""
    libraries = [name for name in LIBRARIES if name in sys.modules]
    of_model = ["scikit-learn", *libraries, "numpy", "scipy", "pandas"]
    return {"python": platform.python_version()} | installed([*of_model, *_OF_A_FILE])


def _about_releases(logged: Logged) -> str:
    running = running_releases()
    named = {name: f"{name} {release}" for name, release in running.items() if name != "python"}
    of_model = ", ".join(text for name, text in named.items() if name not in _OF_A_FILE)
    of_file = ", ".join(text for name, text in named.items() if name in _OF_A_FILE)
    said = f"The model ran with {of_model}, and its file with {of_file}."
    pins = {n.removesuffix("-cpu"): pin for n, pin in versions_in(logged.requirements).items()}
    others = [
        f"{n} {pins[n]}" for n in MODEL_PACKAGES if n in pins and running.get(n, pins[n]) != pins[n]
    ]
    return f"{said} Warning: it was logged with {', '.join(others)}." if others else said


def _export_command(entry: OwnModel, folder: str) -> str:
    def located(name: str) -> str:
        return str(Path(folder, name)) if Path(folder, file_in(name)).exists() else redact(name)

    words = [located(entry.estimator), "--data", located(entry.data) if entry.data else "FILE"]
    flags = {
        "--columns": ",".join(entry.columns or ()),
        "--decimal": entry.decimal,
        "--encoding": entry.encoding,
        "--data-key": entry.data_key,
    }
    words += [word for flag, value in flags.items() if value for word in (flag, value)]
    words += [word for plugin in entry.plugins for word in ("--plugin", located(plugin))]
    words += [word for requirement in entry.requirements for word in ("--with", requirement)]
    words += ["--trust"] if entry.trust else []
    return shlex.join(["onnx-parity", "export", *words, "-o", "exported.onnx"])
