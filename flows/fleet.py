"""The run on a fleet: shards are child flow runs, on the work pools."""

import time
from typing import Any
from uuid import UUID

from prefect import flow, get_client, get_run_logger
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Cancelled

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.suites.tools import CPU_POOL
from onnx_parity.flows.ending import conclude, stopped_by
from onnx_parity.runs.judging.early_judge import EarlyJudge
from onnx_parity.runs.planning.plan import new_run_id, run_title
from onnx_parity.runs.planning.sharding import ShardPolicy
from onnx_parity.runs.publishing.webhook import alert_stop
from onnx_parity.runs.store.objects import Store
from onnx_parity.tasks import steps
from onnx_parity.tasks.dispatch import fan_out
from onnx_parity.tasks.liveness import crashes_before, staying_alive
from onnx_parity.tasks.names import FLEET_FLOW
from onnx_parity.tasks.overlap import earlier_night
from onnx_parity.tasks.pools import WorkPool

_SHARD_SECONDS = 120  # a child flow run costs some ten seconds before it does any work
_MOST_CRASHES = 3  # after which it is likely the run itself that kills its parent


def _title() -> str:
    return run_title(flow_run.parameters.get("suite", "smoke"), time.time())


@flow(name=FLEET_FLOW, flow_run_name=_title, persist_result=False)
def fleet(
    suite: str = "smoke",
    cases: list[str] | None = None,
    targets: list[str] | None = None,
    model: str | None = None,
) -> State[Any]:
    """Check a deployed suite. The parameters are names: they never carry a command or code."""
    try:
        with staying_alive(UUID(flow_run.id)):
            return _run(suite, cases or [], targets or [], model)
    except ParityError as error:
        if not (cases or targets or model):
            alert_stop(suite, describe(error))
        return stopped_by(error)


def _run(suite: str, cases: list[str], targets: list[str], model: str | None) -> State[Any]:
    """Start a run or, after a crash, go on with the one that this flow run had planned."""
    if (crashes := crashes_before(UUID(flow_run.id))) > _MOST_CRASHES:
        raise ParityError(
            f"Its parent flow was killed {crashes} times. Check the memory of the CPU workers. "
            "`onnx-parity publish RUN` publishes what it left."
        )
    if run_id := steps.find_plan(flow_run.id) if crashes else None:
        get_run_logger().warning("Resuming the run %s, whose parent flow was killed.", run_id)
    else:
        address = steps.choose_suite(suite, targets, model)
        if other := earlier_night(flow_run.id, address):
            return Cancelled(message=f"The run {other} is still going.")
        get_run_logger().info("This is the run %s.", run_id := new_run_id())
        steps.plan(run_id, address, cases, _policy(), flow_run.id, flow_run.ui_url)

    if not (crashes and Store().has_record(run_id, "publication")):
        # Shards on the CPU pool train and convert. Then each pool checks the files on its targets.
        with EarlyJudge(run_id) as judge:
            unfinished = fan_out(run_id, flow_run.id, judge, crashes)
        if not judge.has_stored_report:  # as when the store was away; the task retries
            steps.judge(run_id, unfinished)
    return conclude(run_id)


def _policy() -> ShardPolicy:
    with get_client(sync_client=True) as client:
        workers = WorkPool.behind(client, CPU_POOL).online_workers(client)
    return ShardPolicy(max(2, workers), _SHARD_SECONDS)
