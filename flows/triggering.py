"""Starts the on-demand deployment, and waits for its end."""

import time
from collections.abc import Sequence
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.utilities.urls import url_for

from onnx_parity.core.errors import ParityError, UsageError, unknown_name
from onnx_parity.core.suites.tools import CPU_POOL
from onnx_parity.tasks.dispatch import cancel, pause
from onnx_parity.tasks.liveness import Ending
from onnx_parity.tasks.names import FLEET_FLOW, ON_DEMAND
from onnx_parity.tasks.pools import WorkPool

_PATIENCE_SECONDS = 60  # with no worker for the parent
_OUTAGE_SECONDS = 300  # with no answer from the server
_QUEUE_SECONDS = 1800  # with workers that are busy or paused


def start(
    client: SyncPrefectClient,
    suite: str,
    cases: Sequence[str],
    targets: Sequence[str],
    model: str | None = None,
) -> tuple[UUID, str | None]:
    """Return the flow run's id and its page."""
    try:
        deployment = client.read_deployment_by_name(f"{FLEET_FLOW}/{ON_DEMAND}")
    except ObjectNotFound:
        raise UsageError("Nothing is deployed. Run `onnx-parity deploy` first.") from None
    schema = (deployment.parameter_openapi_schema or {})["properties"]
    if suite not in schema["suite"]["enum"]:
        problem = unknown_name("deployed suite", suite, schema["suite"]["enum"])
        raise UsageError(f"{problem} A file has to be deployed first, and is then run by its name.")
    for target in targets:
        if target not in schema["targets"]["items"]["enum"]:
            raise UsageError(unknown_name("target", target, schema["targets"]["items"]["enum"]))
    parameters = {"suite": suite, "cases": list(cases), "targets": list(targets)}
    if model is not None:
        if "model" not in schema:
            raise UsageError("An older release deployed this. Run `onnx-parity deploy` again.")
        parameters["model"] = model
    run = client.create_flow_run_from_deployment(deployment.id, parameters=parameters)
    return run.id, url_for("flow-run", obj_id=run.id)


def wait_for_end(client: SyncPrefectClient, flow_run_id: UUID) -> State[Any]:
    """Poll for the final state. The suite's deadline or the heartbeat automation ensures one."""
    began = last_alive = answered = queued = time.monotonic()
    pool, ending = WorkPool.behind(client, CPU_POOL), Ending()
    while True:
        try:
            state = client.read_flow_run(flow_run_id).state
            answered = time.monotonic()
            if ending.is_over(state) and state is not None:
                return state
            if not (state and state.is_scheduled()):  # a killed run is scheduled again
                queued = time.monotonic()
            elif time.monotonic() - queued > _QUEUE_SECONDS:
                why = "No worker took the run. `onnx-parity doctor` shows whether a pool is paused."
                cancel(client, flow_run_id, why)
                raise ParityError(why)
            if (state and not state.is_scheduled()) or pool.is_served(client):
                last_alive = time.monotonic()
        except ObjectNotFound:
            raise ParityError("The flow run was deleted.") from None
        except httpx.HTTPError:
            if time.monotonic() - answered > _OUTAGE_SECONDS:
                raise
            last_alive = time.monotonic()
        if time.monotonic() - last_alive > _PATIENCE_SECONDS:
            cancel(client, flow_run_id, pool.no_worker)
            raise ParityError(pool.no_worker)
        pause(began)
