"""Encoders of categories. Each category's code is asked of the fitted encoder itself.

That covers dropped, infrequent and missing categories, and unknown ones, without their rules.
"""

import copy
import warnings
from typing import Any

import numpy as np
import scipy.sparse

from onnx_parity.convert.frame import Answers, Frame
from onnx_parity.convert.lookup import encoded
from onnx_parity.convert.passes.category_rows import one_hot_rows
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.arithmetic import one_hot
from onnx_parity.graph.stops import add_stop
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, Value
from onnx_parity.inputs.columns import is_missing

_PLAIN = (str, int, float, np.number, np.bool_)


def _codes(encoder: Any, x: Frame) -> tuple[Any, list[int]]:
    """Transform a row for each category, and then for an unknown one if the encoder takes such.

    Return the result, and how many of its rows count for each column.
    """
    takes_unknown = getattr(encoder, "handle_unknown", "") != "error"
    counts = [len(categories) + takes_unknown for categories in encoder.categories_]
    rows = np.empty((max(counts), len(counts)), object)
    for index, (column, categories) in enumerate(zip(rows.T, encoder.categories_, strict=True)):
        unknown = max(_present(x, index, categories), default=0)
        unknown = f"{unknown}?" if isinstance(unknown, str) else 2 * abs(unknown) + 2
        column[:] = unknown if takes_unknown else categories[0]
        column[: len(categories)] = categories.tolist()
    encoder = copy.deepcopy(encoder).set_output(transform="default")
    encoder.sparse_output = True
    with warnings.catch_warnings(action="ignore"):
        return encoder.transform(rows), counts


def _present(x: Frame, index: int, categories: Array) -> list[Any]:
    """Return the categories that are no missing value."""
    name, present = x.column_name(index), categories[~is_missing(categories)].tolist()
    if categories.dtype.kind in "mM" or not all(isinstance(c, _PLAIN) for c in present):
        raise RefusedError(
            f"The categories of {name} are neither text nor numbers.",
            "Convert that column with astype(str), and fit again.",
        )
    return list(present)


def _encoded(x: Frame, index: int, categories: Array, codes: Array) -> Value:
    name, is_marked = x.column_name(index), x.conversion.marks_empty_text
    return encoded(x.column(index), categories.tolist(), codes, name, is_marked=is_marked)


def one_hot_encoder(encoder: Any, x: Frame) -> Answers:
    matrix, counts = _codes(encoder, x)
    blocks, start = [], 0
    for index, width in enumerate(encoder._n_features_outs):
        own = scipy.sparse.csr_array(matrix)[: counts[index], start : (start := start + width)]
        places = (own @ np.arange(1, width + 1)).astype(INT) - 1
        if width:
            codes = _encoded(x, index, encoder.categories_[index], places)
            blocks.append(one_hot_rows(codes, width, FLOAT if encoder.dtype == FLOAT else DOUBLE))
        elif encoder.handle_unknown == "error":  # its only category is dropped
            codes = _encoded(x, index, encoder.categories_[index], places)
            add_stop(codes >= 0, "a category is unknown")  # the lookup itself stops first
    return {"transform": blocks}


def number_encoder(encoder: Any, x: Frame) -> Answers:
    matrix, counts = _codes(encoder, x)
    owners = np.repeat(np.arange(x.width), matrix.shape[1] // x.width)
    return {
        "transform": [
            _encoded(x, index, encoder.categories_[index], codes[: counts[index]].astype(float))
            for index, codes in zip(owners.tolist(), matrix.T, strict=True)
        ]
    }


def label_encoder(encoder: Any, x: Frame) -> Answers:
    return {"transform": _encoded(x, 0, encoder.classes_, np.arange(len(encoder.classes_)))}


def label_binarizer(binarizer: Any, x: Frame) -> Answers:
    """Of two classes only the second has a column, unless the batch holds three or more labels."""
    count = len(binarizer.classes_)
    places = _encoded(x, 0, binarizer.classes_, np.arange(count + 1))
    hot = one_hot(places, count).cast(INT).look_up([binarizer.neg_label, binarizer.pos_label])
    if count == 2:
        is_binary = x.column(0).op("Unique").op("Shape", dtype=INT) <= 2
        ends, axes = places.constant([2]), places.constant([1])
        hot = hot.op("Slice", is_binary.cast(INT), ends, axes)
    return {"transform": hot}
