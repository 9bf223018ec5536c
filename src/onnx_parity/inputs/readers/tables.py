"""Reads any supported file as batches of the model's columns."""

import contextlib
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError, describe
from onnx_parity.inputs.readers.arrays import read_tensors
from onnx_parity.inputs.readers.cells import converted
from onnx_parity.inputs.readers.data_parts import (
    Format,
    format_of,
    in_part,
    opened_as_text,
    parts_of,
)
from onnx_parity.inputs.readers.delimited import read_delimited
from onnx_parity.inputs.readers.dialects import is_delimited
from onnx_parity.inputs.readers.inferred import TypedColumn
from onnx_parity.inputs.readers.json_logs import read_log
from onnx_parity.inputs.readers.layout import (
    Column,
    Raw,
    ReadOptions,
    is_inferred,
    located,
    plain,
    wanted_names,
)
from onnx_parity.inputs.readers.request_bodies import Row, Wanted

_BATCH_CELLS = 4_000_000
_BATCH_ROWS = 10_000


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn errors from reading into a `UsageError` that names the file."""
    try:
        yield
    except UsageError as error:
        said, shareable = (f"Cannot use {path}: {text}" for text in (error, error.shareable))
        raise UsageError(said, shareable=shareable) from error
    except UnicodeError as error:
        raise UsageError(
            f"Cannot decode {path} as {getattr(error, 'encoding', 'text')}. It is in another "
            "encoding, or is cut off. Name the right one with --encoding, or save it as UTF-8."
        ) from error
    except (OSError, zlib.error) as error:
        why = getattr(error, "strerror", None) or describe(error)
        raise UsageError(f"Cannot read {path}: {why}.") from error


def read_table(
    path: Path, columns: Sequence[Column], options: ReadOptions, notes: list[str]
) -> Iterator[list[Array]]:
    """Without `columns`, all of the file's are read as inferred, or those that `options` name."""
    columns = columns or [Column(name, "inferred") for name in options.columns]
    size = max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(len(columns), 1)))
    with reading(path):
        batches = (
            batch
            for batch in _batches(path, columns, options, size, notes)
            if batch and len(batch[0])
        )
        if (first := next(batches, None)) is None:
            raise _no_rows(options)
        yield first
        yield from batches


def _no_rows(options: ReadOptions) -> UsageError:
    if options.data_key:
        return UsageError(f"no line has rows under {options.data_key}. Correct --data-key.")
    return UsageError("it has no rows. Give it at least one.")


def format_in(path: Path) -> Format:
    """Return the format of a file, or of the files of a folder or a glob."""
    with reading(path):
        return format_of(parts_of(path))


def keeps_types(path: Path) -> bool:
    return format_in(path) in ("tensors", "parquet")


def _batches(
    path: Path, columns: Sequence[Column], options: ReadOptions, size: int, notes: list[str]
) -> Iterator[list[Array]]:
    kind = format_of(parts := _noted_parts(path, notes))
    if options.data_key and kind != "json":
        raise UsageError("--data-key is for JSON, which this is not. Leave it out.")
    if kind == "tensors":
        yield from _typed(lambda: _tensors(parts, columns, size), columns, options)
    elif kind == "parquet":
        from onnx_parity.inputs.readers.parquet import read_parquet  # slow to import

        yield from _typed(lambda: read_parquet(parts, size, columns, notes), columns, options)
    elif kind == "json":
        wanted = Wanted(tuple(wanted_names(columns, options) or ()), len(columns))

        def raws() -> Iterator[Raw]:
            return _of_json(read_log(parts, wanted, options, notes), wanted.names, size)

        yield from _typed(raws, columns, options)
    else:
        with in_part(parts[0], parts), opened_as_text(parts[0], options.encoding, notes) as file:
            is_one_text = kind == "text" and _is_one_text(file, columns)
        if is_one_text:
            lines = _lines(parts, options.encoding, notes)
            yield from ([np.array(some, dtype=object)] for some in _in_lists(lines, size))
        else:
            yield from read_delimited(parts, columns, options, size, notes)


def _noted_parts(path: Path, notes: list[str]) -> list[Path]:
    parts = parts_of(path)
    note = f"The rows are those of {len(parts):,} files, from {parts[0].name} to {parts[-1].name}."
    notes += [note] if parts[1:] and note not in notes else []
    return parts


def _lines(parts: Sequence[Path], encoding: str | None, notes: list[str]) -> Iterator[str]:
    for part in parts:
        with in_part(part, parts), opened_as_text(part, encoding, notes) as file:
            yield from (line.rstrip("\r\n") for line in file if line.strip())


def _is_one_text(file: TextIO, columns: Sequence[Column]) -> bool:
    """For code that names no columns, each line is a text unless the lines form a table."""
    if columns:
        return [column.kind for column in columns] == ["text"]
    is_table = is_delimited(file)
    file.seek(0)
    return not is_table


