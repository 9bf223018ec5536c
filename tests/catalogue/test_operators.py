"""Operator cases: ONNX's, ours, cuts of real models, and users' folders."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from support import ROOT, run_steps, suite_file

from onnx_parity.core.errors import UsageError
from onnx_parity.engines.processes.pool import POOL

pytestmark = pytest.mark.usefixtures("workers")
TARGETS = {"ort-cpu", "reference", "ort-webgpu", "openvino", "tract"}


def statuses(report, case):
    return {check.target: check.status for check in report.checks if check.case == case}


def test_every_target_gives_every_case_a_result(software_gpu, monkeypatch):
    for name, value in software_gpu.items():
        monkeypatch.setenv(name, value)
    POOL.stop()  # its workers have the old environment
    POOL.__enter__()
    chosen = ("ops/{MatMul,Gather,Pad}/*", "*onnx-cast_FLOAT_to_{BFLOAT16,INT4}", "*zero_tokens*")
    report = run_steps("operators", *chosen, "*optional_get_element_*", "*onnx-bernoulli")
    assert all(statuses(report, case.id).keys() == TARGETS for case in report.cases)
    assert "missing" not in report.counts
    assert statuses(report, "ops/MatMul/batched") == dict.fromkeys(TARGETS, "pass")
    assert statuses(report, "ops/Cast/onnx-cast_FLOAT_to_BFLOAT16")["ort-cpu"] == "pass"
    assert set(statuses(report, "ops/Bernoulli/onnx-bernoulli").values()) == {"skipped"}
    # OpenVINO holds int64 in 32 bits, and some of these cases crash it.
    assert report.support["Gather"]["openvino"]["known"] == 1
    assert {c.target for c in report.checks if "crashed" in c.message} == {"openvino"}
    # The baseline is too old for this opset, which keeps no other target from running.
    newest = statuses(report, "ops/GroupedMatMul/onnx-groupedmatmul_zero_tokens")
    assert (newest["ort-cpu"], newest["reference"]) == ("skipped", "pass")


def test_a_wrong_value_type_or_empty_shape_fails():
    engines = ("scales_outputs", "widens_outputs", "flattens_outputs")
    tables = "".join(f"[target.{name}]\nengine = 'planted:{name}'\n" for name in engines)
    keys = "cases = ['ops/{MatMul/batched,Expand/to-empty}']\nreserializers = []\n"
    report = run_steps(suite_file(f"{keys}targets = {list(engines)}\n{tables}"))
    assert list(statuses(report, "ops/MatMul/batched").values()) == ["pass", "fail", "fail", "fail"]
    assert list(statuses(report, "ops/Expand/to-empty").values()) == [
        "pass",
        "pass",
        "fail",
        "fail",
    ]


@pytest.mark.e2e
def test_the_lstm_nodes_of_kokoro_are_cases():
    try:
        hf_hub_download(
            "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx", local_dir="kokoro"
        )
    except Exception as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the model is not there: {error}")
    text = (ROOT / "examples/outside-tools/kokoro.toml").read_text()
    report = run_steps(suite_file(text))
    assert report.support["DynamicQuantizeLSTM"]["ort-cpu"] == {"pass": 6}
    assert len([c for c in report.checks if c.target == "openvino" and c.rows]) == 6


MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[2] X) => (float[2] Y) <float[2] W = {2, 3}> { Y = Mul(X, W) }
""")


def write_case(name, *outputs, tolerance=None):
    Path("mine", name).mkdir(parents=True)
    onnx.save(MODEL, f"mine/{name}/model.onnx")
    for number, output in enumerate(outputs):
        folder = Path("mine", name, f"test_data_set_{number}")
        folder.mkdir()
        onnx.save_tensor(onnx.numpy_helper.from_array(np.ones(2, "f")), folder / "input_0.pb")
        if output is not None:
            onnx.save_tensor(
                onnx.numpy_helper.from_array(np.float32(output)), folder / "output_0.pb"
            )
    if tolerance:
        Path("mine", name, "data.json").write_text(tolerance)


def test_a_folder_in_the_test_layout():
    write_case("right", [2, 3])
    write_case("second-set-wrong", [2, 3], [2, 3.01])
    write_case("own-tolerance", [2, 3.01], tolerance='{"rtol": 0.01}')
    write_case("bad-tolerance", [2, 3], tolerance='{"rtol": NaN}')
    write_case("no-output", None)
    write_case("no-data")
    keys = "targets = []\nreserializers = []\n[[test_folder]]\nname = 'mine'\npath = '%s'"
    report = run_steps(suite_file(keys % "mine"))
    assert {(c.case.split("/")[2], c.inputs): c.status for c in report.checks} == {
        ("right", "data"): "pass",
        ("second-set-wrong", "data"): "pass",
        ("second-set-wrong", "data-1"): "fail",
        ("own-tolerance", "data"): "pass",
        ("bad-tolerance", None): "error",
        ("no-output", None): "error",
        ("no-data", None): "error",
    }
    with pytest.raises(UsageError, match="has no test case"):
        run_steps(suite_file(keys % "typo"))


def test_a_cut_of_an_operator_that_is_not_there_is_bad_usage():
    onnx.save(MODEL, "model.onnx")
    with pytest.raises(UsageError, match="Did you mean 'Mul'"):
        run_steps(suite_file("[[cut]]\nname = 'a'\nonnx = 'model.onnx'\noperator = 'Mull'"))
