"""Two engines on one lossy file, or two files that round alike, differ by some rounding steps.

A last bit that differs before a rounding is a whole step after it, and each later layer adds more.
"""

import functools
from collections.abc import Iterator

from onnx_parity.core.comparator.diff import Diff, compare
from onnx_parity.core.comparator.leaves import Leaves
from onnx_parity.core.comparator.tolerance import ScaledTolerance
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import NativeFaultError, guarded
from onnx_parity.engines.session import Feeds, proto_of
from onnx_parity.verify.lossy.float_graph import NotSimulatedError
from onnx_parity.verify.lossy.kinds import is_ort_cpu, kinds_of
from onnx_parity.verify.lossy.noise import NoiseLevels
from onnx_parity.verify.lossy.simulation import NUDGES, Simulation, Switches

_STEPS = "The file rounds its inner values, and two right engines can differ this much on it."
_FAR = "These values are far from the real ones, and overflow the file's float16."


class SameRounding:
    def __init__(self, a: OnnxRunner, b: OnnxRunner) -> None:
        self._files = (a,) if a.source == b.source else (a, b)
        self._is_on_ort_cpu = is_ort_cpu(a.spec) and is_ort_cpu(b.spec)

    @functools.cached_property
    def _noise(self) -> NoiseLevels:
        has_halves = bool(self._simulations[0].float_sites)
        return NoiseLevels(has_half_sums=has_halves and not self._is_on_ort_cpu)

    @functools.cached_property
    def _simulations(self) -> list[Simulation]:
        models = [proto_of(file.source, with_data=False) for file in self._files]
        if not all(map(kinds_of, models)):
            return []
        found = [Simulation(*own) for own in zip(self._files, models, strict=True)]
        return found if found[0].sites else []

    def excuse(self, step: str, batch: Batch, diff: Diff, tolerance: ScaledTolerance) -> str | None:
        """Return why the difference is no fault, or None."""
        try:
            with guarded(step):
                return self._excuse(batch, diff, tolerance) if self._simulations else None
        except (NotSimulatedError, NativeFaultError):
            return None

    def _excuse(self, batch: Batch, diff: Diff, tolerance: ScaledTolerance) -> str | None:
        first, *others = self._simulations
        for other in others:
            unrounded = first(batch.feeds, Switches()), other(batch.feeds, Switches())
            if not compare(*unrounded, tolerance).agrees:
                return None
        levels = self._noise.for_batch(batch.name)
        if levels.cover(diff, self._draws(batch.feeds)):
            return _STEPS
        if batch.name == "far-values" and first.float_sites:
            switches = Switches(first.parts), Switches(first.parts, first.float_sites)
            if levels.cover(
                diff, [(first(batch.feeds, switches[0]), first(batch.feeds, switches[1]))]
            ):
                return _FAR
        return None

    def _draws(self, feeds: Feeds) -> Iterator[tuple[Leaves, Leaves]]:
        first = self._simulations[0]
        plain = first(feeds, Switches(first.parts))
        if first.float_sites:  # an engine may compute them in float32
            yield plain, first(feeds, Switches(first.parts.difference(first.float_sites)))
        for nudge in NUDGES:
            yield plain, first(feeds, Switches(first.parts, nudge=nudge))
