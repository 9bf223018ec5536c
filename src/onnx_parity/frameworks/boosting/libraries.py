"""Finds the library of a boosted model, wherever in a pipeline that stands."""

import importlib
from abc import ABC
from typing import TYPE_CHECKING, Any

from onnx_parity.core.errors import UsageError

if TYPE_CHECKING:
    from onnx_parity.frameworks.boosting.ensemble import Ensemble
    from onnx_parity.frameworks.boosting.framework import Boosting

MODULES = ("catboost", "lightgbm", "xgboost")


def _module_of(cls: type) -> str | None:
    return next((m for c in cls.__mro__ if (m := c.__module__.partition(".")[0]) in MODULES), None)


class Boosted(ABC):  # noqa: B024
    """`isinstance` with this is true of the three libraries' models, and imports none of them."""

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return True if cls is Boosted and _module_of(other) else NotImplemented


def library_of(model: Any) -> "tuple[type[Boosting], Any]":
    """Return the `Framework` of a `Boosted` model, and the library's own object."""
    while (module := _module_of(type(model))) is None:
        model = model.inner
    return importlib.import_module(f"{__package__}.{module}").FRAMEWORK, model


def class_name(model: Any) -> str:
    """Name a model as its owner knows it, and not by our wrapper."""
    return type(library_of(model)[1] if isinstance(model, Boosted) else model).__name__


def install_command(extra: str) -> str:
    return f'pip install ".[{extra}]" in the clone of onnx-parity'


def imported(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(f"{error.name} is not installed. Run: {install_command(extra)}") from error


def ensemble_of(model: Any) -> "Ensemble":
    if _module_of(type(model)) is None:
        found: Ensemble = model.ensemble
        return found
    return library_of(model)[0].ensemble(model)
