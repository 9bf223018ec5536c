"""What `inspect` says of a model."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from onnx_parity.core.comparator.leaves import Array, kind_of
from onnx_parity.core.comparator.tolerance import widened
from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.opening import open_session
from onnx_parity.graph.reading import all_nodes, element_name, real_inputs, to_text
from onnx_parity.inputs.given import given_feeds
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.inputs.readers.onnx_files import open_onnx


def inspect(
    suite: Suite, path: Path, data: Path | None, reading: ReadOptions
) -> dict[str, dict[str, str]]:
    """Return sections of named lines."""
    file = open_onnx(path)
    model, graph = file.proto, file.proto.graph
    operators = Counter(".".join(filter(None, (n.domain, n.op_type))) for n in all_nodes(model))
    sections = {
        "Model": {
            "graph": graph.name,
            "producer": f"{model.producer_name} {model.producer_version}",
            "IR version": str(model.ir_version),
            "size": f"{file.size:,} bytes" + (", with external data" if file.data_files else ""),
        },
        "Opsets": {opset.domain or "ai.onnx": str(opset.version) for opset in model.opset_import},
        "Inputs": {value.name: to_text(value.type) for value in real_inputs(model)},
        "Outputs": {value.name: to_text(value.type) for value in graph.output},
        "Initializers": {
            t.name: f"{element_name(t.data_type)}{list(t.dims)}" for t in graph.initializer
        },
        "Operators": {name: str(count) for name, count in operators.most_common()},
    }
    if data is not None:
        notes: list[str] = []
        batches = given_feeds(data, real_inputs(model), reading, notes)
        feeds = next(batches)
        try:
            outputs = open_session(suite.primary, path, suite.folder)(feeds)
        except Exception as error:
            raise ParityError(f"Could not run the model: {describe(error)}") from error
        title = "Values" if next(batches, None) is None else "Values, for the first batch only"
        sections[title] = {name: ", ".join(_summary(array)) for name, array in outputs.items()}
    return sections


def _summary(array: Array) -> Iterator[str]:
    is_text = kind_of(array) == "string"
    yield f"{'string' if is_text else array.dtype}{list(array.shape)}"
    if (
        kind_of(array) != "float" and len(counts := Counter(array.ravel().tolist())) <= 10
    ) or is_text:
        yield from (f"{value!r:.40} x{count}" for value, count in counts.most_common(10))
        return
    values = widened(array).real
    if (finite := values[np.isfinite(values)]).size:
        yield f"min {finite.min():.6g}, mean {finite.mean():.6g}, max {finite.max():.6g}"
    if finite.size < values.size:
        yield f"{np.isnan(values).sum()} NaN, {np.isinf(values).sum()} infinite"
