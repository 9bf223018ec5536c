"""Lowered operators compute what onnxruntime's own kernels do."""

import ml_operators
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from onnx_parity import compare
from onnx_parity.convert.stock import export
from onnx_parity.transforms.lowering.model import can_lower, lowered
from onnx_parity.transforms.lowering.operator import CannotLowerError
from onnx_parity.trees.from_lowered import lowered_trees, table_read_by

ROWS = np.random.default_rng(0).normal(size=(400, 5)).astype("f")
SCALER = "ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>"


def outputs(model, rows):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": rows})


def assert_same(model, rows):
    portable = lowered(model)
    assert not can_lower(portable)
    for theirs, ours in zip(outputs(model, rows), outputs(portable, rows), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5)
        else:
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("maker", ml_operators.MAKERS)
def test_random_nodes(maker):
    for seed in range(40):
        assert_same(*maker(np.random.default_rng(seed)))


@pytest.mark.parametrize("maker", ml_operators.TREES)
def test_lowered_trees_are_read_back(maker):
    for seed in range(20):
        model, _ = maker(np.random.default_rng(seed))
        assert [source for source, _, _ in lowered_trees(lowered(model))]


@pytest.mark.parametrize(
    "text",
    [
        # An old opset, in which Squeeze has attributes.
        f"""<ir_version: 6, opset_import: ["": 11, "ai.onnx.ml": 1]>
        g (float[N, 5] X) => (float[N, 5] Y) {{
            wide = Unsqueeze<axes = [0]>(X)  flat = Squeeze<axes = [0]>(wide)  Y = {SCALER}(flat)
        }}""",
        f"""<ir_version: 8, opset_import: ["": 18, "ai.onnx.ml": 1]>
        g (float[N, 5] X) => (float[N, 5] Y) <bool yes = {{1}}> {{
            Y = If(yes) <then_branch = a () => (float[N, 5] A) {{ A = {SCALER}(X) }},
                         else_branch = b () => (float[N, 5] B) {{ B = {SCALER}(X) }}>
        }}""",
        f"""<ir_version: 8, opset_import: ["": 18, "ai.onnx.ml": 1, "own": 1]>
        g (float[N, 5] X) => (float[N, 5] Y) {{ Y = own.f(X) }}
        <domain: "own", opset_import: ["ai.onnx.ml": 1]> f (x) => (y) {{ y = {SCALER}(x) }}""",
    ],
    ids=["old opset", "subgraphs", "function"],
)
def test_wherever_the_node_is(text):
    model = onnx.parser.parse_model(text)
    onnx.checker.check_model(lowered(model), full_check=True)
    assert_same(model, ROWS)


def test_a_node_without_a_defined_meaning_is_refused():
    model = ml_operators.model_of("Normalizer", ROWS, norm="L3")
    with pytest.raises(CannotLowerError, match=r"Normalizer node .* L3"):
        lowered(model)


def test_the_size_follows_the_nodes_and_not_the_depth():
    rows = np.arange(60, dtype="f")[:, None]
    chain = DecisionTreeRegressor().fit(rows, 4.0 ** rows.ravel() / 4.0**30)
    model = export(chain, rows, "chain", {})
    assert chain.get_depth() > 35
    assert lowered(model).ByteSize() < 50_000
    assert_same(model, rows)


@pytest.fixture(scope="module")
def forest():
    fitted = RandomForestRegressor(5, random_state=0).fit(ROWS, ROWS.sum(axis=1))
    return export(fitted, ROWS, "forest", {})


def with_table_changed(model, table, change):
    names = {name for n in model.graph.node if table_read_by(n) == table for name in n.input}
    [tensor] = (tensor for tensor in model.graph.initializer if tensor.name in names)
    array = numpy_helper.to_array(tensor).copy()
    change(array)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return model


def test_every_leaf_of_a_lowered_file_is_verified(forest):
    report = compare(forest, lowered(forest), ROWS[:3])
    [data] = (check for check in report.checks if check.inputs == "data")
    assert report.verdict == "pass"
    assert data.coverage["leaves"]["verified"] == data.coverage["leaves"]["total"] > 1000
    assert "missing-values" in {check.inputs for check in report.checks}


@pytest.mark.parametrize("table", ["values", "thresholds"])
@pytest.mark.parametrize("both_lowered", [False, True])
def test_one_wrong_entry_in_a_lowered_file_is_found(forest, table, both_lowered):
    def change(array):
        flat = array.reshape(-1)
        flat[np.flatnonzero(np.isfinite(flat) & (flat != 0))[-1]] += 0.01

    original = lowered(forest) if both_lowered else forest
    changed = with_table_changed(lowered(forest), table, change)
    assert compare(original, changed, ROWS[:3]).verdict == "fail"


def test_equal_tables_prove_nothing_about_a_changed_walk(forest):
    changed = lowered(forest)
    last = [node for node in changed.graph.node if node.op_type == "LessOrEqual"][8]
    last.CopyFrom(helper.make_node("Less", last.input, last.output, last.name))
    assert not list(lowered_trees(changed))
    report = compare(forest, changed, ROWS[:3], strict=True)
    assert {check.inputs for check in report.checks if check.fails} >= {"boundaries"}


@pytest.mark.parametrize(
    ("opset", "node"),
    [(13, "ReduceLogSumExp<axes = [1], keepdims = 0>(X)"), (18, "ReduceLogSumExp(X, axes)")],
)
def test_a_guarded_log_sum_keeps_its_values(opset, node):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": {opset}]>
        g (float[N, 2] X) => (float[] Y) <int64[1] axes = {{1}}> {{ Y = {node} }}"""
    )
    rows = np.float32([[1, 2], [-900, -901], [900, -np.inf], [-np.inf, -np.inf]])
    assert "Sub" in {node.op_type for node in lowered(model).graph.node}
    np.testing.assert_allclose(outputs(lowered(model), rows), outputs(model, rows), rtol=1e-6)
