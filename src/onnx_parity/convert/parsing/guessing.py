"""What `pd.to_datetime` does without a format: it guesses one from the first text of a batch."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from onnx_parity.convert.parsing.layouts import NAMES, Layout, UnknownFormatError
from onnx_parity.convert.parsing.pieces import both, either, unless
from onnx_parity.convert.text.strings import matches
from onnx_parity.graph.values import Value

# pandas guesses these from few texts, and else has dateutil read each text, to the same effect.
_TWELVE_HOURS = [
    f"{day} %I:%M{seconds} %p"
    for day in ("%m/%d/%Y", "%d/%m/%Y", "%Y-%m-%d")
    for seconds in ("", ":%S")
]
# It never guesses these. dateutil takes their century, or their whole day, from today's date.
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_SHORT_YEARS = [
    f"{day} {clock}".strip() for day in ("%m/%d/%y", "%d/%m/%y") for clock in ("", *_CLOCKS)
]
_MONTHS = "|".join([*NAMES["%B"], *NAMES["%b"], "Sept"])
# Every word that dateutil or pandas knows. A few capitals may name a time zone.
_WORD = "(?i:{})|[A-Z]{{1,5}}".format(
    "|".join([_MONTHS, *NAMES["%A"], *NAMES["%a"]])
    + "|at|on|and|ad|st|nd|rd|th|hours?|minutes?|seconds?|am|pm|utc|gmt|[ahmpqstz]"
)
_ONLY_KNOWN_WORDS = f"[^A-Za-z]*(?:(?:{_WORD})[^A-Za-z]+)*(?:{_WORD})?"
_SKIPS_SOMETHING = r"(?is).*(?:\x00|\bof\b).*"  # dateutil drops a NUL, and a word after "May of"
_SMALL_NUMBER = r"0|[1-9]\d{0,2}(?:\.\d+)?"
_CLOCK = r"(?:[T ]\d\d:\d\d(?::\d\d)?)?"
_NO_SUCH_MONTH = rf"[12]\d{{3}}-(?:1[3-9]|[2-9]\d)-\d\d{_CLOCK}"
_NO_SUCH_DAY_OR_HOUR = (
    rf"[12]\d{{3}}-(?:\d\d-(?:00|3[2-9]|[4-9]\d){_CLOCK}|00-\d\d{_CLOCK}"
    r"|\d\d-\d\d[T ](?:2[4-9]|[3-9]\d):\d\d(?::\d\d)?)"
)
_TRIED_OF_A_KIND = 5


class AmbiguousDatesError(Exception):
    """Some text gets another date alone than it gets in the user's batch."""

    def __init__(self, suggested_format: str) -> None:
        super().__init__(suggested_format)
        self.suggested_format = suggested_format


def may_be_a_date(texts: Value, dayfirst: bool) -> Value:
    """Return false only for texts in which pandas finds no date, whatever format it guesses."""
    has_a_part = matches(texts, rf"(?is).*(?:\pN|{_MONTHS}).*")
    never = [_SMALL_NUMBER, _NO_SUCH_DAY_OR_HOUR, *([] if dayfirst else [_NO_SUCH_MONTH])]
    is_plausible = both(has_a_part, matches(texts, _ONLY_KNOWN_WORDS))
    is_unusual = both(
        either(has_a_part, matches(texts, r"(?s).*\x00.*\pL.*")), matches(texts, _SKIPS_SOMETHING)
    )
    return either(unless(is_plausible, matches(texts, "|".join(never))), is_unusual)


def guessed_format(examples: Sequence[str], dayfirst: bool) -> str:
    """Return the format in which pandas reads `examples`, both as a batch and one by one."""
    texts = list(dict.fromkeys(examples))
    tried = _of_each_kind(texts)
    alone = {text: _read([text], dayfirst=dayfirst)[0] for text in tried}
    dated = [text for text in tried if alone[text] is not pd.NaT]
    if not dated:
        raise UnknownFormatError("dates without a format, of which the rows have no example")
    guesses = [_guess(text, dayfirst) for text in dated]
    formats = list(dict.fromkeys(filter(None, guesses)))
    formats += [own for own in _TWELVE_HOURS if pd.notna(_read(dated[:1], format=own)[0])]
    expected = [alone[text] for text in tried]
    if not formats:
        return _by_dateutil(tried, expected)
    for own in formats[:1] if guesses[0] else formats:
        if _read(tried, format=own) == expected:
            if "%Y" not in Layout(own, "guessed").items:
                raise UnknownFormatError("dates without a format and without a year")
            return own
    if not guesses[0]:
        raise UnknownFormatError("dates whose format pandas cannot guess")
    raise AmbiguousDatesError(
        max(formats, key=lambda own: sum(map(pd.notna, _read(tried, format=own))))
    )


def _by_dateutil(texts: Sequence[str], expected: Sequence[Any]) -> str:
    for own in (*_SHORT_YEARS, *_CLOCKS):
        pairs = zip(_read(texts, format=own), expected, strict=True)
        if all(
            a is b or (pd.notna(b) and pd.notna(a) and a.strftime(own) == b.strftime(own))
            for a, b in pairs
        ):
            return own
    raise UnknownFormatError("dates whose format pandas cannot guess")


def is_time_of_day(examples: Sequence[str], dayfirst: bool) -> bool:
    """Tell whether texts have no day, so that pandas gives them today's."""
    return guessed_format(examples, dayfirst) in _CLOCKS


def swaps_day_and_month(date_format: str, dayfirst: bool) -> bool:
    """Return whether pandas reads a text of this format the other way round, where it can."""
    if "%d" not in date_format or "%m" not in date_format:
        return False
    text = pd.Timestamp("2021-03-04 05:06:07", tz="UTC").strftime(date_format)
    return _read([text], dayfirst=dayfirst) != _read([text], format=date_format)


def _of_each_kind(texts: Sequence[str]) -> list[str]:
    """Return a few texts of each shape. A number that could be a month is a shape of its own."""
    kinds: dict[tuple[str, bool], list[str]] = {}
    for text in texts:
        shape = re.sub(
            r"\d+", lambda run: "m" if len(run[0]) < 3 and int(run[0]) < 13 else "0", text
        )
        small = [int(run) for run in re.findall(r"(?<!\d)\d\d?(?!\d)", text)[:2]]
        kinds.setdefault((shape, len(set(small)) < 2), []).append(text)
    return [text for own in kinds.values() for text in own[:_TRIED_OF_A_KIND]]


def _guess(text: str, dayfirst: bool) -> str | None:
    with warnings.catch_warnings(action="ignore"):
        found: str | None = pd.tseries.api.guess_datetime_format(text, dayfirst=dayfirst)
    return found


def _read(texts: Sequence[str], **options: Any) -> list[Any]:
    with warnings.catch_warnings(action="ignore"):
        return list(pd.to_datetime(list(texts), errors="coerce", utc=True, **options))
