"""Looks the values of a column up: `map`, `replace`, `isin` and joins with a fixed table."""

import collections
import copy
import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import negated
from onnx_parity.convert.tracing.objects.base import holds_stand_in
from onnx_parity.convert.tracing.objects.batches import of_batch
from onnx_parity.convert.tracing.objects.broadcasting import elementwise
from onnx_parity.convert.tracing.objects.grids import Rows, Series
from onnx_parity.convert.tracing.objects.registry import function, method
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.operations.arithmetic import PANDAS, unlabelled
from onnx_parity.convert.tracing.operations.building import side_by_side
from onnx_parity.convert.tracing.operations.strings import replaced_by_pattern
from onnx_parity.convert.tracing.operations.writing import in_place
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import casts
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    OBJECT,
    Cell,
    Kind,
    constant,
    flag,
    in_column,
    inferred,
    kind_of,
)
from onnx_parity.convert.tracing.values.lookups import (
    from_table,
    in_series,
    is_among,
    one_by_one,
    place_among,
    tabulated,
)
from onnx_parity.graph.values import BOOL, INT, Value

_NOT_GIVEN: Any = object()


def require_fixed(*things: Any) -> None:
    for thing in things:
        if hasattr(thing, "refusal"):
            thing.escaped()
    if holds_stand_in(*things):
        current().refuse_batch(f"gives `{current().operation}` values that come from the rows")


def mapped(column: Series, table: Any, na_action: Any = None) -> Series:
    """As `Series.map` with a dictionary or a Series."""
    require_fixed(table)
    default = np.nan
    if hasattr(table, "__missing__"):
        if not isinstance(table, collections.defaultdict | collections.Counter):
            current().refuse_use("with a dictionary that has its own `__missing__`", "Use `apply`.")
        table = copy.copy(table)
        default = copy.copy(table)[_NOT_GIVEN]
    cell = column.cell
    ask = in_series(cell, lambda own: own.map(table, na_action=na_action))
    found = inferred(tabulated(cell, list(table.keys()), ask, constant(default)))
    return column.like(_typed_as_mapped(found, cell, table, na_action))


def _typed_as_mapped(found: Cell, given: Cell, table: Any, na_action: Any) -> Cell:
    """`map` keeps the order of categories, and the size of the table's numbers."""
    if given.is_categorical and given.dtype.ordered and given.dtype.categories is not None:
        dtype = pd.Series([], dtype=given.dtype).map(table, na_action=na_action).dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return found.typed(dtype)
    dtype = None if hasattr(table, "__missing__") else pd.Series(table).dtype
    is_small = isinstance(dtype, np.dtype) and dtype.kind in "fiu" and dtype.itemsize < 8
    return casts.in_array(found, dtype) if is_small else found


def _replaced(cell: Cell, old: Any, new: Any) -> Cell:
    arguments = (old,) if new is _NOT_GIVEN else (old, new)
    keys = list(old) if isinstance(old, Mapping | list) else [old]
    ask = in_series(cell, lambda own: own.replace(*arguments))
    found = tabulated(cell, keys, ask, cell)
    if cell.is_categorical:
        return found.typed(pd.CategoricalDtype())
    if found.has(Kind.NONE):  # pandas makes objects of the column, but only if a value matches
        return found.typed(cell.dtype)
    return in_column(found, cell)


def _by_patterns(cell: Cell, pairs: list[tuple[Any, Any]]) -> Cell:
    """Whether a pattern applies is decided on the original text."""
    found = cell
    for old, new in pairs if cell.has(Kind.TEXT) else ():
        if not isinstance(old, str | re.Pattern):
            current().refuse_use("with patterns and other values", "Replace them in two steps.")
        found = replaced_by_pattern(cell, found, re.compile(old), new, is_alone=len(pairs) == 1)
    return in_column(found, cell) if found is not cell else cell


@method(PANDAS, "replace")
def _replace(
    target: Any,
    to_replace: Any = None,
    value: Any = _NOT_GIVEN,
    *,
    inplace: bool = False,
    regex: Any = False,
) -> Any:
    require_fixed(to_replace, value)
    if not isinstance(regex, bool):
        to_replace, regex = regex, True
    to_replace, value = map(_as_keys, (to_replace, value))
    if isinstance(target, Table):
        found = target.each(lambda own: _replace_in_table(own, to_replace, value, regex=regex))
        return in_place(target, found, inplace=inplace)
    if value is _NOT_GIVEN and not isinstance(to_replace, Mapping):
        of_batch("uses `replace` without a new value").escaped()
    change = functools.partial(_replaced, old=to_replace, new=value)
    if regex or isinstance(to_replace, re.Pattern):
        olds = list(to_replace) if isinstance(to_replace, Mapping | list) else [to_replace]
        news = list(to_replace.values()) if isinstance(to_replace, Mapping) else value
        news = news if isinstance(news, list) else [news] * len(olds)
        change = functools.partial(_by_patterns, pairs=list(zip(olds, news, strict=True)))
    return in_place(target, elementwise(change, target), inplace=inplace)


def _as_keys(given: Any) -> Any:
    if isinstance(given, pd.Series):
        return given.to_dict()
    is_list = pd.api.types.is_list_like(given) and not isinstance(given, Mapping)
    return list(given) if is_list else given


