"""Reproduces the expectations of the operator cases with none of this project's code."""

import functools
import re
import tomllib
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnx_ir
import onnxruntime
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator
from packaging.specifiers import SpecifierSet

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as ONNX makes its cases
FILE = Path(__file__).parents[2] / "configs/expectations/operators.toml"
EXPECTATIONS = {entry["name"]: entry for entry in tomllib.loads(FILE.read_text())["expectation"]}


def node_cases(name):
    """Return those of ONNX's own cases that an expectation names."""
    globs = [glob for symptom in EXPECTATIONS[name]["symptom"] for glob in symptom["checks"]]
    globs = [glob for glob in globs if ":ort-cuda" not in glob]  # they pass on the CPU
    return re.findall(r"onnx-(\w+)", " ".join(glob.partition(":")[0] for glob in globs))


@functools.cache
def onnx_cases():
    return {case.name: case for case in load_model_tests(kind="node")}


def on_ort(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


def plain(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def agrees(engine, case):
    model, [(inputs, outputs)] = (
        onnx.ModelProto.FromString(case.model.SerializeToString()),
        case.data_sets,
    )
    if case.name.startswith("test_cast"):  # NumPy has no such integers: widen them in the graph
        last = model.graph.output[0]
        model.graph.node.append(onnx.helper.make_node("Cast", [last.name], ["wide"], to=6))
        last.name, last.type.tensor_type.elem_type = "wide", 6
        for like in model.graph.input[1:]:
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(plain(inputs[1]), like.name)
            )
        del model.graph.input[1:]
        outputs = [plain(outputs[0]).astype(np.int32)]
    feeds = {v.name: plain(x) for v, x in zip(model.graph.input, inputs, strict=False)}
    return all(
        np.shape(got) == np.shape(want) and np.allclose(got, want, case.rtol, case.atol)
        for got, want in zip(engine(model).run(None, feeds), outputs, strict=True)
    )


@pytest.mark.parametrize("name", [name for name in EXPECTATIONS if node_cases(name)])
def test_onnx_own_cases_fail(name):
    engine = on_ort if name.startswith("ort") else ReferenceEvaluator
    error = EXPECTATIONS[name]["symptom"][0].get("error")
    wanted = EXPECTATIONS[name]["versions"].get("ml_dtypes", "")
    is_expected = ml_dtypes.__version__ in SpecifierSet(wanted)
    for case in (onnx_cases()[f"test_{case}"] for case in node_cases(name)):
        if error:
            with pytest.raises(Exception, match=error):
                agrees(engine, case)
        else:
            assert agrees(engine, case) != is_expected, case.name


def test_every_other_expectation_has_a_test_of_its_name():
    others = [name for name in EXPECTATIONS if not node_cases(name)]
    assert [name for name in others if f"test_{name.replace('-', '_')}" not in globals()] == []


def model_of(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {text}')


def on_both(model, **feeds):
    return [engine(model).run(None, feeds)[0].tolist() for engine in (on_ort, ReferenceEvaluator)]


def test_ort_int64_sum():
    model = model_of("(int64[2] X) => (int64[1] Y) { Y = ReduceSum(X) }")
    assert on_both(model, X=np.array([2**53, 3])) == [[2**53 + 4], [2**53 + 3]]


def test_reference_grouped_conv_transpose():
    inputs = "(float[1, 4, 6] X, float[4, 3, 3] W) => (float[1, 6, 8] Y)"
    model = model_of(inputs + "{ Y = ConvTranspose <group = 2> (X, W) }")
    feeds = {"X": np.ones((1, 4, 6), "f"), "W": np.ones((4, 3, 3), "f")}
    assert on_ort(model).run(None, feeds)[0].shape == (1, 6, 8)
    with pytest.raises(ValueError, match="cannot reshape"):
        ReferenceEvaluator(model).run(None, feeds)


def test_reference_quantizing_nan():
    model = model_of("(float[3] X) => (float S) { Y, S, Z = DynamicQuantizeLinear(X) }")
    ours, theirs = on_both(model, X=np.array([1, np.nan, 255], "f"))
    assert (ours, np.isnan(theirs)) == (1, True)


def test_reference_loop_without_condition():
    model = model_of("""(int64 N, float X) => (float Y) { Y = Loop(N, "", X) <
        body = b (int64 i, bool c, float x) => (bool d, float y) { d = Identity(c) y = Add(x, x) }
    > }
    """)
    assert on_both(model, N=np.array(3), X=np.array(1, "f")) == [8, 1]


@pytest.fixture
def sparse():
    model = model_of("(float[2] X) => (float[2] Y) { Y = Add(X, W) }")
    values = onnx.helper.make_tensor("W", onnx.TensorProto.FLOAT, [1], [7])
    indices = onnx.helper.make_tensor("I", onnx.TensorProto.INT64, [1], [1])
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2]))
    assert on_ort(model).run(None, {"X": np.zeros(2, "f")})[0].tolist() == [0, 7]
    return model


def test_reference_sparse_initializers(sparse):
    with pytest.raises(ValueError, match="SparseTensorProto"):
        ReferenceEvaluator(sparse)


def test_sparse_initializers_dropped(sparse):
    through_text = onnx.parser.parse_model(onnx.printer.to_text(sparse))
    through_ir = onnx_ir.to_proto(onnx_ir.from_proto(sparse))
    assert [len(m.graph.sparse_initializer) for m in (through_text, through_ir)] == [0, 0]


def test_ort_saturating_products():
    model = model_of("(uint8[2, 8] A, int8[8, 2] B) => (int32[2, 2] Y) { Y = MatMulInteger(A, B) }")
    ours, theirs = on_both(model, A=np.full((2, 8), 255, "u1"), B=np.full((8, 2), 127, "i1"))
    assert theirs[0][0] == 8 * 255 * 127
    if ours == theirs:
        pytest.skip("this processor does not saturate")
    assert ours[0][0] == 4 * (2**15 - 1)
