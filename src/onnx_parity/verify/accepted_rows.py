"""Finds the rows of a probe that a model or a file accepts, when it refuses the whole batch."""

from collections.abc import Callable, Iterator

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, is_numeric
from onnx_parity.inputs.probes.context import ProbeContext

Accepts = Callable[[Array], bool]  # given the indices of some rows
_ONE_BY_ONE = 8  # refused rows come in runs, and halving those takes twice the calls


def accepted_rows(context: ProbeContext, columns: Columns, accepts: Accepts) -> Array:
    """Rows that have the same unusual cells are refused alike, so one stands for all of them."""
    rows = np.arange(len(columns[0]))
    for index in set(context.can_hold_nan) - set(context.open_to_nan):
        rows = rows[~np.isnan(columns[index][rows])]
    if not len(rows) or (len(rows) < len(columns[0]) and accepts(rows)):
        return rows
    leaders = _first_alike(context, columns, rows)
    rows = rows[np.isin(leaders, list(by_halving(np.unique(leaders), accepts)))]
    return np.array(list(by_halving(rows, accepts)), int)


def by_halving(rows: Array, accepts: Accepts) -> Iterator[int]:
    if len(rows) and accepts(rows):
        yield from rows
    elif len(rows) > 1:
        for part in np.array_split(rows, 2 if len(rows) > _ONE_BY_ONE else len(rows)):
            yield from by_halving(part, accepts)


def _first_alike(context: ProbeContext, columns: Columns, rows: Array) -> Array:
    """Return for each row the first one with the same values that the real rows do not have."""
    unusual: dict[int, list[tuple[int, str]]] = {row: [] for row in rows.tolist()}
    for index, (column, real) in enumerate(zip(columns, context.columns, strict=True)):
        if not is_numeric(column):
            column, real = column.astype(str), real.astype(str)
        for row in rows[~np.isin(column[rows], real) & (column[rows] == column[rows])].tolist():
            unusual[row].append((index, str(column[row])))
    firsts: dict[object, int] = {}
    return np.array([firsts.setdefault(tuple(cells) or row, row) for row, cells in unusual.items()])
