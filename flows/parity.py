"""The run on one machine: shards are tasks."""

import time
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.futures import PrefectFuture, wait
from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner

from onnx_parity.core.errors import describe
from onnx_parity.core.settings import usable_cores
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.flows.ending import conclude
from onnx_parity.runs.planning.plan import run_title
from onnx_parity.runs.planning.sharding import ShardPolicy
from onnx_parity.runs.store.objects import Store
from onnx_parity.tasks import steps

# Threads only wait: each shard's work is done by a supervised process.
_THREADS: Any = ThreadPoolTaskRunner(max_workers=usable_cores())
_POLICY = ShardPolicy(least=3 * usable_cores(), most_seconds=15)  # no core idles long at the end


def _title() -> str:
    return run_title(Store().get_suite(flow_run.parameters["suite"])["name"], time.time())


@flow(name="onnx-parity", flow_run_name=_title, task_runner=_THREADS, persist_result=False)
def parity(run_id: str, suite: str, patterns: list[str]) -> State[Any]:
    """Check the cases of the stored `suite` that match `patterns`."""
    with POOL:
        shards = steps.plan(run_id, suite, patterns, _POLICY, flow_run.id, flow_run.ui_url)
        futures: dict[str, PrefectFuture[str]] = {}
        for shard in shards:  # those that train and convert come before those that check
            earlier = [futures[name] for name in shard.builds]
            futures[shard.name] = steps.titled_shard.submit(
                run_id, shard.name, wait_for=earlier, return_state=False
            )
        wait(list(futures.values()))
    failed = {name: future for name, future in futures.items() if not future.state.is_completed()}

    steps.judge(run_id, {name: _why(future) for name, future in failed.items()})
    return conclude(run_id)


def _why(future: PrefectFuture[str]) -> str:
    error = future.state.data
    return describe(error) if isinstance(error, BaseException) else future.state.message or ""
