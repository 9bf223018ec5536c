"""A cell: what one column holds in a row. It has a case for each kind of value that it can be."""

import datetime
import enum
import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import (
    Mask,
    both,
    either,
    negated,
    picked,
    picked_mask,
    settled,
)
from onnx_parity.convert.tracing.trace import current
from onnx_parity.graph.dates import NAT
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, TEXT, Value

OBJECT = np.dtype(object)
LARGEST_EXACT = 2**53
VARIES: Any = object()
SAME_SORT = "Give both to `pd.to_datetime` first."


class Kind(enum.Enum):
    """Each has an example as its value."""

    BOOL = True
    INT = 2
    FLOAT = 1.5
    TEXT = "a"
    NONE = None
    NAN = np.nan  # among other things than floats
    DATE = pd.Timestamp("2001-02-03")
    DURATION = pd.Timedelta(days=1)
    LIST = ()


NUMBERS = (Kind.BOOL, Kind.INT, Kind.FLOAT)
TIMES = (Kind.DATE, Kind.DURATION)
GAPS = (Kind.NONE, Kind.NAN)
WORDS = {Kind.TEXT: "text", Kind.NONE: "None", Kind.DATE: "dates", Kind.DURATION: "spans of time"}
WORDS |= {Kind.LIST: "lists", Kind.BOOL: "booleans", Kind.NAN: "NaN"}
WORDS |= {Kind.INT: "integers", Kind.FLOAT: "floats"}


@dataclass(frozen=True, eq=False)
class Items:
    """A list of any length, along the second axis. Absent items may lie anywhere."""

    cell: "Cell"
    present: Value


@dataclass(frozen=True, eq=False)
class Case:
    when: Mask
    # A `Mask` for BOOL, `Items` for LIST, None for a gap, and else a `Value`. Integers are float64
    # unless they are too large for it. Times are int64 nanoseconds.
    value: Any = None


@dataclass(frozen=True, eq=False)
class Cell:
    all_cases: Mapping[Kind, Case]  # exactly one holds in each row
    dtype: Any = None  # of its column or its NumPy scalar, or None for an object of Python
    # Whether it is an integer or a float depends on the rows: an integer may be NaN or a fraction.
    widened: bool = False
    constant: Any = VARIES
    is_day: bool = False  # whether its dates are `date` objects, and not timestamps

    @classmethod
    def of(cls, kind: Kind, value: Any, dtype: Any = None, *, widened: bool = False) -> "Cell":
        return cls({kind: Case(True, value)}, dtype, widened)

    @property
    def cases(self) -> Mapping[Kind, Case]:
        """The cases that the path leaves possible."""
        if len(self.all_cases) == 1 and next(iter(self.all_cases.values())).when is True:
            return self.all_cases
        cases = {k: Case(settled(case.when), case.value) for k, case in self.all_cases.items()}
        left = {kind: case for kind, case in cases.items() if case.when is not False}
        if len(left) == 1:
            return {kind: Case(True, case.value) for kind, case in left.items()}
        return left or dict(self.all_cases)

    def when(self, *kinds: Kind) -> Mask:
        cases = self.cases
        if all(kind in kinds for kind in cases):
            return True
        return either(*(case.when for kind, case in cases.items() if kind in kinds))

    def has(self, *kinds: Kind) -> bool:
        return any(kind in kinds for kind in self.cases)

    def value(self, kind: Kind) -> Any:
        return self.all_cases[kind].value

    def typed(self, dtype: Any) -> "Cell":
        """Only the type knows the zone of a date, so a single value keeps that."""
        is_kept = self.zone is not None and (dtype is None or dtype == OBJECT)
        return self if is_kept and self.has(Kind.DATE) else replace(self, dtype=dtype)

    @property
    def zone(self) -> Any:
        """The time zone, or None for UTC too."""
        zone = getattr(self.dtype, "tz", None)
        return None if zone is None or str(zone) == "UTC" else zone

    @property
    def is_python(self) -> bool:
        return self.dtype is None or self.dtype == OBJECT

    @property
    def is_categorical(self) -> bool:
        return isinstance(self.dtype, pd.CategoricalDtype)

    @property
    def is_nullable(self) -> bool:
        return getattr(self.dtype, "na_value", None) is pd.NA


@functools.cache
def text_dtype() -> Any:
    """Return the type that the installed pandas gives a column of text."""
    return pd.Series(["a"]).dtype


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    if isinstance(dtype, pd.CategoricalDtype) and dtype.categories is not None:
        dtype = dtype.categories.dtype
    if isinstance(dtype, np.dtype):
        return dtype
    found = getattr(dtype, "numpy_dtype", OBJECT)
    return OBJECT if found.kind == "U" else found


