"""Measures what each layer costs at the output when it alone is rounded."""

import heapq
import itertools
import math
import statistics
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of, output_of
from onnx_parity.core.comparator.tolerance import widened
from onnx_parity.engines.processes.child import restart_clock
from onnx_parity.engines.runner import timed
from onnx_parity.engines.session import Feeds
from onnx_parity.verify.lossy.float_graph import Site
from onnx_parity.verify.lossy.layers import Layer, Layers
from onnx_parity.verify.lossy.noise import errors_of
from onnx_parity.verify.lossy.reasons import Reason, of_values, of_weight
from onnx_parity.verify.lossy.simulation import Part, Simulation, Switches
from onnx_parity.verify.lossy.weights import Weight

_TIMES_USUAL, _GAP = 50, 5  # a ruined layer's cost over the median one's, and over the next
_NOTICEABLE, _HEAVY, _EXTREME = 0.01, 0.1, 0.25  # costs, as shares of the output's variance
_TIMES_USUAL_IF_UNFIT = 20  # for a layer whose calibrated range does not fit its values
_TIMES_USUAL_AT_MOST = 10_000  # which the output's sensitivity alone may make
_MOST_LEFT_OUT, _ENOUGH = 4, 0.5  # layers, and the share of the loss that they must take away
# Between two quantized values, onnxruntime's optimizer quantizes their float weights after all.
_REQUANTIZED = ("Conv", "ConvTranspose", "Gemm")
_USUAL_LAYER = 10  # times 4 ** -bits is what a sound layer costs, where there is no other
_SECONDS, _SLOW_RUN = 60, 3  # for the ranking, and for one run of the model
_SORTING = ("NonMaxSuppression", "TopK")  # after which the least change can reorder an output
_PICKING = ("ArgMax", "ArgMin", "TopK")


