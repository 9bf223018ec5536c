"""The steps of a run as Prefect tasks.

A mismatch is a result and never an exception, so only faults of the infrastructure retry.
"""

from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run

from onnx_parity.core.errors import StoreError
from onnx_parity.core.results.report import Report
from onnx_parity.reporting.markdown import counted
from onnx_parity.runs.execution.shards import do_shard
from onnx_parity.runs.judging.expected_failures import Expecting
from onnx_parity.runs.judging.judge import judge_run
from onnx_parity.runs.planning.one_version import for_version
from onnx_parity.runs.planning.plan import load_plan, make_plan, run_planned_by
from onnx_parity.runs.publishing.publish import publish_run
from onnx_parity.runs.publishing.unpublished import publish_owed
from onnx_parity.runs.publishing.webhook import alert_run
from onnx_parity.runs.store.deployed_suites import deployed
from onnx_parity.runs.store.objects import Store
from onnx_parity.tasks.liveness import has_crashed
from onnx_parity.tasks.logs import log_failures


def _store_failed(_task: Any, _run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), StoreError)


# No cache: Prefect's knows nothing of library versions, which are what a run is about.
_step = task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=5,
    retry_delay_seconds=[2, 5, 10, 20, 20],
    retry_condition_fn=_store_failed,
)


def _choose(name: str, targets: list[str], model: str | None) -> str:
    """Return the address of a deployed suite, narrowed to `targets` and `model` if given."""
    suite = deployed(name).with_targets(targets)
    return Store().put_suite((for_version(suite, model) if model else suite).model_dump())


def _shard(run_id: str, name: str) -> str:
    """Do a shard, log its failing checks, and return its counts."""
    found, own = do_shard(run_id, name), load_plan(run_id)
    report = Report(tuple(Expecting(own.suite, own.run.versions).judged(found)))
    get_run_logger().info("%s: %s", name, counts := counted(report))
    log_failures(report)
    return counts


def _shard_title() -> str:
    own = load_plan(task_run.parameters["run_id"])
    return own.title(own.shards[task_run.parameters["name"]])


def _catch_up() -> None:
    for line in publish_owed(has_crashed):
        get_run_logger().warning(line)


choose_suite = _step(_choose).with_options(name="choose suite", task_run_name="choose suite")
plan = _step(make_plan).with_options(name="plan", task_run_name="plan")
find_plan = _step(run_planned_by).with_options(name="find plan", task_run_name="find plan")
shard = _step(_shard).with_options(name="shard", task_run_name="{name}")
titled_shard = shard.with_options(task_run_name=_shard_title)
judge = _step(judge_run).with_options(name="judge", task_run_name="judge")
publish = _step(publish_run).with_options(name="publish", task_run_name="publish")
alert = _step(alert_run).with_options(name="alert", task_run_name="alert")
catch_up = _step(_catch_up).with_options(name="catch up", task_run_name="publish earlier runs")
