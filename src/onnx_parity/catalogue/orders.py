"""A generated table for the composed functions: numbers, text and dates, with gaps and edges."""

from typing import Any

import numpy as np
import pandas as pd

_NUMBERS = [0, 0.5, 1, 2.5, 2.675, 10, 99.95, 100, -0.5, -7, 1e6, np.nan]
_TOWNS = ["Oslo", "Oslo", "Lyon", " oslo ", "köln", "12", np.nan]
_NOTES = ["Late, and BROKEN", "late  again\t1", "thanks", "x", "größe 42 bitte", " ", np.nan]
_CODES = ["12", "-3.5", "1,5", " 7 ", "1e3", "b-22", np.nan]
_DATES = ["2024-02-29 23:59:59", "2023-12-31 00:00:00", "1969-12-31 12:30:00", None]
_DATES += ["2024-03-01 00:00:00", "2021-01-03 06:00:00"]


def orders(count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)

    def drawn(values: list[Any]) -> list[Any]:
        """The first row has no gap."""
        return [values[0], *(values[n] for n in rng.integers(len(values), size=count - 1))]

    return pd.DataFrame(
        {
            "price": drawn(_NUMBERS),
            "weight": rng.lognormal(1, 2, count).round(2),
            "count": rng.integers(0, 6, count),
            "change": rng.integers(-9, 9, count),
            "member": rng.random(count) < 0.5,
            "town": drawn(_TOWNS),
            "note": drawn(_NOTES),
            "code": drawn(_CODES),
            "placed": pd.to_datetime(drawn(_DATES)),
            "sent": pd.to_datetime(drawn(_DATES)),
        }
    )
