"""XGBoost, LightGBM and CatBoost: each model as its usual converter writes it, and repaired."""

import functools
import importlib
import importlib.util
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import onnx
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from onnx_parity.catalogue.case import Case, with_repairs
from onnx_parity.convert.stock import stock_file
from onnx_parity.frameworks.sources import source_of

# For each variant: its problem, and its settings.
Variants = dict[str, tuple[str, dict[str, Any]]]
_USUAL: Variants = {
    "binary": ("binary", {}),
    "multiclass": ("multiclass+indices", {}),
    "regression": ("regression", {}),
    "gaps": ("gaps-regression", {}),
    "one-hot": ("categories", {}),
}
LISTED_AS = {
    "xgboost": "XGBoost (XGBClassifier, XGBRegressor)",
    "lightgbm": "LightGBM (LGBMClassifier, LGBMRegressor)",
    "catboost": "CatBoost (CatBoostClassifier, CatBoostRegressor)",
}
_LIBRARIES: dict[str, tuple[str, dict[str, Any], Variants]] = {
    "xgboost": (
        "XGB",
        {"n_jobs": 1},
        {
            "softmax": ("multiclass+indices", {"objective": "multi:softmax"}),
            "logistic-regressor": ("binary+shares", {"objective": "reg:logistic"}),
            "poisson": ("regression", {"objective": "count:poisson"}),
            "gamma": ("regression", {"objective": "reg:gamma"}),
            "tweedie": ("regression", {"objective": "reg:tweedie"}),
            "quantile": ("regression", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
            "two-targets": ("multi-output", {}),
            "dart": ("regression", {"booster": "dart", "rate_drop": 0.5}),
            "forest": ("multiclass+indices", {"num_parallel_tree": 2}),
            "native-categories": ("frame+native", {"enable_categorical": True}),
        },
    ),
    "lightgbm": (
        "LGBM",
        {"n_jobs": 1, "verbose": -1, "min_child_samples": 5, "min_data_per_group": 5},
        {
            "text-labels": ("string-labels", {}),
            "one-vs-all": ("multiclass", {"objective": "multiclassova"}),
            "poisson": ("regression", {"objective": "poisson"}),
            "tweedie": ("regression", {"objective": "tweedie"}),
            "quantile": ("regression", {"objective": "quantile"}),
            "zero-as-missing": ("gaps-regression", {"zero_as_missing": True}),
            "dart": ("regression", {"boosting_type": "dart"}),
            "forest": ("binary", {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
            "native-categories": ("frame+native", {}),
        },
    ),
    "catboost": (
        "CatBoost",
        {"thread_count": 1, "verbose": 0, "allow_writing_files": False},
        {
            "text-labels": ("string-labels", {}),
            "one-vs-all": ("multiclass", {"loss_function": "MultiClassOneVsAll"}),
            "poisson": ("count-regression", {"loss_function": "Poisson", "learning_rate": 0.02}),
            "quantile": ("regression", {"loss_function": "Quantile"}),
            "two-targets": ("multi-output", {"loss_function": "MultiRMSE"}),
            "nan-is-largest": ("gaps", {"nan_mode": "Max"}),
            "depthwise": ("regression", {"grow_policy": "Depthwise"}),
        },
    ),
}


def _stock(case: Case, estimator: Any, rows: Any) -> onnx.ModelProto:
    return stock_file(source_of(estimator), rows, case.id)[0]


def _estimator(library: str, problem: str, settings: dict[str, Any]) -> Any:
    """The library is imported only by the worker that builds one of its cases."""
    prefix, usual, _ = _LIBRARIES[library]
    is_regressor = problem.endswith(("regression", "output", "shares"))
    cls = getattr(
        importlib.import_module(library), prefix + ("Regressor" if is_regressor else "Classifier")
    )
    model = cls(n_estimators=4, max_depth=3, random_state=0, **usual, **settings)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=library != "catboost")
    return make_pipeline(encoder, model) if problem == "categories" else model


def cases() -> Iterator[Case]:
    for library, (_, _, variants) in _LIBRARIES.items():
        needed = [library] if library == "catboost" else [library, "onnxmltools"]
        lacks = None if all(map(importlib.util.find_spec, needed)) else library
        for name, (problem, settings) in (_USUAL | variants).items():
            make = functools.partial(_estimator, library, problem, settings)
            case = Case(f"{library}/stock/{name}", library, make, problem, convert=_stock)
            case = replace(case, lacks_extra=lacks, listed_as=LISTED_AS[library])
            yield case
            yield replace(case, id=f"repaired/{library}/{name}", convert=with_repairs)
