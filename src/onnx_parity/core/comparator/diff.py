"""The comparator: which elements of which leaves differ, and by how much."""

import functools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of, output_of
from onnx_parity.core.comparator.tolerance import (
    NO_SCALE,
    Scale,
    ScaledTolerance,
    Tolerance,
    relative_bound,
    scale_of,
    widened,
)


@dataclass(frozen=True)
class LeafDiff:
    """The diff of two arrays of one shape. `error` is infinite where no tolerance could pass."""

    expected: Array
    actual: Array
    bad: Array
    error: Array
    bound: Array | float = 0.0
    is_float: bool = False
    scale: Scale = NO_SCALE
    tolerance: Tolerance = field(default_factory=Tolerance)
    relative: float = 0.0  # the part of the bound that grows with a value


@dataclass(frozen=True)
class Mismatch:
    """Two leaves that cannot be compared element by element."""

    kind: str  # shape, type, absent or extra
    text: str


@dataclass(frozen=True)
class Diff:
    leaves: dict[str, LeafDiff]
    mismatches: dict[str, Mismatch]

    @functools.cached_property
    def differing(self) -> dict[str, LeafDiff]:
        return {name: leaf for name, leaf in self.leaves.items() if leaf.bad.any()}

    @property
    def agrees(self) -> bool:
        return not self.mismatches and not self.differing

    @property
    def compared(self) -> int:
        return sum(leaf.bad.size for leaf in self.leaves.values())


def compare(expected: Leaves, actual: Leaves, scaled: ScaledTolerance) -> Diff:
    leaves: dict[str, LeafDiff] = {}
    mismatches = {
        name: Mismatch("extra", "was not expected") for name in actual if name not in expected
    }
    for name, want in expected.items():
        if mismatch := _mismatch(want, actual.get(name), scaled.same_types):
            mismatches[name] = mismatch
        elif kind_of(want) == kind_of(actual[name]) == "float":
            leaves[name] = _compare_floats(name, want, actual[name], scaled)
        else:
            leaves[name] = _compare_exactly(want, actual[name])
    return Diff(leaves, mismatches)


def diff_if_identical(expected: Leaves, actual: Leaves) -> Diff | None:
    """Return the diff of numbers with the same bits, which needs and has no bounds, or None."""
    if expected.keys() != actual.keys():
        return None
    leaves = {}
    for name, want in expected.items():
        got = actual[name]
        is_alike = want.dtype.kind in "fiub" and (want.dtype, want.shape) == (got.dtype, got.shape)
        if not is_alike or want.tobytes() != got.tobytes():
            return None
        bad, error = np.zeros(want.shape, bool), np.zeros(want.shape)
        leaves[name] = LeafDiff(want, got, bad, error, is_float=want.dtype.kind == "f")
    return Diff(leaves, {})


def with_second_opinion(first: Diff, second: Diff) -> Diff:
    """Clear whatever differs in `first` but agrees in `second`, a diff of the same outputs."""
    leaves, mismatches = dict(first.leaves), dict(first.mismatches)
    for name, other in second.leaves.items():
        if name in mismatches and not other.bad.any():
            del mismatches[name]
            leaves[name] = other
        elif name in leaves and leaves[name].bad.shape == other.bad.shape:
            leaf = leaves[name]
            cleared = leaf.bad & ~other.bad
            error = np.where(cleared, other.error, leaf.error)
            leaves[name] = replace(leaf, bad=leaf.bad & other.bad, error=error)
    return Diff(leaves, mismatches)


def distance(a: Array, b: Array) -> Array:
    """Return |a - b|: zero where both are NaN or the same infinity, else infinite if one is."""
    a, b = widened(a), widened(b)
    with np.errstate(invalid="ignore", over="ignore"):
        gap = np.asarray(np.abs(a - b))
    if np.isfinite(gap).all():
        return gap
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0.0, np.where(np.isnan(gap), np.inf, gap))


def _mismatch(want: Array, got: Array | None, same_types: bool) -> Mismatch | None:
    if got is None:
        return Mismatch("absent", "is absent")
    if want.shape != got.shape:
        return Mismatch("shape", f"has shape {got.shape}, expected {want.shape}")
    one_is_text = (kind_of(want) == "string") != (kind_of(got) == "string")
    if one_is_text or (same_types and want.dtype != got.dtype):
        got_type, want_type = ("string" if kind_of(a) == "string" else a.dtype for a in (got, want))
        return Mismatch("type", f"has type {got_type}, expected {want_type}")
    return None


def _compare_floats(name: str, want: Array, got: Array, scaled: ScaledTolerance) -> LeafDiff:
    tolerance = scaled.tolerance_for(output_of(name))
    error = distance(want, got)
    if scaled.bitwise:
        bad = error > 0
        if want.dtype.kind != "c":
            bad |= (want == 0) & (np.signbit(widened(want)) != np.signbit(widened(got)))
        return LeafDiff(want, got, np.asarray(bad), error, is_float=True, tolerance=tolerance)

    scale = scaled.scales.get(name) or scale_of(want)
    size = np.abs(widened(want))
    size = np.where(np.isfinite(size), size, 0.0)
    bound: Array | float
    relative = tolerance.rtol or 0.0
    if tolerance.exact:
        # The nearest value that the output's type can hold is as exact as it can be.
        with np.errstate(over="ignore"):
            error = np.where(want.astype(got.dtype) == got, 0.0, error)
        bound = 0.0
    elif tolerance.is_explicit:
        bound = (tolerance.atol or 0.0) + relative * size
    else:
        relative = max(relative_bound(want, got), scaled.least_relative_bound)
        bound = relative * np.maximum(size, scale.like(want))
        # Values such as 1e5 ± 5 would otherwise hide most of their signal inside the bound.
        bound = np.fmin(bound, bound / 10 + 100 * relative * scale.spread_for(want)).reshape(
            want.shape
        )
        if noise := scaled.variance_noise.get(name):
            bound = bound + (np.sqrt(size**2 + noise) - size)
    bad = np.asarray(error > bound)
    if tolerance.quantile < 1 and bad.sum() <= allowed_outliers(bad.size, tolerance):
        bad = np.asarray(np.isinf(error))  # a quantile never excuses a NaN or an infinity
    return LeafDiff(want, got, bad, error, bound, True, scale, tolerance, relative)


def allowed_outliers(elements: int, tolerance: Tolerance) -> int:
    """Return how many elements may exceed the bound under the tolerance's quantile."""
    return elements - max(1, math.ceil(round(tolerance.quantile * elements, 6)))


def _compare_exactly(want: Array, got: Array) -> LeafDiff:
    if kind_of(want) == "string":
        bad = np.asarray(want != got, dtype=bool)
        return LeafDiff(want, got, bad, np.where(bad, np.inf, 0.0))
    error = distance(want, got)
    # float64 holds integers up to 2**53. Python compares the larger ones exactly.
    large = np.isfinite(error) & (np.abs(widened(want)) >= 2.0**53)
    if large.any():
        pairs = zip(want[large].tolist(), got[large].tolist(), strict=True)
        error[large] = [float(abs(int(a) - int(b))) for a, b in pairs]
    # A float on one side only has no tolerance, but is still a quantity and not a label.
    is_float = "float" in (kind_of(want), kind_of(got))
    scale = scale_of(want) if is_float else NO_SCALE
    return LeafDiff(want, got, np.asarray(error > 0), error, 0.0, is_float, scale)
