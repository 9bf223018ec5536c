"""Finds where the lines of a JSON log keep the rows, and reads them."""

import contextlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnx_parity.core.errors import UsageError
from onnx_parity.core.listing import listed
from onnx_parity.inputs.readers.data_parts import in_part, opened_as_text
from onnx_parity.inputs.readers.json_values import values_in
from onnx_parity.inputs.readers.layout import ReadOptions, is_seldom_a_feature, plain
from onnx_parity.inputs.readers.request_bodies import (
    Row,
    Wanted,
    body_in,
    is_nested,
    rows_in,
    unquoted,
)

Key = tuple[str, ...]  # the keys that lead from a line to its rows
_WHOLE_LINE = "."
_LINES_SEEN, _DEEPEST = 200, 4
_USUAL_KEYS = {"features", "input", "data", "request", "body", "payload", "x", "row", "rows"}
_USUAL_KEYS |= {"record", "records", "instance", "model_input", "request_body", "texts"}
_ABSENT = object()
_OPENING = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*\[)')  # of JSON, and not of "[INFO] started"


def read_log(
    parts: Sequence[Path], wanted: Wanted, options: ReadOptions, notes: list[str]
) -> Iterator[Row]:
    def lines(part: Path) -> Iterator[tuple[int, Any]]:
        with opened_as_text(part, options.encoding, notes) as file:
            found = values_in(file, splits_long_arrays=wanted.width == 1)
            yield from _with_lone_array_split(found, wanted)

    def sample() -> Iterator[Any]:
        for part in parts:
            with in_part(part, parts):
                yield from (value for _, value in lines(part))

    said: list[str] = []
    places = _places_in(itertools.islice(sample(), _LINES_SEEN), wanted)
    key = _named(options.data_key, places) if options.data_key else _chosen(places, wanted, said)
    log = _Log(key, places.get(key, _Place()), wanted, is_chosen=bool(options.data_key))
    notes += [note for note in said if note not in notes]
    keys: dict[Path, set[str]] = {}
    for part in parts:
        keys[part] = log.keys = set()
        with in_part(part, parts):
            yield from log.rows(lines(part))
    said = _about_lacking_keys(keys) if not wanted.kind else []
    said += [f"Lines without rows were left out: {log.left_out:,}."] if log.left_out else []
    notes += [note for note in said if note not in notes]


def _about_lacking_keys(keys: dict[Path, set[str]]) -> list[str]:
    """A column may have been renamed. It may also be that a log leaves `null` out."""
    every = set[str]().union(*keys.values())
    return [
        f"Warning: no row of {part.name} has {listed(sorted(every - own))}, so that is missing."
        for part, own in keys.items()
        if own and own != every
    ][:1]


def _with_lone_array_split(values: Iterator[tuple[int, Any]], wanted: Wanted) -> Any:
    """An array of single values is one row. Alone in its file, it may be a column."""
    first = list(itertools.islice(values, 2))
    if len(first) == 1 and isinstance(array := first[0][1], list) and not wanted.kind:
        is_of_texts = all(isinstance(cell, str | None) for cell in array)
        if wanted.width == 1 or (not wanted.width and is_of_texts):
            return [(first[0][0], [cell] if not is_nested(cell) else cell) for cell in array]
    return itertools.chain(first, values)


def _rows_at(key: Key, value: Any, wanted: Wanted) -> list[Row]:
    is_of_texts = isinstance(value, list) and all(isinstance(c, str | None) for c in value)
    is_batch = bool(key) and (wanted.width == 1 or (not wanted.width and is_of_texts))
    return rows_in(value, wanted, is_batch=is_batch and not wanted.kind)


def _require_whole(value: Any) -> None:
    """A server may cut a long request short before it logs it as a string."""
    if isinstance(value, str) and _OPENING.match(value) and isinstance(unquoted(value), str):
        raise UsageError("holds a request that is cut short, or is not JSON. Remove that line.")


