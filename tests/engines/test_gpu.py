"""A CPU run is never called a GPU pass."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import planted
import pytest
from support import cli, run, run_steps, suite_file

from onnx_parity.core.plugins import resolve
from onnx_parity.core.storage.bundle import unpack
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.runs.store import Store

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
    assert (
        checks["tensor-ops"].device_nodes
        == sum("Memcpy" not in node["op_name"] for node in ran)
        > 0
    )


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
