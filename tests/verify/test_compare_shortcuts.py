"""What `compare` does to save time must hide no fault."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from onnx_parity import compare
from onnx_parity.runs.execution import pairs

ROWS = np.random.default_rng(0).normal(size=(100, 4)).astype("f")
FOREST = RandomForestRegressor(3, max_depth=4, random_state=0)
MODEL = to_onnx(make_pipeline(StandardScaler(), FOREST).fit(ROWS, ROWS.sum(axis=1)), ROWS[:1])
PRINT_MODULES = "import sys; print(*{name.partition('.')[0] for name in sys.modules})"
SLOW = {"joblib", "mlflow", "pandas", "prefect", "scipy", "skl2onnx", "sklearn", "cronsim"}


def attribute(model, name):
    return next(own for node in model.graph.node for own in node.attribute if own.name == name)


def renamed(model):
    model.graph.name = model.doc_string = "copy"


def other_offset(model):
    attribute(model, "offset").floats[int(FOREST[0].tree_.feature[0])] += 1e-3


def other_base_value(model):
    model.graph.node[-1].attribute.append(onnx.helper.make_attribute("base_values", [0.01]))


def other_aggregate(model):
    model.graph.node[-1].attribute.append(onnx.helper.make_attribute("aggregate_function", "MAX"))


def step_behind(model):
    [output] = model.graph.node[-1].output
    model.graph.node[-1].output[0] = "sum"
    model.graph.node.append(onnx.helper.make_node("Relu", ["sum"], [output]))


def other_leaf(model):
    attribute(model, "target_weights").floats[-1] += 0.01


def other_threshold(model):
    attribute(model, "nodes_values").floats[1] += 1e-3


def other_way_for_nan(model):
    attribute(model, "nodes_missing_value_tracks_true").ints[1] ^= 1


FAULTS = [other_offset, other_base_value, other_aggregate, step_behind]
FAULTS += [other_leaf, other_threshold, other_way_for_nan]


def changed(change):
    model = onnx.load_from_string(MODEL.SerializeToString())
    change(model)
    return model


def write_folders(changes):
    for side in "ab":
        Path(side).mkdir()
    for number, change in enumerate(changes):
        onnx.save(MODEL, f"a/{number}.onnx")
        onnx.save(changed(change), f"b/{number}.onnx")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_or_around_nearly_equal_trees_is_found(fault):
    assert compare(MODEL, changed(fault)).verdict == "fail"


def test_several_workers_give_the_report_of_one(monkeypatch):
    write_folders([renamed, other_leaf, renamed, renamed, renamed, step_behind, renamed])
    Path("b/2.onnx").write_bytes(b"cut short")
    Path("b/3.onnx").unlink()
    monkeypatch.setattr(pairs, "_PAIRS_PER_WORKER", 2)
    reports = []
    for cores in (1, 3):
        monkeypatch.setenv("ONNX_PARITY_CORES", str(cores))
        assert pairs._worker_count(pairs.pairs_of(Path("a"), Path("b"), [])) == cores
        reports.append(compare("a", "b"))
    one, three = reports
    assert (one.checks, one.notes) == (three.checks, three.notes)
    unusual = {(c.case[-1], c.status) for c in three.checks if c.status in ("fail", "missing")}
    assert unusual == {("1", "fail"), ("3", "missing"), ("5", "fail")}
    assert [check.case for check in three.checks if check.status == "error"] == ["models/2"]


def test_large_folders_get_one_worker(monkeypatch):
    write_folders([renamed] * 50)
    monkeypatch.setenv("ONNX_PARITY_CORES", "4")
    every = pairs.pairs_of(Path("a"), Path("b"), [])
    assert pairs._worker_count(every) == 2
    with Path("b/weights.data").open("wb") as file:
        file.truncate(1 << 30)
    assert pairs._worker_count(every) == 1


def modules_after(code):
    write_folders([renamed])
    command = [sys.executable, "-c", f"{code}\n{PRINT_MODULES}"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return set(printed.splitlines()[-1].split())


def test_the_command_imports_nothing_slow_for_one_pair():
    code = "from onnx_parity.cli.main import main\n"
    code += "assert main(['compare', 'a/0.onnx', 'b/0.onnx']) == 0"
    assert not modules_after(code) & {*SLOW, "numpy", "onnx", "onnxruntime"}


def test_the_worker_imports_nothing_slow_for_one_pair():
    code = """
from pathlib import Path
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.jobs.compare import Pair, compare_pair
pair = Pair("forest", (Path("a/0.onnx"), Path("b/0.onnx")), ("ort-cpu", "ort-cpu"))
checks, _ = compare_pair(adhoc_suite("compare"), pair)
assert {check.status for check in checks} == {"pass"} and checks[0].coverage["leaves"]
"""
    assert not modules_after(code) & {*SLOW, "filelock", "psutil", "rich"}
