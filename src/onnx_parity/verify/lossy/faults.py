"""Looks for what rounding does not explain in one batch: the faults that no budget excuses."""

import bisect
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from onnx_parity.core.comparator.diff import Diff, compare
from onnx_parity.core.comparator.leaves import Leaves, kind_of, output_of
from onnx_parity.core.comparator.measures import max_scaled_error
from onnx_parity.core.comparator.tolerance import ScaledTolerance, relative_bound, widened
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.runner import Function
from onnx_parity.engines.session import Feeds, Session
from onnx_parity.verify.causes.findings import try_call
from onnx_parity.verify.causes.rounding import Rounding
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.diagnosis.tracing import name_of
from onnx_parity.verify.lossy.float_graph import NotSimulatedError, Site
from onnx_parity.verify.lossy.inner_values import InnerValues
from onnx_parity.verify.lossy.kinds import kinds_of
from onnx_parity.verify.lossy.layers import Layers
from onnx_parity.verify.lossy.noise import NoiseLevels
from onnx_parity.verify.lossy.originals import restore
from onnx_parity.verify.lossy.simulation import NUDGES, PLAIN, Simulation, Switches
from onnx_parity.verify.lossy.weights import Weight


@dataclass(frozen=True)
class Doubt:
    """Why a fault could hide behind the rounding."""

    reason: str
    advice: str = "To accept B on its outputs alone, give `--atol` in place of `--min-agreement`."


_UNSTABLE = Doubt(
    "even the last bits of float32 change the outputs of A on these rows",
    "Give `--data` like what the model serves, or compare a part of it with a stable output.",
)
_UNSTABLE_FROM, _AMPLIFIED = 1e-3, 100  # as a share of the output's scale, and times that noise
_DRAWS = 3
_HALF_BOUND = relative_bound(np.zeros(0, np.float16))


@dataclass(frozen=True)
class Fault:
    text: str
    node: str | None = None
    advice: str | None = None
    is_overflow: bool = False
    in_engine: bool = False


@dataclass(eq=False)
class _Unrounded(OnnxRunner):
    """A file, run with none of its roundings."""

    run_it: Function = dict

    @functools.cached_property
    def session(self) -> Session:
        return Session(self.run_it)


def _unrounded(label: str, simulation: Simulation) -> OnnxRunner:
    file = simulation.file
    return _Unrounded(label, file.source, PLAIN, run_it=lambda feeds: simulation(feeds, Switches()))


