"""Reads what MLflow records about a model, without fetching or loading the model itself."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from packaging.requirements import InvalidRequirement, Requirement

from onnx_parity.core.errors import ParityError
from onnx_parity.inputs.locations import (
    PYTHON_MODEL,
    download_some,
    flavor_names,
    flavors_in,
    is_mlflow_uri,
    is_model_folder,
    is_python_model,
)
from onnx_parity.inputs.registered import Version, models_of_run, run_of

_LIBRARY_FLAVORS = {"sklearn", "xgboost", "lightgbm", "catboost"}
_HELD_OUT = ("eval", "valid", "test")  # in the context of a dataset
_MOST_MODELS_OF_A_RUN = 20


@dataclass(frozen=True)
class LoggedModel:
    flavors: dict[str, Any]
    requirements: list[str]

    @property
    def is_of_a_library(self) -> bool:
        return not _LIBRARY_FLAVORS.isdisjoint(self.flavors)

    @property
    def is_source(self) -> bool:
        """Whether onnx-parity can load it and ask it."""
        return self.is_of_a_library or is_python_model(self.flavors)

    @property
    def is_onnx(self) -> bool:
        return "onnx" in self.flavors and not self.is_source

    @property
    def has_code(self) -> bool:
        has_modules = any(flavor.get("code") for flavor in self.flavors.values())
        return has_modules or is_python_model(self.flavors)

    @property
    def flavor(self) -> str:
        return flavor_names(self.flavors) or PYTHON_MODEL


def logged_model(location: str, folder: str) -> LoggedModel | None:
    """Describe an MLflow URI or folder. Return None for anything else, such as a plain file."""
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        saved = Path(folder, Path(location).expanduser())
        if is_mlflow_uri(location):
            download_some(location, ("MLmodel", "requirements.txt"), saved := Path(scratch))
        if not is_model_folder(saved):
            return None
        listed = saved / "requirements.txt"
        lines = listed.read_text(errors="replace").splitlines() if listed.is_file() else []
        return LoggedModel(flavors_in(saved, location), list(_requirements(lines)))


def _requirements(lines: list[str]) -> Iterator[str]:
    """Leave out pip's options, paths and URLs: they could name any index, or any file."""
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            own = Requirement(line.partition("#")[0].partition(" --")[0].strip(" \\"))
            if own.url is None and (own.marker is None or own.marker.evaluate()):
                yield f"{own.name}{own.specifier}"


def sources_beside(version: Version) -> list[str]:
    """Return the models of a training library that the run of a version has logged."""
    found, uris = [], models_of_run(version)
    for uri in uris if len(uris) <= _MOST_MODELS_OF_A_RUN else ():
        with contextlib.suppress(ParityError):  # its artifacts are gone
            found += [uri] if (own := logged_model(uri, "")) and own.is_of_a_library else []
    return found


def datasets_of(version: Version) -> list[str]:
    """Return the places of the datasets that the run of a version logged, held-out ones first."""
    inputs = run.inputs.dataset_inputs if (run := run_of(version)) and run.inputs else []

    def is_held_out(entry: Any) -> bool:
        return any(word in tag.value.lower() for tag in entry.tags for word in _HELD_OUT)

    places = (_place(own.dataset.source) for own in sorted(inputs, key=is_held_out, reverse=True))
    return list(dict.fromkeys(filter(None, places)))


def _place(source: str) -> str | None:
    with contextlib.suppress(ValueError, AttributeError):
        facts = json.loads(source)
        place = str(facts.get("uri") or facts.get("url") or facts.get("path") or "")
        return unquote(urlparse(place).path) if place.startswith("file:") else place
    return None
