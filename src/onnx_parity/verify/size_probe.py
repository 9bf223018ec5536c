"""The probe `sizes`: each free axis at the size one, an odd, an even and a larger one.

Names do not tell which axes must move together, so A is asked: what it refuses is tried in
another combination.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx

from onnx_parity.core.results.check import Check
from onnx_parity.engines.session import Feeds
from onnx_parity.inputs.axes import Axis, free_axes, resized, shapes_in_words
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.trials import Trials

Move = tuple[Axis, ...]  # axes that grow by the same amount. The first one sets it.
_FAR = (513, 512, 257, 256, 129, 128)  # beyond the lengths that models are usually traced at
# A far size is tried up to so many elements and steps, and this product of steps and model bytes.
# A step is an element, or one vector of a sequence [N, L, C].
_MOST_ELEMENTS, _MOST_STEPS, _MOST_WORK = 1 << 23, 1 << 18, 5e10
_MOST_APART, _MOST_SUMS, _MOST_NAMED = 8, 3, 4


class SizeProbe:
    def __init__(
        self,
        comparison: Comparison,
        inputs: Sequence[onnx.ValueInfoProto],
        model_bytes: int,
        *,
        has_rows: bool,
    ) -> None:
        """With `has_rows`, the first axis is a batch, whose size one is the probe `single-row`."""
        self._trials, self._inputs = Trials(comparison, "sizes"), inputs
        self._most_steps = min(_MOST_STEPS, _MOST_WORK / model_bytes)
        self._has_rows = has_rows
        self._rng = np.random.default_rng([comparison.suite.seed, 1 << 17])
        self.notes: list[str] = []

    def checks(self, real: Feeds, sample: Feeds) -> list[Check]:
        """`sample` has a few of the `real` rows, which are enough to vary the other axes."""
        done: set[tuple[tuple[str, int], ...]] = set()
        tried: set[frozenset[Axis]] = set()
        unmoved = []
        of_real, of_sample = free_axes(self._inputs, real), free_axes(self._inputs, sample)
        starts = [(real, of_real, axis) for axis in of_real if not axis.position]
        starts += [(sample, of_sample, axis) for axis in of_sample if axis.position]
        for feeds, axes, axis in starts:
            for move in () if axis.places in done else _moves(axis, axes):
                if frozenset(move) not in tried and self._vary(feeds, move):
                    done.update(member.places for member in move)
                    break
                tried.add(frozenset(move))
            if axis.places not in done:
                unmoved.append(axis)
        if unmoved and not self._trials.is_over:
            names = ", ".join(f"{axis.name} ({axis.size})" for axis in unmoved[:_MOST_NAMED])
            self.notes.append(f"A took no other size that was tried for {names}.")
        return self._trials.checks()

    def _vary(self, feeds: Feeds, move: Move) -> bool:
        """Compare at the first size of each kind that A takes. Tell whether it took any."""
        size, is_batch = move[0].size, self._has_rows and not move[0].position

        def moved(to: int) -> dict[Axis, int]:
            return {axis: axis.size + to - size for axis in move}

        far = [n for n in _FAR if n > 2 * size and self._is_affordable(feeds, moved(n))]
        tried, taken = {size}, []
        for choices in (*_kinds(size, is_batch=is_batch), far):
            for choice in (n for n in choices if n > 1 and n not in tried):
                tried.add(choice)
                if self._try(feeds, moved(choice)):
                    taken.append(choice)
                    break
        # Broadcasting lets an axis be one even where it must equal another, so this comes last.
        if taken and size > 1 and not is_batch:
            self._try(feeds, moved(1))
        if len(move) > 1 and len(taken) > 1 and all(axis.size == size for axis in move):
            for axis in move[:_MOST_APART]:
                self._try(feeds, moved(taken[0]) | {axis: taken[1]})
        return bool(taken)

    def _is_affordable(self, feeds: Feeds, sizes: Mapping[Axis, int]) -> bool:
        counts = _elements(feeds, sizes)
        sequences = {n for axis in sizes for n, at in axis.places if (at, feeds[n].ndim) == (1, 3)}
        steps = sum(
            count / max(feeds[name].shape[2], 1) if name in sequences else count
            for name, count in counts.items()
        )
        return sum(counts.values()) <= _MOST_ELEMENTS and steps <= self._most_steps

    def _try(self, feeds: Feeds, sizes: Mapping[Axis, int]) -> bool:
        if self._trials.is_over:
            return False
        batch = self._trials.taken(resized(feeds, sizes, self._rng))
        if batch is None and any(size > axis.size for axis, size in sizes.items()):
            batch = self._trials.taken(resized(feeds, sizes))  # A may take only the given values
        if batch is not None:
            self._trials.compare(batch, shapes_in_words(batch.feeds, _MOST_NAMED))
        return batch is not None


def _moves(axis: Axis, axes: Sequence[Axis]) -> Iterator[Move]:
    """Yield the axis with those that may have to move with it, the likeliest first."""
    alike = [other for other in axes if other != axis and other.size == axis.size]
    if axis.size == 1:
        yield (axis, *alike)
    yield (axis, *(other for other in alike if other.position == axis.position))
    yield (axis,)
    yield (axis, *alike)
    # The mask of a model with a cache is as long as the cache and the new tokens together.
    for other in [o for o in axes if o.position and o.size > axis.size][:_MOST_SUMS]:
        yield (axis, other)


def _kinds(size: int, *, is_batch: bool) -> list[list[int]]:
    """Return odd, even and larger sizes. Each list goes on to those that fussier models take."""
    odd, even = size + 1 + size % 2, size + 2 - size % 2
    if not is_batch:
        multiples = [size + 8, size + 16, size + 32, size // 2]
        return [[7, odd], [6, even, *multiples], [2 * size + 1, 2 * size, size + 1]]
    larger = [size + 1, size + 2, size + 3, 2 * size] if size < _FAR[0] else []
    return [[3, 5], [2, 4, 8], larger]


def _elements(feeds: Feeds, sizes: Mapping[Axis, int]) -> dict[str, float]:
    counts = {name: float(feeds[name].size) for axis in sizes for name, _ in axis.places}
    for axis, size in sizes.items():
        for name, _ in axis.places:
            counts[name] *= size / axis.size
    return counts
