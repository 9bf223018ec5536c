"""Finds `boundary` flips, by running inputs a few rounding steps away from the real ones."""

import copy

import numpy as np

from onnx_parity.core.comparator.leaves import Array, Leaves
from onnx_parity.core.comparator.tolerance import scale_of, widened
from onnx_parity.engines.runner import Function
from onnx_parity.engines.session import Feeds
from onnx_parity.verify.causes.findings import Findings, gap, try_call

# Steps of float32, whatever the input's type: trees and `ai.onnx.ml` operators round to it.
# Sixteen steps exceed the rounding of some preprocessing. A threshold further off is wrong.
_STEP = 16 * float(np.finfo(np.float32).eps)
_SHARE_OF_RANGE = 1e-3
_PAIRS = 12
_FLOAT64_REACH, _MOST_COLUMNS = 1e-3, 32
_SHORT_DIGITS = 9
_EXACT_IN_FLOAT32 = 2**23  # below this, the halves between whole numbers are exact too
_LEAST_STEP = 1e-30  # LightGBM takes numbers up to 1e-35 for zero
_Column = tuple[str, int]


class Neighbourhood:
    """Perturbs `feeds` in opposite directions, with a seeded random direction for each pair."""

    def __init__(
        self,
        feeds: Feeds,
        real: Feeds,
        reference: Function,
        findings: Findings,
        kinds: str,
        *,
        only_long: bool = False,
    ) -> None:
        """Perturb only inputs whose dtype kind is in `kinds`. Integers become floats.

        With `only_long`, move only float64 values that use their last bits. A whole number or a
        short decimal is one that real rows hold, so a flip there is not rare.
        """
        self._feeds, self.reach = feeds, 1.0
        self._reference = reference
        self._leaves = findings.diff.leaves
        self._steps = {
            name: _steps(value, real[name])
            for name, value in feeds.items()
            if isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.size
        }
        every = [(name, n) for name, steps in self._steps.items() for n in range(steps.shape[1])]
        if only_long:
            for name, steps in self._steps.items():
                value = feeds[name].reshape(steps.shape)
                steps[_is_short(value) if value.dtype == np.float64 else slice(None)] = 0
            every = [(name, n) for name, n in every if self._steps[name][:, n].any()]
        self.movable = self._without_categories(every)

    def for_exact_comparisons(self) -> "Neighbourhood":
        """Return one for a file that compares its inputs as they are, and can only round them.

        That moves a value by one float32 step at most, and a whole number not at all.
        """
        near = copy.copy(self)
        near._steps = {}
        for name, steps in self._steps.items():
            sizes = np.abs(widened(self._feeds[name])).reshape(steps.shape)
            own = np.fmin(steps, np.fmax(sizes * np.finfo(np.float32).eps, _LEAST_STEP))
            is_whole = (sizes == np.round(sizes)) & (sizes < _EXACT_IN_FLOAT32)
            near._steps[name] = np.where(is_whole, 0, own)
        return near

    def pair(
        self, index: int, columns: list[_Column] | None = None, reach: float = 1
    ) -> tuple[Feeds, Feeds]:
        rng = np.random.default_rng(index)
        above, below = dict(self._feeds), dict(self._feeds)
        for name, steps in self._steps.items():
            moving = [
                n for feed, n in (self.movable if columns is None else columns) if feed == name
            ]
            if not moving:
                continue
            shift = np.zeros_like(steps)
            shift[:, moving] = steps[:, moving]
            shift *= (
                rng.choice([-1, 1], steps.shape)
                * rng.uniform(1, 2, steps.shape)
                * reach
                * self.reach
            )
            value = self._feeds[name]
            dtype = value.dtype if value.dtype.kind == "f" else np.float64
            with np.errstate(over="ignore"):
                above[name] = (value + shift.reshape(value.shape)).astype(dtype)
                below[name] = (value - shift.reshape(value.shape)).astype(dtype)
        return above, below

    def _without_categories(self, columns: list[_Column]) -> list[_Column]:
        """Drop categorical columns: a perturbed code is rejected, or unknown on both sides."""
        if not columns:
            return []
        above, below = (try_call(self._reference, side) for side in self.pair(0, columns))
        if above is not None and below is not None and not self._is_isolated(above, below):
            return columns
        if len(columns) == 1:
            return []
        half = len(columns) // 2
        return self._without_categories(columns[:half]) + self._without_categories(columns[half:])

    def _is_isolated(self, above: Leaves, below: Leaves) -> bool:
        """Whether both perturbed outputs agree with each other but not with the original."""
        for name, leaf in self._leaves.items():
            away = gap(leaf, leaf.expected, above.get(name))
            same_both_sides = gap(leaf, above.get(name), below.get(name)) <= leaf.bound
            # Rounding noise makes a few elements look isolated, but only by a little.
            if (same_both_sides & (away > 100 * np.asarray(leaf.bound))).mean() > 0.1:
                return True
        return False


def _is_short(values: Array) -> Array:
    with np.errstate(all="ignore"):
        unit = 10 ** np.clip(_SHORT_DIGITS - np.ceil(np.log10(np.abs(values))), 0, 22)
        return np.asarray(np.round(values * unit) / unit == values)


