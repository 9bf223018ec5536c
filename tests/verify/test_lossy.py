"""`compare` on float16 and quantized files. Each figure is checked with plain onnxruntime."""

import json
import re

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantFormat, QuantType, quant_pre_process
from ruined_networks import change, node_named, with_idle_input, with_wrong_scale

import onnx_parity
from onnx_parity.catalogue import shrunk as family
from onnx_parity.catalogue.networks import FORMS, NETWORKS, network, rows_for, shrunk
from onnx_parity.core.comparator.agreement import Tally
from onnx_parity.core.results.loss import rounded_down
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.graph.reading import copy_of
from onnx_parity.runs.history.changes import with_changes
from onnx_parity.verify.lossy import comparison, operators

ROWS = rows_for("perceptron", 200)
FULL = network("perceptron")
SIGNED = {"weight_type": QuantType.QInt8, "per_channel": True, "reduce_range": True}
LAX = 0.01  # a budget that next to anything reaches


def run(model, rows):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": rows})


def agreement(a, b, rows):
    want, got = (run(model, rows)[-1].astype(float) for model in (a, b))
    return 1 - np.mean((want - got) ** 2) / want.var()


def graph(text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> net {text}')
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(value), name))
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def assert_sound(a, b, rows, budget=0.5, **more):
    report = onnx_parity.compare(a, b, rows, min_agreement=budget, **more)
    assert report.verdict == "pass", [c.message for c in report.checks if c.status != "pass"]
    assert report.checks[0].max_abs_error > 0
    return report.checks[0]


def fault(a, b, rows=ROWS):
    """Return the first failure, which a budget that B reaches must not excuse."""
    report = onnx_parity.compare(a, b, rows, min_agreement=LAX)
    first = next(check for check in report.checks if check.fails)
    assert first.cause == "wrong", first.message
    assert report.checks[0].loss["passing_min_agreement"] is None
    return first


def in_this_process(a, b, rows, **options):
    from onnx_parity.jobs.compare import compare_pair
    from onnx_parity.verify.pair import Pair

    files = a.SerializeToString(), b.SerializeToString()
    suite = adhoc_suite("compare", **options)
    return compare_pair(suite, Pair("models/m", files, ("ort-cpu", "ort-cpu"), rows))[0]


# Sound files


@pytest.mark.parametrize("form", FORMS)
def test_a_sound_file_fails_for_its_precision_and_passes_at_the_budget_that_is_named(form):
    small = shrunk(FULL, form, ROWS)
    report = onnx_parity.compare(FULL, small, ROWS)
    data = report.checks[0]
    assert (report.verdict, data.cause) == ("fail", "precision")
    assert {check.status for check in report.checks[1:]} == {"warn"}
    figures = data.loss["outputs"]["logits"]
    want, got = (run(model, ROWS)[0] for model in (FULL, small))
    assert figures["agreement"] == pytest.approx(agreement(FULL, small, ROWS), abs=1e-9)
    assert figures["same_labels"] == np.mean(want.argmax(1) == got.argmax(1))
    assert figures["worst_rows"][0]["row"] == ((want - got) ** 2).sum(1).argmax()

    budget = float(re.search(r"--min-agreement ([\d.]+)", data.message)[1])
    assert budget == data.loss["passing_min_agreement"]
    assert assert_sound(FULL, small, ROWS, budget, strict=True).relaxed
    missed = onnx_parity.compare(FULL, small, ROWS, min_agreement=(1 + figures["kept"]) / 2)
    assert (missed.verdict, missed.checks[0].cause) == ("fail", "precision")


@pytest.mark.parametrize("shape", NETWORKS)
@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("dynamic", SIGNED),
        ("qdq", SIGNED | {"activation_type": QuantType.QInt8}),
        ("qdq", SIGNED | {"extra_options": {"AddQDQPairToWeight": True}}),
        ("qdq", {"activation_type": QuantType.QUInt16, "weight_type": QuantType.QInt4}),
        ("qoperator", SIGNED),
    ],
)
def test_the_quantizers_options_make_sound_files(shape, form, options):
    full, rows = network(shape), rows_for(shape, 100)
    assert_sound(full, shrunk(full, form, rows, **options), rows)


