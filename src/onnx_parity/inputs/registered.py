"""Finds model versions in MLflow's registry, and reads and writes their tags."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from onnx_parity.core.errors import ParityError, UsageError, describe
from onnx_parity.core.results import globs
from onnx_parity.core.suites.names import REGISTRY
from onnx_parity.core.tracking import is_unity_catalog, registry_client, unreachable

SOURCE_TAG = "parity.source"  # on a version that `export --register` made
OUTSIDE = "outside MLflow"  # its value, where the source was a file
SOURCE_CREATED_TAG = "parity.source_created"  # 0 for a source that is no version
SOURCE_FILE_TAG = "parity.source_file"  # the name of a source outside MLflow
EXAMPLE_TAG = "parity.has_example"  # on a registered file that has an input example
DATA_TAG = "parity.data"  # which users set: where the version's rows are
SHA256_TAG = "parity.onnx_sha256"
_LOGGED = re.compile(rf"{REGISTRY}m-[0-9a-f]{{32}}")
_PAGE = 100
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")


@dataclass(frozen=True)
class Version:
    name: str
    number: str
    created: int = 0  # which tells it from a later version of the same name and number
    tags: Mapping[str, str] = field(default_factory=dict)  # ours only
    origin: str = ""  # what it was registered or copied from
    run_id: str = ""  # of the MLflow run that logged it
    description: str = ""

    @classmethod
    def of(cls, found: Any) -> "Version":
        prefix = stored_key("parity.")
        tags = {
            "parity." + key[len(prefix) :].replace("record_", "record."): value
            for key, value in found.tags.items()
            if key.startswith(prefix)
        }
        facts = (found.creation_timestamp, tags, found.source or "", found.run_id or "")
        return cls(found.name, str(found.version), *facts, found.description or "")

    @property
    def uri(self) -> str:
        return f"{REGISTRY}{self.name}/{self.number}"

    @property
    def source(self) -> str | None:
        """The URI of the model that it was exported from, or `OUTSIDE`."""
        return self.tags.get(SOURCE_TAG)

    @property
    def is_first_format_file(self) -> bool:
        """Such a registered file may answer with another output than its source does."""
        return self.source is not None and SOURCE_CREATED_TAG not in self.tags

    def is_made_from(self, source: "Version") -> bool:
        """A model that is deleted and registered again has the same name and numbers."""
        created = self.tags.get(SOURCE_CREATED_TAG, str(min(source.created, self.created)))
        return (self.source, created) == (source.uri, str(source.created))


def stored_key(key: str) -> str:
    """Return a tag's key as the registry takes it. Unity Catalog allows no dot in one."""
    return key.replace(".", "_") if is_unity_catalog() else key


def numbered(uri: str | None) -> Version | None:
    """Return the name and number in `models:/NAME/NUMBER`, without asking MLflow."""
    name, _, number = (uri or "").removeprefix(REGISTRY).rpartition("/")
    is_numbered = uri and uri.startswith(REGISTRY) and name and number.isdecimal()
    return Version(name, number) if is_numbered else None


def is_logged_model(uri: str) -> bool:
    return _LOGGED.fullmatch(uri) is not None


def alias_in(uri: str | None) -> str | None:
    is_alias = uri and uri.startswith(REGISTRY) and "@" in uri and not numbered(uri)
    return uri.rpartition("@")[2] if uri and is_alias else None


@contextlib.contextmanager
def _asking_about(uri: str) -> Iterator[Any]:
    """Yield a client. MLflow has one error for a wrong URI and a server that is down."""
    client = registry_client()
    try:
        yield client
    except ParityError:
        raise
    except Exception as error:
        try:
            client.search_registered_models(max_results=1)
        except Exception as cause:
            raise unreachable(cause) from error
        raise UsageError(
            f"Cannot fetch {uri}: {describe(error, 300)}. Check the URI and MLFLOW_TRACKING_URI."
        ) from error


@contextlib.contextmanager
def unless_absent() -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in _ABSENT:
            raise


