"""Dates and spans of time in cells: their parts, their arithmetic, and reading them from text."""

import calendar
import datetime
import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.parsing import dates as parsing
from onnx_parity.convert.tracing.examples import examples_of
from onnx_parity.convert.tracing.masks import Mask, both, either, negated, picked
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    GAPS,
    NUMBERS,
    OBJECT,
    SAME_SORT,
    TIMES,
    VARIES,
    Cell,
    Kind,
    chosen,
    constant,
    flag,
    missing,
    number_of,
    text_dtype,
    text_of,
)
from onnx_parity.convert.tracing.values.texts import parsed, text_cell
from onnx_parity.graph import dates, zones
from onnx_parity.graph.dates import DAY, NAT, SECOND
from onnx_parity.graph.stops import stopping
from onnx_parity.graph.values import BOOL, DOUBLE, INT, TEXT, Value

_UNITS = {
    "D": DAY,
    "h": dates.HOUR,
    "m": dates.MINUTE,
    "s": SECOND,
    "ms": 10**6,
    "us": 1000,
    "ns": 1,
}
_SUMS = {
    (np.add, Kind.DATE, Kind.DURATION): Kind.DATE,
    (np.add, Kind.DURATION, Kind.DATE): Kind.DATE,
    (np.add, Kind.DURATION, Kind.DURATION): Kind.DURATION,
    (np.subtract, Kind.DATE, Kind.DATE): Kind.DURATION,
    (np.subtract, Kind.DATE, Kind.DURATION): Kind.DATE,
    (np.subtract, Kind.DURATION, Kind.DURATION): Kind.DURATION,
}
_OF_THE_CLOCK = ("hour", "minute", "second", "microsecond", "nanosecond")
_TOO_FAR = "a time is beyond what int64 nanoseconds hold"


def kind_in(cell: Cell) -> Kind:
    return Kind.DATE if cell.has(Kind.DATE) else Kind.DURATION


def nanoseconds(cell: Cell) -> Value:
    """Return `NAT` for a gap. Any other value than a time raises."""
    trace, kind = current(), kind_in(cell)
    if not cell.has(kind):
        trace.refuse_use("on values that are no dates", "Call `pd.to_datetime` first.")
    taken = (kind,) if trace.is_scalar else (kind, *GAPS)
    trace.raise_on(negated(cell.when(*taken)), TypeError("a value is not a date"))
    return picked(cell.when(kind), cell.value(kind), trace.constant(NAT, INT))


def _local(cell: Cell) -> Value:
    trace = current()
    if cell.zone is None:
        return nanoseconds(cell)
    found, is_unknown = zones.local_time(trace.for_each_row(nanoseconds(cell)), cell.zone)
    reason = "a date in a time zone is not between {} and {}".format(*zones.YEARS)
    return trace.limited(found, both(is_unknown, negated(missing(cell))), reason)


def without_zone(cell: Cell) -> Cell:
    """As `tz_localize(None)`."""
    if not hasattr(cell.dtype, "tz"):
        return cell
    return _time(Kind.DATE, _local(cell), missing(cell), np.dtype(f"M8[{_unit(cell)}]"))


def require_no_zone(cell: Cell) -> None:
    if cell.zone is not None:
        current().refuse_use("in a time zone", "Call `.dt.tz_localize(None)` first.")


def _unit(cell: Cell) -> str:
    if isinstance(cell.constant, np.datetime64 | np.timedelta64):
        return np.datetime_data(cell.constant.dtype)[0]
    if cell.is_python:
        return str(getattr(cell.constant, "unit", "us"))
    return str(getattr(cell.dtype, "unit", None) or np.datetime_data(cell.dtype)[0])


def _time(kind: Kind, value: Value, gaps: Mask, dtype: Any) -> Cell:
    return Cell.of(kind, picked(gaps, current().constant(NAT, INT), value), dtype)