def kind_of(value: Any) -> Kind | None:
    """Return the kind of a constant, or None if a cell cannot hold it."""
    if value is None:
        return Kind.NONE
    if isinstance(value, str | pd.Interval):
        return Kind.TEXT
    if isinstance(value, bool | np.bool_):
        return Kind.BOOL
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return Kind.DURATION
    if isinstance(value, int | np.integer):
        return Kind.INT
    if isinstance(value, float | np.floating) or value is pd.NA:
        return Kind.NAN if pd.isna(value) else Kind.FLOAT
    return Kind.DATE if isinstance(value, datetime.date | np.datetime64) else None


def is_day(value: Any) -> bool:
    return isinstance(value, datetime.date) and not isinstance(value, datetime.datetime)


def stored(values: Sequence[Any], kind: Kind) -> np.ndarray[Any, Any]:
    """Return constants of one kind as a graph holds them."""
    if kind is Kind.TEXT:
        return np.array([str.__str__(v) if isinstance(v, str) else str(v) for v in values], TEXT)
    if kind in TIMES:
        make = pd.Timestamp if kind is Kind.DATE else pd.Timedelta
        return np.array([NAT if pd.isna(v) else make(v).as_unit("ns").value for v in values], INT)
    if kind is Kind.INT and any(LARGEST_EXACT < abs(v) < 2**63 for v in values):
        return np.array(values, INT)
    return np.array(values, BOOL if kind is Kind.BOOL else DOUBLE)


def constant(value: Any) -> Cell:
    trace = current()
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        texts = trace.for_each_row(trace.constant(value or [""], TEXT))
        present = trace.for_each_row(trace.constant([True] * len(value) or [False], BOOL))
        return Cell.of(Kind.LIST, Items(Cell.of(Kind.TEXT, texts), present))
    if (kind := kind_of(value)) is None:
        trace.refuse(
            f"puts a value of the type {type(value).__name__} among the values of the rows",
            "A file holds numbers, booleans, text and dates.",
        )
    if kind is Kind.DATE and str(getattr(value, "tzinfo", None)) not in ("None", "UTC"):
        trace.refuse("uses a date in a time zone", "Give dates in UTC, or without a zone.")
    trace.has_na |= value is pd.NA
    dtype = value.dtype if isinstance(value, np.number | np.bool_) and kind not in TIMES else None
    held: Any = bool(value) if kind is Kind.BOOL else None
    if kind not in (Kind.BOOL, *GAPS):
        array = stored([value], kind)
        held = trace.constant(array, FLOAT if dtype == FLOAT else array.dtype)
    return Cell({kind: Case(True, held)}, dtype, constant=value, is_day=is_day(value))


def flag(mask: Mask, dtype: Any = None) -> Cell:
    return Cell.of(Kind.BOOL, settled(mask), dtype)


def whole(value: Value, dtype: Any = None) -> Cell:
    """Return a count or an index as a cell."""
    return Cell.of(Kind.INT, value.cast(DOUBLE), dtype)


def spread(value: Value, like: Value) -> Value:
    return value.op("Expand", like.op("Shape", dtype=INT), width=like.width)


def _picked(kind: Kind, mask: Mask, if_true: Any, if_false: Any) -> Any:
    if kind is Kind.BOOL:
        return picked_mask(mask, if_true, if_false)
    if kind is Kind.LIST:
        return if_true if if_true is if_false else _picked_items(mask, if_true, if_false)
    if kind is Kind.INT and if_true.dtype != if_false.dtype:
        if_true, if_false = if_true.cast(INT), if_false.cast(INT)
    return None if kind in GAPS else picked(mask, if_true, if_false)


def _picked_items(mask: Mask, if_true: Items, if_false: Items) -> Items:
    as_value = current().as_value
    first = Items(if_true.cell, as_value(both(mask, if_true.present)))
    return chained(first, Items(if_false.cell, as_value(both(negated(mask), if_false.present))))


def chained(first: Items, second: Items) -> Items:
    """Return the items of one list of texts, and then those of another."""
    if any(set(own.cell.cases) != {Kind.TEXT} for own in (first, second)):
        current().refuse("joins lists of other things than text")
    left, right = (spread(own.cell.value(Kind.TEXT), own.present) for own in (first, second))
    present = first.present.op("Concat", second.present, axis=1)
    return Items(Cell.of(Kind.TEXT, left.op("Concat", right, axis=1)), present)


