"""Finds the `Framework` of a model or a file."""

from pathlib import Path
from typing import Any

from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.sklearn.framework import Sklearn
from onnx_parity.inputs.locations import fetch, is_mlflow_uri

# scikit-learn comes last: it takes any object with `fit`, and any pickle.
FRAMEWORKS: tuple[type[Framework], ...] = (Sklearn,)


def source_of(model: Any) -> Framework:
    """Wrap a fitted model, or raise a `UsageError`."""
    for framework in FRAMEWORKS:
        if framework.recognises(model):
            source = framework(model)
            source.require_fitted()
            return source
    libraries = " or ".join(framework.library for framework in FRAMEWORKS)
    raise UsageError(f"The model is a {type(model).__name__}, not a fitted {libraries} estimator.")


def load_model(location: str, folder: str, scratch: Path, trust: bool, notes: list[str]) -> Any:
    """Loading a model can run code, so one from MLflow or S3 needs `trust` for that."""
    path = fetch(location, folder, scratch, [framework.mlflow_flavor for framework in FRAMEWORKS])
    trusted = trust or not (is_mlflow_uri(location) or location.startswith("s3://"))
    if not path.is_file():
        raise UsageError(f"{location} is not a file. Give a skops, joblib or pickle file.")
    loaded = (framework.load(path, location, trusted, notes) for framework in FRAMEWORKS)
    return next((model for model in loaded if model is not None), None)
