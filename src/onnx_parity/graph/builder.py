"""An ONNX graph under construction."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.reading import all_graphs, all_nodes
from onnx_parity.graph.text_on_cpu import keep_text_on_cpu

# Version 5 of ai.onnx.ml drops the tree operators that most engines know.
OPSETS = {"": 21, "ai.onnx.ml": 4, "com.microsoft": 1}
_IR_VERSION = 10
_ROW_COUNT = ("Shape", {"end": 1})


@dataclass(frozen=True)
class _Node:
    inputs: list[str]
    outputs: Sequence[str]
    proto: Callable[[], onnx.NodeProto]  # called last, since a forest's takes seconds
    counts_rows: bool = False


class Graph:
    def __init__(self, reserved: Collection[str] = (), opset: int = OPSETS[""]) -> None:
        """No inner value gets one of the `reserved` names."""
        self.opset = opset
        self._reserved, self._count = set(reserved), itertools.count()
        self._nodes: list[_Node] = []
        self._constants: dict[Any, onnx.TensorProto] = {}
        self._by_name: dict[str, onnx.TensorProto] = {}
        self._fixed = {""}  # values that no input changes
        self._reused: dict[Any, list[str]] = {}
        self.reuses_nodes = False  # whether a node that is added again gives the same outputs
        self.reusable: set[str] = set()  # the outputs of such nodes
        self.steps: dict[str, Any] = {}  # the `Step` that computes a `Value`
        # The sparse `Entries` of some values. If all steps use those, the dense one is left out.
        self.entries: dict[str, Any] = {}
        # Pairs of a value and the slower one that it replaces, whose inputs the file still takes.
        self.stand_ins: list[tuple[str, str]] = []
        self.examples: Callable[[], dict[str, Array]] = dict  # some real rows, for each input
        self.inputs: set[str] = set(reserved)
        self.stops: list[str] = []  # values that every output waits for, since they can end a run

    def is_fixed(self, name: str) -> bool:
        """Tell whether a value comes from constants alone, and so has no row for each sample."""
        return name in self._fixed

    def new_name(self, stem: str) -> str:
        names = (f"{stem}_{number}" for number in self._count)
        return next(name for name in names if name not in self._reserved)

    def constant(self, values: Array) -> str:
        return self._stored(numpy_helper.from_array(values))

    def array(self, name: str) -> Array | None:
        """Return the values of a constant, or None for any other name."""
        return numpy_helper.to_array(self._by_name[name]) if name in self._by_name else None

    def _stored(self, tensor: onnx.TensorProto) -> str:
        tensor.name = ""
        if (key := tensor.SerializeToString()) not in self._constants:
            tensor.name = self.new_name("constant")
            self._constants[key] = self._by_name[tensor.name] = tensor
            self._fixed.add(tensor.name)
        return self._constants[key].name

    def node(
        self,
        operator: str,
        inputs: Sequence[str],
        attributes: Mapping[str, Any] | Callable[[], Mapping[str, Any]],
        *,
        outputs: int = 1,
        name: str = "",
    ) -> list[str]:
        """Add a node, and return its outputs. An `operator` of another domain is "domain.Name"."""
        key, inputs = None, list(inputs)
        if self.reuses_nodes and not callable(attributes):
            key = (operator, *inputs, name, *((k, _hashable(v)) for k, v in attributes.items()))
            if key in self._reused:
                return self._reused[key]
        domain, _, op_type = operator.rpartition(".")
        names = [self.new_name(op_type) for _ in range(outputs)]
        if key is not None:
            self._reused[key] = names
            self.reusable.update(names)
        if self._fixed.issuperset(inputs):
            self._fixed.update(names)

        def proto() -> onnx.NodeProto:
            title = f"{name} ({names[0]})" if name else names[0]
            node = helper.make_node(op_type, inputs, names, title, domain=domain or None)
            given = attributes() if callable(attributes) else attributes
            node.attribute.extend(_attribute(key, given[key]) for key in sorted(given))
            return node

        self._nodes.append(_Node(inputs, names, proto, (operator, attributes) == _ROW_COUNT))
        return names

    def inline(self, model: onnx.ModelProto, inputs: Sequence[str]) -> list[str]:
        """Add a whole model's nodes under new names, and return its outputs. It is used up."""
        key = (model.SerializeToString(deterministic=True), *inputs) if self.reuses_nodes else None
        if key in self._reused:
            return self._reused[key]
        graph = model.graph
        names = {"": "", **dict(zip((value.name for value in graph.input), inputs, strict=True))}
        for tensor in graph.initializer:
            old = tensor.name
            names[old] = self._stored(tensor)

        def renamed(name: str, stem: str = "value") -> str:
            return names[name] if name in names else names.setdefault(name, self.new_name(stem))

        for number, node in enumerate(all_nodes(model)):
            # A body's names must differ from the outer ones of any graph that this one joins.
            inner = "" if number < len(graph.node) else "inner_"
            node.input[:] = [renamed(name, f"{inner}value") for name in node.input]
            node.output[:] = [renamed(name, inner + node.op_type) for name in node.output]
            node.name = node.output[0]
        for body in (body for body in all_graphs(model) if body is not graph):
            body.name = self.new_name("body")
            del body.value_info[:]
            values: list[Any] = [*body.input, *body.output, *body.initializer]
            for value in values:
                value.name = renamed(value.name, "inner_value")
        for node in graph.node:
            same = functools.partial(lambda proto: proto, node)
            self._nodes.append(_Node(list(_reads(node)), node.output[:], same))
        outputs = [names[value.name] for value in graph.output]
        if key is not None:
            self._reused[key] = outputs
        if self._fixed.issuperset(inputs):
            self._fixed.update(outputs)
        return outputs

    def loop(
        self,
        starts: Sequence[str],
        inputs: Sequence[onnx.ValueInfoProto],
        results: Sequence[onnx.ValueInfoProto],
    ) -> list[str]:
        """Add a `Loop`. Its body takes the nodes that lead from `inputs` to `results`."""
        names = [value.name for value in results]
        used, inner, nodes = self.used_by(names), {value.name for value in inputs}, []
        for node in self._nodes:
            if inner.intersection(node.inputs) and used.intersection(node.outputs):
                nodes.append(node)
                inner.update(node.outputs)
        outputs = [onnx.ValueInfoProto(name=self.new_name("next"), type=v.type) for v in results]
        title, finals = self.new_name("body"), [self.new_name("Loop") for _ in results[1:]]

        def proto() -> onnx.NodeProto:
            body = helper.make_graph([node.proto() for node in nodes], title, inputs, outputs)
            for name, output in zip(names, outputs, strict=True):
                body.node.append(helper.make_node("Identity", [name], [output.name], output.name))
            return helper.make_node("Loop", starts, finals, finals[0], body=body)

        read = [*starts, *names, *(name for node in nodes for name in node.inputs)]
        self._nodes.append(_Node([name for name in read if name not in inner], finals, proto))
        return finals

    def used_by(self, names: Collection[str]) -> set[str]:
        used = set(names)
        for node in reversed(self._nodes):
            if used.intersection(node.outputs):
                used.update(node.inputs)
        return used

    def without_counted(self, names: Collection[str], inputs: Sequence[str]) -> set[str]:
        """As `used_by`, with what is replaced, once rows are counted on an input that is read."""
        used = self.used_by(names)
        while replaced := {old for new, old in self.stand_ins if new in used} - used:
            used = self.used_by(names := {*names, *replaced})
        counting = [n for n in self._nodes if n.counts_rows and used.intersection(n.outputs)]
        nodes = (n for n in self._nodes if not n.counts_rows and used.intersection(n.outputs))
        read = {*names, *(name for node in nodes for name in node.inputs)}
        if (first := next((name for name in inputs if name in read), None)) is None:
            return used
        idle = set(inputs) - read
        for node in counting:
            node.inputs[:] = [first if name in idle else name for name in node.inputs]
        return used - idle

    def write(self, names: Collection[str], graph: onnx.GraphProto) -> None:
        """Add to `graph` the nodes and the constants that the values `names` need."""
        used = self.used_by(names)
        graph.initializer.extend(t for t in self._constants.values() if t.name in used)
        graph.node.extend(node.proto() for node in self._nodes if used.intersection(node.outputs))

    def as_model(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[tuple[str, onnx.ValueInfoProto]],
    ) -> onnx.ModelProto:
        """Each output is an inner value, and its declaration. Unused nodes are left out."""
        model = helper.make_model(
            helper.make_graph([], name, inputs, [declared for _, declared in outputs]),
            ir_version=_IR_VERSION,
            opset_imports=[],
        )
        graph = model.graph
        self.write([inner for inner, _ in outputs], graph)
        graph.node.extend(
            helper.make_node("Identity", [inner], [declared.name], self.new_name("output"))
            for inner, declared in outputs
        )
        keep_text_on_cpu(model, self.new_name)
        domains = {"", *(node.domain for node in all_nodes(model))}
        opsets = OPSETS | {"": self.opset}
        model.opset_import.extend(helper.make_opsetid(d, opsets.get(d, 1)) for d in sorted(domains))
        return model


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for inner in (inner for attribute in node.attribute for inner in attribute.g.node):
        yield from _reads(inner)


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return (value.dtype.str, repr(value.tolist()) if value.dtype == object else value.tobytes())
    return repr(value)


def _attribute(name: str, value: Any) -> onnx.AttributeProto:
    """An array becomes a list, unless its name asks for a tensor."""
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    if name.endswith("_tensor"):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    # `make_attribute` tests the type of each item, which takes seconds on a forest.
    kinds = onnx.AttributeProto
    if value.dtype.kind in "OUS":
        texts = [text.encode() if isinstance(text, str) else text for text in value.tolist()]
        return kinds(name=name, type=kinds.STRINGS, strings=texts)
    if value.dtype.kind == "f":
        return kinds(name=name, type=kinds.FLOATS, floats=value.tolist())
    return kinds(name=name, type=kinds.INTS, ints=value.astype(np.int64).tolist())