def _replace_in_table(column: Series, old: Any, new: Any, *, regex: bool) -> Any:
    """A table takes dictionaries by the names of its columns."""
    is_plain = isinstance(old, Mapping) and new is _NOT_GIVEN
    if not is_plain or (old and all(isinstance(own, Mapping) for own in old.values())):
        if any(isinstance(own, Mapping) and column.name not in own for own in (old, new)):
            return column
        old, new = (own[column.name] if isinstance(own, Mapping) else own for own in (old, new))
    return _replace(column, old, new, regex=regex)


@method(PANDAS, "isin")
def _isin(target: Any, values: Any) -> Any:
    require_fixed(values)
    if isinstance(target, Table) and isinstance(values, Mapping | pd.Series | pd.DataFrame):
        current().refuse_use("with a table of values", "Test each column.")
    keys = list(values)

    def test(cell: Cell) -> Cell:
        return flag(is_among(cell, keys, in_series(cell, lambda own: own.isin(values))), BOOL)

    return elementwise(test, target)


@function(np.isin)
def _numpy_isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    require_fixed(test_elements)

    def test(cell: Cell) -> Cell:
        ask = one_by_one(
            lambda value: np.isin(
                np.array([value], None if kind_of(value) in NUMBERS else object), test_elements
            )[0]
        )
        found = is_among(cell, np.ravel(test_elements).tolist(), ask)
        return flag(negated(found) if invert else found, BOOL)

    return elementwise(test, unlabelled(element))


def _places(keys: list[Cell], fixed: Any) -> Value:
    """Return the row of a fixed table that has all the keys, or -1."""
    if fixed.duplicated().any():
        current().refuse(
            "joins a table that has a key twice, which repeats rows",
            "Call `drop_duplicates` on that table's keys.",
        )
    found, known = None, np.zeros(len(fixed), INT)
    for cell, (_, column) in zip(keys, fixed.items(), strict=True):
        codes, distinct = pd.factorize(column.astype(object), use_na_sentinel=False)
        place = place_among(cell, list(distinct)) + 1
        found = place if found is None else found * (len(distinct) + 1) + place
        known = known * (len(distinct) + 1) + codes + 1
    assert found is not None
    if len(keys) == 1:
        return found - 1
    return place_among(Cell.of(Kind.INT, found), known.tolist())


def taken_rows(fixed: Any, places: Value) -> list[Cell]:
    """Return the columns of a fixed table at some places. At -1 they are missing."""
    found, index = [], places.replaced(places < 0, len(fixed))
    for _, column in fixed.items():
        gap = pd.NaT if column.dtype.kind in "mM" else np.nan
        cell = from_table(index, [*column.astype(object), gap])
        is_kept = isinstance(column.dtype, pd.CategoricalDtype) or column.dtype == OBJECT
        found.append(
            cell.typed(column.dtype) if is_kept else in_column(cell, cell.typed(column.dtype))
        )
    return found


def _names(keys: Any) -> list[Any]:
    return list(keys) if isinstance(keys, list | tuple | pd.Index) else [keys]


@method("DataFrame", "merge")
@function(pd.merge)
def _merge(
    left: Any,
    right: Any,
    how: str = "inner",
    on: Any = None,
    left_on: Any = None,
    right_on: Any = None,
    *,
    left_index: bool = False,
    right_index: bool = False,
    suffixes: Any = ("_x", "_y"),
    validate: Any = None,
    sort: bool = False,
) -> Table:
    if left_index and right_index and holds_stand_in(right) and isinstance(left, Table):
        return side_by_side(left, right, how, *suffixes)
    require_fixed(right)
    if how not in ("left", "inner") or left_index or sort or not isinstance(left, Table):
        current().refuse_batch("joins in a way that adds or reorders rows", 'Use `how="left"`.')
    right = right.to_frame() if isinstance(right, pd.Series) else right
    if on is None and left_on is None:
        on = [name for name in left.names if name in right.columns]
    ours = _names(left_on if on is None else on)
    theirs = [] if right_index else _names(right_on if on is None else on)
    if not right_index and set(theirs) - set(right.columns):
        right = right.reset_index()
    fixed = right.index.to_frame() if right_index else right[theirs]
    places = _places([left[name].cell for name in ours], fixed)
    added = right.drop(
        columns=[own for own, other in zip(theirs, ours, strict=False) if own == other]
    )
    shared = set(left.names) & set(added.columns)
    names = [
        f"{name}{suffix}" if name in shared and suffix else name
        for own, suffix in zip((left.names, added.columns), suffixes, strict=True)
        for name in own
    ]
    rows: Rows = left.rows.where(how == "left" or places >= 0)
    slots = [*left.slots, *taken_rows(added, places)]
    return left.like(slots, names, rows if right_index else rows.renumbered())


@method("DataFrame", "join")
def _join(
    table: Table,
    other: Any,
    on: Any = None,
    how: str = "left",
    lsuffix: str = "",
    rsuffix: str = "",
) -> Table:
    if on is None and holds_stand_in(other):
        return side_by_side(table, other, how, lsuffix, rsuffix)
    if on is None:
        of_batch("joins a fixed table to the rows by their index", "Pass `on=`.").escaped()
    return _merge(table, other, how, left_on=on, right_index=True, suffixes=(lsuffix, rsuffix))
