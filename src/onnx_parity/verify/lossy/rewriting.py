"""Writes a lossy file as a `FloatGraph`, node by node, into branches and loops."""

import collections
from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, numpy_helper

from onnx_parity.graph.reading import all_nodes, real_inputs
from onnx_parity.graph.subgraphs import reads
from onnx_parity.verify.lossy.float_graph import NUDGE, FloatGraph, NotSimulatedError
from onnx_parity.verify.lossy.kinds import (
    HALF_TYPES,
    bits_of,
    dequantized_by_hand,
    is_quantized_operator,
)
from onnx_parity.verify.lossy.operators import FORMS, later_scale

_MOST_INPUTS = 18  # of a quantized operator with a fixed number of them
# These give values that they got, so they round nothing.
_MOVING = {"Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"}
_MOVING |= {"Squeeze", "Tile", "Transpose", "Unsqueeze"}
_EXACT = _MOVING | {"Abs", "Clip", "ConstantOfShape", "If", "Loop", "Max", "MaxPool", "Min", "Neg"}
_EXACT |= {"Pad", "Relu", "Scan", "Where"}
_INTEGERS = -1  # in place of a type: a quantized tensor, which the float graph holds as floats


def rewritten(model: onnx.ModelProto, folder: str) -> tuple[FloatGraph, onnx.ModelProto]:
    """Return the parts of a file that round, and the float model with a switch for each."""
    if model.functions:
        model = inliner.inline_local_functions(model)
    graph = FloatGraph(folder)
    main = _Writer(model, graph).written(model.graph, is_main=True)
    main.initializer.extend(graph.initializers)
    graph.initializers.clear()
    for weight in graph.weights:
        shape = weight.rounded.shape
        main.input.append(helper.make_tensor_value_info(weight.id, TensorProto.FLOAT, shape))
    names, switches = [NUDGE], []
    for site in graph.sites:
        numbers = {"float": ["limit"], "static": ["low", "high"], "dynamic": []}[site.kind]
        names += [f"{site.id} {word}" for word in numbers]
        switches += [] if site.kind == "float" else [f"{site.id} on"]
    main.input.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, []) for n in names)
    main.input.extend(helper.make_tensor_value_info(n, TensorProto.BOOL, []) for n in switches)
    made = onnx.ModelProto(ir_version=max(model.ir_version, 4), opset_import=model.opset_import)
    made.graph.CopyFrom(main)
    return graph, made


