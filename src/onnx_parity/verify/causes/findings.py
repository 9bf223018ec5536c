"""The cause of each differing element, filled in as evidence turns up."""

from collections.abc import Iterator

import numpy as np

from onnx_parity.core.comparator.diff import Diff, LeafDiff, distance
from onnx_parity.core.comparator.leaves import Array, Leaves
from onnx_parity.core.comparator.tolerance import widened
from onnx_parity.core.results.check import Cause
from onnx_parity.engines.runner import Function
from onnx_parity.engines.session import Feeds

# Least severe first. An element's code is its cause's index plus one; 0 means that it agrees.
CAUSES: tuple[Cause, ...] = ("tie", "precision", "boundary", "wrong")


def code_of(cause: Cause) -> int:
    return CAUSES.index(cause) + 1


class Findings:
    """The cause of each differing element. It is `wrong` until evidence shows another."""

    def __init__(self, diff: Diff) -> None:
        self.diff = diff
        self.codes = {
            name: np.where(leaf.bad, code_of("wrong"), 0) for name, leaf in diff.differing.items()
        }
        # For each element, the error that rounding has been shown to cause.
        self.noise = {name: np.zeros(codes.shape) for name, codes in self.codes.items()}
        # The elements that another choice among equally near neighbours changes.
        self.tied = {name: np.zeros(codes.shape, bool) for name, codes in self.codes.items()}
        # The elements that another choice among tied neighbours explains.
        self.by_neighbours: dict[str, Array] = {}
        # The elements that neither the first nor the last of the tied neighbours explain.
        self.without_rule: dict[str, Array] = {}
        self.last_bits = 0  # how many `boundary` elements the last bits of float64 explain

    def allowance(self, name: str) -> Array:
        """Return how far apart two answers may be and still count as the same."""
        leaf, noise = self.diff.leaves[name], self.noise[name]
        # The bound was made for the expected value, and the actual one can be far larger.
        bound = leaf.bound
        if leaf.is_float:
            with np.errstate(invalid="ignore"):
                excess = np.abs(widened(leaf.actual)) - np.abs(widened(leaf.expected))
            bound = bound + leaf.relative * np.where(np.isfinite(excess), np.fmax(excess, 0), 0.0)
        return np.asarray(bound + np.where(np.isfinite(noise), noise, 0.0))

    def elements(self, name: str, cause: Cause) -> Array:
        return np.asarray(self.codes[name] == code_of(cause))

    def unexplained(self) -> Iterator[tuple[str, LeafDiff]]:
        for name in self.codes:
            if self.elements(name, "wrong").any():
                yield name, self.diff.leaves[name]

    def count(self, cause: Cause) -> int:
        return sum(int(self.elements(name, cause).sum()) for name in self.codes)

    @property
    def unexplained_count(self) -> int:
        return self.count("wrong")

    def explain(self, name: str, elements: Array, cause: Cause) -> None:
        self.codes[name][self.elements(name, "wrong") & elements] = code_of(cause)

    def explain_where_equal(self, answer: Leaves, cause: Cause) -> None:
        """Assign `cause` to the unexplained elements where `answer` equals the actual output."""
        for name, leaf in self.unexplained():
            apart = gap(leaf, leaf.actual, answer.get(name))
            self.explain(name, apart <= self.allowance(name), cause)


def try_call(function: Function | None, feeds: Feeds) -> Leaves | None:
    """Return the outputs, or None if there is no function or the call fails."""
    try:
        return None if function is None else function(feeds)
    except Exception:
        return None


def gap(leaf: LeafDiff, a: Array | None, b: Array | None) -> Array:
    """Return the distance of two versions of a leaf: 0 or 1 for labels, NaN if one is unusable.

    NaN fails every comparison, so an absent answer can never count as evidence.
    """
    if a is None or b is None or not a.shape == b.shape == leaf.bad.shape:
        return np.full(leaf.bad.shape, np.nan)
    return distance(a, b) if leaf.is_float else np.asarray(a != b, dtype=float)


def error_size(leaf: LeafDiff) -> Array:
    """Return a leaf's error in the same units as `gap`."""
    return leaf.error if leaf.is_float else leaf.bad
