"""Compares A with B as it is without its rounding, where no fault has anything to hide behind."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import Leaves
from onnx_parity.core.comparator.measures import max_scaled_error
from onnx_parity.core.results.check import PRIMARY
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.runner import Function
from onnx_parity.engines.session import Feeds, Session
from onnx_parity.verify.causes.findings import try_call
from onnx_parity.verify.causes.rounding import Rounding
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.diagnosis.tracing import name_of
from onnx_parity.verify.lossy.faults import Doubt, Fault
from onnx_parity.verify.lossy.float_graph import NotSimulatedError
from onnx_parity.verify.lossy.inner_values import InnerValues
from onnx_parity.verify.lossy.kinds import kinds_of
from onnx_parity.verify.lossy.layers import Layers
from onnx_parity.verify.lossy.noise import NoiseLevels
from onnx_parity.verify.lossy.originals import restore
from onnx_parity.verify.lossy.simulation import PLAIN, Simulation, Switches
from onnx_parity.verify.lossy.weights import HALF_BOUND, Weight

_UNSTABLE = Doubt(
    "even the last bits of float32 change the outputs of A",
    "Give `--data` like what the model serves, or compare a part of it with a stable output.",
)
_UNSTABLE_FROM, _AMPLIFIED = 1e-3, 100  # as a share of the output's scale, and times that noise
_DRAWS = 3
_TUNED_NOISE = 1.05  # the error of tuned weights, over that of the nearest ones
_FLOAT_FILE = "As A, give the float32 file that went into the quantizer, after any step before it."
_AGAIN = "Make B again from this A. If the fault stays, report it to the tool that wrote B."


@dataclass(eq=False)
class _WithoutRounding(OnnxRunner):
    run_it: Function = dict

    @classmethod
    def of(cls, label: str, file: Simulation) -> "_WithoutRounding":
        return cls(label, file.file.source, PLAIN, run_it=lambda feeds: file(feeds, Switches()))

    @functools.cached_property
    def session(self) -> Session:
        return Session(self.run_it)


class Unrounded:
    def __init__(
        self, whole: Comparison, a: OnnxRunner, models: Sequence[onnx.ModelProto], sample: Feeds
    ) -> None:
        """`whole` compares the two files as they are. `sample` has a few of the real rows."""
        self.b = b = Simulation(whole.candidate, models[1])
        self._a = exact = Simulation(a, models[0]) if kinds_of(models[0]) else None
        self._originals = restore(b, a, models[0], exact)
        self.layers = Layers(b, models[0], self._originals.names)
        self.inner = InnerValues(a, models[0], exact, b)
        self.inner.restore_activations(sample)
        suite, link = whole.suite, replace(whole.link, reserializer="unrounded")
        self._plain = a if a.spec == suite.primary else a.on("A", suite.primary)
        # What A has lost of its own weights cannot be put back.
        bound = HALF_BOUND if exact and any(own.is_float for own in exact.weights) else 0.0
        self._comparison = Comparison(
            suite,
            replace(link, target=PRIMARY) if b.file.spec.scaled_tolerance else link,
            _WithoutRounding.of("A", exact) if exact else self._plain,
            _WithoutRounding.of("B", b),
            replace(whole.strictness, bitwise_if_exact=False, least_relative_bound=bound),
            methods=whole.methods,
            classes=whole.classes,
            is_large=whole.is_large,
        )
        self._is_located = self._is_tuning_checked = False
        self.doubt: Doubt | None = None

    def fault(self, batch: Batch, sample: Callable[[], Feeds]) -> Fault | None:
        """`sample` gives a few rows of the batch. That runs both files, so only a fault asks."""
        if self.doubt == _UNSTABLE:
            return None
        expected, actual = self._comparison.outputs(batch)
        if isinstance(expected, Failure) or isinstance(actual, Failure):
            assert isinstance(actual, Failure)
            raise NotSimulatedError(actual.reason.rstrip("."))
        check, found = self._comparison.judge(batch), self._originals
        if check.cause != "wrong":
            if found.tuned and not self._is_tuning_checked:
                self._check_tuning(batch, expected)
            return self._changed_weight(next(iter(found.changed))) if found.changed else None
        if (found.changed or found.absent) and self._rounds_other_weights(batch, expected):
            return None
        if self._comparison.is_large and self._is_unstable(batch, expected, actual):
            self.doubt = _UNSTABLE
            return None
        node = None
        if not self._is_located:  # that takes two more sessions, so it is done once
            self._is_located = True
            node = self.inner.first_departure(sample()) or self.inner.first_departure(batch.feeds)
        where = f', from the node "{name_of(node)}" ({node.op_type}) on' if node else ""
        return Fault(
            f"Even without its rounding, B computes something else than A{where}. "
            f"Unrounded, {check.finding[:1].lower()}{check.finding[1:]}",
            _FLOAT_FILE if self._a else _AGAIN,
            name_of(node) if node else None,
        )

    def _changed_weight(self, weight: Weight) -> Fault:
        name, operator = self.layers.named(self.layers.of(weight).nodes[0])
        return Fault(
            f'The weights {weight.name} of the node "{name}" ({operator}) are not a rounding of '
            f"those in A: {self._originals.changed[weight]}.",
            _FLOAT_FILE if self._a else f"{_AGAIN} If B was trained further, give that model as A.",
            name,
        )

    def _check_tuning(self, batch: Batch, expected: Leaves) -> None:
        """A quantizer picks other values than the nearest ones only in order to lose less."""
        self._is_tuning_checked, tuned = True, self._originals.tuned
        # The int32 biases of two files have steps of their own, which are too fine to matter.
        for weight in (own for own in tuned if own.bits < 32 or not self._a):
            own, nearest = NoiseLevels(), NoiseLevels()
            own.observe(expected, self.b(batch.feeds, Switches([weight])))
            rounded = {weight: weight.nearest()}
            nearest.observe(expected, self.b(batch.feeds, Switches(weights=rounded)))
            if own.typical > _TUNED_NOISE * nearest.typical:
                self.doubt = Doubt(
                    f"its weights {weight.name} are not the nearest to those of A, and lose more",
                    f"{_FLOAT_FILE} If the quantizer tuned them, give its rows as `--data`.",
                )
                return

    def _rounds_other_weights(self, batch: Batch, expected: Leaves) -> bool:
        """B may have weights that were scaled or folded first. Then only their noise is known."""
        unknown = [*self._originals.changed, *self._originals.absent]
        plain = self.b(batch.feeds, Switches(unknown))

        def draws() -> Iterator[tuple[Leaves, Leaves]]:
            for seed in range(_DRAWS):
                rng, moved = np.random.default_rng(seed), {}
                for weight in unknown:
                    stored = weight.read()
                    noise = rng.random(stored.values.shape, np.float32) - 0.5
                    moved[weight] = weight.fed(stored.values + noise * stored.step)
                yield plain, self.b(batch.feeds, Switches(weights=moved))

        if not NoiseLevels().cover(compare(expected, plain, self._comparison.tolerance), draws()):
            return False
        # What float16 hides is within the tolerance that any float16 output gets.
        if coarse := [weight.name for weight in unknown if not weight.is_half]:
            self.doubt = Doubt(f"A has no original of the weights {coarse[0]}", _FLOAT_FILE)
        return True

    def _is_unstable(self, batch: Batch, expected: Leaves, actual: Leaves) -> bool:
        """Tell whether the last bits of A's weights move its outputs nearly as far as B is off."""
        jittered = Rounding(self._plain, self._comparison.suite.primary).jittered(0)
        if self._a or (moved := try_call(jittered, batch.feeds)) is None:
            return False
        diffs = (compare(expected, own, self._comparison.tolerance) for own in (moved, actual))
        noise, error = (math.inf if d.mismatches else max_scaled_error(d) or 0.0 for d in diffs)
        return noise > _UNSTABLE_FROM and noise * _AMPLIFIED >= error
