"""A CPU run is never called a GPU pass."""

import json
from collections import Counter
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import planted
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC, SVR
from support import cli, run, run_steps, suite_file

from onnx_parity.core.plugins import resolve
from onnx_parity.core.storage.bundle import unpack
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.reporting.mlflow.figures import Figures
from onnx_parity.runs.store.objects import Store

pytestmark = pytest.mark.e2e

without_cuda = pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="this build has CUDA"
)


@pytest.fixture
def webgpu(software_gpu, monkeypatch):
    for name, value in software_gpu.items():
        monkeypatch.setenv(name, value)
    with POOL:
        yield


def suite(keys):
    return suite_file(
        f'cases = ["sklearn/Ridge/{{f32,tensor-ops}}"]\nreserializers = []\nprobes = []\n{keys}'
    )


def on(report, target):
    return {c.case.rpartition("/")[2]: c for c in report.checks if c.target == target}


@without_cuda
def test_naming_cuda_where_there_is_none_is_incomplete(servers):
    outcome = run("-k", "MLPRegressor", "--target", "ort-cuda")
    on_cuda = [check for check in outcome.report["checks"] if check["target"] == "ort-cuda"]
    assert (outcome.code, [check["status"] for check in on_cuda]) == (3, ["missing"])
    assert "Install the GPU build" in outcome.out


@without_cuda
@pytest.mark.parametrize(
    ("required", "status", "verdict"),
    [("[]", "skipped", "pass"), ('["ort-cuda"]', "missing", "incomplete")],
)
def test_a_provider_that_cannot_start(required, status, verdict):
    report = run_steps(suite(f'targets = ["ort-cuda"]\nrequired = {required}'))
    assert ({check.status for check in on(report, "ort-cuda").values()}, report.verdict) == (
        {status},
        verdict,
    )


@pytest.mark.parametrize(
    ("engine", "text"), [("falls_back_to_the_cpu", "could not be shown"), ("segfault", "SIGSEGV")]
)
def test_a_silent_fallback_or_a_crash_is_no_pass(engine, text):
    required = '["odd"]' if engine != "segfault" else "[]"  # a crash is never a skip
    keys = f'targets = ["odd"]\nrequired = {required}\n'
    keys += f'[target.odd]\nengine = "planted:{engine}"\nprovider = "Any"'
    for check in on(run_steps(suite(keys)), "odd").values():
        assert check.status == "missing"
        assert text in check.message


def test_only_nodes_on_the_device_make_a_pass(webgpu):
    report = run_steps(suite('targets = ["ort-webgpu", "ort-cuda"]\nrequired = ["ort-*"]'))
    checks = on(report, "ort-webgpu")
    assert report.verdict == "pass"
    assert (checks["f32"].status, checks["f32"].device_nodes) == ("skipped", 0)
    assert (checks["tensor-ops"].status, checks["tensor-ops"].device) == ("pass", "software GPU")
    assert {check.device for check in on(report, "ort-cpu").values() if check.rows} == {"cpu"}

    # The profiler is a second witness of where each node ran.
    bundle = unpack(Store().get_bundle(report.cases[1].bundle))
    Path("model.onnx").write_bytes(bundle.model)
    np.save("rows.npy", bundle.batches[0].feeds["X"])
    with POOL.borrow() as worker:
        worker.call(resolve, "planted:profile_on_webgpu", str(Path.cwd()))
        events = json.loads(Path(worker.call(planted.profile_on_webgpu)).read_text())
    ran = [
        e["args"] for e in events if e.get("args", {}).get("provider") == "WebGpuExecutionProvider"
    ]
    computing = [node["op_name"] for node in ran if not node["op_name"].startswith(("Mem", "Resh"))]
    assert checks["tensor-ops"].placement["device"] == Counter(computing)
    assert checks["tensor-ops"].device_nodes == len(computing) > 0


def statuses_on(report, target):
    return {check.status for check in report.checks if check.target == target}


