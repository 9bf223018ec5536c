"""Tells a parent that has died from one that Prefect's server only lost sight of.

A server that was away has heard no heartbeat, so its automation marks living runs as Crashed. A
living parent takes that back within seconds. One that does not is scheduled again, and resumes.
So a crash is the end only once it has lasted.
"""

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Iterator
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Running

PARENT_HAS_ENDED = "Its parent has ended."  # the message of a shard that is cancelled for that
_POLL_SECONDS = 3
RESUMING_SECONDS = 15  # after which the server schedules a crashed parent again
_LASTING_SECONDS = 60


class Ending:
    """Follows the states of one parent flow run."""

    def __init__(self) -> None:
        self._crashed_since: float | None = None

    def is_over(self, state: State[Any] | None) -> bool:
        if state is None or not state.is_crashed():
            self._crashed_since = None
            return state is not None and state.is_final()
        self._crashed_since = self._crashed_since or time.monotonic()
        return time.monotonic() - self._crashed_since > _LASTING_SECONDS


def states_of(client: SyncPrefectClient, flow_run: UUID) -> list[State[Any]]:
    return sorted(client.read_flow_run_states(flow_run), key=lambda state: state.timestamp)


def crashes_before(flow_run: UUID) -> int:
    """Count the crashes after which a flow run was started again, since it last really ended."""
    crashes, has_crashed = 0, False
    with get_client(sync_client=True) as client:
        for state in states_of(client, flow_run):
            if state.is_final() and not state.is_crashed():  # somebody retried it in Prefect's UI
                crashes = 0
            crashes += has_crashed and state.is_pending()
            has_crashed = state.is_crashed() or (has_crashed and state.is_scheduled())
    return crashes


@contextlib.contextmanager
def staying_alive(flow_run: UUID) -> Iterator[None]:
    """Deny this parent's death while the block runs, and end it if another has taken its place."""
    finished = threading.Event()
    with get_client(sync_client=True) as client:
        starts = _starts(states_of(client, flow_run))

    def watch() -> None:
        # The client's own retries sleep for up to half a minute, in which it would be replaced.
        with (
            temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
            get_client(sync_client=True) as client,
        ):
            while not finished.wait(_POLL_SECONDS):
                with contextlib.suppress(httpx.HTTPError, ObjectNotFound):
                    _deny_death(client, flow_run, starts)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[watch], daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _starts(states: list[State[Any]]) -> int:
    """Count the Pending states, of which a worker sets some each time that it starts the run."""
    return sum(state.is_pending() for state in states)


def _deny_death(client: SyncPrefectClient, flow_run: UUID, starts: int) -> None:
    states = states_of(client, flow_run)
    if _starts(states) > starts:
        os._exit(0)  # any other way out would set the state of the run, which is no longer ours
    if states and (states[-1].is_crashed() or states[-1].is_scheduled()):
        back: State[Any] = Running(message="It was taken for dead, and is alive.")
        client.set_flow_run_state(flow_run, back, force=True)


def has_crashed(flow_run: str) -> bool:
    """Whether a deployed run is dead for good. A local one was watched, and may have been ended."""
    ending = Ending()
    with get_client(sync_client=True) as client:
        while True:
            try:
                found = client.read_flow_run(UUID(flow_run))
            except ObjectNotFound:
                return False
            if not (found.deployment_id and found.state and found.state.is_crashed()):
                return False
            if ending.is_over(found.state):
                return True
            time.sleep(_POLL_SECONDS)
