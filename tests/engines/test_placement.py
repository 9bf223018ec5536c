"""Which placements count as a run on the device."""

import pytest

from onnx_parity.engines.placement import Node, Placement


@pytest.mark.parametrize(
    ("device", "cpu", "main"),
    [
        ("Cast Reshape Identity", "", "cpu"),
        ("Cast", "SVMRegressor", "cpu"),
        ("Sub Mul MatMul Softmax", "TreeEnsembleClassifier", "cpu"),
        ("Add Relu Softmax Sub", "MatMul", "cpu"),
        ("MatMul MatMul", "Gemm", "cpu"),
        ("Add", "Exp Sub Mul", "cpu"),
        ("MatMul Add", "Scaler LabelEncoder OneHotEncoder ZipMap", "device"),
        ("Conv " * 20, "Conv", "device"),
        ("Sub Div", "Cast Shape Gather", "device"),
    ],
)
def test_where_the_main_computation_ran(device, cpu, main):
    sides = (tuple(Node(name, "", "") for name in side.split()) for side in (device, cpu))
    assert Placement(*sides).computing().to_dict()["main"] == main
