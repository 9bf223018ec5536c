"""Reads Parquet files as one table."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow
import pyarrow.parquet

from onnx_parity.core.errors import UsageError
from onnx_parity.core.listing import listed
from onnx_parity.inputs.readers.data_parts import in_part, opened
from onnx_parity.inputs.readers.layout import Column, Raw, is_inferred
from onnx_parity.inputs.serving import values_of

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(
    parts: Sequence[Path], size: int, columns: Sequence[Column], notes: list[str]
) -> Iterator[Raw]:
    for table in _tables(parts, size, columns, notes):
        if is_inferred(columns):  # in the types that pandas saved, such as categories and zones
            frame = table.to_pandas(date_as_object=False)
            is_named = any(own.name and own.name in frame.index.names for own in columns)
            frame = frame.reset_index(drop=not is_named, allow_duplicates=True)
            yield list(map(str, frame.columns)), [column for _, column in frame.items()]
            continue
        named = zip(table.schema.names, table.columns, strict=True)
        kept = [(name, own) for name, own in named if not name.startswith("__index_level_")]
        yield [name for name, _ in kept], [_values(column) for _, column in kept]


def _values(column: Any) -> Any:
    is_float = pyarrow.types.is_floating(column.type)  # a Series for each costs far more
    return np.asarray(column.to_numpy() if is_float else values_of(column.to_pandas()))


def _tables(
    parts: Sequence[Path], size: int, columns: Sequence[Column], notes: list[str]
) -> Iterator[Any]:
    """Yield whole batches, with the columns that all parts have, in types that hold them all."""
    if len(parts) == 1:
        yield from _of_part(parts[0], parts, size, columns)
        return
    firsts = (itertools.islice(_of_part(part, parts, 1, columns), 1) for part in parts)
    schemas = [table.schema for table in itertools.chain.from_iterable(firsts)]
    if not schemas:
        return
    names = [name for name in schemas[0].names if all(name in own.names for own in schemas)]
    if others := sorted({name for own in schemas for name in own.names} - set(names)):
        note = f"Not every part has {listed(others)}, so that is left out."
        notes += [note] if note not in notes else []
    try:
        shared = (pyarrow.schema(map(own.field, names), own.metadata) for own in schemas)
        schema = pyarrow.unify_schemas(list(shared), promote_options="permissive")
        held = schema.empty_table()
        for part in parts:
            for table in _of_part(part, parts, size, columns):
                held = pyarrow.concat_tables([held, table.select(names).cast(schema)])
                if len(held) >= size:
                    yield held[:size]
                    held = held[size:]
    except (pyarrow.ArrowException, KeyError) as error:
        said = "its parts give one column different types. Save them alike, or give only some."
        raise UsageError(f"{said} {error}", shareable=said) from error
    yield from [held] if len(held) else []


def _of_part(
    part: Path, parts: Sequence[Path], size: int, columns: Sequence[Column]
) -> Iterator[Any]:
    """A folder such as `plan=free` stands for a column, where the model says what type that has."""
    typed = {column.name for column in columns if column.kind not in ("inferred", "unused")}
    folders = (map(unquote, name.split("=", 1)) for name in part.parts[:-1] if "=" in name)
    partitions = {name: value for name, value in folders if name in typed}
    with in_part(part, parts), opened(part) as file:
        try:
            for batch in pyarrow.parquet.ParquetFile(file).iter_batches(size):
                table = pyarrow.Table.from_batches([batch])
                for name in (name for name in partitions if name not in batch.schema.names):
                    value = None if partitions[name] == _NO_PARTITION else partitions[name]
                    table = table.append_column(name, pyarrow.array([value] * len(table), "string"))
                yield table
        except pyarrow.ArrowInvalid as error:
            raise UsageError("it is cut short, or is not Parquet. Save it again.") from error
