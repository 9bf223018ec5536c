"""Calls an MLflow `PythonModel` as MLflow does. Only loading one imports MLflow."""

import copy
import inspect
import types
from pathlib import Path
from typing import Any

from onnx_parity.core.errors import RowsRefusedError, UsageError, asking_a_model, caused_by
from onnx_parity.core.plugins import TRUST
from onnx_parity.frameworks.code.served import Served
from onnx_parity.inputs.locations import load_python_model


def _is_mlflows(cls: type, name: str) -> bool:
    return any(c.__name__ == name and c.__module__.startswith("mlflow.") for c in cls.__mro__)


def is_python_model(model: Any) -> bool:
    """A model that `mlflow.pyfunc.load_model` returned counts too."""
    return any(_is_mlflows(type(model), name) for name in ("PythonModel", "PyFuncModel"))


def loaded_from(folder: Path, location: str, trusted: bool) -> Any:
    if not trusted:
        raise UsageError(f"{location} is a PythonModel, and loading one runs its code. {TRUST}")
    try:
        return load_python_model(folder)
    except UsageError:
        raise
    except Exception as error:
        fix = "It has to load with mlflow.pyfunc.load_model."
        if isinstance(error, ImportError):
            fix = "Install what it needs, or name the file of its classes with --plugin."
        raise caused_by(error, f"Cannot load {location}", fix) from error


def with_context_loaded(model: Any) -> Any:
    """Call `load_context` as MLflow does when it loads a model, though there is no context."""
    if not _is_mlflows(type(model), "PythonModel"):
        return model
    loaded = copy.copy(model)
    try:
        with asking_a_model():
            loaded.load_context(None)
    except RowsRefusedError:  # it reads artifacts, which the user may have loaded already
        return model
    return loaded


def served_python_model(model: Any) -> Served:
    context, params, columns = None, None, {}
    if _is_mlflows(type(model), "PyFuncModel"):
        columns = _columns(model.metadata.get_input_schema())
        model, context, params = _unwrapped(model)
    if _is_mlflows(type(model), "_FunctionPythonModel"):
        function = _without_mlflow(model.func)
        name = getattr(function, "__name__", type(function).__name__)
    else:
        function, name = _without_mlflow(model.predict), type(model).__name__
    parameters = dict(inspect.signature(function).parameters)
    takes_params = parameters.pop("params", None) is not None
    before = (context,) if "context" in parameters or len(parameters) == 2 else ()
    return Served(function, name, before, {"params": params} if takes_params else {}, columns)


def _columns(schema: Any) -> dict[str, str]:
    """MLflow gives a model only the columns that its signature names, in that order."""
    if schema is None or schema.is_tensor_spec() or not schema.has_input_names():
        return {}
    return {spec.name: getattr(spec.type, "name", "any") for spec in schema.inputs}


def _unwrapped(loaded: Any) -> tuple[Any, Any, dict[str, Any] | None]:
    """Return the model, its context, and the default `params` of its signature."""
    try:
        with asking_a_model():
            model = loaded.unwrap_python_model()
    except RowsRefusedError:
        raise UsageError(
            "The model is MLflow's wrapper of a library's model. Give that model itself, which "
            "`get_raw_model()` returns."
        ) from None
    schema = loaded.metadata.get_params_schema()
    params = {param.name: param.default for param in schema.params} if schema else None
    return model, loaded._model_impl.context, params


def _without_mlflow(method: Any) -> Any:
    """Take off the wrapper with which MLflow checks type hints. The user's decorators stay."""
    function = getattr(method, "__func__", method)
    while hasattr(function, "__wrapped__") and _module_of(function).startswith("mlflow."):
        function = function.__wrapped__
    return types.MethodType(function, method.__self__) if inspect.ismethod(method) else function


def _module_of(function: Any) -> str:
    return str(getattr(function, "__globals__", {}).get("__name__"))
