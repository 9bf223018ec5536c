"""Every node of one operator in a real model, as a case of its own.

A node keeps its weights and attributes, and is fed what it gets when the whole model runs.
"""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from onnx_parity.catalogue.operators.case import Contents, NothingToCheckError, OperatorCase, Values
from onnx_parity.core.errors import UsageError, caused_by, unknown_name
from onnx_parity.core.suites.schema import Cut, Suite
from onnx_parity.engines.opening import open_session
from onnx_parity.graph import subgraphs
from onnx_parity.graph.reading import all_nodes, real_inputs
from onnx_parity.inputs.generated import generate
from onnx_parity.inputs.given import given_feeds
from onnx_parity.inputs.locations import fetch
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.inputs.readers.onnx_files import open_onnx
from onnx_parity.inputs.row_locations import fetch_rows


def cases(entry: Cut, suite: Suite) -> Iterator[OperatorCase]:
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        model = open_onnx(fetch(entry.onnx, suite.folder, Path(scratch), ["onnx"])).whole()
    nodes = [node for node in all_nodes(model) if node.op_type == entry.operator]
    if not nodes:
        problem = unknown_name("operator", entry.operator, {n.op_type for n in all_nodes(model)})
        raise UsageError(f"{entry.onnx} has nothing to cut. {problem}")
    on_top = [node for node in model.graph.node if node.op_type == entry.operator]
    values = functools.cache(lambda: _values(entry, suite, model, on_top))

    def contents(number: int) -> Contents:
        if number >= len(on_top):  # `all_nodes` gives the main graph's first
            raise NothingToCheckError("The node is in a subgraph or function, and cannot be cut.")
        return _cut(model, nodes[number], values(), entry.oracle)

    names = [(node.name or node.output[0]).strip("/").replace(":", "_") for node in nodes]
    for number, name in enumerate(names):
        case = f"{entry.case}/{name}" + (f"-{number}" if names.count(name) > 1 or not name else "")
        yield OperatorCase(case, entry.case, entry.operator, functools.partial(contents, number))


def _values(
    entry: Cut, suite: Suite, model: onnx.ModelProto, nodes: list[onnx.NodeProto]
) -> Values:
    """Run the model once, as far as the nodes, and return all that they read."""
    inputs = real_inputs(model)
    with tempfile.TemporaryDirectory(prefix="onnx-parity-") as scratch:
        if entry.data is None:
            feeds = generate(model, inputs, entry.shapes, suite.seed)
        else:
            data = fetch_rows(entry.data, suite.folder, Path(scratch))
            feeds = next(given_feeds(data, inputs, ReadOptions(), []))
    made = {name for node in model.graph.node for name in node.output}
    wanted = sorted(made & {name for node in nodes for name in subgraphs.reads(node)})
    if not wanted:
        return feeds
    front = subgraphs.exposing(model, inputs, wanted)
    try:
        session = open_session(suite.known_targets[entry.oracle], front.SerializeToString())
        return feeds | dict(session.run({v.name: feeds[v.name] for v in front.graph.input}))
    except Exception as error:
        raise caused_by(
            error,
            f"{entry.onnx} does not run as far as these nodes",
            f"Set `data` or `shapes` for {entry.name}.",
        ) from error


def _cut(model: onnx.ModelProto, node: onnx.NodeProto, values: Values, oracle: str) -> Contents:
    varying = subgraphs.varying(model, (value.name for value in real_inputs(model)))
    read: dict[str, Any] = {name: values[name] for name in subgraphs.reads(node) if name in values}
    feeds = {name: v for name, v in read.items() if name in varying or isinstance(v, list)}
    piece = subgraphs.piece(
        model,
        [node],
        [subgraphs.typed_like(name, value) for name, value in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in node.output if name],
        {name: value for name, value in read.items() if name not in feeds},
    )
    return Contents(piece, [(feeds, None)], oracle)
