"""Variables that outlive a turn of a loop.

Over the words of a text, such a variable may add something up, or keep the last value that it was
given. Over the rows of a batch, it may only be logged.
"""

import ctypes
import functools
import operator
import sys
import types
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from onnx_parity.convert.tracing.masks import Mask, both, either
from onnx_parity.convert.tracing.objects.base import Unusable
from onnx_parity.convert.tracing.objects.merging import merged
from onnx_parity.convert.tracing.objects.scalars import Scalar, cell_of, scalar
from onnx_parity.convert.tracing.paths import carrying_refusal
from onnx_parity.convert.tracing.trace import Over, current
from onnx_parity.convert.tracing.values import statistics, texts
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    Cell,
    Items,
    Kind,
    chosen,
    count_of,
    kind_of,
    spread,
)
from onnx_parity.graph.values import Value


class _SoFar(Unusable):
    """What the earlier turns have left in a variable, and the `terms` that this turn has added."""

    def __init__(self, start: Unusable, terms: Sequence[Any] = ()) -> None:
        super().__init__(start.refusal)
        self.terms = terms

    def operated(self, symbol: str, function: Any, *operands: Any) -> Any:
        if function not in (np.add, np.subtract) or operands[0] is not self:
            return self.plain()
        if not _is_value(term := operands[1]):
            return self.plain()
        return _SoFar(self, [*self.terms, term if function is np.add else -term])


def _is_value(thing: Any) -> bool:
    return isinstance(thing, Scalar) or kind_of(thing) is not None


def _put(frame: types.FrameType, name: str, value: Any) -> None:
    frame.f_locals[name] = value
    if sys.version_info < (3, 13):  # where `f_locals` is a copy
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


class Carried:
    """One variable of a running function, through the paths of one loop."""

    def __init__(self, frame: types.FrameType, name: str, over: Over) -> None:
        self._frame, self._name, self._over = frame, name, over
        self._unknown = _SoFar(Unusable(carrying_refusal(over, f"the variable `{name}`")))
        self._first = frame.f_locals.get(name, self._unknown)
        self._paths: list[tuple[Mask, Any]] = []

    def begin_path(self) -> None:
        _put(self._frame, self._name, self._unknown)

    def end_path(self, taken: Mask) -> None:
        if (value := self._frame.f_locals.get(self._name)) is not self._unknown:
            self._paths.append((taken, value))

    def finish(self, present: Mask) -> None:
        _put(self._frame, self._name, self._result(present) if self._paths else self._first)

    def _result(self, present: Mask) -> Any:
        values = [value for _, value in self._paths]
        if self._over != "items" or not _is_value(self._first):
            return self._unknown.plain()
        assert isinstance(present, Value)
        changed = both(present, either(*(taken for taken, _ in self._paths)))
        changed = spread(current().as_value(changed), present)
        if all(map(_is_value, values)):
            items = Items(cell_of(merged(self._paths)), changed)
            last = statistics.last_of(items)
            return scalar(chosen(count_of(changed) > 0, last, cell_of(self._first)))
        if not all(
            isinstance(own, _SoFar) and own.refusal is self._unknown.refusal for own in values
        ):
            return self._unknown.plain()
        terms = merged([(taken, self._term(own.terms)) for taken, own in self._paths])
        return self._total(Items(cell_of(terms), changed))

    def _term(self, terms: Sequence[Any]) -> Any:
        """Floats would round otherwise if a turn's terms were added to each other first."""
        if len(terms) > 1 and any(cell_of(own).has(Kind.FLOAT) for own in (self._first, *terms)):
            self._refuse()
        return functools.reduce(operator.add, terms)

    def _total(self, terms: Items) -> Any:
        first = cell_of(self._first)
        if all(cell.when(Kind.TEXT) is True for cell in (first, terms.cell)):
            return scalar(texts.concatenated(first, texts.joined(Cell.of(Kind.LIST, terms), "")))
        if not all(cell.when(*NUMBERS) is True for cell in (first, terms.cell)):
            self._refuse()
        return scalar(statistics.total_of(terms, first))

    def _refuse(self) -> NoReturn:
        self._unknown.escaped()
