"""Fetches a user's model or data from a path, S3 or MLflow, and reads MLflow's folders."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from onnx_parity.core.errors import UsageError, caused_by, describe
from onnx_parity.core.storage.backends import open_backend
from onnx_parity.core.tracking import connect_or_explain, registry_client

LOADER = "onnx_parity_serving"  # how the name of a registered file's loader starts
PYTHON_MODEL = "python_function"  # as a flavor to fetch, it gives the folder of a `PythonModel`
_PYTHON_MODEL_LOADERS = ("mlflow.pyfunc.model", "mlflow.pyfunc.loaders.code_model")


def is_mlflow_uri(location: str) -> bool:
    return location.startswith(("runs:/", "models:/"))


def download(uri: str, folder: Path, flavors: Sequence[str]) -> Path:
    """Return the file that `uri` names or, for a logged model, the file of one of its `flavors`."""
    connect_or_explain()
    import mlflow.artifacts

    try:
        path = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(folder)))
    except Exception as error:
        raise _not_fetched(uri, error) from error
    return path if not flavors or path.is_file() else _saved_in(path, uri, flavors)


def _not_fetched(uri: str, error: Exception) -> UsageError:
    return UsageError(
        f"Cannot fetch {uri}: {describe(error, 300)}. Check the URI and MLFLOW_TRACKING_URI."
    )


def download_some(uri: str, names: Sequence[str], folder: Path) -> None:
    """Put those of a model's files that have these names into a folder."""
    registry_client()
    import mlflow.artifacts
    from mlflow.store.artifact.models_artifact_repo import ModelsArtifactRepository

    try:
        present = {Path(own.path).name for own in mlflow.artifacts.list_artifacts(uri)}
        for name in present.intersection(names):
            found = (
                ModelsArtifactRepository(uri).repo.download_artifacts(name, str(folder))
                if uri.startswith("models:/")  # a logged model's URI cannot go on with a path
                else mlflow.artifacts.download_artifacts(f"{uri}/{name}", dst_path=str(folder))
            )
            Path(found).replace(folder / name)
    except Exception as error:
        raise _not_fetched(uri, error) from error


def is_model_folder(path: Path) -> bool:
    return (path / "MLmodel").is_file()


def flavors_in(folder: Path, uri: str) -> dict[str, Any]:
    import mlflow.models

    try:
        return mlflow.models.Model.load(str(folder)).flavors if is_model_folder(folder) else {}
    except Exception as error:
        raise caused_by(error, f"Cannot read the MLmodel of {uri}", "Save it again.") from error


def is_python_model(flavors: Mapping[str, Any]) -> bool:
    return flavors.get(PYTHON_MODEL, {}).get("loader_module") in _PYTHON_MODEL_LOADERS


def flavor_names(flavors: Mapping[str, Any]) -> str:
    """A model that has only `python_function` goes by the module that loads it."""
    loader = flavors.get(PYTHON_MODEL, {}).get("loader_module") or ""
    return ", ".join(name for name in flavors if name != PYTHON_MODEL) or loader


def _saved_in(path: Path, uri: str, flavors: Sequence[str]) -> Path:
    logged = flavors_in(path, uri)
    if PYTHON_MODEL in flavors and is_python_model(logged):
        return path
    flavors = [name for name in flavors if name != PYTHON_MODEL]
    flavor = next((name for name in flavors if name in logged), flavors[-1])
    if flavor not in logged and "onnx" in logged:
        raise UsageError(
            f"{uri} holds an ONNX file. Name the model that it was made from first, as in: "
            f"onnx-parity check MODEL {shlex.quote(uri)} --data ROWS --log"
        )
    if flavor not in logged and logged and flavors[1:]:
        raise UsageError(f"{uri} has the flavour {flavor_names(logged)}, which cannot be checked.")
    file: Path = path / logged.get(flavor, {}).get(
        "pickled_model" if flavor == "sklearn" else "data", ""
    )
    if not file.is_file() or not file.resolve().is_relative_to(path.resolve()):
        raise UsageError(f"{uri} holds no {flavor} model. Log it with mlflow.{flavor}.log_model.")
    return file


def code_folders(saved: Path, location: str) -> list[Path]:
    """Return the folders of the modules that MLflow keeps with a fetched model."""
    folder = saved if saved.is_dir() else saved.parent
    names = {flavor.get("code") for flavor in flavors_in(folder, location).values()}
    return [folder / name for name in sorted(filter(None, names))]


def load_python_model(folder: Path) -> Any:
    """Load a `PythonModel` with its artifacts. That runs its code."""
    import mlflow.pyfunc

    return mlflow.pyfunc.load_model(str(folder.absolute()), suppress_warnings=True)


def _fetched_model(fetched: Path) -> tuple[Any, str] | None:
    """Return the description and the folder of the MLflow model that was fetched, if one was."""
    if (file := next(fetched.rglob("MLmodel"), None)) is None:
        return None
    import mlflow.models

    return mlflow.models.Model.load(str(file.parent)), str(file.parent)


def input_example(fetched: Path) -> Any:
    """Return the input example of the MLflow model that was fetched into a folder, or None."""
    try:
        found = _fetched_model(fetched)
        return found and found[0].load_input_example(found[1])
    except Exception as error:
        raise caused_by(error, "Cannot read its input example", "Give data.") from error


def served_method(fetched: Path, flavor: str, predict_of: Callable[[str], str]) -> str | None:
    """Return the method with which `mlflow.pyfunc` answers for a fetched model, if it does.

    `predict_of` says what `predict` stands for in the class that a booster's `flavor` names.
    """
    flavors = found[0].flavors if (found := _fetched_model(fetched)) else {}
    if not (served := flavors.get("python_function")):
        return None
    if served.get("loader_module") == "mlflow.sklearn" or flavor not in flavors:
        return str(served.get("predict_fn", "predict"))
    own = flavors[flavor]
    return predict_of(own.get("model_class") or own.get("model_type") or "Booster")


def default_output(fetched: Path) -> str | None:
    """Return the output with which a fetched model of `export --register` answers."""
    found = _fetched_model(fetched)
    flavor = found[0].flavors.get("python_function", {}) if found else {}
    if not found or not flavor.get("loader_module", "").startswith(LOADER):
        return None
    return str(found[0].get_params_schema().params[0].default)


def fetch(location: str, folder: str, scratch: Path, flavors: Sequence[str] = ()) -> Path:
    """Return a local path for a path, an `s3://` address or an MLflow URI."""
    if is_mlflow_uri(location):
        return download(location, scratch, flavors)
    if not location.startswith("s3://"):
        path = Path(folder, Path(location).expanduser())
        return _saved_in(path, location, flavors) if flavors and is_model_folder(path) else path
    prefix, _, name = location.rpartition("/")
    data = open_backend(prefix).read(name) if name not in ("", ".", "..") else None
    if data is None:
        raise UsageError(f"{location} does not exist.")
    scratch.mkdir(parents=True, exist_ok=True)
    (scratch / name).write_bytes(data)
    return scratch / name
