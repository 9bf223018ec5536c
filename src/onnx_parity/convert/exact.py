"""Converts a whole fitted estimator into the file that `export` writes."""

import contextlib
import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import onnx
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import NMF, LatentDirichletAllocation, MiniBatchNMF
from sklearn.preprocessing import LabelBinarizer

from onnx_parity.convert.absent_keys import KeyGaps
from onnx_parity.convert.code_outputs import method_outputs, served_outputs
from onnx_parity.convert.contract import (
    ExportFile,
    Output,
    has_large_integer,
    labels_of,
    tensor_output,
)
from onnx_parity.convert.dictionary_keys import require_inputs_for_keys
from onnx_parity.convert.dispatch import answer, ask, blocks_of, transformed
from onnx_parity.convert.frame import Conversion, Frame, require_narrow
from onnx_parity.convert.missing_text import with_blanks
from onnx_parity.convert.passes.flat_labels import flattened
from onnx_parity.convert.table import converter_of
from onnx_parity.convert.tracing.estimators import ends_in_own_code
from onnx_parity.core.errors import RefusedError, UsageError
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.boosting.libraries import Boosted, library_of
from onnx_parity.frameworks.code.outputs import named_results
from onnx_parity.frameworks.code.served import Served
from onnx_parity.frameworks.sklearn.columns import columns_of
from onnx_parity.frameworks.sklearn.methods import CALIBRATES_PROBABILITIES
from onnx_parity.frameworks.sklearn.outputs import is_of_type, main_roles
from onnx_parity.frameworks.sklearn.parts import parts_of_type
from onnx_parity.frameworks.sklearn.structure import structure_of
from onnx_parity.graph.stops import with_stops
from onnx_parity.graph.values import Value, joined
from onnx_parity.inputs.columns import EMPTY_MARK, is_missing
from onnx_parity.inputs.known_cells import known_cells
from onnx_parity.inputs.records import Records, TermLists
from onnx_parity.inputs.structure import Structure
from onnx_parity.inputs.table import Table, array_of, sliced

_PACKAGES = ("numpy", "onnx", "onnx-parity", "onnxruntime", "scikit-learn", "skl2onnx")
_TYPICAL_AMONG = 1000  # rows
_NAMES = {
    "decision_function": "scores",
    "kneighbors distances": "distances",
    "kneighbors indices": "indices",
    "predict_proba": "probabilities",
    "return_std": "std",
}


@dataclass(frozen=True)
class ExactFile:
    model: Callable[[], onnx.ModelProto]  # writing the nodes of a large forest takes seconds
    repairs: list[str]
    warnings: list[str]  # the inputs on which the file stops


