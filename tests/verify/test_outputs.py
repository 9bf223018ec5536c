"""Which method each output of a given file stands for."""

import copy
import re
import shlex

import numpy as np
import onnx
import pytest
from editing import found, with_last_node, with_outputs
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import scale

import onnx_parity
from onnx_parity.convert.stock import export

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


def test_absent_probabilities_are_a_warning_that_strict_fails():
    report = onnx_parity.check(FITTED, X, with_outputs(GOOD, "label"))
    assert (report.verdict, found(report, "outputs").status) == ("pass", "warn")
    assert "no output for predict_proba" in found(report, "outputs").message
    assert onnx_parity.check(FITTED, X, with_outputs(GOOD, "label"), strict=True).verdict == "fail"


def renamed(model, **names):
    model = copy.deepcopy(model)
    for output in (output for output in model.graph.output if output.name in names):
        model.graph.node.add(op_type="Identity", input=[output.name], output=[names[output.name]])
        output.name = names[output.name]
    return model


def with_copy(model, output, name):
    model = copy.deepcopy(model)
    model.graph.output.append(next(own for own in model.graph.output if own.name == output))
    model.graph.node.add(op_type="Identity", input=[output], output=[name])
    model.graph.output[-1].name = name
    return model


def quick(fitted, model, rows=X, **more):
    return onnx_parity.check(fitted, rows, model, skip_probes=["*"], **more)


def advised_outputs(report):
    flags = re.findall(r"`--output (.*?)`", found(report, "data").message)
    return dict(shlex.split(flag)[0].split("=") for flag in flags)


SHIFTED = LogisticRegression().fit(X, KIND + 1)
TWO = LogisticRegression().fit(X, KIND == 1)
NEGATIVE = with_outputs(export(TWO, X, "test", {"zipmap": False}), "probabilities")
NEGATIVE = with_last_node(NEGATIVE, "probabilities", "Gather", [0], axis=1)
NEGATIVE.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
OTHER_FORMS = {
    "margins": (FITTED, MARGINS, {"probabilities": "decision_function"}),
    "logits": (FITTED, renamed(MARGINS, probabilities="logits"), {"logits": "decision_function"}),
    "indices for text": (NAMED, GOOD, {"label": "predict as indices"}),
    "indices for numbers": (SHIFTED, GOOD, {"label": "predict as indices"}),
    "indices in a ZipMap": (
        NAMED,
        export(FITTED, X, "test", {}),
        {"output_label": "predict as indices"},
    ),
    "the negative class": (TWO, NEGATIVE, {"probabilities": "predict_proba[:, 0]"}),
}


@pytest.mark.parametrize("name", OTHER_FORMS)
def test_another_form_fails_and_the_advised_flag_makes_it_pass(name):
    fitted, model, meant = OTHER_FORMS[name]
    report = quick(fitted, model)
    assert report.verdict == "fail"
    assert meant.items() <= advised_outputs(report).items()
    assert quick(fitted, model, outputs=meant, strict=True).verdict == "pass"


def test_a_stated_output_is_still_compared():
    meant = {"probabilities": "margins"}
    onnx_parity.assert_parity(FITTED, X, MARGINS, outputs=meant)
    scaled = with_last_node(MARGINS, "probabilities", "Mul", np.float32(1.001))
    assert [quick(FITTED, model, outputs=meant).verdict for model in (scaled, GOOD)] == ["fail"] * 2


@pytest.mark.parametrize("name", ["probabilities", "y"])
def test_equal_values_do_not_turn_probabilities_into_labels(name):
    """On the first 100 rows the forest is sure, and a file of rounded probabilities is right."""
    forest = RandomForestClassifier(5, random_state=0).fit(X, (KIND == 1) * 1)
    rows = X[np.argsort(-np.abs(forest.predict_proba(X)[:, 1] - 0.5))]
    model = with_outputs(export(forest, X, "test", {"zipmap": False}), "probabilities")
    model = with_last_node(model, "probabilities", "Gather", [1], axis=1)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    rounded = with_last_node(model, "probabilities", "Round", 0)
    del rounded.graph.node[-1].input[1]
    model, rounded = (renamed(own, probabilities=f"{name}_") for own in (model, rounded))
    assert [quick(forest, own, rows).verdict for own in (model, rounded)] == ["pass", "fail"]


def test_a_broken_output_is_no_extra():
    twice = with_copy(GOOD, "probabilities", "class_probabilities")
    cut = with_last_node(twice, "class_probabilities", "Gather", [0, 1], axis=1)
    cut.graph.output[-1].type.tensor_type.shape.dim[1].dim_value = 2
    assert [quick(FITTED, own).verdict for own in (twice, cut)] == ["pass", "fail"]
    unnamed = renamed(cut, class_probabilities="embedding")
    assert found(quick(FITTED, unnamed), "unmatched-outputs").status == "skipped"
    assert quick(FITTED, with_outputs(unnamed, "label", "embedding")).verdict == "fail"
    report = quick(FITTED, cut, outputs={"class_probabilities": "none"})
    assert (report.verdict, found(report, "unmatched-outputs").status) == ("pass", "skipped")


