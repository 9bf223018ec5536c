"""Finds how a model spells the categories of a CSV file, which has no types.

The cell `01` may be a text or the number 1, and `True` a text or a boolean. The model and its file
would get the same wrong guess, and agree. So the categories that the model knows decide.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from onnx_parity.convert.missing_text import answer_as_bytes
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import UsageError
from onnx_parity.frameworks.base import Framework
from onnx_parity.frameworks.sklearn.hashed_words import hashes_values
from onnx_parity.inputs.known_cells import known_cells
from onnx_parity.inputs.readers.inferred import GAPS, TRUTHS

Spelling = Callable[[Array], Array]  # from the cells as the file has them
_MOST_COLUMNS = 32
_WHOLE = re.compile(r"([+-]?\d{1,18})(\.0*)?", re.ASCII)


def _as_text(cells: Array) -> Array:
    return np.array([np.nan if cell in GAPS else cell for cell in cells], object)


def _with_words_for_gaps(cells: Array) -> Array:
    return np.array([cell or np.nan for cell in cells], object)


def _with_empty_text(cells: Array) -> Array:
    return cells


def _as_codes(cells: Array) -> Array:
    codes = [_code(cell) for cell in cells]
    return np.array(codes, object if any(isinstance(own, str) for own in codes) else np.int64)


def _code(cell: str) -> Any:
    return int(found[1]) if (found := _WHOLE.fullmatch(cell)) else TRUTHS.get(cell.lower(), cell)


class Spellings:
    def __init__(
        self, source: Framework, rows_of: Callable[[list[Any]], Any], batch: Sequence[Any]
    ) -> None:
        """`batch` has the columns as they were read, of which `rows_of` makes the model's rows."""
        self._source, self._rows_of, self._batch = source, rows_of, batch
        self._structure = source.structure()

    def chosen(self, cells: Mapping[int, Array]) -> dict[int, Spelling]:
        """Return those that suit the model better. `cells` has the text of each doubtful column."""
        chosen, (best, unknown) = dict[int, Spelling](), self._score({})
        suspects = {_code(str(own)) for own in unknown}
        ways = {n: own for n in cells if unknown and (own := list(self._others(n, cells[n])))}
        order = sorted(ways, key=lambda n: suspects.isdisjoint(map(_code, cells[n])))
        for n in order[:_MOST_COLUMNS]:
            for spelling in ways[n]:
                trial = chosen | {n: spelling}
                if (score := self._score({k: f(cells[k]) for k, f in trial.items()})[0]) > best:
                    chosen, best = trial, score
        return chosen

    def unsure(self, cells: Mapping[int, Array], chosen: Mapping[int, Spelling]) -> Iterator[int]:
        """Yield the columns of whole numbers that may be text, and would change the answers then.

        That is open for a step that hashes, and for code that has their cells only as texts.
        """
        code, hashes = self._structure.own_code, hashes_values(self._source.model)
        held = (*code.literals, *code.values) if code else ()
        constants = {own for own in held if isinstance(own, str | Real)}
        spelt = {n: spelling(cells[n]) for n, spelling in chosen.items()}
        usual = functools.cache(lambda: self._answer(spelt))
        for n in sorted(cells.keys() - chosen.keys()):
            present = set(pd.Series(self._batch[n]).dropna())
            is_whole = present and all(not isinstance(v, str) and v % 1 == 0 for v in present)
            if is_whole and (
                hashes or len(constants & {*cells[n]} - GAPS) > len(constants & present)
            ):
                other = self._answer(spelt | {n: _as_text(cells[n])})
                yield from [n] if other not in (None, usual()) else []

    def _others(self, index: int, cells: Array) -> Iterator[Spelling]:
        seen = {repr(self._batch[index].tolist())}
        for spelling in (_as_text, _with_words_for_gaps, _with_empty_text, _as_codes):
            if (values := repr(spelling(cells).tolist())) not in seen:
                seen.add(values)
                yield spelling

    def _rows(self, changed: Mapping[int, Array]) -> Any:
        with contextlib.suppress(UsageError):
            return self._rows_of([changed.get(n, own) for n, own in enumerate(self._batch)])

    def _answer(self, changed: Mapping[int, Array]) -> bytes | None:
        return answer_as_bytes(self._source, self._rows(changed))

    def _score(self, changed: Mapping[int, Array]) -> tuple[tuple[int, ...], set[Any]]:
        """Return how well the rows suit the model, and the categories that it does not know."""
        found = known_cells(self._structure, self._rows(changed))
        return (self._answer(changed) is not None, found.count, found.texts), found.unknown
