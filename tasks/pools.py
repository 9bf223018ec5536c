"""What Prefect knows of the work pool behind each of a suite's pools, such as `cpu`."""

import contextlib
from dataclasses import dataclass

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import WorkerStatus
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectNotFound

from onnx_parity.tasks.names import ON_TEAMS_POOL, SCALES_FROM_ZERO, SHARD_FLOW


@dataclass(frozen=True)
class WorkPool:
    name: str
    is_teams: bool = False  # its workers are Prefect's own
    scales_from_zero: bool = False

    @classmethod
    def of(cls, deployment: DeploymentResponse) -> "WorkPool":
        tags = deployment.tags
        return cls(str(deployment.work_pool_name), ON_TEAMS_POOL in tags, SCALES_FROM_ZERO in tags)

    @classmethod
    def behind(cls, client: SyncPrefectClient, pool: str) -> "WorkPool":
        with contextlib.suppress(ObjectNotFound):
            return cls.of(client.read_deployment_by_name(f"{SHARD_FLOW}/{pool}"))
        return cls(pool)

    def online_workers(self, client: SyncPrefectClient) -> int:
        with contextlib.suppress(ObjectNotFound):
            workers = client.read_workers_for_work_pool(self.name)
            return sum(worker.status == WorkerStatus.ONLINE for worker in workers)
        return 0

    def is_served(self, client: SyncPrefectClient) -> bool:
        return self.scales_from_zero or self.online_workers(client) > 0

    @property
    def no_worker(self) -> str:
        command = "prefect worker start" if self.is_teams else "onnx-parity worker"
        return f"The pool {self.name} has no worker. Start one with `{command} --pool {self.name}`."
