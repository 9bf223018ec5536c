"""`to_datetime`, the parts of `.dt`, and the same on one date."""

import datetime
import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from onnx_parity.convert.text import regexes
from onnx_parity.convert.tracing.masks import both, negated
from onnx_parity.convert.tracing.objects.batches import Accessor
from onnx_parity.convert.tracing.objects.broadcasting import elementwise
from onnx_parity.convert.tracing.objects.grids import Series
from onnx_parity.convert.tracing.objects.registry import FUNCTIONS, attribute, function, method
from onnx_parity.convert.tracing.objects.scalars import Scalar, scalar
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.trace import current, deliberate
from onnx_parity.convert.tracing.values import numbers, texts, times
from onnx_parity.convert.tracing.values.cells import Cell, Kind, missing, whole
from onnx_parity.graph import dates

_BOTH = "dt value"
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:]{5}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?")


class _IsoDate(NamedTuple):
    year: Any
    week: Any
    weekday: Any


@attribute("Series", "dt")
def _dt(column: Series) -> Accessor:
    if getattr(column.dtype, "kind", "") not in ("m", "M"):
        raise deliberate(AttributeError("Can only use .dt accessor with datetimelike values"))
    return Accessor("dt", column, type(pd.Series([], dtype=column.dtype).dt))


def _each(change: Callable[[Cell], Cell], target: Any) -> Any:
    return elementwise(change, getattr(target, "target", target))


def _part(name: str, target: Any) -> Any:
    return _each(lambda cell: times.part(cell, name), target)


for _name in (*dates.PARTS, *dates.DURATION_PARTS):
    attribute("dt" if _name == "weekday" else _BOTH, _name)(functools.partial(_part, _name))
method("value", "weekday")(functools.partial(_part, "weekday"))
method("value", "isoweekday")(lambda date: _part("weekday", date) + 1)
method(_BOTH, "total_seconds")(functools.partial(_each, times.total_seconds))
method(_BOTH, "day_name")(functools.partial(_each, lambda cell: times.name_of(cell, "weekday")))
method(_BOTH, "month_name")(functools.partial(_each, lambda cell: times.name_of(cell, "month")))
method(_BOTH, "normalize")(functools.partial(_each, lambda cell: times.floored(cell, dates.DAY)))
attribute("dt", "date")(functools.partial(_each, times.day_of))
method("value", "date")(functools.partial(_each, times.day_of))


@method("value", "to_pydatetime")
def _to_pydatetime(date: Scalar) -> Scalar:
    times.require_no_zone(date.cell)  # a `datetime` adds to the time on the clock
    return date


@method(_BOTH, "strftime")
def _strftime(target: Any, date_format: str) -> Any:
    return _each(lambda cell: times.written(cell, date_format), target)


def _to_step(how: str, target: Any, freq: str) -> Any:
    step = pd.Timedelta(freq if freq[0].isdigit() else f"1{freq}").value
    return _each(lambda cell: times.floored(cell, step, how), target)


method(_BOTH, "floor")(functools.partial(_to_step, "floor"))
method(_BOTH, "ceil")(functools.partial(_to_step, "ceil"))
method("dt", "round")(functools.partial(_to_step, "round"))


@method("value", "toordinal")
@function(datetime.date.toordinal, pd.Timestamp.toordinal)
def _toordinal(date: Scalar) -> Any:
    with current().within(True, is_scalar=True):
        current().raise_on(missing(date.cell), ValueError("NaT has no ordinal"))
        return scalar(whole(times.ordinal(date.cell)))


@function(pd.DatetimeIndex)
def _datetime_index(data: Any) -> Accessor:
    """Its parts have no index of their own."""
    column = _to_datetime(data if isinstance(data, Series) else FUNCTIONS[pd.Series].run(data))
    unlabelled = Series(column.cell, column.rows.unlabelled(), column.name)
    return Accessor("dt", unlabelled, pd.DatetimeIndex)


@method(_BOTH, "isocalendar")
def _isocalendar(target: Any) -> Any:
    if isinstance(target, Scalar):
        with current().within(True, is_scalar=True):
            current().raise_on(missing(target.cell), ValueError("NaT has no week"))
            return _IsoDate(*map(scalar, times.iso_calendar(target.cell).values()))
    parts = times.iso_calendar(target.target.cell)
    return Table(list(parts), parts.values(), target.target.rows)


@attribute("value", "week weekofyear")
def _week(date: Scalar) -> Any:
    return _each(lambda cell: times.iso_calendar(cell)["week"], date)


