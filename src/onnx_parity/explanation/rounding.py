"""Evidence that a difference is lost `precision`."""

import contextlib
import functools
from collections.abc import Callable

import numpy as np
import onnx

from onnx_parity.comparison.leaves import Array
from onnx_parity.comparison.tolerance import relative_bound, scale_of, widened
from onnx_parity.explanation import variants
from onnx_parity.explanation.findings import Feeds, Findings, Witness, consult, gap
from onnx_parity.explanation.neighbours import Neighbourhood
from onnx_parity.suites.schema import TargetSpec
from onnx_parity.targets.session import open_session

_ROUND = 6  # jittered runs between two looks at whether more of them still help
_MOST_ROUNDS = 6
_MARGIN = 4  # the largest of a few draws falls short of the tail that thousands of elements reach
_FLOAT32_BOUND = relative_bound(np.zeros(0, np.float32))
_REFERENCE = TargetSpec(engine="reference")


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


def find_noise(findings: Findings, around: Neighbourhood, rounding: Rounding) -> dict[str, Array]:
    """Explain errors no larger than what one rounding step in each weight and input causes.

    The noise is measured beside the input and not on it, where a jump would pass for noise.
    Returns, for each leaf, the error that it excuses.
    """
    budgets = {name: np.zeros(leaf.bad.shape) for name, leaf in findings.unexplained()}
    for name, leaf in findings.unexplained():
        if leaf.is_float and not leaf.tolerance.is_explicit and rounding.passes_through_float32:
            # The bound is a multiple of the type's: scale it to that of float32.
            own = max(relative_bound(leaf.expected, leaf.actual), 1e-30)
            size = np.fmax(np.abs(widened(leaf.expected)), scale_of(leaf.expected).like(leaf.bad))
            if own < _FLOAT32_BOUND:
                budgets[name] = _FLOAT32_BOUND * np.where(np.isfinite(size), size, 0.0)
                findings.explain(name, leaf.error <= budgets[name], "precision")
    for round_ in range(_MOST_ROUNDS):
        if not (before := findings.open_count):
            break
        sides = [(side, consult(rounding.plain, side) or {}) for side in around.pair(round_)]
        for seed in range(round_ * _ROUND, (round_ + 1) * _ROUND):
            side, plain = sides[seed % 2]
            shake = functools.partial(variants.jittered, rng=np.random.default_rng(seed))
            shaken = consult(rounding.jittered(seed), _each_float(side, shake)) or {}
            for name, leaf in findings.unexplained():
                noise = gap(leaf, plain.get(name), shaken.get(name))
                budgets[name] = np.fmax(budgets[name], _MARGIN * noise)
                error = leaf.error if leaf.is_float else leaf.bad
                findings.explain(name, error <= leaf.bound + budgets[name], "precision")
            if not findings.open_count:
                break
        near = any(
            (findings.elements(name, "wrong") & (leaf.error <= 10 * budgets[name])).any()
            for name, leaf in findings.unexplained()
        )
        if findings.open_count == before and not near:
            break
    return budgets


def find_by_float64(
    findings: Findings,
    feeds: Feeds,
    rounding: Rounding,
    oracle: Witness | None,
    budgets: dict[str, Array],
) -> None:
    """Explain what a wider type cures, on the oracle's side or on the graph's."""
    for name, leaf in findings.unexplained():
        if leaf.is_float:  # the right answer is beyond the range of the output's type
            with np.errstate(over="ignore"):
                overflows = np.isinf(leaf.actual) & (
                    leaf.expected.astype(leaf.actual.dtype) == leaf.actual
                )
            findings.explain(name, overflows, "precision")
    wide_feeds = _each_float(feeds, widened)
    if findings.open_count and (wide_oracle := consult(oracle, wide_feeds)):
        for name, leaf in findings.unexplained():
            cured = gap(leaf, leaf.actual, wide_oracle.get(name)) <= leaf.bound + _finite(
                budgets[name]
            )
            findings.explain(name, cured, "precision")
    if not findings.open_count or not (wide := consult(rounding.both_widths[1], wide_feeds)):
        return
    cured_elements = {
        name: gap(leaf, leaf.expected, wide.get(name)) <= leaf.bound + _finite(budgets[name])
        for name, leaf in findings.unexplained()
    }
    if not any(
        (mask & findings.elements(name, "wrong")).any() for name, mask in cured_elements.items()
    ):
        return
    # The control: another engine in float64 could also agree because it lacks a bug.
    narrow = consult(rounding.both_widths[0], feeds) or {}
    for name, leaf in findings.unexplained():
        error = leaf.error if leaf.is_float else leaf.bad
        shows_too = gap(leaf, leaf.expected, narrow.get(name)) >= error / _MARGIN
        findings.explain(name, cured_elements[name] & shows_too, "precision")


def _finite(budget: Array) -> Array:
    return np.where(np.isfinite(budget), budget, 0.0)
