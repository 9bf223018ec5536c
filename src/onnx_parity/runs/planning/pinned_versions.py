"""Fixes which registered versions a run checks, since an alias can move while it runs."""

import hashlib
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnx_parity.core.errors import ParityError, UsageError
from onnx_parity.core.listing import listed
from onnx_parity.core.results import globs
from onnx_parity.core.results.report import CaseRecord
from onnx_parity.core.suites.schema import Logged, OwnModel, Suite
from onnx_parity.inputs.lineage import why_sourceless, why_stale
from onnx_parity.inputs.locations import fetch, is_mlflow_uri
from onnx_parity.inputs.logged_models import (
    LoggedModel,
    datasets_of,
    logged_model,
    sources_beside,
)
from onnx_parity.inputs.registered import (
    DATA_TAG,
    OUTSIDE,
    SOURCE_TAG,
    Version,
    alias_in,
    matching,
    version_of,
)
from onnx_parity.reporting.gating import tags

_NO_SOURCE = (
    "This file was exported from a model outside MLflow, so there is nothing to compare it with. "
    "Add a [[model]] with its name, its `estimator`, and its URI as `onnx`."
)


@dataclass(frozen=True)
class Pinned:
    """A model whose URIs name versions by their numbers, and what the registry says of it."""

    model: OwnModel
    versions: list[Version] = field(default_factory=list)  # that get its verdict
    stale: str | None = None  # how its file and its source disagree about an alias
    unresolved: str | None = None  # why the registry gave no version
    logged: Logged | None = None
    replays: dict[str, str] = field(default_factory=dict)  # bundles of its last passes, and runs

    def tagged_by(self, case: CaseRecord) -> CaseRecord:
        """Return the case with the versions that its verdict goes to, the source first."""
        created = {version.uri: version.created for version in self.versions}
        return replace(case, registered=list(created), created=created)


def with_versions(suite: Suite) -> tuple[Suite, dict[str, Pinned]]:
    """Return the suite with a model for each version, and what was found for each of its cases."""
    models: dict[str, Pinned] = {}
    cases = list(suite.cases)
    # A model's own entry comes first, and so takes the place of what a pattern says of it.
    for entry in sorted(suite.models, key=lambda entry: entry.is_pattern):
        try:
            found = _expanded(entry) if entry.is_pattern else [_of_table(entry, suite.folder)]
        except ParityError as error:  # its own case will report that
            found = [Pinned(entry, unresolved=str(error))]
        for own in found:
            models.setdefault(own.model.case, own)
        if entry.is_pattern:
            cases = [glob for glob in cases if glob != globs.escape(entry.case)]
            cases += [globs.escape(own.model.case) for own in found]
    changes = {
        "models": [own.model for own in models.values()],
        "cases": cases,
        "stale": {case: own.stale for case, own in models.items() if own.stale},
        "unresolved": {case: own.unresolved for case, own in models.items() if own.unresolved},
        "logged": {case: own.logged for case, own in models.items() if own.logged},
    }
    return suite.model_copy(update=changes), models


def pinned(entry: OwnModel, folder: str) -> Pinned:
    """Pin a model as it is written: `estimator` is the source, and `onnx` its file."""
    found = {key: version_of(getattr(entry, key)) for key in ("estimator", "onnx")}
    versions = {key: version for key, version in found.items() if version}
    model = entry.model_copy(update={key: version.uri for key, version in versions.items()})
    stale = why_stale(versions["onnx"], alias_in(entry.onnx)) if "onnx" in versions else None
    holders = list({version.uri: version for version in versions.values()}.values())
    described = logged_model(model.estimator, folder)
    if model.estimator == model.onnx and (described is None or described.is_onnx):
        return _alone(model, found["onnx"], "")
    return Pinned(model, holders, stale, logged=_facts(model, described, holders))


def _of_table(entry: OwnModel, folder: str) -> Pinned:
    if entry.onnx is not None:
        return pinned(entry, folder)
    return _by_kind(entry, version_of(entry.estimator), alias_in(entry.estimator), folder)


def _expanded(pattern: OwnModel) -> list[Pinned]:
    alias = alias_in(pattern.estimator)
    return [
        _by_kind(pattern.model_copy(update={"name": version.name}), version, alias, "")
        for version in matching(pattern.estimator)
    ]


