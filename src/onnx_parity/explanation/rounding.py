"""Evidence that a difference is lost `precision`."""

import contextlib
import functools
from collections.abc import Callable

import numpy as np
import onnx

from onnx_parity.comparison.diff import LeafDiff
from onnx_parity.comparison.leaves import Array, kind_of
from onnx_parity.comparison.tolerance import relative_bound, widened
from onnx_parity.explanation import variants
from onnx_parity.explanation.findings import Feeds, Findings, Witness, consult, gap
from onnx_parity.explanation.neighbours import Neighbourhood
from onnx_parity.suites.schema import TargetSpec
from onnx_parity.targets.session import open_session

_ROUND = 6  # jittered runs between two looks at whether more of them still help
_MOST_ROUNDS = 6
_FEW = 0.02
_MARGIN = 4  # the largest of a few draws falls short of the tail that thousands of elements reach
_FLOAT32_BOUND = relative_bound(np.zeros(0, np.float32))
_REFERENCE = TargetSpec(engine="onnx_parity.targets.reference:load_with_zipmap")


class Rounding:
    """The variants of one model, each loaded on first use and then kept for its other inputs."""

    def __init__(self, model: onnx.ModelProto, baseline: TargetSpec, plain: Witness) -> None:
        self._model = model
        self.plain = plain
        self.jittered = functools.cache(
            lambda seed: self._load(baseline, lambda: variants.with_jitter(model, seed))
        )

    @functools.cached_property
    def passes_through_float32(self) -> bool:
        return variants.passes_through_float32(self._model)

    @functools.cached_property
    def both_widths(self) -> tuple[Witness | None, Witness | None]:
        """The graph as it is and in float64, on one engine, so that only the width differs."""
        return (
            self._load(_REFERENCE, lambda: self._model),
            self._load(_REFERENCE, lambda: variants.in_float64(self._model)),
        )

    @staticmethod
    def _load(target: TargetSpec, make: Callable[[], onnx.ModelProto]) -> Witness | None:
        with contextlib.suppress(Exception):
            return open_session(target, make().SerializeToString())
        return None


def _each_float(feeds: Feeds, change: Callable[[Array], Array]) -> Feeds:
    return {
        name: change(value)
        if isinstance(value, np.ndarray) and value.dtype in (np.float32, np.float64)
        else value
        for name, value in feeds.items()
    }


def _float32_floor(leaf: LeafDiff, rounding: Rounding) -> Array:
    """Return what a float64 output may lose by being only as precise as float32.

    That is float32's own bound if the graph passes through float32, else its last digit.
    """
    if not leaf.expected.dtype == leaf.actual.dtype == np.float64:
        return np.zeros(leaf.bad.shape)
    size = np.fmax(np.abs(leaf.expected), leaf.scale.like(leaf.bad))
    share = _FLOAT32_BOUND if rounding.passes_through_float32 else np.finfo(np.float32).eps
    return np.asarray(share * np.where(np.isfinite(size), size, 0.0))


def find_noise(findings: Findings, around: Neighbourhood, rounding: Rounding) -> None:
    """Explain errors no larger than what one rounding step in each weight and input causes.

    The noise is measured beside the input and not on it, where a jump would pass for noise.
    """
    noise = findings.noise
    for name, leaf in findings.unexplained():
        noise[name] = _float32_floor(leaf, rounding)
        findings.explain(name, leaf.error <= noise[name], "precision")
    for round_ in range(_MOST_ROUNDS):
        if not (before := findings.open_count):
            return
        sides = [(side, consult(rounding.plain, side) or {}) for side in around.pair(round_)]
        for seed in range(round_ * _ROUND, (round_ + 1) * _ROUND):
            side, plain = sides[seed % 2]
            # Not the stream of the weights: an input that moves with its offset does not move.
            shake = functools.partial(variants.jittered, rng=np.random.default_rng([seed, 1]))
            shaken = consult(rounding.jittered(seed), _each_float(side, shake)) or {}
            for name, leaf in findings.unexplained():
                moved = gap(leaf, plain.get(name), shaken.get(name))
                noise[name] = np.fmax(noise[name], _MARGIN * moved)
                findings.explain(name, _size(leaf) <= leaf.bound + noise[name], "precision")
            if not findings.open_count:
                return
        # Rounding flips a near tie in some runs only, so a few stubborn elements get every try.
        hopeful = any(
            findings.elements(name, "wrong").mean() < _FEW
            or (findings.elements(name, "wrong") & (leaf.error <= 10 * noise[name])).any()
            for name, leaf in findings.unexplained()
        )
        if findings.open_count == before and not hopeful:
            return


def _size(leaf: LeafDiff) -> Array:
    """Return the error in the measure of `gap`."""
    return leaf.error if leaf.is_float else leaf.bad


def find_by_float64(
    findings: Findings, feeds: Feeds, rounding: Rounding, oracle: Witness | None
) -> None:
    """Explain what a wider type cures, on the oracle's side or on the graph's."""
    for name, leaf in findings.unexplained():
        if kind_of(leaf.actual) == "float":  # the right answer is beyond the output type's range
            with np.errstate(over="ignore"):
                rounded = leaf.expected.astype(leaf.actual.dtype)
            findings.explain(name, np.isinf(rounded) & (rounded == leaf.actual), "precision")
    wide_feeds = _each_float(feeds, widened)
    wide_oracle = (consult(oracle, wide_feeds) if findings.open_count else None) or {}
    findings.explain_where_equal(wide_oracle, "precision")
    if not findings.open_count or not (wide := consult(rounding.both_widths[1], wide_feeds)):
        return
    narrow = functools.cache(lambda: consult(rounding.both_widths[0], feeds) or {})
    for name, leaf in findings.unexplained():
        truth = wide_oracle.get(name, leaf.expected)
        off = gap(leaf, truth, wide.get(name))
        # An oracle must be matched. A baseline is itself in float32, and may be as far off.
        cured = off <= findings.allowance(name)
        if oracle is None:
            cured |= off >= _size(leaf) / _MARGIN
        if (cured & findings.elements(name, "wrong")).any():
            # The control: another engine could also agree in float64 because it lacks a bug.
            by_width = gap(leaf, wide.get(name), narrow().get(name))
            by_width = np.fmax(by_width, gap(leaf, truth, leaf.expected))
            findings.explain(name, cured & (by_width >= _size(leaf) / _MARGIN), "precision")
