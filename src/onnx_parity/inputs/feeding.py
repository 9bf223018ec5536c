"""Which columns of the estimator's rows go to which input of the ONNX model."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.core.listing import listed
from onnx_parity.graph.metadata import is_exported, listed_columns
from onnx_parity.graph.reading import attributes_of, real_inputs
from onnx_parity.inputs.columns import Columns, is_numeric, is_time, take
from onnx_parity.inputs.graph_structure import CATEGORY_KEYS, readers_of
from onnx_parity.inputs.records import TermLists
from onnx_parity.inputs.serving import Input, feeds_of, from_nanoseconds, tensor_of
from onnx_parity.inputs.table import Table, holds_dicts, type_name

_TIMES = {"datetime": "nanoseconds since 1970 in UTC", "timedelta": "nanoseconds"}


class Feeder:
    def __init__(
        self,
        model: onnx.ModelProto,
        table: Table,
        is_category: Callable[[str], bool] = lambda text: False,
        codes: Mapping[int, Sequence[Any]] | None = None,
    ) -> None:
        """`is_category` tells whether a text is one of the source model's own categories.

        `codes` has the categories of columns that are fed as codes, if trees read them directly.
        Neither counts for a file of `export`, which is fed by its contract and its metadata alone.
        """
        self.table = table
        values = real_inputs(model)
        by_name = {str(name): index for index, name in enumerate(table.names or [])}
        if not all(value.name in by_name for value in values):
            by_name |= _columns_by_input_name(table)
        if table.names and len(values) == 1 and (names := listed_columns(model)):
            self.inputs = [_input(values[0], _positions(names, table.names))]
        elif all(v.name in by_name and _width(v) <= 1 and not _is_map(v) for v in values):
            self.inputs = [_input(value, [by_name[value.name]]) for value in values]
        elif len(values) == 1:
            self.inputs = [_input(values[0], list(range(len(table.columns))))]
            if _width(values[0]) not in (0, len(table.columns)):
                raise UsageError(
                    f"The ONNX model takes {_width(values[0])} columns, and the estimator "
                    f"{len(table.columns)}. Check that the file is this estimator's export."
                )
        elif sum(map(_width, values)) == len(table.columns) and not any(
            v.name in by_name for v in values
        ):
            # skl2onnx, too, counts the columns of such inputs off in order.
            indices = iter(range(len(table.columns)))
            self.inputs = [_input(v, list(itertools.islice(indices, _width(v)))) for v in values]
        else:
            lacking = [value.name for value in values if value.name not in by_name]
            raise UsageError(f"The rows have no column for the model's inputs {lacking}.")

        is_ours, self._maps = is_exported(model), [v.name for v in values if _is_map(v)]
        self.codes = {
            index: {value: code for code, value in enumerate(codes[index])}
            for entry in self.inputs
            if codes and not is_ours and _goes_to_trees(model, entry.name)
            for index in entry.columns
            if index in codes
        }
        # For each input of strings, the one that stands for a missing value.
        self.missing_text = {
            entry.name: "" if is_ours else _missing_text(model, entry.name, is_category)
            for entry in self.inputs
            if entry.dtype == object and entry.name not in self._maps
        }
        self.inputs = [
            e._replace(missing_text=self.missing_text.get(e.name, "")) for e in self.inputs
        ]

    def columns_fed_as(self, missing: str) -> list[int]:
        """Return the columns whose missing values are fed as this text."""
        return [
            n for e in self.inputs if self.missing_text.get(e.name) == missing for n in e.columns
        ]

    def columns_fed_as_floats(self) -> list[int]:
        return [n for e in self.inputs if e.dtype.kind == "f" for n in e.columns]

    def times(self) -> dict[str, str]:
        """Return pandas' type of each input that is fed dates or spans as nanoseconds."""
        types, columns = self.table.types, self.table.columns
        return {
            entry.name: type_name(
                types[first] if types[first].kind in "mM" else columns[first].dtype
            )
            for entry in self.inputs
            if entry.dtype != object and all(is_time(columns[n]) for n in entry.columns)
            for first in entry.columns[:1]
        }

    def feeds(self, columns: Columns, rows: Any = None) -> dict[str, Any]:
        """`rows` are the same in the model's container, which an input of maps takes as it is."""
        if self._maps and rows is None:
            rows = self.table.build(columns)
        if self._maps:  # onnxruntime takes no empty map
            rows = [row or dict.fromkeys((self.table.names or ())[:1], 0.0) for row in rows]
        tensors = [entry for entry in self.inputs if entry.name not in self._maps]
        if isinstance(self.table.rows, TermLists):  # a later batch may have longer lists
            every = list(range(len(columns)))
            tensors = [entry._replace(columns=every, shape=(len(every),)) for entry in tensors]
        try:
            coded = [self._coded(index, column) for index, column in enumerate(columns)]
            return feeds_of(tensors, coded) | dict.fromkeys(self._maps, rows)
        except ValueError as error:
            fix = "Export it with another input type, or correct the rows."
            raise UsageError(f"{error} {fix}") from None

    def _coded(self, index: int, column: Array) -> Array:
        if (codes := self.codes.get(index)) is None:
            return column
        return np.array([codes.get(value, np.nan) for value in column.tolist()], float)

    def columns(self, feeds: dict[str, Any], like: Columns) -> Columns:
        """Return `like` with its numbers replaced by those in `feeds`.

        They keep the type of `feeds`, except that float32 which was fed as float64 is restored.
        """
        columns = list(like)
        for entry in self.inputs:
            if entry.dtype != object:
                array = feeds[entry.name].reshape(len(like[0]), -1)
                for position, index in enumerate(entry.columns):
                    if is_time(real := self.table.columns[index]):
                        columns[index] = from_nanoseconds(array[:, position], real.dtype)
                    elif index not in self.codes:
                        own, fed = self.table.columns[index].dtype, array[:, position]
                        was_widened = own.kind == "f" and own < fed.dtype == entry.dtype
                        columns[index] = _narrowed(fed, own) if was_widened else fed
                    elif (array[:, position] % 1 > 0).any():
                        raise ValueError("a code that is no whole number stands for no category")
        return columns

    def columns_of(self, feeds: Mapping[str, Any], like: Columns | None = None) -> Columns:
        """Return the rows that `feeds` stand for. A column that is not fed repeats a real value.

        Text is read as it was meant in the rows `like`, or else in the real ones.
        """
        rows = len(next(iter(feeds.values())))
        columns = self.columns(dict(feeds), take(self.table.columns, [0] * rows))
        for entry in self.inputs:
            value = feeds[entry.name]
            if entry.name in self._maps:
                names = self.table.names or []
                return [np.array([row.get(name, np.nan) for row in value]) for name in names]
            for position, index in enumerate(entry.columns):
                if index in self.codes:
                    values = dict(enumerate(self.codes[index]))
                    fed = value.reshape(rows, -1)[:, position].tolist()
                    dtype = object if columns[index].dtype == object else float
                    columns[index] = np.array([values.get(code, np.nan) for code in fed], dtype)
            for position, index in enumerate(entry.columns if entry.dtype == object else ()):
                texts = value.reshape(rows, -1)[:, position]
                if is_time(self.table.columns[index]):
                    columns[index] = texts.astype(self.table.columns[index].dtype)
                    continue
                # Text was fed as `str`, so a missing value or a number has to be looked up.
                items = np.concatenate(
                    [self.table.columns[index], (like or columns)[index]], dtype=object
                )
                as_text = tensor_of([items], object, entry.missing_text)[:, 0]
                known = dict(zip(as_text, items, strict=True))
                columns[index] = np.array([known.get(text, text) for text in texts], dtype=object)
        return columns

    def column_names(self, titles: Sequence[str]) -> dict[str, list[str]]:
        """`titles` stand in where the rows themselves have no names."""
        names = self.table.names or titles
        return {e.name: [str(names[i]) for i in e.columns] for e in self.inputs} if names else {}

    def describe(
        self, titles: Sequence[str], nan_columns: Sequence[int], text_columns: Sequence[int]
    ) -> str:
        """Say how to feed the file. The model accepts missing values in the columns given."""
        names, by_form = self.column_names(titles), defaultdict(list)
        for entry in self.inputs:
            element = "string" if entry.dtype == object else entry.dtype.name
            shape = ("T",) if isinstance(self.table.rows, TermLists) else entry.shape
            form = (
                "a map"
                if entry.name in self._maps
                else f"{element} [{', '.join(['N', *map(str, shape)])}]"
            )
            own = names.get(entry.name, [entry.name])
            by_form[form].append(
                entry.name if own == [entry.name] else f"{entry.name} ({listed(own)})"
            )
        sentences = [
            "; ".join(f"{listed(inputs)} as {form}" for form, inputs in by_form.items()) + "."
        ]
        if nan_columns and not (holds_dicts(self.table.rows) and not self._maps):
            sentences.append("A missing number is NaN.")
        if isinstance(self.table.rows, TermLists):
            sentences.append("Fill up shorter rows with the empty string.")
        if holds_dicts(self.table.rows) and not self._maps:
            valued = listed([str(key) for key in self.table.rows.gap_values()])
            sentences.append(
                f"A gap in {valued} stands for NaN or None as the key's value."
                if valued
                else "An absent key is fed as NaN or the empty string."
            )
        for kind, meaning in _TIMES.items():
            if inputs := [name for name, own in self.times().items() if own.startswith(kind)]:
                sentences.append(f"{listed(inputs)}: {meaning}, with the smallest int64 for NaT.")
        for text in sorted(set(self.missing_text.values())):
            if columns := set(self.columns_fed_as(text)) & set(text_columns):
                inputs = [entry.name for entry in self.inputs if columns & set(entry.columns)]
                shown = repr(text) if text else "the empty string"
                sentences.append(f"Missing text in {listed(inputs)} is {shown}.")
        return " ".join(sentences)

    def as_fed(self, columns: Columns) -> Columns:
        """Round floats to the file's input types, so that both sides see the same probe.

        Integers stay integers. Booleans become the integers 0 and 1, which probes can move.
        """
        fed = self.columns(self.feeds(columns), columns)
        if self._maps:
            return [part.astype(np.float32) if is_numeric(part) else part for part in fed]
        for index, (own, new) in enumerate(zip(columns, fed, strict=True)):
            if own.dtype.kind in "iub" and new.dtype.kind == "f":
                is_flag = own.dtype == bool and str(self.table.types[index]) != "category"
                fed[index] = own.astype(np.int8) if is_flag else own
        return fed