def _by_kind(entry: OwnModel, version: Version | None, alias: str | None, folder: str) -> Pinned:
    """Decide what a model is checked against, by what it holds."""
    entry = entry.model_copy(update={"estimator": version.uri} if version else {})
    holders = [version] if version else []
    try:
        if version and version.source is not None:
            return _with_source(entry, version, alias)
        described = logged_model(entry.estimator, folder)
        if described and described.is_onnx:
            return _of_others_file(entry.model_copy(update={"onnx": entry.estimator}), version)
        if described and not described.is_source:
            why = f"{entry.name} has the flavour {described.flavor}, which cannot be checked."
            return Pinned(entry, logged=Logged(skipped=why))
        return Pinned(entry, holders, logged=_facts(entry, described, holders))
    except ParityError as error:
        return Pinned(entry, [own for own in holders if not own.source], unresolved=str(error))


def _with_source(entry: OwnModel, file: Version, alias: str | None) -> Pinned:
    """A registered export is checked against the version that it was made from."""
    if file.source == OUTSIDE:
        if _may_be_replaced(file):
            return _alone(entry.model_copy(update={"onnx": file.uri}), file, "")
        return Pinned(entry, logged=Logged(skipped=_NO_SOURCE))
    if not is_mlflow_uri(file.source or ""):  # a path or a module would be loaded without `trust`
        raise UsageError(
            f"The tag `{SOURCE_TAG}` of {file.uri} is no MLflow URI. Set it to models:/NAME/NUMBER."
        )
    model = entry.model_copy(update={"estimator": file.source, "onnx": file.uri})
    if gone := why_sourceless(file):
        return Pinned(model, [file], why_stale(file, alias), gone)
    return replace(pinned(model, ""), stale=why_stale(file, alias))


def _may_be_replaced(file: Version) -> bool:
    """Tell whether a version has passed, and holds other bytes than any that did."""
    if not (passed := {own.sha256 for own in tags.records_in(file) if own.verdict != "fail"}):
        return False
    with (
        tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch,
        fetch(file.uri, "", Path(scratch, "onnx"), ["onnx"]).open("rb") as stream,
    ):
        return hashlib.file_digest(stream, "sha256").hexdigest() not in passed


def _of_others_file(entry: OwnModel, file: Version | None) -> Pinned:
    """The one model that its run has logged beside it counts as its source."""
    sources = sources_beside(file) if file else []
    if file is None or len(sources) != 1:
        why = f"Its run has logged several models: {listed(sources)}. " if sources else ""
        return _alone(entry, file, why)
    model = entry.model_copy(update={"estimator": sources[0]})
    facts = _facts(model, logged_model(sources[0], ""), [file]) or Logged()
    alone = _alone(entry, file, "")
    assert alone.logged is not None
    changes = {"source_is_from_run": True, "passed_files": alone.logged.passed_files}
    return replace(alone, model=model, logged=facts.model_copy(update=changes))


def _alone(entry: OwnModel, file: Version | None, why: str) -> Pinned:
    """Its last pass is what tonight's file must still be, and still answer."""
    holders = [file] if file else []
    passes = [r for own in holders for r in tags.records_in(own) if r.verdict != "fail"]
    facts = _facts(entry, None, holders) or Logged()
    changes = {
        "alone": why + (f"To name its source, set its tag `{SOURCE_TAG}`." if file else ""),
        "passed_files": {r.sha256: tags.tag_of(r) for r in passes if r.sha256},
    }
    replays = {record.bundle: record.run for record in passes if record.bundle}
    return Pinned(entry, holders, logged=facts.model_copy(update=changes), replays=replays)


def _facts(entry: OwnModel, model: LoggedModel | None, holders: list[Version]) -> Logged | None:
    """`holders` are the source's version and the file's, as far as there are any."""
    if model is None and not holders:
        return None
    tagged = (own.tags[DATA_TAG] for own in reversed(holders) if own.tags.get(DATA_TAG))
    datasets = [] if entry.data else [place for own in holders for place in datasets_of(own)]
    return Logged(
        version=holders[0].uri if holders else None,
        requirements=model.requirements if model else [],
        has_code=bool(model and model.has_code),
        tagged_data=next(tagged, None),
        datasets=list(dict.fromkeys(datasets)),
    )
