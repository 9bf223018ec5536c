"""Finds the library of a boosted model, wherever in a pipeline that stands."""

from abc import ABC
from typing import Any

from onnx_parity.frameworks.boosting.catboost import CatBoost
from onnx_parity.frameworks.boosting.ensemble import Ensemble
from onnx_parity.frameworks.boosting.library import Library
from onnx_parity.frameworks.boosting.lightgbm import LightGBM
from onnx_parity.frameworks.boosting.xgboost import XGBoost

LIBRARIES: dict[str, Library] = {own.name: own() for own in (XGBoost, LightGBM, CatBoost)}


def _module_of(cls: type) -> str | None:
    modules = (base.__module__.partition(".")[0] for base in cls.__mro__)
    return next((module for module in modules if module in LIBRARIES), None)


class Boosted(ABC):  # noqa: B024
    """`isinstance` with this is true of the three libraries' models, and imports none of them."""

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return True if cls is Boosted and _module_of(other) else NotImplemented


def library_of(model: Any) -> tuple[Library, Any]:
    """Return the `Library` of a `Boosted` model, and the library's own object."""
    while (module := _module_of(type(model))) is None:
        model = model.inner
    return LIBRARIES[module], model


def class_name(model: Any) -> str:
    """Name a model as its owner knows it, and not by our wrapper."""
    return type(library_of(model)[1] if isinstance(model, Boosted) else model).__name__


def ensemble_of(model: Any) -> Ensemble:
    if _module_of(type(model)) is None:
        found: Ensemble = model.ensemble
        return found
    return library_of(model)[0].ensemble(model)
