"""Steps that only route columns and hold other steps.

skl2onnx merges a step's columns into one tensor, which cannot hold both text and numbers.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import RFE, SelectorMixin
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline

from onnx_parity.core.building.values import Value
from onnx_parity.frameworks.sklearn.parts import selected
from onnx_parity.frameworks.sklearn.repairs.crossings import with_exact_crossings
from onnx_parity.frameworks.sklearn.repairs.frame import Frame
from onnx_parity.frameworks.sklearn.repairs.registry import Answer, where_present, wrapper
from onnx_parity.frameworks.sklearn.repairs.steps import answer, named, transformed


def _has_unusual_step(pipeline: Any, x: Frame) -> bool:
    steps = [step for _, step in pipeline.steps[:-1]]
    return any(not hasattr(step, "transform") or hasattr(step, "predict") for step in steps)


def _ends_in_margins(pipeline: Any, x: Frame) -> bool:
    return hasattr(pipeline, "classes_") and not hasattr(pipeline, "predict_proba")


@wrapper(None, Pipeline)
@wrapper("pipeline-steps", Pipeline, when=_has_unusual_step)
@wrapper("pipeline-without-probabilities", Pipeline, when=_ends_in_margins)
def _pipeline(pipeline: Any, x: Frame, method: str) -> Answer:
    *front, (last_name, last) = pipeline.steps
    given, done = x, list[Any]()
    for name, step in front:
        if hasattr(step, "transform"):
            with named(name):
                x = transformed(step, with_exact_crossings(done, given, x, step))
            done.append(step)
    x = with_exact_crossings(done, given, x, last)
    with named(last_name):
        if method != "transform":
            return answer(last, x, method)
        return list((transformed(last, x) if hasattr(last, "transform") else x).blocks)


def _branch(union: Any, name: str, transformer: Any, x: Frame) -> list[Value]:
    with named(name):
        result = transformed(transformer, x) if hasattr(transformer, "transform") else x
        weight = (union.transformer_weights or {}).get(name)
        return list(result.blocks) if weight is None else [result.numbers() * weight]


@wrapper(None, ColumnTransformer)
@wrapper("mixed-columns", ColumnTransformer, when=lambda _, x: x.has_text)
@wrapper(
    "set-output",
    ColumnTransformer,
    when=lambda e, x: isinstance(e.transform(x.sample), pd.DataFrame),
)
def _column_transformer(union: Any, x: Frame, method: str) -> Answer:
    blocks = []
    for name, transformer, columns in union.transformers_:
        if transformer != "drop" and len(indices := union._transformer_to_input_indices[name]):
            sample = selected(x.sample, columns)
            own = Frame(x.selected(indices), sample, x.conversion)
            blocks += _branch(union, name, transformer, own)
    return blocks


@wrapper(None, FeatureUnion)
def _feature_union(union: Any, x: Frame, method: str) -> Answer:
    kept = [(name, branch) for name, branch in union.transformer_list if branch != "drop"]
    return [block for name, branch in kept for block in _branch(union, name, branch, x)]


@wrapper(None, SelectorMixin)
def _selector(selector: Any, x: Frame, method: str) -> Answer:
    if method != "transform" and isinstance(selector, RFE):
        return answer(selector.estimator_, transformed(selector, x), method)
    return x.selected(np.flatnonzero(selector.get_support()))


@wrapper(None, BaseSearchCV)
def _search(search: Any, x: Frame, method: str) -> Answer:
    return answer(search.best_estimator_, x, method)


@wrapper(None, *where_present("sklearn.frozen", "FrozenEstimator"))
def _frozen(frozen: Any, x: Frame, method: str) -> Answer:
    return answer(frozen.estimator, x, method)