def _number(kind: Kind, value: Value, gaps: Mask, dtype: Any) -> Cell:
    number = picked(gaps, current().constant(np.nan, DOUBLE), value.cast(DOUBLE))
    return Cell.of(kind, number, None if current().is_scalar else dtype, widened=kind is Kind.INT)


def part(cell: Cell, name: str) -> Cell:
    """Return an attribute such as `year` or `days`."""
    table = dates.PARTS if cell.has(Kind.DATE) else dates.DURATION_PARTS
    if name not in table:
        current().refuse_use("on these values", "Call `pd.to_datetime` first.")
    if (
        name in _OF_THE_CLOCK
        and cell.has(Kind.DATE)
        and (known := current().times_of_day.get(cell.value(Kind.DATE).name))
    ):
        cell = Cell.of(Kind.DATE, known, cell.dtype) if len(cell.cases) == 1 else cell
    found, gaps = table[name](_local(cell)), missing(cell)
    if found.dtype == BOOL:
        return flag(both(found, negated(gaps)), None if current().is_scalar else BOOL)
    return _number(Kind.INT, found, gaps, INT if name == "days" else np.dtype("int32"))


def iso_calendar(cell: Cell) -> dict[str, Cell]:
    parts = zip(("year", "week", "day"), dates.iso_calendar(_local(cell)), strict=True)
    return {name: _number(Kind.INT, own, missing(cell), pd.UInt32Dtype()) for name, own in parts}


def total_seconds(cell: Cell) -> Cell:
    unit = _UNITS[_unit(cell)]
    seconds = (nanoseconds(cell) / unit).cast(DOUBLE) / (SECOND / unit)
    return _number(Kind.FLOAT, seconds, missing(cell), DOUBLE)


def _text(cell: Cell, text: Value) -> Cell:
    found = chosen(missing(cell), constant(np.nan), text_cell(text))
    return found.typed(None if current().is_scalar else text_dtype())


def name_of(cell: Cell, unit: str) -> Cell:
    names = calendar.day_name if unit == "weekday" else calendar.month_name
    return _text(cell, dates.PARTS[unit](_local(cell)).look_up(list(names), TEXT))


def written(cell: Cell, layout: str) -> Cell:
    if "%z" in layout.lower():
        require_no_zone(cell)
    if current().is_scalar:
        current().raise_on(missing(cell), ValueError("NaT cannot be written"))
    try:
        return _text(cell, parsing.formatted_dates(_local(cell), layout))
    except parsing.UnknownFormatError as error:
        current().refuse_use(f"with {error}")


def floored(cell: Cell, step: int, how: str = "floor") -> Cell:
    """`how` may also be "ceil", or "round", which takes a tie to the even step."""
    require_no_zone(cell)
    value = _local(cell)
    rest = dates.remainder(value, step)
    found = value - rest
    if how != "floor":
        is_odd = dates.remainder(dates.floor_divided(value, step), 2)
        goes_up = rest > 0 if how == "ceil" else rest * 2 + is_odd > step
        found = found.replaced(goes_up, found + step)
    return _time(kind_in(cell), found, missing(cell), cell.dtype)


def shifted(cell: Cell, offset: Any, sign: int) -> Cell:
    """Add a `DateOffset`. A day beyond the end of the new month becomes its last."""
    if type(offset) in (pd.offsets.MonthBegin, pd.offsets.MonthEnd) and not offset.normalize:
        return _to_month_edge(cell, offset.n * sign, is_end=type(offset) is pd.offsets.MonthEnd)
    counts = {name: count * offset.n * sign for name, count in offset.kwds.items()}
    are_counts = counts and all(name[-1] == "s" for name in counts)
    if type(offset) is not pd.DateOffset or offset.normalize or not are_counts:
        current().refuse_use(f"with {offset}", "A `Timedelta` or a `DateOffset` of counts works.")
    require_no_zone(cell)
    if months := counts.pop("years", 0) * 12 + counts.pop("months", 0):
        value = picked(missing(cell), current().constant(0, INT), _local(cell))
        year, month, day = (dates.PARTS[name](value) for name in ("year", "month", "day"))
        count = year * 12 + month + (months - 1)
        year, month = dates.floor_divided(count, 12), dates.remainder(count, 12) + 1
        first, is_valid = dates.from_parts(year, month, day * 0 + 1)
        last = dates.PARTS["days_in_month"](first)
        value = first + (day.replaced(day > last, last) - 1) * DAY + dates.remainder(value, DAY)
        is_far = either(negated(is_valid), year <= 1677, year >= 2262)
        cell = _time(
            Kind.DATE, current().limited(value, is_far, _TOO_FAR), missing(cell), cell.dtype
        )
    cell = replace(cell, is_day=False)
    return computed(np.add, cell, constant(pd.Timedelta(**counts or {"days": 0})))


