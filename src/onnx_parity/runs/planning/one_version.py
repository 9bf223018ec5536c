"""Narrows a suite to one registered version, for `trigger --model`."""

from onnx_parity.core.errors import UsageError
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import case_id
from onnx_parity.core.suites.names import REGISTRY, name_in_version_uri
from onnx_parity.core.suites.schema import OwnModel, Suite
from onnx_parity.inputs.registered import numbered, version_of


def registered_name(uri: str) -> str:
    if (name := name_in_version_uri(uri)) is None:
        raise UsageError(
            "--model takes one registered version: models:/NAME/NUMBER or models:/NAME@ALIAS."
        )
    return name


def for_version(suite: Suite, uri: str) -> Suite:
    """The version gets the settings that the suite has for its registered model.

    So it gets `trust` only if the suite already trusts other versions of that model.
    """
    found = _entry_for(suite, name := registered_name(uri), uri)
    entry = found or OwnModel(name=name, estimator=uri)
    if any(globs.matches(glob, entry.case) for glob in suite.exclude):
        raise UsageError(f"The suite {suite.name} excludes {entry.case}. Name another suite.")
    said = f"--model chose {uri}, and nothing else of the suite ran."
    said += "" if found else f" No [[model]] of it names {name}, so that is not trusted."
    by_folder = suite.reserializers_per("folder")
    changes = {
        "models": [entry],
        "cases": [globs.escape(entry.case)],
        **{key: [] for key in ("exclude", "cuts", "test_folders")},
        "tolerance": [rule for rule in suite.tolerance if globs.matches(rule.case, entry.case)],
        "reserializers": [
            own
            for own in suite.reserializers
            if not (own in by_folder and suite.reserializer(own).files)
        ],
        "narrowed": True,
        "narrowing": [said, *suite.narrowing],
    }
    return suite.model_copy(update=changes)


def _entry_for(suite: Suite, name: str, uri: str) -> OwnModel | None:
    tables = (own for own in suite.models if not own.is_pattern)
    for entry in sorted(tables, key=lambda own: uri not in (own.estimator, own.onnx)):
        if name_in_version_uri(entry.estimator) == name:
            return _as_source(entry, uri)
        if name_in_version_uri(entry.onnx or "") == name:
            return _as_file(entry, uri)
    for entry in (own for own in suite.models if own.is_pattern):
        if globs.matches(entry.estimator.removeprefix(REGISTRY).rpartition("@")[0], name):
            is_taken = any(own.case == case_id(name) for own in suite.models)
            return None if is_taken else entry.model_copy(update={"name": name, "estimator": uri})
    return None


def _as_source(entry: OwnModel, uri: str) -> OwnModel:
    """A table that names a number trusts that version alone. Its `onnx` is of one version too."""
    if not (entry.onnx or numbered(entry.estimator)):
        return entry.model_copy(update={"estimator": uri})
    own, asked = version_of(entry.estimator), version_of(uri)
    if own and asked and own.uri == asked.uri:
        return entry
    changes = {"estimator": uri, "trust": entry.trust and not numbered(entry.estimator)}
    if entry.onnx == entry.estimator:
        changes["onnx"] = uri
    elif entry.onnx:
        return entry.model_copy(update={**changes, "onnx": None, "outputs": {}, "repairs": True})
    return entry.model_copy(update=changes)


def _as_file(entry: OwnModel, uri: str) -> OwnModel:
    """A file that names its source is checked against that, if it is the table's model."""
    file = version_of(uri)
    source = numbered(file.source) if file else None
    if source is None or source.name != name_in_version_uri(entry.estimator):
        return entry.model_copy(update={"onnx": uri})
    trust = entry.trust and numbered(entry.estimator) in (None, source)
    return entry.model_copy(update={"estimator": source.uri, "onnx": uri, "trust": trust})