class _Writer:
    def __init__(self, model: onnx.ModelProto, graph: FloatGraph) -> None:
        self.graph, self._model = graph, model
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        graph.sources = list(_in_order(model.graph))
        self._next, self._by_hand = 0, dequantized_by_hand(model)
        # Only the half types, and `_INTEGERS`.
        self._types: collections.ChainMap[str, int] = collections.ChainMap()
        self._scales: set[str] = set()  # those that are computed, and what was divided by one
        self._readers = collections.defaultdict(list)
        for node in all_nodes(model):
            for name in node.input:
                self._readers[name].append(node)

    def written(self, own: onnx.GraphProto, *, is_main: bool = False) -> onnx.GraphProto:
        graph = self.graph
        if own.sparse_initializer:
            raise NotSimulatedError("it has sparse weights")
        outer = graph.nodes, graph.constants, graph.quantized, self._types
        graph.nodes, self._types = [], self._types.new_child()
        if not is_main:
            graph.constants = graph.constants.new_child()
            graph.quantized = graph.quantized.new_child()
        for tensor in own.initializer:
            self._store(tensor.name, tensor)
        inputs = real_inputs(self._model) if is_main else list(own.input)
        for value in inputs:
            if (data_type := value.type.tensor_type.elem_type) in HALF_TYPES:
                self._types[value.name] = data_type
        for node in _sorted(own):
            graph.node, self._next = self._next, self._next + 1
            self._write(node)
        outputs = [self._output(value, is_main) for value in own.output]
        made = helper.make_graph(graph.nodes, own.name, list(map(_widened, inputs)), outputs)
        graph.nodes, graph.constants, graph.quantized, self._types = outer
        return made

    def _store(self, name: str, tensor: onnx.TensorProto) -> None:
        self.graph.constants[name] = tensor
        if tensor.data_type in HALF_TYPES:
            self._types[name] = tensor.data_type

    def _output(self, value: onnx.ValueInfoProto, is_main: bool) -> onnx.ValueInfoProto:
        made = _widened(value)
        if self._types.get(value.name) == _INTEGERS:
            made.type.tensor_type.elem_type = TensorProto.FLOAT
        if (name := self.graph.value(value.name)) != value.name:
            made.name = self.graph.op("Identity", name, out=value.name if is_main else "")
        return made

    def _write(self, node: onnx.NodeProto) -> None:
        graph = self.graph
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            self._store(node.output[0], node.attribute[0].t)
            return
        if node.op_type == "Identity" and node.input[0] in graph.constants:
            self._store(node.output[0], graph.constants[node.input[0]])
            return
        index, types = graph.node, self._output_types(node)
        self._types.update(types)
        rounded = {n: graph.new_name() for n, t in types.items() if self._rounds(node, t)}
        outputs = [rounded.get(name, name) for name in node.output]
        if own := self._by_hand.get(node.output[0]):
            scale = graph.array(own.scale)
            weight = graph.quantized_weight(
                node.input[0], scale, own.zero, own.axis, form="integers"
            )
            graph.op("Identity", weight, out=outputs[0])
        elif form := FORMS.get(node.op_type):
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            form(graph, [*node.input, *[""] * _MOST_INPUTS], outputs, attributes)
        elif is_quantized_operator(node.op_type):
            raise NotSimulatedError(f"its operator {node.op_type} is not known")
        else:
            self._copy(node, outputs, _INTEGERS in types.values())
        graph.node = index
        for name, before in rounded.items():
            graph.round_to(types[name], before, name)
        if node.op_type == "DynamicQuantizeLinear":
            self._scales.add(node.output[1])
        elif node.op_type in ("Mul", "Div") and all(
            name in self._scales or name in graph.constants for name in node.input
        ):
            self._scales.update(node.output if self._scales.intersection(node.input) else ())

    def _rounds(self, node: onnx.NodeProto, data_type: int) -> bool:
        is_exact = node.op_type in _EXACT
        is_exact |= node.op_type == "DequantizeLinear" and node.input[0] in self.graph.constants
        return data_type in HALF_TYPES and not is_exact

    def _copy(self, node: onnx.NodeProto, outputs: list[str], gives_integers: bool) -> None:
        graph = self.graph
        if node.op_type == "Floor" and node.input[0] in self._scales:
            # A bias in the steps of a dynamic scale. These are too fine to matter.
            self._types[node.output[0]] = _INTEGERS
            graph.op("Identity", node.input[0], out=outputs[0])
            return
        made = onnx.NodeProto(op_type=node.op_type, domain=node.domain, name=node.name)
        made.output.extend(outputs)
        for position, name in enumerate(node.input):
            is_data = gives_integers and position in self._typed_like(node, 0)
            made.input.append(
                self._integers(node, name)
                if is_data and name in graph.constants
                else graph.value(name)
            )
        for attribute in node.attribute:
            own = made.attribute.add(name=attribute.name, type=attribute.type)
            if attribute.HasField("g"):
                own.g.CopyFrom(self.written(attribute.g))
            elif attribute.HasField("t") and attribute.t.data_type in HALF_TYPES:
                values = numpy_helper.to_array(attribute.t).astype(np.float32)
                own.t.CopyFrom(numpy_helper.from_array(values))
            elif attribute.name in ("to", "dtype") and (
                attribute.i in HALF_TYPES or gives_integers
            ):
                own.i = TensorProto.FLOAT
            else:
                own.CopyFrom(attribute)
        graph.nodes.append(made)

    def _integers(self, node: onnx.NodeProto, name: str) -> str:
        """Return a constant that is mixed with quantized values, or dequantized further on."""
        graph = self.graph
        if np.prod(graph.constants[name].dims) > 1 and (later := self._later_parameters(node)):
            scale = graph.array(later[0])
            if scale.size == 1:
                return graph.quantized_weight(name, scale, later[1], form="integers")
        return graph.number(graph.array(name))

    def _later_parameters(self, node: onnx.NodeProto) -> tuple[str, str] | None:
        """Return the scale and zero point that are later given to what `node` only moves about."""
        for reader in self._readers[node.output[0]] if node.op_type in _MOVING else ():
            position = list(reader.input).index(node.output[0])
            after = [*reader.input[position + 1 :], "", ""]
            if reader.op_type.startswith(("DequantizeLinear", "QLinear", "QGemm")):
                return (after[0], after[1]) if after[0] in self.graph.constants else None
            if reader.op_type in ("MatMulInteger", "ConvInteger"):
                return later_scale(self.graph, reader.output[0], position), after[1]
            if position == 0 and (later := self._later_parameters(reader)):
                return later
        return None

    def _output_types(self, node: onnx.NodeProto) -> dict[str, int]:
        types, constants = self._types, self.graph.constants
        attributes = {attribute.name: attribute for attribute in node.attribute}
        given = [types.get(name) for name in node.input]
        half = next((own for own in given if own in HALF_TYPES), None)
        found: list[int | None]
        if node.op_type == "Cast":
            to = attributes["to"].i
            found = [_INTEGERS if given[0] == _INTEGERS and to == TensorProto.INT32 else to]
        elif "dtype" in attributes or node.op_type == "ConstantOfShape":
            value = attributes.get("dtype") or attributes.get("value")
            found = [(value.i or value.t.data_type) if value else None]
        elif bodies := [own.g for own in node.attribute if own.HasField("g")]:
            declared = [value.type.tensor_type.elem_type for value in bodies[0].output]
            found = list(declared[len(declared) - len(node.output) :])
        elif node.op_type in ("MatMulInteger", "ConvInteger") or "QuantizeL" in node.op_type[:16]:
            found = [None if node.op_type.endswith("LSTM") else _INTEGERS]
        elif node.op_type.startswith("QLinear") or (node.op_type == "QGemm" and node.input[7:]):
            found = [_INTEGERS]
        elif node.op_type in FORMS or not self._schema(node):  # those of onnxruntime
            is_mask = node.op_type.endswith("EmbedLayerNormalization")
            found = [None if is_mask and n == 1 else half for n in range(len(node.output))]
        elif (
            node.input[:1]
            and node.input[0] in constants
            and bits_of(constants[node.input[0]].data_type) <= 8
            and self._later_parameters(node)
        ):
            found = [_INTEGERS] * len(node.output)
        else:
            found = [
                next(filter(None, (given[n] for n in self._typed_like(node, output))), None)
                for output in range(len(node.output))
            ]
        pairs = zip(node.output, found, strict=False)
        return {
            name: own for name, own in pairs if name and own and own in (*HALF_TYPES, _INTEGERS)
        }

    def _schema(self, node: onnx.NodeProto) -> onnx.defs.OpSchema | None:
        try:
            return onnx.defs.get_schema(node.op_type, self._opsets.get(node.domain, 1), node.domain)
        except onnx.defs.SchemaError:
            return None

    def _typed_like(self, node: onnx.NodeProto, output: int) -> list[int]:
        """Return the positions of the inputs that have the type of an output."""
        if not (schema := self._schema(node)) or not schema.inputs:
            return []
        wanted = schema.outputs[min(output, len(schema.outputs) - 1)].type_str
        formal = [schema.inputs[min(n, len(schema.inputs) - 1)] for n in range(len(node.input))]
        return [n for n, own in enumerate(formal) if own.type_str == wanted]


def _sorted(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """onnxruntime takes nodes in any order, and its own tools write them so."""
    nodes = list(graph.node)
    makers = {name: number for number, node in enumerate(nodes) for name in node.output}
    before = {n: {makers[r] for r in reads(node) if r in makers} for n, node in enumerate(nodes)}
    if all(maker < number for number, own in before.items() for maker in own):
        return nodes
    return [nodes[number] for number in TopologicalSorter(before).static_order()]


def _in_order(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in _sorted(graph):
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _in_order(attribute.g)


def _widened(value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    made = onnx.ValueInfoProto()
    made.CopyFrom(value)
    if made.type.tensor_type.elem_type in HALF_TYPES:
        made.type.tensor_type.elem_type = TensorProto.FLOAT
    return made
