"""Fills the table of docs/supported.md from the table of converters. `make docs` runs it.

tests/convert/test_supported_table.py converts one model of each class, to test the table.
"""

import importlib
import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

import sklearn.experimental.enable_halving_search_cv
import sklearn.experimental.enable_iterative_imputer
from marked_tables import filled, table
from sklearn.utils import all_estimators

from onnx_parity.convert.steps import ensembles, kernels, linear
from onnx_parity.convert.stock import has_converter
from onnx_parity.convert.table import converter_of

PAGE = Path(__file__).parents[1] / "docs" / "supported.md"
# These converters take only special rows or settings, and leave the usual model to skl2onnx.
_SPECIAL_CASES_ONLY = {
    ensembles.ada_boost,
    kernels.kernel_pca,
    linear.principal_components,
}
# The tracer is given the classes of other libraries, and refuses the code of these.
_NOT_TRACED = {
    "ExpandingWindowFeatures",
    "LagFeatures",
    "MultiHotEncoder",
    "RandomSampleImputer",
    "StringSimilarityEncoder",
    "WindowFeatures",
}
# These are refused unless the condition holds.
CONDITIONS = {
    "DropMissingData": "if it drops none of your rows",
    "LocalOutlierFactor": "with `novelty=True`",
    "OutlierTrimmer": "if it drops none of your rows",
    "TextFeatures": "without `unique_word_count` and `lexical_diversity`",
}
_BOOSTERS = {"XGBoost": "xgboost", "LightGBM": "lightgbm", "CatBoost": "catboost"}


class Group(StrEnum):
    OWN = "Converted by onnx-parity"
    SKL2ONNX = "Converted by skl2onnx"
    REFUSED = "Refused"


def group_of(cls: type) -> Group:
    """Return what `export` does with a usual model of this class, on float64 rows."""
    if cls.__name__ in _NOT_TRACED:
        return Group.REFUSED
    converter = converter_of(object.__new__(cls))  # it looks at the class, and at no fitted value
    if converter is not None and converter not in _SPECIAL_CASES_ONLY:
        return Group.OWN
    return Group.SKL2ONNX if has_converter(cls) else Group.REFUSED


def _exported(module_name: str, method: str) -> Iterator[type]:
    """Yield the classes in a module's `__all__` that have this method."""
    module = importlib.import_module(module_name)
    for name in getattr(module, "__all__", ()):
        value = getattr(module, name, None)
        if inspect.isclass(value) and hasattr(value, method):
            yield value


def classes() -> dict[str, list[type]]:
    """Return the public classes of models and steps, by the heading of their row."""
    by_module = defaultdict[str, list[type]](list)
    for _, cls in all_estimators():
        by_module[f"`sklearn.{cls.__module__.split('.')[1]}`"].append(cls)
    found = dict(sorted(by_module.items()))
    for library, module in _BOOSTERS.items():
        # The test cannot fit the models for Dask, so the table says nothing of them.
        found[library] = [c for c in _exported(module, "predict") if "Dask" not in c.__name__]
    folders = importlib.import_module("feature_engine").__path__
    packages = (own.name for own in pkgutil.walk_packages(folders, "feature_engine.") if own.ispkg)
    found["feature-engine"] = [cls for own in packages for cls in _exported(own, "transform")]
    found["category_encoders"] = list(_exported("category_encoders", "transform"))
    return found


def _cell(members: list[type], group: Group) -> str:
    names = sorted((cls.__name__ for cls in members if group_of(cls) is group), key=str.lower)
    return ", ".join(
        f"`{name}` ({CONDITIONS[name]})" if name in CONDITIONS else f"`{name}`" for name in names
    )


def page() -> str:
    rows = [
        [heading, *(_cell(members, group) for group in Group)]
        for heading, members in classes().items()
    ]
    release = ".".join(sklearn.__version__.split(".")[:2])
    return filled(PAGE, {"classes": table([f"scikit-learn {release}, or library", *Group], rows)})


if __name__ == "__main__":
    PAGE.write_text(page())