@pytest.mark.parametrize(
    "options",
    [
        {"is_symmetric": True, "op_types_to_quantize": ("MatMul", "Gather")},
        {"quant_format": QuantFormat.QDQ},
        {"bits": 8},
    ],
)
def test_packed_weights_are_sound(options):
    full, rows = network("transformer"), rows_for("transformer", 20)
    assert_sound(full, shrunk(full, "int4", rows, **options), rows)


def test_weights_of_bitsandbytes_are_sound():
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(copy_of(FULL), MatMulBnb4Quantizer.NF4, 16)
    quantizer.process()
    assert_sound(FULL, quantizer.model.model, ROWS)


def test_weights_in_bfloat16_are_sound():
    full = graph("(float[N, 16] X) => (float[N, 8] Y) { Y = MatMul(X, W) }", W=normal(16, 8))
    small = graph("(float[N, 16] X) => (float[N, 8] Y) { W = Cast<to = 1>(H)  Y = MatMul(X, W) }")
    half = normal(16, 8).astype(ml_dtypes.bfloat16)
    small.graph.initializer.append(numpy_helper.from_array(half, "H"))
    assert assert_sound(full, small, ROWS).loss["kinds"] == ["bfloat16"]
    assert "not a rounding" in fault(full, change(small, "H", lambda h: h * 1.03)).message


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_a_batch_norm_may_be_folded_before_quantizing(form, tmp_path):
    text = """(float[N, 3, 6, 6] X) => (float[N, 4, 4, 4] Y) {
        wide = Conv(X, W1)  normal = BatchNormalization(wide, gain, shift, mean, variance)
        a = Relu(normal)  Y = Conv(a, W2) }"""
    vectors = {name: normal(8, seed=n) for n, name in enumerate(["gain", "shift", "mean"])}
    weights = {"W1": normal(8, 3, 3, 3), "W2": normal(4, 8, 1, 1), "variance": np.arange(1, 9)}
    full, rows = graph(text, **vectors, **weights), normal(50, 3, 6, 6)
    quant_pre_process(copy_of(full), tmp_path / "folded.onnx", skip_symbolic_shape=True)
    small = shrunk(onnx.load(tmp_path / "folded.onnx"), form, rows)
    assert "BatchNormalization" not in {node.op_type for node in small.graph.node}
    assert_sound(full, small, rows)


def test_one_table_may_serve_as_embedding_and_as_last_layer():
    text = """(int64[N, L] X) => (float[N, L, 50] Y) { words = Gather(table, X)  a = Tanh(words)
        turned = Transpose(table)  Y = MatMul(a, turned) }"""
    full, rows = graph(text, table=normal(50, 16)), rows_for("transformer", 20)
    small = shrunk(full, "dynamic", rows, extra_options={"MatMulConstBOnly": False})
    assert_sound(full, small, rows)


def test_a_mask_that_the_converter_clamps_is_no_overflow():
    text = """(float[N, 16] X) => (float[N, 16] Y) { masked = Add(X, mask)  Y = Softmax(masked) }"""
    full = graph(text, mask=np.where(np.arange(16) % 3, 0, -3.4e38))
    assert_sound(full, shrunk(full, "float16", ROWS), ROWS, 0.9)


def test_generated_rows_outside_the_calibrated_range_are_no_fault():
    small = shrunk(FULL, "qdq", np.abs(ROWS) / 4)
    assert "wrong" not in {check.cause for check in onnx_parity.compare(FULL, small).checks}
    assert "Calibrate on rows" in fault(FULL, small).message
    wide = shrunk(FULL, "qdq", ROWS * 50)
    assert "wrong" not in {check.cause for check in onnx_parity.compare(FULL, wide).checks}
    assert "of the range that was calibrated" in fault(FULL, wide).message


def test_a_file_with_unsorted_nodes_gets_its_figures_and_a_fix_that_works(tmp_path):
    import onnx_ir
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(copy_of(FULL), keep_io_types=True), tmp_path / "b.onnx")
    invalid, data, *_ = onnx_parity.compare(FULL, tmp_path / "b.onnx", ROWS).checks
    assert (data.cause, data.loss["passing_min_agreement"]) == ("precision", None)
    exec(invalid.message.split("`")[1], {"onnx_ir": onnx_ir, "PATH": tmp_path / "b.onnx"})
    assert_sound(FULL, tmp_path / "b.onnx", ROWS)


