"""Works out the tolerance of a comparison from the suite and the outputs for the real rows."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from onnx_parity.core.comparator.diff import Diff, compare
from onnx_parity.core.comparator.leaves import Leaves, kind_of, output_of
from onnx_parity.core.comparator.tolerance import (
    BITWISE,
    ScaledTolerance,
    Tolerance,
    pooled,
    relative_bound,
    scales_of,
)
from onnx_parity.core.results.check import Link
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.core.suites.schema import Suite


@dataclass(frozen=True)
class Strictness:
    """What differs between comparisons in how their outputs are judged."""

    bitwise: bool = False
    bitwise_if_exact: bool = False  # where the suite asks for `exact` on every output
    same_types: bool = False
    pooled: bool = False  # the outputs need not be tables
    least_relative_bound: float = 0.0
    variance_noise: float = 0.0  # of the source model's deviation
    of_case: Mapping[str, float] = field(default_factory=dict)  # a test case's `atol` and `rtol`


def measure_tolerance(
    suite: Suite,
    link: Link,
    strictness: Strictness,
    real: Batch,
    expected: Leaves,
    methods: Mapping[str, str],
) -> ScaledTolerance:
    """Take the scale of each output from what is `expected` for the `real` rows."""

    @functools.cache
    def tolerance_for(output: str) -> Tolerance:
        users, own = suite.tolerance_for(link.case, link.target, output), strictness.of_case
        is_own = own and not users.is_explicit
        return replace(users, atol=own["atol"], rtol=own["rtol"]) if is_own else users

    if strictness.bitwise or (
        strictness.bitwise_if_exact and all(tolerance_for(output_of(n)).exact for n in expected)
    ):
        return BITWISE
    target = suite.known_targets[link.target]
    floats = [a for a in real.feeds.values() if isinstance(a, np.ndarray) and kind_of(a) == "float"]
    tolerance = ScaledTolerance(
        tolerance_for,
        scales_of(
            expected, [name for name, method in methods.items() if method == "predict_proba"]
        ),
        max(relative_bound(*floats), target.scaled_tolerance, strictness.least_relative_bound),
        {name: strictness.variance_noise for name, own in methods.items() if own == "return_std"},
        # Otherwise an engine could earn the bound of float16 by answering in it.
        same_types=strictness.same_types or target.is_outside,
    )
    return pooled(tolerance, expected, methods) if strictness.pooled else tolerance


def wider_tolerances(diff: Diff, scaled: ScaledTolerance) -> tuple[str, ...]:
    """Name the tolerances that allow some value of `diff` more than the default would."""
    default = replace(scaled, tolerance_for=lambda output: Tolerance())
    found = []
    for name, leaf in diff.leaves.items():
        own = leaf.tolerance
        if own.quantile < 1:
            found.append(f"quantile={own.quantile:g}")
        if own.is_explicit:
            usual = compare({name: leaf.expected}, {name: leaf.actual}, default).leaves[name]
            # A relative bound that is wider shows on large values, which only a probe may have.
            is_wider = not own.exact and (own.rtol or 0) > usual.relative
            if is_wider or np.any(leaf.bound > usual.bound * (1 + 1e-6)):
                bounds = {"atol": own.atol, "rtol": own.rtol}
                found += [f"{key}={value:g}" for key, value in bounds.items() if value]
    return tuple(dict.fromkeys(found))