def test_a_stock_svr_gets_no_pass_and_a_lowered_one_does(webgpu):
    keys = 'reserializers = []\ntargets = ["ort-webgpu"]\nrequired = ["ort-webgpu"]\n'
    stock = run_steps(suite_file(f'{keys}cases = ["sklearn/SVR/f32"]'))
    [check] = on(stock, "ort-webgpu").values()
    assert (stock.verdict, check.status, check.device_nodes) == ("incomplete", "skipped", 0)
    assert "SVMRegressor" in check.message
    assert "--portable" in check.message
    assert "ort-webgpu is required" in stock.problems[0]

    portable = run_steps(suite_file(f'{keys}cases = ["lowered/SVR/f32"]'))
    assert (portable.verdict, statuses_on(portable, "ort-webgpu")) == ("pass", {"pass"})
    assert device_coverage(portable) == 1


@pytest.mark.parametrize(
    ("case", "causes"),
    [
        ("steps/category-encoders/hashing", set()),  # a Loop with nodes on both sides
        ("sklearn/KNeighborsRegressor/i64", {"tie"}),  # far away, dozens of neighbours are tied
        ("sklearn/NearestNeighbors/i64", {"tie", "precision"}),
    ],
)
def test_a_sound_file_raises_no_alarm_on_the_device(webgpu, case, causes):
    keys = f'cases = ["{case}"]\nreserializers = []\ntargets = ["ort-webgpu"]\n'
    checks = [c for c in run_steps(suite_file(keys)).checks if c.target == "ort-webgpu"]
    assert any(check.device_nodes for check in checks)
    assert {check.status for check in checks} <= {"pass", "warn", "skipped"}
    assert {check.cause for check in checks if check.cause} <= causes


@pytest.mark.parametrize("case", ["lowered/SVR/f32", "sklearn/BaggingRegressor/f32"])
def test_a_wrong_answer_of_the_device_fails(webgpu, case):
    """Of the second case only the last steps run on the device, so it can fail and never pass."""
    keys = f'cases = ["{case}"]\nreserializers = []\nprobes = []\ntargets = ["right", "wrong"]\n'
    for name, engine in {"right": "onnxruntime", "wrong": "planted:shifts_outputs"}.items():
        keys += f'[target.{name}]\nengine = "{engine}"\nprovider = "WebGpuExecutionProvider"\n'
        keys += 'plugin = "onnxruntime_ep_webgpu"\n'
    report, is_lowered = run_steps(suite_file(keys)), case.startswith("lowered")
    assert statuses_on(report, "right") == {"pass" if is_lowered else "skipped"}
    assert statuses_on(report, "wrong") == {"fail"}
    assert device_coverage(report) == is_lowered


@pytest.mark.parametrize("estimator", [SVR(), SVC(), RandomForestClassifier(3)])
def test_a_portable_export_of_float64_rows_computes_on_the_device(webgpu, estimator):
    rows = np.random.default_rng(0).normal(size=(80, 3))
    joblib.dump(estimator.fit(rows, rows.argmax(axis=1)), "m.joblib")
    np.save("rows.npy", rows)
    flags = ["--portable", "--target", "ort-webgpu"]
    outcome = cli("export", "m.joblib", "--data", "rows.npy", "-o", "m.onnx", *flags)
    assert (outcome.code, "computed on a device" in outcome.out) == (0, True), outcome.out


def test_a_coarser_target_has_its_own_tolerance():
    table = '[target.{0}]\nengine = "planted:scales_outputs"\nscaled_tolerance = {1}\n'
    report = run_steps(
        suite(
            'targets = ["fine", "coarse"]\n'
            + table.format("fine", 0)
            + table.format("coarse", 4e-3)
        )
    )
    assert (on(report, "fine")["f32"].status, on(report, "coarse")["f32"].status) == (
        "fail",
        "pass",
    )


@without_cuda
def test_a_gpu_worker_refuses_to_start_without_a_provider(monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", "none.json")
    outcome = cli("worker", "--pool", "gpu")
    assert outcome.code == 2
    assert "No target of the pool gpu can start here" in outcome.err


def device_coverage(report):
    figures = Figures(report)
    figures.add(report.checks)
    return figures.of_run()["device.coverage"]
