"""Finds the `Framework` of a model or a file."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from onnx_parity.core.errors import UsageError, describe
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.boosters import Boosting
from onnx_parity.frameworks.code.python_models import loaded_from
from onnx_parity.frameworks.other_releases import OtherReleaseError, ReleaseCheck, explained
from onnx_parity.frameworks.own_code import Code
from onnx_parity.frameworks.screening import screened
from onnx_parity.frameworks.sklearn.framework import Sklearn
from onnx_parity.frameworks.sklearn.loading import NotLoadedError, noting_release
from onnx_parity.inputs.locations import (
    PYTHON_MODEL,
    code_folders,
    fetch,
    is_mlflow_uri,
    is_model_folder,
)

# scikit-learn comes last: it takes any object with `fit`, and any pickle.
FRAMEWORKS: tuple[type[Framework], ...] = (Boosting, Code, Sklearn)
MLFLOW_FLAVORS = {name: own for kind in FRAMEWORKS for name, own in kind.mlflow_flavors.items()}


def source_of(model: Any) -> Framework:
    """Wrap a fitted model, or raise a `UsageError`."""
    for framework in FRAMEWORKS:
        if framework.recognises(model):
            source = framework.of(model)
            source.require_fitted()
            return source
    kind = f"the class {model.__name__}" if isinstance(model, type) else None
    raise UsageError(
        f"The model is {kind or f'a {type(model).__name__}'}, not a fitted scikit-learn estimator, "
        "a model of XGBoost, LightGBM or CatBoost, a function of the rows or a PythonModel."
    )


def load_model(
    location: str,
    folder: str,
    scratch: Path,
    trust: bool,
    notes: list[str],
    chosen: Collection[str] = (),
    search: Callable[[Path], None] = lambda folder: None,
) -> Any:
    """Loading a model can run code, so one from MLflow or S3 needs `trust` for that.

    A model that another release saved is refused where that may change its answers. `chosen` are
    the libraries that the user wants to run in the release that they have here. `search` is given
    each folder of modules that MLflow keeps with the model.
    """
    path = fetch(location, folder, scratch, [*MLFLOW_FLAVORS.values(), PYTHON_MODEL])
    trusted = trust or not (is_mlflow_uri(location) or location.startswith("s3://"))
    if not path.is_file() and not is_model_folder(path):
        raise UsageError(f"{location} is not a file. Give the file that the model was saved to.")
    if path.suffix == ".py":
        raise UsageError(f"Name the function or the model in the file, as in {location}:predict.")
    is_mlflows = is_mlflow_uri(location) or is_model_folder(Path(folder, location).expanduser())
    for modules in code_folders(path, location) if is_mlflows and trusted else ():
        search(modules)
    check = ReleaseCheck(location, chosen)
    try:
        with noting_release(path, check), screened(path, check):
            loaded = (framework.load(path, location, trusted, notes) for framework in FRAMEWORKS)
            found = (model for model in loaded if model is not None)
            model = loaded_from(path, location, trusted) if path.is_dir() else next(found, None)
    except UsageError as error:
        if isinstance(error, OtherReleaseError):
            check.require()  # again, since scikit-learn's release is known only now
        if isinstance(error, NotLoadedError) and check.found:
            raise UsageError(
                f"Cannot load {location}. {explained(check.found)} To move to another release, "
                f"train it again there. The error was: {describe(error.__cause__ or error)}."
            ) from error
        raise
    check.require()
    notes += check.warnings()
    return model
