"""Multiplies by weights without a wide matrix: a category or a term picks its row of them."""

from typing import Any

import numpy as np

from onnx_parity.convert.passes.category_rows import category_rows
from onnx_parity.convert.passes.picking import picked
from onnx_parity.convert.passes.sources import OTHER, Origins, Sources, constant_row
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.arithmetic import affine
from onnx_parity.graph.sparse import Entries
from onnx_parity.graph.stops import stands_in
from onnx_parity.graph.values import DOUBLE, Accuracy, Value


def product(x: Value, weights: Any, bias: Any) -> Value:
    """Return `x @ weights + bias`.

    The terms are added in the order of their columns and the bias last, as SciPy does on sparse
    rows. So where the scores of two classes differ by rounding alone, the same class wins.
    """
    found, given, weights = Sources(x), np.asarray(weights), np.asarray(weights, x.dtype)
    origins = found.origins
    is_lookup = found.is_category & np.isfinite(origins.off) & np.isfinite(origins.on)
    is_lookup &= np.isfinite(weights).all(axis=1)  # a zero times infinity is NaN in the matrix
    owners = np.where(is_lookup | (found.is_sparse & (origins.on == 1)), origins.sources, OTHER)
    # Products of one column each are faster in the matrix.
    distinct, counts = np.unique(owners, return_counts=True)
    owners[np.isin(owners, distinct[counts == 1]) & is_lookup] = OTHER
    # A product with nothing but zeros shows its readers that the model is constant.
    if (owners == OTHER).all() or not (weights.any() or _is_hashed(found)):
        return affine(*_unscaled(x, weights), bias)
    terms: list[Value] = []
    for owner in dict.fromkeys(owners.tolist()):
        columns = np.flatnonzero(owners == owner)
        own, rows = origins[columns], weights[columns]
        if owner == OTHER:
            numbers, rows = _unscaled(picked(x, columns, found), rows)
            terms.append(numbers @ rows)
        elif (entries := x.graph.entries.get(found.values[owner].name)) is not None:
            terms.append(_of_entries(entries, own, given[columns]).cast(x.dtype))
        else:
            terms.append(_of_category(found.values[owner], own, rows))
    offsets = x.constant([np.broadcast_to(bias, weights.shape[1])])
    total = terms[0].op("Sum", *terms[1:], offsets, width=weights.shape[1])
    if not stands_in(total, x):
        return affine(x, weights, bias)
    return total.at_most(
        max(x.accuracy, Accuracy.FLOAT64 if x.dtype == DOUBLE else Accuracy.FLOAT32)
    )


def _is_hashed(found: Sources) -> bool:
    sparse = (own.graph.entries.get(own.name) for own in found.values)
    return any(own.is_hashed for own in sparse if own)


def _unscaled(x: Value, weights: Array) -> tuple[Value, Array]:
    """Move a scaler's division into the weights, where it rounds no more than the product does.

    Its subtraction stays, since a large mean would cancel digits behind the product.
    """
    step = x.step
    if step is None or step.operator != "Div" or step.operands[0].width != x.width:
        return x, weights
    if (scales := constant_row(step.operands[1], x.width)) is None:
        return x, weights
    with np.errstate(all="ignore"):
        divided = weights / scales[:, None]
    is_normal = np.isfinite(divided) & (np.abs(divided) >= np.finfo(x.dtype).tiny)
    if not (is_normal | ((weights == 0) & (divided == 0))).all():
        return x, weights
    return step.operands[0].at_most(x.accuracy), divided


def _of_entries(entries: Entries, columns: Origins, weights: Array) -> Value:
    """Add in the model's own type, since float32 drifts over the terms of a long document."""
    dtype = np.result_type(entries.values.dtype, weights.dtype)
    table = np.zeros((entries.width, weights.shape[1]), dtype)
    np.add.at(table, columns.keys, weights)
    return entries.with_values(entries.values.cast(dtype)).times(table)


def _of_category(codes: Value, columns: Origins, weights: Array) -> Value:
    keys, places = np.unique(columns.keys, return_inverse=True)
    off, on = columns.off.astype(DOUBLE), columns.on.astype(DOUBLE)
    table = np.tile(off @ weights, (len(keys) + 1, 1))
    np.add.at(table, places, (on - off)[:, None] * weights)
    return category_rows(codes, keys, table.astype(weights.dtype))
