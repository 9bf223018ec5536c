"""Turns the table that steps hand each other into stand-ins, and stand-ins into such a table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from onnx_parity.convert.frame import Frame
from onnx_parity.convert.tracing.given_records import opened_records
from onnx_parity.convert.tracing.masks import both, either, negated, picked
from onnx_parity.convert.tracing.objects.conversions import as_array, python_values
from onnx_parity.convert.tracing.objects.grids import (
    Array,
    Rows,
    Series,
    Slot,
    Sparse,
    full_width,
    runs_of,
    slots_of,
)
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values import times
from onnx_parity.convert.tracing.values.casts import to_text
from onnx_parity.convert.tracing.values.cells import (
    GAPS,
    NUMBERS,
    OBJECT,
    TIMES,
    Cell,
    Kind,
    as_text_column,
    chosen,
    constant,
    is_day,
    kind_of,
    number_of,
    numpy_dtype,
    text_of,
)
from onnx_parity.graph.values import BOOL, DOUBLE, FLOAT, INT, TEXT, Value
from onnx_parity.inputs.columns import BLANKS, EMPTY, EMPTY_MARK, MARK_IN_TEXT
from onnx_parity.inputs.records import ABSENT, Records
from onnx_parity.inputs.table import Table as RealTable


def _text_cell(text: Value, dtype: Any) -> Cell:
    [blank] = text.blanks or (EMPTY,)
    is_gap = False if blank == EMPTY else text.equals("")
    if blank != EMPTY and current().conversion.marks_empty_text:
        text = text.replaced(text.equals(EMPTY_MARK), "")
    cell = chosen(is_gap, constant(BLANKS[blank]), Cell.of(Kind.TEXT, text))
    return as_text_column(cell, dtype)


def _number_cell(block: Value, dtype: Any, example: Any) -> Cell:
    own = numpy_dtype(dtype)
    kind = {"b": Kind.BOOL, "i": Kind.INT, "u": Kind.INT, "f": Kind.FLOAT}.get(own.kind)
    kind = kind or {"M": Kind.DATE, "m": Kind.DURATION}.get(getattr(dtype, "kind", ""))
    kind = kind or kind_of(example)
    if kind in TIMES and block.dtype == INT:
        cell = Cell.of(kind, block, dtype)
        return times.as_day(cell) if is_day(example) else cell
    if kind is Kind.BOOL and block.dtype == BOOL:
        return Cell.of(kind, block, dtype)
    if kind is Kind.BOOL:
        is_gap = not (own == BOOL and isinstance(dtype, np.dtype)) and block.is_nan()
        is_other = negated(either(block.equals(0), block.equals(1), is_gap))
        flags = current().limited(block, is_other, "a column of booleans has another number")
        return chosen(is_gap, constant(np.nan), Cell.of(kind, flags.cast(BOOL))).typed(dtype)
    if kind is Kind.INT:
        is_large = block.dtype == INT and block.name in current().graph.inputs
        value = block if is_large else block.cast(DOUBLE)
        return Cell.of(kind, value, dtype, widened=block.dtype.kind == "f")
    return Cell.of(Kind.FLOAT, block.cast(FLOAT if own == FLOAT else DOUBLE), dtype)


def _slots(x: Frame, types: list[Any], examples: list[Any]) -> Iterator[Cell | Slot]:
    start, known = 0, current().conversion.cells
    for block in x.blocks:
        wide: dict[Any, Cell] = {}
        kinds = "b" if all(own == BOOL for own in types[start : start + block.width]) else "fiu"
        for place in range(block.width):
            dtype, example = types[start + place], examples[start + place]
            if block.name in known and known[block.name].dtype == dtype:
                yield known[block.name]
            elif block.dtype == TEXT:
                yield _text_cell(block.columns([place]), dtype)
            elif block.width > 1 and isinstance(dtype, np.dtype) and dtype.kind in kinds:
                if dtype not in wide:
                    wide[dtype] = _number_cell(block, dtype, example)
                yield Slot(wide[dtype], place)
            else:
                yield _number_cell(block.columns([place]), dtype, example)
        start += block.width


def _cells_of_keys(x: Frame) -> Iterator[Cell]:
    """A gap that stands for an absent key is no value, so a cell need not hold it."""
    for key, block in zip(x.sample.fields, x.blocks, strict=True):
        [gap] = block.blanks
        if block.dtype == TEXT:
            yield _text_cell(replace(block, blanks=(EMPTY if gap == ABSENT else gap,)), OBJECT)
            continue
        dtype = x.conversion.key_types[key]
        present = block if block.dtype == INT else block.replaced(block.is_nan(), 0)
        cell = replace(_number_cell(present, dtype, 0.0), widened=False)
        if gap != ABSENT:
            cell = chosen(block.is_nan(), constant(BLANKS[gap]), cell)
        yield cell


def stand_in_for(x: Frame, rows: Rows) -> Any:
    """Return a stand-in of the sample's type and shape."""
    if isinstance(x.sample, Records):
        return opened_records(x, list(_cells_of_keys(x)), rows)
    sample, table = x.sample, RealTable(x.sample)
    examples = [column[0] for column in table.columns]
    slots = list(_slots(x, table.types, examples))
    if isinstance(sample, pd.DataFrame):
        return Table(sample.columns, slots, rows)
    if isinstance(sample, pd.Series):
        return Series(slots[0], rows, sample.name)
    kind = Sparse if scipy.sparse.issparse(sample) else Array
    array = kind(
        slots_of(slots, (1, *table.row_shape)), None if rows.is_single else 0, rows.unlabelled()
    )
    return python_values(array) if isinstance(sample, list) else array


