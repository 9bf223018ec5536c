"""Encoders that take a dictionary or a list of labels for each row."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction import DictVectorizer, FeatureHasher

from onnx_parity.convert.dispatch import transformed
from onnx_parity.convert.frame import Frame
from onnx_parity.convert.hashed_terms import Terms, hashed
from onnx_parity.convert.text.streams import size
from onnx_parity.convert.tracing.frames import stand_in_for
from onnx_parity.convert.tracing.given_records import UnopenedRecords
from onnx_parity.convert.tracing.loops import collected, is_traced_generator
from onnx_parity.convert.tracing.masks import Mask, both, key_of, negated, picked
from onnx_parity.convert.tracing.objects.batches import Listed
from onnx_parity.convert.tracing.objects.conversions import NO_ROWS, as_array, lifted, value_cell
from onnx_parity.convert.tracing.objects.forms import forms_of
from onnx_parity.convert.tracing.objects.grids import (
    SINGLE,
    Array,
    Rows,
    Slot,
    Sparse,
    slots_of,
    unpacked,
)
from onnx_parity.convert.tracing.objects.registry import FUNCTIONS
from onnx_parity.convert.tracing.objects.scalars import Scalar
from onnx_parity.convert.tracing.operations.fixed import contains
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    TIMES,
    Cell,
    Kind,
    constant,
    first_of,
    flag,
    number_of,
    text_of,
    truth,
)
from onnx_parity.convert.tracing.values.lookups import place_among
from onnx_parity.convert.tracing.values.texts import words_of
from onnx_parity.graph.values import Value

VECTORIZERS = (DictVectorizer, FeatureHasher)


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
    """Return the number of steps up to and including one of `VECTORIZERS`, or 0 if it has none."""
    ends = (n for n, (_, own) in enumerate(pipeline.steps, 1) if isinstance(own, VECTORIZERS))
    return next(ends, 0)


def vectorized(vectorizer: Any, X: Any) -> Any:
    """As `transform` of one of `VECTORIZERS`."""
    X = lifted(collected(X) if is_traced_generator(X) else X)
    if isinstance(X, UnopenedRecords):
        return stand_in_for(transformed(vectorizer, X.frame), X.rows)
    if isinstance(vectorizer, DictVectorizer):
        return _by_vocabulary(vectorizer, X)
    if not (isinstance(X, Listed) or type(X) is list):
        X = collected(X, lambda row: row if isinstance(row, Scalar) else FUNCTIONS[list].run(row))
    trace, (row, rows) = current(), _one_row(X)
    terms = list(_terms(vectorizer, row))
    block = trace.conversion.as_block(hashed(vectorizer, terms, size(terms[0].names)))
    sample = scipy.sparse.csr_matrix((1, block.width), dtype=vectorizer.dtype)
    return stand_in_for(Frame([block], sample, trace.conversion), rows)


def _one_row(X: Any) -> tuple[Any, Rows]:
    if isinstance(X, Listed):
        return X.item, X.rows
    return X[0] if type(X) is list and len(X) == 1 else X, SINGLE


def _values(record: Any) -> Iterator[tuple[Any, Cell, Mask]]:
    """Yield each key, its value, and where the dictionary has it."""
    options = forms_of(record)
    if not all(isinstance(own, Mapping) for _, own in options):
        current().refuse_use("of a vectorizer on other things than a dictionary for each row")
    for key in dict.fromkeys(key for _, own in options for key in own):
        cell = first_of((mask, value_cell(own.get(key, 0))) for mask, own in options)
        yield key, cell, truth(first_of((mask, flag(key in own)) for mask, own in options))


def _terms(hasher: Any, row: Any) -> Iterator[Terms]:
    trace = current()
    if hasher.input_type == "string" and type(lifted(row)) is list:
        for cell in map(value_cell, row):
            trace.stop(negated(cell.when(Kind.TEXT)), TypeError("a term is no text"))
            yield Terms(*map(trace.for_each_row, (text_of(cell), trace.as_value(mask=True))))
        return
    if hasher.input_type == "string":
        if (cell := value_cell(row)).has(Kind.TEXT) or not cell.has(Kind.LIST):
            trace.refuse_use("of a FeatureHasher on other things than a list of texts for each row")
        trace.stop(negated(cell.when(Kind.LIST)), TypeError("a row is no list of texts"))
        words = words_of(cell)
        yield Terms(words.items, words.present)
        return
    is_listed = hasher.input_type == "pair" and isinstance(row, list | tuple)
    pairs = [(key, value_cell(value), True) for key, value in row] if is_listed else _values(row)
    for key, cell, is_there in pairs:
        if cell.has(Kind.LIST, *TIMES) or not isinstance(key, str):
            trace.refuse_use("of a FeatureHasher on lists or dates, or with keys from the rows")
        trace.stop(both(is_there, cell.when(Kind.NONE)), TypeError("a value is None"))
        for kinds, value_of in (((Kind.TEXT,), text_of), ((*NUMBERS, Kind.NAN), number_of)):
            if cell.has(*kinds):
                present = trace.for_each_row(trace.as_value(both(is_there, cell.when(*kinds))))
                yield Terms.of_key(key, trace.for_each_row(value_of(cell)), present)


def _by_vocabulary(vectorizer: Any, X: Any) -> Array:
    zero = constant(np.dtype(vectorizer.dtype).type(0))
    slots = slots_of([zero] * len(vectorizer.feature_names_), (1, -1))
    for key, cell, is_there in _values(_one_row(X)[0]):
        for name, slot in _features(vectorizer, key, cell, is_there):
            place = vectorizer.vocabulary_[name]
            if slots[0, place] is not zero:
                current().refuse_use(f"on two keys that both give the feature {name!r}")
            slots[0, place] = slot
    kind = Sparse if vectorizer.sparse else Array
    return kind(slots, 0, X.rows) if isinstance(X, Listed) else kind(slots, None, NO_ROWS)
