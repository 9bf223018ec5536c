"""Tells users' code from that of the libraries that onnx-parity knows."""

import inspect
import sys
from typing import Any

_LIBRARIES = {
    *sys.stdlib_module_names,
    *("catboost", "imblearn", "joblib", "lightgbm", "mlflow", "numpy", "pandas", "pyarrow"),
    *("pydantic", "pydantic_core", "scipy", "sklearn", "xgboost"),
}
_GENERATED = "onnx_parity.catalogue"  # its cases stand for users' code


def is_users_module(name: str | None) -> bool:
    """A package that onnx-parity does not know counts as the user's too."""
    package = (name or "__main__").partition(".")[0]
    if package == "onnx_parity":
        return str(name).startswith(_GENERATED)
    return package not in _LIBRARIES and not package.startswith("_cython")


def is_users(thing: Any) -> bool:
    """Tell whether a function, a class, or the class of any other object is the user's."""
    if inspect.isfunction(thing):  # `functools.wraps` copies `__module__`
        return is_users_module(thing.__globals__.get("__name__", thing.__module__))
    return is_users_module((thing if inspect.isclass(thing) else type(thing)).__module__)
