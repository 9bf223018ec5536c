"""Reproduces the expectations of OpenVINO and tract with none of this project's code."""

import functools
import pickle
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
import tract
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as ONNX makes its cases
FILE = Path(__file__).parents[2] / "configs/expectations/engines.toml"
EXPECTATIONS = {entry["name"]: entry for entry in tomllib.loads(FILE.read_text())["expectation"]}


def on_openvino(model, *inputs):
    core, settings = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
    compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)
    used = [x for v, x in zip(model.graph.input, inputs, strict=True) if is_used(compiled, v.name)]
    return list(compiled(used).to_tuple())


def is_used(compiled, name):
    return any(name in port.get_names() for port in compiled.inputs)


def on_tract(model, *inputs):
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        plan = tract.onnx().load(file.name).into_model().into_runnable()
    return [output.to_numpy() for output in plan.run(list(inputs))]


def on_ort(model, *inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {v.name: x for v, x in zip(model.graph.input, inputs, strict=True)})


def on_reference(model, *inputs):
    feeds = {v.name: x for v, x in zip(model.graph.input, inputs, strict=True)}
    return ReferenceEvaluator(model).run(None, feeds)


def engine_of(name):
    return on_openvino if name.startswith("openvino") else on_tract


def crashes(engine, model, *inputs):
    """Run this file as a script, and return whether a signal ended it."""
    job = pickle.dumps((engine.__name__, model, inputs))
    return subprocess.run([sys.executable, __file__], input=job, capture_output=True).returncode < 0


def model_of(text):
    opsets = '["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> g {text}")


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


@functools.cache
def onnx_cases():
    return {case.name: case for case in load_model_tests(kind="node")}


def onnx_case(name):
    """Return a copy of the model, the inputs and the outputs of one of ONNX's own cases."""
    case = onnx_cases()[f"test_{name}"]
    [sides] = case.data_sets
    inputs, outputs = ([plain(value) for value in side] for side in sides)
    return onnx.ModelProto.FromString(case.model.SerializeToString()), inputs, outputs


def plain(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def make_constant(model, position, value):
    name = model.graph.input.pop(position).name
    model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))


def same(outputs, wanted, rtol=1e-3, atol=1e-7):
    """Compare as ONNX's runner does, with integers exact."""
    for got, want in zip(outputs, wanted, strict=True):
        if got.shape != want.shape:
            return False
        if want.dtype.isbuiltin != 1:  # OpenVINO gives float8 and bfloat16 as their bits
            got, want = got.view(want.dtype).astype("f"), want.astype("f")
        bounds = (rtol, atol) if want.dtype.kind == "f" else (0, 0)
        if not np.allclose(got, want, *bounds, equal_nan=True):
            return False
    return True


def cases_of(symptom):
    names = (glob.partition(":")[0].rpartition("/")[2].strip("{}") for glob in symptom["checks"])
    return [case for name in names for case in name.split(",")]


@pytest.mark.parametrize(
    ("name", "case", "error"),
    [
        pytest.param(name, case.removeprefix("onnx-"), symptom.get("error"), id=f"{name}-{case}")
        for name, entry in EXPECTATIONS.items()
        for symptom in entry["symptom"]
        for case in cases_of(symptom)
        if case.startswith("onnx-")
    ],
)
def test_onnx_own_cases_fail(name, case, error):
    engine, (model, inputs, outputs) = engine_of(name), onnx_case(case)
    if case.startswith("castlike"):  # NumPy cannot pass float8, and only the type is read
        make_constant(model, 1, np.zeros(1, inputs.pop().dtype))
    if error is None:
        stored = onnx_cases()[f"test_{case}"]
        got = engine(model, *inputs)
        if EXPECTATIONS[name].get("may_pass") and same(got, outputs, atol=0.02):  # for bfloat16
            pytest.skip("this processor does not show it")
        assert not same(got, outputs, stored.rtol, stored.atol)
    elif error.startswith("crashed"):
        assert crashes(engine, model, *inputs)
    else:
        with pytest.raises((RuntimeError, tract.TractError)) as raised:
            engine(model, *inputs)
        assert error in " ".join(str(raised.value).split())