def _to_month_edge(cell: Cell, count: int, *, is_end: bool) -> Cell:
    """A date between two edges takes its first step to the next one, and a step of 0 goes up."""
    day, length = (dates.PARTS[name](nanoseconds(cell)) for name in ("day", "days_in_month"))
    first = _time(Kind.DATE, nanoseconds(cell) - (day - 1) * DAY, missing(cell), cell.dtype)

    def edge(months: int) -> Cell:
        return shifted(first, pd.DateOffset(months=months + is_end, days=-int(is_end)), 1)

    between = count - (count > 0) + (not is_end)
    return chosen(day.equals(length if is_end else 1), edge(count), edge(between))


def ordinal(cell: Cell) -> Value:
    return dates.floor_divided(_local(cell), DAY) + datetime.date(1970, 1, 1).toordinal()


def day_of(cell: Cell) -> Cell:
    return as_day(floored(without_zone(cell), DAY).typed(None if current().is_scalar else OBJECT))


def as_day(cell: Cell) -> Cell:
    return replace(cell, is_day=True)


def counted(cell: Cell, dtype: Any) -> Cell:
    """As `astype("int64")`, which counts in the column's own unit."""
    is_coarse = current().in_pandas and _UNITS[_unit(cell)] > SECOND  # pandas has made it seconds
    if dtype != INT or cell.is_python or is_coarse:
        current().refuse_use(f"from dates to {dtype}")
    count = dates.floor_divided(nanoseconds(cell), _UNITS[_unit(cell)])
    return Cell.of(Kind.INT, picked(missing(cell), current().constant(NAT, INT), count), INT)


def in_unit(cell: Cell, dtype: Any) -> Cell:
    require_no_zone(cell)
    if str(dtype).endswith(("[M]", "[Y]", "[W]")):
        current().refuse_use(f"to {dtype}", "Use `.dt.year` and `.dt.month`.")
    found = (cell if cell.has(Kind.DATE) else to_datetime(cell, layout="ISO8601")).typed(dtype)
    return floored(found, _UNITS[_unit(found)])


def from_count(cell: Cell, kind: Kind, unit: int, dtype: Any) -> Cell:
    count, gaps = number_of(cell).cast(DOUBLE), missing(cell)
    is_known = both(count.op("Floor").equals(count), abs(count) < 2.0**63 / unit)
    exact = number_of(cell) if number_of(cell).dtype == INT else count
    value = picked(is_known, exact, exact.constant([[0]])).cast(INT) * unit
    reason = f"a count of time is a fraction, or {_TOO_FAR}"
    value = current().limited(value, both(negated(is_known), negated(gaps)), reason)
    return _time(kind, value, gaps, dtype)


