"""Keeps two nights of one suite from running at once.

A deployment's concurrency limit would do it, but that is a lease in the server's memory: after a
restart of the server its renewal fails, and Prefect cancels the night.
"""

import time
from datetime import timedelta
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter

from onnx_parity.runs.store.objects import Store
from onnx_parity.tasks.names import ON_DEMAND

_SETTLING_SECONDS = 2  # so that runs which start together, after an outage, see each other
_BEYOND_DEADLINE = timedelta(hours=1)  # a run that seems older than that is dead


def earlier_night(own_id: str, suite_address: str) -> str | None:
    """Return the name of an earlier run of the same deployment that is still going."""
    with get_client(sync_client=True) as client:
        own = client.read_flow_run(UUID(own_id))
        if not (own.deployment_id and own.start_time):
            return None
        if client.read_deployment(own.deployment_id).name == ON_DEMAND:
            return None
        time.sleep(_SETTLING_SECONDS)
        going = {
            "deployment_id": {"any_": [own.deployment_id]},
            "state": {"type": {"any_": ["RUNNING"]}},
        }
        others = client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(going))
    deadline = timedelta(seconds=Store().get_suite(suite_address)["fleet"]["deadline"])
    oldest = own.start_time - deadline - _BEYOND_DEADLINE
    for other in others:
        if other.start_time and (oldest, own.id) < (other.start_time, other.id) < (
            own.start_time,
            own.id,
        ):
            return other.name
    return None