def _in_lists(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    while part := list(itertools.islice(items, size)):
        yield part


def _typed(
    raws: Callable[[], Iterator[Raw]], columns: Sequence[Column], options: ReadOptions
) -> Iterator[list[Array]]:
    """If any column is inferred, the file is read twice."""
    done, seen = 0, list[TypedColumn]()
    every_key = None
    for header, found in raws() if is_inferred(columns) else ():
        seen += [TypedColumn() for _ in found[len(seen) :]]
        for own, cells in zip(seen, found, strict=False):
            own.see(cells, done)
        every_key, done = header, done + (len(found[0]) if found else 0)
    done = 0
    for header, found in raws():
        rows = len(found[0]) if found else 0
        if seen:
            header, found = every_key, found + [np.full(rows, None)] * (len(seen) - len(found))

        def place(position: int, before: int = done) -> str:
            return f"row {before + position + 1}"

        batch = []
        for at, column in located(header, len(found), columns, options):
            if at is None:
                batch.append(np.full(rows, "", dtype=object))
            elif column.kind == "inferred":
                batch.append(seen[at].converted(found[at]))
            else:
                cells, mark = np.asarray(found[at]), options.decimal or "."
                batch.append(converted(cells, column, header, at, mark, place))
        yield batch
        done += rows


def read_records(
    path: Path, wanted: Wanted, options: ReadOptions, notes: list[str]
) -> Iterator[list[Any]]:
    """Read JSON as dictionaries, or as lists. An absent key and `null` stay what they are."""
    with reading(path):
        some: list[Any] = []
        rows = read_log(_noted_parts(path, notes), wanted, options, notes)
        for some in _in_lists(rows, _BATCH_ROWS):
            if not all(type(row) is wanted.kind for row in some):
                what = "lists. Write one array"
                what = "dictionaries. Write one object" if wanted.kind is dict else what
                raise UsageError(f"the model takes {what} on each line.")
            kept = options.columns if wanted.kind is dict else None
            yield [{k: v for k, v in row.items() if k in kept} for row in some] if kept else some
        if not some:
            raise _no_rows(options)


def _of_json(rows: Iterator[Row], order: Sequence[str], size: int) -> Iterator[Raw]:
    """`order` are the names that an array's cells get, where other rows are objects."""
    keys: dict[str, None] = {}  # a key can be absent from a whole batch
    for some in _in_lists(rows, size):
        keys |= dict.fromkeys(key for row in some if isinstance(row, dict) for key in row)
        widths = {len(row) for row in some if isinstance(row, list)}
        names = list(order or keys)
        if widths - {len(names)} if keys else len(widths) > 1:
            raise UsageError("its rows are not all objects, or all arrays of one length.")
        if not keys:
            yield None, [np.fromiter(cells, object, len(some)) for cells in zip(*some, strict=True)]
            continue
        keys |= dict.fromkeys(names if widths else ())
        some = [r if isinstance(r, dict) else dict(zip(names, r, strict=True)) for r in some]
        yield list(keys), [np.fromiter((r.get(k) for r in some), object, len(some)) for k in keys]


def _tensors(parts: Sequence[Path], columns: Sequence[Column], size: int) -> Iterator[Raw]:
    for part in parts:
        with in_part(part, parts):
            for tensors in read_tensors(part):
                header, found = _as_columns(tensors, columns)
                if len({len(column) for column in found}) != 1:
                    raise UsageError("its arrays do not have the same number of rows.")
                for start in range(0, len(found[0]), size):
                    yield header, [np.array(column[start : start + size]) for column in found]


def _as_columns(tensors: dict[str, Array], columns: Sequence[Column]) -> Raw:
    """Return a header and columns, from one tensor per column or one tensor for the table."""
    named = {plain(column.name) for column in columns if column.name} & set(map(plain, tensors))
    is_column = {name: array.ndim and array.size == len(array) for name, array in tensors.items()}
    if (named and len(columns) > 1) or (
        not columns and len(tensors) > 1 and all(is_column.values())
    ):
        kept = [name for name in tensors if is_column[name]]
        return kept, [tensors[name].reshape(-1) for name in kept]
    fitting = [
        n for n, a in tensors.items() if a.ndim and a[:1].size == len(columns) and plain(n) != "y"
    ]
    if len(tensors) > 1 and len(fitting) != 1:
        raise UsageError(
            f"it is not clear which of {list(tensors)} holds the rows. Save that one alone."
        )
    table: Any = tensors[fitting[0]] if fitting else next(iter(tensors.values()), np.zeros(0))
    if table.dtype.names:
        return list(table.dtype.names), [table[name] for name in table.dtype.names]
    if not table.size:
        raise UsageError("it has no rows. Give it at least one.")
    if table.ndim not in (1, 2):
        raise UsageError(
            f"it has the shape {table.shape}, and the model takes rows of {len(columns)}."
        )
    return None, list(table.reshape(len(table), -1).T)
