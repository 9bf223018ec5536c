"""Joins the results of the paths through a function into one result."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import Mask, both, either, settled
from onnx_parity.convert.tracing.objects.base import Unusable
from onnx_parity.convert.tracing.objects.conversions import (
    NO_ROWS,
    as_array,
    lifted,
    unified,
    value_cell,
)
from onnx_parity.convert.tracing.objects.grids import Array, Row, Series, cell_in, slots_of
from onnx_parity.convert.tracing.objects.scalars import Scalar, scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    VARIES,
    Cell,
    constant,
    first_of,
    inferred,
    kind_of,
)
from onnx_parity.frameworks.code.ownership import is_users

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


def is_record(thing: Any) -> bool:
    """Tell whether a thing is a plain object of the user's, all of which is in its attributes."""
    own = type(thing).__mro__[:-1]
    is_plain = all(is_users(cls) and "__slots__" not in vars(cls) for cls in own)
    return bool(own) and is_plain and not hasattr(thing, "__copy__")


def origins_of(thing: Any) -> set[int]:
    """Return the ids of the real objects that a copied or merged one stands for."""
    return current().origins.setdefault(id(thing), (thing, {id(thing)}))[1]


def noted(made: Any, sources: Sequence[Any]) -> Any:
    current().origins[id(made)] = made, set().union(*map(origins_of, sources))
    return made


def merged(paths: Paths) -> Any:
    masks, things = [mask for mask, _ in paths], [_as_row(lifted(thing)) for _, thing in paths]
    first = things[0]
    if all(thing is first for thing in things):
        return first
    for thing in (thing for thing in things if isinstance(thing, Unusable)):
        return thing.plain()

    def of(parts: Sequence[Any]) -> Any:
        return merged(list(zip(masks, parts, strict=True)))

    if all(isinstance(thing, dict) for thing in things):
        keys = dict.fromkeys(key for thing in things for key in thing)
        return noted(
            {key: of([thing.get(key, np.nan) for thing in things]) for key in keys}, things
        )
    if _are_alike_records(things):
        made = copy.copy(first)
        vars(made).update(of([vars(thing) for thing in things]))
        return noted(made, things)
    if all(isinstance(thing, Row) and thing.labels.equals(first.labels) for thing in things):
        each = zip(*(thing.cells() for thing in things), strict=True)
        cells = [merged_cells(list(zip(masks, own, strict=True))) for own in each]
        return Row(cells, first.labels)
    if all(isinstance(thing, Table | Series) for thing in things):
        return merged_rows(list(zip(masks, things, strict=True)))
    are_sequences = all(isinstance(thing, list | tuple) for thing in things)
    if are_sequences and len({len(thing) for thing in things}) == 1:
        parts = [of(own) for own in zip(*things, strict=True)]
        if hasattr(first, "_fields"):
            return type(first)(*parts)
        return noted(parts, things) if isinstance(first, list) else tuple(parts)
    if any(isinstance(thing, Array | np.ndarray) for thing in things):
        return _merged_arrays(masks, [as_array(thing) for thing in things])
    if all(isinstance(thing, Scalar | list) or kind_of(thing) for thing in things):
        return scalar(merged_cells(list(zip(masks, map(value_cell, things), strict=True))))
    kinds = " or ".join(sorted({getattr(own, "real_type", type(own)).__name__ for own in things}))
    what = f"gives different objects ({kinds}) on different paths"
    return Unusable(current().refusal(what, "Return numbers or text, in one shape on every path."))


def _are_alike_records(things: Sequence[Any]) -> bool:
    if len({type(own) for own in things}) > 1 or not is_record(things[0]):
        return False
    return len({frozenset(vars(own)) for own in things}) == 1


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
