"""Runs a model with all of its inner values exposed, and tells whether two values agree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import onnx

from onnx_parity.core.comparator.diff import Diff, compare
from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of, output_of
from onnx_parity.core.comparator.tolerance import ScaledTolerance, pooled, scales_of, widened
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.opening import open_session
from onnx_parity.engines.session import Feeds
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import real_inputs


def declared(
    model: onnx.ModelProto, names: Iterable[str], like: Leaves
) -> list[onnx.ValueInfoProto]:
    """Return output declarations for `names`, typed if possible: some engines cannot infer it."""
    own = {value.name: value for value in model.graph.output}
    return [
        own.get(name)
        or (
            subgraphs.typed_like(name, like[name])
            if name in like
            else onnx.ValueInfoProto(name=name)
        )
        for name in names
    ]


def run_piece(side: OnnxRunner, piece: onnx.ModelProto, values: Feeds, like: Leaves) -> Leaves:
    session = open_session(side.spec, piece.SerializeToString(), side.folder)
    return session({value.name: values[value.name] for value in piece.graph.input}, like)


def trace(side: OnnxRunner, feeds: Feeds, like: Leaves | None = None) -> Leaves:
    """Return the file's inputs and every value of its main graph, under its own names."""
    model, own = side.model, side.own_feeds(feeds)
    nodes = subgraphs.needed_for(model, (value.name for value in model.graph.output))
    outputs = declared(model, (name for n in nodes for name in n.output if name), like or {})
    piece = subgraphs.piece(model, nodes, real_inputs(model), outputs)
    tensors = {name: value for name, value in own.items() if isinstance(value, np.ndarray)}
    return tensors | run_piece(side, piece, own, like or {})


def by_value(leaves: Leaves) -> dict[str, Leaves]:
    """Group leaves by the graph value that they belong to, keyed by their name's suffix."""
    grouped: dict[str, Leaves] = defaultdict(dict)
    for name, leaf in leaves.items():
        grouped[output_of(name)][name.removeprefix(output_of(name))] = leaf
    return dict(grouped)


def inner_diff(expected: Leaves, actual: Leaves, outer: ScaledTolerance) -> Diff:
    """Compare intermediate values as strictly as the outputs, each at its own scale."""
    if outer.bitwise:
        return compare(expected, actual, outer)
    plain = ScaledTolerance(
        scales=scales_of(expected), least_relative_bound=outer.least_relative_bound
    )
    return compare(expected, actual, pooled(plain, expected))


def equals_of(value: Array, among: Leaves, outer: ScaledTolerance) -> Iterator[str]:
    """Yield the names of the tensors that hold `value`, in whatever shape."""
    outer = replace(outer, bitwise=False)
    for name, other in among.items():
        if other.size != value.size or not value.size or _clearly_differ(value, other):
            continue
        if inner_diff({"": value}, {"": other.reshape(value.shape)}, outer).agrees:
            yield name


def _clearly_differ(a: Array, b: Array) -> bool:
    if "string" in (kind_of(a), kind_of(b)):
        return kind_of(a) != kind_of(b)
    with np.errstate(all="ignore"):
        sums = [float(np.abs(widened(array)).sum()) for array in (a, b)]
    return abs(sums[0] - sums[1]) > 0.05 * max(sums) + 1e-30


def name_of(node: onnx.NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)