@pytest.mark.parametrize(
    ("engine", "case"),
    [
        (on_openvino, "attention_4d_expanded"),
        (on_openvino, "cast_no_saturate_FLOAT_to_FLOAT8E5M2"),
        (on_openvino, "cast_BFLOAT16_to_FLOAT"),
        (on_tract, "attention_4d"),
        (on_tract, "bitshift_left_uint8"),
    ],
)
def test_other_cases_agree_when_run_the_same_way(engine, case):
    model, inputs, outputs = onnx_case(case)
    assert same(engine(model, *inputs), outputs)


def test_bfloat16_outputs_agree_when_run_the_same_way():
    """The inputs need no rounding, which OpenVINO does differently on some processors."""
    model, _, outputs = onnx_case("cast_FLOAT_to_BFLOAT16")
    assert same(on_openvino(model, outputs[0].astype("f")), outputs)


def test_every_expectation_is_reproduced():
    """One that names a case which is not ONNX's needs a test of its own name."""
    for name, entry in EXPECTATIONS.items():
        cases = [case for symptom in entry["symptom"] for case in cases_of(symptom)]
        if not all(re.fullmatch(r"onnx-[\w-]+", case) for case in cases):
            assert f"test_{name.replace('-', '_')}" in globals()


@pytest.mark.parametrize(
    ("engine", "case", "attribute"),
    [
        (on_openvino, "attention_bidirectional_window", "(left|right)_window_size"),
        (on_tract, "attention_bidirectional_window", "(left|right)_window_size"),
        (on_openvino, "mvn_epsilon", "epsilon"),
        (on_tract, "mvn_epsilon", "epsilon"),
        (on_openvino, "spacetodepth_crd_mode_example", "mode"),
        (on_tract, "spacetodepth_crd_mode_example", "mode"),
        (on_openvino, "resize_downsample_scales_cubic_A_n0p5_exclude_outside", "exclude_outside"),
        (on_openvino, "resize_downsample_sizes_linear_antialias", "antialias"),
        (on_openvino, "resize_upsample_sizes_nearest_not_larger", "keep_aspect_ratio_policy"),
        (on_tract, "gru_reverse", "direction"),
        (on_tract, "lstm_reverse", "direction"),
        (on_tract, "simple_rnn_reverse", "direction"),
        (on_tract, "swiglu_alpha_expanded", "alpha"),
    ],
)
def test_an_attribute_is_ignored(engine, case, attribute):
    model, inputs, _ = onnx_case(case)
    outputs, attributes = engine(model, *inputs), model.graph.node[0].attribute
    for found in [a for a in attributes if re.fullmatch(attribute, a.name)]:
        attributes.remove(found)
    assert same(outputs, on_reference(model, *inputs))


@pytest.mark.parametrize("engine", [on_openvino, on_tract])
def test_max_of_minus_infinity(engine):
    model = model_of("(float[2] X) => (float[1] Y) { Y = ReduceMax(X) }")
    assert engine(model, f32(-np.inf, -np.inf))[0] == np.finfo("f").min


DYNAMIC = model_of("""(float[3] X) => (uint8[3] Y, float S, uint8 Z) {
    Y, S, Z = DynamicQuantizeLinear(X)
}""")
SCAN = """(float[2] S, float[3, 2] X, float[2] W) => (float[2] Y) {
    Y = Scan(S, X) <num_scan_inputs = 1, body = b (%s s, %s x) => (%s t) { t = Add(%s, x) }>
}"""


@pytest.fixture
def sparse():
    model = model_of("(float[2] X) => (float[2] Y) { Y = Add(X, W) }")
    values = onnx.helper.make_tensor("W", onnx.TensorProto.FLOAT, [1], [7])
    indices = onnx.helper.make_tensor("I", onnx.TensorProto.INT64, [1], [1])
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2]))
    assert on_ort(model, f32(0, 0))[0].tolist() == [0, 7]
    return model


def beside_ort(engine, model, *inputs, output=0):
    return [run(model, *inputs)[output].tolist() for run in (engine, on_ort)]


def test_openvino_causal_offset():
    model, inputs, outputs = onnx_case(
        "attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal"
    )
    seen = [np.isfinite(both[3][0, 0, 0]).sum() for both in (on_openvino(model, *inputs), outputs)]
    assert seen == [15, 13]  # of 12 past and 6 new keys, for the first of 4 queries


