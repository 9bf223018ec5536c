"""Work pools that a team already has, served by Prefect's own workers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import services
from support import ROOT, cli

pytestmark = pytest.mark.e2e
EXAMPLE = ROOT / "infra/kubernetes"
RENDER = """
import asyncio, json, sys, kubernetes_validate
from prefect.client.schemas.objects import FlowRun
from prefect_kubernetes.worker import KubernetesWorkerJobConfiguration as Job

template, variables = map(json.loads, sys.argv[1:])
job = asyncio.run(Job.from_template_and_values(template, variables))
job.prepare_for_flow_run(FlowRun(flow_id="0" * 32, name="check svm and 2 more on gpu, nightly"))
pod = job.job_manifest["spec"]["template"]["spec"]
for key in ("parallelism", "completions"):  # Prefect wants them here; Kubernetes does not
    del pod[key]
kubernetes_validate.validate(job.job_manifest, "1.33", strict=True)
print(json.dumps(pod["containers"][0]))
"""


@pytest.fixture
def api(monkeypatch, tmp_path, mlflow_database):
    with services.prefect_server(tmp_path / "prefect", api_only=True) as server:
        monkeypatch.setenv("PREFECT_API_URL", address := server.client_settings["PREFECT_API_URL"])
        monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "client"))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{mlflow_database}")
        yield httpx.Client(base_url=address, timeout=60)


def test_a_stock_process_worker_and_a_kubernetes_job(api, index, tmp_path):
    template = json.loads((EXAMPLE / "job-template.json").read_text())
    pool = {"name": "k8s-gpu", "type": "kubernetes", "base_job_template": template}
    api.post("/work_pools/", json=pool).raise_for_status()
    command = [
        sys.executable,
        "-m",
        "prefect",
        "worker",
        "start",
        "--pool",
        "ours",
        "--type",
        "process",
    ]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    settings = {"PREFECT_WORKER_QUERY_SECONDS": "1", "PATH": path}

    def has_pool():
        return api.get("/work_pools/ours").json().get("base_job_template")

    gpu = "[pool.gpu]" + (EXAMPLE / "pools.toml").read_text().partition("[pool.gpu]")[2]
    Path("one.toml").write_text(
        "cases = ['sklearn/Ridge/f32']\ntargets = []\nreserializers = ['json']"
    )
    with services.Service(tmp_path / "worker", command, has_pool, settings):
        Path("pools.toml").write_text("[pool.cpu]\nname = 'ours'\n" + gpu.replace("gpus", "gpu"))
        assert "Did you mean 'gpus'?" in cli("deploy", "--pools", "pools.toml").err
        Path("pools.toml").write_text("[pool.cpu]\nname = 'ours'\n" + gpu)
        assert cli("deploy", "--pools", "pools.toml").code == 0
        assert "ours for cpu, k8s-gpu for gpu" in cli("deploy", "one.toml").out
        outcome = cli("trigger", "one", "--wait")
        assert outcome.code == 0, outcome.out + outcome.err
        assert "pool k8s-gpu: no worker is online, and it scales from zero" in cli("doctor").out

    variables = api.get("/deployments/name/onnx-parity-shard/gpu").json()["job_variables"]
    render = [
        os.environ.get("UV", "uv"),
        "run",
        "--no-project",
        "--python",
        sys.executable,
        "--quiet",
    ]
    render += ["--with", "prefect-kubernetes==0.8.1", "--with", "kubernetes-validate==1.37.0"]
    render += ["python", "-c", RENDER, json.dumps(template), json.dumps(variables)]
    container = json.loads(subprocess.check_output(render))
    assert container["resources"]["limits"] == {"cpu": "2", "memory": "8Gi", "nvidia.com/gpu": 1}
    assert (container["image"], container["args"][:2]) == (
        variables["image"],
        ["prefect", "flow-run"],
    )
    assert {"name": "PREFECT_FLOWS_HEARTBEAT_FREQUENCY", "value": "30"} in container["env"]
