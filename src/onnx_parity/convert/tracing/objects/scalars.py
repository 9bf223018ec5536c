"""Stand-ins for one value of one row, and for the match of a regular expression in it."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import Mask, both, negated
from onnx_parity.convert.tracing.objects.base import GAP, StandIn, refuse_unknown
from onnx_parity.convert.tracing.objects.registry import METHODS
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    OBJECT,
    TIMES,
    VARIES,
    Cell,
    Kind,
    constant,
    missing,
    numpy_dtype,
    truth,
)
from onnx_parity.graph.values import INT


class Scalar(StandIn):
    owner = "value"

    def __init__(self, cell: Cell, text: str = GAP) -> None:
        self.cell, self._text = cell, text

    def truth(self) -> Mask:
        return truth(self.cell)

    def is_none(self) -> Mask:
        return self.cell.when(Kind.NONE)

    def is_mutable(self) -> bool:
        return self.cell.has(Kind.LIST)

    def shown(self) -> str:
        return self._text

    def types(self) -> list[tuple[Mask, type]]:
        """Return each type that the real value may have, and when."""
        cell, found = self.cell, list[tuple[Mask, type]]()
        dtype = OBJECT if cell.is_python else numpy_dtype(cell.dtype)
        for kind, case in cell.cases.items():
            own: type = list if kind is Kind.LIST else type(kind.value)
            own = dtype.type if kind in NUMBERS and dtype != OBJECT else own
            own = datetime.date if kind is Kind.DATE and cell.is_day else own
            other: tuple[Mask, type] = (False, own)
            if kind in TIMES:
                other = missing(cell), type(pd.NaT)
            elif kind is Kind.INT and cell.widened and case.value.dtype != INT:
                is_fraction = negated(case.value.op("Floor").equals(case.value))
                other = is_fraction, float if dtype == OBJECT else np.float64
            found += [
                (both(case.when, negated(other[0])), own),
                (both(case.when, other[0]), other[1]),
            ]
        return [(when, own) for when, own in found if when is not False]

    def attribute(self, name: str) -> Any:
        trace = current()
        types = [
            (when, datetime.datetime if own is type(pd.NaT) and not hasattr(own, name) else own)
            for when, own in self.types()
        ]
        with trace.within(True, is_scalar=True):
            for when, own in types:
                if not hasattr(own, name):
                    trace.raise_on(
                        when, AttributeError(f"{own.__name__} has no attribute {name!r}")
                    )
        if ("value", name) not in METHODS:
            refuse_unknown(name)
        return super().attribute(name)

    def parts(self) -> list[Any]:
        current().refuse(
            "unpacks a text or a list whose length varies",
            "Use a `for` loop, a comprehension or an index.",
        )


def scalar(cell: Cell) -> Any:
    """Return the real value, if it is the same in every row."""
    if cell.constant is not VARIES:
        return cell.constant
    cases = cell.cases
    if set(cases) == {Kind.BOOL} and isinstance(known := truth(cell), bool):
        return known if cell.is_python else np.bool_(known)
    if set(cases) == {Kind.NONE}:
        return None
    return Scalar(cell)


def cell_of(thing: Any) -> Cell:
    if isinstance(thing, Scalar):
        return thing.cell
    if isinstance(thing, StandIn):
        if hasattr(thing, "refusal"):
            thing.escaped()
        current().refuse_use(f"with a {thing.owner} in place of a single value")
    is_boxed = isinstance(thing, np.ndarray) and not thing.ndim
    return constant(thing[()] if is_boxed else thing)


class Match(StandIn):
    owner, real_type = "match", re.Match

    def __init__(self, text: Cell, pattern: re.Pattern[str], how: str, found: Mask) -> None:
        self.text, self.pattern, self.how, self.found = text, pattern, how, found

    def truth(self) -> Mask:
        return self.found

    def is_none(self) -> Mask:
        return negated(self.found)