def exact_file(source: Framework, rows: Any, options: Mapping[str, Any] | None = None) -> ExactFile:
    """Convert a model, or raise a `RefusedError`. The outputs are its `main_roles(options)`."""
    estimator, has_keys = source.model, isinstance(rows, Records)
    has_terms = isinstance(rows, TermLists)
    texts, is_served = [], isinstance(estimator, Served)
    with contextlib.suppress(UsageError):
        columns = [] if is_served or has_keys or has_terms else columns_of(estimator)
        texts = [
            n
            for n, column in enumerate(columns)
            if column.kind == "text" and (column.known or column.is_document)
        ]
    texts += [n for n, is_text in enumerate(rows.fields.values()) if is_text] if has_keys else []
    texts += range(rows.width) if has_terms else []
    table, structure = Table(rows), structure_of(estimator)
    warned = require_inputs_for_keys(source, rows, structure.own_code) if has_keys else []
    _require_shown_booleans(structure, table, texts)
    integers = _columns_of_large_categories(structure, table)
    by_name = is_served or has_keys or _selects_by_name(estimator)
    file = ExportFile(table, texts, integers, selects_by_name=by_name)
    needs_odds = any(
        CALIBRATES_PROBABILITIES or own.method == "isotonic"
        for own in parts_of_type(estimator, CalibratedClassifierCV)
    )
    iterates = parts_of_type(estimator, NMF | MiniBatchNMF | LatentDirichletAllocation)
    has_thresholds = bool(structure.splits or structure.neighbours or iterates)
    conversion = Conversion(converter_of, has_thresholds, needs_odds, warnings=set(warned))
    conversion.integers_are_names = bool(structure.hashed_categories) and not structure.categories
    if has_keys:
        blocks = KeyGaps(source, rows, conversion).inputs(file.blocks)
    elif has_terms:
        blocks = file.blocks
        if any("" in row for row in rows):
            raise RefusedError(
                "A list holds the empty string, with which the file's rows are filled up.",
                "Leave empty texts out, in training and in these rows.",
            )
    else:
        blocks = with_blanks(source, table, file.blocks, conversion.warnings)
    sample = sliced(rows, _typical_row(table), 1)
    if isinstance(sample, list) and table.row_shape and not (has_keys or has_terms):
        sample = array_of(sample)
    x = Frame(blocks, sample, conversion)
    for n, own in enumerate(table.columns if structure.hashed_categories else ()):
        if own.dtype == object and {bool, str} <= set(map(type, own)):
            conversion.texts_with_booleans.add(x.column_name(n))
    outputs = _outputs(estimator, x, options or {})
    require_narrow(file.graph, file.graph.used_by([output.value.name for output in outputs]))
    repairs, warnings = sorted(conversion.repairs), sorted(conversion.warnings)
    facts: dict[str, Any] = {"repairs": repairs, "warnings": warnings}
    facts |= {"gaps": conversion.gaps} if conversion.gaps else {}
    if source.is_classifier and hasattr(estimator, "classes_"):
        classes = estimator.classes_
        facts["classes"] = [np.asarray(own).tolist() for own in classes]
    libraries = [library_of(booster)[0].name for booster in parts_of_type(estimator, Boosted)]
    packages = sorted({*_PACKAGES, *libraries})
    name = source.library if isinstance(estimator, Boosted) else type(estimator).__name__
    name = estimator.name if is_served else name
    model = functools.partial(file.as_model, name, outputs, packages, facts)
    return ExactFile(model, repairs, warnings)


def _require_shown_booleans(structure: Structure, table: Table, texts: list[int]) -> None:
    """CatBoost takes True for "1", and a file is fed "True". Only a value shows which is meant."""
    empty = (n for n in texts if structure.hashed_categories and is_missing(table.columns[n]).all())
    for n in empty:
        digits = known_cells(structure, table.first_row_with(n, ["1", "0"]))
        words = known_cells(structure, table.first_row_with(n, ["True", "False"]))
        if digits.count > words.count:
            raise RefusedError(
                f"The column {table.names[n] if table.names else n} is empty in all rows, so they "
                "do not show whether it holds booleans.",
                "Give rows of which some have a value there.",
            )


def _typical_row(table: Table) -> int:
    """Return a row that shows which columns of objects hold booleans or integers. A gap cannot."""
    columns = (own[:_TYPICAL_AMONG] for own in table.columns if own.dtype == object)
    shown = [[isinstance(value, Integral | np.bool_) for value in own] for own in columns]
    return int(np.argmax(np.sum(shown, axis=0)))


def _columns_of_large_categories(structure: Structure, table: Table) -> list[int]:
    """Return the columns of integers that reach an encoder whose categories float64 cannot hold."""
    found = []
    for encoder in structure.categories:
        for feature, values in enumerate(encoder.by_feature):
            if not has_large_integer(values or ()):
                continue
            seen = np.asarray(encoder.view(copy.deepcopy(table.rows)), object)
            seen = seen.reshape(len(table), -1)[:, feature]
            found += [n for n, own in enumerate(table.columns) if np.array_equal(own, seen)]
    return found


