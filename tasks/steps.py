"""The steps of a run as Prefect tasks.

A mismatch is a result and never an exception, so only faults of the infrastructure retry.
"""

from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from onnx_parity.core.errors import StoreError
from onnx_parity.runs.alerting import alert_run
from onnx_parity.runs.deployed import choose
from onnx_parity.runs.judge import judge_run
from onnx_parity.runs.plan import make_plan
from onnx_parity.runs.publishing import publish_run
from onnx_parity.runs.shards import do_shard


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

choose_suite = _step(choose).with_options(name="choose suite", task_run_name="choose suite")
plan = _step(make_plan).with_options(name="plan", task_run_name="plan")
shard = _step(do_shard).with_options(name="shard", task_run_name="{name}")
judge = _step(judge_run).with_options(name="judge", task_run_name="judge")
publish = _step(publish_run).with_options(name="publish", task_run_name="publish")
alert = _step(alert_run).with_options(name="alert", task_run_name="alert")
