"""Fetches a user's model or data from a path, S3 or MLflow, as a file. Nothing is loaded here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onnx_parity.core.errors import UsageError, describe
from onnx_parity.core.storage.backends import open_backend
from onnx_parity.core.tracking import connect_or_explain


def is_mlflow_uri(location: str) -> bool:
    return location.startswith(("runs:/", "models:/"))


def download(uri: str, folder: Path, flavors: Sequence[str]) -> Path:
    """Return the file that `uri` names or, for a logged model, the file of one of its `flavors`."""
    connect_or_explain()
    import mlflow.artifacts
    import mlflow.models

    try:
        path = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(folder)))
    except Exception as error:
        raise UsageError(
            f"Cannot fetch {uri}: {describe(error, 300)}. Check the URI and MLFLOW_TRACKING_URI."
        ) from error
    if not flavors or path.is_file():
        return path
    logged = mlflow.models.Model.load(str(path)).flavors if (path / "MLmodel").exists() else {}
    flavor = next((name for name in flavors if name in logged), flavors[-1])
    file: Path = path / logged.get(flavor, {}).get(
        "pickled_model" if flavor == "sklearn" else "data", ""
    )
    if not file.is_file() or not file.resolve().is_relative_to(path.resolve()):
        raise UsageError(f"{uri} holds no {flavor} model. Log it with mlflow.{flavor}.log_model.")
    return file


def input_example(fetched: Path) -> Any:
    """Return the input example of the MLflow model that was fetched into a folder, or None."""
    import mlflow.models

    folder = next((str(found.parent) for found in fetched.rglob("MLmodel")), None)
    try:
        return folder and mlflow.models.Model.load(folder).load_input_example(folder)
    except Exception as error:
        raise UsageError(f"Cannot read its input example: {describe(error)}. Give data.") from error


def fetch(location: str, folder: str, scratch: Path, flavors: Sequence[str] = ()) -> Path:
    """Return a local path for a path, an `s3://` address or an MLflow URI."""
    if is_mlflow_uri(location):
        return download(location, scratch, flavors)
    if not location.startswith("s3://"):
        return Path(folder, Path(location).expanduser()) if folder else Path(location).expanduser()
    prefix, _, name = location.rpartition("/")
    data = open_backend(prefix).read(name) if name not in ("", ".", "..") else None
    if data is None:
        raise UsageError(f"{location} does not exist.")
    scratch.mkdir(parents=True, exist_ok=True)
    (scratch / name).write_bytes(data)
    return scratch / name
