"""Ways to drive the product from a test."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from onnx_parity.core.suites.loading import load_suite
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.runs.execution.shards import do_shard
from onnx_parity.runs.judging.judge import judge_run
from onnx_parity.runs.planning.plan import make_plan, new_run_id
from onnx_parity.runs.planning.sharding import ShardPolicy
from onnx_parity.runs.store.objects import Store

TESTS = Path(__file__).parent
ROOT = TESTS.parent
PATIENT = 90_000  # milliseconds, for a browser
COMMAND = str(Path(sys.executable).with_name("onnx-parity"))


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(Path("report.json").read_text(), parse_constant=_refuse)

    def checks(self, *statuses):
        return [check for check in self.report["checks"] if check["status"] in statuses]


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def start(*arguments, command=COMMAND, **more):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([command, *map(str, arguments)], **pipes, **more)


def finish(process, seconds=400):
    try:
        out, err = process.communicate(timeout=seconds)
    finally:
        process.kill()
    assert "Traceback" not in out + err, out + err
    return Outcome(process.returncode, out, re.sub(r"(?m)^Working: .*\n", "", err))


def cli(*arguments, seconds=400, **more):
    return finish(start(*arguments, **more), seconds)


def run(*arguments, **more):
    return cli("run", *arguments, "--json", "report.json", **more)


def suite_file(text, name="suite.toml"):
    """Write a suite that can use the module `planted`."""
    if not Path("planted.py").exists():
        Path("planted.py").symlink_to(TESTS / "planted.py")
    Path(name).write_text(text)
    return name


def plan(suite, *patterns, shards=1):
    run_id = new_run_id()
    address = Store().put_suite(load_suite(suite).model_dump())
    return run_id, [
        shard.name for shard in make_plan(run_id, address, patterns, ShardPolicy(shards, 1e9))
    ]


def run_steps(suite, *patterns, shards=1):
    """Do the steps of a run, without Prefect and MLflow, and return its report."""
    with POOL:
        run_id, names = plan(suite, *patterns, shards=shards)
        for shard in names:
            do_shard(run_id, shard)
    judge_run(run_id, {})
    return Store().get_report(run_id)


def published(report):
    """Mark a run as published, without MLflow, so that it can be a baseline."""
    Store().put_publication(report.run.id, {}, None)
    return report


def unusual(report):
    """Return the status of each check that is not a pass, by its id without the case."""
    return {c.id.partition(":")[2]: c.status for c in report.checks if c.status != "pass"}


def wait_for(condition, seconds=180, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return found


def processes_of(home):
    """Return the living processes, but this one, that were started for a home."""
    found = []
    for process in psutil.process_iter():
        try:
            if (
                process.environ().get("ONNX_PARITY_HOME") == str(home)
                and process.pid != os.getpid()
            ):
                found.append(process)
        except psutil.Error:
            continue
    return found


def mlflow_runs(uri=None):
    import mlflow

    uri = uri or os.environ["MLFLOW_TRACKING_URI"]
    mlflow.set_tracking_uri(uri)
    client = mlflow.MlflowClient(uri)
    experiment = client.get_experiment_by_name(
        os.environ.get("MLFLOW_EXPERIMENT_NAME", "onnx-parity")
    )
    return client.search_runs([experiment.experiment_id]) if experiment else []


def parents(runs):
    return [found for found in runs if "mlflow.parentRunId" not in found.data.tags]


def export_checks(estimator, rows, model=None, **options):
    """Return the checks of the export stage, by inputs, from the rows alone."""
    from onnx_parity.convert.stock import export
    from onnx_parity.frameworks.sources import source_of
    from onnx_parity.verify.export import Export, on_primary

    model, source, suite = (
        model or export(estimator, rows, "test", options),
        source_of(estimator),
        load_suite("smoke"),
    )
    checks = Export(
        suite, "test", source, rows, on_primary(suite, model), source.bind(model, options)
    ).checks()
    return {check.id.rpartition(":")[2]: check for check in checks}


def worst(checks):
    """Return the worst status among checks, and the causes that have it."""
    for status in ("error", "fail", "warn", "pass"):
        if causes := {check.cause for check in checks.values() if check.status == status}:
            return status, causes
    return None
