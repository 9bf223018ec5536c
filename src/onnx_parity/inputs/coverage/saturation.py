"""Finds rows on which a model is in doubt.

Where a probability is all but 0 or 1, a wrong weight moves it by less than any tolerance. So a
category or a word is verified only once each class has been in doubt on a row that holds it.
"""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of
from onnx_parity.graph.reading import all_nodes
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.coverage.tally import Rows
from onnx_parity.inputs.probes.context import ProbeContext

_DOUBT = 1e-4  # from here on, a change of 0.01 in the log-odds shows in float32
_AMPLE_DOUBT = 1e-2  # of the row that others start from
_REACHES = (1, 10, 100, 1e4, 1e6)  # beyond the real rows, in multiples of the way between two
_HALVINGS = 40
_MOST_CALLS = 1000  # of the reference, in the search for one probe's rows
_SQUASHING = ("Exp", "Sigmoid", "Softmax", "SVMClassifier")

Ask = Callable[[Columns], Leaves | None]  # the reference's outputs, unless it refuses the rows
Item = Any  # a category or a word, with its column
Place = Callable[[Sequence[Item], Columns], None]  # writes each item into its row
ToRows = Callable[[Sequence[Item], Columns], Rows]


def can_saturate(model: onnx.ModelProto) -> bool:
    return any(
        node.op_type in _SQUASHING
        or any(own.name == "post_transform" and own.s != b"NONE" for own in node.attribute)
        for node in all_nodes(model)
    )


def _doubt(probabilities: Array) -> Array:
    nearest: Array = np.minimum(np.abs(probabilities), np.abs(1 - probabilities))
    return np.nan_to_num(nearest)


