"""Finds what goes wrong when each half value keeps to its type, as on a GPU and not on the CPU."""

import bisect
from collections.abc import Callable

import numpy as np

from onnx_parity.core.comparator.diff import compare
from onnx_parity.core.comparator.leaves import Array, Leaves
from onnx_parity.core.comparator.tolerance import ScaledTolerance
from onnx_parity.engines.session import Feeds
from onnx_parity.verify.lossy.faults import Fault, new_non_finite
from onnx_parity.verify.lossy.float_graph import Site
from onnx_parity.verify.lossy.simulation import Switches
from onnx_parity.verify.lossy.unrounded import Unrounded
from onnx_parity.verify.lossy.weights import HALF_BOUND, Weight

_AS_INFINITY = 1e9  # a constant of this size masks or bounds, and any other large one does as well
_IN_FLOAT32 = "Keep that node and its readers in float32, with the converter's `node_block_list`."


class Overflows:
    def __init__(self, unrounded: Unrounded, tolerance: ScaledTolerance) -> None:
        self._b, self._layers, self._inner = unrounded.b, unrounded.layers, unrounded.inner
        self._lenient = ScaledTolerance(scales=tolerance.scales, least_relative_bound=HALF_BOUND)
        self.last_outputs: Leaves = {}  # with every rounding on, in the last call of `fault`
        halves = (weight for weight in self._b.weights if weight.is_float)
        self._clamped = {w: own for w in halves if (own := _unclamped(w)) is not None}

    def _differ(self, one: Leaves, other: Leaves) -> bool:
        return not compare(one, other, self._lenient).agrees

    def fault(self, feeds: Feeds, expected: Leaves) -> Fault | None:
        b, sites = self._b, self._b.float_sites
        if not sites and not self._clamped:
            return None
        self.last_outputs = unbounded = b(feeds, Switches(b.parts))
        for weight, whole in self._clamped.items():
            if self._differ(unbounded, b(feeds, Switches(b.parts, weights={weight: whole}))):
                return self._clamped_constant(weight, whole)

        def overflows(count: int) -> bool:
            return self._differ(unbounded, b(feeds, Switches(b.parts, set(sites[:count]))))

        if overflows(len(sites)):
            return self._overflow(sites[_first(overflows, len(sites))], feeds)
        output = new_non_finite(expected, unbounded)
        return self._new_nan(output, feeds, expected) if output else None

    def _clamped_constant(self, weight: Weight, whole: Array) -> Fault:
        node, operator = self._layers.named(self._layers.of(weight).nodes[0])
        was, now = (float(np.abs(own).max()) for own in (whole, weight.rounded))
        return Fault(
            f'The constant {weight.name} of the node "{node}" ({operator}) overflows: '
            f"it is {was:,.6g} in A, and {now:,.6g} in B.",
            _IN_FLOAT32,
            node,
        )

    def _overflow(self, site: Site, feeds: Feeds) -> Fault:
        b, layers = self._b, self._layers
        node, operator = layers.named(layers.maker_of(site))
        reach, too_large = "is", [site]
        if not site.is_nested:
            peaks = self._inner.largest_values(feeds, [s for s in b.float_sites if not s.is_nested])
            reach = f"reaches {peaks[site]:.3g}, which is"
            too_large = [own for own, peak in peaks.items() if peak > own.largest]
        # A value must stay in float32 from the node that makes it to those that read it.
        nodes = {number for own in too_large for number in layers.beside(own)}
        kept = {part for part in b.parts if part.node not in nodes}.difference(too_large)
        names, advice = layers.for_quantizer(sorted(nodes)), _IN_FLOAT32
        without = b(feeds, Switches(kept, set(b.float_sites)))
        if names and not self._differ(b(feeds, Switches(kept)), without):
            advice = (
                f"Convert with `node_block_list={names}`, which leaves no overflow on these rows. "
                "Use `OnnxModel.convert_float_to_float16`: the bare function keeps casts between "
                "those nodes."
            )
        return Fault(
            f'A value of the node "{node}" ({operator}) {reach} beyond the {site.largest:,.5g} '
            "that its type holds. Where it overflows, as on a GPU, the output changes.",
            advice,
            node,
            is_overflow=True,
        )

    def _new_nan(self, output: str, feeds: Feeds, expected: Leaves) -> Fault:
        layers = self._layers.all

        def breaks(count: int) -> bool:
            on = {part for layer in layers[:count] for part in layer.parts}
            return bool(new_non_finite(expected, self._b(feeds, Switches(on))))

        node, operator = self._layers.named(layers[_first(breaks, len(layers))].nodes[0])
        return Fault(
            f"Computed in its own types, as on a GPU, B gives NaN or infinity in {output}, once "
            f'the node "{node}" ({operator}) is rounded.',
            _IN_FLOAT32,
            node,
        )


def _unclamped(weight: Weight) -> Array | None:
    """Return a weight with the true values of those that the converter clamped, if it has any."""
    if weight.original is None:
        return None
    ours, theirs = np.abs(weight.rounded), np.abs(weight.original)
    is_clamped = (theirs > 1e4) & (theirs < _AS_INFINITY) & ~np.isclose(ours, theirs, rtol=1e-2)
    return np.where(is_clamped, weight.original, weight.rounded) if is_clamped.any() else None


def _first(holds: Callable[[int], bool], count: int) -> int:
    """Return the index of the item from which on it `holds` of the first so many items."""
    return min(bisect.bisect_left(range(1, count + 1), True, key=holds), count - 1)
