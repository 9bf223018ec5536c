"""The Prefect health checks of `doctor`."""

from collections.abc import Iterator

from prefect.client.orchestration import SyncPrefectClient

from onnx_parity.flows.deploying import our_deployments
from onnx_parity.flows.watching import AUTOMATIONS
from onnx_parity.tasks import names
from onnx_parity.tasks.pools import WorkPool


def examine(client: SyncPrefectClient) -> Iterator[tuple[str, bool, str]]:
    """Yield each component's name, whether it is healthy, and a message."""
    deployments = our_deployments(client)
    watches = [found for name in AUTOMATIONS for found in client.read_automations_by_name(name)]
    if not deployments or sum(watch.enabled for watch in watches) < len(AUTOMATIONS):
        yield (
            "deployments",
            False,
            "They or their automations are absent. Run `onnx-parity deploy`.",
        )
        return
    parents = [d for d in deployments if d.work_queue_name == names.PARENT_QUEUE]
    yield "deployments", True, ", ".join(deployment.name for deployment in parents)
    for deployment in deployments:
        if deployment.paused or not all(schedule.active for schedule in deployment.schedules):
            yield f"deployment {deployment.name}", False, "It is paused. Resume it in Prefect's UI."
    pools = {d.work_pool_name: WorkPool.of(d) for d in deployments if d.work_pool_name}
    for name, pool in sorted(pools.items()):
        if client.read_work_pool(name).is_paused:
            yield f"pool {name}", False, f"It is paused. Run `prefect work-pool resume {name}`."
        elif pool.online_workers(client):
            yield f"pool {name}", True, "a worker is online"
        elif pool.scales_from_zero:
            yield f"pool {name}", True, "no worker is online, and it scales from zero"
        else:
            yield f"pool {name}", False, pool.no_worker
