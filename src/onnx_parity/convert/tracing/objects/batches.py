"""Stand-ins for what belongs to the whole batch: its size, its index, and lists of its rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.masks import Mask, both, either, negated
from onnx_parity.convert.tracing.objects.base import Bound, StandIn, Unusable
from onnx_parity.convert.tracing.objects.grids import Rows, written
from onnx_parity.convert.tracing.trace import current, now
from onnx_parity.convert.tracing.values.cells import Cell, constant
from onnx_parity.convert.tracing.values.operators import ORDERS, compared
from onnx_parity.graph.values import INT

_MIRRORED = {np.less: np.greater, np.less_equal: np.greater_equal}
_MIRRORED |= {value: key for key, value in _MIRRORED.items()}


def of_batch(what: str = "", fix: str = "") -> Unusable:
    trace = current()
    return Unusable(trace.batch_refusal(what or f"uses `{trace.operation}` down a column", fix))


class _Statistic(Unusable):
    """It can be compared, if that asks whether any row meets a condition."""

    def __init__(self, what: str = "", fix: str = "") -> None:
        super().__init__(of_batch(what, fix).refusal)

    def compared(self, function: Any, other: Any) -> Any:
        return self.plain()

    def operated(self, symbol: str, function: Any, *operands: Any) -> Any:
        if len(operands) != 2:
            return self.plain()
        if operands[0] is self:
            return self.compared(function, operands[1])
        return self.compared(_MIRRORED.get(function, function), operands[0])

    def is_none(self) -> Mask:
        return False


class AnyRow(_Statistic):
    real_type = np.bool_

    def __init__(self, mask: Mask, *, is_negated: bool = False) -> None:
        super().__init__()
        self.mask, self.is_negated = mask, is_negated

    def truth(self) -> Mask:
        return current().any_row(self.mask) != self.is_negated

    def operated(self, symbol: str, function: Any, *operands: Any) -> Any:
        if all(isinstance(own, AnyRow | bool | np.bool_) for own in operands):
            return function(*map(bool, operands))
        return self.plain()

    def attribute(self, name: str) -> Any:
        return (
            Bound(name, lambda own: own, self) if name in ("any", "all", "item") else self.plain()
        )


class Count(_Statistic):
    """The number of rows that meet a condition."""

    real_type = int

    def __init__(self, mask: Mask, what: str = "") -> None:
        super().__init__(what)
        self.mask = mask

    def truth(self) -> Mask:
        return current().any_row(self.mask)

    def compared(self, function: Any, other: Any) -> Any:
        if isinstance(other, Count) and function in (np.equal, np.not_equal):
            if Rows(self.mask).are(Rows(other.mask)):
                return function is np.equal
            if other.mask is True or self.mask is True:
                some = both(self.mask, other.mask)
                return AnyRow(negated(some), is_negated=function is np.equal)
        if isinstance(other, int | float) and function in (np.equal, np.not_equal, *ORDERS):
            none, one, many = (function(n, other) for n in (0, 1, np.inf))
            if one == many and other <= 1 and function(2, other) == one:
                return bool(one) if none == one else AnyRow(self.mask, is_negated=bool(none))
        return self.plain()


class RowCount(Count):
    def __init__(self, rows: Rows) -> None:
        super().__init__(rows.mask, "uses the number of rows")
        self.rows = rows

    def compared(self, function: Any, other: Any) -> Any:
        """A limit on the size of a batch is a condition that all of its rows meet, or none."""
        is_limit = function in ORDERS and isinstance(other, int) and other > 1
        if not is_limit or self.mask is not True:
            return super().compared(function, other)
        like, is_negated = current().like, function in (np.less, np.less_equal)
        count = like.op("Shape", dtype=INT, width=1, end=1).reshaped(1, 1)
        holds = ORDERS[function](count, other)
        return AnyRow(negated(holds) if is_negated else holds, is_negated=is_negated)

    def operated(self, symbol: str, function: Any, *operands: Any) -> Any:
        lists = [own for own in operands if isinstance(own, list) and len(own) == 1]
        if function is np.multiply and lists:
            repeated = Listed(lists[0][0], self.rows)
            repeated.shared = repeated.item
            return repeated
        return super().operated(symbol, function, *operands)


def count_of(rows: Rows) -> RowCount | int:
    return 1 if rows.is_single else RowCount(rows)


class Extreme(_Statistic):
    """The largest or the smallest value of some cells, over all rows."""

    def __init__(self, cells: list[Cell], rows: Rows, *, is_largest: bool) -> None:
        super().__init__()
        self._cells, self._rows, self._is_largest = cells, rows, is_largest

    def compared(self, function: Any, other: Any) -> Any:
        beyond = (np.greater, np.greater_equal) if self._is_largest else (np.less, np.less_equal)
        if function not in ORDERS or isinstance(other, StandIn) or np.ndim(other):
            return self.plain()
        with current().within(self._rows.mask, is_scalar=False, in_pandas=True):
            tests = [compared(function, cell, constant(other)) for cell in self._cells]
        meets = either(*tests) if function in beyond else negated(both(*tests))
        return AnyRow(both(self._rows.mask, meets), is_negated=function not in beyond)


class PerColumn(_Statistic):
    """A statistic for each column."""

    real_type = pd.Series

    def __init__(self, items: Mapping[Any, Any]) -> None:
        super().__init__()
        self.items = items

    def compared(self, function: Any, other: Any) -> Any:
        return PerColumn(
            {
                k: v.operated("", function, v, other)
                if isinstance(v, StandIn)
                else function(v, other)
                for k, v in self.items.items()
            }
        )

    def special(self, name: str, *arguments: Any) -> Any:
        is_name = name == "[]" and isinstance(arguments[0], str | int)
        return self.items[arguments[0]] if is_name else self.plain()

    def attribute(self, name: str) -> Any:
        methods: dict[str, Callable[..., Any]] = {
            "any": lambda _: self._joined(is_negated=False),
            "all": lambda _: self._joined(is_negated=True),
            "sum": lambda _: Count(self._joined(is_negated=False).mask),
            "items": lambda _: self.items.items(),
            "to_numpy": lambda _: self,
        }
        if name == "values":
            return self
        return Bound(name, methods[name], self) if name in methods else self.plain()

    def _joined(self, *, is_negated: bool) -> Any:
        for own in self.items.values():
            if (
                not isinstance(own, AnyRow | Count)
                or getattr(own, "is_negated", False) != is_negated
            ):
                return self.plain()
        return AnyRow(either(*(own.mask for own in self.items.values())), is_negated=is_negated)


class RowNumber(Unusable):
    """The place or the label of the row at hand in a loop. It can only pick that row."""

    real_type = int

    def __init__(self, rows: Rows) -> None:
        super().__init__(of_batch("uses the number of a row").refusal)
        self.rows = rows


class RowIndex(StandIn):
    """The labels of some rows, or their places if the rows have no index."""

    owner, real_type = "index", pd.Index

    def __init__(self, rows: Rows, among: Rows | None = None) -> None:
        self.rows, self.among = rows, among or rows
        self.refusal = of_batch("uses the index of the rows").refusal

    def other_attribute(self, name: str) -> Any:
        return Unusable(self.refusal)

    def operated(self, symbol: str, function: Any, *operands: Any) -> Any:
        return Unusable(self.refusal)

    def escaped(self, *_: Any, **__: Any) -> Any:
        current().fail(self.refusal)

    def truth(self) -> Mask:
        return current().any_row(self.rows.mask)


class Listed(StandIn):
    """A list with an item for each row. The item may be a dictionary, a tuple or a list."""

    owner, real_type = "list", list

    def __init__(self, item: Any, rows: Rows) -> None:
        self.item, self.rows, self.born = item, rows.unlabelled(), now()
        self.is_open = False  # whether `item` is the copy that the path at hand may write into
        self.shared: Any = None  # an item that is one object in all rows, as `[item] * n` gives
        self.read_in: Any = None  # the last loop that took an item
        if not isinstance(item, StandIn) or id(item) in current().forms:
            current().lists.append(self)

    def truth(self) -> Mask:
        return current().any_row(self.rows.mask)

    def parts(self) -> list[Any]:
        return [Appended(self)]

    def write(self, change: Callable[[Mask], None]) -> None:
        item = self.item
        written(self, change, lambda: setattr(self, "item", item))


class Groups(StandIn):
    """The distinct values of a column. A loop over them meets each row once, with its own value."""

    owner, real_type = "groups", np.ndarray

    def __init__(self, key: Cell, rows: Rows, item: Callable[[Any], Any] | None = None) -> None:
        self.key, self.rows, self.item = key, rows, item or (lambda key: key)
        self.refusal = of_batch().refusal

    def other_attribute(self, name: str) -> Any:
        return Unusable(self.refusal)

    def special(self, name: str, *arguments: Any) -> Any:
        return Unusable(self.refusal)

    def operated(self, symbol: str, function: Any, *operands: Any) -> Any:
        return Unusable(self.refusal)

    def escaped(self, *_: Any, **__: Any) -> Any:
        current().fail(self.refusal)

    def truth(self) -> Mask:
        return current().any_row(self.rows.mask)


class Accessor(StandIn):
    """Such as `column.str` or `table.loc`."""

    def __init__(self, owner: str, target: Any, real_type: type = object) -> None:
        self.owner, self.target, self.real_type = owner, target, real_type


class Appended(StandIn):
    """Stands in a real list for all that a loop has appended to it."""

    owner = "list"

    def __init__(self, found: Any) -> None:
        self.found = found  # a `Listed`, or a `Scalar` that holds a list of words
