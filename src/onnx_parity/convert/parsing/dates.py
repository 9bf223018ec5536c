"""Reads dates from a flat tensor of texts as int64 nanoseconds, and writes them as text.

A date with an offset from UTC is given in UTC if the caller asks for `utc`. Else pandas keeps the
offset in the column's type, which a file cannot do, so any offset but zero is `beyond`.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from onnx_parity.convert.parsing.guessing import (
    AmbiguousDatesError,
    guessed_format,
    is_time_of_day,
    may_be_a_date,
    swaps_day_and_month,
)
from onnx_parity.convert.parsing.layouts import (
    NAMES,
    OFFSET,
    Layout,
    UnknownFormatError,
    items_of,
)
from onnx_parity.convert.parsing.numbers import Parsed
from onnx_parity.convert.parsing.pieces import SPACE, both, column, either, only, pieces, unless
from onnx_parity.convert.text.strings import matches
from onnx_parity.graph import dates
from onnx_parity.graph.dates import DAY, HOUR, MINUTE, NAT, PARTS, SECOND
from onnx_parity.graph.values import INT, TEXT, Value

__all__ = [
    "AmbiguousDatesError",
    "UnknownFormatError",
    "formatted_dates",
    "inferred_dates",
    "is_time_of_day",
    "parsed_dates",
    "python_dates",
]

_NOT_A_TIME = "|NaT|nat|NAT|nan|NaN|NAN"
_THE_CLOCK = "now|today"
_ISO_DAY = "|".join(
    rf"[0-9]{{4}}{mark}(?:1[0-2]|0?[1-9]){mark}(?:3[01]|[12][0-9]|0?[1-9])"
    for mark in ("-", "/", r"\.")
)
_ISO_CLOCK = r"[T ](?:2[0-3]|[01][0-9]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,9})?)?"
_ISO = f"(?:{_ISO_DAY})(?:{_ISO_CLOCK}(?:Z|{OFFSET})?)?"
_ISO_WITH_ANY_DIGITS = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?"
_ISO_POSSIBLE = rf"{SPACE}*(?:-[0-9]|[0-9]{{4}}|-[-./\\ ])(?:[-+./\\0-9T:Z]|{SPACE})*"

_Fields = Mapping[str, Value]  # by directive


def parsed_dates(texts: Value, format: str, *, utc: bool = False) -> Parsed:
    """As `pd.to_datetime(texts, format=format, utc=utc)`."""
    if format == "ISO8601":
        return _with_pandas_words(_iso_dates(texts, utc), texts)
    return _with_pandas_words(_in_layout(texts, Layout(format, "pandas"), utc), texts)


def python_dates(texts: Value, format: str) -> Parsed:
    """As `datetime.strptime(text, format)`."""
    return _in_layout(texts, Layout(format, "python"), utc=False)


def inferred_dates(
    texts: Value, examples: Sequence[str], dayfirst: bool = False, *, utc: bool = False
) -> Parsed:
    """As `pd.to_datetime` without a format, on each text alone and in a batch like `examples`."""
    found = guessed_format(examples, dayfirst)
    layout = Layout(found, "guessed")
    is_read = matches(texts, layout.exact())
    fields = _fields(only(texts, is_read), layout)
    read = _assembled(fields, is_read, unless(may_be_a_date(texts, dayfirst), is_read), utc)
    beyond = read.beyond
    if "%y" in fields:  # dateutil reads the others as this does from 2019 to 2039
        beyond = either(beyond, both(is_read, both(fields["%y"] > 68, fields["%y"] < 90)))
    elif "%Y" in fields:
        beyond = either(beyond, both(is_read, fields["%Y"] < 1000))
    if swaps_day_and_month(found, dayfirst):
        day, month = fields["%d"], fields["%m"]
        beyond = either(beyond, unless(both(is_read, day <= 12), day.equals(month)))
    return _with_pandas_words(Parsed(read.value, read.is_valid, beyond), texts)


def _with_pandas_words(read: Parsed, texts: Value) -> Parsed:
    is_missing = matches(texts, _NOT_A_TIME)
    beyond = either(unless(read.beyond, is_missing), matches(texts, _THE_CLOCK))
    return Parsed(read.value, either(read.is_valid, is_missing), beyond)


def _in_layout(texts: Value, layout: Layout, utc: bool) -> Parsed:
    is_read = matches(texts, layout.exact())
    is_unread = unless(matches(texts, layout.possible()), is_read)
    return _assembled(_fields(only(texts, is_read), layout), is_read, is_unread, utc)


def _iso_dates(texts: Value, utc: bool) -> Parsed:
    is_read = matches(texts, _ISO)
    kept = only(texts, is_read)
    runs = pieces(kept, "[0-9]+", "0 " * 7, "0")
    fields = {f"%{key}": column(runs, n).cast(INT) for n, key in enumerate("YmdHMS")}
    # Without these two, their places may hold the digits of an offset.
    fields["%S"] = fields["%S"] * matches(kept, r"[^:]*:\d\d:.*").cast(INT)
    fields["%f"] = _nanoseconds(column(runs, 6)) * matches(kept, r".*:\d\d\..*").cast(INT)
    fields["%z"] = _offset(kept)
    is_known = either(is_read, matches(texts, _ISO_WITH_ANY_DIGITS))
    return _assembled(fields, is_read, unless(matches(texts, _ISO_POSSIBLE), is_known), utc)


def _fields(texts: Value, layout: Layout) -> _Fields:
    """Each text is in the layout, or empty."""
    runs, fields = pieces(texts, "[0-9]+", "0 " * (layout.runs + 1), "0"), {}
    for item, place in layout.places.items():
        run = column(runs, place.run)
        if item == "%f":
            fields[item] = _nanoseconds(run)
        elif place.width is None:
            fields[item] = run.cast(INT)
        else:
            fields[item] = dates.remainder(run.cast(INT) / 10**place.digits_after, 10**place.width)

    def is_among(item: str, names: Sequence[str]) -> Value:
        return matches(texts, layout.exact({item: tuple(names)})).cast(INT)

    for item in (item for item in layout.items if item in ("%b", "%B")):
        bits = [
            is_among(item, [name for n, name in enumerate(NAMES[item], 1) if n & bit]) * bit
            for bit in (1, 2, 4, 8)
        ]
        fields["%m"] = sum(bits[1:], bits[0])
    if "%y" in fields:
        fields["%Y"] = fields["%y"] + 1900 + (fields["%y"] <= 68).cast(INT) * 100
    if "%I" in fields:
        hour = dates.remainder(fields["%I"], 12)
        fields["%H"] = hour + is_among("%p", ["PM"]) * 12 if "%p" in layout.items else hour
    if "%z" in layout.items:
        fields["%z"] = _offset(texts)
    return fields


def _nanoseconds(decimals: Value) -> Value:
    filled = decimals.op("StringConcat", decimals.constant("0" * 8))
    return column(pieces(filled, "[0-9]{9}", "0" * 9, "0"), 0).cast(INT)


def _offset(texts: Value) -> Value:
    """Return the nanoseconds by which a text's clock is ahead of UTC."""
    zone = column(pieces(texts, f"{OFFSET}$", "+0000", "+0000"), 0)
    halves = pieces(zone, "[0-9]{2}", "0000", "0").cast(INT)
    size = column(halves, 0) * HOUR + column(halves, 1) * MINUTE
    return size.replaced(matches(zone, "-.*"), 0 - size)


