"""The inputs, outputs and metadata of an exported file. docs/exported-files.md has the rules."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import RefusedError
from onnx_parity.core.releases import installed
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.metadata import PREFIX
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, TEXT, Accuracy, Value
from onnx_parity.inputs.columns import is_missing, is_time
from onnx_parity.inputs.records import Records, TermLists
from onnx_parity.inputs.serving import Input, feeds_of
from onnx_parity.inputs.table import Table

_RULES = (
    "Inputs take raw values: strings for text categories, never codes. "
    "A missing number is NaN. Missing text is the empty string."
)
_TIME_RULE = " A date or a span of time is int64 nanoseconds, and NaT is the smallest int64."
_LARGEST_EXACT_INTEGER = 2**53
_EXAMPLES = 1000


@dataclass(frozen=True)
class Output:
    name: str
    value: Value
    declared: onnx.TypeProto


def tensor_output(name: str, value: Value, shape: Sequence[int | str] | None = None) -> Output:
    """A float64 that went through float32 is given as float32, so that its type tells the truth."""
    value = value.cast(FLOAT) if value.accuracy == Accuracy.FLOAT32 else value
    return Output(name, value, _tensor_type(value.dtype, shape or ["N", value.width]))


def labels_of(indices: Value, classes: Any) -> Value:
    labels = as_array(np.asarray(np.asarray(classes).tolist()))
    dtype = {"b": BOOL, "i": INT, "u": INT, "f": DOUBLE}.get(labels.dtype.kind, TEXT)
    if dtype == INT and np.array_equal(labels, np.arange(len(labels))):
        return indices
    return indices.look_up(labels.astype(dtype))


def _tensor_type(dtype: np.dtype[Any], shape: Sequence[int | str]) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)


class ExportFile:
    def __init__(
        self, table: Table, texts: Collection[int], large: Collection[int], *, selects_by_name: bool
    ) -> None:
        """The model knows text in the columns `texts`, and integers beyond 2^53 in `large`.

        That counts, whatever the rows have there.
        """
        self._table = table
        self._types = [
            TEXT if index in texts else _input_type(column, dtype, index in large)
            for index, (column, dtype) in enumerate(zip(table.columns, table.types, strict=True))
        ]
        names = [str(name) for name in table.names or ()]
        is_mixed = len({dtype == TEXT for dtype in self._types}) > 1 or (
            INT in self._types and len(set(self._types)) > 1
        )
        self._is_by_column = is_mixed or (selects_by_name and bool(names))
        if self._is_by_column:
            names = names or [f"column{index}" for index in range(len(self._types))]
            if "" in names or len(set(names)) < len(names):
                raise RefusedError(
                    "Each column becomes an input of its name, but a name is empty or used twice.",
                    "Rename the columns, and fit again.",
                )
            shapes = [(name, dtype, [1]) for name, dtype in zip(names, self._types, strict=True)]
        else:
            shapes = [("X", np.result_type(*self._types), list(table.row_shape))]
        self.graph = Graph([name for name, _, _ in shapes])
        is_ragged = isinstance(table.rows, TermLists)
        self._inputs = [
            helper.make_value_info(n, _tensor_type(t, ["N", *(["T"] if is_ragged else s)]))
            for n, t, s in shapes
        ]
        self.blocks = [
            Value(self.graph, name, dtype, shape[0])
            if shape
            else Value(self.graph, name, dtype, 1).reshaped(-1, 1)
            for name, dtype, shape in shapes
        ]
        every = list(range(len(self._types)))
        places = [[n] for n in every] if self._is_by_column else [every]
        self._feeding = [
            Input(name, own, dtype, tuple(shape))
            for (name, dtype, shape), own in zip(shapes, places, strict=True)
        ]
        self.graph.examples = self._examples

    def _examples(self) -> dict[str, Array]:
        """Return some of the user's rows, as the file is fed them."""
        return feeds_of(self._feeding, [column[:_EXAMPLES] for column in self._table.columns])

    def as_model(
        self,
        name: str,
        outputs: Sequence[Output],
        packages: Sequence[str],
        facts: Mapping[str, Any],
    ) -> onnx.ModelProto:
        """`facts` and the versions of `packages` go into the metadata."""
        values = [output.value.name for output in outputs]
        used = self.graph.without_counted(values, [value.name for value in self._inputs])
        # Inputs without the columns' names are told apart by their order, so none may be left out.
        inputs = [v for v in self._inputs if v.name in used or self._table.names is None]
        taken, declared = {value.name for value in inputs}, []
        wanted = {output.name for output in outputs}
        for output in outputs:
            own = output.name
            while own in taken or (own != output.name and own in wanted):
                own += "_out"
            declared.append((output.value.name, helper.make_value_info(own, output.declared)))
        model = self.graph.as_model(name, inputs, declared)
        model.producer_name, model.producer_version = "onnx-parity", version("onnx-parity")
        rules = _RULES + _TIME_RULE * any(map(is_time, self._table.columns))
        properties = {"format": 1, "rules": rules, **facts}
        properties["versions"] = installed(packages)
        if isinstance(self._table.rows, Records):
            properties["rows"] = "dictionaries"
        if self._table.names and not self._is_by_column:
            properties["columns"] = [str(column) for column in self._table.names]
        helper.set_model_props(
            model,
            {
                PREFIX + key: value if isinstance(value, str) else json.dumps(value)
                for key, value in properties.items()
            },
        )
        return model


def has_large_integer(values: Iterable[Any]) -> bool:
    return any(isinstance(v, int) and abs(v) >= _LARGEST_EXACT_INTEGER for v in values)


def _input_type(column: Array, stored: Any, can_be_large: bool) -> np.dtype[Any]:
    """Integers become float64, which can be missing, unless they are too large for it."""
    if is_time(column):
        return INT
    if stored in (BOOL, FLOAT):
        return BOOL if stored == BOOL else FLOAT
    if column.dtype.kind == "f" and not can_be_large:
        return DOUBLE
    values = getattr(stored, "categories", column[~is_missing(column)]).tolist()
    if any(isinstance(value, str) for value in values):
        return TEXT
    are_integers = all(isinstance(value, int) for value in values)
    return INT if are_integers and (can_be_large or has_large_integer(values)) else DOUBLE
