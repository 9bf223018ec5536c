"""Stores made-up checks as a run's shards would have, so that they can be judged and published."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from onnx_parity.core.results.check import Check
from onnx_parity.core.results.report import CaseRecord, RunInfo
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.runs.planning.sharding import Shard
from onnx_parity.runs.store.objects import Store


def store_as_shards(
    run: RunInfo, cases: Sequence[CaseRecord], parts: Iterable[Sequence[Check]]
) -> None:
    """Each of the `parts` has all checks of some cases, and becomes one shard."""
    store, shards = Store(), []
    models = {case.id: {"model_hash": case.model_hash} for case in cases}
    for number, checks in enumerate(parts):
        entries: dict[str, dict[str, Any]] = {}
        for check in checks:
            entry = entries.setdefault(check.case, {"checks": [], "model": models[check.case]})
            entry["checks"].append(check.to_dict(brief=True))
        shards.append(shard := Shard(f"build-{number:03}", list(entries)))
        worker = {"pool": "cpu", "hardware": run.hardware, "versions": run.versions}
        store.put_record(run.id, f"shards/{shard.name}", {"worker": worker, "cases": entries})
    suite = load_suite("smoke").model_copy(update={"name": run.suite})
    plan: dict[str, Any] = {
        "run": asdict(run),
        "suite": store.put_suite(suite.model_dump()),
        "cases_left_out": [],
    }
    plan |= {"cases": list(map(asdict, cases)), "shards": list(map(asdict, shards))}
    store.put_record(run.id, "plan", plan)
