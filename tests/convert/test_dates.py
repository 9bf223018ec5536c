"""Arithmetic on dates in a graph, against pandas and Python."""

import datetime
import itertools

import numpy as np
import pandas as pd
import pytest
from small_graphs import computed

from onnx_parity.graph import dates

EDGES = [0, 1, -1, 3, -7, 2**31, -(2**31) - 1, 2**32 + 5, 2**53 + 1, 2**63 - 1, -(2**63), dates.DAY]


def moments():
    rng = np.random.default_rng(0)
    midnights = np.arange(-106_751, 106_752) * dates.DAY
    anywhere = rng.integers(dates.NAT + 1, 2**63 - 1, 5000)
    return np.r_[midnights, midnights[::97] - 1, anywhere, dates.NAT + 1, 2**63 - 1]


def test_every_part_of_every_day_is_that_of_pandas():
    x = moments()
    index = pd.DatetimeIndex(x.view("M8[ns]"))
    found = computed(lambda v: [part(v) for part in dates.PARTS.values()], x)
    same = {"dayofweek": "day_of_week", "weekday": "day_of_week", "dayofyear": "day_of_year"}
    same["daysinmonth"] = "days_in_month"
    for name, values in zip(dates.PARTS, found, strict=True):
        expected = np.asarray(getattr(index, same.get(name, name)))
        assert values.dtype == (bool if expected.dtype == bool else np.int64)
        np.testing.assert_array_equal(values, expected, name)
    weeks = np.transpose(computed(dates.iso_calendar, x))
    np.testing.assert_array_equal(weeks, index.isocalendar().to_numpy(int))


def test_parts_of_durations_are_rounded_down():
    x = moments()[-6000:]
    found = computed(lambda v: [part(v) for part in dates.DURATION_PARTS.values()], x)
    for name, values in zip(dates.DURATION_PARTS, found, strict=True):
        np.testing.assert_array_equal(values, getattr(pd.to_timedelta(x), name), name)


@pytest.mark.parametrize("x", [np.zeros((0, 1), int), np.full((2, 3), dates.NAT)])
def test_nat_and_empty_batches_keep_their_shape(x):
    found = computed(lambda v: [*(p(v) for p in dates.PARTS.values()), *dates.iso_calendar(v)], x)
    assert {values.shape for values in found} == {x.shape}


@pytest.mark.parametrize("is_constant", [False, True])
def test_division_has_the_signs_of_python(is_constant):
    x = np.array(EDGES)
    for y in EDGES:

        def both(a, b, y=y):
            divisor = y if is_constant else b
            return dates.floor_divided(a, divisor), dates.remainder(a, divisor)

        quotients, rests = computed(both, x, np.full_like(x, y))
        if y:
            assert [q % 2**64 for q in quotients.tolist()] == [a // y % 2**64 for a in EDGES]
            assert rests.tolist() == [a % y for a in EDGES]


def test_a_date_from_parts_exists_and_fits():
    years = [*EDGES, 1677, 1678, 1900, 1969, 2000, 2023, 2024, 2262, 2263]
    parts = list(itertools.product(years, [*range(14), *EDGES], [*range(33), *EDGES]))

    def midnight(*given):
        try:
            ns = (datetime.date(*given) - datetime.date(1970, 1, 1)).days * dates.DAY
        except (ValueError, OverflowError):
            return dates.NAT
        return ns if abs(ns) < 2**63 else dates.NAT

    found, is_valid = computed(dates.from_parts, *np.array(parts).T)
    assert found.tolist() == [midnight(*given) for given in parts]
    np.testing.assert_array_equal(is_valid, found != dates.NAT)
