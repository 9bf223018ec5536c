"""Reads a data file as batches of rows, in the container and the types that a model takes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from onnx_parity.core.errors import UsageError
from onnx_parity.core.listing import listed
from onnx_parity.engines.processes.child import announce, guarded
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.boosters import require_known_categories
from onnx_parity.frameworks.sklearn.dictionaries import key_names, takes_term_lists
from onnx_parity.inputs.readers import retyping
from onnx_parity.inputs.readers.layout import Column, ReadOptions
from onnx_parity.inputs.readers.request_bodies import Wanted
from onnx_parity.inputs.readers.tables import (
    format_in,
    keeps_types,
    read_records,
    read_table,
    reading,
)
from onnx_parity.inputs.records import Records, keys_in
from onnx_parity.jobs.row_forms import RowForm
from onnx_parity.jobs.spellings import Spelling, Spellings, has_open_gaps

_ROWS_SPELT = 500
_OPEN_TEXT = "numbers or text", "Save the rows as Parquet or JSON Lines"
_OPEN_GAPS = "integers or floats", "Give the rows as a DataFrame in Python"


def read_rows(
    path: Path,
    source: Framework,
    model: onnx.ModelProto | None,
    options: ReadOptions,
    notes: list[str],
) -> Iterator[Any]:
    is_json = (kind := format_in(path)) == "json"
    if is_json and (source.takes_dictionaries or takes_term_lists(source.model)):
        wanted = Wanted(key_names(source.model), kind=dict if source.takes_dictionaries else list)
        yield from _records(path, wanted, options, notes)
        return
    if not keeps_types(path):
        require_known_categories(source.model)
    columns, has_types = source.columns(model), keeps_types(path) or is_json
    columns = [replace(c, kind="inferred") if c.is_hashed and has_types else c for c in columns]
    if not columns:  # a DataFrame has its own names, and the title of one text may be a cell
        options = replace(options, titles=[])
    batches = _guarded(read_table(path, columns, options, notes))
    first = next(batches)
    typed = [c.name for c, own in zip(columns, first, strict=False) if str(own.dtype) == "category"]
    require_known_categories(source.model, typed)
    dates = [n for n, column in enumerate(columns) if column.is_date and first[n].dtype.kind != "M"]
    rows = RowForm(
        source,
        columns,
        options,
        dates,
        container="records" if source.takes_dictionaries else "DataFrame",
    )
    with guarded("choose types"):
        rows = rows.as_accepted(first, prefers_list := kind == "text")
        if spellings := _spellings(path, rows, first, has_types):
            names = listed([str(rows.name(n)) for n in spellings])
            notes.append(f"For {names}, the model's own categories or code decided the type.")
            options = replace(options, as_text=[] if has_types else list(spellings))
            batches = _spelt(read_table(path, columns, options, []), spellings)
            first = next(batches)
            rows = (
                replace(rows, advice=[]).as_accepted(first, prefers_list) if rows.advice else rows
            )
    notes += rows.notes()
    if rows.container == "records" and is_json:
        yield from _records(path, Wanted(kind=dict), options, notes)
        return
    before, date_types = 0, dict[int, Any]()
    for batch in itertools.chain([first], batches):
        with reading(path):
            for n in rows.dates:
                batch[n] = retyping.as_dates(batch[n], rows.name(n), before, date_types.get(n))
                date_types.setdefault(n, batch[n].dtype)
            for n in rows.numbers:
                batch[n] = retyping.as_numbers(batch[n], rows.name(n), before, options.decimal)
        before += len(batch[0])
        yield rows.of(batch)


def _spellings(
    path: Path, rows: RowForm, first: Sequence[Any], has_types: bool
) -> dict[int, Spelling]:
    columns = rows.columns or [Column(kind="inferred")] * len(first)
    doubtful = [n for n, own in enumerate(columns) if own.kind == "inferred" or own.is_hashed]
    doubtful = [n for n in doubtful if n not in (*rows.dates, *rows.numbers, *rows.left_out)]
    if not (doubtful := [n for n in doubtful if not has_types or has_open_gaps(first[n])]):
        return {}
    as_text = replace(rows.options, as_text=doubtful)
    texts = first if has_types else next(read_table(path, rows.columns, as_text, []))
    some = slice(0, None, len(first[0]) // _ROWS_SPELT + 1)
    cells = {n: texts[n][some] for n in doubtful}
    spellings = Spellings(rows.source, rows.on_trial, [column[some] for column in first], cells)
    if (n := spellings.choose_among_gaps() if has_types else spellings.choose()) is not None:
        kinds, fix = _OPEN_GAPS if has_types else _OPEN_TEXT
        raise UsageError(
            f"Cannot use {path}: it does not show whether the column {rows.name(n)} holds {kinds}, "
            f"and the model answers those differently. {fix}, with the types of training."
        )
    return spellings.chosen


def _spelt(batches: Iterator[list[Any]], spellings: dict[int, Spelling]) -> Iterator[list[Any]]:
    for batch in _guarded(batches):
        yield [spellings[n](own) if n in spellings else own for n, own in enumerate(batch)]


def _records(path: Path, wanted: Wanted, options: ReadOptions, notes: list[str]) -> Iterator[Any]:
    """The file is read twice, since a key may first occur far down."""
    batches = _guarded(read_records(path, wanted, options, notes))
    if wanted.kind is not dict:
        yield from batches
        return
    with guarded("read keys"):
        keys = keys_in(itertools.chain.from_iterable(read_records(path, wanted, options, [])))
    yield from (Records(batch, keys) for batch in batches)


def _guarded(batches: Iterator[list[Any]]) -> Iterator[list[Any]]:
    for number in itertools.count():
        announce(f"Reading the rows, part {number + 1:,}")
        with guarded(f"read {number}"):
            batch = next(batches, None)
        if batch is None:
            return
        yield batch
