"""The outputs of a file and the answers of its model on a few rows, to compare in any pairing."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import Array, Leaves, flatten, kind_of, output_of
from onnx_parity.core.comparator.measures import scaled_error
from onnx_parity.core.comparator.tolerance import ScaledTolerance
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import guarded
from onnx_parity.frameworks.base import Framework, Role
from onnx_parity.frameworks.runner import SourceRunner
from onnx_parity.inputs.columns import take

# An output resembles an answer if less than a tenth of its values are off by over a hundredth.
_CLOSE, _FEW = 1e-2, 0.1


class OutputSample:
    def __init__(self, source: Framework, rows: Any, file: OnnxRunner) -> None:
        self.source, self._file = source, file
        self.names = [output.name for output in file.model.graph.output]
        self._runner = SourceRunner.of(source, rows, file.model, {})
        columns = self._runner.feeder.table.columns
        if (count := len(columns[0])) == len(source.classes or ()):
            # With one more row, the labels do not have the shape of `classes_`.
            columns, rows = take(columns, [*range(count), 0]), None
        self._batch = self._runner.batch("data", columns, given=rows)
        self.errors: dict[str, Exception] = {}  # by method
        self.answer = functools.cache(self._answer)
        self.share_off = functools.cache(self._share_off)

    @functools.cached_property
    def actual(self) -> Leaves:
        """The file's outputs. There are none if it does not run, which the checks then report."""
        try:
            with guarded("guess"):
                self._runner.like = self._file(self._batch.feeds)
        except Exception:  # engines raise types of their own
            return {}
        return self._runner.like

    def _answer(self, method: str) -> Any:
        """Return what a method gives, or None if the model lacks it or it raises."""
        try:
            return replace(self._runner, roles={"": Role(method)}).ask(self._batch.given)[method]
        except Exception as error:  # the model's own code can raise anything
            self.errors[method] = error
            return None

    def _leaves(self, name: str) -> Leaves:
        return {leaf: value for leaf, value in self.actual.items() if output_of(leaf) == name}

    def values(self, name: str) -> list[Array]:
        return [value for leaf, value in self._leaves(name).items() if not leaf.endswith("{keys}")]

    def holds_floats(self, name: str) -> bool:
        return all(kind_of(value) == "float" for value in self.values(name))

    def _share_off(self, name: str, role: Role) -> float | None:
        """Return the share of values that are far from the role's. None if the shapes differ."""
        actual, answer = self._leaves(name), self.answer(role.method)
        if answer is None:
            return None
        try:
            expected = flatten({name: self._runner.output(name, role, answer)})
        except (IndexError, TypeError, ValueError):  # the answer cannot be laid out that way
            return None
        diff = compare(expected, actual, ScaledTolerance())
        if diff.mismatches:
            return None
        off = [
            scaled_error(leaf) > _CLOSE if leaf.is_float else leaf.bad
            for leaf in diff.leaves.values()
        ]
        return max((float(np.mean(mask)) for mask in off if mask.size), default=0.0)

    def has_shape_of(self, name: str, role: Role) -> bool:
        return self.share_off(name, role) is not None

    def resembles(self, name: str, role: Role) -> bool:
        share = self.share_off(name, role)
        return share is not None and share < _FEW
