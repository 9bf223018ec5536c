"""Finds the rows of a probe that a model or a file accepts, when it refuses the whole batch."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, is_numeric
from onnx_parity.inputs.probes.context import ProbeContext

Accepts = Callable[[Array], bool]  # given the indices of some rows
Cells = tuple[tuple[int, str], ...]  # each is a column and a value
_ONE_BY_ONE = 8  # refused rows come in runs, and halving those takes twice the calls
_MOST_CALLS = 400  # of users' code, which may be slow


def accepted_rows(context: ProbeContext, columns: Columns, accepts: Accepts) -> Array:
    """Rows that have the same unusual cells are refused alike, so one stands for all of them."""
    rows = np.arange(len(columns[0]))
    for index in set(context.can_hold_nan) - set(context.open_to_nan):
        rows = rows[~np.isnan(columns[index][rows])]
    if not len(rows) or (len(rows) < len(columns[0]) and accepts(rows)):
        return rows
    unusual = _unusual_cells(context, columns, rows)
    firsts: dict[object, int] = {}
    leaders = np.array([firsts.setdefault(cells or row, row) for row, cells in unusual.items()])
    if context.structure.own_code:
        kept = _accepted_by_code(np.unique(leaders), unusual, accepts)
        return _largest_first(rows[np.isin(leaders, kept)], accepts)
    rows = rows[np.isin(leaders, list(by_halving(np.unique(leaders), accepts)))]
    return np.array(list(by_halving(rows, accepts)), int)


def by_halving(rows: Array, accepts: Accepts) -> Iterator[int]:
    if len(rows) and accepts(rows):
        yield from rows
    elif len(rows) > 1:
        for part in np.array_split(rows, 2 if len(rows) > _ONE_BY_ONE else len(rows)):
            yield from by_halving(part, accepts)


def _accepted_by_code(rows: Array, unusual: dict[int, Cells], accepts: Accepts) -> Array:
    """Rows with one unusual cell come first. They show which cells spoil the other rows."""
    is_plain = np.array([len(unusual[row]) <= 1 for row in rows])
    kept = _largest_first(rows[is_plain], accepts)
    refused = {cell for row in np.setdiff1d(rows[is_plain], kept) for cell in unusual[row]}
    others = [row for row in rows[~is_plain] if refused.isdisjoint(unusual[row])]
    return np.concatenate([kept, _largest_first(np.array(others, int), accepts)])


def _largest_first(rows: Array, accepts: Accepts) -> Array:
    """As `by_halving`, but it drops the rows that are still in doubt after many calls."""
    pieces, kept = deque([rows] if len(rows) else []), [rows[:0]]
    for _ in range(_MOST_CALLS):
        if not pieces:
            break
        if accepts(piece := pieces.popleft()):
            kept.append(piece)
        elif len(piece) > 1:
            pieces += np.array_split(piece, 2 if len(piece) > _ONE_BY_ONE else len(piece))
    return np.sort(np.concatenate(kept))


def _unusual_cells(context: ProbeContext, columns: Columns, rows: Array) -> dict[int, Cells]:
    """Return for each row its values that the real rows do not have."""
    unusual: dict[int, list[tuple[int, str]]] = {row: [] for row in rows.tolist()}
    for index, (column, real) in enumerate(zip(columns, context.columns, strict=True)):
        if not is_numeric(column):
            column, real = column.astype(str), real.astype(str)
        for row in rows[~np.isin(column[rows], real) & (column[rows] == column[rows])].tolist():
            unusual[row].append((index, str(column[row])))
    return {row: tuple(cells) for row, cells in unusual.items()}
