"""Fixes which registered versions a run checks, since an alias can move while it runs."""

import contextlib
from collections.abc import Iterator

from onnx_parity.core.errors import ParityError
from onnx_parity.core.results import globs
from onnx_parity.core.suites.names import REGISTRY
from onnx_parity.core.suites.schema import OwnModel, Suite
from onnx_parity.inputs.registered import OUTSIDE, matching, version_of


def with_versions(suite: Suite) -> tuple[Suite, dict[str, list[str]]]:
    """Return the suite with a model for each version, and for each case the versions to tag."""
    models: dict[str, tuple[OwnModel, list[str]]] = {}
    cases = list(suite.cases)
    # A model's own entry comes first, and so takes the place of what a pattern says of it.
    for entry in sorted(suite.models, key=lambda entry: entry.is_pattern):
        found = [(entry, _uris(entry))]
        with contextlib.suppress(ParityError):  # its own case will report that
            found = list(_expanded(entry)) if entry.is_pattern else [pinned(entry)]
        for model, uris in found:
            models.setdefault(model.case, (model, uris))
        if entry.is_pattern:
            cases = [glob for glob in cases if glob != globs.escape(entry.case)]
            cases += [globs.escape(model.case) for model, _ in found]
    changes = {"models": [model for model, _ in models.values()], "cases": cases}
    return suite.model_copy(update=changes), {case: uris for case, (_, uris) in models.items()}


def pinned(entry: OwnModel) -> tuple[OwnModel, list[str]]:
    versions = {key: version_of(getattr(entry, key)) for key in ("estimator", "onnx")}
    entry = entry.model_copy(update={key: own.uri for key, own in versions.items() if own})
    return entry, _uris(entry)


def _uris(entry: OwnModel) -> list[str]:
    named = [] if entry.is_pattern else [entry.estimator, entry.onnx or ""]
    return [uri for uri in named if uri.startswith(REGISTRY)]


def _expanded(pattern: OwnModel) -> Iterator[tuple[OwnModel, list[str]]]:
    """A registered export is checked against the version that it was made from."""
    for version in matching(pattern.estimator):
        files = {"estimator": version.source or version.uri, "onnx": version.source and version.uri}
        if has_no_source := version.source == OUTSIDE:  # its case says so, and its tags stay
            files["estimator"] = version.uri
        entry = pattern.model_copy(update={"name": version.name, **files})
        yield entry, [] if has_no_source else [version.uri]
