"""Finds the stored rows for which a file holds other numbers than the model.

That proves nothing, since a file may store them in any form. It only says where to put rows.
"""

from collections.abc import Iterator

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.reading import all_nodes, all_tensors, attributes_of

_ROUNDING = 1e-5  # of a column's largest value
_LEAST_ROWS, _MOST_COLUMNS = 8, 2000


def differing_cells(file: onnx.ModelProto, table: Array) -> Iterator[tuple[int, int, float]]:
    """Yield the row, the column and the file's value, where a scaled copy of a column is off."""
    if len(table) < _LEAST_ROWS or table.shape[1] > _MOST_COLUMNS:
        return
    ours = _standardised(table)
    for theirs in _tables_of(file, len(table)):
        likeness = np.abs(_standardised(theirs).T @ ours)
        for copy, own in zip(theirs.T, likeness, strict=True):
            if own.max() > 0.5:
                column = int(own.argmax())
                yield from ((row, column, value) for row, value in _off(copy, table[:, column]))


def _tables_of(file: onnx.ModelProto, rows: int) -> Iterator[Array]:
    """Yield the file's constants that can be laid out with that many rows."""
    constants = [
        onnx.numpy_helper.to_array(tensor)
        for _, tensor in all_tensors(file)
        if tensor.dims and np.prod(tensor.dims) % rows == 0 and not tensor.external_data
    ]
    for node in (node for node in all_nodes(file) if node.op_type.startswith("SVM")):
        constants.append(np.array(attributes_of(node).get("support_vectors", ())))
    for values in constants:
        if values.dtype.kind in "fiu" and 0 < values.size <= rows * (_MOST_COLUMNS + 2):
            if rows in values.shape:
                values = np.moveaxis(values, values.shape.index(rows), 0)
            if values.size % rows == 0:
                yield np.nan_to_num(values.reshape(rows, -1).astype(float).clip(-1e100, 1e100))


def _standardised(table: Array) -> Array:
    """Leave out each column's extremes, so that one wild value does not hide the likeness."""
    filled = np.nan_to_num(table)
    low, high = np.partition(filled, (1, -2), axis=0)[[1, -2]]
    centred = filled.clip(low, high)
    centred -= centred.mean(axis=0)
    sizes = np.linalg.norm(centred, axis=0)
    return np.asarray(centred / np.where(sizes > 0, sizes, np.inf))


def _off(copy: Array, column: Array) -> Iterator[tuple[int, float]]:
    """Fit a line, without the few rows that are farthest from it."""
    rows = np.flatnonzero(~np.isnan(column))
    copy, column, few = copy[rows], column[rows], 1 + len(rows) // 100
    is_kept = np.ones(len(rows), bool)
    is_kept[np.abs(copy - np.median(copy)).argmax()] = False
    for _ in range(3):
        x, y = column[is_kept], copy[is_kept]
        if not len(x) or not (product := (x - x.mean()) @ (y - y.mean())):
            return
        implied = x.mean() + (copy - y.mean()) * ((x - x.mean()) ** 2).sum() / product
        gaps = np.abs(implied - column)
        is_kept = gaps <= np.partition(gaps, -1 - few)[-1 - few]
    off = np.flatnonzero(gaps > _ROUNDING * np.abs(column).max())
    if len(off) <= few:
        yield from zip(rows[off].tolist(), implied[off].tolist(), strict=True)
