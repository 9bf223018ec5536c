"""The stand-in for a DataFrame."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.sharing import columns_are_views
from onnx_parity.convert.tracing.masks import Mask, both
from onnx_parity.convert.tracing.objects.base import StandIn
from onnx_parity.convert.tracing.objects.grids import Rows, Series, Slot, written
from onnx_parity.convert.tracing.trace import current, now
from onnx_parity.convert.tracing.values.cells import Cell, truth
from onnx_parity.convert.tracing.values.numbers import computed

ROWS, COLUMNS = (0, "index", "rows"), (1, "columns")  # the names of its axes


@dataclass(frozen=True)
class Dummies:
    """Columns such as `get_dummies` makes. Which of them exist depends on the batch."""

    named: Callable[[Any], Cell | None]  # returns the column of a name, if it is one of these
    close: Callable[[bool], None]  # gets `is_counted`, once the code uses all of the columns
    are_parts: bool = False  # of texts that were split
    optional: tuple[Any, ...] | None = None  # of records: the columns that only some of them have
    fill: Any = np.nan  # what the other rows hold there, or None if that is not known

    @classmethod
    def of_records(cls, optional: tuple[Any, ...]) -> "Dummies":
        refusal = current().batch_refusal(
            "takes the columns of a table from dictionaries with different keys",
            "Name them with `columns=`, and then call `fillna`.",
        )
        return cls(lambda _: None, lambda _: current().fail(refusal), optional=optional)

    @classmethod
    def of_categories(cls, named: Callable[[Any], Cell | None]) -> "Dummies":
        refusal = current().batch_refusal(
            "makes a column for each category with `get_dummies`",
            "Align them to the training columns with `reindex(columns=..., fill_value=0)`.",
        )
        return cls(named, lambda _: current().fail(refusal))

    def without(self, names: Sequence[Any]) -> "Dummies":
        return replace(self, named=lambda name: None if name in names else self.named(name))

    def changed(self, change: Callable[[Cell], Cell]) -> "Dummies":
        return replace(
            self, named=lambda name: (cell := self.named(name)) and change(cell), fill=None
        )

    def lacks(self, names: Any, fill: Any) -> bool:
        """Tell whether one of the columns holds another value than `fill` where it is absent."""
        is_same = self.fill is not None and (self.fill == fill or pd.isna([self.fill, fill]).all())
        return not is_same and any(name in names for name in self.optional or ())


class Table(StandIn):
    owner, real_type = "DataFrame", pd.DataFrame

    def __init__(self, names: Any, slots: Iterable[Cell | Slot], rows: Rows | None) -> None:
        """A table without `rows` is empty, and takes those of its first column."""
        self.names = names if isinstance(names, pd.Index) else pd.Index(names, tupleize_cols=False)
        self.rows, self.has_rows = rows or Rows(), rows is not None
        self.columns = [Series(slot, self.rows) for slot in slots]
        if len(self.names) != len(self.columns):
            raise ValueError(f"there are {len(self.names)} names for {len(self.columns)} columns")
        self.dummies: list[Dummies] = []
        self.born = now()

    @property
    def slots(self) -> list[Cell | Slot]:
        return [column.slots[0] for column in self.columns]

    def closed(self, *, is_counted: bool = False) -> "Table":
        """Return it, for a use of all its columns, which must then be the same in each batch.

        They are `is_counted` if the code raises on a batch that has fewer.
        """
        for dummies in self.dummies:
            dummies.close(is_counted)
        return self

    def each(self, change: Callable[[Series], Series]) -> "Table":
        """Return a table of the changed columns. Those that come into being later change too."""
        found = self.like(change(column).slots[0] for _, column in self.items())
        found.dummies = [
            own.changed(lambda cell: change(Series(cell, self.rows)).cell) for own in self.dummies
        ]
        return found

    def like(
        self, slots: Iterable[Cell | Slot], names: Any = None, rows: Rows | None = None
    ) -> "Table":
        found = Table(self.names if names is None else names, slots, rows or self.rows)
        found.dummies, found.has_rows = list(self.dummies), self.has_rows
        return found

    def taken(self, positions: Sequence[int]) -> "Table":
        slots = self.slots
        return self.like([slots[n] for n in positions], self.names[list(positions)])

    def column(self, position: int) -> Series:
        own, name = self.columns[position], self.names[position]
        found = own.view(name) if columns_are_views() else own.like(own.slots[0])
        found.name, found.rows, found.column = name, self.rows, own
        own.aliases += [found] if columns_are_views() else []
        return found

    def items(self) -> list[tuple[Any, Series]]:
        return [(name, self.column(n)) for n, name in enumerate(self.names)]

    def has(self, name: Any) -> bool:
        """A column of `get_dummies` comes into being when it is asked for."""
        if name in self.names:
            return True
        if cells := [cell for own in self.dummies if (cell := own.named(name)) is not None]:
            self.put(name, functools.reduce(functools.partial(computed, np.maximum), cells))
        return bool(cells)

    def tested_for(self, name: Any) -> bool:
        """As `name in table`. A category has its column only if some row is of it."""
        trace, is_new = current(), name not in self.names
        if isinstance(name, int) and any(own.are_parts for own in self.dummies):
            self.closed()
        if any(name in (own.optional or ()) for own in self.dummies):
            self.closed()
        if not is_new or not self.has(name):
            return not is_new
        is_of_it = both(self.rows.mask, truth(self.column(len(self.columns) - 1).cell))
        return trace.branch(is_of_it) if self.rows.is_single else trace.any_row(is_of_it)

    def put(self, name: Any, slot: Cell | Slot) -> None:
        """Replace a column, or add one."""
        column = Series(slot, self.rows)
        column.born = self.born
        if name not in self.names:
            self.names = (
                self.names.insert(len(self.names), name) if self.columns else pd.Index([name])
            )
            self.columns.append(column)
            return
        for position in self.names.get_indexer_for([name]):
            self.columns[position] = column.like(slot)

    def become(self, other: "Table") -> None:
        if current().scope is not None and self.born < current().scopes[-1].born:
            current().refuse_batch("changes a whole table while it goes through its rows")
        unchanged = {id(column.slots[0]): column for column in self.columns}
        columns = [unchanged.pop(id(column.slots[0]), column) for column in other.columns]
        for name, column in zip(self.names, self.columns, strict=True):
            if name in other.names and id(column.slots[0]) in unchanged:
                column.outdate_views(of_every_kind=True)
        self.names, self.columns, self.rows = other.names, columns, other.rows
        self.dummies = other.dummies

    def write(self, change: Callable[[Mask], None]) -> None:
        saved = (self.names, list(self.columns), self.slots) if current().scopes else None

        def undo() -> None:
            assert saved is not None
            self.names, self.columns = saved[0], list(saved[1])
            for column, slot in zip(self.columns, saved[2], strict=True):
                column.slots[0] = slot

        written(self, change, undo)

    def other_attribute(self, name: str) -> Any:
        if not hasattr(pd.DataFrame, name) and self.has(name):
            return self[name]
        return super().other_attribute(name)

    def parts(self) -> list[Any]:
        return list(self.names)


def with_rows(thing: Table | Series, rows: Rows) -> Table | Series:
    """Return the same columns, for other rows."""
    if isinstance(thing, Table):
        return thing.like(thing.slots, rows=rows)
    return Series(thing.slots[0], rows, thing.name)
