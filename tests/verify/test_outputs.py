"""Which method each output of a given file stands for."""

import numpy as np
import onnx
import pytest
from editing import found, with_last_node, with_outputs
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import onnx_parity
from onnx_parity.frameworks.sklearn.conversion import export

X, KIND = load_wine(return_X_y=True)
X = scale(X).astype("f")
FITTED = LogisticRegression().fit(X, KIND)
NAMED = LogisticRegression().fit(X, np.array(["red", "rosé", "white"])[KIND])
GOOD = export(FITTED, X, "test", {"zipmap": False})
MARGINS = export(FITTED, X, "test", {"zipmap": False, "raw_scores": True})


@pytest.mark.parametrize("order", [("label", "probabilities"), ("probabilities", "label")])
def test_a_wrong_label_fails_wherever_it_stands(order):
    assert onnx_parity.check(FITTED, X, with_outputs(GOOD, *order), strict=True).verdict == "pass"
    constant = with_outputs(with_last_node(GOOD, "label", "Min", 0), *order)
    assert found(onnx_parity.check(FITTED, X, constant), "data").differences == ("label:values",)


@pytest.mark.parametrize(
    ("fitted", "model", "absent"),
    [
        (FITTED, with_outputs(GOOD, "label"), "no output for predict_proba"),
        (FITTED, MARGINS, "holds margins"),
        (NAMED, GOOD, "holds the index of each class"),
    ],
    ids=["probabilities", "softmax", "labels"],
)
def test_what_is_absent_is_a_warning_that_strict_fails(fitted, model, absent):
    report = onnx_parity.check(fitted, X, model)
    assert (report.verdict, found(report, "outputs").status) == ("pass", "warn")
    assert absent in found(report, "outputs").message
    assert onnx_parity.check(fitted, X, model, strict=True).verdict == "fail"


@pytest.mark.parametrize(("column", "verdict"), [(1, "pass"), (0, "fail")])
def test_only_the_positive_class_may_stand_alone(column, verdict):
    fitted = LogisticRegression().fit(X, KIND == 1)
    model = with_outputs(export(fitted, X, "test", {"zipmap": False}), "probabilities")
    model = with_last_node(model, "probabilities", "Gather", [column], axis=1)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    assert onnx_parity.check(fitted, X, model, strict=True).verdict == verdict


def with_class_list(name):
    model = with_outputs(GOOD, "probabilities")
    for node in model.graph.node:
        node.output[:] = ["unused" if output == "label" else output for output in node.output]
    classes = onnx.numpy_helper.from_array(FITTED.classes_.astype(np.int64))
    model.graph.node.append(onnx.helper.make_node("Constant", [], [name], value=classes))
    model.graph.output.append(onnx.helper.make_tensor_value_info(name, classes.data_type, [None]))
    return model


def test_the_list_of_classes_is_no_label():
    assert onnx_parity.check(FITTED, X, with_class_list("label")).verdict == "fail"
    unnamed = onnx_parity.check(FITTED, X, with_class_list("first"))
    assert "no output for predict." in found(unnamed, "outputs").message
    assert onnx_parity.check(FITTED, X, with_class_list("classes"), strict=True).verdict == "pass"
