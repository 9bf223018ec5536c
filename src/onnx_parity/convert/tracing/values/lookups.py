"""Looks cells up among fixed keys. The real operation is asked what each key gives."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.passes.mapping import mapped
from onnx_parity.convert.tracing.masks import Mask, both
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    GAPS,
    NUMBERS,
    OBJECT,
    SAME_SORT,
    TIMES,
    Case,
    Cell,
    Kind,
    chosen,
    constant,
    flag,
    is_day,
    kind_of,
    may_be_nan,
    numpy_dtype,
    stored,
    truth,
)
from onnx_parity.graph.dates import NAT
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, Value

Ask = Callable[[list[Any]], Sequence[Any]]  # from some values of one kind, to the answer for each


def from_table(index: Value, values: Sequence[Any]) -> Cell:
    """Return `values[index]`, as an object of Python."""
    kinds = [kind_of(value) for value in values]
    if None in kinds:
        constant(values[kinds.index(None)])  # which refuses it
        current().refuse("looks up lists")
    for value in (v for v in values if v is pd.NA or getattr(v, "tzinfo", None) is not None):
        constant(value)  # which notes the one, and refuses the other unless it is in UTC
    cases = {}
    for kind in (kind for kind in Kind if kind in kinds):
        is_own = np.array([own is kind for own in kinds])
        when: Mask = True if is_own.all() else index.look_up(is_own)
        if kind in GAPS:
            cases[kind] = Case(when)
            continue
        filler = values[kinds.index(kind)]
        table = stored([v if own else filler for v, own in zip(values, is_own, strict=True)], kind)
        cases[kind] = Case(when, index.look_up(table))
    return Cell(cases, is_day=any(map(is_day, values)))


def _candidates(cell: Cell, kind: Kind, keys: Sequence[Any]) -> list[Any]:
    """Return the values of a kind that may match one of the keys."""
    present = [key for key in keys if kind_of(key) and not pd.isna(key)]
    if kind in NUMBERS:
        numbers = [key for key in present if kind_of(key) in NUMBERS]
        dtype = cell.value(kind).dtype
        if dtype == INT:
            return [int(n) for n in numbers if abs(n) < 2**63 and n == int(n)]
        return [float(np.float32(n) if dtype == FLOAT else n) for n in numbers]
    if kind is Kind.DATE and not cell.is_python:
        texts = [key for key in present if isinstance(key, str)]
        present += list(pd.to_datetime(texts, errors="coerce", format="mixed").dropna())
    if kind is Kind.TEXT and current().intervals:  # (0, 2] equals (0.0, 2.0]
        if isinstance(own := getattr(cell.dtype, "categories", None), pd.IntervalIndex):
            return list(own)
        intervals = {key for key in present if isinstance(key, pd.Interval)}
        present += [interval for interval in current().intervals if interval in intervals]
    return [key for key in present if kind_of(key) is kind]


def require_plain_keys(cell: Cell, keys: Iterable[Any]) -> None:
    """Keys such as a `Decimal` or an interval match values that are not of their kind."""
    for key in {type(key): key for key in keys}.values():
        if isinstance(key, pd.Interval) and cell.has(*NUMBERS, *TIMES):
            current().refuse_use("with intervals as keys", "Use `pd.cut` with a list of edges.")
        if kind_of(key) is Kind.DATE and key is not pd.NaT and not _is_same_sort_of_date(cell, key):
            current().refuse("matches dates, timestamps and text with each other", SAME_SORT)
        is_plain = isinstance(key, tuple | list | dict | bytes) or not _has_own_equality(type(key))
        if not (kind_of(key) or is_plain):
            fix = "Use numbers, text or dates as keys."
            current().refuse_use(f"with keys of the type {type(key).__name__}", fix)


def _has_own_equality(cls: type) -> bool:
    return any("__eq__" in vars(own) for own in cls.__mro__[:-1])


def _is_same_sort_of_date(cell: Cell, key: Any) -> bool:
    if not cell.has(Kind.DATE):
        return not cell.has(Kind.TEXT)
    return not cell.is_python or cell.is_day == is_day(key)


def tabulated(cell: Cell, keys: Iterable[Any], ask: Ask, otherwise: Cell) -> Cell:
    """Return `ask`'s answer for a gap, a boolean or one of the keys, and else `otherwise`."""
    found, keys = otherwise, list(keys)
    if cell.zone is not None and any(kind_of(key) in (Kind.DATE, Kind.TEXT) for key in keys):
        current().refuse_use("in a time zone", "Call `.dt.tz_localize(None)` first.")
    require_plain_keys(cell, keys)
    for kind, case in cell.cases.items():
        if kind is Kind.LIST:
            current().refuse_use("on lists")
        if kind in GAPS:
            found = chosen(case.when, constant(ask([kind.value])[0]), found)
            continue
        if kind is Kind.BOOL:
            answer = chosen(case.value, *map(constant, ask([True, False])))
            found = chosen(case.when, answer, found)
            continue
        if may_be_nan(cell, kind) or kind in TIMES:
            is_gap = case.value.equals(NAT) if kind in TIMES else case.value.is_nan()
            answer = constant(ask([pd.NaT if kind in TIMES else np.nan])[0])
            found = chosen(both(case.when, is_gap), answer, found)
        own = _candidates(cell, kind, keys)
        # Sorted, since the order of a set differs between processes.
        distinct = dict(sorted(zip(stored(own, kind).tolist(), own, strict=True), key=_first))
        if distinct:
            count, answers = len(distinct), list(ask(list(distinct.values())))
            index = mapped(case.value, list(distinct), np.arange(count), count)
            answer = from_table(index, [*answers, answers[0]])
            found = chosen(both(case.when, index < count), answer, found)
    return found


def _first(pair: tuple[Any, Any]) -> Any:
    return pair[0]


def in_series(cell: Cell, operation: Callable[[Any], Any]) -> Ask:
    """Ask pandas, on a column of the cell's type."""

    def ask(values: list[Any]) -> list[Any]:
        dtype = numpy_dtype(cell.dtype) if cell.is_categorical else cell.dtype or OBJECT
        if isinstance(dtype, np.dtype) and dtype.kind in "iu" and isinstance(values[0], float):
            dtype = DOUBLE
        if cell.is_nullable:
            dtype = None if cell.has(*NUMBERS) else dtype
        return list(operation(pd.Series(values, dtype=dtype)).astype(object))

    return ask


def one_by_one(operation: Callable[[Any], Any]) -> Ask:
    return lambda values: [operation(value) for value in values]


def is_among(cell: Cell, keys: Iterable[Any], ask: Ask) -> Mask:
    return truth(tabulated(cell, keys, ask, flag(mask=False)))


def place_among(cell: Cell, keys: Sequence[Any]) -> Value:
    """Return the place of the key that equals the cell, or -1. A gap equals any gap."""
    index = pd.Index(list(keys), dtype=object, tupleize_cols=False)
    gaps = np.flatnonzero(index.isna())
    places = {key: place for place, key in reversed(list(enumerate(index)))}
    gap = int(gaps[0]) if len(gaps) else -1
    ask = one_by_one(lambda value: gap if pd.isna(value) else places.get(value, -1))
    place: Value = tabulated(cell, keys, ask, constant(-1)).value(Kind.INT)
    return place.cast(INT)