def chosen(mask: Mask, if_true: Cell, if_false: Cell) -> Cell:
    """The result keeps a type that both have, and else is an object of Python."""
    dtype = if_true.dtype if _are_equal(if_true.dtype, if_false.dtype) else None
    for own, rest in ((if_true, if_false), (if_false, if_true)) if dtype is None else ():
        if own.zone is not None and rest.has(Kind.DATE):
            current().refuse("mixes dates of different time zones", "Convert them to one first.")
        dtype = dtype if own.zone is None else own.dtype
    if isinstance(mask := settled(mask), bool):
        return (if_true if mask else if_false).typed(dtype)
    first, second, cases = if_true.cases, if_false.cases, {}
    for kind in (kind for kind in Kind if kind in first or kind in second):
        one, other = first.get(kind, Case(False)), second.get(kind, Case(False))
        when = picked_mask(mask, one.when, other.when)
        if both(mask, one.when) is False:
            cases[kind] = Case(when, other.value)
        elif both(negated(mask), other.when) is False:
            cases[kind] = Case(when, one.value)
        else:
            cases[kind] = Case(when, _picked(kind, mask, one.value, other.value))
    cases = {kind: case for kind, case in cases.items() if case.when is not False}
    widened = if_true.widened or if_false.widened
    return Cell(cases, dtype, widened, is_day=Kind.DATE in cases and _are_days(if_true, if_false))


def _are_days(*cells: Cell) -> bool:
    """A column of timestamps turns a `date` into one of its own."""
    dated = [own for own in cells if own.has(Kind.DATE) and own.constant is not pd.NaT]
    sorts = {own.is_day for own in dated}
    if len(sorts) > 1 and all(own.is_python for own in dated):
        current().refuse("mixes `date` objects with timestamps", SAME_SORT)
    return sorts == {True}


def _are_equal(first: Any, second: Any) -> bool:
    """To NumPy, None is float64."""
    return first is not None and second is not None and bool(first == second)


def first_of(options: Iterable[tuple[Mask, Cell]]) -> Cell:
    """Return the cell of the first condition that holds, and the last cell if none does."""
    *others, (_, found) = options
    for mask, cell in reversed(others):
        found = chosen(mask, cell, found)
    return found


def only(cell: Cell, *kinds: Kind) -> Cell:
    """Return a cell that means nothing in the rows where it has none of the kinds."""
    return replace(cell, all_cases={k: case for k, case in cell.cases.items() if k in kinds})


def text_of(cell: Cell) -> Value:
    """The text means nothing where the cell is none."""
    if not cell.has(Kind.TEXT):
        return current().constant("", TEXT)
    text: Value = cell.value(Kind.TEXT)
    return text


def number_of(cell: Cell) -> Value:
    """Return the cell as one number, which is NaN where it is none."""
    trace = current()
    found: Value | None = None
    if cell.when(*NUMBERS) is not True:
        found = trace.constant(np.nan, FLOAT if _are_equal(cell.dtype, FLOAT) else DOUBLE)
    for kind, case in cell.cases.items():
        if kind in NUMBERS:
            own: Any = settled(case.value) if kind is Kind.BOOL else case.value
            if kind is Kind.BOOL:
                own = trace.constant(own, DOUBLE) if isinstance(own, bool) else own.cast(DOUBLE)
            found = own if found is None else picked(case.when, own, found)
    assert found is not None
    return found


def may_be_nan(cell: Cell, kind: Kind) -> bool:
    if cell.constant is not VARIES:
        return False
    return kind is Kind.FLOAT or (
        kind is Kind.INT and cell.widened and cell.value(kind).dtype != INT
    )


def missing(cell: Cell) -> Mask:
    found = [cell.when(*GAPS)]
    for kind, case in cell.cases.items():
        if may_be_nan(cell, kind):
            found.append(both(case.when, case.value.is_nan()))
        elif kind in TIMES:
            value = current().times_of_day.get(case.value.name, case.value)
            found.append(both(case.when, value.equals(NAT)))
    return either(*found)


def count_of(present: Value) -> Value:
    return present.cast(DOUBLE).reduced()


def truth(cell: Cell) -> Mask:
    """As `bool(value)`."""
    if cell.constant is not VARIES:
        return cell.constant is pd.NA or bool(cell.constant)
    found: list[Mask] = []
    for kind, case in cell.cases.items():
        if kind is Kind.BOOL:
            own = case.value
        elif kind is Kind.LIST:
            own = count_of(case.value.present) > 0
        elif kind in (Kind.DATE, *GAPS):
            own = kind is not Kind.NONE
        else:
            own = negated(case.value.equals("" if kind is Kind.TEXT else 0))
        found.append(both(case.when, own))
    return either(*found)


