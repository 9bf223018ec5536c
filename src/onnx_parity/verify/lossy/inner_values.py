"""Matches the inner values of A with those of B's float form, by their contents and not by name.

A few sums stand for each value, so that a large model's values need not be kept.
"""

import collections
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from onnx_parity.core.comparator.leaves import Array, Leaves
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.session import Feeds
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import attributes_of, constants_of, copy_of, element_types
from onnx_parity.verify.lossy.float_graph import Site
from onnx_parity.verify.lossy.simulation import UNBOUNDED, Simulation, Switches

_SUMS = ("ReduceL1", "ReduceL2", "ReduceSum", "ReduceMax", "ReduceMin")
_SAME, _ALIKE = 2e-5, 1e-4  # as shares of a value's size
_NO_FLOATS = ("Sequence", "Optional", "ZipMap", "String", "Shape", "Size", "Constant")
_OUT = "parity sums"


def _with_sums(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """Return the model with one output: a row for each of `names`, of its size and its sums."""
    made, rows = copy_of(model), []
    graph = made.graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, -1]), f"{_OUT} flat"))
    after: dict[str, list[onnx.NodeProto]] = collections.defaultdict(list)
    for number, name in enumerate(names):
        own = f"{_OUT} {number}"
        parts = [f"{own} {op}" for op in ("Size", *_SUMS)]
        after[name] += [
            helper.make_node("Cast", [name], [f"{own} wide"], to=TensorProto.DOUBLE),
            helper.make_node("Reshape", [f"{own} wide", f"{_OUT} flat"], [f"{own} flat"]),
            helper.make_node("Size", [name], [f"{own} count"]),
            helper.make_node("Reshape", [f"{own} count", f"{_OUT} flat"], [f"{own} counts"]),
            helper.make_node("Cast", [f"{own} counts"], [parts[0]], to=TensorProto.DOUBLE),
            *(helper.make_node(op, [f"{own} flat"], [f"{own} {op}"]) for op in _SUMS),
            helper.make_node("Concat", parts, [own], axis=1),
        ]
        rows.append(own)
    nodes = [added for value in model.graph.input for added in after[value.name]]
    for node in model.graph.node:
        nodes += [node, *(added for name in node.output for added in after[name])]
    del graph.node[:], graph.output[:]
    graph.node.extend([*nodes, helper.make_node("Concat", rows, [_OUT], axis=0)])
    graph.output.append(onnx.ValueInfoProto(name=_OUT))
    return made


def _floats_of(model: onnx.ModelProto, inputs: Iterable[str]) -> list[str]:
    """Return the values that depend on the inputs and are floats, as far as is known."""
    bare = subgraphs.piece(model, [], (), ())
    bare.graph.node.extend(model.graph.node)
    bare.graph.input.extend(model.graph.input)
    for tensor in model.graph.initializer:  # without their data, which inference would copy
        bare.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, None))
    types, varying = element_types(bare), subgraphs.varying(model, inputs)
    names = [value.name for value in model.graph.input]
    for node in model.graph.node:
        names += [] if any(word in node.op_type for word in _NO_FLOATS) else node.output
    return [
        n for n in names if n in varying and types.get(n, TensorProto.FLOAT) == TensorProto.FLOAT
    ]


def _rows(leaves: Leaves, names: Sequence[str]) -> dict[str, Array]:
    return dict(zip(names, leaves[_OUT], strict=False))  # a model of one row gives a set for each


def _equal(sums: Array, others: Array, within: float) -> Array:
    scale = np.abs(sums[[0, 1, 2, 1, 2, 2]]) * [0, 1, 1, 1, 1, 1]
    return np.asarray((np.abs(others - sums) <= within * scale).all(axis=-1))


