"""Statistics of the numbers in one row, and of the items of one list."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.convert.tracing.masks import both, negated
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    Case,
    Cell,
    Items,
    Kind,
    as_number,
    count_of,
    flag,
    number_of,
    spread,
    truth,
)
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, Accuracy, Value

_IN_ORDER = 8  # NumPy adds fewer numbers one after the other


def _count(x: Value, skips: bool) -> Value:
    return x.is_nan().op("Not").cast(x.dtype).reduced() if skips else x.constant([[x.width]])


def _has_nan(x: Value) -> Value:
    return count_of(x.is_nan()) > 0


def _sum(x: Value, skips: bool) -> Value:
    x = x.replaced(x.is_nan(), 0) if skips else x
    if x.width < _IN_ORDER:
        return functools.reduce(Value.__add__, (x.columns([n]) for n in range(x.width)))
    return x.reduced().at_most(Accuracy.FLOAT32 if x.dtype == FLOAT else Accuracy.FLOAT64)


def _prod(x: Value, skips: bool) -> Value:
    x = x.replaced(x.is_nan(), 1) if skips else x
    return functools.reduce(Value.__mul__, (x.columns([n]) for n in range(x.width)))


def _mean(x: Value, skips: bool) -> Value:
    return _sum(x, skips) / _count(x, skips)


def _var(x: Value, skips: bool, ddof: int = 0) -> Value:
    away = x - _mean(x, skips)
    squares = (away * away).replaced(x.is_nan(), 0) if skips else away * away
    count = _count(x, skips) - ddof
    return (
        (_sum(squares, skips=False) / count).replaced(count <= 0, np.nan).at_most(Accuracy.FLOAT64)
    )


def _extreme(is_largest: bool, x: Value, skips: bool) -> Value:
    found, _ = x.replaced(x.is_nan(), -np.inf if is_largest else np.inf).top(1, largest=is_largest)
    return found.replaced(_count(x, skips).equals(0) if skips else _has_nan(x), np.nan)


def _place(is_largest: bool, x: Value, skips: bool) -> Value:
    _, place = x.replaced(x.is_nan(), -np.inf if is_largest else np.inf).top(1, largest=is_largest)
    if skips:
        current().limit(_count(x, skips).equals(0), "all values of a row are missing")
        return place
    return place.replaced(_has_nan(x), x.is_nan().cast(DOUBLE).top(1, largest=True)[1])


def ordered(x: Value) -> tuple[Value, Value]:
    """Return each row sorted, with NaN last, and the columns in that order."""
    _, first = x.is_nan().cast(DOUBLE).top(x.width, largest=False)
    moved = x.op("GatherElements", first, axis=1)
    _, second = moved.replaced(moved.is_nan(), np.inf).top(x.width, largest=False)
    return moved.op("GatherElements", second, axis=1), first.op("GatherElements", second, axis=1)


def _median(x: Value, skips: bool) -> Value:
    values, count = ordered(x)[0], _count(x, skips=True).clipped(low=1)
    low, high = (
        values.op("GatherElements", (place / 2).op("Floor").cast(INT), axis=1, width=1)
        for place in (count - 1, count)
    )
    found = ((low + high) / 2).replaced(low.equals(high), low)
    return found if skips else found.replaced(_has_nan(x), np.nan)


def _quantile(x: Value, skips: bool, q: float = 0.5) -> Value:
    values, place = ordered(x)[0], (_count(x, skips=True).clipped(low=1) - 1) * q
    low, high = (
        values.op("GatherElements", place.op(how).cast(INT), axis=1, width=1)
        for how in ("Floor", "Ceil")
    )
    share = place - place.op("Floor")
    found = (low + (high - low) * share).replaced(share >= 0.5, high - (high - low) * (1 - share))
    return found if skips else found.replaced(_has_nan(x), np.nan)


def _times(x: Value) -> Value:
    """Return how often each value occurs in its row, and 0 for NaN."""
    pairs = x.reshaped(0, x.width, 1).equals(x.reshaped(0, 1, x.width))
    return pairs.cast(DOUBLE).reduced().reshaped(0, x.width)


def _mode(x: Value, skips: bool) -> Value:
    """Among equally frequent values the smallest wins."""
    values = ordered(x)[0]
    return values.op("GatherElements", _times(values).top(1, largest=True)[1], axis=1, width=1)


def _nunique(x: Value, skips: bool) -> Value:
    return (1 / _times(x)).replaced(x.is_nan(), 0).reduced().op("Round")


def _moment(power: int, x: Value, skips: bool) -> Value:
    """Return pandas' skewness for the third power, and its kurtosis for the fourth."""
    n, away = _count(x, skips), x - _mean(x, skips)
    away = away.replaced(x.is_nan(), 0) if skips else away
    second, higher = (away * away).reduced(), (away**power).reduced()
    if power == 3:
        found = n * (n - 1).op("Sqrt") / (n - 2) * higher / second**1.5
    else:
        scale = (n - 1) / ((n - 2) * (n - 3))
        found = scale * (n * (n + 1) * higher / (second * second) - (n - 1) * 3)
    is_flat = _extreme(True, x, skips).equals(_extreme(False, x, skips))
    return found.replaced(is_flat, 0).replaced(n < power, np.nan)


