"""Decides which Prefect work pool takes the shards of each of a suite's pools, and how."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate, WorkPoolUpdate
from prefect.client.schemas.objects import WorkPool
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound

from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.core.settings import QUIET_DEFAULTS
from onnx_parity.flows.watching import HEARTBEAT_SECONDS
from onnx_parity.runs.store.deployed_suites import TeamPool
from onnx_parity.tasks import names

_DESCRIPTION = "Made by onnx-parity."
_ENVIRONMENT = {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS)}
# It has no variables, so whoever starts a run cannot choose the command or its environment.
_JOB_TEMPLATE = {
    "job_configuration": {
        "command": "python -m prefect.engine",
        "env": _ENVIRONMENT,
        "stream_output": True,
    },
    "variables": {"type": "object", "properties": {}},
}


@dataclass(frozen=True)
class Place:
    """Where a deployment's runs go."""

    work_pool: str
    shard_queue: str | None = names.SHARD_QUEUE  # None for the pool's default
    tags: list[str] = field(default_factory=list)
    job_variables: dict[str, Any] = field(default_factory=dict)


def ensure_pool(client: SyncPrefectClient, pool: str) -> WorkPool:
    """Create or update our process pool. One that someone else created keeps its settings."""
    settings: dict[str, Any] = {"description": _DESCRIPTION, "base_job_template": _JOB_TEMPLATE}
    with contextlib.suppress(ObjectAlreadyExists):
        return client.create_work_pool(WorkPoolCreate(name=pool, type="process", **settings))
    if (found := client.read_work_pool(pool)).description == _DESCRIPTION:
        client.update_work_pool(pool, WorkPoolUpdate(**settings))
    return found


def place_for(client: SyncPrefectClient, pool: str, given: TeamPool | None) -> Place:
    try:
        found = client.read_work_pool(given.name) if given else ensure_pool(client, pool)
    except ObjectNotFound:
        assert given is not None
        problem = unknown_name("work pool", given.name, [p.name for p in client.read_work_pools()])
        raise UsageError(f"{problem} Create it with `prefect work-pool create`.") from None
    if given is None and found.description == _DESCRIPTION:
        return Place(pool)
    given = given or TeamPool(name=pool)
    scales = found.type != "process" if given.scales_from_zero is None else given.scales_from_zero
    tags = [names.ON_TEAMS_POOL, *([names.SCALES_FROM_ZERO] if scales else [])]
    return Place(found.name, None, tags, job_variables(given, found.base_job_template))


def job_variables(pool: TeamPool, template: Mapping[str, Any]) -> dict[str, Any]:
    """Refuse a variable that the pool lacks. Prefect would drop it, even a GPU request."""
    variables = pool.job_variables | ({"image": pool.image} if pool.image else {})
    known = template.get("variables", {}).get("properties", {})
    for name in variables.keys() - {*known, "env"}:
        problem = unknown_name(f"job variable of the pool {pool.name}:", name, known)
        raise UsageError(f"{problem} Add it to the pool's base job template.")
    if not isinstance(own := variables.get("env", {}), dict):
        raise UsageError(f"The job variable env of the pool {pool.name} must be a table.")
    return variables | {"env": QUIET_DEFAULTS | _ENVIRONMENT | own}
