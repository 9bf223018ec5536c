"""The categories of a model that holds their hashes and no names, as CatBoost does."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array

_FACTOR = 0x4906BA494954CB65
_MOST_TRIALS = 2_000_000  # at a time, in taking keys apart
_FIRST_INTEGERS, _MOST_INTEGERS = 1000, 500_000  # that are tried as names


@dataclass(frozen=True)
class Condition:
    """That a column has the category with some hash, or else a number above a border."""

    column: int
    hash: int | None = None
    border: float = 0.0
    holds_for_nan: bool = False

    def holds(self, plain: Array) -> Array:
        """`plain` has the model's columns, with its hash in place of each category."""
        values = plain[:, self.column]
        if self.hash is not None:
            return np.asarray(values == self.hash)
        with np.errstate(over="ignore"):
            is_above = values.astype(np.float32) > np.float32(self.border)
        return np.asarray(is_above | (np.isnan(values) & self.holds_for_nan))


@dataclass(frozen=True, eq=False)
class Combination:
    """Categories and conditions that together are the key of a table."""

    columns: Sequence[int]
    conditions: Sequence[Condition]
    keys: Array  # that the table holds, sorted

    @functools.cached_property
    def weights(self) -> Array:
        """A key is the sum of the hashes and the outcomes, each times its weight, modulo 2^64."""
        powers = range(len(self.columns) + len(self.conditions) + 1, 1, -1)
        return np.array([pow(_FACTOR, n, 2**64) for n in powers], np.uint64).view(np.int64)

    def places(self, plain: Array) -> Array:
        """Return the place of each row's key, or the number of keys if the table lacks it."""
        parts = [plain[:, n] for n in self.columns] + [own.holds(plain) for own in self.conditions]
        keys = np.array(parts).T.astype(np.int64) @ self.weights
        places = np.searchsorted(self.keys, keys)
        is_there = self.keys.take(places, mode="clip") == keys if len(self.keys) else False
        return np.where(is_there, places, len(self.keys))

    def trials(self, hashes: dict[int, Array]) -> int:
        """Return how many ways `parts_of` tries for each key."""
        sizes = sorted(len(hashes.get(n, ())) for n in self.columns)
        return math.prod(sizes[:-1]) << len(self.conditions)

    def parts_of(self, keys: Array, hashes: dict[int, Array]) -> Array:
        """Return the hashes and the outcomes that make keys, with a row for each that is found.

        All values are tried for each part but the largest. What is left must be a hash of 32 bits.
        """
        values = [hashes.get(n, keys[:0]) for n in self.columns]
        largest = int(np.argmax([len(own) for own in values]))
        values += [np.arange(2)] * len(self.conditions)
        values[largest] = np.zeros(1, np.int64)
        tried = np.stack(np.meshgrid(*values), axis=-1).reshape(-1, len(values))
        inverse = np.uint64(pow(int(self.weights[largest]), -1, 2**64)).view(np.int64)
        others, found = tried @ self.weights * inverse, [tried[:0]]
        for some in np.array_split(keys * inverse, len(keys) * len(tried) // _MOST_TRIALS + 1):
            rests = some[:, None] - others
            rows, ways = np.nonzero(rests == rests.astype(np.int32))
            found.append(tried[ways])
            found[-1][:, largest] = rests[rows, ways]
        return np.concatenate(found)


@dataclass(frozen=True, eq=False)
class HashedCategories:
    view: Callable[[Any], Any]  # of the model's own input
    plain: Callable[[Any], Array]  # turns that into numbers, with a hash for each category
    columns: Sequence[int]
    flags: Sequence[Condition]
    combinations: Sequence[Combination]
    hashes_of: Callable[[Any], Array]  # asks the library
    names_for: Callable[[Array], list[str]]  # makes up texts that have these hashes

    @functools.cached_property
    def hashes(self) -> dict[int, Array]:
        """The hashes that the model holds for each column, as far as its tables show them."""
        found = {n: [[f.hash or 0 for f in self.flags if f.column == n]] for n in self.columns}
        alone = (own for own in self.combinations if len(own.columns) == 1)
        for own in sorted(alone, key=lambda own: len(own.conditions)):
            if len(found[own.columns[0]]) < 2:  # each table has all that training saw
                found[own.columns[0]].append(own.parts_of(own.keys, {})[:, 0].tolist())
        return {n: np.array(sorted({*itertools.chain(*own)}), int) for n, own in found.items()}

    def names(self, column: int, seen: Array, others: Iterable[Any]) -> dict[int, Any]:
        """Return a name for each hash that one can be found for.

        Real names come first: those that the model is `seen` to get, and then `others`.
        """
        is_text = any(isinstance(value, str) for value in seen)
        given = seen.tolist() if is_text else list(map(int, seen))
        given += [own for own in others if type(own) is (str if is_text else int)]
        held, found = self.hashes[column], dict[int, Any]()

        def lacking(names: Sequence[Any]) -> Array:
            hashes = self.hashes_of(names)
            for place in np.flatnonzero(np.isin(hashes, held)).tolist():
                found.setdefault(int(hashes[place]), names[place])
            return np.setdiff1d(held, list(found))

        if len(left := lacking(list(dict.fromkeys(given)))) and is_text:
            lacking(self.names_for(left))
        elif len(left):
            least = min(map(int, seen))
            first = max(least - _MOST_INTEGERS // 2, min(least, 0) - _FIRST_INTEGERS)
            end = min(max(map(int, seen)) * 9 // 8 + _FIRST_INTEGERS, first + _MOST_INTEGERS)
            lacking(range(first, end))
        return found
