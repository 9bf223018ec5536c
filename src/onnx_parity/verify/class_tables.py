"""Compares a file's lists of class labels with the model's, since no row may reach a rare class."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnx

from onnx_parity.graph.reading import all_nodes

_FEW = 0.25  # a list that differs in more places is another one, such as the classes' indices


def wrong_labels(model: onnx.ModelProto, classes: Sequence[Any]) -> Iterator[str]:
    """Describe each place where a list of the file is the model's classes but for a few."""
    for owner, labels in _lists(model, len(classes)):
        places = [n for n, label in enumerate(labels) if label != classes[n]]
        if len(places) <= _FEW * len(classes) and labels != list(range(len(classes))):
            yield from (f"{owner} has another label for the class at index {n}" for n in places)


def _lists(model: onnx.ModelProto, length: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield the operators' labels, and the tables from which an index picks one."""
    tables = {t.name: t for t in model.graph.initializer if list(t.dims) == [length]}
    picked = {name for n in model.graph.node if n.op_type == "ArgMax" for name in n.output}
    for node in all_nodes(model):
        for own in (a for a in node.attribute if a.name.startswith("classlabels_")):
            if len(labels := [*own.ints, *map(bytes.decode, own.strings)]) == length:
                yield node.op_type, labels
        is_lookup = node.op_type in ("Gather", "ArrayFeatureExtractor")
        if is_lookup and node.input[0] in tables and node.input[1] in picked:
            yield node.op_type, onnx.numpy_helper.to_array(tables[node.input[0]]).tolist()
