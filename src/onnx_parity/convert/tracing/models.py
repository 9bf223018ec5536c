"""Hands a fitted model that the code calls to its converter."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelEncoder

from onnx_parity.convert.dispatch import answer, transformed
from onnx_parity.convert.dispatch import blocks_of as as_blocks
from onnx_parity.convert.frame import Frame
from onnx_parity.convert.sharing import latest
from onnx_parity.convert.tracing.examples import examples_of
from onnx_parity.convert.tracing.frames import block_of, holds_text, slots_in, stand_in_for
from onnx_parity.convert.tracing.objects.broadcasting import elementwise
from onnx_parity.convert.tracing.objects.conversions import as_array, lifted
from onnx_parity.convert.tracing.objects.grids import (
    SINGLE,
    Array,
    Rows,
    Series,
    Sparse,
    runs_of,
    slots_of,
    source_of,
)
from onnx_parity.convert.tracing.objects.tables import Table
from onnx_parity.convert.tracing.state import Snapshot
from onnx_parity.convert.tracing.trace import current, now
from onnx_parity.convert.tracing.values.cells import (
    NUMBERS,
    OBJECT,
    TIMES,
    Cell,
    Kind,
    count_of,
    whole,
)
from onnx_parity.convert.tracing.values.lookups import from_table, place_among
from onnx_parity.core.errors import RefusedError, RowsRefusedError, asking_a_model
from onnx_parity.frameworks.boosting.libraries import class_name
from onnx_parity.graph.values import DOUBLE, INT, TEXT, Value
from onnx_parity.inputs.columns import BLANKS


def _rows_of(data: Any) -> Rows:
    if isinstance(data, Table | Series):
        return data.rows
    if data.axis not in (0, None) or len(data.slots) != 1:
        current().refuse_batch("gives a model an array whose rows are not the batch's rows")
    rows: Rows = data.rows if data.axis == 0 else SINGLE
    return rows.renumbered()


def _plain_value(cell: Cell) -> Any:
    categories = getattr(cell.dtype, "categories", None)
    if categories is not None and len(categories):
        return categories[0]
    if cell.has(*TIMES):
        return (Kind.DATE if cell.has(Kind.DATE) else Kind.DURATION).value
    return "a" if holds_text(cell) else True if cell.has(Kind.BOOL) else 1


def _real_values(cells: list[Cell], widths: list[int]) -> list[Any]:
    """Return the values of a row of the user's that reaches this point, or else of any row."""
    trace, asked = current(), list[list[Value]]()
    for cell in cells:
        is_mixed = cell.has(Kind.TEXT) and cell.has(*NUMBERS)
        number = replace(cell, all_cases={k: c for k, c in cell.cases.items() if k in NUMBERS})
        text = replace(cell, all_cases={k: c for k, c in cell.cases.items() if k not in NUMBERS})
        asked.append(
            [trace.as_value(cell.when(*NUMBERS)), block_of(number, 1), block_of(text, 1)]
            if is_mixed
            else [block_of(cell, widths[len(asked)])]
        )
    flat = [value for own in asked for value in own]
    found, values = iter(examples_of(flat, may_be_any=True)), []
    for cell, own in zip(cells, asked, strict=True):
        parts = [next(found)[0] for _ in own]
        row = parts[0] if len(parts) == 1 else parts[1] if parts[0][0] else parts[2]
        values += [_real_value(cell, own[-1], value) for value in row.tolist()]
    return values


def _real_value(cell: Cell, block: Value, value: Any) -> Any:
    if isinstance(value, str):
        return value or BLANKS[block.blanks[0]]
    if cell.has(*TIMES):
        return (pd.Timestamp if cell.has(Kind.DATE) else pd.Timedelta)(value)
    if cell.has(Kind.BOOL) and not cell.has(Kind.INT, Kind.FLOAT) and value in (0, 1):
        return bool(value)
    return int(value) if cell.has(Kind.INT) and float(value).is_integer() else value