def test_a_float16_file_may_be_the_reference():
    half = shrunk(FULL, "float16", ROWS)
    assert_sound(half, shrunk(FULL, "dynamic", ROWS), ROWS)
    assert "give it as B" in onnx_parity.compare(half, FULL, ROWS).notes[0]


@pytest.mark.parametrize(
    "product", ["W = Mul(w, s)  Y = MatMul(X, W)", "raw = MatMul(X, w)  Y = Mul(raw, s)"]
)
def test_weights_may_be_dequantized_by_a_cast_and_a_mul(product):
    weights = normal(16, 8)
    scales = np.abs(weights).max(axis=0) / 127
    full = graph("(float[N, 16] X) => (float[N, 8] Y) { Y = MatMul(X, W) }", W=weights)
    text = f"(float[N, 16] X) => (float[N, 8] Y) {{ w = Cast<to = 1>(Q)  {product} }}"
    small = graph(text, s=scales)
    steps = np.round(weights / scales).astype(np.int8)
    small.graph.initializer.append(numpy_helper.from_array(steps, "Q"))
    assert_sound(full, small, ROWS)
    assert fault(full, change(small, "s", lambda scale: scale * 1.02)).node == "Y"


def test_two_calibrations_of_one_model_differ_in_precision():
    one, other = (shrunk(FULL, "qdq", rows) for rows in (ROWS, normal(2000, 16)))
    assert onnx_parity.compare(one, other, ROWS).checks[0].cause == "precision"
    assert_sound(one, other, ROWS, 0.9)


def test_a_folded_clip_is_found_in_a_float16_reference():
    full, rows = network("convolutional"), rows_for("convolutional", 50)
    assert_sound(shrunk(full, "float16", rows), shrunk(full, "qdq", rows), rows)


# Faults


@pytest.mark.parametrize(("name", "factor"), [("W2", 20), ("b2", 200)])
def test_a_scale_that_is_far_too_large_for_its_weights_is_wrong(name, factor):
    small = shrunk(FULL, "qdq", ROWS)
    [weights] = [numpy_helper.to_array(t) for t in FULL.graph.initializer if t.name == name]
    scale = factor * np.abs(weights).max() / 127
    small = change(small, f"{name}_scale", lambda _: scale)
    small = change(small, f"{name}_zero_point", lambda _: 128)
    small = change(small, f"{name}_quantized", lambda _: np.round(weights / scale) + 128)
    found = fault(FULL, small)
    assert (found.node, "times what its values need" in found.message) == ("second_node", True)


def test_an_underflow_that_the_cpu_hides_counts():
    text = """(float[N, 16] X) => (float[N, 16] Y) { wide = MatMul(X, W)  square = Mul(wide, wide)
        mean = ReduceMean<axes = [1]>(square)  safe = Add(mean, eps)  root = Sqrt(safe)
        Y = Div(wide, root) }"""
    full = graph(text, W=normal(16, 16) / 1e4, eps=2.0**-23)
    half = shrunk(full, "float16", ROWS)
    want = run(full, ROWS)[0]
    on_a_gpu = (
        1 - np.mean((ReferenceEvaluator(half).run(None, {"X": ROWS})[0] - want) ** 2) / want.var()
    )
    assert on_a_gpu < 0.9995 < 0.99999 < agreement(full, half, ROWS)
    report = onnx_parity.compare(full, half, ROWS, min_agreement=0.9999)
    assert report.verdict == "fail"
    assert report.checks[0].loss["outputs"]["Y"]["kept"] == pytest.approx(on_a_gpu, abs=5e-4)


@pytest.mark.parametrize("form", FORMS)
def test_a_wrong_operator_does_not_hide_behind_the_rounding(form):
    leaky = copy_of(FULL)
    node_named(leaky, "b_node").op_type = "LeakyRelu"
    small = shrunk(leaky, form, ROWS)
    assert agreement(FULL, small, ROWS) > agreement(FULL, shrunk(FULL, form, ROWS), ROWS) - 0.002
    assert fault(FULL, small).node == "b_node"


