"""Finds the first scikit-learn step that diverges when it is given the right input.

The evidence comes from the file under test, and not from a new export, which need not share its
fault: each step's output is looked for among the file's inner values.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from onnx_parity.comparison.leaves import Leaves, as_array, kind_of
from onnx_parity.comparison.tolerance import Yardstick
from onnx_parity.diagnosis.tracing import equals_of

Explains = Callable[[Any, Any], bool]  # does this part, given these rows, give what the file gives?


def own_name(estimator: Any) -> str:
    return type(estimator).__name__.lower()


def children(estimator: Any, rows: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name, the estimator and the right input of each step or branch, in order."""
    if isinstance(estimator, Pipeline):
        steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
        for position, (name, step) in enumerate(steps, start=1):
            yield name, step, rows
            rows = step.transform(rows.copy()) if position < len(steps) else rows
    elif isinstance(estimator, ColumnTransformer):
        for name, branch, columns in estimator.transformers_:
            if hasattr(branch, "fit") and np.size(columns):
                yield name, branch, _safe_indexing(rows, columns, axis=1)
    elif isinstance(estimator, FeatureUnion):
        yield from ((n, b, rows) for n, b in estimator.transformer_list if hasattr(b, "fit"))


def first_failing(estimator: Any, rows: Any, fails: Explains) -> str:
    """Return the path of the innermost first part for which `fails` holds."""
    path: list[str] = []
    while found := next((c for c in children(_inner(estimator), rows) if fails(*c[1:])), None):
        name, estimator, rows = found
        path.append(name)
    return "__".join(path) or own_name(estimator)


def _inner(estimator: Any) -> Any:
    return getattr(estimator, "best_estimator_", estimator)


class StepSearch:
    def __init__(self, traced: Leaves, yardstick: Yardstick) -> None:
        self._traced, self._yardstick = traced, yardstick

    def find(self, estimator: Any, rows: Any, explains_outputs: Explains) -> str:
        return "__".join(self._inside(estimator, rows, explains_outputs)) or own_name(estimator)

    def _inside(self, estimator: Any, rows: Any, explains: Explains | None) -> list[str]:
        """Return the path below an estimator that is known to be where the fault is."""
        parts = list(children(_inner(estimator), rows))
        if isinstance(_inner(estimator), Pipeline) and parts:
            position = self._in_chain(parts, explains or self._is_in_file)
            name, step, given = parts[position]
            return [
                name,
                *self._inside(step, given, explains if position == len(parts) - 1 else None),
            ]
        for name, branch, given in parts:
            if not self._is_in_file(branch, given):
                return [name, *self._inside(branch, given, None)]
        return []

    def _in_chain(self, parts: Sequence[tuple[str, Any, Any]], explains_end: Explains) -> int:
        # A step whose output the file does not hold was only fused, if it holds a later one's.
        right = [n for n in range(1, len(parts)) if self._holds(parts[n][2])]
        position = max(right, default=0)
        _, step, given = parts[position]
        explains = explains_end if position == len(parts) - 1 else self._is_in_file
        # If the step does with some other value what the file does, it got the wrong input.
        if position and any(_quietly(explains, step, other) for other in self._others_like(given)):
            return position - 1
        return position

    def _holds(self, value: Any) -> bool:
        return any(True for _ in equals_of(as_array(value), self._traced, self._yardstick))

    def _is_in_file(self, step: Any, rows: Any) -> bool:
        return self._holds(step.transform(rows.copy()))

    def _others_like(self, given: Any) -> Iterator[Any]:
        right = as_array(given)
        for other in self._traced.values() if kind_of(right) == "float" else ():
            if other.shape == right.shape and kind_of(other) == "float":
                is_frame = isinstance(given, pd.DataFrame)
                yield pd.DataFrame(other, columns=given.columns) if is_frame else other


def _quietly(explains: Explains, step: Any, rows: Any) -> bool:
    with contextlib.suppress(Exception):
        return explains(step, rows)
    return False