def _sample(data: Any, values: list[Any]) -> Any:
    types = [source_of(slot).dtype for slot in slots_in(data)]

    def column(value: Any, dtype: Any) -> Any:
        is_lost = isinstance(dtype, np.dtype) and dtype.kind in "iu" and not isinstance(value, int)
        return pd.Series([value], dtype=float if is_lost else dtype)

    if isinstance(data, Series):
        return column(values[0], types[0]).rename(data.name)
    if isinstance(data, Table):
        if set(types) == {DOUBLE}:
            return pd.DataFrame([values], columns=data.names, dtype=float)
        return pd.concat(map(column, values, types), axis=1).set_axis(data.names, axis=1)
    dtype = OBJECT if types[0].kind == "U" else types[0]
    if len(values) == 1 and dtype.kind in "iu":
        dtype = column(values[0], dtype).dtype
    array = np.array(values, dtype).reshape(data.slots.shape)
    return scipy.sparse.csr_matrix(array) if isinstance(data, Sparse) else array


def _asked(call: Callable[[Any], Any], sample: Any) -> Any:
    with asking_a_model(), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return call(copy.deepcopy(sample))


def _tried(
    call: Callable[[Any], Any], data: Any, cells: list[Cell], widths: list[int]
) -> tuple[list[Any], Any]:
    """Return the values of a row that the model takes, and its real answer."""
    values = [
        own
        for cell, width in zip(cells, widths, strict=True)
        for own in [_plain_value(cell)] * width
    ]
    if not any(cell.has(Kind.TEXT) and cell.has(*NUMBERS) for cell in cells):
        try:
            return values, _asked(call, _sample(data, values))
        except RowsRefusedError:
            pass
    values = _real_values(cells, widths)
    try:
        return values, _asked(call, _sample(data, values))
    except RowsRefusedError as error:
        current().refuse(f"calls a model that refuses what it gets there ({str(error)[:200]})")


def _safe(block: Value, values: list[Any]) -> Value:
    """Rows that do not reach the model get values on which it does not stop."""
    guard = current().guard
    if isinstance(guard, bool):
        return block
    plain = (
        [value if isinstance(value, str) else "" for value in values]
        if block.dtype == TEXT
        else [getattr(value, "value", value) for value in values]
    )
    safe = replace(block.replaced(guard.op("Not"), block.constant([plain])), blanks=block.blanks)
    if block.name in (stored := current().conversion.stored_zeros):
        stored[safe.name] = stored[block.name]
    return safe


def called(model: Any, method: str, call: Callable[[Any], Any], data: Any) -> Any:
    """Return what `call` gives, which asks `method` of the model."""
    trace, data = current(), lifted(data)
    if any(scope.over == "items" for scope in trace.scopes):
        trace.refuse("calls a model inside a loop over words or letters")
    data = data if isinstance(data, Table | Series) else as_array(data)
    rows = _rows_of(data)
    with trace.within(rows.mask, is_scalar=False):
        runs = runs_of(slots_in(data))
        cells, widths = [cell for cell, _ in runs], [width for _, width in runs]
        key = (
            _version_of(model),
            method,
            type(data),
            tuple(getattr(data, "names", ())),
            *(str(c.dtype) for c in cells if not c.has(*NUMBERS)),
        )
        if key not in trace.memory:
            trace.memory[key] = model, *_tried(call, data, cells, widths)
        _, values, real = trace.memory[key]
        starts = np.cumsum([0, *widths])
        blocks = [
            _safe(block_of(cell, width, values[start]), values[start : start + width])
            for cell, width, start in zip(cells, widths, starts, strict=False)
        ]
        if trace.may_catch():
            _raise_as_the_model(key, call, data, blocks)
    inputs = (key, *(block.name for block in blocks))
    if inputs not in trace.memory:
        x = Frame(blocks, _sample(data, values), trace.conversion)
        trace.memory[inputs] = x, _converted(model, method, x)
        trace.memory["state", id(model)] = key[0], Snapshot([model], enters_models=True)
    x, found = trace.memory[inputs]
    if x.writes and type(model) is Pipeline and len(model) > 1 and hasattr(model[0], "transform"):
        rest = trace.memory.setdefault(("rest", key[0]), model[1:])
        return trace.call(getattr(rest, method), trace.call(model[0].transform, data))
    if x.writes:
        _write_back(x, data)
    if method == "transform" and transformed(model, x).identity is x.identity:
        return data
    return _result(model, method, found, real, rows)