def test_openvino_quantizing_ties():
    text = "(float[2] X, float S, uint8 Z) => (uint8[2] Y) { Y = QuantizeLinear(X, S, Z) }"
    inputs = model_of(text), f32(0.5, 1.5), np.array(1, "f")
    assert beside_ort(on_openvino, *inputs, np.array(3, "u1")) == [[4, 4], [3, 5]]
    assert beside_ort(on_openvino, *inputs, np.array(2, "u1")) == [[2, 4], [2, 4]]


def test_openvino_dynamic_quantizing_order():
    model, [x], [steps, scale, zero] = onnx_case("dynamicquantizelinear")
    assert (np.rint(x / scale) + zero).tolist() == steps.tolist()
    assert (np.rint(x * 255 / np.ptp(x)) + zero).tolist() == on_openvino(model, x)[0].tolist()


def test_openvino_quantizing_zeros():
    assert beside_ort(on_openvino, DYNAMIC, f32(0, 0, 0), output=1) == [0, 1]


def test_openvino_lstm_peepholes():
    model, [*inputs, peepholes], _ = onnx_case("lstm_with_peepholes")
    assert same(on_openvino(model, *inputs, peepholes), on_reference(model, *inputs, peepholes * 0))


def test_openvino_32_bit_integers():
    model = model_of("(int64[1] X, int64[1] I) => (int64[1] Y) { Y = Gather(X, I) }")
    assert beside_ort(on_openvino, model, i64(2**32 + 1), i64(0)) == [[1], [2**32 + 1]]
    model = model_of("(uint32[1] X) => (int64[1] Y) { Y = Cast <to = 7> (X) }")
    assert beside_ort(on_openvino, model, np.array([2**32 - 1], "u4")) == [[-1], [2**32 - 1]]
    model = model_of("""(float[3] X, int64[1] S, int64[1] E, int64[1] A) => (float[N] Y) {
        Y = Slice(X, S, E, A, S)
    }""")
    inputs = f32(1, 2, 3), i64(-1), i64(-(2**63)), i64(0)
    assert beside_ort(on_openvino, model, *inputs) == [[3, 2], [3, 2, 1]]


def test_openvino_roi_align_max():
    model, inputs, outputs = onnx_case("roialign_mode_max")
    model.opset_import[0].version = 16  # the last of this operator that onnxruntime has
    assert same(on_ort(model, *inputs), outputs)
    assert on_openvino(model, *inputs)[0].mean() > outputs[0].mean() + 0.1


def test_openvino_tile_repeats():
    model, [x, repeats], outputs = onnx_case("tile")
    make_constant(model, 1, repeats)
    assert same(on_openvino(model, x), outputs)


def test_openvino_top_k_ties():
    text = "(float[7] X, int64[1] K) => (float[4] Y, int64[4] I) { Y, I = TopK(X, K) }"
    x = f32(1, 3, 3, 0, 3, 1, 0)
    theirs, right = beside_ort(on_openvino, model_of(text), x, i64(4), output=1)
    assert x[theirs].tolist() == x[right].tolist()
    assert theirs != right == [1, 2, 4, 0]


def test_openvino_unsorted_unique():
    model = model_of("""(float[4] X) => (float[N] Y, int64[N] A, int64[4] B, int64[N] C) {
        Y, A, B, C = Unique <sorted = 0> (X)
    }""")
    assert on_openvino(model, f32(2, 1, 1, 3))[0].tolist() == [2, 1, 3]


def test_openvino_integer_products():
    text = "(uint8[2, 1301] A, uint8[1301, 3] B) => (int32[2, 3] Y) { Y = MatMulInteger(A, B) }"
    a, b = np.full((2, 1301), 255, "u1"), np.full((1301, 3), 255, "u1")
    got = on_openvino(model_of(text), a, b)[0][0, 0]
    assert got == int(np.float32(got)) != 1301 * 255 * 255