@pytest.mark.parametrize("form", ["dynamic", "qdq", "qoperator", "int4"])
def test_a_scale_that_is_two_percent_off_is_wrong(form):
    small = with_wrong_scale(shrunk(FULL, form, ROWS), node_named(FULL, "second_node"), 1.02)
    assert fault(FULL, small).node == "second_node"


@pytest.mark.parametrize(
    ("form", "name", "how"),
    [
        ("dynamic", "W2_zero_point", lambda zero: zero + 1),
        ("dynamic", "W2_quantized", lambda w: np.where(np.eye(32) * np.arange(32) == 5, w ^ 16, w)),
        ("dynamic", "b2", lambda bias: bias + 0.001),
        (
            "int4",
            "W2_scales",
            lambda scales: scales * (np.arange(scales.size) != 7).reshape(scales.shape),
        ),
        ("float16", "W2", lambda weights: weights * 1.005),
        ("qdq", "a_scale", lambda scale: scale / 3),
        ("qdq", "a_scale", lambda scale: scale * 10),
    ],
)
def test_a_changed_constant_is_wrong(form, name, how):
    small = change(shrunk(FULL, form, ROWS), name, how)
    assert agreement(FULL, small, ROWS) > 0.8
    assert fault(FULL, small).inputs == "data"


def test_a_fault_that_only_a_probe_reaches_leaves_no_budget():
    text = "(float[N, 16] X) => (float[N, 8] Y) {{ a = {}  Y = MatMul(a, W) }}"
    full = graph(text.format("Relu(X)"), W=normal(16, 8))
    capped = graph(text.format("Clip(X, zero, six)"), W=normal(16, 8), zero=0, six=6)
    small = shrunk(capped, "dynamic", ROWS)
    assert fault(full, small).inputs == "far-values"
    assert "No `--min-agreement` would" in onnx_parity.compare(full, small, ROWS).checks[0].message


def normalising(factor):
    text = """(float[N, 16] X) => (float[N, 4] Y) {
        wide = MatMul(X, W1)  square = Mul(wide, wide)  mean = ReduceMean<axes = [1]>(square)
        root = Sqrt(mean)  unit = Div(wide, root)  Y = MatMul(unit, W2) }"""
    return graph(text, W1=factor * normal(16, 16), W2=normal(16, 4))


def test_an_overflow_that_the_cpu_hides_is_wrong_and_the_advice_removes_it():
    full = normalising(60)
    half = shrunk(full, "float16", ROWS)
    assert agreement(full, half, ROWS) > 0.9999
    found = fault(full, half)
    assert found.node == "square"
    assert "in float32" in " ".join(onnx_parity.compare(full, half, ROWS, atol=1).notes)
    assert onnx_parity.compare(full, half, ROWS, atol=1).verdict == "fail"
    blocked = json.loads(
        re.search(r"node_block_list=(\[.*?\])", found.message)[1].replace("'", '"')
    )
    assert_sound(full, shrunk(full, "float16", ROWS, blocked), ROWS, 0.9999)


def test_an_overflow_on_far_values_alone_is_a_warning():
    full = normalising(1)
    report = onnx_parity.compare(full, shrunk(full, "float16", ROWS), ROWS, min_agreement=0.999)
    assert report.verdict == "pass"
    assert [check.inputs for check in report.checks if check.status == "warn"] == ["far-values"]


def test_a_constant_that_the_converter_clamps_is_wrong():
    full = graph("(float[N, 16] X) => (float[N, 16] Y) { Y = Div(X, k) }", k=70_000)
    assert "overflows" in fault(full, shrunk(full, "float16", ROWS), ROWS * 1000).message


def test_a_nan_that_only_float16_arithmetic_gives_is_wrong():
    text = """(float[N, 16] X) => (float[N, 16] Y) {
        square = Mul(X, X)  root = Sqrt(square)  Y = Div(X, root) }"""
    full, rows = graph(text), np.where(np.eye(200, 16), 1e-4, ROWS + 9).astype(np.float32)
    found = fault(full, shrunk(full, "float16", rows), rows)
    assert (found.node, "NaN or infinity" in found.message) == ("square", True)


