"""Lowers tree ensembles."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.graph.values import DOUBLE, FLOAT, INT, Value, joined
from onnx_parity.transforms.lowering.operator import UNKNOWN, Operator
from onnx_parity.transforms.lowering.scores import of_two_classes, transformed
from onnx_parity.trees.from_operators import trees_of
from onnx_parity.trees.table import Tree
from onnx_parity.trees.walk import walk_of

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")  # by `TreeEnsemble`'s codes
# How each joins two results, and the value that changes neither.
_JOINS = {"Sum": ("Add", 0.0), "Min": ("Min", np.inf), "Max": ("Max", -np.inf)}
_MOST_VALUES = 2048  # for each row, at one time. More trees take several walks.


def regressor(operator: Operator) -> list[Value]:
    count, given = operator.setting("n_targets", 1), operator.setting("aggregate_function", "SUM")
    scores = _aggregated(operator, count, _AGGREGATES[given] if isinstance(given, int) else given)
    if len(base := _base(operator)):
        scores = scores + base
    dtype = operator.x.dtype if operator.node.op_type == "TreeEnsemble" else FLOAT
    if dtype == UNKNOWN:
        raise operator.refusal("has an input of unknown type")
    return [transformed(operator, scores, count).cast(dtype)]


def classifier(operator: Operator) -> list[Value]:
    count, base = len(operator.labels), _base(operator)
    if count == 2:
        index, scores = _two_classes(operator, base)
    else:
        sums = _aggregated(operator, count)
        sums = sums + np.pad(base, (0, count - len(base))) if len(base) else sums
        index, scores = sums.argmax(), transformed(operator, sums, count)
    return [operator.label(index), scores.cast(FLOAT)]


def _base(operator: Operator) -> Array:
    return operator.array("base_values", "base_values_as_tensor")


def _two_classes(operator: Operator, base: Array) -> tuple[Value, Value]:
    """The standard leaves open what leaves for two classes mean. This is onnxruntime's reading."""
    ids = np.unique(operator.array("class_ids")).tolist()
    weights = operator.array("class_weights", "class_weights_as_tensor")
    is_probability = len(ids) == 1 and bool((weights >= 0).all())
    if ids == [0]:
        score = _aggregated(operator, 1)
        score = score + base[:1] if len(base) else score
        if len(base) == 2:
            scores = transformed(operator, joined([score, score * 0]), 2)
        else:
            scores = of_two_classes(operator, score, is_probability=is_probability)
    elif len(base) == 2 and ids == [1]:
        raise operator.refusal("has two base values, and leaves for the second class only")
    else:
        sums = replace(_aggregated(operator, 2), width=2)
        if len(base) == 2:
            score = sums.columns([0]) + base[1]
            sums = joined([-score, score])
        else:
            score = sums.columns([1])
            sums = sums + np.r_[base, 0] if len(base) and 0 in ids else sums
        scores = transformed(operator, sums, 2)
    return (score > (0.5 if is_probability else 0)).cast(INT), scores


def _aggregated(operator: Operator, count: int, aggregate: str = "SUM") -> Value:
    """Return, for each of `count` outputs, the aggregate of the leaves that each row reaches."""
    if aggregate not in _AGGREGATES:
        raise operator.refusal(f"has the unknown aggregate_function {aggregate}")
    x = operator.rows(DOUBLE if operator.x.dtype in (DOUBLE, UNKNOWN) else FLOAT)
    how = "Sum" if aggregate == "AVERAGE" else aggregate.title()
    join, neutral = _JOINS[how]
    trees = _trees(operator.node, count, neutral)
    parts = []
    for group, shape in _groups(trees, count, neutral):
        leaves = walk_of(group, x.dtype, neutral).leaves(x).reshaped(-1, *shape)
        parts.append(leaves.reduced(f"Reduce{how}", axis=1, keepdims=0))
    total = functools.reduce(lambda one, other: one.op(join, other), parts)
    if neutral:  # an output that no leaf has a value for
        return total.replaced(total.equals(neutral), 0)
    return total / len(trees) if aggregate == "AVERAGE" else total


def _trees(node: onnx.NodeProto, count: int, neutral: float) -> list[Tree]:
    """Return the trees with `count` values in each leaf, and `neutral` where a leaf has none."""
    trees = trees_of(node)
    values = [tree.values for tree in trees]
    if neutral:
        marks = trees_of(node, counts_weights=True)
        values = [np.where(m.values, v, neutral) for m, v in zip(marks, values, strict=True)]
    more = ((0, 0), (0, count - values[0].shape[1]))
    return [
        replace(tree, values=np.pad(own, more, constant_values=neutral))
        for tree, own in zip(trees, values, strict=True)
    ]


def _groups(
    trees: Sequence[Tree], count: int, neutral: float
) -> Iterator[tuple[list[Tree | None], tuple[int, int]]]:
    """Yield the trees of each walk, and the rounds and outputs that its leaves make up.

    A boosted tree adds to one output only. Such trees stand side by side, one for each output.
    """
    used = [np.flatnonzero((tree.values[~tree.inner] != neutral).any(axis=0)) for tree in trees]
    rounds: list[list[Tree | None]] = [[tree] for tree in trees]
    if count > 1 and all(len(outputs) <= 1 for outputs in used):
        by_output: list[list[Tree]] = [[] for _ in range(count)]
        for tree, outputs in zip(trees, used, strict=True):
            output = int(outputs[0]) if len(outputs) else 0
            by_output[output].append(replace(tree, values=tree.values[:, [output]]))
        longest = max(map(len, by_output))
        rounds = [[own[n] if n < len(own) else None for own in by_output] for n in range(longest)]
    size = max(_MOST_VALUES // count, 1)
    for start in range(0, len(rounds), size):
        own = rounds[start : start + size]
        yield [tree for side_by_side in own for tree in side_by_side], (len(own), count)
