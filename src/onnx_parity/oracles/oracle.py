"""Asks the estimator, and lays its answers out as the export's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from sklearn.base import is_classifier, is_clusterer

from onnx_parity.comparison.leaves import Array, Leaves, as_array, kind_of
from onnx_parity.oracles import methods
from onnx_parity.oracles.binding import Role
from onnx_parity.oracles.parts import last_part
from onnx_parity.oracles.table import Columns, Table, take

Answers = dict[str, Any]  # by method


@dataclass(frozen=True)
class Oracle:
    estimator: Any
    table: Table
    roles: Mapping[str, Role]
    types: Mapping[str, onnx.TypeProto]

    def ask(self, columns: Columns) -> Answers:
        # Rows are built anew for each method, since `copy=False` lets one overwrite them.
        with np.errstate(all="ignore"):
            return {
                method: methods.call(method, self.estimator, self.table.build(columns))
                for method in dict.fromkeys(role.method for role in self.roles.values())
            }

    def accepted_rows(self, columns: Columns) -> list[int]:
        """Return the rows that the estimator answers, by halving each group that it refuses."""

        def search(rows: list[int]) -> list[int]:
            try:
                self.ask(take(columns, rows))
            except Exception:
                half = len(rows) // 2
                return search(rows[:half]) + search(rows[half:]) if half else []
            return rows

        return search(list(range(len(columns[0]))))

    def margins(self, columns: Columns) -> Array | None:
        """Return what decides a classifier's labels, if that is not its probabilities."""
        if not any(role.method == "predict_proba" for role in self.roles.values()):
            return None
        try:
            return as_array(self.estimator.decision_function(self.table.build(columns)))
        except Exception:
            return None

    @property
    def classes(self) -> list[Any] | None:
        """The label of each column of scores, where there is one label per row."""
        last = last_part(self.estimator).estimator
        classes = getattr(last, "classes_", None)
        if isinstance(classes, np.ndarray) and classes.ndim == 1:
            return list(as_array(classes).tolist())
        groups = getattr(last, "n_clusters" if is_clusterer(last) else "n_components", None)
        return list(range(groups)) if isinstance(groups, int) else None

    def laid_out(self, answers: Answers, actual: Leaves) -> dict[str, Any]:
        """Apply the converter's conventions. Any other difference of shape stays, and fails."""
        return {
            name: self._output(role, answers[role.method], self.types[name], actual.get(name))
            for name, role in self.roles.items()
        }

    def _output(self, role: Role, answer: Any, declared: onnx.TypeProto, got: Array | None) -> Any:
        is_zipmap = declared.sequence_type.elem_type.HasField("map_type")
        if isinstance(answer, list):  # an array per target, of a multi-output classifier
            arrays = [as_array(item) for item in answer]
            if declared.HasField("sequence_type") or len({a.shape for a in arrays}) > 1:
                return arrays
            answer = np.stack(arrays)
        array = as_array(answer)
        # Not by the declared shape, which skl2onnx gets wrong in both directions.
        has_two_columns = got is not None and got.shape == (*array.shape, 2)
        if (
            role.method == "decision_function"
            and array.ndim == 1
            and is_classifier(self.estimator)
            and (is_zipmap or has_two_columns or role.column is not None)
        ):
            pair = [array, -array] if role.opposed else [role.total - array, array]
            array = np.stack(pair, axis=1)
        classes = list(range(len(self.classes or []))) if role.indexed else self.classes or []
        if role.method == "predict" and is_classifier(self.estimator):
            if role.indexed:
                array = np.searchsorted(as_array(self.classes), array)
            array = _as_type(array, declared)  # labels such as 1.0 are exported as integers
        if is_zipmap and array.shape[1:] == (len(classes),):
            return [dict(zip(classes, row, strict=True)) for row in array.tolist()]
        if role.column is not None:
            array = array[:, role.column]
        if got is not None and {array.shape, got.shape} == {(array.size,), (array.size, 1)}:
            return array.reshape(got.shape)
        return array

    def as_declared(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """Give outputs the model's element types, as other ONNX tools expect of test data."""
        return {name: _as_type(value, self.types[name]) for name, value in outputs.items()}


def _as_type(value: Any, declared: onnx.TypeProto) -> Any:
    if isinstance(value, list):
        return [_as_type(item, declared.sequence_type.elem_type) for item in value]
    if isinstance(value, dict) or kind_of(value) == "string" or not declared.tensor_type.elem_type:
        return value
    with np.errstate(all="ignore"):
        cast = value.astype(onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type))
    only_rounds = kind_of(value) == kind_of(cast) == "float"
    return cast if only_rounds or (kind_of(cast) != "string" and (cast == value).all()) else value
