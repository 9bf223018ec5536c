"""Measures what each layer costs at the output when it alone is rounded, and says why."""

import heapq
import itertools
import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of, output_of
from onnx_parity.core.comparator.tolerance import widened
from onnx_parity.engines.processes.child import restart_clock
from onnx_parity.engines.session import Feeds
from onnx_parity.verify.lossy.float_graph import Site
from onnx_parity.verify.lossy.layers import Layer, Layers
from onnx_parity.verify.lossy.noise import errors_of
from onnx_parity.verify.lossy.simulation import Part, Simulation, Switches
from onnx_parity.verify.lossy.weights import Weight

_TIMES_USUAL, _GAP = 50, 5  # a ruined layer's cost over the median one's, and over the next
_NOTICEABLE, _HEAVY = 0.01, 0.1  # costs, as shares of the output's variance
_OUTLIER = 30  # times the median size
_MOST_LEFT_OUT, _ENOUGH = 4, 0.5  # layers, and the share of the loss that they must take away
_PICKING = ("ArgMax", "ArgMin", "TopK")


@dataclass(frozen=True)
class Reason:
    text: str
    is_clipping: bool = False


class Ranking:
    def __init__(
        self, b: Simulation, layers: Layers, feeds: Feeds, variances: Mapping[str, float], runs: int
    ) -> None:
        """`variances` are those of A's float outputs on all rows. It runs B about `runs` times."""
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
        self.total = self.cost(b.parts)
        self.costs: dict[Layer, float] = {}  # of those that were tried alone, the costliest first
        self._shares: dict[Layer, float] = {}  # of the others: a share of their group's cost
        self._measure(runs)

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

    def _measure(self, runs: int) -> None:
        """With too many layers to try each, keep halving the costliest group."""
        layers, numbers = self._layers.all, itertools.count()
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

    def ruined(self) -> tuple[Layer, float] | None:
        """Return the costliest layer that loses far more than the others, and what is usual."""
        for layer, cost in self.costs.items():
            # Each bit more takes three quarters of the loss away.
            others = [
                own * 4.0 ** (other.bits - layer.bits)
                for other, own in (self.costs | self._shares).items()
                if other is not layer and own and other.bits < 32
            ]
            if not others or cost <= _TIMES_USUAL * (usual := statistics.median_low(others)):
                continue
            # The layers of a sound, deep model differ widely too, but leave no gap between them.
            stands_apart = not any(cost / _GAP < own < cost for own in others)
            is_notable = cost >= _NOTICEABLE and layer.bits >= 8 and stands_apart
            if cost >= _HEAVY or is_notable:
                return layer, usual
        return None

    def reason(self, layer: Layer) -> Reason | None:
        """Look at the part of a layer that costs most."""
        parts = [p for p in layer.parts if isinstance(p, Weight) or not p.is_nested]
        if not parts:
            return None
        part = max(parts, key=lambda own: self.cost([own])) if parts[1:] else parts[0]
        is_table = self._b.nodes[layer.nodes[0]].op_type == "Gather"  # which gets one scale anyway
        return _of_weight(part, is_table) if isinstance(part, Weight) else self._of_site(part)

    def _of_site(self, site: Site) -> Reason | None:
        if site.kind == "float":
            return None
        steps, low, high = self._values(site)
        if not steps.size:
            return None
        beyond = np.abs(steps - np.clip(steps, low, high))
        if np.square(beyond).mean() > 1 / 3:  # four times what rounding costs
            return Reason(
                f"{_share(beyond > 0.5)} of its values lie outside the range that was calibrated, "
                "and are clipped. Calibrate on rows like these.",
                is_clipping=True,
            )
        sizes = np.abs(steps[steps != 0])
        if not sizes.size or float(np.max(high - low)) < 2 * _OUTLIER * np.median(sizes):
            return None
        zeros = f"so {_share(sizes < 0.5)} of its values round to zero"
        if sizes.max() < float(np.max(high - low)) / _OUTLIER:
            return Reason(f"Its calibrated range is far wider than these rows need, {zeros}.")
        times = sizes.max() / np.median(sizes)
        what = "among its inputs" if site.kind == "dynamic" else "among its values"
        return Reason(
            f"An outlier {what}, {times:,.0f} times their median size, sets the scale, {zeros}."
        )

    def _values(self, site: Site) -> tuple[Array, Array, Array]:
        names = [site.steps, *site.ends]
        found = self._b(self._feeds, Switches(), self._b.exposing(names))
        steps, low, high = (widened(found[name]) for name in names)
        return np.where(np.isfinite(steps), steps, 0), low.min(), high.max()

    def takes_its_inputs(self) -> bool:
        """Tell whether the inputs are known to lie in the range for which they were calibrated."""
        sites = [s for s in self._b.sites if s.kind == "static" and s.value in self._b.inputs]
        return bool(sites) and all(
            np.mean((steps < low - 1) | (steps > high + 1)) < 0.01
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


def _of_weight(weight: Weight, is_table: bool) -> Reason | None:
    if weight.original is None:
        return None
    stored = weight.read()
    scale = 1.0 if weight.scale is None else weight.scale
    original = np.asarray((weight.original - weight.zero) * scale)
    sizes = np.abs(original[original != 0])
    if not sizes.size:
        return None
    largest, middle = float(sizes.max()), float(np.median(sizes))
    if np.any(np.abs(original - stored.values) > 2 * stored.step):
        return Reason(f"Its constant {weight.name} reaches {largest:.3g}, and is clipped.")
    if weight.is_float:
        is_tiny = middle < 1e3 * float(stored.step.min())
        text = f"Its constant {weight.name}, about {middle:.3g}, is too small for the type."
        return Reason(text) if is_tiny and middle < 1e-4 else None
    if largest < _OUTLIER * middle:
        return None
    zeros = _share((stored.values == 0)[original != 0])
    text = (
        f"An outlier of {largest:.3g} among its weights, half of which are under {middle:.2g}, "
        f"sets the scale, so {zeros} of them round to zero."
    )
    is_one_scale = np.ptp(stored.step) == 0 and original.ndim > 1
    return Reason(f"{text} Try `per_channel=True`." if is_one_scale and not is_table else text)


def _share(mask: Array) -> str:
    return f"{100 * float(np.mean(mask)):.3g}%"