def to_datetime(
    cell: Cell,
    *,
    layout: str | None = None,
    coerces: bool = False,
    dayfirst: bool = False,
    utc: bool = False,
    unit: str | None = None,
) -> Cell:
    trace = current()
    if cell.has(Kind.DATE) and cell.when(Kind.DATE, *GAPS) is True:
        example = Kind.DATE.value.date() if cell.is_day else Kind.DATE.value
        dtype = pd.to_datetime(pd.Series([example])).dtype if cell.is_python else cell.dtype
        dtype = pd.DatetimeTZDtype(_unit(cell), "UTC") if utc else dtype
        return _time(Kind.DATE, cell.value(Kind.DATE), cell.when(*GAPS), dtype)
    if unit in _UNITS and cell.when(*NUMBERS, *GAPS) is True:
        dtype = pd.to_datetime(pd.Series([1]), unit=unit, utc=utc).dtype
        return from_count(cell, Kind.DATE, _UNITS[unit], dtype)
    if cell.when(Kind.TEXT, *GAPS) is not True or unit:
        trace.refuse_use("on numbers without a `unit`, or on mixed values")
    if layout in (None, "mixed"):
        [texts] = examples_of([text_of(cell)], cell.when(Kind.TEXT))
        seen = list(dict.fromkeys(texts.ravel()))
        read = functools.partial(parsing.inferred_dates, examples=seen, dayfirst=dayfirst, utc=utc)
    else:
        read = functools.partial(parsing.parsed_dates, format=layout, utc=utc)
    dtype = pd.to_datetime(pd.Series(["2001-02-03"]), utc=utc).dtype
    found = _read(cell, read, dtype, coerces=coerces)
    is_today = layout in (None, "mixed") and parsing.is_time_of_day(seen, dayfirst)
    return _on_some_day(found) if is_today else found


def _on_some_day(cell: Cell) -> Cell:
    """A file does not know today's date. So it stops on any use but of the time of day."""
    value = cell.value(Kind.DATE)
    reason = f"the code takes today's date for a time of day at {current().place()}"
    unknown = stopping(value, value.equals(NAT).op("Not"), reason)
    current().times_of_day[unknown.name] = value
    return Cell.of(Kind.DATE, unknown, cell.dtype)


def strptime(cell: Cell, layout: str) -> Cell:
    return _read(cell, functools.partial(parsing.python_dates, format=layout), None, coerces=False)


def _read(cell: Cell, read: Any, dtype: Any, *, coerces: bool) -> Cell:
    trace = current()
    try:
        value, is_invalid = parsed(cell, read, "a date")
    except parsing.AmbiguousDatesError as error:
        trace.refuse_batch(f"lets pandas guess the format of dates ({error})", "Pass `format=`.")
    except parsing.UnknownFormatError as error:
        trace.refuse_use(f"with {error}", "Pass a `format=` of numbers and names of months.")
    if not coerces:
        trace.raise_on(is_invalid, ValueError("a text is not a date"))
    return _time(Kind.DATE, value, negated(cell.when(Kind.TEXT)), dtype)


def from_parts(year: Cell, month: Cell, day: Cell, *, coerces: bool) -> Cell:
    trace, numbers = current(), [number_of(own).cast(DOUBLE) for own in (year, month, day)]
    is_whole = both(*(both(own.op("Floor").equals(own), abs(own) < 1e5) for own in numbers))
    parts = [picked(is_whole, own, own.constant([[0]])).cast(INT) for own in numbers]
    value, is_valid = dates.from_parts(*parts)
    is_plain = both(is_whole, parts[0] > 1677, parts[0] < 2262, *(p >= 0 for p in parts))
    is_plain = both(is_plain, parts[1] < 100, parts[2] < 100)
    gaps = either(*map(missing, (year, month, day)))
    value = trace.limited(value, both(negated(is_plain), negated(gaps)), "a date has an odd part")
    if not coerces:
        trace.raise_on(both(negated(is_valid), negated(gaps)), ValueError("there is no such date"))
    return Cell.of(Kind.DATE, value, pd.to_datetime(pd.Series(["2001-02-03"])).dtype)