def _version_of(model: Any) -> int:
    """Return a number that is new whenever the code has changed the model."""
    trace = current()
    version, snapshot = trace.memory.get(("state", id(model)), (None, None))
    if snapshot is not None and not (snapshot.changes() or snapshot.has_changed_array()):
        return int(version)
    if snapshot is not None and trace.scopes:
        fix = "Keep a copy of the model for each setting."
        trace.refuse("changes a model while it goes through the rows", fix)
    return now()


def _write_back(x: Frame, data: Any) -> None:
    """Give the caller's rows what a step of the model has written into them."""
    try:
        data.special("+=", stand_in_for(latest(x), data.rows))
    except RefusedError:
        data.outdate()


def _raise_as_the_model(
    key: Any, call: Callable[[Any], Any], data: Any, blocks: list[Value]
) -> None:
    """The code may catch the error of a model that takes no NaN or no infinity, and answer."""
    trace, start = current(), 0
    values, error = trace.memory[key][1], ValueError("a model gets NaN or infinity")
    for block in blocks:
        first, start = start, start + block.width
        for odd in (np.nan, np.inf) if block.dtype.kind == "f" else ():
            if (question := (key, first, start, str(odd))) not in trace.memory:
                changed = [*values[:first], *[odd] * block.width, *values[start:]]
                trace.memory[question] = _refuses(call, data, changed)
            if not trace.memory[question]:
                continue
            has_it = count_of(abs(block).equals(odd) if odd > 0 else block.is_nan()) > 0
            if trace.scope is None or not _rows_of(data).is_single:
                trace.limit(has_it, str(error))
                continue
            with trace.within(True, is_scalar=True):
                trace.raise_on(has_it, error)


def _refuses(call: Callable[[Any], Any], data: Any, values: list[Any]) -> bool:
    try:
        _asked(lambda own: call(_sample(data, own)), values)
    except RowsRefusedError:
        return True
    return False


def _converted(model: Any, method: str, x: Frame) -> list[Value]:
    conversion, trace = x.conversion, current()
    outer = conversion.needs_last_bits, conversion.has_thresholds, conversion.needs_odds
    conversion.needs_last_bits = conversion.has_thresholds = conversion.needs_odds = True
    try:
        return (
            list(transformed(model, x).blocks)
            if method == "transform"
            else as_blocks(answer(model, x, method))
        )
    except RefusedError as refusal:
        step = f', at its step "{"/".join(refusal.steps)}"' if refusal.steps else ""
        trace.fail(
            trace.refusal(f"calls a {class_name(model)} that has no exact file{step}", str(refusal))
        )
    finally:
        conversion.needs_last_bits, conversion.has_thresholds, conversion.needs_odds = outer


def _result(model: Any, method: str, blocks: list[Value], real: Any, rows: Rows) -> Any:
    trace = current()
    if isinstance(real, list):
        return [
            _result(model, method, [block], own, rows)
            for block, own in zip(blocks, real, strict=True)
        ]
    classes = getattr(model, "classes_", ())
    if method == "predict" and len(classes) and blocks[0].dtype == INT and blocks[0].width == 1:
        cell = from_table(blocks[0], list(classes)).typed(real.dtype)
        return Array(slots_of([cell], real.shape), None if rows.is_single else 0, rows.unlabelled())
    if sum(block.width for block in blocks) != np.prod(real.shape[1:], dtype=int):
        trace.refuse(
            f"calls `{method}` of a {class_name(model)}, whose answer has another shape in a file"
        )
    return stand_in_for(Frame(blocks, real, trace.conversion), rows)


def label_codes(encoder: LabelEncoder, data: Any) -> Any:
    def code(cell: Cell) -> Cell:
        place = place_among(cell, list(encoder.classes_))
        current().raise_on(place < 0, ValueError("a label was not seen in training"))
        return whole(place, INT)

    array = as_array(data)
    if array.axis is not None:
        return elementwise(code, array.like(array.slots.reshape(1)))
    with current().within(True, is_scalar=True):
        return array.like(slots_of(map(code, array.cells())))
