"""Finds rows on which a model is in doubt.

Where a probability is all but 0 or 1, a wrong weight moves it by less than any tolerance. So a
category or a word is verified only once each class has been in doubt on a row that holds it. Where
the outputs are only labels, it needs rows just beside the change of each label.
"""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.inputs.columns import Columns, stacked, take
from onnx_parity.inputs.coverage.blending import along, between, numbers_of
from onnx_parity.inputs.coverage.class_outputs import ClassOutputs, doubt_of
from onnx_parity.inputs.coverage.tally import Rows
from onnx_parity.inputs.probes.context import ProbeContext

_DOUBT = 1e-4  # from here on, a change of 0.01 in the log-odds shows in float32
_AMPLE_DOUBT = 1e-2  # of the row that others start from
_REACHES = (0, 1, 10, 100, 1e4, 1e6)  # beyond the real rows, in multiples of the way between two
_HALVINGS = 40
_LABEL_HALVINGS = 16, 9  # where floats move, and where only whole numbers or words do
_BESIDE = 1e-4  # of the way, which is well beyond float32's rounding
_MOST_CALLS = 1000  # of the reference, in the search for one probe's rows

Item = Any  # a category or a word, with its column
Place = Callable[[Sequence[Item], Columns], None]  # writes each item into its row
ToRows = Callable[[Sequence[Item], Columns], Rows]


