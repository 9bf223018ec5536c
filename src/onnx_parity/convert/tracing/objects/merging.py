"""Joins the results of the paths through a function into one result."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import Mask, both, either, negated, settled
from onnx_parity.convert.tracing.objects.base import Unusable
from onnx_parity.convert.tracing.objects.conversions import (
    NO_ROWS,
    as_array,
    lifted,
    unified,
    value_cell,
)
from onnx_parity.convert.tracing.objects.forms import (
    form_of,
    forms_of,
    is_record,
    noted,
    with_parts,
)
from onnx_parity.convert.tracing.objects.grids import Array, Row, Series, cell_in, slots_of
from onnx_parity.convert.tracing.objects.scalars import Scalar, scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.state import fields_of
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    VARIES,
    Cell,
    constant,
    first_of,
    inferred,
    kind_of,
)

Paths = Sequence[tuple[Mask, Any]]


def merged_cells(options: Sequence[tuple[Mask, Cell]]) -> Cell:
    """Paths that give the same constant share one condition."""
    groups: dict[Any, tuple[list[Mask], Cell]] = {}
    for mask, cell in options:
        key = id(cell) if cell.constant is VARIES else (type(cell.constant), repr(cell.constant))
        groups.setdefault(key, ([], cell))[0].append(mask)
    return first_of([(either(*masks), cell) for masks, cell in groups.values()])


def _as_row(thing: Any) -> Any:
    if isinstance(thing, pd.Series):
        return Row([constant(value) for value in thing], thing.index)
    return thing


def merged(paths: Paths) -> Any:
    """Return the thing of the first condition that holds.

    Things of several forms become one as a table would hold them, with NaN for an absent key.
    `resolved` gives each form back.
    """
    options = [(both(mask, inner), own) for mask, thing in paths for inner, own in forms_of(thing)]
    keys = [form_of(own) for _, own in options]
    if len(set(keys)) == 1:
        return _merged(options)
    groups = defaultdict[Any, list[tuple[Mask, Any]]](list)
    earlier: Mask = False
    for key, (mask, own) in zip(keys, options, strict=True):
        groups[key].append((both(mask, negated(earlier)), own))
        earlier = either(earlier, mask)
    each = [(either(*(mask for mask, _ in own)), _merged(own)) for own in groups.values()]
    each = [(mask, own) for mask, own in each if mask is not False] or each[-1:]
    if len(each) == 1:
        return each[0][1]
    found = _merged(each)
    current().forms[id(found)] = found, [*each[:-1], (True, each[-1][1])]
    return found


def _merged(paths: Paths) -> Any:
    masks, things = [mask for mask, _ in paths], [_as_row(lifted(thing)) for _, thing in paths]
    first = things[0]
    if all(thing is first for thing in things):
        return first
    for thing in (thing for thing in things if isinstance(thing, Unusable)):
        return thing.plain()

    def of(parts: Sequence[Any]) -> Any:
        return merged(list(zip(masks, parts, strict=True)))

    are_records = is_record(first) and len({form_of(thing) for thing in things}) == 1
    if are_records or all(isinstance(thing, dict) for thing in things):
        each = [fields_of(thing) if are_records else thing for thing in things]
        keys = dict.fromkeys(key for own in each for key in own)
        parts = {key: of([own.get(key, np.nan) for own in each]) for key in keys}
        return noted(with_parts(first, parts), things)
    if all(isinstance(thing, Row) and thing.labels.equals(first.labels) for thing in things):
        columns = zip(*(thing.cells() for thing in things), strict=True)
        cells = [merged_cells(list(zip(masks, own, strict=True))) for own in columns]
        return Row(cells, first.labels)
    if all(isinstance(thing, Table | Series) for thing in things):
        return merged_rows(list(zip(masks, things, strict=True)))
    are_sequences = all(isinstance(thing, list | tuple) for thing in things)
    if are_sequences and len({len(thing) for thing in things}) == 1:
        items = [of(own) for own in zip(*things, strict=True)]
        if hasattr(first, "_fields"):
            return type(first)(*items)
        return noted(items, things) if isinstance(first, list) else tuple(items)
    if any(isinstance(thing, Array | np.ndarray) for thing in things):
        return _merged_arrays(masks, [as_array(thing) for thing in things])
    if all(isinstance(thing, Scalar | list) or kind_of(thing) for thing in things):
        return scalar(merged_cells(list(zip(masks, map(value_cell, things), strict=True))))
    kinds = " or ".join(sorted({getattr(own, "real_type", type(own)).__name__ for own in things}))
    what = f"gives different objects ({kinds}) on different paths"
    return Unusable(current().refusal(what, "Return numbers or text, in one shape on every path."))


def merged_rows(paths: Paths) -> Any:
    """Join tables or columns, each of which counts in the rows that meet its condition."""
    paths = [(mask, own) for mask, own in paths if settled(mask) is not False] or paths[:1]
    first = paths[0][1]
    for _, own in paths:
        is_alike = type(own) is type(first) and own.rows.index == first.rows.index
        if not is_alike or (isinstance(own, Table) and not own.closed().names.equals(first.names)):
            what = "joins tables that differ in their columns or their index"
            return Unusable(current().refusal(what, "Give each the same ones."))
    rows = replace(first.rows, mask=either(*(both(mask, own.rows.mask) for mask, own in paths)))
    cells = []
    for place in range(len(first.slots)):
        cell = merged_cells([(mask, cell_in(own.slots[place])) for mask, own in paths])
        cells.append(inferred(cell) if cell.dtype is None else cell)
    if isinstance(first, Table):
        return Table(first.names, cells, rows)
    return Series(cells[0], rows, first.name)


def _merged_arrays(masks: Sequence[Mask], arrays: Sequence[Array]) -> Array:
    if any(own.axis is not None or own.slots.shape != arrays[0].slots.shape for own in arrays):
        current().refuse("gives arrays of different shapes on different paths")
    each = zip(*(array.slots.flat for array in arrays), strict=True)
    cells = (merged_cells(list(zip(masks, map(cell_in, own), strict=True))) for own in each)
    return Array(unified(slots_of(cells, arrays[0].slots.shape)), None, NO_ROWS)
