"""`Simulation`: runs a lossy file in float32, with any of its roundings switched on."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of
from onnx_parity.core.errors import describe
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.session import Feeds, Session, load_here
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import real_inputs
from onnx_parity.verify.lossy.float_graph import NUDGE, NotSimulatedError, Site
from onnx_parity.verify.lossy.kinds import is_ort_cpu
from onnx_parity.verify.lossy.rewriting import rewritten
from onnx_parity.verify.lossy.weights import Weight

Part = Site | Weight
# An optimizer would fuse the nodes that are to be switched.
PLAIN = TargetSpec(engine="onnxruntime", optimization="none")
LARGEST = 1 << 30  # bytes of a file
UNBOUNDED = (-np.inf, np.inf)
# Values move by these shares before they are rounded. That is float32's tolerance, so each gives
# the answer of an engine that is as right as any other.
NUDGES = (1e-5, -1e-5, 4e-5, -4e-5)


def folder_of(runner: OnnxRunner) -> str:
    return str(runner.source.parent) if isinstance(runner.source, Path) else ""


@dataclass(frozen=True)
class Switches:
    on: Collection[Part] = ()
    overflowing: Collection[Site] = ()  # elsewhere, a half type keeps what is too large for it
    nudge: float = 0.0
    weights: Mapping[Weight, Array] | None = None  # in place of the usual values


class Simulation:
    """It takes and gives values under the names that `file` does."""

    def __init__(self, file: OnnxRunner, model: onnx.ModelProto) -> None:
        self.file = file
        graph, self.model = rewritten(model, folder_of(file))
        self.sites, self.weights, self.nodes = graph.sites, graph.weights, graph.sources
        self.parts: set[Part] = {*self.sites, *self.weights}
        self.float_sites = [site for site in self.sites if site.kind == "float"]
        self.has_half_sums = bool(self.float_sites) and not is_ort_cpu(file.spec)
        inputs = real_inputs(model)
        self.inputs = {value.name for value in inputs}
        firsts = {tuple(d.dim_value for d in v.type.tensor_type.shape.dim[:1]) for v in inputs}
        self._takes_one_row = firsts == {(1,)}
        # A range that starts at zero is most often a Relu that the quantizer removed.
        self.bounds: dict[Site, tuple[float, float]] = {
            site: (0.0, np.inf) for site in self.sites if site.limits and site.limits[0] == 0
        }

    @functools.cached_property
    def _session(self) -> Session:
        return self.open(self.model)

    def open(self, model: onnx.ModelProto) -> Session:
        """Load the float model, or a part of it."""
        try:
            return load_here(PLAIN, model.SerializeToString(), None)
        except Exception as error:
            raise NotSimulatedError(f"its float form does not load: {describe(error)}") from error

    def __call__(self, feeds: Feeds, switches: Switches, session: Session | None = None) -> Leaves:
        inner, constants = session or self._session, self._constants(switches)
        with_constants = replace(
            inner,
            run=lambda own: inner.run({**own, **constants}),
            takes_one_row=self._takes_one_row,
        )
        try:
            return self.file.as_shared(with_constants(self._own(feeds)))
        except Exception as error:
            raise NotSimulatedError(f"its float form does not run: {describe(error)}") from error

    def _own(self, feeds: Feeds) -> Feeds:
        own = self.file.own_feeds(feeds)
        if halves := [name for name, value in own.items() if _is_half(value)]:
            # The rounding of an input is left to the first node, so that the rows are A's.
            wide = [value for value in feeds.values() if isinstance(value, np.ndarray)]
            for name in halves:
                same = (v for v in wide if kind_of(v) == "float" and _rounds_to(v, own[name]))
                own[name] = next(same, own[name]).astype(np.float32)
        return own

    def _constants(self, switches: Switches) -> dict[str, Array]:
        found = {NUDGE: np.array(1 + switches.nudge, np.float32)}
        for weight in self.weights:
            if switches.weights and weight in switches.weights:
                found[weight.id] = switches.weights[weight]
            elif weight in switches.on or weight.original is None:
                found[weight.id] = weight.rounded
            else:
                found[weight.id] = weight.original
        for site in self.sites:
            is_on = site in switches.on
            if site.kind == "float":
                limit = np.inf if site in switches.overflowing else site.largest
                found[f"{site.id} limit"] = np.array(limit if is_on else -1, np.float32)
                continue
            found[f"{site.id} on"] = np.array(is_on)
            if site.kind == "static":
                bounds = np.array(self.bounds.get(site, UNBOUNDED), np.float32)
                found[f"{site.id} low"], found[f"{site.id} high"] = bounds[0, ...], bounds[1, ...]
        return found

    def exposing(self, names: Sequence[str]) -> Session:
        """Load the float model with other outputs."""
        made = subgraphs.exposing(self.model, (), list(dict.fromkeys(names)))
        made.graph.input.extend(self.model.graph.input)  # all of them, since each run feeds all
        return self.open(made)


def _is_half(value: object) -> bool:
    return isinstance(value, np.ndarray) and kind_of(value) == "float" and value.itemsize == 2


def _rounds_to(wide: Array, half: Array) -> bool:
    with np.errstate(over="ignore"):
        return wide.shape == half.shape and wide.astype(half.dtype).tobytes() == half.tobytes()
