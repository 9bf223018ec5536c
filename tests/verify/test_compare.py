"""`compare` and `inspect`, on any ONNX models."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import cli

import onnx_parity
from onnx_parity import UsageError, compare


def graph(text, functions=""):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "my": 1]> g {text} {functions}'
    )


def saved(model, name, **more):
    Path(name).parent.mkdir(exist_ok=True)
    onnx.save(model, name, **more)
    return name


TIMES = "(float[N, 2] X) => (float[N, 2] Y) <float[2] W = {%s, 3}> { Y = Mul(X, W) }"
A, NEAR, FAR = (graph(TIMES % weight) for weight in (2, 2.000001, 2.002))


def test_tolerance_and_exactness():
    assert [compare(A, other).verdict for other in (A, NEAR, FAR)] == ["pass", "pass", "fail"]
    assert [compare(A, other, exact=True).verdict for other in (A, NEAR)] == ["pass", "fail"]
    assert compare(A, FAR, rtol=2e-3).verdict == "pass"
    assert compare(A, FAR, np.array([[0, 1]])).verdict == "pass"  # the rows miss the weight


@pytest.mark.parametrize(
    ("keys", "code", "text"),
    [
        ("[target.mine]\nengine = 'command'\ncommand = ['false', '{folder}']", 1, "mine"),
        ("targets = ['reference', 'ort-cpu', 'tract']", 2, "There are 3 targets"),
        ("[tolerance]\noutput = 'Y'\nexact = true", 1, "differ"),
        ("[tolerance]\noutput = 'y'\nexact = true", 3, "Did you mean 'Y'?"),
        ("[tolerance]\ncase = 'models/x'\nexact = true", 0, "does not apply to models/a"),
    ],
)
def test_what_a_suite_asks_for_is_done_or_reported(keys, code, text):
    Path("suite.toml").write_text(keys)
    outcome = cli("compare", saved(A, "a.onnx"), saved(NEAR, "b.onnx"), "--suite", "suite.toml")
    assert (outcome.code, text in outcome.out + outcome.err) == (code, True), outcome


def test_inputs_are_matched_by_type_and_shape_and_to_initializers():
    fed = graph(
        "(float[2] scale, float[M, 2] rows) => (float[M, 2] out) { out = Mul(rows, scale) }"
    )
    for pair in ((A, fed), (fed, A)):
        assert compare(*pair, exact=True).verdict == "pass"
    assert "The input scale of B is the initializer W of A." in compare(A, fed).notes
    assert "The input X of A is rows of B." in compare(A, fed).notes


@pytest.mark.parametrize(
    ("other", "text"),
    [
        ("(float[N] c, float[N] d) => (float[N] y) { y = Sub(c, d) }", "ambiguous"),
        ("(float[N] c) => (float[N] y) { y = Neg(c) }", "ambiguous"),
        ("(float[N] a, int64[N] d) => (float[N] y) { y = Neg(a) }", "like no input or initializer"),
    ],
)
def test_a_doubtful_match_is_an_error(other, text):
    with pytest.raises(UsageError, match=text):
        compare(graph("(float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }"), graph(other))


def test_an_output_without_a_partner_fails():
    more = graph(
        "(float[N, 2] X) => (float[N, 2] Y, int64[2] S) <float[2] W = {2, 3}> "
        "{ Y = Mul(X, W) S = Shape(X) }"
    )
    assert compare(A, more).checks[0].differences == ("S:extra",)
    assert compare(more, A).checks[0].differences == ("S:absent",)


def test_generated_ids_stay_in_range_and_reach_every_row():
    text = "(int64[B, T] ids, string[B] s) => (float[B, T] Y, string[B] Z) "
    text += "<float[3] E = {1, 2, %s}> { I = Identity(ids) Y = Gather(E, I) Z = Identity(s) }"
    report = compare(graph(text % 3), graph(text % 3), shapes={"T": 5, "s": [7]})
    assert (report.verdict, report.notes[0].endswith("ids [7, 5], s [7].")) == ("pass", True)
    assert compare(graph(text % 3), graph(text % 4)).verdict == "fail"
    with pytest.raises(UsageError, match="Did you mean 'ids'"):
        compare(graph(text % 3), graph(text % 3), shapes={"idz": [1, 1]})


def test_boundary_probes_are_read_from_the_graph():
    rows = np.random.default_rng(0).normal(50, 9, size=(200, 3)).astype("f")
    steps = make_pipeline(StandardScaler(), GradientBoostingRegressor(n_estimators=3))
    model = to_onnx(steps.fit(rows, rows.prod(axis=1)), rows[:1])
    moved = onnx.load_from_string(model.SerializeToString())
    values = next(
        a for node in moved.graph.node for a in node.attribute if a.name == "nodes_values"
    )
    values.floats[2] += 1e-4
    assert compare(model, model, exact=True).counts == {"pass": 8}
    assert [c.inputs for c in compare(model, moved).checks if c.status == "fail"] == ["boundaries"]


def test_one_file_on_two_engines_with_functions_in_any_order():
    head = '<domain: "my", opset_import: ["": 21, "my": 1]>'
    functions = (
        f"{head} Outer (a) => (b) {{ b = my.Inner(a) }} {head} Inner (a) => (b) {{ b = Exp(a) }}"
    )
    model = graph("(float[N, 2] X) => (float[N, 2] Y) { Y = my.Outer(X) }", functions)
    report = compare(model, model, targets=["ort-cpu", "reference"])
    assert {(c.stage, c.target, c.status) for c in report.checks} == {
        ("runtime", "reference", "pass")
    }


def test_targets_take_session_options():
    Path("s.toml").write_text(
        '[target.two]\nengine = "onnxruntime"\nthreads = 2\noptimization = "basic"\n'
        '[target.custom]\nengine = "onnxruntime"\ncustom_op_libraries = ["absent.so"]'
    )
    command = ("compare", saved(A, "a.onnx"), "a.onnx", "--suite", "s.toml", "--target")
    assert cli(*command, "two", "--dump", "kept").code == 0
    assert onnx.load("kept/models/a/B/optimized.two.onnx").graph.node[0].op_type == "Mul"
    outcome = cli(*command, "custom")
    assert (outcome.code, "absent.so" in outcome.out) == (1, True)


def test_folders_are_matched_by_name():
    for name, model in {"a/same": A, "b/same": NEAR, "a/alone": A}.items():
        saved(model, f"{name}.onnx")
    outcome = cli("compare", "a", "b", "--json", "report.json")
    assert (outcome.code, [c["case"] for c in outcome.checks("missing")]) == (3, ["models/alone"])
    Path("b/alone.onnx").write_bytes(b"junk")
    outcome = cli("compare", "a", "b", "--json", "report.json")
    assert (outcome.code, outcome.report["counts"]) == (1, {"pass": 5, "error": 1})


def with_external_data(location, length=8, elements=2):
    model = graph(
        f"(int64[N] I) => (float[N] Y) <float[{elements}] W = {{0}}> {{ Y = Gather(W, I) }}"
    )
    [tensor] = model.graph.initializer
    tensor.ClearField("float_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "length": str(length)}.items():
        tensor.external_data.add(key=key, value=value)
    return model


def test_external_data_over_two_gigabytes():
    size = 2**31 + 2**20
    for folder, last in (("a", 1), ("b", 2)):
        saved(with_external_data("w.data", size, size // 4), f"{folder}/m.onnx")
        with Path(folder, "w.data").open("wb") as file:  # sparse: it takes no room
            file.write(np.arange(9, dtype="f").tobytes())
            file.seek(size - 4)
            file.write(np.float32(last).tobytes())
    assert compare("a/m.onnx", "b/m.onnx", np.arange(9)).verdict == "pass"
    assert compare("a/m.onnx", "b/m.onnx", np.array([size // 4 - 1])).verdict == "fail"


@pytest.mark.parametrize(
    ("location", "text"),
    [
        ("../w.data", "outside its own folder"),
        ("link.data", "outside its own folder"),
        ("absent", "absent or cut short"),
    ],
)
def test_external_data_must_be_beside_the_model(location, text):
    Path("w.data").write_bytes(bytes(8))
    saved(with_external_data(location), "m/m.onnx")
    Path("m/link.data").symlink_to("../w.data")
    with pytest.raises(UsageError, match=text):
        compare("m/m.onnx", "m/m.onnx")


def test_no_truncation_of_a_file_passes():
    whole = A.SerializeToString()
    for size in range(0, len(whole) - 16, 5):  # the rest is opsets, of which it uses the first
        with pytest.raises(UsageError, match="cut short"):
            compare(A, whole[:size])


def test_inspect():
    Path("rows.csv").write_text("a;b\n1,5;2\nNA;-4\n")
    outcome = cli("inspect", saved(A, "a.onnx"), "--data", "rows.csv")
    for text in ("X  tensor(float)[N, 2]", "W  float[2]", "ai.onnx  21", "Mul  1"):
        assert text in outcome.out
    assert "Y  float32[2, 2], min -12, mean -1, max 6, 1 NaN" in outcome.out


@pytest.mark.e2e
def test_a_transformer_against_itself_and_its_quantized_form():
    import huggingface_hub

    try:
        files = [
            huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
            for name in ("model", "model_quantized")
        ]
    except OSError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"MiniLM cannot be fetched: {error}")
    assert onnx_parity.compare(files[0], files[0], exact=True).verdict == "pass"
    assert (
        onnx_parity.compare(files[0], files[0], targets=["ort-cpu", "ort-cpu-unoptimized"]).verdict
        == "pass"
    )
    gap, *probes = onnx_parity.compare(*files).checks
    assert (gap.status, gap.cause) == ("fail", "precision")
    assert {check.status for check in probes} == {"warn"}
    assert onnx_parity.compare(*files, min_agreement=0.8).verdict == "pass"
    assert onnx_parity.compare(*files, min_agreement=0.99999).verdict == "fail"
    engines = ["ort-cpu", "ort-cpu-unoptimized"]
    assert onnx_parity.compare(files[1], files[1], targets=engines).verdict == "pass"
    assert 0.01 < gap.max_abs_error < 5
    assert (
        onnx_parity.compare(*files, atol=1.2 * gap.max_abs_error, skip_probes="*").verdict == "pass"
    )


@pytest.mark.parametrize(
    ("inputs", "one", "other"),
    [
        ("float[1, 1] x", "Relu(x)", "Abs(x)"),
        ("float[N, 4] x", "Relu(x)", "Clip(x, zero, six)"),
        ("float[N, 4] x, bool c", "Where(c, x, zero)", "Identity(x)"),
        ("float[N, T] x, float[N, T] mask", "Mul(x, mask)", "Identity(x)"),
    ],
)
def test_generated_inputs_tell_models_apart(inputs, one, other):
    text = f"({inputs}) => (float[A, B] y) <float zero = {{0}}, float six = {{6}}> {{ y = %s }}"
    a, b = graph(text % one), graph(text % other)
    assert (compare(a, a).verdict, compare(a, b).verdict) == ("pass", "fail")


def test_a_lost_batch_axis_is_no_exact_round_trip():
    fixed = graph((TIMES % 2).replace("N", "1"))
    assert compare(A, fixed, exact=True, shapes={"N": 1}).verdict == "fail"
    assert compare(fixed, A, exact=True).verdict == "fail"
    assert "tensor(float)[N, 2] in B" in compare(fixed, A).notes[-1]


def test_nothing_but_nan_is_nothing_compared():
    model = graph("(float[N] x) => (float[N] y) { y = Log(x) }")
    assert compare(model, model, -np.ones(3), skip_probes="*").verdict == "incomplete"