def test_another_shape_is_wrong():
    text = """(float[N, 16] X) => (int64[2, K] Y) {
        scores = MatMul(X, W)  high = Greater(scores, zero)  Y = NonZero(high) }"""
    full = graph(text, W=normal(16, 32), zero=0)
    assert "has shape" in fault(full, shrunk(full, "int4", ROWS)).message


def test_an_engine_that_loses_more_than_the_graph_explains_is_wrong(monkeypatch):
    from onnx_parity.engines.onnx_runner import OnnxRunner

    plain = OnnxRunner.__call__

    def off(self, *arguments):
        leaves = plain(self, *arguments)
        is_b = type(self) is OnnxRunner and self.label == "B"
        return {name: leaf * np.float32(1.2) for name, leaf in leaves.items()} if is_b else leaves

    monkeypatch.setattr(OnnxRunner, "__call__", off)
    data = in_this_process(FULL, shrunk(FULL, "dynamic", ROWS), ROWS, min_agreement=LAX)[0]
    assert (data.cause, "loses far more" in data.message) == ("wrong", True)


@pytest.mark.parametrize("width", [4, 40])
def test_small_columns_that_are_lost_reach_no_budget(width):
    weights = normal(16, width) * np.where(np.arange(width), 1, 1000)
    full = graph("(float[N, 16] X) => (float[N, C] Y) { Y = MatMul(X, W) }", W=weights)
    small = shrunk(full, "dynamic", ROWS)
    assert agreement(full, small, ROWS) > 0.999
    report = onnx_parity.compare(full, small, ROWS, min_agreement=0.9)
    assert report.verdict == "fail"
    assert report.checks[0].loss["outputs"]["Y"]["lost_columns"] == list(range(1, width))


# Where a fault cannot be ruled out


def test_weights_that_were_scaled_before_quantizing_are_incomplete():
    factors = np.exp(normal(32))
    moved = change(FULL, "W1", lambda weights: weights * factors**0.2)
    moved = change(moved, "b1", lambda bias: bias * factors**0.2)
    moved = change(moved, "W2", lambda weights: weights / factors[:, None] ** 0.2)
    small = shrunk(moved, "dynamic", ROWS)
    report = onnx_parity.compare(FULL, small, ROWS, min_agreement=0.5)
    assert (report.verdict, report.checks[-1].kind) == ("incomplete", "coverage")
    assert_sound(moved, small, ROWS)


def test_another_checkpoint_does_not_pass_for_a_quantizers_tuning():
    other = change(FULL, "W2", lambda weights: weights + 0.04 * normal(32, 32))
    report = onnx_parity.compare(FULL, shrunk(other, "int4", ROWS), ROWS, min_agreement=LAX)
    assert report.verdict != "pass"


def test_weights_that_are_tuned_to_lose_less_are_sound():
    """Each weight makes up for the error of the one before it, which suits like inputs."""
    weights, scale = normal(16, 64), 0.05
    rows = (normal(200, 1) + 0.05 * ROWS).astype(np.float32)
    steps = np.diff(np.round(np.cumsum(weights / scale, axis=0)), axis=0, prepend=0)
    full = graph("(float[N, 16] X) => (float[N, 64] Y) { Y = MatMul(X, W) }", W=weights)
    text = "(float[N, 16] X) => (float[N, 64] Y) { W = DequantizeLinear(Q, s)  Y = Gemm(X, W) }"
    small = graph(text, s=scale)
    small.graph.initializer.append(numpy_helper.from_array(steps.astype(np.int8), "Q"))
    assert np.abs(steps - weights / scale).max() > 0.9
    assert_sound(full, small, rows)


@pytest.mark.parametrize("obstacle", ["operator", "size"])
def test_a_file_that_cannot_be_simulated_passes_at_no_budget(obstacle, monkeypatch):
    if obstacle == "operator":
        monkeypatch.delitem(operators.FORMS, "MatMulInteger")
    else:
        monkeypatch.setattr(comparison, "LARGEST", 100)
    small = shrunk(FULL, "dynamic", ROWS)
    checks = in_this_process(FULL, small, ROWS, min_agreement=0.5)
    assert checks[0].loss["outputs"]["logits"]["agreement"] > 0.99
    assert (checks[-1].status, "could hide" in checks[-1].message) == ("missing", True)
    assert {check.status for check in in_this_process(FULL, small, ROWS, atol=9)} == {"pass"}


