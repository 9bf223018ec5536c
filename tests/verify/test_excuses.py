"""What a tie, a boundary or a crash may and may not excuse."""

import joblib
import numpy as np
import onnx
import pytest
from editing import found, with_items
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from support import cli, suite_file

import onnx_parity
from onnx_parity.convert.stock import export

X = np.random.default_rng(5).normal(size=(100, 2)).astype("f")


def test_a_tie_excuses_no_other_answer_in_a_later_stage():
    joblib.dump(KNeighborsRegressor(3).fit(np.tile(X, (2, 1)), np.arange(200.0)), "m.joblib")
    np.save("rows.npy", X[:20] + np.float32(0.01))
    suite = suite_file('[reserializer.adds]\nfunction = "planted:add_500"\nkind = "rewrite"')
    flags = ["--suite", suite, "--reserializer", "adds", "--json", "report.json"]
    done = cli("check", "m.joblib", "--data", "rows.npy", *flags)
    assert {(c["stage"], c["cause"]) for c in done.checks("fail")} == {("reserialize", "wrong")}
    assert "data" in {check["inputs"] for check in done.checks("fail")}


@pytest.mark.parametrize(
    ("engine", "failure"), [("crashes_on_one_row", "crash"), ("hangs_on_one_row", "timeout")]
)
def test_a_crash_or_hang_of_the_first_file_is_an_error(engine, failure):
    onnx.save(export(Ridge().fit(X, X[:, 0]), X, "test", {}), "m.onnx")
    suite = suite_file(f'[target.bad]\nengine = "planted:{engine}"')
    flags = ["--suite", suite, "--target", "bad", "--target", "ort-cpu", "--json", "report.json"]
    done = cli("compare", "m.onnx", "m.onnx", *flags, "--timeout", 8)
    [check] = done.checks("error")
    assert (done.code, check["inputs"], check["failure"]) == (1, "single-row", failure)
    assert ("--timeout" in check["message"]) == (failure == "timeout")


def test_max_flips_accepts_rows_on_a_threshold_and_nothing_wrong():
    tree = DecisionTreeRegressor(max_depth=1).fit(X, X[:, 0])
    good, rows = export(tree, X, "test", {}), X.copy()
    rows[-1, 0] = next(a for a in good.graph.node[0].attribute if a.name == "nodes_values").floats[
        0
    ]
    strict = with_items(good, "nodes_modes", {0: b"BRANCH_LT"})

    def data(model, **settings):
        return found(onnx_parity.check(tree, rows, model, skip_probes="*", **settings), "data")

    assert (data(strict).status, data(strict).flipped_rows) == ("fail", 1)
    assert "--max-flips 0.01" in data(strict).message
    assert [data(strict, max_flips=share).status for share in (0.01, 0.009)] == ["warn", "fail"]
    wrong = with_items(good, "target_weights", {0: 9.0})
    assert data(wrong, max_flips=1).status == "fail"


def test_a_rewrite_is_blamed_where_the_engines_agree_on_each_file():
    original = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]>'
        "g (float[N, 2, 5] x) => (float[N, 2, 5] y) { y = LogSoftmax<axis = 1>(x) }"
    )
    older = onnx.ModelProto.FromString(original.SerializeToString())
    older.opset_import[0].version = 12
    assert found(onnx_parity.compare(original, older), "data").blame == "reserializer"
