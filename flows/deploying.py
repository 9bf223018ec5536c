"""Creates or updates what the fleet needs in Prefect. Each step can be repeated.

It uses Prefect's client and not `flow.deploy`, which wants to build an image or pull source code,
and takes no parameter schema. Ours lists the deployed names, so that Prefect refuses any other.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterTags
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound

from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.core.suites.names import VERSION_URI
from onnx_parity.core.suites.schema import Suite
from onnx_parity.core.suites.tools import CPU_POOL
from onnx_parity.flows import watching
from onnx_parity.flows.work_pools import Place, place_for
from onnx_parity.runs.store.deployed_suites import PoolsFile, store_deployed, store_pools
from onnx_parity.runs.store.objects import Store
from onnx_parity.tasks import names


def deploy(
    client: SyncPrefectClient, suites: Sequence[Suite], own: Sequence[str], teams: PoolsFile
) -> Iterator[str]:
    """Yield a line for each thing now in place. With no `suites`, schedule the built-in two."""
    for suite in suites:
        if suite.name == names.ON_DEMAND or any(mark in suite.name for mark in "/%&<>"):
            raise UsageError(f"Prefect cannot have a suite named {suite.name!r}. Set `name` in it.")
    deployed = store_deployed(Store(), suites, own)
    yield f"Suites: {', '.join(deployed)}"

    pools = sorted(
        {t.work_pool for suite in deployed.values() for t in suite.known_targets.values()}
    )
    for pool in teams.pool.keys() - set(pools):
        raise UsageError(unknown_name("pool of a target", pool, pools))
    places = {pool: place_for(client, pool, teams.pool.get(pool)) for pool in pools}
    store_pools(Store(), teams)
    for pool, place in places.items():
        _deployment(client, names.SHARD_FLOW, "shard.shard", pool, place, place.shard_queue)
    named = (
        pool if p.work_pool == pool else f"{p.work_pool} for {pool}" for pool, p in places.items()
    )
    yield f"Work pools: {', '.join(named)}"
    scales = any(names.SCALES_FROM_ZERO in place.tags for place in places.values())
    watching.watch_runs(client, scales_from_zero=scales)

    parameter_schema = _parameter_schema(deployed)
    _parent(client, places[CPU_POOL], names.ON_DEMAND, parameter_schema, "smoke")
    yield f"Deployment {names.FLEET_FLOW}/{names.ON_DEMAND}: start it with `onnx-parity trigger`"
    asked = {suite.name: suite for suite in suites or [deployed["nightly"], deployed["upgrades"]]}
    # Those scheduled earlier are renewed too, so that they follow a change of pools or release.
    parents = (d for d in our_deployments(client) if d.work_queue_name == names.PARENT_QUEUE)
    earlier = {d.name: deployed[d.name] for d in parents if d.name in deployed}
    for suite in (earlier | asked).values():
        if suite.schedule is None:
            with contextlib.suppress(ObjectNotFound):
                old = client.read_deployment_by_name(f"{names.FLEET_FLOW}/{suite.name}")
                client.delete_deployment(old.id)
            watching.stop_watching(client, suite)
            continue
        cron = CronSchedule(cron=suite.schedule.cron, timezone=suite.schedule.timezone)
        # It gets no concurrency limit: tasks/overlap.py says why.
        schedules = [DeploymentScheduleCreate(schedule=cron)]
        _parent(
            client, places[CPU_POOL], suite.name, parameter_schema, suite.name, schedules=schedules
        )
        yield f"Deployment {names.FLEET_FLOW}/{suite.name}: at {cron.cron!r}, {cron.timezone}"
        yield watching.watch_schedule(client, suite)


def our_deployments(client: SyncPrefectClient) -> list[DeploymentResponse]:
    ours = DeploymentFilter(tags=DeploymentFilterTags(all_=[names.TAG]))
    return client.read_deployments(deployment_filter=ours)


def _deployment(
    client: SyncPrefectClient,
    flow: str,
    function: str,
    name: str,
    place: Place,
    queue: str | None,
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
        work_pool_name=place.work_pool,
        work_queue_name=queue,
        tags=[names.TAG, *place.tags],
        job_variables=place.job_variables,
        **more,
    )


def _parent(
    client: SyncPrefectClient,
    place: Place,
    name: str,
    parameter_schema: dict[str, Any],
    suite: str,
    **more: Any,
) -> None:
    _deployment(
        client,
        names.FLEET_FLOW,
        "fleet.fleet",
        name,
        place,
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
        "model": {
            "type": "string",
            "pattern": f"^$|{VERSION_URI}",
            "description": "One registered version to check, such as models:/churn/7.",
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
