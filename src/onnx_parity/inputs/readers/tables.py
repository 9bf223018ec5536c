"""Reads any supported file as batches of the model's columns."""

import contextlib
import itertools
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import chardet
import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError, describe
from onnx_parity.inputs.readers.arrays import holds_tensors, read_tensors
from onnx_parity.inputs.readers.cells import converted
from onnx_parity.inputs.readers.delimited import is_delimited, read_delimited
from onnx_parity.inputs.readers.inferred import TypedColumn
from onnx_parity.inputs.readers.layout import Column, ReadOptions, is_inferred, located, plain
from onnx_parity.inputs.serving import values_of

_BATCH_CELLS = 4_000_000
_BATCH_ROWS = 10_000
_PARQUET = (".parquet", ".pq")
_UNSUPPORTED = (".xlsx", ".xls", ".ods", ".zip", ".gz", ".pkl", ".pickle", ".joblib", ".onnx")
# A few accented letters do not tell code pages apart, so the most usual one is the only candidate.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

Raw = tuple[list[str] | None, list[Array]]  # a header if there is one, and the file's columns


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
            raise UsageError("it has no rows. Give it at least one.")
        yield first
        yield from batches


def keeps_types(path: Path) -> bool:
    return holds_tensors(path) or path.suffix.lower() in _PARQUET


def _batches(
    path: Path, columns: Sequence[Column], options: ReadOptions, size: int, notes: list[str]
) -> Iterator[list[Array]]:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise UsageError(f"{suffix} files are not read. Save the rows as CSV or Parquet.")
    if holds_tensors(path):
        yield from _typed(lambda: _tensors(path, columns, size), columns, options)
    elif suffix in _PARQUET:
        yield from _typed(lambda: _parquet(path, size, columns), columns, options)
    else:
        with _open_text(path, options.encoding, notes) as file:
            if is_json(path):
                yield from _typed(lambda: _json_lines(file, size), columns, options)
            elif suffix == ".txt" and _is_one_text(file, columns):
                lines = (line.rstrip("\r\n") for line in file if line.strip())
                yield from ([np.array(part, dtype=object)] for part in _parts(lines, size))
            else:
                yield from read_delimited(file, columns, options, size, notes)


def _is_one_text(file: TextIO, columns: Sequence[Column]) -> bool:
    """For code that names no columns, each line is a text unless the lines form a table."""
    if columns:
        return [column.kind for column in columns] == ["text"]
    is_table = is_delimited(file)
    file.seek(0)
    return not is_table


def _open_text(path: Path, encoding: str | None, notes: list[str]) -> TextIO:
    if encoding is None:
        data = path.read_bytes()
        encoding = chardet.detect(
            data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
        if encoding is None:
            raise UsageError(
                "it is not text, or is in an unusual encoding. Give CSV, TSV, JSON Lines, Parquet, "
                ".npy or .npz, or name the encoding with --encoding."
            )
        if encoding == "cp1252":
            notes.append(
                f"{path.name} is not UTF-8, and was read as cp1252. --encoding names another."
            )
    try:
        return path.open(encoding=encoding, newline="")
    except LookupError:
        raise UsageError(f"{encoding!r} is not an encoding. Try utf-8 or cp1252.") from None


def _parts(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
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


def _parquet(path: Path, size: int, columns: Sequence[Column]) -> Iterator[Raw]:
    import pyarrow
    import pyarrow.parquet

    def values(column: Any) -> Any:
        is_float = pyarrow.types.is_floating(column.type)  # a Series for each costs far more
        return np.asarray(
            column.to_numpy(zero_copy_only=False) if is_float else values_of(column.to_pandas())
        )

    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(size):
            if is_inferred(
                columns
            ):  # in the types that pandas saved, such as categories and time zones
                frame = batch.to_pandas(date_as_object=False)
                is_named = any(own.name and own.name in frame.index.names for own in columns)
                frame = frame.reset_index(drop=not is_named, allow_duplicates=True)
                yield list(map(str, frame.columns)), [column for _, column in frame.items()]
                continue
            named = zip(batch.schema.names, batch.columns, strict=True)
            kept = [(name, own) for name, own in named if not name.startswith("__index_level_")]
            yield [name for name, _ in kept], [values(column) for _, column in kept]
    except pyarrow.ArrowInvalid as error:
        raise UsageError("it is cut short, or is not Parquet. Save it again.") from error


def is_json(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson", ".json")


def read_records(
    path: Path, options: ReadOptions, notes: list[str], kind: type = dict
) -> Iterator[list[Any]]:
    """Read JSON Lines as dictionaries, or as lists. An absent key and `null` stay what they are."""
    with reading(path), _open_text(path, options.encoding, notes) as file:
        part: list[Any] = []
        for part in _json_rows(file, _BATCH_ROWS):
            if not all(isinstance(row, kind) for row in part):
                what = (
                    "dictionaries. Write one object" if kind is dict else "lists. Write one array"
                )
                raise UsageError(f"the model takes {what} on each line.")
            kept = options.columns if kind is dict else None
            yield [{k: v for k, v in row.items() if k in kept} for row in part] if kept else part
        if not part:
            raise UsageError("it has no rows. Give it at least one.")


def _json_rows(file: TextIO, size: int) -> Iterator[list[Any]]:
    def record(number: int, line: str) -> Any:
        try:
            return json.loads(line)
        except (ValueError, RecursionError) as error:
            raise UsageError(
                f"line {number} is not JSON. Write one record on each line."
            ) from error

    file.seek(0)
    records = (record(number, line) for number, line in enumerate(file, 1) if line.strip())
    for part in _parts(records, size):
        if (
            len(part) == 1
            and isinstance(part[0], list)
            and all(isinstance(r, dict) for r in part[0])
        ):
            part = part[0]  # an ordinary JSON array, on one line
        yield part


def _json_lines(file: TextIO, size: int) -> Iterator[Raw]:
    keys: dict[str, None] = {}  # a key can be absent from a whole batch
    for part in _json_rows(file, size):
        if all(isinstance(row, dict) for row in part):
            keys |= dict.fromkeys(key for row in part for key in row)
            cells = [[row.get(key) for row in part] for key in keys]
            yield list(keys), [np.fromiter(column, object, len(part)) for column in cells]
            continue
        rows = [row if isinstance(row, list) else [row] for row in part]
        if len({len(row) for row in rows}) > 1:
            raise UsageError("its lines are not all objects, or all arrays of one length.")
        yield None, [np.fromiter(column, object, len(part)) for column in zip(*rows, strict=True)]


def _tensors(path: Path, columns: Sequence[Column], size: int) -> Iterator[Raw]:
    for tensors in read_tensors(path):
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
