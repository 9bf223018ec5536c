"""Every private name that we import from scikit-learn and skl2onnx. A release may move any.

A name is imported when it is first used, since skl2onnx takes seconds, and few models need it.
"""

import functools
import importlib
import pkgutil
from typing import Any
from unittest import mock

from sklearn import linear_model

from onnx_parity.core.errors import UsageError, describe

PLACES = {
    "BOUNDS_THRESHOLD": "sklearn.preprocessing._data:BOUNDS_THRESHOLD",
    "BaseNB": "sklearn.naive_bayes:_BaseNB",
    "BaseSGDClassifier": "sklearn.linear_model._stochastic_gradient:BaseSGDClassifier",
    "COEFS": "sklearn.gaussian_process._gpc:COEFS",
    "ForestClassifier": "sklearn.ensemble._forest:ForestClassifier",
    "IdentityLink": "sklearn._loss.link:IdentityLink",
    "LAMBDAS": "sklearn.gaussian_process._gpc:LAMBDAS",
    "LogLink": "sklearn._loss.link:LogLink",
    "LogitLink": "sklearn._loss.link:LogitLink",
    "StrOptions": "sklearn.utils._param_validation:StrOptions",
    "average_path_length": "sklearn.ensemble._iforest:_average_path_length",
    "safe_indexing": "sklearn.utils:_safe_indexing",
    "Variable": "skl2onnx.common._topology:Variable",
    "convert_kernel": "skl2onnx.operator_converters._gp_kernels:convert_kernel",
    "get_converter": "skl2onnx.common._registration:get_converter",
    "guess_tensor_type": "skl2onnx.common.data_types:_guess_numpy_type",
    "operator_names": "skl2onnx._supported_operators:sklearn_operator_name_map",
    "unique_index": "skl2onnx.common.utils:_unique_index",
}
# skl2onnx 1.20 imports these, and scikit-learn 1.10 no longer has them.
_REMOVED = ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor")


def __getattr__(name: str) -> Any:
    if name not in PLACES:
        raise AttributeError(name)
    if PLACES[name].startswith("skl2onnx"):
        import_skl2onnx()
    try:
        found = globals()[name] = pkgutil.resolve_name(PLACES[name])
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"The installed release no longer has {PLACES[name]}. Use a newer onnx-parity, "
            "or an older release of that package."
        ) from error
    return found


@functools.cache
def import_skl2onnx() -> Any:
    """Return the module. Once this has run, a plain `import skl2onnx` works too."""
    absent = {name: type(name, (), {}) for name in _REMOVED if not hasattr(linear_model, name)}
    try:
        with mock.patch.dict(vars(linear_model), absent):
            return importlib.import_module("skl2onnx")
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"This needs skl2onnx, which does not import: {describe(error, 200)}. "
            "Install a release of it that fits your scikit-learn."
        ) from error
