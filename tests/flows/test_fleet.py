"""The fleet on PostgreSQL, Prefect with a password, MLflow, SeaweedFS and two workers."""

import base64
import contextlib
import json
import re
import signal
import sys
import time
from pathlib import Path

import httpx
import psutil
import pytest
import services
from playwright.sync_api import expect
from stack import BUCKET, Stack
from support import (
    PATIENT,
    ROOT,
    TESTS,
    cli,
    finish,
    mlflow_runs,
    parents,
    run_steps,
    start,
    wait_for,
)

from onnx_parity.core.storage.backends import open_backend
from onnx_parity.runs.execution.shards import read_shard
from onnx_parity.runs.store.objects import Store

SUITES = {
    "mine": """
        cases = ["sklearn/{MLPRegressor,RandomForestClassifier}/smoke-*", "sklearn/PCA/tensor-ops"]
        targets = ["reference", "ort-cuda", "ort-webgpu"]
        required = ["ort-webgpu"]
        [fleet]
        patience = 5
    """,
    "champions": "targets = []\n[[model]]\nestimator = 'models:/shop-*@champion'\ntrust = true",
    # Each run of these stays in a shard, of the pool in its name, while its gate is closed.
    "cpu": "",
    "gpu": "",
    "killed": "",
}
YEARLY = '[schedule]\ncron = "0 0 29 2 *"'
BROKEN = """
    cases = ["sklearn/Ridge/f32"]
    reserializers = ["planted:add_500"]
    targets = []
"""
GATED = """
    cases = ["sklearn/Ridge/f32"]
    reserializers = []
    probes = ["single-row"]
    targets = ["gated"]
    timeout = 900
    [target.gated]
    engine = "planted:waits_at_the_gate"
    description = "{gate}"
    pool = "{pool}"
"""


def gated(name, gate):
    text = GATED.format(gate=gate, pool="gpu" if name == "gpu" else "cpu") + YEARLY
    return text.replace("[]", '["planted:add_500"]') if name == "killed" else text


