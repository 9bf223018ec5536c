"""Returns the rows that one JSON value holds: a record, an array, or a request to MLflow."""

import contextlib
import json
from dataclasses import dataclass
from typing import Any

from onnx_parity.core.errors import UsageError
from onnx_parity.inputs.readers.layout import plain

Row = dict[str, Any] | list[Any]
BODIES = ("dataframe_split", "dataframe_records", "instances", "inputs")


@dataclass(frozen=True)
class Wanted:
    """What is known of the rows that a model takes."""

    names: tuple[str, ...] = ()
    width: int = 0  # 0 where it is not known
    kind: type | None = None  # `dict` or `list`, where the model takes each row as it is


def is_nested(cell: Any) -> bool:
    return isinstance(cell, dict | list)


def unquoted(value: Any) -> Any:
    """A log often holds a request as a string."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def body_in(value: Any, wanted: Wanted) -> str | None:
    """Return the key under which a request has its rows, if the value is one."""
    if not isinstance(value, dict) or value.keys().isdisjoint(BODIES):
        return None
    if wanted.names and all(name in value for name in wanted.names):
        return None
    keys = (key for key in BODIES if key in value and key not in wanted.names)
    is_one_text = wanted.width == 1 and not wanted.names
    return next((k for k in keys if is_nested(value[k]) or (is_one_text and k == "inputs")), None)


def rows_in(value: Any, wanted: Wanted, *, is_batch: bool = False) -> list[Row]:
    """`is_batch` says that an array of single values has one for each row, unless it is a row."""
    if key := body_in(value, wanted):
        return [_tensors_as_cells(row, wanted) for row in _batch(value[key], wanted, True)]
    return _batch(value, wanted, is_batch)


def _batch(value: Any, wanted: Wanted, is_batch: bool) -> list[Row]:
    if isinstance(value, dict):
        if not any(map(is_nested, value.values())):
            return [value]
        return _of_table(value, wanted, is_batch)
    if not isinstance(value, list):
        return [[value]]
    if any(map(is_nested, value)):
        return [row if is_nested(row) else [row] for row in value]
    is_row = wanted.kind is list or (value and (not is_batch or len(value) == wanted.width))
    return [value] if is_row else [[cell] for cell in value]


def _of_table(table: dict[str, Any], wanted: Wanted, is_batch: bool) -> list[Row]:
    """Read pandas' layouts `split`, `list` and `columns`. Anything else is one row."""
    is_split = "data" in table and table.keys() <= {"columns", "index", "data"}
    if is_split and isinstance(table["data"], list) and "data" not in wanted.names:
        return _split(table.get("columns"), _batch(table["data"], wanted, True))
    respelt = {plain(name) for name in wanted.names if name not in table}
    keys = [key for key in wanted.names if key in table]
    keys += [key for key in table if plain(key) in respelt] if respelt else []
    named = {key: table[key] for key in keys} or table
    columns = list(named.values())
    if wanted.kind and not is_batch:
        return [table]
    if all(isinstance(own, dict) and own and all(map(str.isdecimal, own)) for own in columns):
        index = list(dict.fromkeys(key for own in columns for key in own))
        if set(index) == set(named) and len(index) > 1:
            raise UsageError("does not show which are its rows. Save it as `records` or `split`.")
        return [{name: own.get(key) for name, own in named.items()} for key in index]
    if not all(isinstance(own, list) and len(own) == len(columns[0]) for own in columns):
        return [table]
    return [dict(zip(named, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _split(titles: Any, rows: list[Row]) -> list[Row]:
    if not isinstance(titles, list) or titles == list(range(len(titles))):
        return rows
    names = list(map(str, titles))
    if len(set(names)) < len(names):
        raise UsageError("has a name twice in `columns`. Rename or remove one.")
    if any(len(row) != len(names) or isinstance(row, dict) for row in rows):
        raise UsageError(f"has {len(names)} `columns`, and a row of `data` does not. Correct it.")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _tensors_as_cells(row: Row, wanted: Wanted) -> Row:
    """A request may name tensors: one of all columns, or one of a single value for each."""
    if not isinstance(row, dict) or wanted.kind is dict:
        return row
    cells = list(row.values())
    if len(cells) == 1 and isinstance(cells[0], list) and row.keys().isdisjoint(wanted.names):
        return list(cells[0])
    return {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in row.items()}
