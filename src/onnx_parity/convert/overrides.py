"""Tells whether a model computes what its library's class does, or has methods of its own."""

import inspect
from collections.abc import Mapping
from typing import Any

from onnx_parity.convert.stock import has_converter
from onnx_parity.frameworks.boosting.libraries import LIBRARIES, Boosted, library_of
from onnx_parity.frameworks.code.contents import ANSWERING
from onnx_parity.frameworks.code.ownership import is_users
from onnx_parity.frameworks.sklearn.other_libraries import package_of

_LIBRARIES = ("sklearn", *LIBRARIES)
# Its pipeline only adds samplers, which take no part in answering.
_KNOWN_CLASSES = {("imblearn.pipeline", "Pipeline")}
# These have no part in an answer. Nor has a method with `fit` in its name.
_HARMLESS = {
    "__getstate__", "__init__", "__reduce__", "__repr__", "__setstate__", "__sklearn_clone__",
    "__sklearn_is_fitted__", "__sklearn_tags__", "__str__", "_get_param_names", "_get_support_mask",
    "_more_tags", "_run_search", "get_feature_names_out", "get_metadata_routing", "get_params",
    "get_xgb_params", "score", "set_params",
}  # fmt: skip


def own_object(estimator: Any) -> Any:
    """Return a booster without our wrapper, and any other estimator as it is."""
    return library_of(estimator)[1] if isinstance(estimator, Boosted) else estimator


def is_category_encoder(step: Any) -> bool:
    """Tell whether it is an encoder of category_encoders that takes a cell for one category."""
    name = type(step).__name__
    is_encoder = name.endswith("Encoder") and name != "MultiHotEncoder"
    return package_of(step) == "category_encoders" and is_encoder


def is_own_code(estimator: Any) -> bool:
    """Tell whether users' code takes part in its answers, and has no registered converter."""
    model = own_object(estimator)
    methods = (inspect.getattr_static(model, name, None) for name in ANSWERING)
    functions = (inspect.unwrap(getattr(own, "fn", own)) for own in methods if own is not None)
    if not (overridden_methods(model) or any(map(is_users, functions))):
        return False
    return not (is_users(model) and has_converter(type(model)))


def overridden_methods(estimator: Any) -> list[str]:
    """Return the methods of the library's class that a subclass, or the object itself, replaces."""
    model, found = own_object(estimator), []
    known = [cls for cls in type(model).__mro__ if _is_known(cls)]
    own: list[Mapping[str, Any]] = [
        vars(cls) for cls in type(model).__mro__ if cls not in (*known, object)
    ]
    # An object may hold a function as a setting, under a name that its class does not have.
    own.append(
        {name: value for name, value in getattr(model, "__dict__", {}).items() if callable(value)}
    )
    for name, value in (item for members in own for item in members.items()):
        if name in _HARMLESS or "fit" in name.split("_") or not _is_code(value):
            continue
        if name in ("__getattr__", "__getattribute__") or any(name in vars(cls) for cls in known):
            found.append(name)
    return found


def _is_known(cls: type) -> bool:
    is_library = cls.__module__.partition(".")[0] in _LIBRARIES
    return is_library or (cls.__module__, cls.__name__) in _KNOWN_CLASSES


def _is_code(value: Any) -> bool:
    """scikit-learn gives each subclass descriptors of its own, such as `set_score_request`."""
    is_generated = type(value).__name__ == "RequestMethod" or inspect.isgetsetdescriptor(value)
    return not is_generated and (callable(value) or hasattr(value, "__get__"))
