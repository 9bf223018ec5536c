"""`Fault`, which no budget excuses, and those faults that B's own outputs show."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from onnx_parity.core.comparator.diff import Diff
from onnx_parity.core.comparator.leaves import Leaves, kind_of, output_of
from onnx_parity.core.comparator.measures import rows_of
from onnx_parity.core.comparator.tolerance import widened
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.verify.lossy.noise import NoiseLevels
from onnx_parity.verify.lossy.simulation import NUDGES, Simulation, Switches


@dataclass(frozen=True)
class Fault:
    text: str
    advice: str
    node: str | None = None
    is_overflow: bool = False
    is_of_a_layer: bool = False  # one that a ranking of the layers can name


@dataclass(frozen=True)
class Doubt:
    """Why a fault could hide behind the rounding."""

    reason: str
    advice: str = "To accept B on its outputs alone, give `--atol` in place of `--min-agreement`."


def new_non_finite(expected: Leaves, actual: Leaves) -> str | None:
    """Return an output that has NaN or infinity where a finite number is expected."""
    for name, want in expected.items():
        got = actual.get(name)
        if got is None or got.shape != want.shape or not kind_of(want) == kind_of(got) == "float":
            continue
        if (np.isfinite(widened(want)) & ~np.isfinite(widened(got))).any():
            return output_of(name)
    return None


def fault_in_outputs(batch: Batch, expected: Leaves, actual: Leaves, diff: Diff) -> Fault | None:
    if diff.mismatches:
        name, mismatch = next(iter(diff.mismatches.items()))
        text = f"The output {name} {mismatch.text}."
        if mismatch.kind != "shape":
            return Fault(text, "Do not use B in place of A.")
        advice = "Where a size is computed from values, leave the layers before it unrounded."
        return Fault(text, advice, is_of_a_layer=True)
    if output := new_non_finite(expected, actual):
        text = f"B gives NaN or infinity in {output}, where A gives a number."
        return Fault(text, "Do not use B in place of A.", is_of_a_layer=True)
    for name, leaf in diff.differing.items() if batch.name == "data" else ():
        if leaf.is_float and (is_open := np.isinf(leaf.error)).any():
            row = int(rows_of(is_open, batch.rows).argmax())
            return Fault(
                f"In row {row} of its batch, A gives NaN or infinity in {name}, and B does not.",
                "An integer type has no NaN, so B invents an answer for it. Keep such rows from B, "
                "and leave them out of `--data`.",
            )
    return None


class EngineLoss:
    """B on its target must lose about as much as its simulation does."""

    def __init__(self, b: Simulation) -> None:
        self._b, self._noise = b, NoiseLevels(has_half_sums=b.has_half_sums)

    def fault(self, batch: Batch, expected: Leaves, diff: Diff) -> Fault | None:
        b, levels, diff = self._b, self._noise.for_batch(batch.name), _where_finite(diff)
        plain = b(batch.feeds, Switches(b.parts))
        if batch.name != "data" and new_non_finite(expected, plain):
            return None  # which integer a NaN becomes is left to the engine
        nudged = (b(batch.feeds, Switches(b.parts, nudge=nudge)) for nudge in NUDGES)
        if levels.cover(diff, ((expected, own) for own in itertools.chain([plain], nudged))):
            return None
        return Fault(
            f"On {b.file.target}, the output {output_of(levels.exceeded(diff)[0])} loses far more "
            "than the rounding in B's graph explains.",
            "Try `--target ort-cpu-unoptimized`: the optimizer quantizes a float Conv or Gemm "
            "between quantized nodes, so leave out the next node too. On x86 without VNNI, "
            "products of uint8 and int8 saturate: quantize with `reduce_range=True`.",
        )


def _where_finite(diff: Diff) -> Diff:
    """An integer type has no NaN, so on a probe B may give a number where A gives NaN."""
    leaves = {}
    for name, leaf in diff.leaves.items():
        is_open = np.isinf(leaf.error) & leaf.is_float
        error = np.where(is_open, 0, leaf.error)
        leaves[name] = replace(leaf, bad=leaf.bad & ~is_open, error=error)
    return replace(diff, leaves=leaves)