def test_an_output_for_each_class_is_found_by_its_name():
    model = export(NAMED, X, "test", {"zipmap": "columns"})
    label, *columns = (output.name for output in model.graph.output)
    model = renamed(
        model, **{own: f"p_{c}" for own, c in zip(columns, NAMED.classes_, strict=True)}
    )
    assert quick(NAMED, with_outputs(model, "p_white", label, "p_red", "p_rosé")).verdict == "pass"
    swapped = renamed(model, p_red="q_white", p_white="q_red", p_rosé="q_rosé")
    assert quick(NAMED, swapped).verdict == "fail"


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"probability": "predict_proba"}, "Did you mean 'probabilities'"),
        ({"label": "predict_label"}, "Choose from: predict, predict_proba, decision_function"),
        ({"label": "fit"}, "gives no answers"),
        ({"probabilities": "proba[3]"}, "the columns 0 to 2"),
        (["label=predict"], "as a dict"),
    ],
)
def test_unknown_outputs_and_methods_are_named(outputs, message):
    with pytest.raises(onnx_parity.UsageError, match=message):
        quick(FITTED, GOOD, outputs=outputs)


def test_export_only_confirms_its_outputs():
    assert onnx_parity.export(FITTED, X, "m.onnx", outputs={"label": "predict"}).verdict == "pass"
    with pytest.raises(onnx_parity.UsageError, match="stands for predict_proba"):
        onnx_parity.export(FITTED, X, "m.onnx", outputs={"probabilities": "margins"})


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
    assert advised_outputs(quick(FITTED, with_class_list("first"))) == {"first": "classes_"}
    assert quick(FITTED, with_outputs(with_class_list("classes"), "classes")).verdict == "fail"
    assert onnx_parity.check(FITTED, X, with_class_list("classes"), strict=True).verdict == "pass"


CHURN = LogisticRegression().fit(X, np.where(KIND == 1, "stay", "churn"))
MOSTLY = LogisticRegression(C=1e-3).fit(X, np.sign(np.arange(len(X)) % 20))
BOTH = "both = Concat<axis=1>(n, d) probabilities = Sigmoid(both) "


def linear(fitted, outputs, body):
    """Return a file in which `d` is the linear part, and `n` its negative."""
    types = {"label": "int64[N]", "probabilities": "float[N, 2]"}
    declared = ", ".join(f"{types.get(name, 'float[N, 1]')} {name}" for name in outputs)
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g (float[N, 13] X) => ({declared}) '
        f"{{ d = Gemm<transB=1>(X, w, b) n = Neg(d) {body} }}"
    )
    for name, value in (("w", np.atleast_2d(fitted.coef_)), ("b", np.ravel(fitted.intercept_))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.astype("f"), name))
    return model


@pytest.mark.parametrize(
    ("fitted", "name", "right", "wrong"),
    [
        (CHURN, "prob_churn", "n", "d"),
        (CHURN, "churnScore", "n", "d"),
        (CHURN, "stay_probability", "d", "n"),
        (TWO, "output_0", "d", "n"),
    ],
)
def test_a_class_in_the_name_chooses_the_column(fitted, name, right, wrong):
    models = (linear(fitted, [name], f"{name} = Sigmoid({own})") for own in (right, wrong))
    assert [quick(fitted, model).verdict for model in models] == ["pass", "fail"]


@pytest.mark.parametrize("name", ["p_1", "proba_1", "p_stay"])
def test_a_further_probability_of_one_class_is_compared(name):
    bodies = (f"{BOTH} {name} = {last}" for last in ("Sigmoid(d)", "Identity(d)", "Sigmoid(n)"))
    models = (linear(CHURN, ["probabilities", name], body) for body in bodies)
    assert [quick(CHURN, model).verdict for model in models] == ["pass", "fail", "fail"]


@pytest.mark.parametrize("name", ["margin", "output"])
def test_right_values_further_back_do_not_excuse_the_first_output(name):
    ridge = Ridge().fit(X, KIND)
    model = linear(ridge, ["y", name], f"y = Exp(d) {name} = Identity(d)")
    report = quick(ridge, model)
    assert (report.verdict, advised_outputs(report)) == ("fail", {"y": "none"})
    assert quick(ridge, model, outputs={"y": "none"}).verdict == "pass"


@pytest.mark.parametrize(("fitted", "name"), [(TWO, "top"), (MOSTLY, "confidence")])
def test_an_output_that_is_no_method_is_skipped(fitted, name):
    body = f"{BOTH} {name} = ReduceMax<axes=[1]>(probabilities)"
    body += " label = ArgMax<axis=1, keepdims=0>(both)"
    report = quick(fitted, linear(fitted, ["label", "probabilities", name], body))
    assert (report.verdict, found(report, "unmatched-outputs").status) == ("pass", "skipped")
