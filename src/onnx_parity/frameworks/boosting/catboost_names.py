"""Asks CatBoost for the hash of a category, and makes up a category that has a given hash."""

import functools
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.core.plugins import extra

_MOST_KEPT = 2_000_000
_KNOWN: dict[str, int] = {}
# A made-up name is these 32 bytes, with eight others in place of the dots.
_PATTERN = b"a made-up name: ........ (probe)"
_TRIES = 256  # for each name at a time. One in 2,800 gives printable characters.


def dump_of(model: Any, **settings: Any) -> Any:
    """Return a model in CatBoost's JSON format."""
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as folder:
        model.save_model(path := Path(folder, "model.json"), format="json", **settings)
        return json.loads(path.read_bytes())


def hashes_of(values: Any) -> Array:
    """Return each category's hash, which is an int32. Integers count as their digits."""
    codes, distinct = pd.factorize(np.asarray(values, object), use_na_sentinel=False)
    if not all(isinstance(own, str | int | np.integer | np.bool_) for own in distinct):
        raise RowsRefusedError("a category is neither text nor an integer")
    names = [own if isinstance(own, str) else str(int(own)) for own in distinct]
    if len(_KNOWN) > _MOST_KEPT:
        _KNOWN.clear()
    while lacking := [name for name in names if name not in _KNOWN]:
        _KNOWN.update(_asked(lacking))
    hashes = np.array([_KNOWN[name] for name in names], np.uint32).view(np.int32)
    return np.asarray(hashes[codes], np.int64)


def _asked(names: Sequence[str]) -> dict[str, int]:
    """Of names with the same hash, CatBoost lists only one."""
    with asking_a_model():
        pool = extra("catboost").Pool(np.array(names, object)[:, None], cat_features=[0])
    listed = dump_of(_smallest_model(), pool=pool)["features_info"]["cat_features_hash"]
    found = {entry["value"]: entry["hash"] for entry in listed}
    return found | ({names[0]: listed[0]["hash"]} if len(names) == 1 else {})


@functools.cache
def _smallest_model() -> Any:
    model = extra("catboost").CatBoostRegressor(1, verbose=0, allow_writing_files=False)
    return model.set_params(thread_count=1).fit([["a"], ["b"]], [0, 1], cat_features=[0])


def names_for(hashes: Array) -> list[str]:
    """Return a text that should have each hash, by running CityHash64 backwards.

    The hash keeps 32 bits of 64. The others are drawn until the text is printable.
    """
    words, rng = np.frombuffer(_PATTERN, "<u8"), np.random.default_rng(0)
    first, second, last = words[:1] * 0xB492B66FBE98F273, words[1:2], words[3:] * 0x9AE16A3B2F90404F
    low = _rotated(first - second, 43) + _rotated(last, 30)
    high = first + _rotated(second ^ 0xC949D7C7509E6557, 20) - last + len(_PATTERN)
    found, wanted = np.zeros(len(hashes), "<u8"), hashes.astype(np.uint32).astype(np.uint64)
    while len(left := np.flatnonzero(found == 0)[:1000]):
        x = wanted[left, None] | (rng.integers(2**32, size=_TRIES, dtype=np.uint64) << 32)
        x = _unmixed(_unmixed(x) ^ (_unmixed(x) >> 47)) ^ high
        x = ((_unmixed(x ^ (x >> 47)) ^ high) - low) * pow(0xC3A5C85C97CB3127, -1, 2**64)
        is_printable = x.astype("<u8", copy=False).view(np.uint8) - 32 < 95
        rows, tries = np.nonzero(is_printable.view(np.uint64) == 0x0101010101010101)
        found[left[rows]] = x[rows, tries]
    return [_PATTERN.replace(b"." * 8, own.tobytes()).decode() for own in found]


def _rotated(x: Array, by: int) -> Array:
    return (x >> by) | (x << (64 - by))


def _unmixed(x: Array) -> Array:
    return x * pow(0x9DDFEA08EB382D69, -1, 2**64)
