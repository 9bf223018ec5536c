"""What a run is to do, cut into shards. Stored first, so that nothing goes missing unseen."""

import functools
import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from onnx_parity.isolation.child import notify
from onnx_parity.pipeline import machine
from onnx_parity.pipeline.selection import select_cases
from onnx_parity.results.check import Link
from onnx_parity.results.report import CaseRecord, RunInfo
from onnx_parity.storage.store import Store
from onnx_parity.suites.schema import Suite

_SHARDS_PER_WORKER = 3  # enough that no core idles for long at the end
_MOST_CASES_PER_SHARD = 100


@dataclass(frozen=True)
class Shard:
    name: str
    cases: list[str]
    after: str | None = None  # for a run shard, the build shard whose bundles it loads


@dataclass(frozen=True)
class Plan:
    run: RunInfo
    suite: Suite
    cases: list[CaseRecord]
    cases_left_out: list[str]
    shards: dict[str, Shard]

    def links(self, shard: Shard, case: str) -> list[Link]:
        """Return the links of a case for which `shard` owes at least one check each."""
        if shard.after is None:
            return [Link(case, "export")]
        return [
            *(Link(case, "reserialize", reserializer=name) for name in self.suite.reserializers),
            *(Link(case, "runtime", target) for target in self.suite.targets),
        ]


def new_run_id() -> str:
    """Ids sort by their start, in UTC."""
    now = time.time()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
    return f"{stamp}-{int(now % 1 * 256):02x}{secrets.token_hex(2)}"


def make_plan(
    run_id: str,
    suite_address: str,
    patterns: Sequence[str],
    workers: int,
    prefect_run_id: str | None = None,
    prefect_url: str | None = None,
) -> list[Shard]:
    """Store the plan, and return its shards with every build shard before any run shard."""
    started = time.time()
    store = Store()
    suite = Suite.model_validate(store.get_suite(suite_address))
    cases, left_out = select_cases(suite, patterns)
    shards = _cut([case.id for case in cases], workers)
    packages = {package for expectation in suite.expectations for package in expectation.versions}
    run = RunInfo(
        run_id,
        suite.name,
        suite.seed,
        suite.strict,
        list(patterns),
        started,
        machine.versions(sorted(packages)),
        machine.hardware(),
        prefect_run_id=prefect_run_id,
        prefect_url=prefect_url,
    )
    record: dict[str, Any] = {
        "run": asdict(run),
        "suite": suite_address,
        "cases": [asdict(case) for case in cases],
        "cases_left_out": left_out,
        "shards": [asdict(shard) for shard in shards],
    }
    store.put_record(run_id, "plan", record)
    notify(("total", sum(len(shard.cases) for shard in shards)))
    return shards


def _cut(cases: list[str], workers: int) -> list[Shard]:
    """Deal the cases out like cards: neighbours in the catalogue cost about the same."""
    count = max(workers * _SHARDS_PER_WORKER, math.ceil(len(cases) / _MOST_CASES_PER_SHARD))
    hands = [cases[start::count] for start in range(min(count, len(cases)))]
    builds = [Shard(f"build-{number:03}", hand) for number, hand in enumerate(hands)]
    return builds + [Shard(b.name.replace("build", "run"), b.cases, b.name) for b in builds]


@functools.lru_cache(maxsize=2)
def load_plan(run_id: str) -> Plan:
    store = Store()
    record = store.get_record(run_id, "plan")
    return Plan(
        RunInfo(**record["run"]),
        Suite.model_validate(store.get_suite(record["suite"])),
        [CaseRecord(**case) for case in record["cases"]],
        record["cases_left_out"],
        {shard["name"]: Shard(**shard) for shard in record["shards"]},
    )
