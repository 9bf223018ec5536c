"""The time on the clocks of a zone, from a table of the moments at which they were changed."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.graph import dates
from onnx_parity.graph.arithmetic import Intervals
from onnx_parity.graph.values import DOUBLE, INT, Value

YEARS = (1900, 2100)  # that the table covers
_FIRST, _LAST = (pd.Timestamp(year, 1, 1).value for year in YEARS)


@functools.cache
def _changes(zone: Any) -> tuple[Any, Any]:
    """Return the seconds at which the offset changes, and the offsets around them."""

    def offsets(seconds: Any) -> Any:
        moments = pd.DatetimeIndex(seconds * dates.SECOND, tz="UTC")
        return moments.tz_convert(zone).tz_localize(None).asi8 - moments.asi8

    days = np.arange(_FIRST, _LAST + 1, dates.DAY) // dates.SECOND
    daily = offsets(days)
    [places] = np.nonzero(np.diff(daily))
    before, after = days[places], days[places + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_old = offsets(middle) == daily[places]
        before, after = np.where(is_old, middle, before), np.where(is_old, after, middle)
    return after.astype(float), daily[np.r_[0, places + 1]]


def local_time(moments: Value, zone: Any) -> tuple[Value, Value]:
    """Return nanoseconds in UTC as those on the zone's clocks, and where that is not known."""
    changes, offsets = _changes(zone)
    seconds = dates.floor_divided(moments, dates.SECOND).cast(DOUBLE)
    offset = Intervals(seconds, [changes]).counts().cast(INT).look_up(offsets)
    return moments + offset, (moments < _FIRST).op("Or", moments > _LAST)