def _selects_by_name(estimator: Any) -> bool:
    return any(
        isinstance(key, str)
        for transformer in parts_of_type(estimator, ColumnTransformer)
        for columns in transformer._columns
        for key in (
            [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
        )
    )


def _outputs(estimator: Any, x: Frame, options: Mapping[str, Any]) -> list[Output]:
    if isinstance(estimator, Served):
        return list(served_outputs(estimator, x))
    methods = [role.method for role in main_roles(estimator, options)]
    has_scores = len(main_roles(estimator, {})) > 1
    names = {m: _NAMES.get(m, "scores" if has_scores else "variable") for m in methods}
    if "predict" in names and (has_scores or is_of_type(estimator, "classifier")):
        names["predict"] = "label"
    if ends_in_own_code(estimator):
        return list(method_outputs(estimator, names, x))
    if methods == ["transform"] and (columns := _mixed_columns(transformed(estimator, x))):
        return [replace(own, value=with_stops(own.value)) for own in columns]
    outputs = [_output(estimator, x, method, name) for method, name in names.items()]
    are_tensors = (output.declared.HasField("tensor_type") for output in outputs)
    return [
        replace(output, value=with_stops(output.value)) if is_tensor else output
        for output, is_tensor in zip(outputs, are_tensors, strict=True)
    ]


def _mixed_columns(result: Frame) -> list[Output]:
    """No tensor holds both text and numbers, so then each column is an output."""
    if len({block.dtype == object for block in result.blocks}) < 2:
        return []
    names = named_results(result.sample, [""] * result.width)
    columns = (_unmarked(result.column(n), result) for n in range(result.width))
    return list(map(tensor_output, names, columns))


def _unmarked(value: Value, x: Frame) -> Value:
    is_marked = value.dtype == object and x.conversion.marks_empty_text
    return value.replaced(value.equals(EMPTY_MARK), "") if is_marked else value


def _output(estimator: Any, x: Frame, method: str, name: str) -> Output:
    if name == "label":
        label = _labels(estimator, ask(estimator, x, method))
        if label.width > 1:
            return tensor_output(name, label)
        return tensor_output(name, flattened(label), ["N"])
    if method != "transform":
        return _per_target(name, answer(estimator, x, method))
    result = transformed(estimator, x)
    is_all_text = all(block.dtype == object for block in result.blocks)
    value = _unmarked(joined(result.blocks), x) if is_all_text else _as_sample(result)
    # The width of two binarized classes depends on the batch.
    width = "C" if isinstance(estimator, LabelBinarizer) else value.width
    return tensor_output(name, value, ["N", width])


def _as_sample(result: Frame) -> Value:
    dtype = getattr(result.sample, "dtype", np.dtype(float))
    return result.numbers({"b": bool, "i": np.int64, "u": np.int64}.get(dtype.kind))


def _labels(estimator: Any, indices: Value) -> Value:
    if not is_classifier(estimator):
        return indices
    classes = estimator.classes_
    if np.ndim(classes[0]):  # each target has its own
        return joined([labels_of(indices.columns([n]), own) for n, own in enumerate(classes)])
    return indices if indices.width > 1 else labels_of(indices, classes)


def _per_target(name: str, found: Value | list[Value]) -> Output:
    """Several targets' probabilities are stacked, or form a sequence if their classes differ."""
    if not isinstance(found, list):
        return tensor_output(name, found)
    first, *rest = blocks_of(found)
    if all(other.width == first.width for other in rest):
        stacked = joined([own.reshaped(1, -1, own.width) for own in found], axis=0)
        return tensor_output(name, stacked, [len(found), "N", first.width])
    items = [tensor_output(name, own, ["N", "C"]) for own in found]
    value = items[0].value.op("SequenceConstruct", *(item.value for item in items[1:]))
    return Output(name, value, onnx.helper.make_sequence_type_proto(items[0].declared))
