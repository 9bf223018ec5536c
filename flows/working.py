"""Runs the Prefect workers of a pool, in this process."""

import asyncio
import contextlib
import socket
import time
import uuid
from collections.abc import Iterator

import httpx
from prefect.client.schemas.objects import FlowRun
from prefect.workers.process import ProcessWorker

from onnx_parity.core.errors import UsageError, describe
from onnx_parity.core.settings import home
from onnx_parity.core.suites.tools import CPU_POOL
from onnx_parity.flows.server import connected
from onnx_parity.flows.work_pools import ensure_pool
from onnx_parity.tasks.names import PARENT_QUEUE, SHARD_QUEUE
from onnx_parity.tasks.pools import WorkPool

_PARENTS_AT_ONCE = 4  # they mostly wait
_LIVENESS_SECONDS = 5
_BUSY_POLL_SECONDS = 20  # after 60 s without a poll, Prefect shows a queue as not ready


class _Worker(ProcessWorker):
    """Prefect's process worker, with two changes for which it has no setting.

    It polls rarely while it is full, since each poll loads the server. And it waits for a server
    that is away: Prefect's own gives up after about a minute, and ends its runs.
    """

    _last_poll = 0.0

    @classmethod
    def __dispatch_key__(cls) -> str:
        return "onnx-parity"  # else it takes the place of Prefect's own in the registry

    async def get_and_submit_flow_runs(self) -> list[FlowRun]:
        is_full = not self.limiter.available_tokens
        if is_full and time.monotonic() - self._last_poll < _BUSY_POLL_SECONDS:
            return []
        self._last_poll = time.monotonic()
        with self._outlasting_the_server():
            return await super().get_and_submit_flow_runs()
        return []

    async def sync_with_backend(self) -> None:
        with self._outlasting_the_server():
            await super().sync_with_backend()

    @contextlib.contextmanager
    def _outlasting_the_server(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            if isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error:
                raise
            self._logger.warning("Prefect did not answer: %s", describe(error))


def work(pool: str, shards_at_once: int) -> None:
    with connected() as client:
        if (behind := WorkPool.behind(client, pool)).is_teams and behind.name != pool:
            raise UsageError(
                f"The {pool} shards go to your pool {behind.name}. "
                f"Run `prefect worker start --pool {behind.name}`."
            )
        if (kind := ensure_pool(client, pool).type) != "process":
            raise UsageError(f"{pool} is a {kind} pool. Run `prefect worker start --pool {pool}`.")
    limits = {SHARD_QUEUE: shards_at_once} | (
        {PARENT_QUEUE: _PARENTS_AT_ONCE} if pool == CPU_POOL else {}
    )
    name = f"{socket.gethostname()} {uuid.uuid4().hex[:6]}"

    async def run_all() -> None:
        workers = [
            _Worker(
                pool, work_queues=[queue], name=f"{name} {queue}", limit=limit, prefetch_seconds=0
            )
            for queue, limit in limits.items()
        ]
        await asyncio.gather(_touch_liveness_file(workers), *(worker.start() for worker in workers))

    asyncio.run(run_all())


async def _touch_liveness_file(workers: list[_Worker]) -> None:
    """Keep a file fresh while the workers poll, for a container's health check."""
    while True:
        await asyncio.sleep(_LIVENESS_SECONDS)
        if all(worker.is_worker_still_polling(query_interval_seconds=2) for worker in workers):
            (home() / "worker-alive").touch()
