"""`DictVectorizer`, on rows that have a column for each key."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.core.errors import RefusedError
from onnx_parity.frameworks.sklearn.dictionaries import known_keys
from onnx_parity.graph.arithmetic import one_hot
from onnx_parity.graph.stops import stopping
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, TEXT, Value, joined
from onnx_parity.inputs.columns import EMPTY
from onnx_parity.inputs.records import ABSENT, Records


def key_values(x: Frame) -> Iterator[tuple[Any, Value, Value]]:
    """Yield each key, a value of it, and the rows that have that value.

    A key of text comes twice if its gap stands for NaN, which is a number.
    """
    for index, key in enumerate(x.sample.fields):
        value = x.column(index)
        [gap] = value.blanks
        is_gap = value.equals("") if value.dtype == TEXT else value.cast(DOUBLE).is_nan()
        is_always_there = gap == EMPTY or (gap != ABSENT and value.dtype != TEXT)
        yield key, value, value.filled([True], BOOL) if is_always_there else is_gap.op("Not")
        if value.dtype == TEXT and gap not in (ABSENT, EMPTY):
            yield key, value.filled([np.nan], DOUBLE), is_gap


def dict_vectorizer(vectorizer: Any, x: Frame) -> Answers:
    if not isinstance(x.sample, Records):
        raise RefusedError(
            "It gets a column whose cells are dictionaries, which a file cannot take.",
            "Give each key a column of its own, or make the rows themselves dictionaries.",
        )
    known, dtype = known_keys(vectorizer, x.sample), np.dtype(vectorizer.dtype)
    wide = FLOAT if dtype == FLOAT else DOUBLE
    blocks, stored, features = (
        [x.blocks[0].filled([0], wide)],
        [x.blocks[0].filled([0], BOOL)],
        [-1],
    )
    for key, value, is_there in key_values(x):
        if value.dtype == TEXT and (names := known.get(key)):
            places = mapped(value, list(names), np.arange(len(names)), -1)
            blocks.append(one_hot(places.replaced(is_there.op("Not"), -1), len(names)))
            stored.append(value.filled([False] * len(names), BOOL))
            features += names.values()
        elif value.dtype != TEXT and key in vectorizer.vocabulary_:
            number = value.cast(DOUBLE).replaced(is_there.op("Not"), 0)
            if dtype.kind in "iu":
                low, high = np.iinfo(dtype).min - 1.0, min(np.iinfo(dtype).max + 1.0, 2.0**63)
                fits = (number > low).op("And", number < high)
                number = stopping(number, fits.op("Not"), f"a value of {key} is beyond {dtype}")
            blocks.append(number.cast({"i": INT, "u": INT, "b": BOOL}.get(dtype.kind, dtype)))
            stored.append(blocks[-1].cast(wide).equals(0).op("And", is_there))
            features.append(vectorizer.vocabulary_[key])
    order = np.zeros(len(vectorizer.vocabulary_), INT)  # a feature that nothing gives is zero
    order[features[1:]] = np.arange(1, len(features))
    found = joined(blocks, wide).columns(order)
    if vectorizer.sparse:
        x.conversion.stored_zeros[found.name] = joined(stored).columns(order)
    return {"transform": found}
