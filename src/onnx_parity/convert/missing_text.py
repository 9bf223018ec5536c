"""Decides, for each column of text, what the file's empty string stands for.

To a model, NaN, None and the empty string can be three values. The file has one for all of them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import as_array
from onnx_parity.core.errors import RefusedError, RowsRefusedError, asking_a_model
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.code.lines import raising_line
from onnx_parity.frameworks.code.outputs import named_results
from onnx_parity.frameworks.sklearn.blanks import KnownBlanks
from onnx_parity.frameworks.sklearn.parts import has_own_code
from onnx_parity.graph.stops import stopping
from onnx_parity.graph.values import TEXT, Value
from onnx_parity.inputs.columns import BLANKS, EMPTY, blank_name, blanks_in, take
from onnx_parity.inputs.table import Table

_TRIAL_ROWS = 200


def with_blanks(
    source: Framework, table: Table, blocks: list[Value], warnings: set[str]
) -> list[Value]:
    """Return the file's inputs, with the meaning of the empty string in each column of text."""
    known, found, start = KnownBlanks(source.model, table), [], 0
    texts = [n for n, own in enumerate(table.columns) if own.dtype == object and not blanks_in(own)]
    failing = _failing_on_nan(source, table, texts) if has_own_code(source.model) else []
    for block in blocks:
        indices = range(start, start := start + block.width)
        if block.dtype != TEXT:
            found.append(block)
            continue
        meanings = [_meanings(source, table, known, n, n in failing) for n in indices]
        for position, (index, names) in enumerate(zip(indices, meanings, strict=True)):
            if len(names) > 1:
                reason = _ambiguity(table, index, names)
                warnings.add(f"The file stops on the empty string, since {reason}.")
                block = stopping(block, block.columns([position]).equals(""), reason)
        found.append(replace(block, blanks=tuple(names[0] for names in meanings)))
    return found


def _meanings(
    source: Framework, table: Table, known: KnownBlanks, index: int, fails_on_nan: bool
) -> list[str]:
    """Return the kinds of missing text that a column can have, one for each distinct answer."""
    names = blanks_in(table.columns[index]) | known.learnt(index, ["None", EMPTY])
    if not names:
        filled = known.filled(index, ["None", EMPTY])
        if filled and not known.filled(index, ["NaN"]):
            return [min(filled)]
        return [EMPTY if fails_on_nan else "NaN"]
    names |= known.learnt(index, ["NaN"])
    if table.types[index] != np.dtype(object) and "None" in names:  # its type has NaN for None
        names.add("NaN")
    if names == {EMPTY}:
        names |= known.filled(index, ["NaN", "None"])
    if len(names) == 1:
        return list(names)
    answers = {
        name: answer_as_bytes(source, _with_blank(table, [index], name, _TRIAL_ROWS))
        for name in BLANKS
        if name in names
    }
    distinct = {answer: name for name, answer in reversed(answers.items()) if answer is not None}
    return [name for name in answers if name in distinct.values()] or ["NaN"]


def _failing_on_nan(source: Framework, table: Table, indices: list[int]) -> list[int]:
    """Code such as `text.lower()` fails on NaN. A `raise` for a gap is meant, and so stays."""
    try:
        _asked(source, _with_blank(table, indices, "NaN", count=1))
    except RowsRefusedError as refusal:
        if len(indices) < 2:
            return indices if raising_line(refusal.__cause__ or refusal) is None else []
        halves = indices[: len(indices) // 2], indices[len(indices) // 2 :]
        return [index for half in halves for index in _failing_on_nan(source, table, half)]
    return []


def _with_blank(table: Table, indices: list[int], blank: str, count: int) -> Any:
    """One more row keeps its text, since pandas takes a column of nothing but NaN for numbers."""
    columns = take(table.columns, np.r_[np.arange(min(len(table), count)), 0])
    for index in indices:
        real = next((own for own in table.columns[index] if not blank_name(own)), BLANKS[blank])
        columns[index] = np.array([BLANKS[blank]] * (len(columns[0]) - 1) + [real], object)
    return table.build(columns)


def _asked(source: Framework, rows: Any) -> Any:
    with asking_a_model():
        return source.call(source.main_roles({})[-1].method, rows)


def answer_as_bytes(source: Framework, rows: Any) -> bytes | None:
    """Return the model's answer in a form that can be compared, or None if it refuses the rows."""
    try:
        answer = _asked(source, rows)
    except RowsRefusedError:
        return None
    parts = named_results(answer).values() if has_own_code(source.model) else [answer]
    parts = answer if isinstance(answer, list) and not has_own_code(source.model) else parts
    return repr([as_array(part).tolist() for part in parts]).encode()


def _ambiguity(table: Table, index: int, names: list[str]) -> str:
    """Say why the column is ambiguous. Raise if the user's own rows have such a cell."""
    column = f"column {index}" if table.names is None else str(table.names[index])
    reason = f"the model tells {' from '.join(names[:2])} in {column}"
    if blanks_in(table.columns[index]):
        raise RefusedError(
            f"The file has one missing text, the empty string, but {reason}.",
            "Give that column one kind of missing value, in training and in these rows, as "
            'column.mask(column.isna() | (column == "")) does, and fit again.',
        )
    return reason
