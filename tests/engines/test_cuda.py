"""onnxruntime's real CUDA provider, over stand-ins for NVIDIA's libraries."""

import json
import os
import subprocess
import sys
import tomllib

import cuda_stubs
import onnx
import pytest
from support import ROOT, TESTS, cli, run_steps, suite_file

from onnx_parity.catalogue.all_cases import catalogue
from onnx_parity.engines.environments.index import uv
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.graph import builder

pytestmark = pytest.mark.e2e

_PLACED = """
import collections, json, ml_operators, numpy, onnxruntime
from onnx_parity.core.suites.loading import builtin_targets
from onnx_parity.engines.opening import open_session
from onnx_parity.transforms.lowering.model import lowered
left = collections.defaultdict(set)
for maker in ml_operators.MAKERS:
    for seed in range(8):
        model, rows = maker(numpy.random.default_rng(seed))
        session = open_session(builtin_targets()["ort-cuda"], lowered(model).SerializeToString())
        left[maker.__name__] |= {node.op_type for node in session.placement.computing().cpu}
print(json.dumps({name: sorted(operators) for name, operators in left.items() if operators}))
"""
_LOADED = """
import pathlib, onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph
for file in sorted(pathlib.Path().glob("*.onnx")):
    try:
        session = onnxruntime.InferenceSession(file, providers=["CUDAExecutionProvider"])
        print(file.stem, session.get_providers()[0])
    except (Fail, InvalidGraph) as error:
        print(file.stem, "cannot copy text" if "Memcpy" in str(error) else error)
"""
_DEVICES = """
from onnx_parity.core.suites.loading import builtin_targets
from onnx_parity.engines import providers, trial
for options in ({}, {"device_id": "1"}):
    spec = builtin_targets()["ort-cuda"].model_copy(update={"provider_options": options})
    print(providers.device_of(spec), trial.device_key(spec.device_id))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, needs):
    needs("gcc")
    folder, lock = tmp_path_factory.mktemp("cuda"), tomllib.loads((ROOT / "uv.lock").read_text())
    [version] = (p["version"] for p in lock["package"] if p["name"] == "onnxruntime-gpu")
    uv("install", "--no-deps", "--target", folder, f"onnxruntime-gpu=={version}")
    cuda_stubs.build(folder / "onnxruntime/capi/libonnxruntime_providers_cuda.so", folder)
    return folder


@pytest.fixture
def wheel(folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{folder}{os.pathsep}{TESTS}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def stubs(wheel, folder, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))


def printed(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True)


def test_the_worker_says_why_the_provider_did_not_start(wheel, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", "none.json")
    outcome = cli("worker", "--pool", "gpu")
    assert "cannot open shared object file" in outcome.err
    assert "built for CUDA 13, and needs driver 580" in outcome.err


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ({}, "onnxruntime-gpu[cuda,cudnn]"),
        ({"STUB_CUDA": "12080"}, "This driver is for CUDA 12"),
        ({"CUDA_VISIBLE_DEVICES": "1"}, "no code for the V100"),
    ],
)
def test_without_cudnn_a_run_is_incomplete(stubs, monkeypatch, setting, advice):
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    POOL.stop()  # its workers have the old environment
    keys = "cases = ['sklearn/Ridge/tensor-ops']\nreserializers = []\nprobes = []\n"
    report = run_steps(suite_file(f"{keys}targets = ['ort-cuda']\nrequired = ['ort-cuda']"))
    [check] = (check for check in report.checks if check.target == "ort-cuda")
    assert (report.verdict, check.status) == ("incomplete", "missing")
    assert "cuDNN is unavailable" in check.message
    assert advice in check.message


def test_cuda_has_a_kernel_for_each_lowered_operator(stubs):
    assert json.loads(printed(_PLACED).splitlines()[-1]) == {}


def test_files_that_loop_over_text_load(stubs, monkeypatch):
    def save(name, case):
        onnx.save(case.convert(case, *case.train(0)), f"{name}.onnx")

    cases = catalogue((), None)
    save("branch", cases["steps/hashing/words"])
    save("loop", cases["composed/000"])
    save("sequence", cases["steps/catboost/binary"])
    monkeypatch.setattr(builder, "keep_text_on_cpu", lambda *_: None)
    save("without", cases["steps/catboost/binary"])
    assert printed(_LOADED).splitlines() == [
        "branch CUDAExecutionProvider",
        "loop CUDAExecutionProvider",
        "sequence CUDAExecutionProvider",
        "without cannot copy text",
    ]


def test_the_name_and_the_lock_follow_the_card(stubs, monkeypatch):
    first, second = printed(_DEVICES).splitlines()
    assert (first.split()[0], second.split()[0]) == ("H100", "V100")
    assert first.split()[1] != second.split()[1]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert printed(_DEVICES).splitlines()[0] == second