class Ranking:
    def __init__(
        self, b: Simulation, layers: Layers, feeds: Feeds, variances: Mapping[str, float]
    ) -> None:
        """`variances` are those of A's float outputs on all rows."""
        self._b, self._layers, self._feeds, self._session = b, layers, feeds, None
        self._exact = b(feeds, Switches())
        # A few labels say little, so for a model that gives nothing else its scores count.
        scores = [n.input[0] for n in b.model.graph.node if n.op_type in _PICKING]
        if scores and "float" not in map(kind_of, self._exact.values()):
            self._session = b.exposing(scores)
            self._exact = b(feeds, Switches(), self._session)
        self._variances = {
            output_of(name): float(widened(leaf).var())
            for name, leaf in self._exact.items()
            if kind_of(leaf) == "float" and leaf.size
        } | dict(variances)
        self.total, self._seconds = timed(lambda: self.cost(b.parts))
        self.is_slow = self._seconds > _SLOW_RUN
        self.costs: dict[Layer, float] = {}  # of those that were tried alone, the costliest first
        self._shares: dict[Layer, float] = {}  # of the others: a share of their group's cost

    def cost(self, parts: Collection[Part]) -> float:
        """Return the most that an output loses when only `parts` are rounded."""
        restart_clock()
        return self._lost(self._b(self._feeds, Switches(set(parts)), self._session))

    def _lost(self, leaves: Leaves) -> float:
        lost = [0.0]
        for name, exact in self._exact.items():
            if name not in leaves or leaves[name].shape != exact.shape:
                return math.inf
            is_float = kind_of(exact) == "float"
            if exact.size and (is_float or not self._variances):
                with np.errstate(over="ignore"):
                    error = float(np.square(errors_of(exact, leaves[name])).mean())
                variance = self._variances.get(output_of(name)) if is_float else 1.0
                lost.append(error / variance if variance else 0.0)
        return max(lost)

    def measure(self, runs: int) -> None:
        """With too many layers to try each in so many `runs`, keep halving the costliest group."""
        layers, numbers = self._layers.all, itertools.count()
        to_reach_one = 2 * len(layers).bit_length() + 4
        runs = min(runs, max(to_reach_one, int(_SECONDS / max(self._seconds, 1e-6))))
        waiting: list[tuple[float, int, Sequence[Layer]]] = []

        def measure(group: Sequence[Layer]) -> None:
            cost = self.cost([part for layer in group for part in layer.parts])
            if len(group) == 1:
                self.costs[group[0]] = cost
            else:  # among equals, go on with the newest, and so reach a single layer
                heapq.heappush(waiting, (-cost, -next(numbers), group))

        for first in [[layer] for layer in layers] if len(layers) <= runs else [layers]:
            measure(first)
        for _ in range(runs // 2):
            if waiting:
                group = heapq.heappop(waiting)[2]
                measure(group[len(group) // 2 :])
                measure(group[: len(group) // 2])
        self._shares = {layer: -cost / len(own) for cost, _, own in waiting for layer in own}
        order = {layer: number for number, layer in enumerate(layers)}
        self.costs = dict(sorted(self.costs.items(), key=lambda own: (-own[1], order[own[0]])))

    def usual(self, layer: Layer) -> float | None:
        """Return what the median one of the other layers would cost with this one's bits."""
        others = self._others(layer)
        return statistics.median_low(others) if others else None

    def _others(self, layer: Layer) -> list[float]:
        # Each bit more takes three quarters of the loss away.
        return [
            own * 4.0 ** (other.bits - layer.bits)
            for other, own in (self.costs | self._shares).items()
            if other is not layer and own and other.bits < 32
        ]

    def stands_out(self, layer: Layer) -> bool:
        """Tell whether a layer loses far more than the others."""
        cost, usual = self.costs[layer], self.usual(layer)
        # The layers of a sound, deep model differ widely too, but leave no gap between them.
        has_gap = not any(cost / _GAP < own < cost for own in self._others(layer))
        is_notable = cost >= _HEAVY or (cost >= _NOTICEABLE and layer.bits >= 8 and has_gap)
        return usual is not None and cost > _TIMES_USUAL * usual and is_notable

    def is_ruined(self, layer: Layer, reason: Reason | None) -> bool:
        """The output may just be sensitive to a layer, so without a clear reason it takes more."""
        cost, usual = self.costs[layer], self.usual(layer)
        if reason and reason.is_unfit:
            least = _TIMES_USUAL_IF_UNFIT * (usual or 4.0**-layer.bits * _USUAL_LAYER)
            return cost >= _NOTICEABLE or cost > least
        if usual is None:
            return False
        has_reason = reason is not None and not reason.is_mild
        is_extreme = cost >= _EXTREME or cost > _TIMES_USUAL_AT_MOST * usual
        is_extreme &= not any(node.op_type in _SORTING for node in self._b.nodes)
        return self.stands_out(layer) and (has_reason or is_extreme)

    def reason(self, layer: Layer) -> Reason | None:
        """Look at the part of a layer that costs most."""
        parts = [p for p in layer.parts if isinstance(p, Weight) or not p.is_nested]
        if not parts:
            return None
        part = max(parts, key=lambda own: self.cost([own])) if parts[1:] else parts[0]
        is_table = self._b.nodes[layer.nodes[0]].op_type == "Gather"  # which gets one scale anyway
        if isinstance(part, Weight):
            return of_weight(part, is_table)
        return None if part.kind == "float" else of_values(*self._values(part), part.kind)

    def _values(self, site: Site) -> tuple[Array, Array, Array]:
        names = [site.steps, *site.ends]
        found = self._b(self._feeds, Switches(), self._b.exposing(names))
        steps, low, high = (widened(found[name]) for name in names)
        return np.where(np.isfinite(steps), steps, 0), low.min(), high.max()

    def takes_its_inputs(self) -> bool:
        """Tell whether the inputs are known to fit the range for which they were calibrated."""
        sites = [s for s in self._b.sites if s.kind == "static" and s.value in self._b.inputs]
        return bool(sites) and all(
            np.mean((steps < low - 1) | (steps > high + 1)) < 0.01
            and np.ptp(steps) > (high - low) / 3
            for steps, low, high in map(self._values, sites)
        )

    def to_leave_out(self) -> tuple[list[int], float] | None:
        """Return the fewest nodes of B that hold most of the loss, and the loss without them."""
        layers, chosen = self._layers, set[int]()
        for layer in list(self.costs)[: min(_MOST_LEFT_OUT, len(layers.all) - 1)]:
            own = layers.computing(layer.nodes[:1])
            static = [p for p in layer.parts if isinstance(p, Site) and p.kind == "static"]
            producers = {n for site in static for n in layers.beside(site) if n in layer.nodes}
            options = [own, own | producers, own.union(*map(layers.beside, static))]
            if self._b.nodes[layer.nodes[0]].op_type.endswith(_REQUANTIZED):
                options = options[-1:]
            costs = [self._without(chosen | option) for option in options]
            rest, best = next(
                (cost, option)
                for cost, option in zip(costs, options, strict=True)
                if cost <= 2 * min(costs)
            )
            chosen |= best
            if rest < (1 - _ENOUGH) * self.total and rest < _HEAVY:
                return sorted(chosen), rest
        return None

    def _without(self, nodes: set[int]) -> float:
        layers = self._layers

        def is_left_out(part: Part) -> bool:
            if isinstance(part, Site) and part.kind == "static":
                return layers.beside(part) <= nodes
            return part.node in nodes or layers.of(part).nodes[0] in nodes

        return self.cost([part for part in self._b.parts if not is_left_out(part)])