class Saturation:
    def __init__(self, context: ProbeContext, ask: Ask | None) -> None:
        """Without `ask`, or for a model with trees, each row verifies what it holds.

        The leaves of trees have their own coverage, and their features are compared directly.
        """
        self._context = context
        has_trees = context.structure.library_trees or context.structure.hashed_categories
        if has_trees or any(own.tree for own in context.structure.splits):
            ask = None
        self._ask = ask
        self._hidden: dict[Hashable, int] = {}  # a bit for each class that was never in doubt
        self._ends = functools.cache(self._find_ends)
        self._anchor = functools.cache(self._find_anchor)
        self._calls = 0

    def note(self, columns: Columns, agreeing: Array, items: Sequence[Iterable[Item]]) -> None:
        """Record that some of the rows agree. `items` has what each of the rows holds."""
        found = self._probabilities(take(columns, agreeing)) if self._outputs else None
        if found is None:
            masks = [-1 if self._outputs else 0] * len(agreeing)
        else:
            packed = np.packbits(_doubt(found) < _DOUBT, axis=1, bitorder="little")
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
        left = [item for item in items if self._hidden.get(item, 0) > 0]
        by_class: dict[int, list[Item]] = {}
        for item in left:
            mask = self._hidden[item]
            by_class.setdefault((mask & -mask).bit_length() - 1, []).append(item)
        for number, own in by_class.items():
            for start in range(0, len(own), size):
                part = own[start : start + size]
                place(part, columns := self._starts(number, part))
                yield to_rows(part, columns)
        self._calls = 0
        for number in range(max((self._hidden[item].bit_length() for item in left), default=0)):
            own = [item for item in left if self._hidden[item] >> number & 1]
            for start in range(0, len(own), size):
                if self._calls >= _MOST_CALLS:
                    return
                part = own[start : start + size]
                columns, kept = self._moved(self._starts(number, part), number, _DOUBT, part, place)
                if len(kept):
                    yield to_rows([part[row] for row in kept], take(columns, kept))

    @functools.cached_property
    def _outputs(self) -> list[str]:
        """The outputs that look like probabilities on the real rows, and not like labels."""
        leaves = (self._ask(self._context.columns) if self._ask else None) or {}
        found = {
            name: leaf
            for name, leaf in leaves.items()
            if kind_of(leaf) == "float"
            and leaf.shape[:1] == (self._context.rows,)
            and leaf.size
            and not ((leaf < 0) | (leaf > 1)).any()
        }
        likely = [name for name, own in found.items() if own.size > len(own) or _doubt(own).any()]
        return likely or list(found)

    def _probabilities(self, columns: Columns) -> Array | None:
        self._calls += 1
        rows = len(columns[0])
        if not rows or not self._ask or (leaves := self._ask(columns)) is None:
            return None
        return np.hstack([leaves[name].astype(float).reshape(rows, -1) for name in self._outputs])

    @functools.cached_property
    def _pools(self) -> list[tuple[Columns, Array]]:
        """The real rows with their probabilities, and then rows whose numbers lie ever farther."""
        context, pools = self._context, [self._context.columns]
        others = take(context.columns, context.rng("saturation").permutation(context.rows))
        for reach in _REACHES if self._numbers else ():
            pools.append(far := take(context.columns, np.arange(context.rows)))
            for index in self._numbers:
                far[index] = _along(far[index], others[index], np.full(context.rows, -reach))
        found = [(columns, self._probabilities(columns)) for columns in pools]
        return [(columns, own) for columns, own in found if own is not None]

    @functools.cached_property
    def _numbers(self) -> list[int]:
        return [n for n in self._context.indices("fiu") if n not in self._context.categories]

    def _find_ends(self, number: int) -> Columns:
        """Return a row that rules a class out, and one that is sure of it, or the nearest such."""
        ends = []
        for goal in (0, 1):
            ways = [np.nan_to_num(np.abs(own[:, number] - goal), nan=1) for _, own in self._pools]
            pool = int(np.argmin([max(way.min(), _DOUBT) for way in ways]))
            ends.append(take(self._pools[pool][0], [ways[pool].argmin()]))
        return [np.concatenate(pair) for pair in zip(*ends, strict=True)]

    def _find_anchor(self, number: int) -> Columns:
        columns, probabilities = self._pools[0]
        nearest = take(columns, [_doubt(probabilities[:, number]).argmax()])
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

        Return the rows, and the numbers of those on which the class came to be in doubt.
        """
        count = len(items)
        low, high, shares = np.zeros(count), np.ones(count), np.zeros(count)
        is_sure, is_open = np.zeros(count, bool), np.ones(count, bool)
        is_found = np.zeros(count, bool)

        def at(rows: Array) -> Columns:
            ends = take(self._ends(number), (~is_sure[rows]).astype(int))
            columns = self._between(take(starts, rows), ends, shares[rows])
            place([items[row] for row in rows], columns)
            return columns

        for step in range(_HALVINGS):
            rows = np.flatnonzero(is_open)
            if (found := self._probabilities(at(rows))) is None:
                break
            is_found[rows] = _doubt(found[:, number]) >= doubt
            if step == 0:
                is_sure[rows] = found[:, number] > 0.5
            has_crossed = (found[:, number] > 0.5) != is_sure[rows]
            high[rows[has_crossed]] = shares[rows[has_crossed]]
            low[rows[~has_crossed]] = shares[rows[~has_crossed]]
            is_open &= ~is_found & (low < high)
            shares[is_open] = ((low + high) / 2)[is_open] if step else 1
        return at(np.arange(count)), np.flatnonzero(is_found)

    def _between(self, starts: Columns, ends: Columns, shares: Array) -> Columns:
        """Numbers move evenly and documents word by word. Other columns change one by one.

        Floats take the first half of the way, since any other step can jump over the doubtful rows.
        """
        columns, numbers = [], set(self._numbers)
        first, second = np.minimum(2 * shares, 1), np.maximum(2 * shares - 1, 0)
        for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            column = np.where(second * (len(starts) + 1) > index + 1, end, start)
            if index in numbers:
                moved = _along(start, end, first if start.dtype.kind == "f" else second)
                column = np.where(np.isfinite(start) & np.isfinite(end), moved, column)
            elif index in self._context.vocabularies:
                column[:] = list(map(_blended, start, end, second))
            columns.append(column)
        return columns


def _along(start: Array, end: Array, shares: Array) -> Array:
    """Return the numbers at those shares of the way, in the column's type."""
    is_whole = start.dtype.kind != "f"
    limits = np.iinfo(start.dtype) if is_whole else np.finfo(start.dtype)
    with np.errstate(all="ignore"):
        moved = start + shares * (end.astype(float) - start)
    moved = np.clip(moved, float(limits.min), np.nextafter(float(limits.max), 0))
    return np.where(shares == 0, start, (np.rint(moved) if is_whole else moved).astype(start.dtype))


def _blended(start: Any, end: Any, share: float) -> Any:
    if not share or not isinstance(start, str) or not isinstance(end, str):
        return start
    first, second = start.split(), end.split()
    return " ".join(first[round(share * len(first)) :] + second[: round(share * len(second))])