@dataclass
class _Place:
    """What the first lines hold under one key."""

    names: set[str] = field(default_factory=set)
    widths: set[int] = field(default_factory=set)  # of the rows that are arrays
    is_request: bool = False
    has_nested_cells: bool = False

    def fits(self, wanted: Wanted) -> bool:
        """Tell whether its rows could be the model's, going by their form alone."""
        if wanted.kind:
            return bool(self.names if wanted.kind is dict else self.widths)
        features = [name for name in self.names if not is_seldom_a_feature(name)]
        by_name = (
            self.names and not wanted.names and wanted.width in (len(features), len(self.names))
        )
        return not wanted.width or self.widths == {wanted.width} or bool(by_name)


def _places_in(values: Iterable[Any], wanted: Wanted) -> dict[Key, _Place]:
    places: dict[Key, _Place] = defaultdict(_Place)
    for key, value in itertools.chain.from_iterable(_nested((), own, wanted) for own in values):
        place = places[key]
        place.is_request |= body_in(value, wanted) is not None
        with contextlib.suppress(UsageError):  # reading reports it, with its line
            for row in _rows_at(key, value, wanted)[:_LINES_SEEN]:
                cells = row.values() if isinstance(row, dict) else row
                place.has_nested_cells |= any(map(is_nested, cells))
                if isinstance(row, dict):
                    place.names.update(row)
                else:
                    place.widths.add(len(row))
    return places


def _nested(key: Key, value: Any, wanted: Wanted) -> Iterator[tuple[Key, Any]]:
    yield key, value
    if isinstance(value, dict) and len(key) < _DEEPEST and not body_in(value, wanted):
        for name, cell in value.items():
            if name not in wanted.names and is_nested(inner := unquoted(cell)):
                yield from _nested((*key, name), inner, wanted)


def _ranking(wanted: Wanted) -> Callable[[Key, _Place], tuple[int, int]]:
    """The model's names count most, then a request, and then a key that logs usually have."""
    names = set(map(plain, wanted.names))

    def rank(key: Key, place: _Place) -> tuple[int, int]:
        known = len(names & set(map(plain, place.names)))
        if known and (known == len(names) or wanted.kind):
            return 4, known
        if place.is_request and (place.fits(wanted) or not names):
            return 3, 0
        is_usual = plain(key[-1]) in _USUAL_KEYS if key else bool(place.widths)
        if is_usual and place.fits(wanted) and not place.has_nested_cells:
            return 2, 0
        return int(bool(known) or place.is_request), known

    return rank


def _chosen(places: dict[Key, _Place], wanted: Wanted, notes: list[str]) -> Key:
    rank = _ranking(wanted)
    ranks = {key: rank(key, place) for key, place in places.items()}
    best = [key for key, own in ranks.items() if own == max(ranks.values())]
    if () not in best and best[1:]:
        raise UsageError(f"the rows could be under {_choice(best)}")
    if () not in best and best:
        notes.append(f"The rows are read from under `{'.'.join(best[0])}` in each line.")
        return best[0]
    others = [key for key in places if key]
    if others and not ranks[()][0] and places[()].has_nested_cells:
        others = [key for key in others if places[key].fits(wanted)] or others
        if wanted.width:
            said = f"it is not clear where its lines have the rows. They have {_choice(others)}"
            raise UsageError(f"{said} --columns chooses among single values.")
        notes.append(f"Each line is read as one row. The rows could be under {_choice(others)}")
    return ()


def _choice(keys: Sequence[Key]) -> str:
    names = [".".join(key) for key in keys]
    return f"{listed(names)}. Name one, as in --data-key {names[0]} (in a suite, `data_key`)."


def _named(text: str, places: dict[Key, _Place]) -> Key:
    """A key may itself have a dot."""
    if text == _WHOLE_LINE:
        return ()
    return next((key for key in places if ".".join(key) == text), tuple(text.split(".")))