@method("dt", "tz_localize tz_convert")
def _in_zone(accessor: Accessor, tz: Any) -> Any:
    column = accessor.target
    if current().operation == "tz_localize" and tz is None:
        return _each(times.without_zone, column)
    if current().operation == "tz_localize" and str(tz) != "UTC":
        fix = "Give the dates in UTC, and call `tz_convert`."
        current().refuse_use("with a zone, in which a time may be ambiguous", fix)
    real = getattr(pd.Series([], dtype=column.dtype).dt, current().operation)(tz)
    return column.like(column.cell.typed(real.dtype))


@function(pd.to_datetime)
def _to_datetime(
    arg: Any,
    errors: str = "raise",
    dayfirst: bool = False,
    yearfirst: bool = False,
    *,
    utc: Any = False,
    format: Any = None,
    unit: Any = None,
    infer_datetime_format: Any = None,
) -> Any:
    if errors not in ("raise", "coerce"):
        current().refuse_batch(f"uses `to_datetime` with errors={errors!r}", 'Pass "coerce".')
    if yearfirst and format is None:
        current().refuse_use("with `yearfirst`", "Give its `format`.")
    coerces = errors == "coerce"
    if isinstance(arg, Table | dict):
        names = {str(name).lower(): name for name in (arg.names if isinstance(arg, Table) else arg)}
        if set(names) != {"year", "month", "day"}:
            current().refuse_use("on other parts than year, month and day")
        parts = (arg[names[part]] for part in ("year", "month", "day"))
        return elementwise(functools.partial(times.from_parts, coerces=coerces), *parts)
    options = {
        "layout": format,
        "coerces": coerces,
        "dayfirst": dayfirst,
        "utc": bool(utc),
        "unit": unit,
    }
    return elementwise(lambda cell: _single(times.to_datetime(cell, **options)), arg)


def _single(cell: Cell) -> Cell:
    return cell.typed(None) if current().is_scalar else cell


@function(pd.Timestamp)
def _timestamp(ts_input: Scalar) -> Any:
    return _to_datetime(ts_input)


@function(datetime.datetime.strptime)
def _strptime(text: Any, layout: str) -> Any:
    def read(cell: Cell) -> Cell:
        texts.require_text(cell)
        return times.strptime(cell, layout)

    return elementwise(read, text)


@function(datetime.datetime.fromisoformat)
def _fromisoformat(text: Any) -> Any:
    def read(cell: Cell) -> Cell:
        texts.require_text(cell)
        found = times.to_datetime(cell, layout="ISO8601").typed(None)
        is_plain = texts.on_text(cell, regexes.found, _ISO, "fullmatch").value(Kind.BOOL)
        is_other = both(cell.when(Kind.TEXT), negated(is_plain))
        current().limit(is_other, "a date is not in the plain ISO form")
        return found

    return elementwise(read, text)


@function(datetime.datetime)
def _date(year: Any, month: Any, day: Any) -> Any:
    return elementwise(
        lambda *parts: times.from_parts(*parts, coerces=False).typed(None), year, month, day
    )


@function(datetime.date.fromisoformat)
def _day_from_text(text: Any) -> Any:
    if current().call(len, text) > len("2001-02-03"):
        raise deliberate(ValueError("a text is more than a date"))
    return elementwise(times.as_day, _fromisoformat(text))


@function(datetime.date)
def _day(year: Any, month: Any, day: Any) -> Any:
    return elementwise(times.as_day, _date(year, month, day))


@function(pd.to_timedelta)
def _to_timedelta(arg: Any, unit: str = "ns") -> Any:
    real = pd.to_timedelta(pd.Series([1]), unit=unit)

    def span(cell: Cell) -> Cell:
        if cell.has(Kind.DURATION):
            return cell
        return _single(
            times.from_count(
                numbers.numeric(cell), Kind.DURATION, real[0].as_unit("ns").value, real.dtype
            )
        )

    return elementwise(span, arg)


@function(datetime.timedelta, pd.Timedelta)
def _timedelta(**counts: Any) -> Any:
    for count in (own for own in counts.values() if isinstance(own, Scalar)):
        with current().within(True, is_scalar=True):
            current().raise_on(missing(count.cell), ValueError("a count of time is missing"))
    spans = [
        _to_timedelta(count, unit) if isinstance(count, Scalar) else pd.Timedelta(**{unit: count})
        for unit, count in counts.items()
    ]
    return sum(spans[1:], spans[0])