# Each takes the numbers, and whether it skips NaN.
ACROSS: dict[str, Callable[..., Value]] = {
    "sum": _sum,
    "prod": _prod,
    "mean": _mean,
    "var": _var,
    "std": lambda x, skips, ddof=0: _var(x, skips, ddof).op("Sqrt"),
    "min": functools.partial(_extreme, False),
    "max": functools.partial(_extreme, True),
    "argmin": functools.partial(_place, False),
    "argmax": functools.partial(_place, True),
    "median": _median,
    "quantile": _quantile,
    "mode": _mode,
    "nunique": _nunique,
    "skew": functools.partial(_moment, 3),
    "kurt": functools.partial(_moment, 4),
}


def _in_order(terms: Value) -> Value:
    sums = terms.op("CumSum", terms.constant(1, INT))
    return sums.op("Gather", terms.constant([-1], INT), axis=1, width=1)


def total_of(items: Items, start: Cell) -> Cell:
    """Add numbers to a start, one after the other."""
    first, number = as_number(start), as_number(items.cell)
    terms = spread(number_of(number).cast(DOUBLE), items.present)
    begun = current().for_each_row(number_of(first).cast(DOUBLE))
    found = _in_order(begun.op("Concat", terms.replaced(items.present.op("Not"), 0), axis=1))
    kinds = {Kind.FLOAT if own.has(Kind.FLOAT) else Kind.INT for own in (first, number)}
    widened = first.widened or number.widened or len(kinds) > 1
    return Cell.of(Kind.FLOAT if Kind.FLOAT in kinds else Kind.INT, found, widened=widened)


def last_of(items: Items) -> Cell:
    """Return the last item of a list. It means nothing if the list is empty."""
    counts = items.present.cast(DOUBLE)
    _, place = counts.op("CumSum", counts.constant(1, INT)).top(1, largest=True)

    def taken(value: Any) -> Any:
        if not isinstance(value, Value) or value.graph.is_fixed(value.name):
            return value
        return spread(value, items.present).op("GatherElements", place, axis=1, width=1)

    if items.cell.has(Kind.LIST):
        current().refuse("keeps a list of words from inside a loop over words")
    cases = {k: Case(taken(own.when), taken(own.value)) for k, own in items.cell.cases.items()}
    return replace(items.cell, all_cases=cases)


def of_items(name: str, cell: Cell) -> Cell:
    """Return a statistic of a list. The extremes of an empty one are infinite."""
    trace, items = current(), cell.value(Kind.LIST)
    if name in ("any", "all"):
        meets = truth(items.cell) if name == "any" else negated(truth(items.cell))
        some = count_of(spread(trace.as_value(both(items.present, meets)), items.present)) > 0
        return flag(some if name == "any" else negated(some))
    if items.cell.when(*NUMBERS) is not True or name not in ("sum", "mean", "min", "max"):
        trace.refuse_use("on this list")
    number = as_number(items.cell)
    values, absent = spread(number_of(number).cast(DOUBLE), items.present), items.present.op("Not")
    if name in ("min", "max"):
        filled = values.replaced(absent, np.inf if name == "min" else -np.inf)
        found = filled.top(1, largest=name == "max")[0]
    else:
        found = _in_order(values.replaced(absent, 0))
    if name == "mean":
        return Cell.of(Kind.FLOAT, found / count_of(items.present), DOUBLE)
    return Cell.of(
        Kind.FLOAT if number.has(Kind.FLOAT) else Kind.INT, found, widened=number.widened
    )


def compensated_sum(cells: list[Cell]) -> Cell:
    """Add floats as Neumaier's method does, which carries the error of each addition along."""
    total = lost = current().constant(0, DOUBLE)
    for term in map(number_of, cells):
        new = total + term
        error = (term - new + total).replaced(abs(total) >= abs(term), total - new + term)
        total, lost = new, lost + error
    return Cell.of(Kind.FLOAT, total.replaced(abs(lost) < np.inf, total + lost))
