"""Tells a run that has died from one that Prefect's server only lost sight of.

A server that was away has heard no heartbeat, so its automation marks living runs as Crashed. A
living parent takes that back within seconds, and so a crash counts only once it has lasted.
"""

import time
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.states import Running

PARENT_HAS_ENDED = "Its parent has ended."  # the message of a shard that is cancelled for that
_LASTING_SECONDS = 12  # three of the parent's polls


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


def stay_alive(client: SyncPrefectClient, own: UUID) -> bool:
    """Set a run that is marked as Crashed back to Running. Return whether that was needed."""
    state = client.read_flow_run(own).state
    if state is None or not state.is_crashed():
        return False
    back: State[Any] = Running(message="It was taken for dead, and is alive.")
    client.set_flow_run_state(own, back, force=True)
    return True


def has_crashed(flow_run: str) -> bool:
    """Whether a deployed run has died. Someone was watching a local one, and may have ended it."""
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
            time.sleep(3)
