"""The run: plan, build, run, judge, publish."""

from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.futures import PrefectFuture, wait
from prefect.runtime import flow_run
from prefect.states import Completed, Failed
from prefect.task_runners import ThreadPoolTaskRunner

from onnx_parity.errors import describe
from onnx_parity.isolation.pool import POOL
from onnx_parity.settings import usable_cores
from onnx_parity.storage.store import Store
from onnx_parity.tasks import steps

# Threads only wait: each shard's work is done by a supervised process.
_THREADS: Any = ThreadPoolTaskRunner(max_workers=usable_cores())


@flow(name="onnx-parity", flow_run_name="{run_id}", task_runner=_THREADS, persist_result=False)
def parity(run_id: str, suite: str, patterns: list[str]) -> State[Any]:
    """Check the cases of the stored `suite` that match `patterns`."""
    with POOL:
        shards = steps.plan(run_id, suite, patterns, usable_cores(), flow_run.id, flow_run.ui_url)
        futures: dict[str, PrefectFuture[None]] = {}
        for shard in shards:
            earlier = [futures[shard.after]] if shard.after else []
            futures[shard.name] = steps.shard.submit(
                run_id, shard.name, wait_for=earlier, return_state=False
            )
        wait(list(futures.values()))

    steps.judge(
        run_id, {name: _why(f) for name, f in futures.items() if not f.state.is_completed()}
    )
    steps.publish(run_id, return_state=True)  # a failure here is in the verdict

    report = Store().get_outcome(run_id)
    summary = ", ".join(f"{count} {status}" for status, count in report.counts.items())
    final = Completed if report.verdict == "pass" else Failed
    return final(message=f"{report.verdict}: {summary}")


def _why(future: PrefectFuture[None]) -> str:
    error = future.state.data
    return describe(error) if isinstance(error, BaseException) else future.state.message or ""
