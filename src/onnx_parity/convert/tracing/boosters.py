"""The boosters' own ways to predict: their matrices, their rounds and their raw scores."""

import functools
from typing import Any

from onnx_parity.convert.tracing import models
from onnx_parity.convert.tracing.objects.base import StandIn
from onnx_parity.convert.tracing.trace import current
from onnx_parity.frameworks.boosting.libraries import class_name, library_of
from onnx_parity.frameworks.sources import source_of

_METHODS = ("decision_function", "inplace_predict", "predict", "predict_proba")
_HARMLESS = ("num_threads", "thread_count", "verbose")
_KINDS = {"Probability": "predict_proba", "RawFormulaVal": "decision_function"}  # CatBoost's


class Matrix(StandIn):
    """XGBoost's `DMatrix` or CatBoost's `Pool`."""

    owner = "DMatrix"

    def __init__(self, make: Any, data: Any, **options: Any) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        if options.keys() - {"cat_features", "enable_categorical", "feature_names"}:
            current().refuse_use("with these options", "Give it only the rows and their types.")
        self.data, self.make = data, functools.partial(make, **options)


def predicted(booster: Any, method: str, X: Any, **options: Any) -> Any:
    trace, call = current(), functools.partial(getattr(booster, method), **options)
    if (count := options.get("num_iteration")) is not None and count <= 0:  # that asks for all
        native = getattr(booster, "booster_", booster)
        options["num_iteration"] = native.current_iteration() if native.best_iteration > 0 else 0
    settings = {
        name: value
        for name, value in options.items()
        if value is not None and (value or name == "missing") and name not in _HARMLESS
    }
    kind = settings.pop("prediction_type") if settings.get("prediction_type") in _KINDS else ""
    is_raw = settings.pop("output_margin", False) | settings.pop("raw_score", False)
    rounds = settings.pop("iteration_range", (0, settings.pop("num_iteration", 0)))
    if settings or method not in _METHODS or (is_raw and method != "predict"):
        trace.refuse_use("of a booster, or with these options", "Call it with the rows alone.")
    state = [getattr(booster, name, None) for name in ("best_iteration", "missing")]
    if (key := (id(booster), *rounds, repr(state))) not in trace.memory:
        trace.memory[key] = booster, source_of(_with_rounds(booster, *rounds)).model
    make: Any
    make, data = (X.make, X.data) if isinstance(X, Matrix) else (lambda rows: rows, X)
    names = getattr(make, "keywords", {}).get("feature_names")
    if names is not None and list(names) != getattr(booster, "feature_names_", list(names)):
        trace.refuse_use("on a Pool whose names are not the model's", "Give them in its order.")
    answer = "decision_function" if is_raw else _KINDS.get(kind) or _answer_for(booster, method)
    return models.called(trace.memory[key][1], answer, lambda rows: call(make(rows)), data)


def _with_rounds(booster: Any, start: int, end: int) -> Any:
    """Return a model that uses those rounds by default. An end of 0 asks for the default."""
    is_xgboost = library_of(booster)[0].name == "xgboost"
    best = getattr(booster, "best_iteration" if is_xgboost else "best_iteration_", None)
    if class_name(booster) == "Booster" and end > 0:
        if is_xgboost:
            return booster[start:end]
        return type(booster)(model_str=booster.model_to_string(num_iteration=end))
    if (start, end) not in ((0, 0), (0, 0 if best is None else best + is_xgboost)):
        current().refuse_use("with other rounds than the best", "Call the native booster.")
    return booster


def _answer_for(booster: Any, method: str) -> str:
    """Return the converter's method. A native booster's `predict` seldom gives labels."""
    if (kind := class_name(booster)) not in ("Booster", "CatBoost"):
        return method
    if kind == "CatBoost":
        return "decision_function"
    gives_labels = hasattr(booster, "save_config") and '"multi:softmax"' in booster.save_config()
    return "predict" if gives_labels else "regress"
