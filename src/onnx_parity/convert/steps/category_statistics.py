"""The features that CatBoost makes of its categories. The file hashes any name as CatBoost does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onnx_parity.convert.frame import Frame
from onnx_parity.convert.lookup import as_text
from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.convert.text.city_hash import city_hashes
from onnx_parity.convert.text.streams import on_distinct, taken
from onnx_parity.convert.text.utf8 import bytes_of
from onnx_parity.frameworks.boosting.catboost_categories import CategoryFeatures
from onnx_parity.graph.bits import LOW_32, masked, xor
from onnx_parity.graph.values import FLOAT, INT, TEXT, Value, joined
from onnx_parity.inputs.hashed_categories import Combination, Condition
from onnx_parity.inputs.table import Table


def with_category_features(features: CategoryFeatures, x: Frame) -> Value:
    """As `CategoryFeatures.for_trees`."""
    zeros = x.blocks[0].filled([0], FLOAT)
    own = [zeros if n in features.columns else x.column(n) for n in range(x.width)]
    numbers = Frame(own, None, x.conversion).numbers(FLOAT)
    combinations = [own.combination for own in features.statistics]
    read = {flag.column for flag in features.flags} | {n for c in combinations for n in c.columns}
    if not (used := sorted(read)):
        return numbers
    examples = Table(x.sample).columns
    hashes = _hashes(joined([_names(x, n, examples[n][0]) for n in used]))
    blocks, flags = [numbers], features.flags
    if flags:
        compared = hashes.columns([used.index(flag.column) for flag in flags])
        blocks.append(compared.equals([flag.hash for flag in flags]))
    if combinations:
        borders = [*{own: 0 for c in combinations for own in c.conditions if own.hash is None}]
        parts = [hashes, *blocks[1:], *([_are_above(numbers, borders)] if borders else [])]
        places = {part: n for n, part in enumerate([*used, *flags, *borders])}
        keys = _keys(joined(parts, INT).op("Transpose"), places, combinations)
        blocks.append(_looked_up(features, keys).op("Transpose", width=features.count))
    return joined(blocks, FLOAT)


def _names(x: Frame, index: int, example: Any) -> Value:
    """Booleans among texts are fed as their words, and CatBoost takes them for 0 and 1."""
    column = x.column(index)
    names = as_text(column, x.column_name(index), is_marked=x.conversion.marks_empty_text)
    has_booleans = x.column_name(index) in x.conversion.texts_with_booleans
    if column.dtype == TEXT and (has_booleans or isinstance(example, bool | np.bool_)):
        return names.replaced(names.equals("True"), "1").replaced(names.equals("False"), "0")
    return names


def _hashes(names: Value) -> Value:
    """Return the lowest 32 bits of each name's hash, as a signed number."""
    whole = on_distinct(names, lambda texts: city_hashes(bytes_of(texts)))
    return xor(masked(whole, LOW_32), 2**31) - 2**31


def _are_above(numbers: Value, conditions: list[Condition]) -> Value:
    values = numbers.columns([own.column for own in conditions])
    for_nan = values.constant([[own.holds_for_nan for own in conditions]], bool)
    return (values > [own.border for own in conditions]).op(
        "Or", values.is_nan().op("And", for_nan)
    )


def _keys(parts: Value, places: Mapping[Any, int], combinations: Sequence[Combination]) -> Value:
    """From here on the rows lie along the second axis, which makes `Gather` far faster."""
    shape = max(len(own.weights) for own in combinations), len(combinations)
    chosen, weights = np.zeros((2, *shape), INT)
    for number, own in enumerate(combinations):
        chosen[: len(own.weights), number] = [places[p] for p in (*own.columns, *own.conditions)]
        weights[: len(own.weights), number] = own.weights
    first, *others = (
        taken(parts, parts.constant(which)) * parts.constant(factors[:, None])
        for which, factors in zip(chosen, weights, strict=True)
    )
    return sum(others, first)


def _looked_up(features: CategoryFeatures, keys: Value) -> Value:
    """One operator reads all tables. A random offset for each keeps their keys apart."""
    offsets = np.random.default_rng(0).integers(2**63, size=len(features.statistics))
    owners, starts = np.zeros((2, features.count), INT)
    every, rows, values, size = [], [], [], 0
    for number, own in enumerate(features.statistics):
        # Many keys have the same counts. Row 0 is for a key that the table lacks.
        distinct, which = np.unique(own.values[:-1], axis=0, return_inverse=True)
        every.append(own.combination.keys + offsets[number])
        rows.append(which.ravel() + 1)
        values.append(np.vstack([own.values[-1], distinct]).T.ravel())
        owners[own.numbers] = number
        starts[own.numbers] = size + np.arange(len(own.numbers)) * (len(distinct) + 1)
        size += len(values[-1])
    found = mapped(keys + offsets[:, None], np.concatenate(every), np.concatenate(rows), 0)
    places: Value = taken(found, found.constant(owners)) + starts[:, None]
    table = places.constant(np.concatenate(values), FLOAT)
    return table.op("GatherElements", places.reshaped(-1)).reshaped(features.count, -1)
