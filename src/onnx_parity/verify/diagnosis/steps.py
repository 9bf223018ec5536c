"""Finds the first step of a source model that diverges when it is given the right input.

The evidence comes from the file under test, and not from a new export, which need not share its
fault: each step's output is looked for among the file's inner values.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from onnx_parity.core.comparator.leaves import Leaves, as_array, kind_of
from onnx_parity.core.comparator.tolerance import ScaledTolerance
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.frameworks.base import Framework, Step
from onnx_parity.frameworks.boosting.libraries import class_name
from onnx_parity.frameworks.code.served import Served
from onnx_parity.verify.diagnosis.tracing import equals_of

Test = Callable[[Framework, Any], bool]  # a predicate on a model's step and its input rows


def own_name(source: Framework) -> str:
    return source.name if isinstance(source.model, Served) else class_name(source.model).lower()


def first_failing(source: Framework, rows: Any, fails: Test) -> str:
    """Return the path of the innermost first step for which `fails` holds, or "" if none."""
    path: list[str] = []
    while step := next((s for s in source.steps(rows) if fails(s.source, s.rows)), None):
        source, rows = step.source, step.rows
        path.append(step.name)
    return "__".join(path)


class StepSearch:
    def __init__(self, traced: Leaves, tolerance: ScaledTolerance) -> None:
        self._traced, self._tolerance = traced, tolerance

    def find(self, source: Framework, rows: Any, gives_outputs: Test) -> str:
        """Return the faulty step's path. `gives_outputs` tests a last step against the file."""
        return "__".join(self._inside(source, rows, gives_outputs)) or own_name(source)

    def _inside(self, source: Framework, rows: Any, agrees: Test | None) -> list[str]:
        """Return the path below a part that is known to hold the fault."""
        steps = list(source.steps(rows))
        if source.is_chain and steps:
            step = steps[self._in_chain(steps, agrees or self._is_in_file)]
            return [
                step.name,
                *self._inside(step.source, step.rows, agrees if step is steps[-1] else None),
            ]
        for branch in steps:
            if not self._is_in_file(branch.source, branch.rows):
                return [branch.name, *self._inside(branch.source, branch.rows, None)]
        return []

    def _in_chain(self, steps: Sequence[Step], last_agrees: Test) -> int:
        # If the file has a later step's output, an earlier one that it lacks was merely fused.
        position = max((n for n in range(1, len(steps)) if self._holds(steps[n].rows)), default=0)
        step = steps[position]
        agrees = last_agrees if step is steps[-1] else self._is_in_file
        # If the step matches the file on another traced value, the step before it is at fault.
        for other in self._others_like(step.rows) if position else ():
            with contextlib.suppress(RowsRefusedError), asking_a_model():
                if agrees(step.source, other):
                    return position - 1
        return position

    def _holds(self, value: Any) -> bool:
        return any(True for _ in equals_of(as_array(value), self._traced, self._tolerance))

    def _is_in_file(self, step: Framework, rows: Any) -> bool:
        return self._holds(step.call("transform", rows.copy()))

    def _others_like(self, given: Any) -> Iterator[Any]:
        right = as_array(given)
        for other in self._traced.values() if kind_of(right) == "float" else ():
            if other.shape == right.shape and kind_of(other) == "float":
                is_frame = isinstance(given, pd.DataFrame)
                yield pd.DataFrame(other, columns=given.columns) if is_frame else other
