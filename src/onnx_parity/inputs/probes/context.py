"""What probes are made from: a sample of the rows, and the structure of the model."""

import contextlib
import copy
import functools
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array, as_array
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.inputs.columns import (
    BLANKS,
    EMPTY,
    Columns,
    blank_name,
    blanks_in,
    is_missing,
    is_numeric,
    put,
    stacked,
    take,
)
from onnx_parity.inputs.hashed_categories import HashedCategories
from onnx_parity.inputs.structure import Categories, ReadingView, Structure, View, Vocabulary

MOST_ROWS = 400  # of any one probe but those at splits
_FEW_COLUMNS = 8  # so few are asked one by one
_WIDE_TRIAL = 32, 50  # with more columns of text: the rows for each, and the columns in a call
_UNKNOWN_TEXTS = [f"never_seen_{number}" for number in range(4)]
_BATCH_CELLS, _BATCH_ROWS = 8_000_000, 10_000


class NoRowsError(Exception):
    """A probe applies to the model, and the message says why it has no rows."""


class ProbeContext:
    def __init__(
        self,
        structure: Structure,
        build: Callable[[Columns], Any],
        columns: Columns,
        seed: int,
        candidate: Structure | None = None,
        *,
        fed_as_floats: Collection[int] = (),
        given_blanks: Mapping[int, Collection[str]] | None = None,
        more_rows: Columns | None = None,
    ) -> None:
        """`build` makes the rows that views take.

        A column of integers that is `fed_as_floats` can be missing. `given_blanks` names the kinds
        of missing text in all of the user's rows, of which `columns` are a sample. `more_rows` is a
        larger one, in which to look for names.
        """
        self.structure = structure
        self.candidate = candidate or Structure()  # of the file under test
        self.build = build
        self.columns = columns
        self.rows = len(columns[0])
        self._seed, self._given_blanks = seed, given_blanks or {}
        self._accepted: dict[tuple[str, tuple[int, ...]], bool] = {}
        self.can_hold_nan = sorted(
            {*self.indices("f"), *set(self.indices("iu")) & {*fed_as_floats}}
        )
        # For each model that holds only hashes, and each of its features: the name of each hash.
        self.hashed_names = {
            own: self._names_in(own, more_rows) for own in structure.hashed_categories
        }
        named = [
            Categories(own.view, [[*found.get(n, {}).values()] for n in range(max(found) + 1)])
            for own, found in self.hashed_names.items()
            if found
        ]
        for categories_in in structure.categories_by_rows:
            with contextlib.suppress(RowsRefusedError):
                named += categories_in(build(columns))
        self.structure = structure + Structure(categories=named)

    def _names_in(self, model: HashedCategories, rows: Columns | None) -> dict[int, dict[int, Any]]:
        if (seen := self.seen_by(model.view, rows)) is None or not self.reaches(seen).any():
            return {}
        encoders, seen = (self.structure + self.candidate).categories, seen[self.reaches(seen)]
        others = [name for own in encoders for names in own.by_feature for name in names or ()]
        return {n: model.names(n, seen[:, n], others) for n in model.columns}

    def rng(self, purpose: str) -> np.random.Generator:
        """Each probe has a stream of its own, so that leaving one out changes no other."""
        return np.random.default_rng([self._seed, zlib.crc32(purpose.encode())])

    @functools.cached_property
    def open_to_nan(self) -> list[int]:
        """The columns in which the model accepts a NaN."""
        return self._accepting(self.can_hold_nan, np.nan, self.structure.alike_columns)

    def _accepting(
        self, indices: list[int], value: Any, groups: Callable[[], list[list[int]]] = list
    ) -> list[int]:
        def accepts(*some: int) -> bool:
            if (key := (repr(value), some)) not in self._accepted:
                self._accepted[key] = self.answer_with(dict.fromkeys(some, value)) is not None
            return self._accepted[key]

        if not indices or accepts(*indices):
            return indices
        left, found = set(indices), set[int]()
        for group in groups() if len(indices) > _FEW_COLUMNS else ():
            own = [index for index in group if index in left]
            if len(own) > _FEW_COLUMNS and accepts(*own):
                found.update(own)
                left -= found
            elif len(own) > _FEW_COLUMNS and not any(map(accepts, own[:: len(own) // 4])):
                left -= set(own)
        return sorted(found | set(filter(accepts, left)))

    @functools.cached_property
    def blanks(self) -> dict[int, list[Any]]:
        """For each column of text, the kinds of missing text that the file must answer rightly.

        They are those that the user's rows hold or that the model has learnt, and else NaN.
        """
        if self.structure.predict is None:  # an ONNX string cannot be missing
            return {}
        names = {
            index: {*self._given_blanks.get(index, ()), *self._learnt_blanks.get(index, ())}
            for index in self.indices("O")
        }
        for name, indices in (("NaN", list(names)), ("None", self._open_to_none(list(names)))):
            undecided = [index for index in indices if names[index] <= {EMPTY}]
            for index in self._special_in(undecided, BLANKS[name]):
                names[index].add(name)
        found: dict[int, list[Any]] = {index: [] for index in names}
        for name, value in BLANKS.items():
            wanted = [index for index, own in names.items() if name in (own or {"NaN"})]
            for index in self._accepting(wanted, value):
                found[index].append(value)
        return found

    def _open_to_none(self, indices: list[int]) -> list[int]:
        """pandas' own types of text hold no None. A model that fills None has met it anyway."""
        if not indices or any(marker is None for _, marker in self.structure.missing_markers):
            return indices
        import pandas as pd

        from onnx_parity.inputs.table import Table

        types = Table(self.build(take(self.columns, [0]))).types
        return [index for index in indices if not isinstance(types[index], pd.StringDtype)]

    @functools.cached_property
    def _learnt_blanks(self) -> dict[int | None, set[str]]:
        found: dict[int | None, set[str]] = defaultdict(set)
        for encoder in self.structure.categories:
            blanks = {n: blanks_in(values or ()) for n, values in enumerate(encoder.by_feature)}
            if any(blanks.values()) and (seen := self.seen_by(encoder.view)) is not None:
                for feature in filter(blanks.get, blanks):
                    found[self.source_of(seen[:, feature])] |= blanks[feature]
        for index, marker in self.missing_markers:
            found[index] |= blanks_in([marker])
        return found

    @functools.cached_property
    def missing_markers(self) -> list[tuple[int, Any]]:
        """The columns for which an imputer takes something else as missing, such as -999."""
        found = []
        for view, marker in self.structure.missing_markers:
            seen = self.seen_by(view)
            sources = map(self.source_of, () if seen is None else seen.T)
            found += [(index, marker) for index in sources if index is not None]
        return found

    def _special_in(self, indices: list[int], blank: Any) -> list[int]:
        """Return the columns where it is something else than an unknown text, as if filled."""
        taking = self._accepting(indices, blank)
        lenient = self._accepting(taking, _UNKNOWN_TEXTS[0])
        same = set[int]()
        rows, step = (self.rows, 1) if len(lenient) <= _FEW_COLUMNS else _WIDE_TRIAL
        for start in range(0, len(lenient), step):
            alike = lenient[start : start + step]
            # A step that hashes can give a gap the column of one unknown text by chance.
            for text in _UNKNOWN_TEXTS[: None if self.structure.hashes_values else 1]:
                alike = self._like_unknown(alike, blank, rows, text) if alike else []
            same.update(alike)
        return [index for index in taking if index not in same]

    def _like_unknown(self, indices: list[int], blank: Any, rows: int, text: str) -> list[int]:
        """Ask about several columns in one call, each in its own copy of the first rows."""
        answers = []
        for value in (blank, text):
            columns = take(self.columns, np.tile(np.arange(rows) % self.rows, len(indices)))
            for n, index in enumerate(indices):
                put(columns, index, slice(n * rows, (n + 1) * rows), value)
            if (answer := self._answer(columns)) is None:
                singles = [[index] for index in indices if len(indices) > 1]
                return [n for one in singles for n in self._like_unknown(one, blank, rows, text)]
            answers.append(
                [part.tobytes() for part in np.array_split(answer.ravel(), len(indices))]
            )
        return [n for n, ours, unknown in zip(indices, *answers, strict=True) if ours == unknown]

    @property
    def open_to_missing_text(self) -> list[int]:
        """The columns of text in which the model accepts None or NaN."""
        return [n for n, values in self.blanks.items() if blanks_in(values) - {EMPTY}]

    def answer_with(self, change: dict[int, Any]) -> Array | None:
        """Return the model's answer to the first row with a change, or None if it refuses that."""
        columns = take(self.columns, [0])
        for index, value in change.items():
            put(columns, index, slice(None), value)
        return self._answer(columns)

    def _answer(self, columns: Columns) -> Array | None:
        built = self.build(columns)
        try:
            with asking_a_model(), np.errstate(all="ignore"):
                answer = (self.structure.predict or len)(built)
        except RowsRefusedError:
            return None
        if self.structure.own_code:
            return _as_table(answer, len(columns[0]))
        return np.hstack(answer) if isinstance(answer, list) else as_array(answer)

    @functools.cached_property
    def ranges(self) -> dict[int, tuple[float, float]]:
        """The smallest and the largest value in each column of numbers."""
        finite = {n: self.columns[n][np.isfinite(self.columns[n])] for n in self.indices("fiu")}
        return {
            n: (float(v.min()), float(v.max())) if len(v) else (0, 0) for n, v in finite.items()
        }

    def indices(self, kinds: str) -> list[int]:
        return [n for n, column in enumerate(self.columns) if column.dtype.kind in kinds]

    def seen_by(self, view: View, columns: Columns | None = None) -> Array | None:
        """Return a part's input for these rows, on two axes, or None if a step refuses them."""
        if columns is None and isinstance(view, ReadingView):
            rows = self._shared_rows
        else:
            rows = self.build(self.columns if columns is None else columns)
        try:
            with np.errstate(all="ignore"):
                seen = as_array(_flags_as_numbers(view(rows)))
        except RowsRefusedError:
            return None
        if seen.shape[:1] != (len((self.columns if columns is None else columns)[0]),):
            return None  # a value inside a file, such as the letters of all rows
        if self.structure.own_code and seen.dtype.kind not in "fiub":  # dates, or pandas' NA
            cells = seen.astype(object).ravel()
            cells[[type(cell).__name__ == "NAType" for cell in cells]] = np.nan
            seen = as_array(cells.reshape(seen.shape))
        return seen.reshape(len(seen), -1)

    def reaches(self, seen: Array) -> Array:
        """Tell for each row of `seen_by` whether users' code has handed it to the part."""
        if self.structure.own_code is None:
            return np.ones(len(seen), bool)
        return np.asarray((seen == seen).any(axis=1))

    def reaching(self, view: View) -> "ProbeContext":
        """Return the context whose sample has only the rows that reach a part."""
        if self.structure.own_code is None or isinstance(view, ReadingView):
            return self
        if (seen := self.seen_by(view)) is None or not (kept := self.reaches(seen)).any():
            return self
        part = copy.copy(self)
        part.columns, part.rows = take(self.columns, kept), int(kept.sum())
        vars(part).pop("_present", None)
        vars(part).pop("_shared_rows", None)
        # What is known of the columns stays as all rows show it.
        for name in ("categories", "vocabularies", "open_to_nan"):
            vars(part)[name] = getattr(self, name)
        return self if kept.all() else part

    def source_of(self, seen: Array) -> int | None:
        """Return the column that reaches a part as `seen`, unchanged but for filled-in gaps."""
        for index, present, values in self._present:
            # The first value rules out most columns.
            if values[0] == seen[present[0]] and bool(np.all(values == seen[present])):
                return index
        return None

    @functools.cached_property
    def _present(self) -> list[tuple[int, Array, Array]]:
        found = ((n, np.flatnonzero(~_is_blank(own))) for n, own in enumerate(self.columns))
        return [(n, rows, self.columns[n][rows]) for n, rows in found if len(rows)]

    @functools.cached_property
    def _shared_rows(self) -> Any:
        return self.build(self.columns)

    def categories_in(self, structure: Structure) -> dict[int, list[Any]]:
        """Return the categories of each column that reaches an encoder unchanged."""
        found: dict[int, dict[Any, None]] = {}
        for encoder in structure.categories:
            if (seen := self.seen_by(encoder.view)) is None:
                continue
            for feature, values in enumerate(map(learnt, encoder.by_feature)):
                if values and (index := self.source_of(seen[:, feature])) is not None:
                    found.setdefault(index, {}).update(dict.fromkeys(values))
        return {index: list(values) for index, values in found.items()}

    def vocabularies_in(self, structure: Structure) -> dict[int | None, list[str]]:
        """Return the terms of each column of text. Under None are those that none leads to."""
        found: dict[int | None, set[str]] = {}
        strings = self.indices("O")
        for vocabulary in structure.vocabularies:
            seen = self.seen_by(vocabulary.view)
            index = None if seen is None else self.source_of(seen[:, 0])
            if index is None and len(strings) == 1:  # a step before it rewrites the text
                index = strings[0]
            elif index is None and self.structure.own_code:
                index = self._column_behind(vocabulary)
            found.setdefault(index, set()).update(vocabulary.terms)
        return {index: sorted(terms) for index, terms in found.items()}

    def _column_behind(self, vocabulary: Vocabulary) -> int | None:
        """Return the first column of text from which users' code brings a term to a vectorizer."""
        term = max(
            sorted(vocabulary.terms)[:: len(vocabulary.terms) // 20 + 1], key=len, default=""
        )
        text = f"{term} {term} {term}"
        for index in self.indices("O") if term else ():
            columns = take(self.columns, np.arange(self.rows))
            columns[index][:] = text
            seen = self.seen_by(vocabulary.view, columns)
            if seen is not None and any(text in str(cell) for cell in seen[:, 0]):
                return index
        return None

    @functools.cached_property
    def categories(self) -> dict[int, list[Any]]:
        """Those of both sides, for the columns that they are known to come from."""
        found = self.categories_in(self.structure + self.candidate)
        return {n: [v for v in own if _fits(v, self.columns[n])] for n, own in found.items()}

    @functools.cached_property
    def vocabularies(self) -> dict[int, list[str]]:
        found = self.vocabularies_in(self.structure + self.candidate)
        return {index: terms for index, terms in found.items() if index is not None}

    def batch_rows(self, width: int) -> int:
        """Return how many rows a batch may have, if a step makes them `width` features wide."""
        return int(np.clip(_BATCH_CELLS // max(width, len(self.columns)), 16, _BATCH_ROWS))

    def with_values(
        self, rng: np.random.Generator, changes: Sequence[dict[int, Any]]
    ) -> Columns | None:
        """As `changed_rows`, for a seeded sample of the changes."""
        kept = [changes[n] for n in sampled(rng, len(changes), MOST_ROWS)] if changes else []
        return self.changed_rows(rng, kept) if kept else None

    def changed_rows(self, rng: np.random.Generator, changes: Sequence[dict[int, Any]]) -> Columns:
        """Return a row per change: one of the sample's, with the named columns overwritten."""
        columns = take(self.columns, rng.integers(self.rows, size=len(changes)))
        for row, change in enumerate(changes):
            for index, value in change.items():
                put(columns, index, row, _clipped(value, columns[index]))
        return columns


def learnt(categories: Sequence[Any] | None) -> list[Any]:
    """Leave out the missing values, which have a probe of their own."""
    return [value for value in categories or () if blank_name(value) in (None, EMPTY)]


def sampled(rng: np.random.Generator, count: int, most: int) -> Array:
    return np.sort(rng.permutation(count)[:most])


def joined(blocks: Iterable[Columns | None]) -> Columns | None:
    present = [block for block in blocks if block is not None]
    return stacked(present) if present else None


def _flags_as_numbers(seen: Any) -> Any:
    """A DataFrame of booleans and numbers, as from `get_dummies`, would go through objects."""
    types = set(seen.dtypes) if hasattr(seen, "columns") and hasattr(seen, "iloc") else ()
    kinds = {own.kind if isinstance(own, np.dtype) else "O" for own in types}
    return seen.to_numpy(float) if {"b", "f"} <= kinds <= set("bfiu") else seen


def _as_table(answer: Any, rows: int) -> Array:
    """Return whatever users' code answers as text, a line for each row where it has that."""
    parts = answer.values() if isinstance(answer, dict) else answer
    parts = list(parts) if isinstance(answer, dict | tuple) else [answer]
    cells = [np.array(own.toarray() if hasattr(own, "toarray") else own, object) for own in parts]
    tables = [own.reshape(rows, -1) for own in cells if own.ndim and len(own) == rows]
    return np.hstack([np.zeros((rows, 0), object), *tables]).astype(str)


def _clipped(value: Any, column: Array) -> Any:
    if not is_numeric(column) or column.dtype.kind == "b" or value != value:
        return value
    low, high = limits_of(column.dtype)
    return min(max(value, low), high)


@functools.cache
def limits_of(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _is_blank(column: Array) -> Array:
    if column.dtype != object:
        return is_missing(column)
    return np.array([blank_name(value) is not None for value in column], bool)


def _fits(value: Any, column: Array) -> bool:
    return column.dtype == object or not isinstance(value, str)
