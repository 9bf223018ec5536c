"""Lowers a whole model, with its subgraphs and local functions."""

from collections import ChainMap
from collections.abc import Iterator, Mapping

import onnx
from onnx import helper, inliner

from onnx_parity.core.errors import describe
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.metadata import TERMS_NODE
from onnx_parity.graph.reading import all_graphs, all_nodes, copy_of, real_inputs
from onnx_parity.graph.values import Value
from onnx_parity.transforms.lowering import features, linear, svm, tree_ensembles
from onnx_parity.transforms.lowering.log_sums import LOG_SUM, shift_log_sums
from onnx_parity.transforms.lowering.operator import UNKNOWN, CannotLowerError, Lower, Operator

ML = "ai.onnx.ml"
_LEAST_OPSET, _LEAST_IR_VERSION = 13, 7
_LOWERINGS: dict[str, Lower] = {
    "ArrayFeatureExtractor": features.array_feature_extractor,
    "Binarizer": features.binarizer,
    "FeatureVectorizer": features.feature_vectorizer,
    "Imputer": features.imputer,
    "LabelEncoder": features.label_encoder,
    "LinearClassifier": linear.classifier,
    "LinearRegressor": linear.regressor,
    "Normalizer": features.normalizer,
    "OneHotEncoder": features.one_hot_encoder,
    "SVMClassifier": svm.classifier,
    "SVMRegressor": svm.regressor,
    "Scaler": features.scaler,
    "TreeEnsemble": tree_ensembles.regressor,
    "TreeEnsembleClassifier": tree_ensembles.classifier,
    "TreeEnsembleRegressor": tree_ensembles.regressor,
}
Types = Mapping[str, onnx.TypeProto.Tensor]


def can_lower(model: onnx.ModelProto) -> bool:
    return _has_lowerable(model) or any(node.op_type == LOG_SUM for node in model.graph.node)


def _has_lowerable(model: onnx.ModelProto) -> bool:
    return any(map(_is_lowerable, all_nodes(model)))


def _is_lowerable(node: onnx.NodeProto) -> bool:
    """An encoder of text or of terms stays, and so do the operators on maps."""
    if node.domain != ML or node.op_type not in _LOWERINGS or TERMS_NODE in node.name:
        return False
    has_text = (a.strings or a.t.data_type == onnx.TensorProto.STRING for a in node.attribute)
    return not (node.op_type.endswith("Encoder") and any(has_text))


def lowered(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a model with the same inputs and outputs, whose arithmetic has no `ai.onnx.ml`."""
    if not can_lower(model):
        return model
    model = _with_least_opset(
        inliner.inline_local_functions(model) if model.functions else copy_of(model)
    )
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    builder = Graph(set(_names(model)), opset)
    # ONNX infers nothing through most of these operators, so each pass learns more types.
    while _has_lowerable(model):
        if not _lower_some(model, builder, guesses=False):
            _lower_some(model, builder, guesses=True)
    shift_log_sums(model, builder)
    if not any(node.domain == ML for node in all_nodes(model)):
        _set_opsets(model, {e.domain: e.version for e in model.opset_import if e.domain != ML})
    return model


def _names(model: onnx.ModelProto) -> Iterator[str]:
    for graph in all_graphs(model):
        yield from (value.name for value in graph.input)
        yield from (tensor.name for tensor in graph.initializer)
        yield from (name for node in graph.node for name in (node.name, *node.output))


def _set_opsets(model: onnx.ModelProto, opsets: Mapping[str, int]) -> None:
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in opsets.items())


def _with_least_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    opsets = {"" if e.domain == "ai.onnx" else e.domain: e.version for e in model.opset_import}
    if model.ir_version < 4:  # its constants are listed as inputs, and must not become real ones
        inputs = onnx.GraphProto(input=real_inputs(model)).input
        del model.graph.input[:]
        model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, _LEAST_IR_VERSION)
    if all(node.domain not in ("", "ai.onnx") for node in all_nodes(model)):
        opsets[""] = max(opsets.get("", 0), _LEAST_OPSET)
    _set_opsets(model, opsets)
    if opsets[""] >= _LEAST_OPSET:
        return model
    try:
        converted = onnx.version_converter.convert_version(model, _LEAST_OPSET)
    except Exception as error:
        raise CannotLowerError(
            f"onnx cannot convert its opset {opsets['']} to {_LEAST_OPSET}: {describe(error)}"
        ) from error
    for part in ("output", "value_info"):  # it rewrites them from what it infers
        del getattr(converted.graph, part)[:]
        getattr(converted.graph, part).extend(getattr(model.graph, part))
    return converted


def _types_in(graph: onnx.GraphProto) -> dict[str, onnx.TypeProto.Tensor]:
    declared = {v.name: v.type for v in (*graph.output, *graph.value_info, *graph.input)}
    for tensor in graph.initializer:
        declared[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
    return {name: own.tensor_type for name, own in declared.items() if own.tensor_type.elem_type}


def _lower_some(model: onnx.ModelProto, builder: Graph, *, guesses: bool) -> bool:
    """Lower the nodes whose inputs have a known type and rank, or with `guesses` the first node."""
    inferred = [_types_in(g) for g in all_graphs(onnx.shape_inference.infer_shapes(model))]
    has_lowered = False
    for graph, own in zip(list(all_graphs(model)), inferred, strict=True):
        types = ChainMap(own, *inferred)
        ready = [
            place
            for place, node in enumerate(graph.node)
            if _is_lowerable(node)
            and (guesses or all(n in types and types[n].HasField("shape") for n in node.input))
        ]
        for place in reversed(ready[:1] if guesses else ready):
            parts = _replacement(graph.node[place], builder, types)
            del graph.node[place]
            for offset, node in enumerate(parts.node):
                graph.node.insert(place + offset, node)
            stored = {tensor.name for tensor in model.graph.initializer}
            model.graph.initializer.extend(t for t in parts.initializer if t.name not in stored)
            has_lowered = True
        if guesses and has_lowered:
            break
    return has_lowered


def _replacement(node: onnx.NodeProto, builder: Graph, types: Types) -> onnx.GraphProto:
    inputs, shapes = [], []
    for name in node.input:
        known = types.get(name)
        dtype = helper.tensor_dtype_to_np_dtype(known.elem_type) if known else UNKNOWN
        inputs.append(Value(builder, name, dtype, 0))
        has_shape = known is not None and known.HasField("shape")
        shapes.append([dim.dim_value for dim in known.shape.dim] if known and has_shape else None)
    operator = Operator(node, inputs, shapes)
    try:
        results = _LOWERINGS[node.op_type](operator)
    except (ValueError, LookupError) as error:
        raise operator.refusal(f"has attributes that do not fit together ({error})") from error
    named = {name: value.name for name, value in zip(node.output, results, strict=False) if name}
    builder.write(list(named.values()), parts := onnx.GraphProto())
    parts.node.extend(
        helper.make_node("Identity", [inner], [name], builder.new_name(f"lowered {node.op_type}"))
        for name, inner in named.items()
    )
    return parts