def holds_text(cell: Cell, example: Any = None) -> bool:
    """A cell that may be text or a number is taken for what its example is."""
    if cell.has(Kind.TEXT) and cell.has(*NUMBERS) and kind_of(example) in NUMBERS:
        return False
    return cell.has(Kind.TEXT) or set(cell.cases) == {Kind.NONE}


def _as_names(cell: Cell) -> Cell:
    """`fillna` leaves integers or booleans among texts, and CatBoost takes them for digits."""
    if set(cell.cases) == {Kind.TEXT, Kind.BOOL}:
        digit = chosen(cell.value(Kind.BOOL), constant("1"), constant("0"))
        return chosen(cell.when(Kind.BOOL), digit, Cell.of(Kind.TEXT, cell.value(Kind.TEXT)))
    return to_text(cell) if set(cell.cases) == {Kind.TEXT, Kind.INT} else cell


def block_of(cell: Cell, width: int, example: Any = None) -> Value:
    """Return a cell as the converters take it. The file stops on a value that this cannot hold."""
    trace = current()
    if cell.has(Kind.LIST):
        trace.refuse(
            "gives a list of words where a single value is needed", 'Join it with `" ".join`.'
        )
    if cell.has(*TIMES):
        return trace.for_each_row(times.nanoseconds(cell))
    if trace.conversion.integers_are_names:
        cell = _as_names(cell)
    if not holds_text(cell, example):
        number = trace.limited(
            number_of(cell), cell.when(Kind.TEXT), "a column of numbers has a text"
        )
        return full_width(number, width)
    text = trace.limited(text_of(cell), cell.when(*NUMBERS), "a column of text has a number")
    if not cell.has(*GAPS):
        return replace(trace.for_each_row(text), blanks=(EMPTY,))
    if cell.has(Kind.NAN) and cell.has(Kind.NONE):
        text = trace.limited(text, cell.when(Kind.NONE), "a column has both None and NaN")
    is_gap = cell.when(*GAPS)
    if both(text.equals(""), negated(is_gap)) is not False:
        trace.conversion.marks_empty_text = True
        text = trace.limited(text, both(negated(is_gap), text.equals(EMPTY_MARK)), MARK_IN_TEXT)
        text = picked(is_gap, text.constant([[""]]), text.replaced(text.equals(""), EMPTY_MARK))
    return replace(trace.for_each_row(text), blanks=("NaN" if cell.has(Kind.NAN) else "None",))


def slots_in(thing: Any) -> list[Cell | Slot]:
    if isinstance(thing, Table):
        return thing.closed().slots
    return list((thing if isinstance(thing, Series) else as_array(thing)).slots.flat)


def blocks_of(thing: Any, examples: list[Any]) -> list[Value]:
    """`examples` has a real value for each column."""
    blocks, start = [], 0
    for cell, width in runs_of(slots_in(thing)):
        blocks.append(block_of(cell, width, examples[start]))
        if width == 1 and not current().scopes and len(cell.cases) > 1:
            current().conversion.cells[blocks[-1].name] = cell
        start += width
    return blocks
