"""Groups the roundings of B into layers, under the names that A has for them."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import onnx

from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import all_nodes
from onnx_parity.verify.diagnosis.tracing import name_of
from onnx_parity.verify.lossy.float_graph import Site
from onnx_parity.verify.lossy.simulation import Part, Simulation
from onnx_parity.verify.lossy.weights import Weight

_CONVERTING = {"Cast", "DequantizeLinear", "DynamicQuantizeLinear", "QuantizeLinear"}
_WEIGHTED = ("Attention", "Conv", "Einsum", "Embed", "GRU", "Gemm", "LSTM", "MatMul", "RNN")
_JOINING = ("Add", "Concat", "Div", "Mul", "Sub", "Sum", "Where")


@dataclass(eq=False)
class Layer:
    """A node that computes, with the bias, the activation and the conversions that go with it."""

    nodes: list[int]  # the first is the one that it is named after
    parts: list[Part] = field(default_factory=list)

    @property
    def bits(self) -> int:
        return min(part.bits for part in self.parts)


class Layers:
    def __init__(self, b: Simulation, a: onnx.ModelProto, originals: Mapping[Weight, str]) -> None:
        self._nodes = nodes = b.nodes
        self._readers = collections.defaultdict(list)
        for number, node in enumerate(nodes):
            for name in node.input:
                self._readers[name].append(number)
        self._makers = {name: number for number, node in enumerate(nodes) for name in node.output}
        self._of_node = self._grouped(b)
        parts: list[Part] = [*b.weights, *b.sites]
        for part in parts:
            self._of_node[part.node].parts.append(part)
        self.all = [layer for layer in dict.fromkeys(self._of_node) if layer.parts]
        theirs = list(all_nodes(a))
        self._by_name = {node.name: node for node in theirs if node.name}
        self._by_output = {name: node for node in theirs for name in node.output}
        self._by_input = {name: node for node in reversed(theirs) for name in node.input}
        self._originals = originals

    def _grouped(self, b: Simulation) -> list[Layer]:
        rounding = {site.node for site in b.sites if site.kind != "static"}
        weighted = {weight.node for weight in b.weights}
        of_value: dict[str, Layer | None] = dict.fromkeys(b.inputs)
        bodies = (own.g for node in self._nodes for own in node.attribute if own.HasField("g"))
        of_value |= dict.fromkeys(value.name for body in bodies for value in body.input)
        found: list[Layer | None] = []
        for number, node in enumerate(self._nodes):
            given = [of_value[name] for name in subgraphs.reads(node) if name in of_value]
            sources = list(dict.fromkeys(filter(None, given)))
            own = sources[0] if sources else None
            if given and node.op_type not in _CONVERTING:
                is_table = node.op_type.startswith("Gather") and (
                    number in weighted or node.input[0] not in of_value
                )
                if (
                    any(word in node.op_type for word in _WEIGHTED)
                    or (node.op_type.endswith(_JOINING) and len(sources) > 1)
                    or is_table
                    or number in rounding
                ):
                    own = Layer([])
            if given:
                of_value |= dict.fromkeys(node.output, own)
            found.append(own)
        # What reads only weights or inputs belongs to the layer that it feeds.
        whole = [own or Layer([]) for own in found]
        for number, layer in enumerate(whole):
            layer.nodes.append(number)
        for number in reversed(range(len(found))):
            readers = [n for name in self._nodes[number].output for n in self._readers[name]]
            if found[number] is None and readers:
                whole[number] = whole[readers[0]]
                whole[number].nodes.append(number)
        return whole

    def of(self, part: Part) -> Layer:
        return self._of_node[part.node]

    def in_a(self, number: int) -> onnx.NodeProto | None:
        """Return the node of A that a node of B stands for. Quantizers add to its names."""
        node = self._nodes[number]
        if node.op_type in _CONVERTING:
            return self._by_name.get(node.name)
        for name, table in ((node.name, self._by_name), (node.output[0], self._by_output)):
            while name and name not in table:
                name = name.rpartition("_")[0]
            if name:
                return table[name]
        layer = self._of_node[number]
        weights = [part for part in layer.parts if isinstance(part, Weight)]
        known = (self._by_input.get(self._originals.get(weight, "")) for weight in weights)
        return next(filter(None, known), None) if number == layer.nodes[0] else None

    def named(self, number: int) -> tuple[str, str]:
        """Return the name and the operator of a node of B, as A has them if it does."""
        node = self.in_a(number) or self._nodes[number]
        return name_of(node), node.op_type

    def for_quantizer(self, numbers: Sequence[int]) -> list[str] | None:
        """Return the names by which a quantizer leaves nodes out, or None if one has no name."""
        names = []
        for number in numbers:
            if (node := self.in_a(number)) is None:
                continue
            if not node.name:
                return None
            # `quantize_dynamic` first turns a Gemm into a MatMul of this name.
            is_split = self._nodes[number].name.startswith(f"{node.name}_MatMul")
            names += [node.name, f"{node.name}_MatMul"] if is_split else [node.name]
        return list(dict.fromkeys(names))

    def maker_of(self, site: Site) -> int:
        """Return the node whose result a site rounds or, for an input, the node that reads it."""
        number: int | None = site.node
        while number is not None and self._nodes[number].op_type in _CONVERTING:
            number = self._makers.get(self._nodes[number].input[0])
        return self.of(site).nodes[0] if number is None else number

    def beside(self, site: Site) -> set[int]:
        """Return the nodes that make and read a value. While one is quantized, so is the value."""
        found, waiting = {self.maker_of(site)}, [site.node]
        while waiting:
            readers = [n for name in self._nodes[waiting.pop()].output for n in self._readers[name]]
            waiting += [n for n in readers if self._nodes[n].op_type in _CONVERTING]
            found.update(readers)
        return self.computing(found)

    def computing(self, numbers: set[int] | list[int]) -> set[int]:
        return {n for n in numbers if self._nodes[n].op_type not in _CONVERTING}
