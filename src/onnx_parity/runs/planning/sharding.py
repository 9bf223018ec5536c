"""Splits a run's cases into shards of about equal cost."""

import contextlib
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError
from onnx_parity.core.results.report import CaseRecord
from onnx_parity.core.suites.tools import CPU_POOL
from onnx_parity.runs.store.objects import Store

_USUAL_SECONDS = 0.15  # a case's assumed cost, until a run has measured it


@dataclass(frozen=True)
class Shard:
    name: str
    cases: list[str]
    after: str | None = None  # for a run shard, the build shard whose bundles it loads
    pool: str = CPU_POOL
    reserializer: str | None = None  # one that takes all models at once, and so has its own shard
    after_all: list[str] = field(default_factory=list)  # for that, every build shard
    installed: bool = False  # in an upgrade run, it uses the installed releases
    of_both: bool = False  # or it sets the users' models of the two sides beside each other

    @property
    def builds(self) -> list[str]:
        """The shards that must be done first."""
        return [self.after] if self.after else self.after_all


@dataclass(frozen=True)
class ShardPolicy:
    least: int  # the minimum number of build shards, so that every worker has work
    most_seconds: float  # the most work per shard, which bounds the cost of losing one


def known_costs(store: Store, suite: str) -> dict[str, float]:
    with contextlib.suppress(AbsentObjectError, CorruptObjectError):
        return dict(store.get_note("costs", suite))
    return {}


def remember_costs(store: Store, suite: str, cases: Iterable[CaseRecord]) -> None:
    measured = {c.id: round(c.build_seconds + c.run_seconds, 3) for c in cases if c.build_seconds}
    store.put_note("costs", suite, known_costs(store, suite) | measured)


def cut(
    cases: Sequence[str], costs: Mapping[str, float], pools: Sequence[str], policy: ShardPolicy
) -> list[Shard]:
    """Return the build shards, then for each pool a run shard after each of them.

    The cases keep their order, so that a shard holds few families.
    """
    usual = statistics.median(costs.values()) if costs else _USUAL_SECONDS
    seconds = {case: max(costs.get(case, usual), 1e-3) for case in cases}
    count = max(policy.least, math.ceil(sum(seconds.values()) / policy.most_seconds))
    share, before = sum(seconds.values()) / count, 0.0
    slices: dict[int, list[str]] = {}
    for case in cases:  # each goes to the shard in which its middle falls
        slices.setdefault(int((before + seconds[case] / 2) / share), []).append(case)
        before += seconds[case]
    groups = list(slices.values())
    builds = [Shard(f"build-{number:03}", group) for number, group in enumerate(groups)]
    return builds + [
        Shard(f"run-{pool}-{number:03}", build.cases, build.name, pool)
        for number, build in enumerate(builds)
        for pool in pools
    ]
