"""Flattens outputs of any ONNX type into named arrays, the leaves.

A leaf's name encodes its nesting, so two values have the same structure exactly when
they have the same leaf names:

    tensor             `out`
    sequence           `out[0]`, `out[1]`, or `out[]` when empty
    map, ZipMap        `out{keys}` and `out{}`, sorted by key; a ZipMap has a row per map
    absent optional    `out?`
"""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Leaves = dict[str, Array]
Kind = Literal["float", "integer", "string"]

_STRUCTURE = re.compile(r"(\[\d*\])*(\{keys\}|\{\}|\?)?$")


def flatten(outputs: Mapping[str, object]) -> Leaves:
    leaves: Leaves = {}
    for name, value in outputs.items():
        _add(leaves, name, value)
    return leaves


@functools.lru_cache(1024)
def output_of(leaf: str) -> str:
    return _STRUCTURE.sub("", leaf, count=1)


def kind_of(array: Array) -> Kind:
    if array.dtype.kind in "OSUT":
        return "string"
    # By name, since NumPy gives extension types such as bfloat16 and int4 no kind.
    if array.dtype.kind in "fc" or (array.dtype.kind == "V" and "float" in array.dtype.name):
        return "float"
    return "integer"


def as_array(value: Any) -> Array:
    """Return a dense array, with strings as `str` objects."""
    if hasattr(value, "toarray"):
        value = value.toarray()
    array = np.asarray(value)
    if array.dtype.kind not in "OSUT":
        return array
    items = array.ravel().tolist()
    if items and all(isinstance(item, int | float | np.number | np.bool_) for item in items):
        return np.array(items).reshape(array.shape)
    texts = [
        item.decode(errors="surrogateescape") if isinstance(item, bytes) else item for item in items
    ]
    return np.fromiter(texts, dtype=object, count=len(texts)).reshape(array.shape)


def _add(leaves: Leaves, name: str, value: Any) -> None:
    if value is None:
        leaves[name + "?"] = np.empty(0)
    elif isinstance(value, dict):
        keys = sorted(value)
        leaves[name + "{keys}"] = as_array(keys)
        leaves[name + "{}"] = as_array([value[key] for key in keys])
    elif not isinstance(value, list | tuple):
        leaves[name] = as_array(value)
    elif not value:
        leaves[name + "[]"] = np.empty(0)
    elif _are_maps_with_the_same_keys(value):
        keys = sorted(value[0])
        leaves[name + "{keys}"] = as_array(keys)
        cells = as_array([row[key] for row in value for key in keys])
        leaves[name + "{}"] = _narrowed(cells.reshape(len(value), len(keys), *cells.shape[1:]))
    else:
        for index, item in enumerate(value):
            _add(leaves, f"{name}[{index}]", item)


def _are_maps_with_the_same_keys(rows: Sequence[Any]) -> bool:
    keys = rows[0].keys() if isinstance(rows[0], dict) else None
    return all(isinstance(row, dict) and row.keys() == keys for row in rows)


def _narrowed(array: Array) -> Array:
    """Cast to float32 if lossless: engines return ZipMap's float32 values as Python floats."""
    if array.dtype != np.float64:
        return array
    with np.errstate(over="ignore"):
        narrow = array.astype(np.float32)
    return narrow if np.array_equal(narrow, array, equal_nan=True) else array
