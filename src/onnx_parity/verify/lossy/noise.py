"""Tells whether a difference is no larger than others that rounding alone makes."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from onnx_parity.core.comparator.diff import Diff, distance
from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of

_MARGIN = 4  # a few draws underestimate the noise
# A GPU or another engine may add up a long sum in float16, which the simulation adds up in float32.
_MARGIN_FOR_HALF_SUMS = 32
_STRAY_LABELS = 3


@dataclass(frozen=True)
class Noise:
    """The size of one leaf's errors. A label's error is 0 or 1."""

    typical: float = 0.0  # the root of their mean square
    largest: float = 0.0

    def joined(self, other: "Noise") -> "Noise":
        return Noise(max(self.typical, other.typical), max(self.largest, other.largest))


def errors_of(a: Array, b: Array) -> Array:
    if kind_of(a) == kind_of(b) == "float":
        return distance(a, b)
    return np.asarray(a != b, float)


def _noise_of(errors: Array) -> Noise:
    errors = errors[np.isfinite(errors)]
    if not errors.size:
        return Noise()
    return Noise(float(np.linalg.norm(errors) / np.sqrt(errors.size)), float(errors.max()))


class NoiseLevels:
    """The most noise that has been seen in each leaf."""

    def __init__(self, *, has_half_sums: bool = False) -> None:
        self.levels: dict[str, Noise] = {}
        self._margin = _MARGIN_FOR_HALF_SUMS if has_half_sums else _MARGIN

    @property
    def typical(self) -> float:
        return sum(level.typical for level in self.levels.values())

    def for_batch(self, name: str) -> "NoiseLevels":
        """The real rows add to these levels. A probe starts from them, and adds to a copy."""
        return self if name == "data" else copy.deepcopy(self)

    def observe(self, one: Leaves, other: Leaves) -> None:
        for name, leaf in one.items():
            if name in other and other[name].shape == leaf.shape:
                seen = _noise_of(errors_of(leaf, other[name]))
                self.levels[name] = seen.joined(self.levels.get(name, Noise()))

    def exceeded(self, diff: Diff) -> list[str]:
        """Return the leaves of `diff` whose errors the noise does not explain."""
        return [*diff.mismatches, *(n for n in diff.differing if not self._explains(n, diff))]

    def cover(self, diff: Diff, draws: Iterable[tuple[Leaves, Leaves]]) -> bool:
        """Observe pairs of outputs, but only as many as it takes to explain `diff`."""
        for one, other in draws:
            self.observe(one, other)
            if not self.exceeded(diff):
                return True
        return False

    def _explains(self, name: str, diff: Diff) -> bool:
        leaf, level = diff.leaves[name], self.levels.get(name, Noise())
        if not leaf.is_float:
            # A label turns where its scores are close, which a few draws may never meet.
            is_noisy = any(own.largest for own in self.levels.values())
            allowed = _MARGIN * level.typical**2 * leaf.bad.size + _STRAY_LABELS * is_noisy
            return bool(leaf.bad.sum() <= allowed) and not name.endswith("{keys}")
        if np.isinf(leaf.error).any():
            return False
        own = _noise_of(np.fmax(leaf.error - leaf.bound, 0))
        return (
            own.typical <= self._margin * level.typical
            and own.largest <= self._margin * level.largest
        )
