"""Sends shards to the work pools as child flow runs, and waits for each one to end.

`run_deployment` is no use for waiting: it neither raises when a child crashes nor gives up on a
pool that has no worker.
"""

import contextlib
import time
from collections import Counter
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import State
from prefect.deployments import run_deployment
from prefect.exceptions import PrefectException
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Cancelled, Cancelling

from onnx_parity.core.errors import ParityError, describe
from onnx_parity.runs.judging.early_judge import EarlyJudge
from onnx_parity.runs.planning.plan import load_plan
from onnx_parity.runs.planning.sharding import Shard
from onnx_parity.runs.store.objects import Store
from onnx_parity.tasks.liveness import PARENT_HAS_ENDED
from onnx_parity.tasks.names import SHARD_FLOW
from onnx_parity.tasks.pools import WorkPool

_ATTEMPTS = 3
_PAGE = 200  # the most that the API returns


def pause(began: float) -> None:
    """Wait for the next poll: a second at first, and up to four once a run proves long."""
    time.sleep(min(max((time.monotonic() - began) / 40, 1), 4))


def cancel(client: SyncPrefectClient, flow_run_id: UUID, why: str) -> None:
    """Cancel a flow run. One not yet started has no process, so it goes straight to Cancelled."""
    with contextlib.suppress(httpx.HTTPError, PrefectException):
        state = client.read_flow_run(flow_run_id).state
        if state is not None and not state.is_final():
            ending = Cancelling if state.is_running() else Cancelled
            # Unforced, so that a run which has ended meanwhile is not left Cancelling.
            client.set_flow_run_state(flow_run_id, ending(message=why), force=ending is Cancelled)


def fan_out(run_id: str, parent: str, judge: EarlyJudge, crashes: int = 0) -> dict[str, str]:
    """Run the shards as child flow runs, each as soon as its models are built.

    Return the reason for each one that did not finish. After `crashes` of the parent, those that
    have results are left out, and those that are still running are waited for.
    """
    with get_client(sync_client=True) as client:
        dispatch = _Dispatch(client, run_id, parent, crashes)
        try:
            # The client's own retries sleep for up to half a minute, so the polls do the retrying.
            with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 1}):
                dispatch.run(judge)
        except Exception:  # not on a signal, after which they go on until the parent is resumed
            for child in dispatch.active:
                cancel(client, child, PARENT_HAS_ENDED)
            raise
        return dispatch.failures


def _was_interrupted(state: State[Any]) -> bool:
    """It lost its worker, or took its parent for dead. One that failed has had its retries."""
    return state.is_crashed() or state.message == PARENT_HAS_ENDED