def as_number(cell: Cell, dtype: Any = None) -> Cell:
    """Return a cell with one case, in which anything but a number is NaN."""
    kinds = set(cell.cases)
    if len(kinds) == 1 and kinds <= set(NUMBERS):
        return cell.typed(dtype)
    has_integers = cell.has(Kind.BOOL, Kind.INT)
    if Kind.FLOAT in kinds or not has_integers:
        return Cell.of(Kind.FLOAT, number_of(cell), dtype, widened=has_integers or cell.widened)
    widened = cell.widened or not kinds <= set(NUMBERS)
    return Cell.of(Kind.INT, number_of(cell), dtype, widened=widened)


def inferred(cell: Cell) -> Cell:
    """Return a cell in the type that pandas gives a column of such objects."""
    kinds = set(cell.cases)
    present = kinds - set(GAPS)
    if kinds == {Kind.BOOL}:
        return cell.typed(BOOL)
    if present <= {Kind.INT, Kind.FLOAT} and kinds != {Kind.NONE}:
        number = as_number(cell)
        if isinstance(cell.dtype, np.dtype) and cell.dtype.kind in "fiu" and kinds == present:
            return number.typed(cell.dtype)
        if number.has(Kind.INT):
            return number.typed(INT)
        return Cell.of(Kind.FLOAT, number_of(number).cast(DOUBLE), DOUBLE, widened=number.widened)
    if present == {Kind.TEXT}:
        return as_text_column(cell, text_dtype())
    if len(present) == 1 and not cell.is_day and (kind := present.pop()) in TIMES:
        value = picked(cell.when(kind), cell.value(kind), current().constant(NAT, INT))
        is_typed = cell.dtype is not None and cell.dtype.kind in "mM"
        return Cell.of(kind, value, cell.dtype if is_typed else pd.Series([kind.value]).dtype)
    return cell.typed(OBJECT)


def as_text_column(cell: Cell, dtype: Any) -> Cell:
    """pandas' own types of text have one kind of gap."""
    if dtype == OBJECT or not cell.has(Kind.NONE):
        return cell.typed(dtype)
    return chosen(cell.when(Kind.NONE), constant(np.nan), cell).typed(dtype)


def in_column(cell: Cell, old: Cell) -> Cell:
    """Return a column of which pandas has replaced some values, in its old type if that fits."""
    dtype, present = old.dtype, set(cell.cases) - set(GAPS)
    if old.is_python or old.is_categorical or (old.has(Kind.NONE) and cell.has(Kind.NONE)):
        return cell.typed(dtype)
    if present <= {Kind.TEXT} and numpy_dtype(dtype) == OBJECT:
        return as_text_column(cell, dtype)
    if present <= {Kind.INT, Kind.FLOAT} and dtype.kind == "f":
        return Cell.of(Kind.FLOAT, number_of(cell).cast(FLOAT if dtype == FLOAT else DOUBLE), dtype)
    if present <= {Kind.INT, Kind.FLOAT} and dtype.kind in "iu":
        # pandas keeps the integers if every new value is whole.
        number = as_number(cell)
        widened = number.widened or number.has(Kind.FLOAT)
        if old.widened and not old.is_nullable and (gaps := missing(old)) is not False:
            current().filled[number_of(number).name] = gaps
        return Cell.of(Kind.INT, number_of(number), dtype, widened=widened)
    if dtype.kind in "mM" and Kind.TEXT in present:  # pandas reads it as a time if it can
        current().refuse("puts text into a column of dates or spans", "Use `pd.Timestamp`.")
    return inferred(cell.typed(dtype if dtype.kind in "mM" else None))


def _value_names(cell: Cell) -> list[str]:
    return [case.value.name for case in cell.cases.values() if isinstance(case.value, Value)]


def stop_on_na(cell: Cell) -> None:
    """A single value does not know whether its gap is NaN or `pd.NA`."""
    trace = current()
    if not (cell.is_python and (trace.has_na or trace.nullable)):
        return
    if trace.has_na or trace.nullable & trace.graph.used_by(_value_names(cell)):
        trace.limit(missing(cell), "the code tells `pd.NA` from NaN")


def as_python(cell: Cell) -> Cell:
    """As `item()`, which pandas calls on the values that it hands to a function."""
    current().nullable.update(_value_names(cell) if cell.is_nullable else ())
    if cell.has(Kind.FLOAT) and cell.value(Kind.FLOAT).dtype == FLOAT:
        own = cell.all_cases[Kind.FLOAT]
        cases = {**cell.all_cases, Kind.FLOAT: Case(own.when, own.value.cast(DOUBLE))}
        return Cell(cases, None, cell.widened)
    return cell.typed(None)
