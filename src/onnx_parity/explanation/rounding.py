"""Evidence of lost `precision` from noise: rounding otherwise moves the output as much."""

import contextlib
import functools
from collections.abc import Callable

import numpy as np
import onnx

from onnx_parity.comparison.diff import LeafDiff
from onnx_parity.comparison.leaves import Array
from onnx_parity.comparison.tolerance import FLOAT32_BOUND
from onnx_parity.explanation import variants
from onnx_parity.explanation.findings import Findings, Witness, consult, error_size, gap
from onnx_parity.explanation.neighbours import Neighbourhood
from onnx_parity.suites.tools import TargetSpec
from onnx_parity.targets.session import Feeds, open_session

_ROUND = 6  # jittered runs between two looks at whether more of them still help
_MOST_ROUNDS = 6
_FEW = 0.02
MARGIN = 4  # the largest of a few draws falls short of the tail that thousands of elements reach
_REFERENCE = TargetSpec(engine="onnx_parity.targets.reference:load_with_zipmap")


class Rounding:
    """The variants of one model, each loaded on first use and then kept for its other inputs."""

    def __init__(
        self,
        model: onnx.ModelProto,
        baseline: TargetSpec,
        plain: Witness,
        constants: Feeds | None = None,
    ) -> None:
        """`constants` are further inputs, which every variant gets as they are."""
        self._constants = constants or {}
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

    def _load(self, target: TargetSpec, make: Callable[[], onnx.ModelProto]) -> Witness | None:
        with contextlib.suppress(Exception):
            session = open_session(target, make().SerializeToString())
            return lambda feeds: session({**feeds, **self._constants})
        return None


def each_float(feeds: Feeds, change: Callable[[Array], Array]) -> Feeds:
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
    share = FLOAT32_BOUND if rounding.passes_through_float32 else np.finfo(np.float32).eps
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
            shaken = consult(rounding.jittered(seed), each_float(side, shake)) or {}
            for name, leaf in findings.unexplained():
                moved = gap(leaf, plain.get(name), shaken.get(name))
                # At a tie the jitter swaps neighbours: that excuses only the answers that it gives.
                tied = findings.tied[name]
                noise[name] = np.fmax(noise[name], np.where(tied, 0.0, MARGIN * moved))
                given = np.fmin(*(gap(leaf, leaf.actual, run.get(name)) for run in (plain, shaken)))
                swapped = tied & (moved > leaf.bound) & (given <= findings.allowance(name))
                findings.explain(
                    name, swapped | (error_size(leaf) <= leaf.bound + noise[name]), "precision"
                )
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
