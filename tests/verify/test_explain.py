"""Every failure explains itself: the step, the node, the culprit, the input, a reproduction."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import real_faults
from sklearn import compose, decomposition, ensemble, impute, linear_model, pipeline, preprocessing
from support import cli, run_steps, suite_file

import onnx_parity
from onnx_parity.convert.stock import export
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.jobs.own_model import examine_objects

pytestmark = pytest.mark.usefixtures("workers")
RNG = np.random.default_rng(3)
ROWS = (RNG.normal(size=(120, 5)) * [1, 2, 3, 4, 5] + 1).astype("f")
AMOUNT = ROWS @ [1.0, -2.0, 0.5, 1.0, 0.3]
# As in an environment without this package, or the libraries that made the model.
WITHOUT_US = (
    "import runpy, sys; sys.modules.update(onnx_parity=None, sklearn=None, skl2onnx=None);"
    "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
)


def reproduce(folder, *arguments):
    command = [sys.executable, "-c", WITHOUT_US, f"{folder}/reproduce.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def failures(estimator, rows, model, probes="*"):
    suite = adhoc_suite("check", skip_probes=[] if probes == "*" else ["*"])
    suite = suite.model_copy(update={"explain_seconds": np.inf})  # a busy machine must not matter
    examined = examine_objects(
        suite, "models/m", estimator, rows, model.SerializeToString(), "stock"
    )
    return {check.inputs: check for check in examined.checks if check.fails}


def weights_of(model):
    """Yield the weights of each step that has any, in order."""
    tensors = {tensor.name: tensor.float_data for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type in ("MatMul", "Mul"):
            yield tensors[node.input[1]]
        yield from (a.floats for a in node.attribute if a.name in ("scale", "coefficients"))


@pytest.mark.parametrize("seed", range(20))
def test_a_fault_at_a_random_step_is_located(seed):
    rng = np.random.default_rng(seed)
    kinds = [preprocessing.StandardScaler(), preprocessing.RobustScaler(), decomposition.PCA(5)]
    kinds.append(preprocessing.MinMaxScaler())
    steps = [*(kinds[n] for n in rng.permutation(4)), linear_model.Ridge(0.01)]
    fitted = pipeline.make_pipeline(*steps).fit(ROWS, AMOUNT)
    model, faulty = export(fitted, ROWS, "m", {}), rng.integers(5)
    weights = list(weights_of(model))[faulty]
    weights[int(np.argmax(np.abs(weights)))] *= 1.05
    check = failures(fitted, ROWS, model, probes=None)["data"]
    assert (check.step, check.blame) == (fitted.steps[faulty][0], "converter")


def test_a_node_that_a_step_has_too_many_is_that_step():
    steps = preprocessing.StandardScaler(), decomposition.PCA(3), linear_model.Ridge()
    fitted = pipeline.make_pipeline(*steps).fit(ROWS, AMOUNT)
    model = export(fitted, ROWS, "m", {})
    scaler = model.graph.node[0]
    extra = onnx.helper.make_node("Tanh", ["scaled"], [scaler.output[0]])
    scaler.output[0] = "scaled"
    model.graph.node.insert(1, extra)
    assert failures(fitted, ROWS, model, probes=None)["data"].step == "standardscaler"


def test_nested_steps_and_the_smallest_input_have_the_users_names():
    frame = pd.DataFrame(ROWS[:, :3], columns=["age", "net income", "height"])
    inner = pipeline.Pipeline(
        [("fill", impute.SimpleImputer()), ("scale", preprocessing.StandardScaler())]
    )
    columns = compose.ColumnTransformer(
        [("num", inner, ["age", "height"]), ("raw", "passthrough", ["net income"])]
    )
    forest = ensemble.RandomForestRegressor(5, max_depth=4, random_state=0)
    fitted = pipeline.Pipeline([("prepare", columns), ("forest", forest)]).fit(frame, AMOUNT)
    model = export(fitted, frame, "m", {})
    check = failures(fitted, frame, model)["missing-values"]
    assert check.step == "forest"
    assert check.explanation["smallest_input"] == "net income=NaN, the rest typical"

    next(a for n in model.graph.node for a in n.attribute if a.name == "offset").floats[0] += 1
    assert failures(fitted, frame, model, probes=None)["data"].step == "prepare__num__scale"


def test_the_step_that_does_not_convert_is_named():
    steps = preprocessing.StandardScaler(), preprocessing.FunctionTransformer(np.tanh)
    [check] = onnx_parity.check(pipeline.make_pipeline(*steps).fit(ROWS), ROWS).checks
    assert (check.status, check.step, check.blame) == ("error", "functiontransformer", "converter")


def long_graph(rng, size=200):
    nodes, weights, values = [], [], ["X"]
    for number in range(size):
        operator = str(rng.choice(["Add", "Mul", "Sub", "Mean"]))
        other = values[max(number - 3, 0)] if operator == "Mean" else f"w{number}"
        weight = (1 if operator == "Mul" else 0) + rng.normal(0, 0.05, 6)
        weights.append(onnx.numpy_helper.from_array(weight.astype("f"), f"w{number}"))
        nodes.append(
            onnx.helper.make_node(operator, [values[-1], other], [f"v{number}"], f"n{number}")
        )
        values.append(f"v{number}")
    ends = [[onnx.helper.make_tensor_value_info(v, 1, ["N", 6])] for v in (values[0], values[-1])]
    graph = onnx.helper.make_graph(nodes, "long", *ends, weights)
    return onnx.helper.make_model(
        graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 21)]
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_fault_at_a_random_node_is_located(seed):
    rng = np.random.default_rng(seed)
    original = long_graph(rng)
    changed = onnx.ModelProto.FromString(original.SerializeToString())
    node = changed.graph.node[rng.integers(200)]
    node.op_type = {"Add": "Sub", "Sub": "Add", "Mul": "Div", "Mean": "Sum"}[node.op_type]
    for other in changed.graph.node if seed % 2 else ():  # no inner value keeps its name
        for names in (other.input, other.output):
            names[:] = [f"{n}'" if n[0] == "v" and n != "v199" else n for n in names]
    check = onnx_parity.compare(original, changed, skip_probes="*").checks[0]
    assert (check.status, check.node, check.blame) == ("fail", node.name, "reserializer")
    findings = [row["finding"] for row in check.explanation["values"]]
    assert findings.count("diverges") == 1
    assert set(findings[findings.index("diverges") + 1 :]) <= {"carried"}


def test_the_optimizer_is_named_with_its_level_and_pass():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[N, 4] X) => (float[N, 4] Y)
        <float coarse = {0.5}, float fine = {0.01}, int8 zero = {0}> {
            a = QuantizeLinear(X, coarse, zero)   b = DequantizeLinear(a, coarse, zero)
            c = QuantizeLinear(b, fine, zero)     Y = DequantizeLinear(c, fine, zero)
        }""")
    targets = ["ort-cpu-unoptimized", "ort-cpu"]
    check = onnx_parity.compare(model, model, targets=targets, skip_probes="*").checks[0]
    said = " ".join(check.explanation["text"])
    assert (check.status, check.blame, check.node) == ("fail", "runtime", None)
    assert "the difference is gone" in said
    assert "level `basic` on, in the pass DoubleQDQPairsRemover." in said


