"""Converts a user's function by calling it on cells that record what is done to them.

NumPy and pandas apply operators and elementwise functions to such objects one by one. Whatever
needs a cell's value, such as a comparison or a lookup, or joins two rows, raises.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.core.building.values import TEXT, Value
from onnx_parity.frameworks.sklearn.repairs.frame import Frame

Functions = Mapping[str, Callable[..., Value]]


def _binary(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def apply(cell: "_Cell", other: Any, is_reflected: bool = False) -> Any:
        if isinstance(other, _Cell) and other.row != cell.row:
            raise TypeError("it combines several rows")
        if not isinstance(other, _Cell | int | float | np.number):
            return NotImplemented
        ours = cell.number()
        theirs = other.number() if isinstance(other, _Cell) else ours.constant(other)
        return cell.holding(function(theirs, ours) if is_reflected else function(ours, theirs))

    return apply, functools.partialmethod(apply, is_reflected=True)


def _needs_value(cell: "_Cell", *others: Any) -> Any:
    raise TypeError("it tests, looks up or converts values")


class _Cell:
    def __init__(self, x: Frame, functions: Functions, row: int, content: int | Value) -> None:
        """`content` is the index of a column of `x`, until something is computed from it."""
        self.x, self.functions, self.row, self.content = x, functions, row, content

    def number(self) -> Value:
        if isinstance(self.content, Value):
            return self.content
        if (column := self.x.column(self.content)).dtype == TEXT:
            raise TypeError("it changes text")
        return column.cast(self.x.float_type)

    def holding(self, value: Value) -> "_Cell":
        return _Cell(self.x, self.functions, self.row, value)

    def __getattr__(self, name: str) -> Any:
        """`np.sin` calls each object's `sin`."""
        if name not in self.functions:
            raise AttributeError(name)
        return lambda: self.holding(self.functions[name](self.number()))

    def __neg__(self) -> "_Cell":
        return self.holding(-self.number())

    def __abs__(self) -> "_Cell":
        return self.holding(abs(self.number()))

    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __pow__, __rpow__ = _binary(operator.pow)
    __bool__ = __float__ = __int__ = __str__ = __hash__ = _needs_value
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_value


class _Sparse(np.ndarray[Any, Any]):
    """Stands in for a sparse matrix, which a function often only makes dense."""

    def toarray(self) -> Any:
        return np.asarray(self)

    todense = toarray


def traced(function: Callable[[Any], Any], x: Frame, functions: Functions) -> list[Value]:
    cells: Any = np.empty((2, x.width), object)
    for row, column in np.ndindex(cells.shape):
        cells[row, column] = _Cell(x, functions, row, column)
    if isinstance(x.sample, pd.DataFrame):
        cells = pd.DataFrame(cells, columns=x.sample.columns)
    elif np.ndim(x.sample) == 1:
        cells = pd.Series(cells[:, 0]) if isinstance(x.sample, pd.Series) else cells[:, 0]
    result = np.asarray(function(cells.view(_Sparse) if x.is_sparse else cells), object)
    result = result.reshape(len(result), -1)
    if len(result) != 2 or not all(
        isinstance(cell, _Cell) and cell.row == row for (row, _), cell in np.ndenumerate(result)
    ):
        raise TypeError("some of its results are not computed from their own row")
    runs = itertools.groupby((cell.content for cell in result[0]), lambda c: isinstance(c, Value))
    return [block for is_new, run in runs for block in (run if is_new else x.selected(list(run)))]
