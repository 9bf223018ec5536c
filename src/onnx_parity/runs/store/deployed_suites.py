"""The suites that `deploy` has stored for the workers. A run can select one only by name."""

import contextlib
from collections.abc import Sequence

from pydantic import Field, JsonValue

from onnx_parity.core.errors import AbsentObjectError, UsageError, unknown_name
from onnx_parity.core.results.expectations import Strict
from onnx_parity.core.suites.loading import builtin_suites, load_suite
from onnx_parity.core.suites.schema import Suite
from onnx_parity.runs.store.objects import Store

_FOLDER = "deployed"
_POOLS = ("fleet", "pools")


class TeamPool(Strict):
    """A work pool that a team already has."""

    name: str = Field(min_length=1)
    image: str | None = None
    job_variables: dict[str, JsonValue] = Field(default_factory=dict)
    scales_from_zero: bool | None = None  # by default, all but process pools do


class PoolsFile(Strict):
    pool: dict[str, TeamPool] = Field(default_factory=dict)  # by the name that targets use


def stored_pools(store: Store) -> PoolsFile:
    """Return the pools of the last `deploy`."""
    with contextlib.suppress(AbsentObjectError):
        return PoolsFile.model_validate(store.get_note(*_POOLS))
    return PoolsFile()


def store_pools(store: Store, pools: PoolsFile) -> None:
    store.put_note(*_POOLS, pools.model_dump())


def store_deployed(store: Store, suites: Sequence[Suite], own: Sequence[str]) -> dict[str, Suite]:
    """Store `suites`, and refresh the built-in ones. Return every deployed suite by name.

    `own` names those that come from a user's files: refreshing never replaces one.
    """
    theirs = [name for name in store.note_names(_FOLDER) if store.get_note(_FOLDER, name)["own"]]
    builtin = {name: load_suite(name) for name in builtin_suites() if name not in theirs}
    for name, suite in (builtin | {suite.name: suite for suite in suites}).items():
        required = suite.required + (suite.schedule.required if suite.schedule else [])
        address = store.put_suite(suite.model_copy(update={"required": required}).model_dump())
        store.put_note(_FOLDER, name, {"suite": address, "own": name in own})
    return all_deployed(store)


def all_deployed(store: Store) -> dict[str, Suite]:
    return {name: _read(store, name) for name in store.note_names(_FOLDER)}


def _read(store: Store, name: str) -> Suite:
    return Suite.model_validate(store.get_suite(store.get_note(_FOLDER, name)["suite"]))


def deployed(name: str) -> Suite:
    store = Store()
    if name not in (names := store.note_names(_FOLDER)):
        raise UsageError(
            f"{unknown_name('deployed suite', name, names)} Run `onnx-parity deploy` with the "
            "same ONNX_PARITY_STORE as the workers."
        )
    return _read(store, name)
