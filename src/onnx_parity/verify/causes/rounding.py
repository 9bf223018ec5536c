"""Finds lost `precision` by checking whether rounding noise changes the output as much."""

import functools
from collections.abc import Callable

import numpy as np

from onnx_parity.core.comparator.diff import LeafDiff
from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.comparator.tolerance import FLOAT32_BOUND
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.onnx_runner import REFERENCE_ENGINE, OnnxRunner
from onnx_parity.engines.runner import Function
from onnx_parity.engines.session import Feeds
from onnx_parity.graph.reading import is_large_forest
from onnx_parity.verify.causes import variants
from onnx_parity.verify.causes.findings import Findings, error_size, gap, try_call
from onnx_parity.verify.causes.neighbours import Neighbourhood

_ROUND = 6  # jittered runs per round; after each round, check whether more would help
_MOST_ROUNDS = 6
_FEW = 0.02
MARGIN = 4  # a few samples underestimate the worst noise among thousands of elements


class Rounding:
    """Variants of one file that round differently. Its runner caches them for later batches."""

    def __init__(self, plain: OnnxRunner, primary: TargetSpec) -> None:
        self.plain, self._primary = plain, primary

    def jittered(self, seed: int) -> Function | None:
        """A large forest gets one such file. Less noise is then seen, which excuses less."""
        seed = 0 if any(map(is_large_forest, self.plain.model.graph.node)) else seed
        return self.plain.variant(
            seed, lambda model: variants.with_jitter(model, seed), self._primary
        )

    @functools.cached_property
    def passes_through_float32(self) -> bool:
        return variants.passes_through_float32(self.plain.model)

    @property
    def both_widths(self) -> tuple[Function | None, Function | None]:
        """The graph as it is and in float64, on one engine, so that only the width differs."""
        return (
            self.plain.variant("float32", lambda model: model, REFERENCE_ENGINE),
            self.plain.variant("float64", variants.in_float64, REFERENCE_ENGINE),
        )


def each_float(feeds: Feeds, change: Callable[[Array], Array]) -> Feeds:
    return {
        name: change(value)
        if isinstance(value, np.ndarray) and value.dtype in (np.float32, np.float64)
        else value
        for name, value in feeds.items()
    }


def _float32_floor(leaf: LeafDiff, rounding: Rounding) -> Array:
    """Return the error allowed in a float64 output that has only float32 precision.

    That is float32's own bound if the graph passes through float32, else its last digit.
    """
    if not leaf.expected.dtype == leaf.actual.dtype == np.float64:
        return np.zeros(leaf.bad.shape)
    size = np.fmax(np.abs(leaf.expected), leaf.scale.like(leaf.bad))
    share = FLOAT32_BOUND if rounding.passes_through_float32 else np.finfo(np.float32).eps
    return np.asarray(share * np.where(np.isfinite(size), size, 0.0))


def find_overall_noise(findings: Findings, feeds: Feeds, rounding: Rounding) -> None:
    """Explain errors no larger than the largest that rounding causes anywhere in the same output.

    That takes two variants of the file. The lesser noise counts, since one may have met a jump.
    """
    plain = try_call(rounding.plain, feeds) or {}
    runs = [try_call(rounding.jittered(seed), feeds) or {} for seed in range(2)]
    for name, leaf in findings.unexplained():
        moved = np.min([gap(leaf, plain.get(name), run.get(name)).max() for run in runs])
        if leaf.is_float and np.isfinite(moved):
            findings.noise[name][...] = MARGIN * moved
            findings.explain(name, leaf.error <= leaf.bound + MARGIN * moved, "precision")


def find_noise(findings: Findings, around: Neighbourhood, rounding: Rounding) -> None:
    """Explain errors no larger than what one rounding step in each weight and input causes.

    The noise is measured near the input and not at it, where a jump would look like noise.
    """
    noise = findings.noise
    for name, leaf in findings.unexplained():
        noise[name] = _float32_floor(leaf, rounding)
        findings.explain(name, leaf.error <= noise[name], "precision")
    for round_ in range(_MOST_ROUNDS):
        if not (before := findings.unexplained_count):
            return
        sides = [(side, try_call(rounding.plain, side) or {}) for side in around.pair(round_)]
        for seed in range(round_ * _ROUND, (round_ + 1) * _ROUND):
            side, plain = sides[seed % 2]
            # Use another seed than the weights: equal jitter in an input and its offset cancels.
            jitter = functools.partial(variants.jittered, rng=np.random.default_rng([seed, 1]))
            noisy = try_call(rounding.jittered(seed), each_float(side, jitter)) or {}
            for name, leaf in findings.unexplained():
                moved = gap(leaf, plain.get(name), noisy.get(name))
                # At a tie, jitter swaps neighbours, which explains only the outputs it produces.
                tied = findings.tied[name]
                noise[name] = np.fmax(noise[name], np.where(tied, 0.0, MARGIN * moved))
                given = np.fmin(*(gap(leaf, leaf.actual, run.get(name)) for run in (plain, noisy)))
                swapped = tied & (moved > leaf.bound) & (given <= findings.allowance(name))
                findings.explain(
                    name, swapped | (error_size(leaf) <= leaf.bound + noise[name]), "precision"
                )
            if not findings.unexplained_count:
                return
        # A near tie flips in only some runs, so use every round if few elements remain.
        promising = any(
            findings.elements(name, "wrong").mean() < _FEW
            or (findings.elements(name, "wrong") & (leaf.error <= 10 * noise[name])).any()
            for name, leaf in findings.unexplained()
        )
        if findings.unexplained_count == before and not promising:
            return