def _steps(value: Array, real: Array) -> Array:
    """Return each value's step. It scales with the column: centring rounds by the column's mean."""
    rows = widened(value).reshape(len(value) if value.ndim else 1, -1)
    step = max(_STEP, 2 * float(np.finfo(value.dtype).eps)) if value.dtype.kind == "f" else _STEP
    scale = scale_of(rows).columns
    sizes = np.fmax(np.abs(rows), np.where(scale > 0, scale, 1.0))
    steps = np.where(np.isfinite(sizes), step * sizes, 0.0)
    if real.shape[1:] != value.shape[1:] or not real.ndim:
        return steps
    # Timestamps span few steps. Across a step that is large for them, any slope looks like a jump.
    seen = widened(real).reshape(len(real), -1)
    spread = np.fmax.reduce(seen, axis=0) - np.fmin.reduce(seen, axis=0)
    is_typical = np.abs(rows) <= 2 * np.fmax.reduce(np.abs(seen), axis=0)
    return np.where(is_typical & (spread > 0), np.fmin(steps, _SHARE_OF_RANGE * spread), steps)


def _jumps(findings: Findings, name: str, above: Leaves, below: Leaves, beyond: Leaves) -> Array:
    """Return where the reference is discontinuous: it changes, then is flat out to `beyond`.

    An isolated point is not a jump. A jump can be smaller than the difference, since the trees
    that share a threshold may cancel.
    """
    leaf, up, down = findings.diff.leaves[name], above.get(name), below.get(name)
    across = gap(leaf, up, down)
    if not leaf.is_float:
        return np.asarray(across > 0)
    apart = np.fmin(gap(leaf, leaf.expected, up), gap(leaf, leaf.expected, down))
    is_flat = gap(leaf, up, beyond.get(name)) <= across / 8
    is_step = is_flat & (across > np.fmax(apart, findings.allowance(name)))
    return np.asarray(is_step & np.isfinite(leaf.error))


def find_float64_boundaries(
    findings: Findings, around: Neighbourhood, reference: Function, candidate: Function
) -> None:
    """In float64 a shorter step crosses the threshold, and no other that lies near.

    Moving one column at a time also spares a category, or a fill that sits on a step.
    """
    for columns in (around.movable, *([column] for column in around.movable[:_MOST_COLUMNS])):
        if findings.unexplained_count:
            near = copy.copy(around)
            near.movable, near.reach = columns, _FLOAT64_REACH
            find_boundaries(findings, near, reference, candidate)


def find_boundaries(
    findings: Findings, around: Neighbourhood, reference: Function, candidate: Function
) -> None:
    """Mark `boundary` where the reference jumps, and the two models agree on either side."""
    if not around.movable:
        return
    jumps = {name: np.zeros_like(leaf.bad) for name, leaf in findings.unexplained()}
    agrees = {name: mask.copy() for name, mask in jumps.items()}
    for index in range(_PAIRS if len(around.movable) > 1 else 2):
        sides = around.pair(index)
        theirs = [try_call(reference, side) or {} for side in sides]
        beyond = try_call(reference, around.pair(index, reach=2)[0]) or {}
        ours = [try_call(candidate, side) or {} for side in sides]
        for name, leaf in findings.unexplained():
            limit = np.minimum(findings.allowance(name), leaf.error / 4)
            close = [
                gap(leaf, a.get(name), b.get(name)) <= limit
                for a, b in zip(theirs, ours, strict=True)
            ]
            agrees[name] |= close[0] & close[1]
            jumps[name] |= _jumps(findings, name, theirs[0], theirs[1], beyond)
            # At a tie all valid outputs are known, so a nearby jump explains only those.
            given = [gap(leaf, leaf.actual, side.get(name)) <= limit for side in theirs]
            possible = ~findings.tied[name] | given[0] | given[1]
            findings.explain(name, agrees[name] & jumps[name] & possible, "boundary")
        promising = any(
            (findings.elements(name, "wrong") & (agrees[name] | jumps[name])).any()
            for name in agrees
        )
        if not findings.unexplained_count or (index and not promising):
            return


def find_boundaries_from_one_side(
    findings: Findings, around: Neighbourhood, reference: Function
) -> None:
    """Mark `boundary` where the output equals the oracle's on one side of a jump."""
    # This is for integer inputs, which only the oracle accepts once they are perturbed.
    if not around.movable:
        return
    for index in range(_PAIRS):
        above, below = (try_call(reference, side) or {} for side in around.pair(index))
        beyond = try_call(reference, around.pair(index, reach=2)[0]) or {}
        promising = False
        for name, leaf in findings.unexplained():
            jumps = _jumps(findings, name, above, below, beyond)
            for side in (above, below):
                limit = np.minimum(findings.allowance(name), leaf.error / 4)
                same = gap(leaf, leaf.actual, side.get(name)) <= limit
                findings.explain(name, jumps & same, "boundary")
            promising |= bool((jumps & findings.elements(name, "wrong")).any())
        if not findings.unexplained_count or (index > 1 and not promising):
            return
