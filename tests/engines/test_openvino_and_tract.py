"""What OpenVINO and tract are given and give back, and which of their errors are refusals."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.suites.tools import TargetSpec
from onnx_parity.engines.opening import open_session
from onnx_parity.engines.session import UnsupportedError

X = np.arange(6, dtype="f").reshape(1, 2, 3)


def model_of(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {text}')


def run(engine, model, **feeds):
    session = open_session(TargetSpec(engine=engine), model.SerializeToString())
    return session.run(feeds)["Y"]


def test_tract_gives_sizes_as_int64():
    sizes = run("tract", model_of("(float[1, 2, 3] X) => (int64[3] Y) { Y = Shape(X) }"), X=X)
    assert (sizes.dtype, sizes.tolist()) == (np.int64, [1, 2, 3])


def test_tract_is_not_given_float8_as_if_it_were_a_float():
    model = model_of("(float8e5m2[2] X) => (float[2] Y) { Y = Cast <to = 1> (X) }")
    with pytest.raises(UnsupportedError, match=r"cannot pass a tensor\(float8e5m2\)"):
        run("tract", model, X=np.ones(2, ml_dtypes.float8_e5m2))


@pytest.mark.parametrize(
    ("node", "value"),
    [
        ("ReduceSum(X, P)", [1]),
        ("Reshape(X, P)", [3, 2]),
        ("Squeeze(X, P)", [0]),
        ("Pad(X, P)", [0, 0, 1, 0, 0, 1]),
        ("CumSum(X, P)", 1),
        ('Resize(X, "", "", P)', [1, 4, 6]),
    ],
)
def test_tract_refuses_an_input_that_it_takes_as_a_constant(node, value):
    value = np.array(value)
    model = model_of(f"(float[1, 2, 3] X, int64[] P) => (float[] Y) {{ Y = {node} }}")
    model.graph.output[0].type.tensor_type.shape.dim.add()
    with pytest.raises(UnsupportedError, match="needs an input to be a constant"):
        run("tract", model, X=X, P=value)
    del model.graph.input[1]
    model.graph.initializer.append(onnx.numpy_helper.from_array(value, "P"))
    assert run("tract", model, X=X).size


@pytest.mark.parametrize(
    ("engine", "body", "words"),
    [
        ("tract", "B = Cast <to = 16> (X) Y = Cast <to = 1> (B)", "Unknown DatumType"),
        ("tract", "D = Cast <to = 11> (X) E = Erf(D) Y = Cast <to = 1> (E)", "not support F64"),
        (
            "tract",
            "Y = Attention <softcap = 2.0, q_num_heads = 1, kv_num_heads = 1> (X, X, X)",
            "softcap is not supported",
        ),
        (
            "openvino",
            "S = Constant <value = float {1}> () Q = QuantizeLinear <output_dtype = 23> (X, S)"
            " Y = Cast <to = 1> (Q)",
            "f4e2m1",
        ),
    ],
)
def test_a_refusal_says_what_is_lacking(engine, body, words):
    model = model_of(f"(float[1, 2, 3] X) => (float[1, 2, 3] Y) {{ {body} }}", 23)
    with pytest.raises(UnsupportedError, match=words):
        run(engine, model, X=X)


@pytest.mark.parametrize("name", ["product", "unsupported", "shape input is variable"])
@pytest.mark.parametrize(
    ("engine", "cause"), [("openvino", "Incompatible MatMul"), ("tract", "Inconsistent matmul")]
)
def test_a_fault_is_an_error_with_its_cause_whatever_the_node_is_called(engine, cause, name):
    model = model_of("(float[1, 2, 3] X) => (float[1, 2, 7] Y) { Y = MatMul(X, X) }")
    model.graph.node[0].name = name
    with pytest.raises(ParityError) as raised:
        run(engine, model, X=X)
    assert not isinstance(raised.value, UnsupportedError)
    assert cause in describe(raised.value, limit=300)