class Fleet:
    def __init__(self, stack, software_gpu):
        self.stack = stack
        self.cpu, self.gpu = stack.worker("cpu"), stack.worker("gpu", **software_gpu)
        secret = base64.b64encode(stack.settings["PREFECT_API_AUTH_STRING"].encode()).decode()
        headers = {"Authorization": f"Basic {secret}"}
        self.api = httpx.Client(
            base_url=stack.settings["PREFECT_API_URL"], headers=headers, timeout=60
        )

    def ask(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def state(self, flow_run):
        return self.api.get(f"/flow_runs/{flow_run}").json()["state_type"]

    def run_count(self, flow_run):
        return self.api.get(f"/flow_runs/{flow_run}").json()["run_count"]

    def children(self, parent):
        return self.ask("/flow_runs/filter", flow_runs={"parent_flow_run_id": {"any_": [parent]}})

    def start_night(self, suite):
        deployment = self.api.get(f"/deployments/name/onnx-parity-fleet/{suite}").json()["id"]
        return self.ask(f"/deployments/{deployment}/create_flow_run")["id"]

    def ending_of(self, flow_run):
        """Wait for its end. Return its state's type and message."""
        wait_for(lambda: self.state(flow_run) in ("COMPLETED", "FAILED", "CANCELLED"), 600, pause=1)
        state = self.api.get(f"/flow_runs/{flow_run}").json()["state"]
        return state["type"], state["message"]

    def held_night(self, pool):
        for old in self.gate(pool).parent.glob("waiting-*"):
            old.unlink()
        self.gate(pool).touch()
        night = self.start_night(pool)
        mark = wait_for(lambda: next(self.gate(pool).parent.glob("waiting-*"), None))
        return night, psutil.Process(int(mark.name.partition("-")[2]))

    def gate(self, pool):
        return self.stack.folder / f"gate-{pool}" / "closed"

    def held_mid_shard(self, *pools):
        """Start a run for each pool. Return its command, its flow run and the shard's process."""
        commands = []
        for pool in pools:
            for old in self.gate(pool).parent.glob("waiting-*"):
                old.unlink()
            self.gate(pool).touch()
            commands.append(start("trigger", pool, "--wait", "--json", f"{pool}.json"))
        held = []
        for pool, command in zip(pools, commands, strict=True):
            flow_run = re.search(r"[0-9a-f-]{36}", command.stdout.readline())[0]
            mark = wait_for(lambda pool=pool: next(self.gate(pool).parent.glob("waiting-*"), None))
            held.append((command, flow_run, psutil.Process(int(mark.name.partition("-")[2]))))
        return held

    def process_of(self, flow_run):
        for child in psutil.Process(self.cpu.process.pid).children():
            with contextlib.suppress(psutil.Error):
                if child.environ().get("PREFECT__FLOW_RUN_ID", "").replace(
                    "-", ""
                ) == flow_run.replace("-", ""):
                    return child
        raise AssertionError("the flow run has no process")


@pytest.fixture(scope="module")
def started(tmp_path_factory, needs, software_gpu, webhook_server):
    needs("weed")
    needs("PostgreSQL", lambda _: services.postgres_folder())
    folder = tmp_path_factory.mktemp("fleet")
    with Stack(folder) as stack, pytest.MonkeyPatch.context() as patch:
        own = {"PYTHONPATH": str(TESTS), "ONNX_PARITY_WEBHOOK": webhook_server[0]}
        for name, value in (stack.settings | own).items():
            patch.setenv(name, value)
        patch.setenv("PREFECT_HOME", str(folder / "client"))
        fleet = Fleet(stack, software_gpu)
        for name, text in SUITES.items():
            fleet.gate(name).parent.mkdir()
            (folder / f"{name}.toml").write_text(text or gated(name, fleet.gate(name)))
        stack.start(fleet.cpu)
        outcome = cli(
            "deploy", "nightly", *(folder / f"{name}.toml" for name in SUITES), cwd=folder
        )
        assert (outcome.code, outcome.err) == (0, "")
        for night in fleet.ask("/deployments/filter"):  # none may fire in the middle of the tests
            for schedule in night["schedules"]:
                path = f"/deployments/{night['id']}/schedules/{schedule['id']}"
                fleet.api.patch(path, json={"active": False}).raise_for_status()
        yield fleet


def nightly(fleet):
    return fleet.api.get("/deployments/name/onnx-parity-fleet/nightly").json()


@pytest.fixture
def fleet(started, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", started.stack.settings["MLFLOW_TRACKING_URI"])
    for pool in SUITES:  # undo what an earlier test did
        started.gate(pool).unlink(missing_ok=True)
    for service in started.stack.running:
        if not service.is_alive:
            service.start().wait_until_ready()
    return started


@pytest.fixture
def whole_fleet(fleet):
    if fleet.gpu not in fleet.stack.running:
        fleet.stack.start(fleet.gpu)
    return fleet


def trigger(*arguments):
    return cli("trigger", *arguments, "--wait", "--json", "report.json")


def run_id_of(outcome):
    return re.search(r"Run (\d{8}-\d{6}-\w+)", outcome.out)[1]


def test_deploying_again_changes_nothing(fleet):
    def state():
        deployments = {d["id"]: len(d["schedules"]) for d in fleet.ask("/deployments/filter")}
        return (
            deployments,
            len(fleet.ask("/automations/filter")),
            len(fleet.ask("/work_pools/filter")),
        )

    before = state()
    # As the first release deployed it.
    fleet.api.patch(f"/deployments/{nightly(fleet)['id']}", json={"concurrency_limit": 1})
    assert nightly(fleet)["global_concurrency_limit"]["limit"] == 1
    assert cli("deploy").code == 0
    assert state() == before
    upgrades = fleet.api.get("/deployments/name/onnx-parity-fleet/upgrades").json()
    assert upgrades["schedules"][0]["schedule"]["cron"] == "0 4 * * *"
    deployment = nightly(fleet)
    [schedule] = deployment["schedules"]
    assert (schedule["schedule"]["cron"], schedule["schedule"]["timezone"]) == ("0 2 * * *", "UTC")
    assert (schedule["active"], deployment["global_concurrency_limit"]) == (False, None)
    assert "mine" in deployment["parameter_openapi_schema"]["properties"]["suite"]["enum"]
    suite = Store().get_suite(Store().get_note("deployed", "nightly")["suite"])
    assert suite["required"] == ["{ort-cuda,ort-webgpu}"]


def test_parameters_are_names_only(fleet, monkeypatch):
    assert "Did you mean 'mine'?" in cli("trigger", "mien").err
    on_demand = fleet.api.get("/deployments/name/onnx-parity-fleet/on-demand").json()["id"]
    body = {"parameters": {"suite": "/some/file.toml"}}
    assert fleet.api.post(f"/deployments/{on_demand}/create_flow_run", json=body).is_client_error
    outcome = trigger("mine", "-k", "MLPRegresor")
    assert (outcome.code, "Did you mean 'MLPRegressor'?" in outcome.err) == (2, True)
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "admin:not-the-password")
    assert "refused the credentials" in cli("trigger").err


def test_one_version_is_checked_on_demand_and_from_a_webhook(fleet, monkeypatch):
    from mlflow.webhooks.delivery import _generate_hmac_signature as signature
    from registry import ROWS, register, ridge, verdict

    names = ("shop-a", "shop-a", "shop-a", "other")
    champion, asked, hooked, other = (
        register(name, ridge(), alias=None if n else "champion", input_example=ROWS)
        for n, name in enumerate(names)
    )
    outcome = trigger("champions", "--model", asked)
    assert (outcome.code, verdict(asked), verdict(champion)) == (0, "pass", None), outcome
    outcome = trigger("champions", "--model", other)
    assert (outcome.code, "is a pickle" in outcome.out, verdict(other)) == (1, True, "incomplete")
    on_demand = fleet.api.get("/deployments/name/onnx-parity-fleet/on-demand").json()["id"]
    body = {"parameters": {"suite": "champions", "model": "os:getcwd"}}
    assert fleet.api.post(f"/deployments/{on_demand}/create_flow_run", json=body).is_client_error

    monkeypatch.setenv("WEBHOOK_SECRET", "a secret")
    [port], now = services.free_ports(1), str(int(time.time()))
    script, url = ROOT / "examples/registered-model/on_webhook.py", f"http://127.0.0.1:{port}"
    command = [sys.executable, str(script), "champions", str(port)]

    def post(secret):
        sent = json.dumps({"data": {"name": "shop-a", "version": "3"}})
        headers = {"X-MLflow-Delivery-Id": "1", "X-MLflow-Timestamp": now}
        headers["X-MLflow-Signature"] = signature(secret, "1", now, sent)
        with contextlib.suppress(httpx.ConnectError):
            return httpx.post(url, content=sent, headers=headers, timeout=60).status_code

    with services.Service(Path("hook").absolute(), command, lambda: post("wrong") == 401):
        assert post("a secret") == 202
    assert wait_for(lambda: verdict(hooked), 300, pause=1) == "pass"


def test_a_gpu_pool_without_a_worker_is_incomplete(fleet):
    outcome = trigger("mine", "-k", "MLP")
    assert (outcome.code, outcome.report["verdict"]) == (3, "incomplete")
    assert {check["target"] for check in outcome.checks("missing")} == {"ort-cuda", "ort-webgpu"}
    assert "onnx-parity worker --pool gpu" in outcome.out
    run = outcome.report["run"]["id"]
    [parent] = (own for own in parents(mlflow_runs()) if own.data.tags["parity.run"] == run)
    assert parent.data.metrics["checks.pass"] == len(outcome.checks("pass")) > 0
    flow_run = outcome.report["run"]["prefect_run_id"]
    assert fleet.state(flow_run) == "FAILED"
    assert sorted(c["state_type"] for c in fleet.children(flow_run)) == [
        "CANCELLED",
        "COMPLETED",
        "COMPLETED",
    ]
    artifacts = fleet.ask("/artifacts/filter", artifacts={"flow_run_id": {"any_": [flow_run]}})
    shown = {artifact["type"]: artifact["data"] for artifact in artifacts}
    assert (outcome.report["mlflow"]["url"] in shown["markdown"], shown["progress"]) == (True, 100)
    doctor = cli("doctor")
    assert (doctor.code, doctor.out.count("PROBLEM  pool")) == (1, 1)
    assert "PROBLEM  pool gpu" in doctor.out


def test_a_scheduled_and_a_triggered_run_reach_the_gpu(whole_fleet, software_gpu, monkeypatch):
    fleet = whole_fleet
    keys = 'cases = ["sklearn/PCA/tensor-ops"]\ntargets = ["ort-webgpu"]\n'
    soon = time.gmtime(time.time() + 90)
    cron = f'[schedule]\ncron = "{soon.tm_min} {soon.tm_hour} * * *"\nrequired = ["ort-webgpu"]'
    Path("timed.toml").write_text(keys + cron)
    assert cli("deploy", "timed.toml").code == 0

    outcome = trigger("mine")
    assert outcome.code == 0, outcome.out
    on_gpu = [check for check in outcome.checks("pass") if check["target"] == "ort-webgpu"]
    assert on_gpu
    assert all(check["device_nodes"] > 0 and check["device"] == "software GPU" for check in on_gpu)
    assert {worker["pool"] for worker in outcome.report["run"]["workers"]} == {"cpu", "gpu"}
    artifacts = "{experiment_id}/{run_id}/artifacts".format(**outcome.report["mlflow"])
    assert "results.json" in open_backend(f"s3://{BUCKET}/mlflow").children(artifacts)
    assert not (fleet.gpu.folder / "store").exists()

    with monkeypatch.context() as local:
        local.delenv("ONNX_PARITY_STORE")
        for name, value in software_gpu.items():
            local.setenv(name, value)
        here = run_steps(str(fleet.stack.folder / "mine.toml"))
    assert {c["id"]: c["status"] for c in outcome.report["checks"]} == {
        c.id: c.status for c in here.checks
    }

    ended = {
        "deployments": {"name": {"any_": ["timed"]}},
        "flow_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}},
    }
    [night] = wait_for(lambda: fleet.ask("/flow_runs/filter", **ended), 400, pause=1)
    assert (night["auto_scheduled"], night["state_type"]) == (True, "COMPLETED")
    report = Store().get_outcome(night["state"]["message"].split()[1].rstrip(":"))
    assert any(check.status == "pass" and check.device_nodes for check in report.checks)
    assert (fleet.cpu.folder / "worker-alive").exists()


@pytest.mark.slow
def test_killed_workers_and_parents_and_a_night_that_does_not_run(whole_fleet, webhook):
    """One test, since each has to wait for minutes of silence."""
    fleet = whole_fleet
    keys = 'cases = ["ops/Add/*"]\n[fleet]\ndeadline = 1\n[schedule]\ncron = "* * * * *"'
    Path("silent.toml").write_text(keys)
    assert "An alert goes out if silent" in cli("deploy", "silent.toml").out
    silent = fleet.api.get("/deployments/name/onnx-parity-fleet/silent").json()["id"]
    fleet.ask(f"/deployments/{silent}/pause_deployment")
    (retried, its_run, gpu_shard), (orphaned, parent, cpu_shard) = fleet.held_mid_shard(
        "gpu", "cpu"
    )
    fleet.gpu.stop(signal.SIGKILL)
    with contextlib.suppress(psutil.NoSuchProcess):
        gpu_shard.kill()
    fleet.process_of(parent).kill()
    fleet.gate("gpu").unlink()
    fleet.gpu.start()

    wait_for(lambda: fleet.run_count(parent) == 2, pause=1)
    assert cpu_shard.is_running()  # the resumed parent waits for the same child
    fleet.gate("cpu").unlink()
    assert finish(orphaned).code == 0
    assert [child["state_type"] for child in fleet.children(parent)] == ["COMPLETED"] * 2

    outcome = finish(retried)
    assert outcome.code == 0
    assert Store().get_outcome(run_id_of(outcome)).counts == {"pass": 4}
    tries = [child["state_type"] for child in fleet.children(its_run) if "run-gpu" in child["name"]]
    assert sorted(tries) == ["COMPLETED", "CRASHED"]
    wait_for(lambda: any(text.startswith("onnx-parity silent: did not run.") for text in webhook))


@pytest.mark.slow
def test_cancelling_the_parent_stops_its_children(fleet):
    [(command, parent, shard)] = fleet.held_mid_shard("cpu")
    natives = shard.children()
    fleet.ask(f"/flow_runs/{parent}/set_state", state={"type": "CANCELLING", "name": "Cancelling"})
    assert finish(command).code == 3
    assert psutil.wait_procs([shard, *natives], timeout=90)[1] == []
    wait_for(
        lambda: (
            {child["state_type"] for child in fleet.children(parent)} == {"COMPLETED", "CANCELLED"}
        ),
        pause=1,
    )
    assert fleet.state(parent) == "CANCELLED"


def verdicts_in_mlflow():
    return {
        run.data.tags["parity.run"]: run.data.tags.get("verdict") for run in parents(mlflow_runs())
    }


def test_every_service_goes_away_in_one_night_and_the_next_run_publishes_it(fleet, page):
    night, _ = fleet.held_night("cpu")
    fleet.stack.mlflow.stop()
    for service in (fleet.stack.s3, fleet.stack.prefect):
        service.stop(signal.SIGKILL)
    fleet.stack.prefect.start().wait_until_ready()
    # What the server does after a longer absence, in which it heard no heartbeat.
    fleet.ask(f"/flow_runs/{night}/set_state", state={"type": "CRASHED"})
    wait_for(lambda: fleet.state(night) == "RUNNING", 30)
    fleet.stack.s3.start().wait_until_ready()
    assert fleet.ending_of(fleet.start_night("cpu"))[1].endswith("is still going.")
    fleet.gate("cpu").unlink()
    run_id, verdict = re.match(r"Run (\S+): (\w+)", fleet.ending_of(night)[1]).groups()
    assert (verdict, Store().get_report(run_id).counts) == ("incomplete", {"pass": 4})

    fleet.stack.mlflow.start().wait_until_ready()
    Path("broken.toml").write_text(BROKEN)
    assert cli("deploy", "broken.toml").code == 0
    outcome = trigger("broken")
    assert (outcome.code, verdicts_in_mlflow()[run_id]) == (1, "pass")

    failed = outcome.report["run"]["prefect_run_id"]
    assert any(
        c["name"].startswith("check linear_model on cpu, broken 20") for c in fleet.children(failed)
    )
    site = fleet.stack.settings["PREFECT_API_URL"].removesuffix("/api")
    page.goto(site)
    page.locator("input[type=password]").fill(fleet.stack.settings["PREFECT_API_AUTH_STRING"])
    page.keyboard.press("Enter")
    expect(page.locator("input[type=password]")).to_have_count(0, timeout=PATIENT)
    page.goto(outcome.report["run"]["prefect_url"])
    for text in (re.compile(r"Fail: \d+ (new )?failure"), "FAIL sklearn/Ridge/f32", "by up to 500"):
        expect(page.get_by_text(text).first).to_be_visible(timeout=PATIENT)
    page.screenshot(path="prefect.png")


def kill_the_only_worker(fleet):
    """As a machine that loses power: the worker, its flow runs and their processes."""
    for process in psutil.Process(fleet.cpu.process.pid).children(recursive=True)[::-1]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.suspend()
    family = psutil.Process(fleet.cpu.process.pid).children(recursive=True)
    fleet.cpu.stop(signal.SIGKILL)
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def test_a_night_goes_on_when_its_only_worker_is_killed_and_restarted(fleet, webhook):
    night, _ = fleet.held_night("killed")
    kill_the_only_worker(fleet)
    fleet.gate("killed").unlink()
    fleet.cpu.start()
    run_id, verdict = re.match(r"Run (\S+): (\w+)", fleet.ending_of(night)[1]).groups()
    report = Store().get_outcome(run_id)
    assert (verdict, report.is_complete, verdicts_in_mlflow()[run_id]) == ("fail", True, "fail")
    assert [run for run in Store().runs() if run >= run_id] == [run_id]
    children = fleet.ask("/flow_runs/filter", flow_runs={"name": {"like_": "killed 20"}})
    shards = [(c["parameters"].get("name"), c["state_type"]) for c in children if c["id"] != night]
    assert sorted(shards) == [
        ("build-000", "COMPLETED"),
        ("run-cpu-000", "COMPLETED"),
        ("run-cpu-000", "CRASHED"),
    ]
    assert [text.splitlines()[0] for text in webhook] == ["onnx-parity killed: 2 new failures"]


@pytest.mark.slow
def test_an_alert_says_so_when_no_worker_resumes_a_night(fleet, webhook):
    night, _ = fleet.held_night("cpu")
    kill_the_only_worker(fleet)
    [text] = wait_for(lambda: [text for text in webhook if "silent" not in text], 300, pause=1)
    assert re.match(r"onnx-parity cpu 20\S+ \S+: incomplete. Its parent flow was killed", text)
    fleet.gate("cpu").unlink()
    fleet.cpu.start()
    assert fleet.ending_of(night)[0] == "COMPLETED"


@pytest.mark.slow
def test_a_parent_that_is_slow_to_deny_its_death_gives_way_to_its_successor(fleet):
    night, _ = fleet.held_night("cpu")
    process = fleet.process_of(night)
    frozen = [process, *process.children(recursive=True)]
    for member in frozen:
        member.suspend()
    fleet.ask(f"/flow_runs/{night}/set_state", state={"type": "CRASHED"})
    other = fleet.stack.worker("cpu", "other-worker")  # a worker never starts the same run twice
    fleet.stack.start(other)
    wait_for(lambda: fleet.run_count(night) == 2, pause=1)
    for member in frozen:
        member.resume()
    assert psutil.wait_procs([process], timeout=60)[1] == []
    fleet.gate("cpu").unlink()
    kind, message = fleet.ending_of(night)
    fleet.stack.running.remove(other)
    other.stop()
    assert (kind, message.partition(": ")[2]) == (
        "COMPLETED",
        "pass, relaxed. Nothing fails. Checks: 4 pass",
    )


@pytest.mark.slow
def test_an_ordinary_week(whole_fleet):
    """It takes real time, ten minutes: a long outage, and then a lease's renewal at 225 s."""
    fleet, stack = whole_fleet, whole_fleet.stack
    first, _ = fleet.held_night("cpu")
    stack.prefect.stop(signal.SIGKILL)
    time.sleep(110)
    stack.prefect.start().wait_until_ready()
    time.sleep(150)
    fleet.gate("cpu").unlink()
    endings = [fleet.ending_of(first)]

    stack.mlflow.stop()
    endings.append(fleet.ending_of(fleet.start_night("cpu")))
    stack.mlflow.start().wait_until_ready()

    third, shard = fleet.held_night("gpu")
    fleet.gpu.stop(signal.SIGKILL)
    with contextlib.suppress(psutil.NoSuchProcess):
        shard.kill()
    fleet.gate("gpu").unlink()
    fleet.gpu.start()
    endings.append(fleet.ending_of(third))

    assert [kind for kind, _ in endings] == ["COMPLETED", "FAILED", "COMPLETED"], endings
    published = verdicts_in_mlflow()
    assert [published[message.split()[1].rstrip(":")] for _, message in endings] == ["pass"] * 3


@pytest.mark.slow
def test_a_corrupt_result_is_never_used(whole_fleet):
    fleet = whole_fleet
    [(command, parent, _)] = fleet.held_mid_shard("gpu")
    run_id = fleet.children(parent)[0]["parameters"]["run_id"]
    assert read_shard(Store(), run_id, "build-000").cases
    wait_for(
        lambda: sum(c["state_type"] == "COMPLETED" for c in fleet.children(parent)) == 2, pause=1
    )
    open_backend(fleet.stack.settings["ONNX_PARITY_STORE"]).write(
        f"runs/{run_id}/shards/build-000.json.gz", b"rot"
    )
    fleet.gate("gpu").unlink()
    outcome = finish(command)
    assert (outcome.code, Store().get_outcome(run_id).counts) == (3, {"pass": 2, "missing": 1})
    assert "does not match its hash" in outcome.out


@pytest.mark.slow
def test_s3_goes_away_for_good(fleet):
    fleet.stack.s3.stop(signal.SIGKILL)
    outcome = trigger("cpu")
    assert (outcome.code, outcome.report["verdict"]) == (3, "incomplete")
    assert "Check that the server is up" in outcome.err
    secrets = [
        fleet.stack.settings[name] for name in ("AWS_SECRET_ACCESS_KEY", "PREFECT_API_AUTH_STRING")
    ]
    logs = fleet.cpu.log.read_text() + outcome.out + outcome.err
    assert not [secret for secret in secrets if secret in logs]