class InnerValues:
    """A is run as `exact` if it rounds too, and otherwise as the file `a`."""

    def __init__(
        self, a: OnnxRunner, model: onnx.ModelProto, exact: Simulation | None, b: Simulation
    ) -> None:
        self._a, self._exact, self._b = a, exact, b
        self._file, self._model = model, exact.model if exact else model

    def _of_a(self, feeds: Feeds) -> dict[str, Array]:
        if self._exact:
            return self._of(self._exact, _floats_of(self._model, self._exact.inputs))(
                feeds, Switches()
            )
        own = self._a.own_feeds(feeds)
        names = _floats_of(self._model, own)
        return _rows(self._b.open(_with_sums(self._a.model, names))(own), names)

    @staticmethod
    def _of(side: Simulation, names: list[str]) -> Callable[[Feeds, Switches], dict[str, Array]]:
        session = side.open(_with_sums(side.model, names))
        return lambda feeds, on: _rows(side(feeds, on, session), names)

    def restore_activations(self, feeds: Feeds) -> None:
        """Give B's float form each Relu and Clip of A that the quantizer left to a type's range."""
        varying = subgraphs.varying(self._b.model, self._b.inputs)
        sites = [s for s in self._b.sites if s.limits and not s.is_nested and s.value in varying]
        if not sites or (self._exact and any(site.limits for site in self._exact.sites)):
            return
        theirs, activations = self._of_a(feeds), _activations(self._file)
        sums_of = self._of(self._b, list(dict.fromkeys(site.value for site in sites)))
        names, table = np.array(list(theirs)), np.array(list(theirs.values()))
        settled: set[Site] = set()
        for _ in sites:  # each pass puts at least the first site right
            ours, before = sums_of(feeds, Switches()), dict(self._b.bounds)
            for site in (site for site in sites if site not in settled):
                if twins := names[_equal(ours[site.value], table, _ALIKE)].tolist():
                    bounds = [activations[name] for name in twins if name in activations]
                    fitting = (own for own in bounds if _lies_within(site, own))
                    self._b.bounds[site] = next(fitting, UNBOUNDED)
                    settled.add(site)
            if all(own == before.get(site, UNBOUNDED) for site, own in self._b.bounds.items()):
                return

    def largest_values(self, feeds: Feeds, sites: Sequence[Site]) -> dict[Site, float]:
        """Return the largest size of each site's value in B, where nothing overflows."""
        sums = self._of(self._b, [site.value for site in sites])(feeds, Switches(self._b.parts))
        return {site: float(np.abs(sums[site.value][4:]).max()) for site in sites}

    def first_departure(self, feeds: Feeds) -> onnx.NodeProto | None:
        """Return the first node of A whose value B lacks, and after which B never has one again."""
        theirs = self._of_a(feeds)
        ours = self._of(self._b, _floats_of(self._b.model, self._b.inputs))(feeds, Switches())
        table = np.array(list(ours.values()))
        # A value that is the same everywhere, such as a mask of ones, shows nothing.
        telling = {n: s for n, s in theirs.items() if s[4] > s[5]}
        shared = {name for name, sums in telling.items() if _equal(sums, table, _SAME).any()}
        sound = {name for node in subgraphs.needed_for(self._model, shared) for name in node.output}
        needed = subgraphs.needed_for(self._file, (v.name for v in self._file.graph.output))
        departing = telling.keys() - sound
        return next((node for node in needed if departing.intersection(node.output)), None)


def _activations(model: onnx.ModelProto) -> dict[str, tuple[float, float]]:
    """Return the bounds of each value that only a Relu or a Clip reads."""
    readers = collections.Counter(n for node in model.graph.node for n in subgraphs.reads(node))
    readers.update(value.name for value in model.graph.output)
    constants, found = constants_of(model, 1), {}
    for node in model.graph.node:
        if node.op_type == "Relu" and readers[node.input[0]] == 1:
            found[node.input[0]] = (0.0, np.inf)
        elif node.op_type == "Clip" and readers[node.input[0]] == 1:
            own = attributes_of(node)
            for key, name in zip(("min", "max"), node.input[1:], strict=False):
                if name in constants:
                    own[key] = onnx.numpy_helper.to_array(constants[name]).item()
            found[node.input[0]] = (own.get("min", -np.inf), own.get("max", np.inf))
    return found


def _lies_within(site: Site, bounds: tuple[float, float]) -> bool:
    """Then the site's own clipping does all that the activation did."""
    assert site.limits is not None
    low, high = site.limits
    step = (high - low) / (2**site.bits - 1)
    return bool(low >= bounds[0] - step and high <= bounds[1] + step)
