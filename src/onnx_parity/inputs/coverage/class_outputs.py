"""Reads a model's outputs as a probability for each class, where they can hide a wrong weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array, Leaves, kind_of
from onnx_parity.graph.reading import all_nodes
from onnx_parity.inputs.columns import Columns
from onnx_parity.inputs.probes.context import ProbeContext

_MOST_LABELS = 32  # more values are a measure, such as a rounded price
_DECIDING = ("ArgMax", "Exp", "LinearClassifier", "Sigmoid", "Softmax", "SVMClassifier")

Ask = Callable[[Columns], Leaves | None]  # the reference's outputs, unless it refuses the rows


@dataclass(frozen=True)
class ClassOutputs:
    ask: Ask
    names: list[str]
    are_labels: bool = False  # as far as the real rows show
    labels: Sequence[str] = ()  # those of the real rows, unless they could be probabilities

    def probabilities(self, columns: Columns) -> Array | None:
        """Return a column for each class. A label is a probability of 1 for its class."""
        if (leaves := self.ask(columns)) is None:
            return None
        parts = [leaves[name].reshape(len(columns[0]), -1) for name in self.names]
        if self.labels:
            return np.asarray(_as_texts(parts)[:, None] == self.labels, float)
        return np.hstack(parts).astype(float)


def class_outputs(context: ProbeContext, file: onnx.ModelProto, ask: Ask) -> ClassOutputs | None:
    """Return None if the outputs show each weight, or if trees or stored rows decide them.

    Those have their own coverage, and their probabilities are 0 or 1 without saturating.
    """
    structure = context.structure
    if structure.library_trees or structure.neighbours or any(own.tree for own in structure.splits):
        return None
    if not (structure.linear_labels or _decides(file)):
        return None
    leaves = {
        name: leaf.reshape(context.rows, -1)
        for name, leaf in (ask(context.columns) or {}).items()
        if leaf.shape[:1] == (context.rows,) and leaf.size
    }
    floats = {name: leaf for name, leaf in leaves.items() if kind_of(leaf) == "float"}
    # One column of whole numbers is a label.
    scores = {
        n: own for n, own in floats.items() if own.shape[1] > 1 or (own > np.floor(own)).any()
    }
    if scores:
        names = [name for name, own in scores.items() if not ((own < 0) | (own > 1)).any()]
        return ClassOutputs(ask, names) if names else None
    if sure := [name for name, own in floats.items() if np.isin(own, (0, 1)).all()]:
        return ClassOutputs(ask, sure, are_labels=True)
    labels = np.unique(_as_texts(list(leaves.values()))).tolist()
    return (
        ClassOutputs(ask, list(leaves), True, labels) if 0 < len(labels) <= _MOST_LABELS else None
    )


def doubt_of(probabilities: Array) -> Array:
    """Return how far each lies from 0 and from 1."""
    nearest: Array = np.minimum(np.abs(probabilities), np.abs(1 - probabilities))
    return np.nan_to_num(nearest)


def _decides(file: onnx.ModelProto) -> bool:
    return any(
        node.op_type in _DECIDING
        or any(own.name == "post_transform" and own.s != b"NONE" for own in node.attribute)
        for node in all_nodes(file)
    )


def _as_texts(parts: list[Array]) -> Array:
    return np.array([repr(row) for row in zip(*(own.tolist() for own in parts), strict=True)])
