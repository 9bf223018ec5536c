"""Finds the versions that hold the same model or the same file, and tells when a file is stale.

MLflow can register one logged model twice, and copy a version to another name. A verdict on a file
is as true for those as for the version that was checked.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher

from onnx_parity.core.suites.names import REGISTRY
from onnx_parity.inputs.registered import (
    SHA256_TAG,
    Version,
    aliases_of,
    if_present,
    is_logged_model,
    numbered,
    versions_where,
)


def source_version(file: Version) -> Version | None:
    """Return the version that a registered file was exported from, if that is still there."""
    source = if_present(file.source)
    return source if source and file.is_made_from(source) else None


def why_sourceless(file: Version) -> str | None:
    if numbered(file.source) and source_version(file) is None:
        return (
            f"{file.uri} names {file.source} as its source, which was deleted or renamed since, or "
            "was registered after it."
        )
    return None


def _first_uri(version: Version) -> str:
    """Follow the copies back to the first version, or to its logged model."""
    earlier = if_present(version.origin)
    if earlier and earlier.created <= version.created and earlier.uri != version.uri:
        return _first_uri(earlier)
    return version.origin if is_logged_model(version.origin) else version.uri


def _with_copies(uri: str, version: Version | None) -> Iterator[Version]:
    yield from filter(None, [version])
    for copy in versions_where("source_path", uri):
        if version is None or (copy.created >= version.created and copy.uri != uri):
            yield from _with_copies(copy.uri, copy)


def _holding(uri: str) -> list[Version]:
    """Return the versions that hold the model at a URI."""
    if version := if_present(uri):
        first = _first_uri(version)
        found = {own.uri: own for own in _with_copies(first, if_present(first))}
        return list(({version.uri: version} | found).values())
    return list(_with_copies(uri, None)) if is_logged_model(uri) else []


def sources_of(file: Version) -> list[Version]:
    """Return the versions that hold the model that a registered file was exported from."""
    return [] if why_sourceless(file) else _holding(file.source or "")


def holders(model: str, sha256: str) -> list[Version]:
    """Return the versions of a model, and those that hold one file that was exported from it."""
    models = _holding(model)
    others = {uri for uri in (model, *(own.origin for own in models)) if uri and not numbered(uri)}
    return models + [
        file
        for file in versions_where(f"tags.`{SHA256_TAG}`", sha256)
        if file.source in others or any(map(file.is_made_from, models))
    ]


def relatives(version: Version, sha256: str) -> list[Version]:
    """Return the other versions for which a verdict on this file of `version` holds."""
    found = [] if why_sourceless(version) else holders(version.source or version.uri, sha256)
    return [own for own in found if own.uri != version.uri]


def _followed(file: Version, sources: list[Version], alias: str) -> list[str]:
    """Name the registered models whose alias a file follows.

    That is its source's. After a copy, as from `dev` to `prod`, it is the one named most like it.
    """
    direct = numbered(file.source)
    if direct and not numbered(file.origin) and alias in aliases_of(direct.name):
        return [direct.name]
    alike = {own.name: SequenceMatcher(None, own.name, file.name).ratio() for own in sources}
    names = [name for name, ratio in alike.items() if ratio == max(alike.values())]
    return names or ([direct.name] if direct else [])


def _moved(file: Version, alias: str) -> dict[str, str | None]:
    """Return each followed model that has the alias, and its version if that is another model."""
    sources = sources_of(file)
    own = {(source.name, source.number) for source in sources}
    now = ((name, aliases_of(name).get(alias)) for name in _followed(file, sources, alias))
    return {name: None if (name, number) in own else number for name, number in now if number}


def stale_against(file: Version, alias: str | None) -> Version | None:
    """Return the version to which the same alias of a registered file's source has moved."""
    moved = _moved(file, alias) if alias and file.source else {}
    return next((Version(name, number) for name, number in moved.items() if number), None)


def why_stale(file: Version, alias: str | None) -> str | None:
    now = stale_against(file, alias)
    return stale_message(file, str(alias), now) if now else None


def stale_message(file: Version, alias: str, now: Version) -> str:
    other = "a new model with that number" if now.uri == file.source else f"version {now.number}"
    return (
        f"The served file is stale: {REGISTRY}{file.name}@{alias} holds the file of {file.source}, "
        f"but {REGISTRY}{now.name}@{alias} is {other}."
    )


def is_current(file: Version) -> bool:
    """Tell whether a registered file and its source have an alias in common."""
    own = (alias for alias, number in aliases_of(file.name).items() if number == file.number)
    return any(set(_moved(file, alias).values()) == {None} for alias in own)
