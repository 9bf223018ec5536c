"""Steps that only route columns and hold other steps.

skl2onnx merges a step's columns into one tensor, which cannot hold both text and numbers.
"""

import functools
from typing import Any

import numpy as np
from sklearn.feature_selection import RFE
from sklearn.preprocessing import FunctionTransformer

from onnx_parity.convert.crossings import with_exact_crossings
from onnx_parity.convert.dispatch import answer, ask, named, per_method, transformed
from onnx_parity.convert.frame import Answer, Answers, Frame
from onnx_parity.convert.inverses import inverse_of
from onnx_parity.convert.sharing import latest, linked
from onnx_parity.convert.tracing.records import steps_to_numbers
from onnx_parity.frameworks.sklearn.parts import Child, children, selected
from onnx_parity.graph.values import DOUBLE


def pipeline(pipeline: Any, x: Frame) -> Answers:
    steps = [(step.name, step.estimator) for step in children(pipeline)]
    if (end := steps_to_numbers(pipeline)) > 1:
        # A frame cannot hold dictionaries, so the steps that hand them on are traced as one.
        later = {name for name, _ in pipeline.steps[end:]}
        together = pipeline.steps[end - 2][0], FunctionTransformer(pipeline[:end].transform)
        steps = [together, *(step for step in steps if step[0] in later)]
    return functools.partial(_in_turn, steps, x)


def _in_turn(steps: list[tuple[str, Any]], x: Frame, method: str) -> Answer:
    *front, (last_name, last) = steps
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


def _columns_of(union: Any, branch: Child, x: Frame) -> Frame:
    """A DataFrame is read by the names from training, whatever other columns and order it has."""
    columns, indices = branch.columns, branch.indices
    if hasattr(union, "feature_names_in_") and hasattr(x.sample, "columns"):
        names = union.feature_names_in_[indices].tolist()
        if set(names) <= set(x.sample.columns) and x.sample.columns.is_unique:
            columns = names[0] if np.isscalar(columns) else names
            indices = x.sample.columns.get_indexer(names)
    own = Frame(x.selected(indices), selected(x.sample, columns), x.conversion)
    return linked(own, x, x.sample)


@per_method
def branches(union: Any, x: Frame, method: str) -> Answer:
    results = []
    for branch in children(union):
        # Each process of a parallel union gets a copy of the rows.
        own = latest(x) if union.n_jobs in (None, 1) else Frame(x.blocks, x.sample, x.conversion)
        if branch.columns is not None:
            own = _columns_of(union, branch, own)
        with named(branch.name):
            if hasattr(branch.estimator, "transform"):
                own = transformed(branch.estimator, own)
            weight = (union.transformer_weights or {}).get(branch.name)
            results.append(own if weight is None else Frame.of(own.numbers() * weight, x))
    return [block for own in results for block in latest(own).blocks]


@per_method
def feature_selector(selector: Any, x: Frame, method: str) -> Answer:
    if method != "transform" and isinstance(selector, RFE):
        return answer(selector.estimator_, transformed(selector, x), method)
    return x.selected(np.flatnonzero(selector.get_support()))


@per_method
def parameter_search(search: Any, x: Frame, method: str) -> Answer:
    return answer(search.best_estimator_, x, method)


@per_method
def frozen_estimator(frozen: Any, x: Frame, method: str) -> Answer:
    return answer(frozen.estimator, x, method)


@per_method
def transformed_target(regressor: Any, x: Frame, method: str) -> Answer:
    with named("regressor"):
        inner = ask(regressor.regressor_, x, "predict")
    with named("transformer"):
        return inverse_of(regressor.transformer_, inner.cast(DOUBLE), x.conversion)
