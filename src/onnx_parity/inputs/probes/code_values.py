"""Sorts the values of users' code into numbers, texts, patterns and dates, for the probes."""

import datetime
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnx_parity.inputs.columns import take
from onnx_parity.inputs.probes.context import ProbeContext
from onnx_parity.inputs.structure import Attribute

_MOST_CELLS = 2000  # of one array
_LONGEST_TEXT = 200
_MOST_AFTER_A_NAME = 12  # values that are taken to be about the column that was last named
_PATTERN_SIGNS = re.compile(r"[\\\[|+*^$]")
_DATES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
USUAL = (0.0, 1.0, -1.0)
HALVES = (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0.125, 0.25)
_ROUNDING = {Attribute(name) for name in ("round", "around", "rint")}
Cell = tuple[int, Any]  # a column, and a value for it


@dataclass
class CodeValues:
    """Each list has what is written in the code first, and then what it holds."""

    numbers: list[float] = field(default_factory=list)
    written: int = 0  # how many of the numbers are written in the code
    in_order: list[float] = field(default_factory=list)  # those, each time that they are written
    texts: list[str] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)
    dates: list[Any] = field(default_factory=list)
    # The values that follow a column's name, as 3 does in `df["a"] == 3`, in the code's order.
    cells: list[Cell] = field(default_factory=list)
    # The same for the two columns that were named last, as in `df["a"] / df["b"] > 3`.
    pairs: list[tuple[int, int, float]] = field(default_factory=list)
    named: list[int] = field(default_factory=list)  # the columns whose names it has
    rounds: bool = False

    def solutions(self) -> list[float]:
        """Return where `x / 12 > 3` and the like step, from numbers that follow each other."""
        found = []
        for a, b in itertools.pairwise(self.in_order[:_MOST_CELLS]):
            found += [b * a, b + a, b - a, b / a if a else 0.0]
        return [float(f"{own:.12g}") for own in dict.fromkeys(found) if abs(own) < 1e300]

    def every_number(self) -> list[float]:
        return [*self.numbers, *USUAL, *self.solutions(), *(HALVES if self.rounds else ())]


def code_values(context: ProbeContext) -> CodeValues:
    from onnx_parity.inputs.table import Table

    found, code = CodeValues(), context.structure.own_code
    assert code is not None
    names = Table(context.build(take(context.columns, [0]))).names or ()
    places = {name: n for n, name in enumerate(names) if isinstance(name, str)}
    _add(found, code.literals, places)
    found.rounds = any(own in _ROUNDING for own in code.literals if isinstance(own, Attribute))
    found.written, found.in_order = len(set(found.numbers)), list(found.numbers)
    _add(found, [cell for value in code.values for cell in _cells(value)], places)
    for array in (own for own in code.values if isinstance(own, np.ndarray)):
        for indices in (range(len(context.columns)), context.indices("fiu")):
            if array.shape == (len(indices),) and array.dtype.kind in "fiu":  # one for each column
                found.cells += zip(indices, array.tolist(), strict=True)
                break
    found.patterns += filter(_is_pattern, found.texts[:_MOST_CELLS])
    for own in (found.numbers, found.texts, found.patterns, found.dates, found.cells, found.named):
        _drop_repeats(own)
    return found


def _drop_repeats(values: list[Any]) -> None:
    values[:] = dict.fromkeys(values)


def _add(found: CodeValues, values: Sequence[Any], places: dict[str, int]) -> None:
    column, room, before = 0, 0, None
    for value in values:
        name = value.name if isinstance(value, Attribute) else value
        if isinstance(name, str) and name in places:
            before = found.named[-1] if found.named else None
            column, room = places[name], _MOST_AFTER_A_NAME
            found.named.append(column)
            continue
        if isinstance(value, _DATES):
            found.dates += [value] if value == value else []
            continue
        if isinstance(value, re.Pattern) and isinstance(value.pattern, str):
            found.patterns += [value.pattern] if _is_pattern(value.pattern) else []
            continue
        if isinstance(value, str) and len(value) <= _LONGEST_TEXT and _is_encodable(value):
            found.texts.append(value := str(value))
        elif isinstance(value, int | float | np.integer | np.floating) and -1e300 < value < 1e300:
            found.numbers.append(value := float(value))
        else:
            continue
        if (room := room - 1) >= 0:
            found.cells.append((column, value))
            if isinstance(value, float) and before not in (None, column):
                found.pairs.append((before or 0, column, value))


def _cells(value: Any) -> Iterator[Any]:
    """Yield what is in an array or a table. A label comes just before its value."""
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        yield from _cells(value.index)
        for name, column in value.iloc[:, :100].items():
            yield from (name, *_cells(column.drop_duplicates().to_numpy()))
    elif isinstance(value, pd.Series):
        for label, cell in value.iloc[:_MOST_CELLS].items():
            yield from (*_cells(label), *_cells(cell))
    elif isinstance(value, pd.CategoricalDtype):
        yield from _cells(value.categories)
    elif isinstance(value, pd.Interval):
        yield from (value.left, value.right)
    elif isinstance(value, range):
        yield from (value.start, value.stop)
    elif isinstance(value, np.ndarray | pd.Index | pd.Categorical | tuple):
        cells = np.asarray(value).ravel() if isinstance(value, np.ndarray) else value
        for cell in cells[:_MOST_CELLS]:
            yield from _cells(cell) if isinstance(cell, tuple | pd.Interval) else [cell]
    else:
        yield value


def _is_encodable(text: str) -> bool:
    """An ONNX string is UTF-8, and ends at a zero."""
    return not re.search("[\0\ud800-\udfff]", text)


def _is_pattern(text: str) -> bool:
    try:
        return bool(_PATTERN_SIGNS.search(text) and re.compile(text))
    except (re.error, OverflowError):
        return False