# Layers


@pytest.mark.parametrize("shape", ["classifier", "convolutional", "transformer"])
@pytest.mark.parametrize("form", ["dynamic", "qdq", "qoperator"])
def test_the_ruined_layer_is_named_and_leaving_it_out_helps(shape, form):
    layer, rows = f"{NETWORKS[shape].layers[1]}_node", rows_for(shape, 100)
    full = with_idle_input(network(shape), layer, value=0, weight=100)
    small = shrunk(full, form, rows)
    found = fault(full, small, rows)
    assert found.node == found.loss["layers"][0]["node"] == layer
    assert "An outlier of 100 among its weights" in found.message
    again = shrunk(full, form, rows, found.loss["exclude"]["nodes"])
    assert 1 - agreement(full, again, rows) < (1 - agreement(full, small, rows)) / 20


def test_an_outlier_among_the_inputs_is_named():
    full = with_idle_input(FULL, "third_node", value=500, weight=0)
    found = fault(full, shrunk(full, "dynamic", ROWS))
    assert (found.node, "An outlier among its inputs" in found.message) == ("third_node", True)


def test_with_too_many_layers_to_try_each_the_ruined_one_is_still_found(monkeypatch):
    monkeypatch.setattr(comparison, "_MOST_RUNS", 12)
    monkeypatch.setattr(comparison, "_FEWEST_RUNS", 12)
    body = " ".join(f"x{n + 1} = MatMul(x{n}, W{n})" for n in range(24))
    weights = {f"W{n}": np.linalg.qr(normal(16, 16, seed=n))[0] for n in range(24)}
    full = graph(f"(float[N, 16] X) => (float[N, 16] x24) {{ x0 = Neg(X) {body} }}", 18, **weights)
    full = with_idle_input(full, "x17", value=0, weight=60)
    data = in_this_process(full, shrunk(full, "dynamic", ROWS), ROWS)[0]
    assert (data.cause, data.node) == ("wrong", "x17")
    assert len(data.loss["layers"]) < data.loss["layer_count"] == 24


def test_a_model_that_gives_only_labels_is_ranked_by_its_scores():
    full = with_idle_input(network("classifier"), "second_node", value=0, weight=100)
    del full.graph.output[1:]
    rows = rows_for("classifier", 100)
    assert fault(full, shrunk(full, "dynamic", rows), rows).node == "second_node"


# Two engines


def deep(layers=8):
    body = " ".join(f"y{n} = MatMul(x{n}, W{n}) x{n + 1} = Tanh(y{n})" for n in range(layers))
    weights = {f"W{n}": normal(16 if n == 0 else 64, 64, seed=n) / 5 for n in range(layers)}
    return graph(
        f"(float[N, 16] X) => (float[N, 64] x{layers}) {{ x0 = Neg(X) {body} }}", 21, **weights
    )


def test_two_engines_on_one_quantized_file_raise_no_false_alarm():
    small, engines = shrunk(deep(), "dynamic", ROWS), ["ort-cpu", "reference"]
    rows = normal(2000, 16)
    report = onnx_parity.compare(small, small, rows, targets=engines)
    assert (report.verdict, report.checks[0].status) == ("pass", "warn")
    for limit in ({"atol": 1e-6}, {"min_agreement": 1}):
        assert onnx_parity.compare(small, small, rows, targets=engines, **limit).verdict == "fail"


def test_a_fault_between_two_quantized_files_is_not_taken_for_their_noise():
    small = shrunk(deep(), "dynamic", ROWS)
    other = change(small, "W0_scale", lambda scale: scale * 1.001)
    report = onnx_parity.compare(small, other, ROWS, min_agreement=0.5)
    assert (report.verdict, report.checks[0].cause) == ("fail", "wrong")


def test_an_engine_that_overflows_is_wrong_beside_one_that_does_not():
    engines = ["ort-cpu", "reference"]
    sound, broken = (shrunk(normalising(factor), "float16", ROWS) for factor in (1, 60))
    assert onnx_parity.compare(sound, sound, ROWS, targets=engines).verdict == "pass"
    assert onnx_parity.compare(broken, broken, ROWS, targets=engines).checks[0].cause == "wrong"


