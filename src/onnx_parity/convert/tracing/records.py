"""Encoders that take a dictionary or a list of labels for each row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction import DictVectorizer

from onnx_parity.convert.tracing.loops import collected
from onnx_parity.convert.tracing.masks import Mask, both, key_of, negated, picked
from onnx_parity.convert.tracing.objects.batches import Listed
from onnx_parity.convert.tracing.objects.conversions import NO_ROWS, as_array, lifted, value_cell
from onnx_parity.convert.tracing.objects.forms import forms_of
from onnx_parity.convert.tracing.objects.grids import Array, Slot, Sparse, slots_of, unpacked
from onnx_parity.convert.tracing.objects.registry import FUNCTIONS
from onnx_parity.convert.tracing.operations.fixed import contains
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    TIMES,
    Cell,
    Kind,
    constant,
    first_of,
    flag,
    number_of,
    truth,
)
from onnx_parity.convert.tracing.values.lookups import place_among
from onnx_parity.graph.values import Value


def binarized(binarizer: Any, X: Any) -> Any:
    def flags(labels: Any) -> list[Any]:
        own = labels if isinstance(labels, list) else FUNCTIONS[list].run(labels)
        return [contains(label, own) for label in binarizer.classes_.tolist()]

    found = as_array(collected(X, flags)).attribute("astype")(int)
    return FUNCTIONS[scipy.sparse.csr_matrix].run(found) if binarizer.sparse_output else found


def _stored(number: Value, is_there: Mask) -> Value:
    """Note where a sparse matrix holds a zero. XGBoost tells that from an absent entry."""
    trace = current()
    own = trace.for_each_row(number).op("Identity", name=f"stored if {key_of(is_there)}")
    trace.conversion.stored_zeros[own.name] = own.equals(0).op("And", trace.as_value(is_there))
    return own


def _features(
    vectorizer: Any, key: Any, cell: Cell, is_there: Mask
) -> Iterator[tuple[Any, Cell | Slot]]:
    """Yield the feature of a key's number, and one for each of its known texts."""
    trace, dtype = current(), np.dtype(vectorizer.dtype)
    if cell.has(Kind.LIST, *TIMES) or dtype.kind != "f":
        trace.refuse_use("on lists or dates, or with a `dtype` of integers")
    if key in vectorizer.vocabulary_:
        number = number_of(cell).cast(dtype)
        number = picked(cell.when(Kind.TEXT), number.constant([[0]]), number)
        if vectorizer.sparse:
            number = _stored(number, both(is_there, negated(cell.when(Kind.TEXT))))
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
    options = forms_of(record)
    if not all(isinstance(own, Mapping) for _, own in options):
        current().refuse_use("of a DictVectorizer on other things than a dictionary for each row")
    zero = constant(np.dtype(vectorizer.dtype).type(0))
    slots = slots_of([zero] * len(vectorizer.feature_names_), (1, -1))
    for key in dict.fromkeys(key for _, own in options for key in own):
        cell = first_of((mask, value_cell(own.get(key, 0))) for mask, own in options)
        is_there = truth(first_of((mask, flag(key in own)) for mask, own in options))
        for name, slot in _features(vectorizer, key, cell, is_there):
            place = vectorizer.vocabulary_[name]
            if slots[0, place] is not zero:
                current().refuse_use(f"on two keys that both give the feature {name!r}")
            slots[0, place] = slot
    kind = Sparse if vectorizer.sparse else Array
    return kind(slots, 0, X.rows) if isinstance(X, Listed) else kind(slots, None, NO_ROWS)
