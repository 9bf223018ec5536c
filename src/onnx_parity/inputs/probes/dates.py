"""Rows at the edges of the calendar, for users' code that takes dates or text that holds them."""

import datetime
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.probes import probe
from onnx_parity.inputs.probes.code_values import CodeValues, code_values
from onnx_parity.inputs.probes.context import ProbeContext, sampled

Moment = datetime.datetime
_SECOND, _DAY = datetime.timedelta(seconds=1), datetime.timedelta(days=1)
_STEPS = (-_DAY, -_SECOND, 0 * _SECOND, _SECOND, _DAY)
# Leap years and centuries, the start of 1970, and years that end in the ISO weeks 1, 52 and 53.
_YEARS = (1900, 1904, 1968, 1969, 1970, 2000, 2016, 2019, 2020, 2021, 2023, 2024, 2025, 2038, 2100)
_FIRST_YEAR, _LAST_YEAR = 1850, 2130  # nanoseconds hold the difference of any two such dates
_MOST_ROWS, _MOST_NAMED, _MOST_TRIED = 4000, 60, 40
_MOSTLY = 0.8  # of a column's texts
_ZONE = re.compile(r"(Z|[-+]\d\d:?\d\d)$")


def date_format(context: ProbeContext, index: int) -> str | None:
    """Return the format in which a column of text writes its dates, if it does."""
    import pandas as pd

    cells = dict.fromkeys(cell for cell in context.columns[index] if isinstance(cell, str))
    texts = [text for text in cells if text.strip()][:_MOST_TRIED]
    code = context.structure.own_code
    stated = [v for v in (code.literals if code else ()) if isinstance(v, str) and "%" in v]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the day comes first
        dated = [text for text in texts[:5] if re.search(r"\d\D+\d|\d{8}", text) and len(text) < 40]
        guess = pd.tseries.api.guess_datetime_format
        guessed = [guess(text, first) for text in dated for first in (False, True)]
    forms = [own for own in (*stated, *guessed, "%H:%M:%S", "%H:%M") if own and own.count("%") > 1]
    counts = {own: sum(_parsed(t, own) is not None for t in texts) for own in dict.fromkeys(forms)}
    best = max(counts, key=counts.__getitem__)
    if not texts or counts[best] < _MOSTLY * len(texts):
        return None
    zone = next(filter(None, map(_ZONE.search, texts)), None)
    return best.replace("%z", zone[0]) if zone else best


def _parsed(text: str, form: str) -> Moment | None:
    try:
        return Moment.strptime(text, form).replace(tzinfo=None)
    except (ValueError, re.error):
        return None


@probe("dates")
def dates(context: ProbeContext) -> Columns | None:
    if context.structure.own_code is None:
        return None
    forms = {n: own for n in context.indices("O") if (own := date_format(context, n))}
    indices, spans = sorted([*context.indices("M"), *forms]), context.indices("m")
    if not indices and not spans:
        return None
    code, rng = code_values(context), context.rng("dates")

    def cell(index: int, moment: Moment) -> Any:
        return moment.strftime(forms[index]) if index in forms else np.datetime64(moment)

    moments = [*_edges(), *(own + step for own in _named(code, forms) for step in _STEPS)]
    changes = [{index: cell(index, moment)} for index in indices for moment in moments]
    changes = [changes[n] for n in sampled(rng, len(changes), _MOST_ROWS)]
    gaps = list(_gaps(code))
    for first, second in itertools.islice(itertools.combinations(indices, 2), 10):
        for gap in gaps:
            start = moments[rng.integers(len(moments))]
            changes.append({first: cell(first, start), second: cell(second, start + gap)})
    changes += [{index: np.timedelta64(gap)} for index in spans for gap in gaps]
    for index in context.indices("Mm"):
        changes += [{index: np.array("NaT", context.columns[index].dtype)}] * 4
    return context.changed_rows(rng, changes)


def _edges() -> Iterator[Moment]:
    for year in _YEARS:
        starts = [
            Moment(year, month, 1) for month in range(1, 13) if month in (1, 3) or year == 2024
        ]
        yield from (start + step for start in starts for step in _STEPS[:3])
        yield from (Moment(year, 1, 1, 12) + days * _DAY for days in range(-4, 5))
    yield Moment(1969, 12, 31, 23, 59, 59, 500_000)
    yield Moment(2021, 6, 30, 23, 59, 59, 999_000)
    for day in range(366):  # every day of a year, every hour and every minute
        yield Moment(2020, 1, 1, day % 24, day % 60, day % 59) + day * _DAY


def _named(code: CodeValues, forms: dict[int, str]) -> list[Moment]:
    """Return the dates that the code holds, or writes as text or as year, month and day."""
    import pandas as pd

    found = [own for own in code.dates if not isinstance(own, datetime.timedelta | np.timedelta64)]
    found += [text for text in code.texts if re.fullmatch(r"\d{4}-\d\d(-\d\d([ T][\d:]+)?)?", text)]
    found += [_parsed(text, form) for text in code.texts[:200] for form in set(forms.values())]
    whole = [int(n) for n in code.numbers[: code.written] if n == int(n)]
    for at, year in enumerate(whole):
        if _FIRST_YEAR < year < _LAST_YEAR:
            found += [f"{year}-01-01", f"{year + 1}-01-01"]
            parts = itertools.product([1, *whole[at + 1 : at + 3]], repeat=2)
            found += [f"{year}-{month:02}-{day:02}" for month, day in parts if 0 < month <= 12]
    stamps = (pd.to_datetime(own, errors="coerce") for own in found if own is not None)
    usable = (own for own in stamps if own == own and _FIRST_YEAR < own.year < _LAST_YEAR)
    plain = (own.tz_localize(None).to_pydatetime(warn=False) for own in usable)
    return list(dict.fromkeys(plain))[:_MOST_NAMED]


def _gaps(code: CodeValues) -> Iterator[datetime.timedelta]:
    """Yield differences around zero, and around the code's numbers as days, hours and minutes."""
    counts = [n for n in code.numbers[: code.written] if 0 < abs(n) <= 3660][:12]
    gaps = [n * unit for n in counts for unit in (_DAY, _DAY / 24, 60 * _SECOND)]
    spans = (own for own in code.dates if isinstance(own, datetime.timedelta))
    gaps += [datetime.timedelta(seconds=own.total_seconds()) for own in spans][:12]
    for gap in (0 * _DAY, _DAY / 2, _DAY, 365 * _DAY, *gaps):
        yield from (sign * gap + step for sign in (1, -1) for step in _STEPS[1:4])
