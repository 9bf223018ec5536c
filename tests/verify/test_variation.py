"""Agreement on NaN, or on one constant, is no pass."""

import numpy as np
import onnx
import pytest
from editing import attribute, found, with_items, with_last_node
from sklearn.svm import SVR

import onnx_parity
from onnx_parity.convert.stock import export
from onnx_parity.transforms.lowering.model import lowered


def graph(body):
    header = '<ir_version: 9, opset_import: ["": 18]> g (float[N, 3] x) => (float[N, 3] y)'
    return onnx.parser.parse_model(f"{header} {{ {body} }}")


def test_inputs_move_to_where_the_graph_is_defined():
    root = graph("k = Constant<value_float = 5000.0>() d = Sub(x, k) y = Sqrt(d)")
    assert onnx_parity.compare(root, root).verdict == "pass"
    assert (
        onnx_parity.compare(root, with_last_node(root, "y", "Mul", np.float32(2))).verdict == "fail"
    )


def test_inputs_come_from_the_support_vectors():
    rng = np.random.default_rng(4)
    rows = rng.normal([300, 70_000], 5, size=(100, 2)).astype("f")
    good = export(SVR(gamma=0.02).fit(rows, rows[:, 0] - 300), rows, "test", {})
    count = len(attribute(good, "coefficients").floats)
    bad = with_items(good, "coefficients", dict.fromkeys(range(count), lambda weight: -weight))
    assert [onnx_parity.compare(good, other).verdict for other in (good, bad)] == ["pass", "fail"]


def test_an_output_that_never_moves_is_incomplete():
    undefined = graph("a = Abs(x) n = Neg(a) e = Exp(n) m = Neg(e) y = Log(m)")
    assert onnx_parity.compare(undefined, undefined).verdict == "incomplete"
    flat = graph("a = Sin(x) k = Constant<value_float = 2.0>() y = Max(a, k)")
    report = onnx_parity.compare(flat, flat)
    assert report.verdict == "incomplete"
    assert "--data" in found(report, "variation").message


def test_a_graph_that_ignores_its_input_may_be_constant():
    zeros = graph("s = Shape(x) y = ConstantOfShape(s)")
    assert onnx_parity.compare(zeros, zeros).verdict == "pass"


@pytest.mark.parametrize(("spread", "gamma"), [(500, 0.02), (1e6, "scale")])
def test_inputs_come_from_the_vectors_of_a_lowered_kernel(spread, gamma):
    rows = np.random.default_rng(4).normal([300, 70_000, 4], spread, size=(60, 3)).astype("f")
    good = export(SVR(gamma=gamma).fit(rows, np.sin(rows[:, 0])), rows, "test", {})
    count = len(attribute(good, "coefficients").floats)
    bad = with_items(good, "coefficients", dict.fromkeys(range(count), lambda weight: weight * 1.1))
    pairs = [(good, good), (lowered(good), good), (lowered(good), bad)]
    assert [onnx_parity.compare(a, lowered(b)).verdict for a, b in pairs] == [
        "pass",
        "pass",
        "fail",
    ]
