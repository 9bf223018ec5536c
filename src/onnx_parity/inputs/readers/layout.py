"""Matches the columns that a model needs to the columns of a file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from onnx_parity.core.errors import UsageError, unknown_name

# Left out without asking, where the model does not know its columns by name.
_NEVER_FEATURES = {"", "unnamed_0", "target"}
_SELDOM_FEATURES = {"index", "y", "label", "class"}  # only from a file that has too many

Raw = tuple[list[str] | None, list[Any]]  # a header if there is one, and the file's columns


@dataclass(frozen=True)
class Column:
    name: str | None = None
    # Users' code reads an inferred column, which gets the type that pandas would give it.
    kind: Literal["number", "integer", "text", "unused", "inferred"] = "number"
    known: frozenset[str] = frozenset()  # categories, which are never taken for missing
    takes_nan: bool = False  # for text: the model accepts a missing value
    is_document: bool = False  # for text: the model splits it into words, so any text will do
    is_hashed: bool = False  # for text: the model takes an integer for its digits, and True for 1
    is_date: bool = False  # an inferred one holds dates; one of integers may, as nanoseconds


@dataclass(frozen=True)
class ReadOptions:
    columns: list[str] = field(default_factory=list)  # the file's, in the model's order
    decimal: str | None = None
    encoding: str | None = None
    data_key: str | None = None  # under which the lines of a JSON log have the rows
    titles: list[str] = field(default_factory=list)  # set by `locate`: those columns' headers
    as_text: Collection[int] = ()  # of the columns that are read, those to leave as they are


def plain(name: object) -> str:
    """Normalize a name's case, spacing and punctuation, which people and skl2onnx change."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\W_]+", "_", text).strip("_")


def is_seldom_a_feature(title: object) -> bool:
    return plain(title) in _NEVER_FEATURES | _SELDOM_FEATURES


def is_inferred(columns: Sequence[Column]) -> bool:
    return not columns or any(column.kind == "inferred" for column in columns)


def located(
    header: Sequence[str] | None, width: int, columns: Sequence[Column], options: ReadOptions
) -> list[tuple[int | None, Column]]:
    """Pair each column with its place. Code that names none gets all, under pandas' titles."""
    if columns:
        return list(zip(locate(header, width, columns, options), columns, strict=True))
    titles: dict[str, None] = {}
    for index, title in enumerate(header or ()):
        stem = title or f"Unnamed: {index}"
        names = (f"{stem}.{number}" if number else stem for number in range(width + 1))
        titles[next(name for name in names if name not in titles)] = None
    options.titles[:] = titles
    return [(index, Column(kind="inferred")) for index in range(width)]


def wanted_names(columns: Sequence[Column], options: ReadOptions) -> list[str] | None:
    if options.columns and len(options.columns) != len(columns):
        raise UsageError(
            f"--columns names {len(options.columns)} columns, and the model takes {len(columns)}."
        )
    names = [column.name for column in columns if column.name is not None]
    return options.columns or (names if len(names) == len(columns) else None)


def locate(
    header: Sequence[str] | None, width: int, columns: Sequence[Column], options: ReadOptions
) -> list[int | None]:
    """Return where each wanted column is in the file. An unused one may be absent."""
    names = wanted_names(columns, options)
    if header is not None and names is not None:
        exact, alike = defaultdict(list), defaultdict(list)
        for index, title in enumerate(header):
            exact[title].append(index)
            alike[plain(title)].append(index)
        found = [
            _only(exact.get(name) or alike[plain(name)], name, header, column)
            for name, column in zip(names, columns, strict=True)
        ]
        options.titles[:] = [
            name if at is None else header[at] for name, at in zip(names, found, strict=True)
        ]
        return found
    if options.columns:
        raise UsageError("it has no header, so --columns cannot choose among its columns.")
    kept = list(range(width))
    if header is not None:
        kept = [index for index in kept if plain(header[index]) not in _NEVER_FEATURES]
        if len(kept) > len(columns):
            kept = [index for index in kept if plain(header[index]) not in _SELDOM_FEATURES]
    if len(kept) != len(columns):
        fix = "Add a header, and name" if header is None else "Name"
        raise UsageError(
            f"it has {len(kept)} columns of features, and the model takes {len(columns)}."
            + (f" {fix} the model's with --columns." if len(kept) > len(columns) else "")
        )
    options.titles[:] = [header[index] for index in kept] if header else []
    return list(kept)


def _only(found: list[int], name: str, header: Sequence[str], column: Column) -> int | None:
    if len(found) > 1:
        raise UsageError(f"{len(found)} columns could be {name!r}. Rename or remove all but one.")
    if not found and column.kind != "unused":
        nearest = unknown_name("column", name, header).partition("Did you mean ")[2].rstrip("?")
        lacking = f"it has no column {name!r}, which the model needs."
        # In a file without a header, the nearest is a cell.
        raise UsageError(f"{lacking} The nearest is {nearest}.", shareable=lacking)
    return found[0] if found else None