def _assembled(fields: _Fields, is_read: Value, is_unread: Value, utc: bool) -> Parsed:
    zero = unless(is_read, is_read).cast(INT)
    year, month, day = (
        fields.get(item, zero + usual) for item, usual in (("%Y", 1900), ("%m", 1), ("%d", 1))
    )
    midnight, fits = dates.from_parts(year, month, day)
    units = {"%H": HOUR, "%M": MINUTE, "%S": SECOND, "%f": 1}
    local = sum((fields[item] * unit for item, unit in units.items() if item in fields), midnight)
    moment = local - fields["%z"] if "%z" in fields else local

    def has_wrapped(total: Value) -> Value:
        has_other_sign = (total < 0).op("Xor", midnight < 0)
        return either(both(abs(midnight) > 2 * DAY, has_other_sign), total.equals(NAT))

    is_outside = either(fits.op("Not"), has_wrapped(local), has_wrapped(moment))
    if "%z" in fields and not utc:
        is_outside = either(is_outside, fields["%z"].equals(0).op("Not"))
    is_valid = both(is_read, dates.is_in_calendar(year, month, day))
    beyond = either(is_unread, both(is_valid, is_outside))
    return Parsed(moment.replaced(is_valid.op("Not"), NAT), is_valid, beyond)


def _padded(count: int, width: int = 2) -> list[str]:
    return [f"{number:0{width}}" for number in range(count)]


_FIRST_YEAR, _LAST_YEAR = 1677, 2262
_YEARS = [str(year) for year in range(_FIRST_YEAR, _LAST_YEAR + 1)]
# For each directive, a number and the text for each value of it.
_WRITTEN: dict[str, tuple[Callable[[Value], Value], Sequence[str]]] = {
    "%Y": (lambda x: PARTS["year"](x) - _FIRST_YEAR, _YEARS),
    "%y": (lambda x: dates.remainder(PARTS["year"](x), 100), _padded(100)),
    "%m": (PARTS["month"], _padded(13)),
    "%b": (PARTS["month"], ["", *NAMES["%b"]]),
    "%B": (PARTS["month"], ["", *NAMES["%B"]]),
    "%d": (PARTS["day"], _padded(32)),
    "%j": (PARTS["day_of_year"], _padded(367, 3)),
    "%a": (PARTS["day_of_week"], NAMES["%a"]),
    "%A": (PARTS["day_of_week"], NAMES["%A"]),
    "%w": (PARTS["day_of_week"], list("1234560")),
    "%H": (PARTS["hour"], _padded(24)),
    "%I": (PARTS["hour"], ["12", *_padded(12)[1:]] * 2),
    "%p": (PARTS["hour"], ["AM"] * 12 + ["PM"] * 12),
    "%M": (PARTS["minute"], _padded(60)),
    "%S": (PARTS["second"], _padded(60)),
}


def formatted_dates(ns: Value, format: str) -> Value:
    """As `strftime` in English, on any shape. The text for `NAT` is arbitrary."""
    parts = [(ns * 0, [""])]
    for item in items_of(format):
        if item in _WRITTEN:
            number, table = _WRITTEN[item]
            parts.append((number(ns), list(table)))
        elif (item.startswith("%") and item != "%%") or item == "\0":
            raise UnknownFormatError(f"the directive {item}")
        else:
            index, table = parts[-1]
            parts[-1] = index, [text + ("%" if item == "%%" else item) for text in table]
    written = [index.look_up(np.array(table, object), TEXT) for index, table in parts]
    return functools.reduce(lambda left, right: left.op("StringConcat", right), written)