# The budget and the figures


@pytest.mark.parametrize("budget", [0, 99, -1, float("nan"), "0.9", True])
def test_a_budget_that_is_no_share_is_refused(budget):
    with pytest.raises(onnx_parity.UsageError, match="such as 0"):
        onnx_parity.compare(FULL, FULL, min_agreement=budget)


def test_a_budget_excuses_nothing_in_a_float32_file():
    other = change(FULL, "W2", lambda weights: weights.astype(np.float16))
    report = onnx_parity.compare(FULL, other, ROWS, min_agreement=0.5)
    assert (report.checks[0].cause, "does not apply" in report.notes[0]) == ("wrong", True)


def test_an_output_that_never_varies_reaches_no_budget():
    full = graph("(float[N, 16] X) => (float[N, 1] Y) { Y = MatMul(X, W) }", W=normal(16, 1))
    report = onnx_parity.compare(full, shrunk(full, "dynamic", ROWS), ROWS[:1], min_agreement=LAX)
    assert (report.verdict, "cannot be measured" in report.checks[0].message) == ("fail", True)
    json.dumps(report.to_dict(), allow_nan=False)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 59), max_size=4), st.floats(-1e6, 1e6), st.floats(1e-3, 2))
def test_the_figures_do_not_depend_on_the_batches(cuts, offset, noise):
    want = normal(60, 3).astype(float) + offset
    got, tally = want + noise * normal(60, 3, seed=1), Tally(["y"])
    for rows in filter(len, np.split(np.arange(60), sorted(cuts))):
        tally.add({"y": want[rows]}, {"y": got[rows]}, len(rows))
    figures, errors = tally.figures()["y"], (want - got) ** 2
    assert figures["agreement"] == pytest.approx(1 - errors.mean() / want.var())
    assert figures["same_labels"] == np.mean(want.argmax(1) == got.argmax(1))
    assert [own["row"] for own in figures["worst_rows"]] == np.argsort(-errors.sum(1))[:5].tolist()
    if figures["kept"] > 0:
        assert 1 - 1.11 * (1 - figures["kept"]) <= rounded_down(figures["kept"]) <= figures["kept"]


def test_a_large_models_rounding_is_told_from_a_fault():
    """It subtracts nearly equal sums, so their order shows in the result."""
    text = """(float[N, 2100] X) => (float[N, 4096] Y) {{ {}  Y = Sub(sum, offset) }}"""
    weights, rows = 1 + normal(2100, 4096) / 1e3, 1 + normal(4, 2100) / 1e3
    given = {"W": weights, "offset": weights.astype(float).sum(0)}
    full = graph(text.format("sum = MatMul(X, W)"), **given)
    turned = "order = Constant<value_ints = [0]>() x = Neg(X) y = Gemm<alpha = -1.0>(x, W)"
    other = graph(text.format(f"{turned} big = Add(y, offset) sum = Sub(big, offset)"), **given)
    assert onnx_parity.compare(full, other, rows, skip_probes="*").checks[0].cause == "precision"
    moved = change(other, "offset", lambda offset: offset + 0.05)
    assert onnx_parity.compare(full, moved, rows, skip_probes="*").checks[0].cause == "wrong"


# The nightly's family


def test_a_release_that_quantizes_worse_shows_as_a_change(monkeypatch):
    suite, case = adhoc_suite("nightly"), "shrunk/perceptron/dynamic"
    before = family.built(suite, case)[1]
    assert {check.status for check in before} == {"pass"}
    assert with_changes(family.built(suite, case)[1], before, ("a", "b"))[0].change == "unchanged"

    monkeypatch.setattr(family, "shrunk", lambda *given: shrunk(*given, reduce_range=True))
    [worse, *_] = with_changes(family.built(suite, case)[1], before, ("a", "b"))
    assert (worse.status, worse.change) == ("pass", "drifted")

    monkeypatch.setattr(family, "shrunk", lambda full, *_: full)
    assert family.built(suite, case)[1][-1].status == "missing"
