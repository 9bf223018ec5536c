"""Stand-ins for arrays, columns and rows: a cell in each place, and one place for all rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.convert.tracing.masks import Mask, both, key_of, settled
from onnx_parity.convert.tracing.objects.base import StandIn
from onnx_parity.convert.tracing.objects.scalars import scalar
from onnx_parity.convert.tracing.trace import current, now
from onnx_parity.convert.tracing.values.cells import Cell, Kind, as_python, number_of
from onnx_parity.graph.values import Value, joined

Slots = np.ndarray[Any, Any]  # of `Cell` and `Slot`
GIVEN, FRESH = "given", "fresh"  # the index of the rows as they came, and one that counts from 0


@dataclass(frozen=True, eq=False)
class Rows:
    """Which rows of the batch an object has, in their order."""

    mask: Mask = True
    index: str | None = GIVEN  # None for an array
    is_single: bool = False  # it is a table of one row, made inside a loop
    place: str = ""  # where rows were first left out

    def are(self, other: "Rows") -> bool:
        return key_of(settled(self.mask)) == key_of(settled(other.mask))

    def where(self, mask: Mask) -> "Rows":
        place = self.place or ("" if mask is True else current().place())
        return replace(self, mask=both(self.mask, mask), place=place)

    def unlabelled(self) -> "Rows":
        return replace(self, index=None)

    def renumbered(self) -> "Rows":
        """Return them with an index that counts from zero."""
        if (mask := settled(self.mask)) is not True:
            return replace(self, index=f"{FRESH} {key_of(mask)}")
        return replace(self, index=GIVEN if current().has_default_index else FRESH)


SINGLE = Rows(is_single=True)


@dataclass(frozen=True, eq=False)
class Slot:
    """A column of a wide tensor of numbers. It gets a node only if it is used alone."""

    wide: Cell
    position: int


def _columns(wide: Cell, positions: Sequence[int]) -> Cell:
    [(kind, case)] = wide.all_cases.items()
    is_wide = isinstance(case.value, Value) and case.value.width > 1
    value = case.value.columns(positions) if is_wide else case.value
    return Cell.of(kind, value, wide.dtype, widened=wide.widened)


def cell_in(slot: Cell | Slot) -> Cell:
    return _columns(slot.wide, [slot.position]) if isinstance(slot, Slot) else slot


def source_of(slot: Cell | Slot) -> Cell:
    """Return a cell of the same kind and type."""
    return slot.wide if isinstance(slot, Slot) else slot


def slots_of(cells: Iterable[Any], shape: Sequence[int] = (-1,)) -> Slots:
    return np.fromiter(cells, object).reshape(shape)


def unpacked(wide: Cell, width: int) -> Slots:
    return slots_of(Slot(wide, n) for n in range(width)) if width > 1 else slots_of([wide])


def runs_of(slots: Iterable[Cell | Slot]) -> list[tuple[Cell, int]]:
    """Return wide cells for neighbours that are from one tensor, each with its width."""
    runs: list[tuple[Cell, list[int]]] = []
    for slot in slots:
        if isinstance(slot, Slot) and runs and runs[-1][0] is slot.wide and runs[-1][1]:
            runs[-1][1].append(slot.position)
        else:
            runs.append((source_of(slot), [slot.position] if isinstance(slot, Slot) else []))
    return [(_columns(cell, own) if own else cell, len(own) or 1) for cell, own in runs]


def full_width(value: Value, width: int) -> Value:
    value = current().for_each_row(value)
    if value.width == width:
        return value
    return value.op("Expand", value.constant([1, width], np.int64), width=width)


def packed(slots: Slots) -> Cell | None:
    """Return numbers of one type as one wide cell."""
    sources = list({id(cell): cell for cell in map(source_of, slots.flat)}.values())
    first = sources[0]
    is_alike = all(c.cases.keys() == first.cases.keys() and c.dtype == first.dtype for c in sources)
    if not is_alike or first.is_python or len(first.cases) > 1:
        return None
    if (kind := next(iter(first.cases))) not in (Kind.BOOL, Kind.INT, Kind.FLOAT):
        return None
    if len(sources) == 1 and not isinstance(slots.flat[0], Slot):
        return first
    parts = [
        full_width(current().as_value(c.value(kind)) if kind is Kind.BOOL else number_of(c), width)
        for c, width in runs_of(slots.flat)
    ]
    return Cell.of(kind, joined(parts), first.dtype, widened=any(c.widened for c in sources))


class Grid(StandIn):
    """`slots` has the length 1 on the `axis` of the rows. Inside a loop there may be none."""

    def __init__(self, slots: Slots, axis: int | None, rows: Rows) -> None:
        self.slots, self.axis, self.rows = slots, axis, rows
        self.born = now()  # of its memory, which a view shares
        self.may_be_view = False  # of a table, which only pandas knows

    def cells(self) -> list[Cell]:
        return [cell_in(slot) for slot in self.slots.flat]

    def shares(self, other: "Grid") -> None:
        self.born, self.may_be_view = other.born, other.may_be_view

    def write(self, change: Callable[[Mask], None]) -> None:
        """`change` writes into the slots, for the rows that it is given."""
        if self.may_be_view:
            current().refuse(
                "writes into an array that may share its memory with another",
                "Call `.copy()` on the array first.",
            )
        slots, saved = self.slots, self.slots.copy() if current().scopes else None
        written(self, change, lambda: np.copyto(slots, saved))  # type: ignore[arg-type]


def written(target: Any, change: Callable[[Mask], None], undo: Callable[[], None]) -> None:
    """A write to an object from outside a loop is undone after each path, and done again later."""
    scope = current().scope
    if scope is not None and target.born < scope.born:
        scope.undo.append(undo)
        scope.writes.append((target, change))
    change(True)


class Array(Grid):
    owner, real_type = "array", np.ndarray

    @property
    def dtype(self) -> Any:
        return source_of(self.slots.flat[0]).dtype if self.slots.size else np.dtype(float)

    def like(self, slots: Slots) -> "Array":
        return type(self)(slots, self.axis, self.rows)

    def part(self, slots: Any, axis: int | None) -> Any:
        """Return some of its slots as an array, or one as a value."""
        if not isinstance(slots, np.ndarray):
            return scalar(cell_in(slots))
        found = type(self)(slots, axis, self.rows if axis is not None else Rows(index=None))
        if np.may_share_memory(slots, self.slots):
            found.shares(self)
        return found

    def truth(self) -> Mask:
        if self.axis is None and self.slots.size == 1:
            return bool(scalar(self.cells()[0]))
        return super().truth()

    def parts(self) -> list[Any]:
        if self.axis == 0:
            return super().parts()
        return [self.part(own, self.axis and self.axis - 1) for own in self.slots]


class Sparse(Array):
    owner, real_type = "sparse", scipy.sparse.csr_matrix


class Series(Grid):
    owner, real_type = "Series", pd.Series

    def __init__(self, slot: Cell | Slot, rows: Rows, name: Any = None) -> None:
        super().__init__(slots_of([slot]), 0, rows)
        self.name = name
        self.column: Series | None = None  # the one in a table that it was taken from
        self.views: list[Array] = []  # which only pandas knows to be views or copies
        self.aliases: list[Series] = []  # which share its slots, until a method replaces it

    def outdate_views(self, *, of_every_kind: bool = False) -> None:
        for view in [*self.views, *(self.aliases if of_every_kind else ())]:
            view.outdate()

    def write(self, change: Callable[[Mask], None]) -> None:
        self.outdate_views()
        if self.column is not None and self.slots is self.column.slots:
            self.column.outdate_views()
        super().write(change)

    @property
    def cell(self) -> Cell:
        return cell_in(self.slots[0])

    @property
    def dtype(self) -> Any:
        return source_of(self.slots[0]).dtype

    def like(self, cell: Cell | Slot) -> "Series":
        return Series(cell, self.rows, self.name)

    def view(self, name: Any) -> "Series":
        found = Series(self.slots[0], self.rows, name)
        found.slots = self.slots
        found.shares(self)
        return found


class Row(Grid):
    """One row of a table, as a Series that has the columns' names as its index."""

    owner, real_type = "row", pd.Series

    def __init__(self, cells: Iterable[Cell | Slot], labels: Any, name: Any = None) -> None:
        super().__init__(slots_of(cells), None, Rows(index=None))
        self.labels, self.name = pd.Index(labels), name

    def at(self, position: int) -> Any:
        cell = cell_in(self.slots[position])
        return scalar(as_python(cell) if cell.is_python else cell)

    def other_attribute(self, name: str) -> Any:
        if name in self.labels and not hasattr(pd.Series, name):
            return self.at(self.labels.get_loc(name))
        return super().other_attribute(name)

    def parts(self) -> list[Any]:
        return [scalar(as_python(cell)) for cell in self.cells()]
