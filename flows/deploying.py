"""Creates or updates what the fleet needs in Prefect. Each step can be repeated."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate, WorkPoolUpdate
from prefect.client.schemas.objects import ConcurrencyLimitStrategy, ConcurrencyOptions
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound

from onnx_parity.core.errors import UsageError
from onnx_parity.core.suites.schema import Suite
from onnx_parity.core.suites.tools import CPU_POOL
from onnx_parity.flows import watching
from onnx_parity.runs.deployed import store_deployed
from onnx_parity.runs.store import Store
from onnx_parity.tasks import names

_POOL_DESCRIPTION = "Made by onnx-parity."
# It has no variables, so whoever starts a run cannot choose the command or its environment.
_JOB_TEMPLATE = {
    "job_configuration": {
        "command": "python -m prefect.engine",
        "env": {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(watching.HEARTBEAT_SECONDS)},
        "stream_output": True,
    },
    "variables": {"type": "object", "properties": {}},
}


def deploy(client: SyncPrefectClient, suites: Sequence[Suite], own: Sequence[str]) -> Iterator[str]:
    """Yield a line for each thing now in place. With no `suites`, schedule the built-in two."""
    for suite in suites:
        if suite.name == names.ON_DEMAND or any(mark in suite.name for mark in "/%&<>"):
            raise UsageError(f"Prefect cannot have a suite named {suite.name!r}. Set `name` in it.")
    deployed = store_deployed(Store(), suites, own)
    yield f"Suites: {', '.join(deployed)}"

    pools = sorted(
        {t.work_pool for suite in deployed.values() for t in suite.known_targets.values()}
    )
    for pool in pools:
        ensure_pool(client, pool)
        _deployment(client, names.SHARD_FLOW, "shard.shard", pool, pool, names.SHARD_QUEUE)
    yield f"Work pools: {', '.join(pools)}"
    watching.watch_runs(client)

    parameter_schema = _parameter_schema(deployed)
    _parent(client, names.ON_DEMAND, parameter_schema, "smoke")
    yield f"Deployment {names.FLEET_FLOW}/{names.ON_DEMAND}: start it with `onnx-parity trigger`"
    for suite in suites or [deployed["nightly"], deployed["upgrades"]]:
        if suite.schedule is None:
            with contextlib.suppress(ObjectNotFound):
                old = client.read_deployment_by_name(f"{names.FLEET_FLOW}/{suite.name}")
                client.delete_deployment(old.id)
            watching.stop_watching(client, suite)
            continue
        cron = CronSchedule(cron=suite.schedule.cron, timezone=suite.schedule.timezone)
        _parent(
            client,
            suite.name,
            parameter_schema,
            suite.name,
            schedules=[DeploymentScheduleCreate(schedule=cron)],
            # Cancel a scheduled run if the previous one is still going. This drops a backlog too.
            concurrency_limit=1,
            concurrency_options=ConcurrencyOptions(
                collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
            ),
        )
        yield f"Deployment {names.FLEET_FLOW}/{suite.name}: at {cron.cron!r}, {cron.timezone}"
        yield watching.watch_schedule(client, suite)


def ensure_pool(client: SyncPrefectClient, pool: str) -> None:
    """Create or update the work pool. One that someone else created keeps its settings."""
    settings: dict[str, Any] = {
        "description": _POOL_DESCRIPTION,
        "base_job_template": _JOB_TEMPLATE,
    }
    try:
        client.create_work_pool(WorkPoolCreate(name=pool, type="process", **settings))
    except ObjectAlreadyExists:
        found = client.read_work_pool(pool)
        if found.type != "process":
            raise UsageError(
                f"The work pool {pool} exists with the type {found.type}, and onnx-parity needs "
                "a process pool. Remove it, or use another Prefect server or workspace."
            ) from None
        if found.description == _POOL_DESCRIPTION:
            client.update_work_pool(pool, WorkPoolUpdate(**settings))


def _deployment(
    client: SyncPrefectClient,
    flow: str,
    function: str,
    name: str,
    pool: str,
    queue: str,
    **more: Any,
) -> None:
    with contextlib.suppress(ObjectNotFound):  # what an operator has paused stays paused
        old = client.read_deployment_by_name(f"{flow}/{name}")
        more["paused"] = old.paused
        for schedule in more.get("schedules", []):
            schedule.active = all(earlier.active for earlier in old.schedules)
    client.create_deployment(
        client.create_flow_from_name(flow),
        name,
        entrypoint=f"onnx_parity.flows.{function}",  # with a colon it would mean a file
        work_pool_name=pool,
        work_queue_name=queue,
        tags=[names.TAG],
        **more,
    )


def _parent(
    client: SyncPrefectClient, name: str, parameter_schema: dict[str, Any], suite: str, **more: Any
) -> None:
    _deployment(
        client,
        names.FLEET_FLOW,
        "fleet.fleet",
        name,
        CPU_POOL,
        names.PARENT_QUEUE,
        parameters={"suite": suite},
        parameter_openapi_schema=parameter_schema,
        enforce_parameter_schema=True,
        **more,
    )


def _parameter_schema(deployed: Mapping[str, Suite]) -> dict[str, Any]:
    """Return the parameters' schema, with the deployed names as choices for Prefect's form."""
    targets = sorted({target for suite in deployed.values() for target in suite.known_targets})
    properties: dict[str, dict[str, Any]] = {
        "suite": {"type": "string", "enum": list(deployed), "description": "A deployed suite."},
        "cases": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Globs over case ids, as for -k. With none, all of the suite's.",
        },
        "targets": {
            "type": "array",
            "items": {"type": "string", "enum": targets},
            "description": "These are required, and replace the suite's. With none, the suite's.",
        },
    }
    return {
        "title": "Parameters",
        "type": "object",
        "properties": {
            name: {"title": name, "position": position, **schema}
            for position, (name, schema) in enumerate(properties.items())
        },
    }
