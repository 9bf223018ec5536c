"""Fetches a user's model or data from MLflow, as a file. Nothing is loaded here."""

from pathlib import Path

from onnx_parity.errors import UsageError, describe
from onnx_parity.tracking.connection import reach

_FILE_KEYS = {"sklearn": "pickled_model", "onnx": "data"}


def is_mlflow_uri(location: str) -> bool:
    return location.startswith(("runs:/", "models:/"))


def download(uri: str, folder: Path, flavor: str | None) -> Path:
    """Return the file that `uri` names or, for a logged model, the file of its `flavor`."""
    reach()
    import mlflow.artifacts
    import mlflow.models

    try:
        path = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(folder)))
    except Exception as error:
        raise UsageError(
            f"Cannot fetch {uri}: {describe(error, 300)}. Check the URI and MLFLOW_TRACKING_URI."
        ) from error
    if flavor is None or path.is_file():
        return path
    flavors = mlflow.models.Model.load(str(path)).flavors if (path / "MLmodel").exists() else {}
    file: Path = path / flavors.get(flavor, {}).get(_FILE_KEYS[flavor], "")
    if not file.is_file() or not file.resolve().is_relative_to(path.resolve()):
        raise UsageError(f"{uri} holds no {flavor} model. Log it with mlflow.{flavor}.log_model.")
    return file
