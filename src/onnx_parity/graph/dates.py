"""Dates and durations as int64 nanoseconds, element by element.

Nothing here uses `Min`, `Max`, `Clip`, `Sign` or `ReduceSum`: in some releases of onnxruntime they
take an int64 through int32 or float64. The parts of `NAT` are arbitrary.
"""

from collections.abc import Callable

from onnx_parity.graph.values import INT, Value

NAT = -(2**63)
MICROSECOND = 1000
MILLISECOND = 1000 * MICROSECOND
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

_LAST_DAY = (2**63 - 1) // DAY  # so many whole days fit on each side of 1970
_ERA = 146_097  # the days of 400 years, after which the calendar repeats
_FROM_MARCH_OF_YEAR_0 = 719_468  # days until 1970
_MONTH_LENGTHS = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]


def floor_divided(x: Value, y: Value | int) -> Value:
    """Return Python's `x // y`. Where `y` is 0 the result is arbitrary."""
    divisor = _safe_divisor(x, y)
    signs_differ = (x < 0).op("Xor", divisor < 0)
    was_rounded_up = signs_differ.op("And", x.op("Mod", divisor).equals(0).op("Not"))
    quotient = x.op("Div", divisor) - was_rounded_up.cast(INT)
    if isinstance(y, Value):
        return quotient.replaced(y.equals(-1), 0 - x)
    return 0 - x if y == -1 else quotient


def remainder(x: Value, y: Value | int) -> Value:
    """Return Python's `x % y`. Where `y` is 0 the result is arbitrary."""
    return x.op("Mod", _safe_divisor(x, y))


def _safe_divisor(x: Value, y: Value | int) -> Value:
    """The processor traps on a division by 0, and on that of the smallest int64 by -1."""
    if isinstance(y, Value):
        return y.replaced(y.equals(0).op("Or", y.equals(-1)), 1)
    return x.constant(1 if y in (0, -1) else y)


def _civil(days: Value) -> tuple[Value, Value, Value]:
    """Return year, month and day. Years are counted from March, so that a leap day comes last."""
    shifted = days + _FROM_MARCH_OF_YEAR_0  # positive, so that `/` rounds down
    of_era = remainder(shifted, _ERA)
    years = (of_era - of_era / 1460 + of_era / 36_524 - of_era / (_ERA - 1)) / 365
    of_year = of_era - (years * 365 + years / 4 - years / 100)
    months = (of_year * 5 + 2) / 153
    year = years + shifted / _ERA * 400 + (months >= 10).cast(INT)
    return year, remainder(months + 2, 12) + 1, of_year - (months * 153 + 2) / 5 + 1


def _days_since_1970(year: Value, month: Value, day: Value) -> Value:
    years = year - (month <= 2).cast(INT)
    of_year = (remainder(month + 9, 12) * 153 + 2) / 5 + day - 1
    return years * 365 + years / 4 - years / 100 + years / 400 + of_year - _FROM_MARCH_OF_YEAR_0


def _is_leap(year: Value) -> Value:
    period = year.constant(4).replaced(remainder(year, 100).equals(0), 400)
    return year.op("Mod", period).equals(0)


def _month_length(year: Value, month: Value) -> Value:
    """A month that does not exist has no days."""
    known = month.replaced((month < 1).op("Or", month > 12), 0)
    return known.look_up(_MONTH_LENGTHS, INT) + _is_leap(year).op("And", month.equals(2)).cast(INT)


def _day_of_year(days: Value) -> Value:
    one = days.constant(1)
    return days - _days_since_1970(_civil(days)[0], one, one) + 1


def _weekday(x: Value) -> Value:
    return remainder(floor_divided(x, DAY) + 3, 7)  # 1970 began on a Thursday


def _of_date(part: Callable[[Value, Value, Value], Value]) -> Callable[[Value], Value]:
    return lambda x: part(*_civil(floor_divided(x, DAY)))


def _count(unit: int, within: int) -> Callable[[Value], Value]:
    return lambda x: remainder(x, within) / unit


def _starts(months: int) -> Callable[[Value], Value]:
    return _of_date(lambda _, m, d: d.equals(1).op("And", remainder(m - 1, months).equals(0)))


def _ends(months: int) -> Callable[[Value], Value]:
    return _of_date(
        lambda y, m, d: d.equals(_month_length(y, m)).op("And", remainder(m, months).equals(0))
    )


# By the names of pandas' attributes.
PARTS: dict[str, Callable[[Value], Value]] = {
    "year": _of_date(lambda year, _month, _day: year),
    "month": _of_date(lambda _year, month, _day: month),
    "day": _of_date(lambda _year, _month, day: day),
    "hour": _count(HOUR, DAY),
    "minute": _count(MINUTE, HOUR),
    "second": _count(SECOND, MINUTE),
    "microsecond": _count(MICROSECOND, SECOND),
    "nanosecond": lambda x: remainder(x, MICROSECOND),
    **dict.fromkeys(("dayofweek", "day_of_week", "weekday"), _weekday),
    **dict.fromkeys(("dayofyear", "day_of_year"), lambda x: _day_of_year(floor_divided(x, DAY))),
    "quarter": _of_date(lambda _year, month, _day: (month + 2) / 3),
    **dict.fromkeys(
        ("days_in_month", "daysinmonth"), _of_date(lambda y, m, _: _month_length(y, m))
    ),
    "is_month_start": _starts(1),
    "is_month_end": _ends(1),
    "is_quarter_start": _starts(3),
    "is_quarter_end": _ends(3),
    "is_year_start": _starts(12),
    "is_year_end": _ends(12),
    "is_leap_year": _of_date(lambda year, _month, _day: _is_leap(year)),
}
DURATION_PARTS: dict[str, Callable[[Value], Value]] = {
    "days": lambda x: floor_divided(x, DAY),
    "seconds": _count(SECOND, DAY),
    "microseconds": _count(MICROSECOND, SECOND),
    "nanoseconds": lambda x: remainder(x, MICROSECOND),
}


def iso_calendar(x: Value) -> tuple[Value, Value, Value]:
    """Return ISO 8601's year, week and day. A week belongs to the year of its Thursday."""
    weekday = _weekday(x)
    thursday = floor_divided(x, DAY) - weekday + 3
    return _civil(thursday)[0], (_day_of_year(thursday) + 6) / 7, weekday + 1


def is_in_calendar(year: Value, month: Value, day: Value) -> Value:
    """Return whether a month has such a day, whether or not nanoseconds reach its year."""
    return (day >= 1).op("And", day <= _month_length(year, month))


def from_parts(year: Value, month: Value, day: Value) -> tuple[Value, Value]:
    """Return a date's midnight, and whether it exists and fits in nanoseconds. Else it is `NAT`."""
    days = _days_since_1970(year, month, day)
    # The test of the year rules out a count of days that has wrapped around.
    fits = (abs(days) <= _LAST_DAY).op("And", (year > 0).op("And", year < 10_000))
    is_valid = is_in_calendar(year, month, day).op("And", fits)
    return (days * DAY).replaced(is_valid.op("Not"), NAT), is_valid