def _sum_type(kind: Kind, cells: tuple[Cell, ...]) -> Any:
    if current().is_scalar and all(cell.zone is None for cell in cells):
        return None
    unit = min((_unit(cell) for cell in cells), key=_UNITS.__getitem__)
    zone = next((c.dtype.tz for c in cells if hasattr(c.dtype, "tz")), None)
    if kind is Kind.DATE and zone:
        return pd.DatetimeTZDtype(unit, zone)
    return np.dtype(f"{'M' if kind is Kind.DATE else 'm'}8[{unit}]")


def _has_zone(cell: Cell) -> bool | None:
    """A single value that is in UTC does not know it."""
    if cell.constant is not VARIES:
        return getattr(cell.constant, "tzinfo", None) is not None
    return None if cell.is_python else hasattr(cell.dtype, "tz")


def require_same_sort(*cells: Cell) -> None:
    """Whether these can be compared depends on their container and on the release of pandas."""
    if not all(cell.has(Kind.DATE) and cell.constant is not pd.NaT for cell in cells):
        return
    if len({cell.is_day for cell in cells}) > 1:
        current().refuse("combines `date` objects with timestamps", SAME_SORT)
    if {True, False} <= set(map(_has_zone, cells)):
        current().refuse("combines dates that have a time zone with others", "Give both a zone.")


def computed(function: Any, *cells: Cell) -> Cell:
    trace, gaps = current(), either(*map(missing, cells))
    kinds = [kind_in(cell) if cell.has(*TIMES) else Kind.FLOAT for cell in cells]
    if function is np.multiply and set(kinds) == {Kind.DURATION, Kind.FLOAT}:
        span, count = cells if kinds[0] is Kind.DURATION else cells[::-1]
        if isinstance(span.constant, pd.Timedelta | np.timedelta64):
            unit = pd.Timedelta(span.constant).as_unit("ns").value
            return from_count(count, Kind.DURATION, unit, _sum_type(Kind.DURATION, (span,)))
    if Kind.FLOAT in kinds:
        trace.refuse_use("on times and other values", "Take `.dt.days` or `total_seconds()` first.")
    if trace.is_scalar:
        require_same_sort(*cells)
    values = [nanoseconds(cell) for cell in cells]
    x, y = values[0], values[-1]
    if kind := _SUMS.get((function, kinds[0], kinds[-1])):
        if are_days := kind is Kind.DATE and any(cell.is_day for cell in cells):
            x, y = (dates.floor_divided(own, DAY) * DAY for own in (x, y))  # it drops the hours
        operator = "Add" if function is np.add else "Sub"
        size = abs(x.cast(DOUBLE).op(operator, y.cast(DOUBLE)))
        found = trace.limited(x.op(operator, y), both(negated(gaps), size >= 2.0**63), _TOO_FAR)
        if are_days:
            return as_day(_time(kind, found, gaps, None if trace.is_scalar else OBJECT))
        return _time(kind, found, gaps, _sum_type(kind, cells))
    if len(set(kinds)) == 1 and function in (np.maximum, np.minimum):
        found = x.replaced(x < y if function is np.maximum else x > y, y)
        if all(cell.is_day for cell in cells):
            return as_day(_time(Kind.DATE, found, gaps, cells[0].dtype))
        return _time(kinds[0], found, gaps, _sum_type(kinds[0], cells))
    if Kind.DATE not in kinds and function in (np.abs, np.negative):
        found = x.replaced(x < 0, 0 - x) if function is np.abs else 0 - x
        return _time(Kind.DURATION, found, gaps, cells[0].dtype)
    if Kind.DATE not in kinds and function is np.divide:
        return _number(Kind.FLOAT, x.cast(DOUBLE) / y.cast(DOUBLE), gaps, DOUBLE)
    if Kind.DATE in kinds or function is not np.floor_divide:
        trace.refuse_use("on dates or spans of time")
    trace.limit(y.equals(0), "a span of time is divided by zero")
    trace.limit(not (trace.in_pandas or trace.is_scalar) and gaps, "NumPy divides NaT")
    return _number(Kind.INT, dates.floor_divided(x, y), gaps, INT)