def version_of(uri: str | None) -> Version | None:
    """Return the version that a URI stands for now, or None for a URI of another kind.

    A logged model stands for the version that it was last registered as, if there is one.
    """
    if uri is None or not uri.startswith(REGISTRY):
        return None
    if is_logged_model(uri):
        return max(versions_where("source_path", uri), key=lambda own: own.created, default=None)
    with _asking_about(uri) as client:
        from mlflow.store.artifact.utils.models import get_model_name_and_version

        name, *numbers = get_model_name_and_version(client, uri)
        # A logged model has no version.
        return Version.of(client.get_model_version(name, str(numbers[0]))) if numbers else None


def if_present(uri: str | None) -> Version | None:
    """Return the version `models:/NAME/NUMBER`. Return None if it is gone, or for another URI."""
    if wanted := numbered(uri):
        with _asking_about(wanted.uri) as client, unless_absent():
            return Version.of(client.get_model_version(wanted.name, wanted.number))
    return None


def aliases_of(name: str) -> dict[str, str]:
    """Return the number that each alias of a registered model stands for, if it is there."""
    with _asking_about(f"{REGISTRY}{name}") as client, unless_absent():
        return {key: str(own) for key, own in client.get_registered_model(name).aliases.items()}
    return {}


def versions_where(key: str, value: str) -> list[Version]:
    """Unity Catalog searches only by name, and MLflow's filters cannot escape a quote."""
    quote = '"' if "'" in value else "'"
    if is_unity_catalog() or not value or quote in value:
        return []
    with _asking_about(value) as client:
        return list(map(Version.of, client.search_model_versions(f"{key} = {quote}{value}{quote}")))


def run_of(version: Version) -> Any:
    """Return the MLflow run that logged a version, or None if that is gone or may not be read."""
    from mlflow.exceptions import MlflowException

    with _asking_about(version.uri) as client:
        try:
            is_logged = not version.run_id and is_logged_model(version.origin)
            model = is_logged and client.get_logged_model(version.origin.removeprefix(REGISTRY))
            run_id = model.source_run_id if model else version.run_id
            return client.get_run(run_id) if run_id else None
        except MlflowException as error:
            if error.error_code not in (*_ABSENT, "PERMISSION_DENIED", "INVALID_PARAMETER_VALUE"):
                raise
    return None


def models_of_run(version: Version) -> list[str]:
    """Return a URI for each other model that the run of a version has logged or registered."""
    if (run := run_of(version)) is None:
        return []
    outputs = run.outputs.model_outputs if getattr(run, "outputs", None) else []
    found = {uri: uri for uri in (f"{REGISTRY}{own.model_id}" for own in outputs)}
    for other in versions_where("run_id", run.info.run_id):
        found |= {} if numbered(other.origin) else {other.origin: other.uri}  # but for copies
    return [uri for origin, uri in found.items() if origin != version.origin]


def write_tags(version: Version, tags: Mapping[str, str | None]) -> None:
    """Set the tags in their order, and delete those that are None."""
    client = registry_client()
    for key, value in tags.items():
        if value is None:
            with unless_absent():
                client.delete_model_version_tag(version.name, version.number, stored_key(key))
        else:
            client.set_model_version_tag(version.name, version.number, stored_key(key), value)


def matching(pattern: str) -> list[Version]:
    """Return the versions that `models:/GLOB@ALIAS` stands for, or say why there is none."""
    glob, _, alias = pattern.removeprefix(REGISTRY).rpartition("@")
    with _asking_about(pattern) as client:
        found = sorted(_with_alias(client, glob, alias), key=lambda version: version.name)
    if not found:
        raise ParityError(
            f"No registered model matches {pattern}. Check the alias and MLFLOW_TRACKING_URI."
        )
    return found


def _with_alias(client: Any, glob: str, alias: str) -> Iterator[Version]:
    token = None
    while True:
        page = client.search_registered_models(max_results=_PAGE, page_token=token)
        for model in (model for model in page if globs.matches(glob, model.name)):
            # Unity Catalog's search results have no aliases.
            whole = client.get_registered_model(model.name) if is_unity_catalog() else model
            if alias in whole.aliases:
                yield Version.of(client.get_model_version(model.name, whole.aliases[alias]))
        if not (token := page.token):
            return
