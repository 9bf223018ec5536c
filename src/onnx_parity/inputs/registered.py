"""Finds model versions in MLflow's registry."""

from collections.abc import Iterator
from dataclasses import dataclass

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.results import globs
from onnx_parity.core.suites.names import REGISTRY
from onnx_parity.core.tracking import connect_or_explain

SOURCE_TAG = "parity.source"  # on a version that `export --register` made
OUTSIDE = "outside MLflow"  # its value, where the source was a file
_PAGE = 100


@dataclass(frozen=True)
class Version:
    name: str
    number: str
    source: str | None = None  # the version that it was exported from

    @property
    def uri(self) -> str:
        return f"{REGISTRY}{self.name}/{self.number}"


def version_of(uri: str | None) -> Version | None:
    """Return the version that a URI stands for now. Fetching the URI says why there is none."""
    if uri is None or not uri.startswith(REGISTRY):
        return None
    client = connect_or_explain().client
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.utils.models import get_model_name_and_version

    try:
        name, *numbers = get_model_name_and_version(client, uri)
    except MlflowException:
        return None
    return Version(name, str(numbers[0])) if numbers else None  # a logged model has no version


def matching(pattern: str) -> list[Version]:
    """Return the versions that `models:/GLOB@ALIAS` stands for, or say why there is none."""
    glob, _, alias = pattern.removeprefix(REGISTRY).rpartition("@")
    try:
        found = sorted(_with_alias(glob, alias), key=lambda version: version.name)
    except ParityError:
        raise
    except Exception as error:
        raise ParityError(f"Cannot list MLflow's registry: {describe(error, 300)}.") from error
    if not found:
        raise ParityError(
            f"No registered model matches {pattern}. Check the alias and MLFLOW_TRACKING_URI."
        )
    return found


def _with_alias(glob: str, alias: str) -> Iterator[Version]:
    client, token = connect_or_explain().client, None
    while True:
        page = client.search_registered_models(max_results=_PAGE, page_token=token)
        for model in page:
            if alias in model.aliases and globs.matches(glob, model.name):
                version = client.get_model_version(model.name, model.aliases[alias])
                yield Version(model.name, str(version.version), version.tags.get(SOURCE_TAG))
        if not (token := page.token):
            return