FAILING = [fault for fault, status, *_ in real_faults.FAULTS if status == "fail"]


@pytest.mark.parametrize("fault", FAILING)
def test_a_real_fault_reproduces_without_this_package(fault):
    estimator, rows, options = fault(real_faults.World(0))
    *_, check = failures(estimator, rows, export(estimator, rows, "m", options)).values()
    for name, data in check.explanation["files"].items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(data)
    done = reproduce(".")
    assert (done.returncode, done.stdout.endswith("The fault is there.\n")) == (1, True), (
        done.stderr
    )
    assert "your own rows" in Path("README.txt").read_text()
    assert check.blame in ("converter", "undetermined")


def test_a_run_explains_each_stage_and_explain_shows_it_again():
    suite = suite_file("""
        catalogues = ["planted:cases"]
        cases = ["planted/changed-weight", "sklearn/MLPRegressor/f32"]
        targets = ["slips"]
        reserializers = ["planted:change_bias"]
        probes = []
        [target.slips]
        engine = "planted:skips_relu"
    """)
    failing = {c.link.subject: c for c in run_steps(suite).checks if c.fails}
    assert {name: (check.blame, check.step, check.node) for name, check in failing.items()} == {
        "ort-cpu": ("converter", "ridge", None),
        "planted:change_bias": ("reserializer", None, "Add1"),
        "slips": ("runtime", None, "Relu"),
    }
    folder = Path(failing["planted:change_bias"].explanation["reproduction"])
    assert [reproduce(folder, *more).returncode for more in ([], ["smallest"])] == [1, 1]
    assert len(onnx.load(folder / "smallest/model.onnx").graph.node) == 1
    (folder / "original.onnx").replace(folder / "model.onnx")
    assert reproduce(folder).stdout.endswith("The outputs agree.\n")
    (folder / "onnxruntime.py").write_text("raise ImportError('No module named onnxruntime')")
    lacking = subprocess.run([sys.executable, folder / "reproduce.py"], capture_output=True)
    assert (lacking.returncode, b"requirements.txt" in lacking.stdout) == (2, True)

    outcome = cli(
        "explain", "slips", "--target", "ort-cpu-unoptimized", "--out", "o", "--json", "e.json"
    )
    assert outcome.code == 0, outcome.err
    [check] = json.loads(Path("e.json").read_text())["checks"]
    sides = ["ort-cpu", "slips", "ort-cpu-unoptimized", "reference"]
    assert list(check["explanation"]["values"][0]["values"]) == sides
    assert "diverges" in outcome.out
    assert Path(check["explanation"]["reproduction"]).parent == Path("o")


def test_a_fault_that_needs_a_batch_keeps_two_rows():
    keys = 'cases = ["sklearn/CalibratedClassifierCV/binary-method=isotonic"]\nprobes = []\n'
    [check] = [
        c for c in run_steps(suite_file(f"{keys}reserializers = ['onnxslim']")).checks if c.fails
    ]
    assert check.explanation["smallest_input"].startswith("2 rows together")


def test_with_no_time_nothing_is_explained():
    keys = 'catalogues = ["planted:cases"]\ncases = ["planted/changed-weight"]\nexplain_seconds = 0'
    assert {c.explanation for c in run_steps(suite_file(keys)).checks if c.fails} == {None}