def test_openvino_quantized_lstm():
    rng, head = np.random.default_rng(0), "(float[5, 3, 4] X) => (float[5, 1, 3, 4] Y)"
    x, weights = rng.normal(size=(5, 3, 4)).astype("f"), rng.integers(-64, 64, (1, 4, 16), "i1")
    quantized = model_of(
        head + "{ Y = com.microsoft.DynamicQuantizeLSTM <hidden_size = 4>"
        '(X, W, W, "", "", "", "", "", S, Z, S, Z) }'
    )
    floats = model_of(head + "{ Y = LSTM <hidden_size = 4> (X, F, F) }")
    tensor = onnx.numpy_helper.from_array
    quantized.graph.initializer.extend(map(tensor, (weights, f32(0.01), np.zeros(1, "i1")), "WSZ"))
    floats.graph.initializer.append(tensor(weights.transpose(0, 2, 1) * f32(0.01), "F"))
    assert same(on_openvino(quantized, x), on_ort(floats, x), atol=1e-5)
    assert not same(on_openvino(quantized, x), on_ort(quantized, x), atol=1e-4)


def test_openvino_untaken_branch():
    model, inputs, outputs = onnx_case("pack_empty_expanded")
    [choice] = [node for node in model.graph.node if node.op_type == "If"]
    branches = {attribute.name: attribute.g for attribute in choice.attribute}
    branches["else_branch"].CopyFrom(branches["then_branch"])
    assert same(on_openvino(model, *inputs), outputs)


def test_openvino_empty_tensors():
    gather = model_of("(float[2, 3, 4] X, int64[0] I) => (float[0, 3, 4] Y) { Y = Gather(X, I) }")
    expand = model_of("""(float[0, 1, 3] X) => (float[0, 2, 3] Y) <int64[3] S = {0, 2, 3}> {
        Y = Expand(X, S)
    }""")
    trials = [(gather, np.ones((2, 3, 4), "f"), i64()), (expand, np.ones((0, 1, 3), "f"))]
    assert any(crashes(on_openvino, *trial) for trial in trials)
    assert not crashes(on_openvino, DYNAMIC, f32(1, 2, 3))


def test_openvino_expand_to_empty():
    model = model_of("(float[1] X) => (float[0] Y) <int64[1] S = {0}> { Y = Expand(X, S) }")
    assert beside_ort(on_openvino, model, f32(1)) == [[1], []]


def test_openvino_scan_outer_values():
    inputs, types = (f32(1, 1), np.ones((3, 2), "f"), f32(5, 5)), ["float[2]"] * 3
    assert on_openvino(model_of(SCAN % (*types, "s")), *inputs)[0].tolist() == [4, 4]
    with pytest.raises(RuntimeError, match="Conversion is failed for: Scan"):
        on_openvino(model_of(SCAN % (*types, "W")), *inputs)


def test_openvino_sparse_initializers(sparse):
    with pytest.raises(RuntimeError, match="Input tensor isn't found"):
        on_openvino(sparse, f32(0, 0))


def test_tract_causal_offset():
    model, inputs, _ = onnx_case("attention_4d_causal_with_past_and_present")
    first_past_value = inputs[-1][:, :, 0]
    assert same([on_tract(model, *inputs)[0][:, :, 0]], [first_past_value])


def test_tract_quantizing_zeros():
    assert beside_ort(on_tract, DYNAMIC, f32(0, 0, 0), output=1) == [0, 1]


def test_tract_quantizing_nan():
    assert beside_ort(on_tract, DYNAMIC, f32(-2, np.nan, 4)) == [[0, 85, 255], [0, 0, 255]]


def test_tract_sparse_initializers(sparse):
    with pytest.raises(tract.TractError, match="Could not resolve inputs"):
        on_tract(sparse, f32(0, 0))


def test_tract_log_sum_exp_overflow():
    model = model_of("(float[2] X) => (float[1] Y) { Y = ReduceLogSumExp(X) }")
    assert beside_ort(on_tract, model, f32(0, 100)) == [[np.inf], [100]]


def test_tract_wrong_branch():
    model, inputs, _ = onnx_case("pack_3bit_expanded")
    [choice] = [node for node in model.graph.node if node.op_type == "If"]
    [then] = [attribute.g for attribute in choice.attribute if attribute.name == "then_branch"]
    [fill] = [node for node in then.node if node.op_type == "ConstantOfShape"]
    fill.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.array([9], "u1")))
    assert on_tract(model, *inputs)[0].tolist() == [9, 9, 9]
    assert on_reference(model, *inputs)[0].tolist() == [136, 198, 250]