class Faults:
    def __init__(
        self,
        comparison: Comparison,
        a: OnnxRunner,
        models: Sequence[onnx.ModelProto],
        sample: Feeds,
    ) -> None:
        """`sample` has a few of the real rows."""
        suite = comparison.suite
        self.b = b = Simulation(comparison.candidate, models[1])
        exact = Simulation(a, models[0]) if kinds_of(models[0]) else None
        self.originals = restore(b, a, models[0], exact.weights if exact else ())
        self.layers = Layers(b, models[0], self.originals.names)
        self._inner = InnerValues(a, models[0], exact, b)
        self._inner.restore_activations(sample)
        reference = a if a.spec == suite.primary else a.on("A", suite.primary)
        self._proof = Comparison(
            suite,
            replace(comparison.link, target=_primary_name(comparison), reserializer="unrounded"),
            _unrounded("A", exact) if exact else reference,
            _unrounded("B", b),
            replace(comparison.strictness, bitwise_if_exact=False, least_relative_bound=0.0),
            methods=comparison.methods,
            classes=comparison.classes,
            is_large=comparison.is_large,
        )
        is_on_device = b.file.spec.provider is not None
        self._noise = NoiseLevels(has_half_sums=is_on_device and bool(b.float_sites))
        self._is_located = False
        self.doubt: Doubt | None = None

    def in_graph(self, batch: Batch, sample: Feeds) -> Fault | None:
        """Compare A with B as it is without its rounding."""
        if self.doubt == _UNSTABLE:
            return None
        check = self._proof.judge(batch)
        if check.status in ("error", "missing"):
            raise NotSimulatedError(check.finding.rstrip("."))
        changed = self.originals.changed
        if check.cause != "wrong":
            return self._changed_weight(next(iter(changed))) if changed else None
        if (changed or self.originals.absent) and self._is_rounding_of_other_weights(batch):
            return None
        if self._is_unstable(batch):
            self.doubt = _UNSTABLE if batch.name == "data" else self.doubt
            return None
        node = None
        if not self._is_located:  # that takes two more sessions, so it is done once
            self._is_located = True
            node = self._inner.first_departure(sample) or self._inner.first_departure(batch.feeds)
        name = name_of(node) if node else None
        where = f', from the node "{name}" ({node.op_type}) on' if node else ""
        return Fault(
            f"Even without its rounding, B computes something else than A{where}. "
            f"Unrounded, {check.finding[:1].lower()}{check.finding[1:]}",
            name,
            "Make B again from this A. If the fault stays, report it to the tool that wrote B.",
        )

    def _is_unstable(self, batch: Batch) -> bool:
        """Tell whether the last bits of A's weights move its outputs nearly as far as B is off."""
        expected, actual = self._proof.outputs(batch)
        a = self._proof.reference
        if isinstance(a, _Unrounded) or not isinstance(a, OnnxRunner):
            return False
        moved = try_call(Rounding(a, self._proof.suite.primary).jittered(0), batch.feeds)
        if moved is None or isinstance(expected, Failure) or isinstance(actual, Failure):
            return False
        noise, error = (
            math.inf if diff.mismatches else max_scaled_error(diff) or 0.0
            for diff in (compare(expected, own, self._proof.tolerance) for own in (moved, actual))
        )
        return noise > _UNSTABLE_FROM and noise * _AMPLIFIED >= error

    def _changed_weight(self, weight: Weight) -> Fault:
        name, operator = self.layers.named(self.layers.of(weight).nodes[0])
        return Fault(
            f'The weights {weight.name} of the node "{name}" ({operator}) are not a rounding of '
            f"those in A: {self.originals.changed[weight]}.",
            name,
            "Make B again from this A. If B was trained further, compare it with that float file.",
        )

    def _is_rounding_of_other_weights(self, batch: Batch) -> bool:
        """B may have weights that were scaled or folded first. Then only their noise is known."""
        expected, _ = self._proof.outputs(batch)
        if not isinstance(expected, dict):
            return False
        unknown = [*self.originals.changed, *self.originals.absent]
        plain = self.b(batch.feeds, Switches(unknown))

        def draws() -> Iterator[tuple[Leaves, Leaves]]:
            for seed in range(_DRAWS):
                rng, moved = np.random.default_rng(seed), {}
                for weight in unknown:
                    stored = weight.read()
                    noise = rng.random(stored.values.shape, np.float32) - 0.5
                    moved[weight] = weight.fed(stored.values + noise * stored.step)
                yield plain, self.b(batch.feeds, Switches(weights=moved))

        if not NoiseLevels().cover(compare(expected, plain, self._proof.tolerance), draws()):
            return False
        # What float16 hides is within the tolerance that any float16 output gets.
        if coarse := [weight.name for weight in unknown if not weight.is_float]:
            self.doubt = Doubt(
                f"A has no original of the weights {coarse[0]}",
                "As A, give the float file that went into the quantizer, after any step before it.",
            )
        return True

    def in_half_types(
        self, batch: Batch, expected: Leaves, tolerance: ScaledTolerance
    ) -> Fault | None:
        """Compute each half value in its own type, as a GPU does and the CPU often does not."""
        b, feeds = self.b, batch.feeds
        if not (sites := b.float_sites):
            return None
        lenient = ScaledTolerance(scales=tolerance.scales, least_relative_bound=_HALF_BOUND)
        unbounded = b(feeds, Switches(b.parts))

        def overflows(count: int) -> bool:
            return not compare(
                unbounded, b(feeds, Switches(b.parts, set(sites[:count]))), lenient
            ).agrees

        if overflows(len(sites)):
            return self._overflow(sites[_first(overflows, len(sites))], feeds)
        if not (name := new_non_finite(expected, unbounded)):
            return None
        layers = self.layers.all

        def breaks(count: int) -> bool:
            on = {part for layer in layers[:count] for part in layer.parts}
            return bool(new_non_finite(expected, b(feeds, Switches(on))))

        node, operator = self.layers.named(layers[_first(breaks, len(layers))].nodes[0])
        return Fault(
            f"Computed in its own types, as on a GPU, B gives NaN or infinity in {name}, once the "
            f'node "{node}" ({operator}) is rounded.',
            node,
            "Keep that node in float32, with the converter's `node_block_list`.",
        )

    def _overflow(self, site: Site, feeds: Feeds) -> Fault:
        b = self.b
        node, operator = self.layers.named(self.layers.of(site).nodes[0])
        reach, too_large = "is", [site]
        if not site.is_nested:
            peaks = self._inner.largest_values(feeds, [s for s in b.float_sites if not s.is_nested])
            reach = f"reaches {peaks[site]:.3g}, which is"
            too_large = [own for own, peak in peaks.items() if peak > own.largest]
        # A value must stay in float32 from the node that makes it to those that read it.
        nodes = sorted({n for own in too_large for n in self.layers.beside(own)})
        kept = {part for part in b.parts if part.node not in nodes}
        fixed = b(feeds, Switches(kept, set(b.float_sites)))
        lenient = ScaledTolerance(least_relative_bound=_HALF_BOUND)
        names = self.layers.for_quantizer(nodes)
        helps = names and compare(b(feeds, Switches(kept)), fixed, lenient).agrees
        return Fault(
            f'A value of the node "{node}" ({operator}) {reach} beyond the {site.largest:,.5g} '
            "that its type holds. Where it overflows, as on a GPU, the output changes.",
            node,
            f"Convert with `node_block_list={names}`, which leaves no overflow on these rows."
            if helps
            else "Keep that node and its readers in float32, with `node_block_list`.",
            is_overflow=True,
        )

    def in_engine(self, batch: Batch, expected: Leaves, diff: Diff) -> Fault | None:
        """B on its target must lose about as much as its simulation does."""
        b = self.b
        levels = self._noise.for_batch(batch.name)
        draws = (
            (expected, b(batch.feeds, Switches(b.parts, nudge=nudge))) for nudge in (0, *NUDGES)
        )
        if levels.cover(diff, draws):
            return None
        return Fault(
            f"On {b.file.target}, the output {output_of(levels.exceeded(diff)[0])} loses far more "
            "than the rounding in B's graph explains.",
            advice="Try B on another `--target`. On x86 without VNNI, products of uint8 and int8 "
            "saturate: quantize with `reduce_range=True`.",
            in_engine=True,
        )


def _primary_name(comparison: Comparison) -> str:
    """A tolerance for the target of B applies, but not that target's wider default bound."""
    target = comparison.link.target
    return "ort-cpu" if comparison.suite.known_targets[target].scaled_tolerance else target


def _first(holds: Callable[[int], bool], count: int) -> int:
    """Return the index of the item from which on it `holds` of the first so many items."""
    return min(bisect.bisect_left(range(1, count + 1), True, key=holds), count - 1)


def new_non_finite(expected: Leaves, actual: Leaves) -> str | None:
    """Return an output that has NaN or infinity where a finite number is expected."""
    for name, want in expected.items():
        got = actual.get(name)
        if got is None or got.shape != want.shape or not kind_of(want) == kind_of(got) == "float":
            continue
        if (np.isfinite(widened(want)) & ~np.isfinite(widened(got))).any():
            return output_of(name)
    return None