class _Dispatch:
    def __init__(self, client: SyncPrefectClient, run_id: str, parent: str, crashes: int) -> None:
        self._plan = plan = load_plan(run_id)
        self._client = client
        self._run_id = run_id
        self._parent = parent
        self._limits = plan.suite.fleet
        self._done = {s.name for s in plan.shards.values() if crashes and self._has_results(s)}
        self._waiting = [shard for shard in plan.shards.values() if shard.name not in self._done]
        self._most_attempts = _ATTEMPTS + crashes
        self._attempts: Counter[str] = Counter()
        self._last_served = {shard.pool: time.monotonic() for shard in self._waiting}
        self._progress: UUID | None = None
        self._reported = -1
        self.active: dict[UUID, Shard] = {}
        self.failures: dict[str, str] = {}

    def run(self, judge: EarlyJudge) -> None:
        began = answered = time.monotonic()
        judge.note_ended(dict.fromkeys(self._done))
        while self._waiting or self.active:
            try:
                self._collect()
                self._send()
                self._give_up_on_empty_pools()
                self._report_progress()
                answered = time.monotonic()
            except Exception as error:  # the shards go on while Prefect's server restarts
                get_run_logger().warning("Prefect did not answer: %s", describe(error))
                self._last_served = dict.fromkeys(self._last_served, time.monotonic())
                if time.monotonic() - answered > self._limits.patience:
                    self._give_up(None, f"Prefect did not answer: {describe(error)}")
            if time.monotonic() - began > self._limits.deadline:
                self._give_up(None, f"The deadline of {self._limits.deadline:g} s passed.")
            judge.note_ended(dict.fromkeys(self._done) | self.failures)
            if self.active or self._waiting:
                pause(began)

    def _send(self) -> None:
        for shard in list(self._waiting):
            if failed := [name for name in shard.builds if name in self.failures]:
                self.failures[shard.name] = self.failures[failed[0]]
            elif self._done.issuperset(shard.builds):
                child: Any = run_deployment(
                    f"{SHARD_FLOW}/{shard.pool}",
                    parameters={"run_id": self._run_id, "name": shard.name, "parent": self._parent},
                    flow_run_name=self._plan.title(shard),
                    # A reused key returns the old run, even a crashed one. That is how a resumed
                    # parent finds its children.
                    idempotency_key=f"{self._run_id}/{shard.name}/{self._attempts[shard.name]}",
                    timeout=0,
                )
                self._attempts[shard.name] += 1
                self.active[child.id] = shard
            else:
                continue
            self._waiting.remove(shard)

    def _states(self) -> dict[UUID, State[Any] | None]:
        ids = list(self.active)
        states: dict[UUID, State[Any] | None] = {}
        for start in range(0, len(ids), _PAGE):
            wanted = FlowRunFilter(id=FlowRunFilterId(any_=ids[start : start + _PAGE]))
            states |= {
                run.id: run.state for run in self._client.read_flow_runs(flow_run_filter=wanted)
            }
        return states

    def _collect(self) -> None:
        states = self._states()
        for child, shard in list(self.active.items()):
            state = states.get(child)
            if state is not None and not state.is_final():
                continue
            del self.active[child]
            # A shard that ends while the server is away stores its results, but not its state.
            if state is not None and (state.is_completed() or self._has_results(shard)):
                self._done.add(shard.name)
                get_run_logger().info("Done: %s. %s", self._plan.title(shard), state.message or "")
                continue
            why = (
                f"Its flow run ended as {state.name}: {state.message}"
                if state
                else "It was deleted."
            )
            has_tries = self._attempts[shard.name] < self._most_attempts
            if state and _was_interrupted(state) and has_tries:
                get_run_logger().warning("Trying %s again. %s", shard.name, why)
                self._waiting.append(shard)
            else:
                self.failures[shard.name] = why

    def _has_results(self, shard: Shard) -> bool:
        with contextlib.suppress(ParityError):
            return bool(Store().get_record(self._run_id, f"shards/{shard.name}"))
        return False

    def _report_progress(self) -> None:
        ended, total = len(self._done) + len(self.failures), len(self._plan.shards)
        if ended != self._reported:
            facts: Any = {
                "progress": 100 * ended / total,
                "description": f"{ended} of {total} shards have ended",
            }
            if self._progress is None:
                self._progress = cast(UUID, create_progress_artifact(**facts))
            else:
                update_progress_artifact(self._progress, **facts)
            self._reported = ended

    def _give_up_on_empty_pools(self) -> None:
        busy = {shard.pool for shard in self.active.values()}
        for pool in self._last_served:
            if pool not in busy or (own := WorkPool.behind(self._client, pool)).is_served(
                self._client
            ):
                self._last_served[pool] = time.monotonic()
            elif time.monotonic() - self._last_served[pool] > self._limits.patience:
                self._give_up(pool, own.no_worker)

    def _give_up(self, pool: str | None, why: str) -> None:
        """Cancel and fail the remaining shards of `pool`, or of all pools if it is None."""
        for child, shard in list(self.active.items()):
            if pool in (None, shard.pool):
                cancel(self._client, child, why)
                self._waiting.append(self.active.pop(child))
        self.failures |= {s.name: why for s in self._waiting if pool in (None, s.pool)}
        self._waiting = [shard for shard in self._waiting if shard.name not in self.failures]
