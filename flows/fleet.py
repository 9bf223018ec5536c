"""The run on a fleet: shards are child flow runs, on the work pools."""

from typing import Any

from prefect import flow, get_client, get_run_logger
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.core.suites.tools import CPU_POOL
from onnx_parity.flows.ending import conclude, stopped_by
from onnx_parity.runs.alerting import alert_stop
from onnx_parity.runs.plan import new_run_id
from onnx_parity.runs.sharding import ShardPolicy
from onnx_parity.tasks import steps
from onnx_parity.tasks.dispatch import fan_out, online_workers
from onnx_parity.tasks.names import FLEET_FLOW

_SHARD_SECONDS = 120  # a child flow run costs some ten seconds before it does any work


@flow(name=FLEET_FLOW, persist_result=False)
def fleet(
    suite: str = "smoke", cases: list[str] | None = None, targets: list[str] | None = None
) -> State[Any]:
    """Check a deployed suite. The parameters are names: they never carry a command or code."""
    run_id = new_run_id()
    get_run_logger().info("This is the run %s.", run_id)
    with get_client(sync_client=True) as client:
        policy = ShardPolicy(max(2, online_workers(client, CPU_POOL)), _SHARD_SECONDS)
    try:
        address = steps.choose_suite(suite, targets or [])
        steps.plan(run_id, address, cases or [], policy, flow_run.id, flow_run.ui_url)
        return conclude(run_id, fan_out(run_id, flow_run.id))
    except ParityError as error:
        if not (cases or targets):
            alert_stop(suite, describe(error))
        return stopped_by(error)