class _Log:
    def __init__(self, key: Key, place: _Place, wanted: Wanted, *, is_chosen: bool) -> None:
        self._key, self._wanted, self._is_chosen = key, wanted, is_chosen
        self._is_of_requests, self._rank = place.is_request, _ranking(wanted)
        self._names = Counter(map(plain, wanted.names))
        self._spellings: dict[str, str | None] = {}  # of each key: how the rows are to spell it
        self._usual = {
            plain(name): name for name in sorted(place.names, key=wanted.names.__contains__)
        }
        self.left_out = 0
        self.keys: set[str] = set()  # that have occurred

    def rows(self, lines: Iterable[tuple[int, Any]]) -> Iterator[Row]:
        for number, line in lines:
            try:
                value = self._descended(line)
                rows = [] if value is _ABSENT else _rows_at(self._key, value, self._wanted)
                rows = list(map(self._respelt, rows))
                if value is _ABSENT or self._is_foreign(rows, value):
                    _require_whole(value)
                    self._require_no_rows(line)
                    self.left_out, rows = self.left_out + 1, []
                elif self._is_partly_nested(rows):
                    self._require_no_rows(line)
            except UsageError as error:
                raise UsageError(f"line {number} {error}") from None
            yield from rows

    def _descended(self, value: Any) -> Any:
        """A document that looks like JSON stays a document, unless it is a request."""
        for name in self._key:
            if not isinstance(value := unquoted(value), dict):
                _require_whole(value)
                return _ABSENT
            if (value := value.get(name)) is None:
                return _ABSENT
        inner = unquoted(value) if self._key else value
        return inner if self._wanted.width != 1 or self._holds_a_row(inner) else value

    def _holds_a_row(self, value: Any) -> bool:
        has_name = isinstance(value, dict) and any(self._names[plain(key)] for key in value)
        return has_name or body_in(value, self._wanted) is not None

    def _respelt(self, row: Row) -> Row:
        """Clients may spell a column in several ways. Dictionaries go to the model as they are."""
        if not isinstance(row, dict) or not self._names:
            return row
        for key in row.keys() - self._spellings.keys():
            self._spellings[key] = self._spelling_of(key)
        usual = {key: own for key in row if (own := self._spellings[key]) is not None}
        self.keys.update(usual.values())
        renamed = {key: own for key, own in usual.items() if own not in row}
        return {renamed.get(key, key): cell for key, cell in row.items()} if renamed else row

    def _spelling_of(self, key: str) -> str | None:
        """Return None for a key that the model does not read."""
        if not (count := self._names[plain(key)]):
            return None
        return key if self._wanted.kind or count > 1 else self._usual.setdefault(plain(key), key)

    def _is_partly_nested(self, rows: list[Row]) -> bool:
        first = rows[0] if len(rows) == 1 and isinstance(rows[0], dict) else {}
        known = sum(self._spellings.get(key) is not None for key in first)
        return known < len(self._names) and any(map(is_nested, first.values()))

    def _is_foreign(self, rows: list[Row], value: Any) -> bool:
        """Tell whether a line is about something else, such as an answer or the server's start."""
        is_request = body_in(value, self._wanted) is not None
        objects = [row for row in rows if isinstance(row, dict)]
        if self._names and objects and any(objects):
            if any(self._spellings.get(key) for row in objects for key in row):
                return False
            is_plain = not any(is_nested(cell) for row in objects for cell in row.values())
            return not (self._wanted.kind and is_plain and (is_request or not self._is_of_requests))
        return self._is_of_requests and not is_request

    def _require_no_rows(self, line: Any) -> None:
        for key, place in _places_in([] if self._is_chosen else [line], self._wanted).items():
            if key != self._key and self._rank(key, place)[0] > 1:
                names = (f"`{'.'.join(own)}`" if own else "no key" for own in (key, self._key))
                raise UsageError(
                    "has its rows under {}, and the first lines under {}. Give the two kinds of "
                    "line in separate runs, with --data-key.".format(*names)
                )