class Saturation:
    def __init__(self, context: ProbeContext, outputs: Callable[[], ClassOutputs | None]) -> None:
        """Where `outputs` finds none that can saturate, each row verifies what it holds."""
        self._context, self._outputs = context, functools.cache(outputs)
        self._beside: Columns | None = None  # the latest rows on both sides of a change of label
        self._hidden: dict[Hashable, int] = {}  # a bit for each class that was never in doubt
        self._pool = functools.cache(self._find_pool)
        self._ends = functools.cache(self._find_ends)
        self._anchor = functools.cache(self._find_anchor)
        self._calls = 0

    def verifying(self, columns: Columns, items: Sequence[Iterable[Item]]) -> Rows:
        """`items` has what each of the rows holds."""
        return Rows(columns, functools.partial(self._note, columns, items))

    def _note(self, columns: Columns, items: Sequence[Iterable[Item]], agreeing: Array) -> None:
        if self._outputs() is None:
            masks = [0] * len(agreeing)
        elif (found := self._probabilities(take(columns, agreeing))) is None:
            masks = [-1] * len(agreeing)
        else:
            is_shown = found > 0 if columns is self._beside else doubt_of(found) >= _DOUBT
            packed = np.packbits(~is_shown, axis=1, bitorder="little")
            masks = [int.from_bytes(own.tobytes(), "little") for own in packed]
        for row, mask in zip(agreeing.tolist(), masks, strict=True):
            for item in items[row]:
                self._hidden[item] = self._hidden.get(item, -1) & mask

    def is_verified(self, item: Item) -> bool:
        return self._hidden.get(item) == 0

    def retries(
        self, items: Iterable[Item], place: Place, to_rows: ToRows, size: int
    ) -> Iterator[Rows]:
        """Yield more rows, `size` at a time, for the items that agreed only on saturated ones.

        Each item gets one doubtful row first. If it tips that row over, the row is moved back.
        """
        if not (left := [item for item in items if self._hidden.get(item, 0) > 0]):
            return
        by_class: dict[int, list[Item]] = {}
        for item in () if self._has_only_labels else left:
            mask = self._hidden[item]
            by_class.setdefault((mask & -mask).bit_length() - 1, []).append(item)
        for number, own in by_class.items():
            for start in range(0, len(own), size):
                part = own[start : start + size]
                place(part, columns := self._starts(number, part))
                yield to_rows(part, columns)
        self._calls = 0
        for number in range(max(self._hidden[item].bit_length() for item in left)):
            own = [item for item in left if self._hidden[item] >> number & 1]
            for start in range(0, len(own), size):
                if self._calls >= _MOST_CALLS:
                    return
                part = own[start : start + size]
                columns, kept = self._moved(self._starts(number, part), number, _DOUBT, part, place)
                self._beside = columns if self._has_only_labels else None
                if len(kept):
                    yield to_rows([part[row] for row in kept], columns)

    @property
    def _has_only_labels(self) -> bool:
        return (outputs := self._outputs()) is not None and outputs.are_labels

    def _probabilities(self, columns: Columns) -> Array | None:
        self._calls += 1
        outputs = self._outputs()
        return outputs.probabilities(columns) if outputs and len(columns[0]) else None

    def _find_pool(self, reach: float) -> tuple[Columns, Array | None]:
        """Return the real rows, with their numbers moved outwards, and their probabilities."""
        context = self._context
        others = take(context.columns, context.rng("saturation").permutation(context.rows))
        columns = take(context.columns, np.arange(context.rows))
        for index in numbers_of(context):
            columns[index] = along(columns[index], others[index], np.full(context.rows, -reach))
        return columns, self._probabilities(columns)

    def _find_ends(self, number: int) -> Columns:
        """Return a row that rules a class out, and one that is sure of it, or the nearest such."""
        ends = []
        for goal in (0, 1):
            least, end = np.inf, take(self._context.columns, [0])
            for reach in _REACHES if numbers_of(self._context) else [0]:
                columns, found = self._pool(reach)
                if found is not None:
                    ways = np.nan_to_num(np.abs(found[:, number] - goal), nan=1)
                    if ways.min() < least:
                        least, end = ways.min(), take(columns, [ways.argmin()])
                if least <= _DOUBT:
                    break
            ends.append(end)
        return stacked(ends)

    def _find_anchor(self, number: int) -> Columns:
        columns, found = self._pool(0)
        nearest = take(columns, [0 if found is None else doubt_of(found[:, number]).argmax()])
        if self._has_only_labels:
            return nearest
        moved, kept = self._moved(nearest, number, _AMPLE_DOUBT, [None], lambda *_: None)
        return moved if len(kept) else nearest

    def _starts(self, number: int, items: Sequence[Item]) -> Columns:
        """Return a doubtful row for each item. A word starts from an empty document."""
        columns = take(self._anchor(number), np.zeros(len(items), int))
        for row, (index, _) in enumerate(items):
            if index in self._context.vocabularies:
                columns[index][row] = ""
        return columns

    def _moved(
        self, starts: Columns, number: int, doubt: float, items: Sequence[Item], place: Place
    ) -> tuple[Columns, Array]:
        """Bisect the way from each row to one of the other side, with its item held in place.

        Return the rows that were found, and for each the number of its item.
        """
        count, halvings = len(items), _HALVINGS
        if self._has_only_labels:
            halvings = _LABEL_HALVINGS[not self._context.indices("f")]
        low, high, shares = np.zeros(count), np.ones(count), np.zeros(count)
        is_sure, is_open = np.zeros(count, bool), np.ones(count, bool)
        is_found = np.zeros(count, bool)

        def at(rows: Array, shares: Array) -> Columns:
            ends = take(self._ends(number), (~is_sure[rows]).astype(int))
            columns = between(self._context, take(starts, rows), ends, shares)
            place([items[row] for row in rows], columns)
            return columns

        for step in range(halvings):
            rows = np.flatnonzero(is_open)
            if (found := self._probabilities(at(rows, shares[rows]))) is None:
                is_open[:] = False
                break
            is_found[rows] = doubt_of(found[:, number]) >= doubt
            if step == 0:
                is_sure[rows] = found[:, number] > 0.5
            has_crossed = (found[:, number] > 0.5) != is_sure[rows]
            high[rows[has_crossed]] = shares[rows[has_crossed]]
            low[rows[~has_crossed]] = shares[rows[~has_crossed]]
            is_open &= ~is_found & (low < high)
            shares[is_open] = ((low + high) / 2)[is_open] if step else 1
        doubtful, beside = np.flatnonzero(is_found), np.flatnonzero(is_open & self._has_only_labels)
        shares = np.concatenate([shares[doubtful], low[beside] - _BESIDE, high[beside] + _BESIDE])
        rows = np.concatenate([doubtful, beside, beside])
        return at(rows, np.clip(shares, 0, 1)), rows