def _narrowed(values: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(over="ignore"):
        narrow = values.astype(dtype)
    return narrow if np.array_equal(narrow, values, equal_nan=True) else values


def _positions(names: Sequence[str], own: Sequence[Any]) -> list[int]:
    """Find the columns that a file lists. LightGBM's names have underscores for spaces."""
    places = {str(name).replace(" ", "_"): n for n, name in enumerate(own)}
    places |= {str(name): n for n, name in enumerate(own)}
    if list(map(str, own)) == list(names):  # a name may be used twice
        return list(range(len(own)))
    if lacking := [name for name in names if name not in places]:
        raise UsageError(
            f"The rows have no column {lacking[0]!r}, which the ONNX model lists. "
            "Check that the file is this estimator's export."
        )
    return [places[name] for name in names]


def _goes_to_trees(model: onnx.ModelProto, name: str) -> bool:
    return all(node.op_type.startswith("TreeEnsemble") for node, _ in readers_of(model, name))


def _missing_text(model: onnx.ModelProto, name: str, is_category: Callable[[str], bool]) -> str:
    """Serving code sends the empty string, unless the file has a category for missing text."""
    encoders = (
        attributes_of(node) for node, _ in readers_of(model, name) if node.domain == "ai.onnx.ml"
    )
    keys = {item for found in encoders for key in CATEGORY_KEYS for item in found.get(key, ())}
    return next((t for t in ("nan", "None", "<NA>") if t in keys and not is_category(t)), "")


def _width(value: onnx.ValueInfoProto) -> int:
    """Return the number of columns that an input takes, or 0 if it does not say."""
    dims = value.type.tensor_type.shape.dim
    return math.prod(max(dim.dim_value, 0) for dim in dims[1:]) if dims else 0


def _is_map(value: onnx.ValueInfoProto) -> bool:
    return value.type.HasField("map_type")


def _columns_by_input_name(table: Table) -> dict[str, int]:
    """Name the columns as skl2onnx does: it makes C identifiers, and numbers those that collide."""
    renamed: dict[str, int] = {}
    for index, name in enumerate(table.names or []):
        stem = re.sub(r"^(?=\d)", "_", re.sub(r"[^\w+]", "_", str(name)))
        candidates = (f"{stem}{number or ''}" for number in range(len(renamed) + 1))
        renamed[next(candidate for candidate in candidates if candidate not in renamed)] = index
    return renamed


def _input(value: onnx.ValueInfoProto, columns: list[int]) -> Input:
    if _is_map(value):
        return Input(value.name, columns, np.dtype(object), ())
    tensor = value.type.tensor_type
    is_flat = len(tensor.shape.dim) == 1 and len(columns) == 1
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return Input(value.name, columns, dtype, () if is_flat else (len(columns),))
