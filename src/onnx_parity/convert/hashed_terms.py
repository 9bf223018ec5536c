"""Turns terms into the sparse matrix that scikit-learn's hashing gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnx_parity.convert.text.streams import indices, taken
from onnx_parity.convert.text.utf8 import murmur_hashes
from onnx_parity.core.errors import RefusedError
from onnx_parity.graph.sparse import Entries
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, TEXT, Value, joined


@dataclass(frozen=True)
class Terms:
    """All have the same shape, with a row for each sample."""

    names: Value
    present: Value
    amounts: Value | None = None  # otherwise each counts once

    @classmethod
    def of_key(cls, key: Any, value: Value, is_there: Value) -> "Terms":
        """A dictionary's text counts once as `key=text`, and its number is the amount of `key`."""
        if value.dtype == TEXT:
            return cls(value.constant(f"{key}=").op("StringConcat", value), is_there)
        amounts = value.cast(DOUBLE)
        return cls(
            value.filled([key], TEXT), is_there.op("And", amounts.equals(0).op("Not")), amounts
        )


def hashed(hasher: Any, terms: Sequence[Terms], count: Value) -> Entries:
    """`count` is the number of rows."""
    if (dtype := np.dtype(hasher.dtype)) not in (FLOAT, DOUBLE) and dtype.itemsize < 4:
        raise RefusedError(
            f"Its sums can overflow {dtype}.", "Leave its dtype as it is by default."
        )
    present = joined([own.present for own in terms])
    places = indices(present.reshaped(-1))
    hashes = murmur_hashes(taken(joined([t.names for t in terms]).reshaped(-1), places), np.int32)
    amounts = joined([own.amounts or own.present for own in terms], DOUBLE)
    values = taken(amounts.reshaped(-1), places)
    if hasher.alternate_sign:
        values = values * (1 - (hashes < 0).cast(INT) * 2)
    values = values.cast(dtype) if dtype.kind == "f" else values.cast(INT).cast(DOUBLE)
    rows = places / present.op("Shape", dtype=INT, start=1).combined(
        "Max", 1
    )  # there may be no term
    columns = abs(hashes).combined("Mod", hasher.n_features)
    return replace(
        Entries(rows, columns, values, count, hasher.n_features).summed(), is_hashed=True
    )