def test_tract_clip_nan():
    model = model_of("(float[1] X, float A, float B) => (float[1] Y) { Y = Clip(X, A, B) }")
    theirs, right = beside_ort(on_tract, model, f32(np.nan), np.array(-1, "f"), np.array(1, "f"))
    assert (theirs, np.isnan(right[0])) == ([-1], True)


def test_tract_branch_gte():
    tree = """(float[3, 1] X) => (int64[3] L, float[3, 3] P) {
        L, P = ai.onnx.ml.TreeEnsembleClassifier <
            nodes_modes = ["%s", "LEAF", "LEAF"], nodes_values = [1.0, 0.0, 0.0],
            nodes_truenodeids = [%d, 0, 0], nodes_falsenodeids = [%d, 0, 0],
            nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
            class_treeids = [0, 0], class_nodeids = [1, 2], class_ids = [1, 2],
            class_weights = [1.0, 1.0], classlabels_int64s = [0, 1, 2]
        > (X)
    }"""
    rows = f32([0], [1], [2])
    theirs, right = beside_ort(on_tract, model_of(tree % ("BRANCH_GTE", 1, 2)), rows)
    assert theirs != right == [2, 1, 1]
    assert on_tract(model_of(tree % ("BRANCH_LT", 2, 1)), rows)[0].tolist() == right


def test_tract_pad_value_rank():
    text = "(float[1] X) => (float[2] Y) <int64[2] P = {0, 1}, %s V = {5}> { Y = Pad(X, P, V) }"
    assert on_tract(model_of(text % "float"), f32(1))[0].tolist() == [1, 5]
    assert on_ort(model_of(text % "float[1]"), f32(1))[0].tolist() == [1, 5]
    with pytest.raises(tract.TractError, match="rank == 0"):
        on_tract(model_of(text % "float[1]"), f32(1))


def test_tract_negative_indices():
    text = """(float[2] X, int64[1, 1] I, float[1] U) => (float[2] Y) {
        Y = ScatterND <reduction = "%s"> (X, I, U)
    }"""
    model, inputs = model_of(text % "none"), (f32(1, 2), i64([-1]), f32(7))
    assert on_ort(model, *inputs)[0].tolist() == [1, 7]
    assert on_tract(model, f32(1, 2), i64([1]), f32(7))[0].tolist() == [1, 7]
    with pytest.raises(tract.TractError, match="out of bounds"):
        on_tract(model, *inputs)
    assert crashes(on_tract, model_of(text % "add"), *inputs)


def test_tract_float64_is_inf():
    text = "(%s[1] X) => (bool[1] Y) { Y = IsInf(X) }"
    assert on_tract(model_of(text % "float"), f32(np.inf))[0].tolist() == [True]
    with pytest.raises(tract.TractError):
        on_tract(model_of(text % "double"), np.array([np.inf]))


def test_tract_untyped_scan_inputs():
    model, inputs = model_of(SCAN % ("", "", "", "s")), (f32(1, 1), np.ones((3, 2), "f"), f32(5, 5))
    assert on_ort(model, *inputs)[0].tolist() == [4, 4]
    with pytest.raises(tract.TractError, match="has no type"):
        on_tract(model, *inputs)


def test_tract_vector_product():
    model = model_of("(float[2] A, float[2] B) => (float Y) { Y = MatMul(A, B) }")
    with pytest.raises(tract.TractError, match="a_rank > 1"):
        on_tract(model, f32(1, 2), f32(3, 4))


def test_tract_uint32_constants():
    model = model_of("(uint32[1] X) => (uint32[1] Y) <uint32[1] C = {2}> { Y = Add(X, C) }")
    with pytest.raises(tract.TractError, match="out of bounds indexing"):
        on_tract(model, np.ones(1, "u4"))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.array([2], "u4"), "C"))
    assert on_tract(model, np.ones(1, "u4"))[0].tolist() == [3]


def test_tract_slice_bounds():
    model, [x, starts, ends], outputs = onnx_case("slice_default_axes")
    make_constant(model, 2, ends)
    make_constant(model, 1, starts)
    assert same(on_tract(model, x), outputs)


if __name__ == "__main__":
    engine, model, inputs = pickle.load(sys.stdin.buffer)
    globals()[engine](model, *inputs)
