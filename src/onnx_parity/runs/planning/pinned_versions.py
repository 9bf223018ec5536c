"""Fixes which registered versions a run checks, since an alias can move while it runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from onnx_parity.core.errors import ParityError
from onnx_parity.core.results import globs
from onnx_parity.core.results.report import CaseRecord
from onnx_parity.core.suites.schema import OwnModel, Suite
from onnx_parity.inputs.lineage import why_sourceless, why_stale
from onnx_parity.inputs.registered import (
    OUTSIDE,
    Version,
    alias_in,
    matching,
    version_of,
)


@dataclass(frozen=True)
class Pinned:
    """A model whose URIs name versions by their numbers, and what the registry says of it."""

    model: OwnModel
    versions: list[Version] = field(default_factory=list)  # that get its verdict
    stale: str | None = None  # how its file and its source disagree about an alias
    unresolved: str | None = None  # why the registry gave no version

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
            found = list(_expanded(entry)) if entry.is_pattern else [pinned(entry)]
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
    }
    return suite.model_copy(update=changes), models


def pinned(entry: OwnModel) -> Pinned:
    found = {key: version_of(getattr(entry, key)) for key in ("estimator", "onnx")}
    versions = {key: version for key, version in found.items() if version}
    model = entry.model_copy(update={key: version.uri for key, version in versions.items()})
    stale = why_stale(versions["onnx"], alias_in(entry.onnx)) if "onnx" in versions else None
    return Pinned(model, list(versions.values()), stale)


def _expanded(pattern: OwnModel) -> Iterator[Pinned]:
    """A registered export is checked against the version that it was made from."""

    def entry(version: Version, estimator: str, onnx: str | None) -> OwnModel:
        keys = {"name": version.name, "estimator": estimator, "onnx": onnx}
        return pattern.model_copy(update=keys)

    for version in matching(pattern.estimator):
        if version.source is None:
            yield Pinned(entry(version, version.uri, None), [version])
        elif version.source == OUTSIDE:  # its case says so, and its tags stay
            yield Pinned(entry(version, version.uri, version.uri))
        else:
            model = entry(version, version.source, version.uri)
            try:
                gone = why_sourceless(version)
                source = None if gone else version_of(version.source)
                stale = why_stale(version, alias_in(pattern.estimator))
            except ParityError as error:
                yield Pinned(model, unresolved=str(error))
            else:
                yield Pinned(model, [*filter(None, [source]), version], stale, gone)
