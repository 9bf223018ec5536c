"""Reads the trees of a lowered file back from their tables."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields

import onnx

from onnx_parity.graph import subgraphs
from onnx_parity.graph.builder import Graph
from onnx_parity.graph.values import Value
from onnx_parity.trees.table import Tree
from onnx_parity.trees.walk import NAME, Walk


def table_read_by(node: onnx.NodeProto) -> str | None:
    title, _, rest = node.name.partition(": ")
    return rest.partition(" ")[0] if title == NAME else None


def lowered_trees(model: onnx.ModelProto) -> Iterator[tuple[str, list[Tree], list[str]]]:
    """Yield each walk's input, its trees, and the values that it computes on the way.

    The nodes' names only say where to look. A walk counts if building it anew from its tables
    gives the very nodes of the file, since equal tables prove nothing about other nodes.
    """
    nodes = model.graph.node
    inputs = {node.input[0] for node in nodes if table_read_by(node) == "features"}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for last in (node for node in nodes if table_read_by(node) == "values"):
        own = subgraphs.needed_for(model, last.output, inputs)
        sources = inputs.intersection(name for node in own for name in node.input)
        if len(sources) != 1 or (walk := _walk_in(own, constants)) is None:
            continue  # another tool has changed it
        [source] = sources
        again = Graph([source])
        leaves = walk.leaves(Value(again, source, walk.thresholds.dtype, 1))
        again.write([leaves.name], built := onnx.GraphProto())
        theirs = _fingerprint(list(built.node), {t.name: t for t in built.initializer})
        if _fingerprint(own, constants) != theirs:
            continue
        try:
            trees = walk.trees()
        except ValueError:  # which it raises for tables that hold no trees
            continue
        yield source, trees, [name for node in own for name in node.output]


def _walk_in(nodes: list[onnx.NodeProto], constants: dict[str, onnx.TensorProto]) -> Walk | None:
    """Return None unless the nodes read a full set of tables."""
    tables = {
        table: next(constants[name] for name in node.input if name in constants)
        for node in nodes
        if (table := table_read_by(node)) and constants.keys() & set(node.input)
    }
    every = {field.name: field.default for field in fields(Walk) if field.name != "depth"}
    needed = {name for name, default in every.items() if default is not None}
    if set(tables) not in (needed, set(every)) or not all(t.dims for t in tables.values()):
        return None
    depth = Counter(map(table_read_by, nodes))["children"]
    return Walk(depth, **{key: onnx.numpy_helper.to_array(t) for key, t in tables.items()})


def _fingerprint(nodes: list[onnx.NodeProto], constants: dict[str, onnx.TensorProto]) -> bytes:
    """Return a hash of what the last node computes, whatever the values are named."""
    found = {}
    for name in {name for node in nodes for name in node.input} & constants.keys():
        array = onnx.numpy_helper.to_array(constants[name])
        found[name] = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    for node in nodes:
        parts = [found[name].digest() if name in found else name.encode() for name in node.input]
        parts += [attribute.SerializeToString() for attribute in node.attribute]
        found[node.output[0]] = hashlib.sha256(repr((node.domain, node.op_type, parts)).encode())
    return found[nodes[-1].output[0]].digest()
