"""Turns what traced code returns into the outputs of a file, or into the next step's columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.tracing.examples import examples_of
from onnx_parity.convert.tracing.frames import block_of, blocks_of, holds_text
from onnx_parity.convert.tracing.masks import negated, picked, settled
from onnx_parity.convert.tracing.objects.base import StandIn, Unusable, require_up_to_date
from onnx_parity.convert.tracing.objects.batches import Listed
from onnx_parity.convert.tracing.objects.conversions import as_array, lifted
from onnx_parity.convert.tracing.objects.grids import (
    Array,
    Grid,
    Rows,
    Series,
    full_width,
    runs_of,
    source_of,
)
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.trace import current
from onnx_parity.convert.tracing.values.cells import NUMBERS, Cell, Kind, constant, text_of, truth
from onnx_parity.convert.tracing.values.numbers import as_column
from onnx_parity.frameworks.code.outputs import VARIABLE, named_results
from onnx_parity.graph.stops import add_stop
from onnx_parity.graph.values import INT, TEXT, Value, joined
from onnx_parity.inputs.table import Table as RealTable

_SHAPES = "Return a DataFrame, a Series, an array, a list, or a dictionary of such columns."


def _with_all_rows(result: Any) -> Any:
    """Return a table, a column or an array that has each row of the batch along its first axis."""
    trace, result = current(), lifted(result)
    if isinstance(result, StandIn) and hasattr(result, "refusal"):
        result.escaped()
    require_up_to_date(result)
    if isinstance(result, Listed) and isinstance(result.item, Mapping):
        trace.refuse("returns dictionaries inside its result", _SHAPES)
    if not isinstance(result, Table | Grid | Listed | list | tuple):
        trace.refuse(f"returns a {type(result).__name__}, and not an answer for each row", _SHAPES)
    found = result if isinstance(result, Table | Grid) else as_array(result)
    if getattr(found, "axis", 0) != 0 or not getattr(found, "has_rows", True):
        trace.refuse("returns something whose first axis is not that of the rows", _SHAPES)
    if settled(found.rows.mask) is not True:
        _stop_on_the_others(found.rows)
    return found


def _stop_on_the_others(rows: Rows) -> None:
    trace, place = current(), rows.place or current().place()
    left_out = trace.for_each_row(trace.as_value(negated(rows.mask)))
    if examples_of([left_out])[0].any():
        what = "leaves some of these rows out of its result, and a file answers every row"
        fix = "Keep them with a missing answer, or give only rows that it keeps."
        trace.fail(trace.refusal(what, fix, place))
    add_stop(left_out, f"the code leaves a row out of its result at {place}")
    trace.conversion.warnings.add(f"The file stops on a row that the code leaves out, at {place}.")


def next_columns(result: Any, real: Any) -> dict[int, Value]:
    """`real` is the result for the sample."""
    examples = [column[0] for column in RealTable(real).columns] if np.ndim(real) else []
    found = _with_all_rows(result)
    if isinstance(found, Table) and isinstance(real, pd.DataFrame) and real.columns.is_unique:
        places = found.closed().names.get_indexer_for(real.columns)  # a set may have ordered them
        found = found.taken(places) if sorted(places) == [*range(len(found.names))] else found
    blocks = blocks_of(found, examples)
    if sum(block.width for block in blocks) != len(examples):
        current().refuse("gives other columns for one row than it does on stand-ins")
    return dict(enumerate(blocks))


def _output(cell: Cell, width: int, *, is_text: bool) -> Value:
    trace = current()
    if set(cell.cases) == {Kind.BOOL}:
        return full_width(trace.as_value(truth(cell)), width)
    if is_text and not cell.has(Kind.LIST):
        text = trace.limited(text_of(cell), cell.when(*NUMBERS), "a column of text has a number")
        return trace.for_each_row(picked(cell.when(Kind.TEXT), text, trace.constant("", TEXT)))
    value = block_of(cell, width, example=0)
    return value.cast(INT) if set(cell.cases) == {Kind.INT} and not cell.widened else value


def _tensor(part: Any, real: Any) -> Value:
    found = _with_all_rows(part)
    slots = found.closed().slots if isinstance(found, Table) else list(found.slots.flat)
    if not slots:
        current().refuse("returns a table without columns", _SHAPES)
    example = next(iter(np.ravel(np.asarray(real, object))), None) if _is_mixed(slots) else None
    is_text = any(holds_text(source_of(slot), example) for slot in slots)
    return joined([_output(cell, width, is_text=is_text) for cell, width in runs_of(slots)])


def _is_mixed(slots: list[Any]) -> bool:
    return any(cell.has(Kind.TEXT) and cell.has(*NUMBERS) for cell in map(source_of, slots))


def _has_both(slots: Any) -> bool:
    return len({holds_text(source_of(slot)) for slot in slots}) > 1


def outputs_of(result: Any, real: Any, *, splits_tables: bool) -> dict[str, Value]:
    """Return the outputs by name. A table of one type is one output, unless it `splits_tables`."""
    result = lifted(result)
    if isinstance(result, Table):  # an output is missing in the rows whose record lacks its key
        result.dummies = [own for own in result.dummies if own.optional is None]
    if isinstance(result, Listed) and not isinstance(result.item, Mapping | Unusable):
        result = as_array(result) if isinstance(result.item, list | tuple) else result
    pairs: list[tuple[Any, Any]]
    if isinstance(result, Table) and (splits_tables or _has_both(result.slots)):
        pairs = result.closed().items()
    elif isinstance(result, Listed) and isinstance(result.item, Mapping):
        pairs = [(key, Listed(value, result.rows)) for key, value in result.item.items()]
    elif isinstance(result, Array) and result.slots.ndim == 2 and _has_both(result.slots.flat):
        pairs = [(f"{VARIABLE}_{n}", own) for n, own in enumerate(result.attribute("T").parts())]
    elif isinstance(result, Mapping | tuple):
        named = named_results(
            {k: lifted(v) for k, v in result.items()} if isinstance(result, Mapping) else result
        )
        has_columns = isinstance(result, Mapping) and not all(map(np.isscalar, named.values()))
        pairs = [
            (
                name,
                Series(as_column(constant(own)), Rows())
                if has_columns and np.isscalar(own)
                else own,
            )
            for name, own in named.items()
        ]
    else:
        return {VARIABLE: _tensor(result, real)}
    reals = list(named_results(real).values())
    reals = reals if len(reals) == len(pairs) else [None] * len(pairs)
    names = named_results(pd.DataFrame(columns=[name for name, _ in pairs]))
    return {
        name: _tensor(part, own) for name, (_, part), own in zip(names, pairs, reals, strict=True)
    }
