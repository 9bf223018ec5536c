"""Bins and categories: `cut`, `Categorical`, `.cat` and `get_dummies`."""

import contextlib
import functools
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import Mask
from onnx_parity.convert.tracing.objects.batches import Accessor, of_batch
from onnx_parity.convert.tracing.objects.conversions import as_array
from onnx_parity.convert.tracing.objects.grids import SINGLE, Array, Series, slots_of, source_of
from onnx_parity.convert.tracing.objects.registry import attribute, function, method
from onnx_parity.convert.tracing.objects.tables import Dummies, Table
from onnx_parity.convert.tracing.operations.curves import edges_below
from onnx_parity.convert.tracing.operations.mapping import require_fixed
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import casts
from onnx_parity.convert.tracing.values.cells import (
    OBJECT,
    TIMES,
    Cell,
    Kind,
    constant,
    flag,
    inferred,
    missing,
    number_of,
    whole,
)
from onnx_parity.convert.tracing.values.lookups import from_table, place_among
from onnx_parity.convert.tracing.values.operators import compared
from onnx_parity.graph.values import BOOL

_FIXED = "Give the categories of the training rows, as in `pd.Categorical(column, categories)`."


class Categorical(Array):
    """Its one slot has a categorical type, which an array cannot have."""

    owner, real_type = "Categorical", pd.Categorical


def _column(thing: Any) -> Series:
    if isinstance(thing, Series):
        return thing
    array = as_array(thing)
    if array.slots.shape != (1,):
        current().refuse_use("on more than one column")
    rows = array.rows.renumbered() if array.axis == 0 else SINGLE
    return Series(array.slots[0], rows)


def _like(thing: Any, cell: Cell) -> Any:
    if isinstance(thing, Series):
        return thing.like(cell)
    array = as_array(thing)
    return (Categorical if cell.is_categorical else Array)(slots_of([cell]), array.axis, array.rows)


@function(pd.cut)
def _cut(
    x: Any,
    bins: Any,
    right: bool = True,
    labels: Any = None,
    *,
    include_lowest: bool = False,
    **options: Any,
) -> Any:
    require_fixed(bins, labels)
    if np.ndim(bins) == 0:
        return of_batch("lets `cut` choose the edges", "Pass the edges from the training rows.")
    if options.get("retbins") or isinstance(bins, pd.IntervalIndex):
        current().refuse_use("with `retbins` or an IntervalIndex", "Pass a list of edges.")
    edges, column = np.unique(np.asarray(bins, float)), _column(x)
    cut = functools.partial(
        pd.cut, bins=bins, right=right, labels=labels, include_lowest=include_lowest, **options
    )
    # A value for each interval and beyond the ends, and the lowest edge itself.
    real = cut(pd.Series([np.nan, *(edges[1:] if right else edges[:-1]), np.nan, edges[0]]))
    with current().within(column.rows.mask, is_scalar=False, in_pandas=True):
        place = edges_below(column.cell, edges, counts_equal=not right)
        place = place.replaced(number_of(column.cell).cast(float).equals(edges[0]), len(edges) + 1)
    answers = [
        value if pd.isna(value) or labels is not False else int(value)
        for value in real.astype(object)
    ]
    current().intervals += [own for own in answers if isinstance(own, pd.Interval)]
    cell = from_table(place, answers)
    return _like(x, inferred(cell) if labels is False else cell.typed(real.dtype))


@function(pd.Categorical)
def _categorical(
    values: Any, categories: Any = None, ordered: Any = None, dtype: Any = None
) -> Any:
    require_fixed(categories)
    dtype = dtype or pd.CategoricalDtype(categories, bool(ordered))
    return _like(as_array(values), casts.categorical(_column(values).cell, dtype))


@method("Categorical", "astype")
def _astype(values: Categorical, dtype: Any) -> Any:
    return as_array(_column(values).attribute("astype")(dtype))


@attribute("Series", "cat")
def _cat(column: Series) -> Accessor:
    return Accessor("cat", column, type(pd.Series([], dtype="category").cat))


def _target(thing: Any) -> Any:
    return getattr(thing, "target", thing)


@attribute("cat Categorical", "categories")
def _categories(thing: Any) -> Any:
    categories = _column(_target(thing)).dtype.categories
    return of_batch("lets pandas find the categories", _FIXED) if categories is None else categories


@attribute("cat Categorical", "codes")
def _codes(thing: Any) -> Any:
    column = _column(_target(thing))
    if column.dtype.categories is None:
        return _categories(thing)
    dtype = pd.Categorical([], dtype=column.dtype).codes.dtype
    return _like(
        _target(thing), whole(place_among(column.cell, list(column.dtype.categories)), dtype)
    )


