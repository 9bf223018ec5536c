"""Control flow, sequences and sparse initializers."""

from collections.abc import Iterator

import numpy as np
import onnx

from onnx_parity.catalogue.operators.case import OperatorCase
from onnx_parity.catalogue.operators.edges.builders import (
    f32,
    from_model,
    graph,
    i64,
    node,
    normal,
    parsed,
)

_IF = """(bool C, float[2, 3] X) => (float[2, 3] Y) {
    outer = Mul(X, X)
    Y = If(C) <
        then_branch = yes () => (float[2, 3] sum) { sum = Add(outer, X) },
        else_branch = no () => (float[2, 3] rest) { rest = Sub(X, outer) }
    >
}"""
_LOOP = """(int64 N, float[3] X) => (float[M, 3] Y) {
    first = SequenceConstruct(X)
    yes = Constant <value = bool {1}> ()
    all = Loop(N, %s, first) <
        body = step (int64 i, bool going, seq(float[3]) so_far) => (bool on, seq(float[3]) more) {
            on = Identity(going)
            last = SequenceAt(so_far, i)
            twice = Add(last, last)
            more = SequenceInsert(so_far, twice)
        }
    >
    Y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
}"""
_RUNNING_SUM = """(float[3] S, float[5, 3] X) => (float[3] T, float[5, 3] Y) {
    T, Y = Scan(S, X) <
        num_scan_inputs = 1, scan_input_directions = [%d],
        body = adding (float[3] sum, float[3] row) => (float[3] next, float[3] shown) {
            next = Add(sum, row)
            shown = Identity(next)
        }
    >
}"""
_DISTANCES = """(float[4, 3] A, float[5, 3] B) => (float[4, 5] D) {
    same, D = Scan(A, B) <
        num_scan_inputs = 1, scan_output_axes = [1],
        body = measuring (float[4, 3] all, float[3] row) => (float[4, 3] kept, float[4] squares) {
            kept = Identity(all)
            apart = Sub(all, row)
            axes = Constant <value_ints = [1]> ()
            squares = ReduceSumSquare <keepdims = 0> (apart, axes)
        }
    >
}"""


def cases() -> Iterator[OperatorCase]:
    x = normal(2, 3)
    yield graph("If", "captured-then", _IF, np.array(True), x, gives=[x * x + x])
    yield graph("If", "captured-else", _IF, np.array(False), x, gives=[x - x * x])
    for name, trips, condition in (
        ("sequence", 3, "yes"),
        ("sequence-no-trips", 0, "yes"),
        ("sequence-no-condition", 3, '""'),
    ):
        doubled = f32(np.outer(2 ** np.arange(trips + 1), x[0]))
        yield graph("Loop", name, _LOOP % condition, i64(trips), x[0], gives=[doubled])
    rows, points = normal(5, 3), normal(4, 3)
    for name, backwards in (("running-sum", 0), ("running-sum-backwards", 1)):
        sums = x[0] + (rows[::-1] if backwards else rows).cumsum(axis=0)
        yield graph("Scan", name, _RUNNING_SUM % backwards, x[0], rows, gives=[sums[-1], sums])
    squares = ((points[:, None] - rows) ** 2).sum(axis=-1)
    yield graph("Scan", "pairwise-distances", _DISTANCES, points, rows, gives=[squares])
    yield node("SplitToSequence", "uneven", rows, i64(2), gives=[np.split(rows, [2, 4])])
    yield node(
        "SplitToSequence", "with-empty", rows, i64([1, 0, 4]), gives=[np.split(rows, [1, 1])]
    )
    yield node("SplitToSequence", "dropped-axis", rows, gives=[list(rows.T)], axis=-1, keepdims=0)
    for name, places in (("flat", [1, 5]), ("coordinates", [[0, 1], [1, 2]])):
        model = parsed("(float[2, 3] X) => (float[2, 3] Y) { Y = Add(X, W) }")
        values, indices = map(onnx.numpy_helper.from_array, (f32([7, -3]), i64(places)), "WI")
        model.graph.sparse_initializer.append(
            onnx.helper.make_sparse_tensor(values, indices, [2, 3])
        )
        sums = x + f32([[0, 7, 0], [0, 0, -3]])
        yield from_model("Add", f"sparse-initializer-{name}", model, [x], [sums])
