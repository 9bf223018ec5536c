"""Encoders that take a dictionary or a list of labels for each row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction import DictVectorizer

from onnx_parity.convert.tracing.loops import collected
from onnx_parity.convert.tracing.masks import picked
from onnx_parity.convert.tracing.objects.batches import Listed
from onnx_parity.convert.tracing.objects.conversions import NO_ROWS, as_array, lifted, value_cell
from onnx_parity.convert.tracing.objects.grids import Array, Slot, Sparse, slots_of, unpacked
from onnx_parity.convert.tracing.objects.registry import FUNCTIONS
from onnx_parity.convert.tracing.operations.fixed import contains
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import TIMES, Cell, Kind, constant, number_of
from onnx_parity.convert.tracing.values.lookups import place_among


def binarized(binarizer: Any, X: Any) -> Any:
    def flags(labels: Any) -> list[Any]:
        own = labels if isinstance(labels, list) else FUNCTIONS[list].run(labels)
        return [contains(label, own) for label in binarizer.classes_.tolist()]

    found = as_array(collected(X, flags)).attribute("astype")(int)
    return FUNCTIONS[scipy.sparse.csr_matrix].run(found) if binarizer.sparse_output else found


def _features(vectorizer: Any, key: Any, cell: Cell) -> Iterator[tuple[Any, Cell | Slot]]:
    """Yield the feature of a key's number, and one for each of its known texts."""
    trace, dtype = current(), np.dtype(vectorizer.dtype)
    if cell.has(Kind.LIST, *TIMES) or dtype.kind != "f":
        trace.refuse_use("on lists or dates, or with a `dtype` of integers")
    if key in vectorizer.vocabulary_:
        number = number_of(cell).cast(dtype)
        number = picked(cell.when(Kind.TEXT), number.constant([[0]]), number)
        yield key, Cell.of(Kind.FLOAT, number, dtype)
    start = f"{key}{vectorizer.separator}"
    names = [name for name in vectorizer.feature_names_ if str(name).startswith(start)]
    if names and cell.has(Kind.TEXT):
        place = place_among(cell, [name.removeprefix(start) for name in names])
        flags = trace.for_each_row(place).equals(np.arange(len(names))).cast(dtype)
        yield from zip(names, unpacked(Cell.of(Kind.FLOAT, flags, dtype), len(names)), strict=True)


def steps_to_numbers(pipeline: Any) -> int:
    """Return the number of steps up to and including a `DictVectorizer`, or 0 if it has none."""
    ends = (n for n, (_, own) in enumerate(pipeline.steps, 1) if isinstance(own, DictVectorizer))
    return next(ends, 0)


def vectorized_records(vectorizer: Any, X: Any) -> Array:
    """As `DictVectorizer.transform`."""
    X = lifted(X)
    record = X.item if isinstance(X, Listed) else X[0] if type(X) is list and len(X) == 1 else X
    if not isinstance(record, Mapping):
        current().refuse_use("of a DictVectorizer on other things than a dictionary for each row")
    zero = constant(np.dtype(vectorizer.dtype).type(0))
    slots = slots_of([zero] * len(vectorizer.feature_names_), (1, -1))
    for key, value in record.items():
        for name, slot in _features(vectorizer, key, value_cell(value)):
            slots[0, vectorizer.vocabulary_[name]] = slot
    kind = Sparse if vectorizer.sparse else Array
    return kind(slots, 0, X.rows) if isinstance(X, Listed) else kind(slots, None, NO_ROWS)