@method("cat", "set_categories reorder_categories")
def _set_categories(accessor: Accessor, new_categories: Any, ordered: Any = None) -> Any:
    column = accessor.target
    dtype = pd.CategoricalDtype(
        new_categories, column.dtype.ordered if ordered is None else ordered
    )
    return column.like(casts.categorical(column.cell, dtype))


@method("cat", "add_categories")
def _add_categories(accessor: Accessor, new_categories: Any) -> Any:
    column = accessor.target
    if column.dtype.categories is None:
        return column.like(column.cell)
    dtype = pd.Categorical([], dtype=column.dtype).add_categories(new_categories).dtype
    return column.like(column.cell.typed(dtype))


def _is_written_as(cell: Cell, text: str) -> Mask:
    """Tell whether `str` of the value is this text."""
    candidates: list[Any] = [text] if cell.has(Kind.TEXT) else []
    candidates += [text == "True"] if cell.has(Kind.BOOL) and text in ("True", "False") else []
    for kind, read in ((Kind.INT, int), (Kind.FLOAT, float)):
        with contextlib.suppress(ValueError):
            candidates += [read(text)] if cell.has(kind) and str(read(text)) == text else []
    return compared(np.equal, cell, constant(candidates[0])) if candidates else False


def _dummies(column: Series, prefix: str, *, dummy_na: bool, drop_first: bool, dtype: Any) -> Table:
    trace, cell = current(), column.cell

    def indicator(mask: Mask) -> Cell:
        return casts.astype(flag(mask, BOOL), dtype or bool)

    def named(name: Any) -> Cell | None:
        if not isinstance(name, str) or not name.startswith(prefix):
            return None
        mask = _is_written_as(cell, name.removeprefix(prefix))
        return None if mask is False else indicator(mask)

    categories = getattr(cell.dtype, "categories", None)
    names, cells = [], []
    if categories is None and (cell.has(*TIMES) or cell.dtype == np.float32):
        trace.refuse_use("on dates or float32", "Turn them into text or integers first.")
    if dummy_na and cell.dtype.kind in "iu" and not cell.is_nullable:  # NaN makes the names floats
        cell = casts.astype(cell, float)
    if categories is None:
        with trace.within(column.rows.mask, is_scalar=False):
            casts.stop_where_filled(cell)
    if categories is not None:
        place = place_among(cell, list(categories))
        categories = categories.insert(len(categories), np.nan)[:-1] if dummy_na else categories
        names = [f"{prefix}{own}" if prefix else own for own in categories][drop_first:]
        cells = [indicator(place.equals(n)) for n in range(drop_first, len(categories))]
    elif drop_first:
        trace.refuse_batch(
            "drops the batch's first category in `get_dummies`",
            "Leave `drop_first` out: `reindex` drops that column anyway.",
        )
    elif not prefix and not cell.has(Kind.TEXT):
        trace.refuse_use("on numbers without a `prefix`")
    if dummy_na:
        names, cells = (
            [*names, f"{prefix}nan" if prefix else np.nan],
            [*cells, indicator(missing(cell))],
        )
    table = Table(names, cells, column.rows)
    table.dummies = [Dummies.of_categories(named)] if categories is None else []
    return table


@function(pd.get_dummies)
def _get_dummies(
    data: Any,
    prefix: Any = None,
    prefix_sep: Any = "_",
    dummy_na: bool = False,
    columns: Any = None,
    *,
    drop_first: bool = False,
    dtype: Any = None,
) -> Table:
    if not isinstance(prefix_sep, str):
        current().refuse_use("with several separators", "Call it once for each.")
    make = functools.partial(_dummies, dummy_na=dummy_na, drop_first=drop_first, dtype=dtype)
    if not isinstance(data, Table):
        return make(_column(data), "" if prefix is None else f"{prefix}{prefix_sep}")
    if columns is None:
        types = (source_of(slot).dtype for slot in data.slots)
        is_text = [
            own == OBJECT or isinstance(own, pd.StringDtype | pd.CategoricalDtype) for own in types
        ]
        columns = data.names[is_text]
    found: Table = data.attribute("drop")(columns=list(columns))
    for number, name in enumerate(columns):
        own = (
            name
            if prefix is None
            else prefix
            if isinstance(prefix, str)
            else prefix[name if isinstance(prefix, dict) else number]
        )
        part = make(data[name], f"{own}{prefix_sep}")
        found = found.like([*found.slots, *part.slots], [*found.names, *part.names])
        found.dummies += part.dummies
    return found
