"""A run's plan of shards. It is stored first, so that missing results can be detected."""

import contextlib
import functools
import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from onnx_parity.core.errors import AbsentObjectError, CorruptObjectError, redact
from onnx_parity.core.listing import listed
from onnx_parity.core.releases import build_of
from onnx_parity.core.results.check import PRIMARY, Link
from onnx_parity.core.results.report import CaseRecord, RunInfo
from onnx_parity.core.suites.names import EXTRAS
from onnx_parity.core.suites.schema import Suite
from onnx_parity.core.suites.tools import CPU_POOL, Releases, TargetSpec
from onnx_parity.engines.environments.index import InstallError
from onnx_parity.engines.environments.install import BUILD_STACK, exact_pins, versions_in
from onnx_parity.engines.processes.child import notify
from onnx_parity.runs.history.replays import bundles_to_replay
from onnx_parity.runs.planning import machine
from onnx_parity.runs.planning.pinned_versions import with_versions
from onnx_parity.runs.planning.selection import in_suite, select_cases
from onnx_parity.runs.planning.sharding import Shard, ShardPolicy, cut, known_costs
from onnx_parity.runs.store.objects import Store

_OF_EXTRAS = ("catboost", "lightgbm", "onnxmltools", "xgboost")


@dataclass(frozen=True)
class Plan:
    run: RunInfo
    suite: Suite
    cases: list[CaseRecord]
    cases_left_out: list[str]
    shards: dict[str, Shard]

    @functools.cached_property
    def replays(self) -> dict[str, dict[str, str]]:
        return {case.id: case.replays for case in self.cases if case.replays}

    def links(self, shard: Shard, case: str) -> list[Link]:
        """Return the links of a case for which `shard` must produce at least one check each."""
        if not shard.builds:
            return [Link(case, "export")]
        if shard.of_both:
            return []
        if shard.reserializer is not None:
            return [Link(case, "reserialize", reserializer=shard.reserializer)]
        reserializers = self.suite.reserializers_per("file") if shard.pool == CPU_POOL else []
        return [
            *(Link(case, "reserialize", reserializer=name) for name in reserializers),
            *(Link(case, "runtime", target) for target in self.targets(shard)),
            *([Link(case, "replay")] if shard.pool == CPU_POOL and case in self.replays else []),
        ]

    @functools.cached_property
    def families(self) -> dict[str, str]:
        return {case.id: case.family for case in self.cases}

    def title(self, shard: Shard) -> str:
        """Name a shard for people: what it holds, where it runs, and of which run it is a part."""
        families = list(dict.fromkeys(self.families[case][:40] for case in shard.cases))
        what = f"{'check' if shard.builds else 'build'} {listed(families, 2)}"
        return (
            f"{what} on {shard.pool}, {run_title(self.run.suite, self.run.started)}, {shard.name}"
        )

    def targets(self, shard: Shard) -> dict[str, TargetSpec]:
        chosen = self.suite.targets if shard.after else {}
        return {name: spec for name, spec in chosen.items() if spec.work_pool == shard.pool}


def run_title(suite: str, started: float) -> str:
    return f"{suite} {time.strftime('%Y-%m-%d %H:%M', time.gmtime(started))}"


def new_run_id() -> str:
    return run_id_at(time.time())


def run_id_at(started: float) -> str:
    """Return a new run id. Ids sort by start time, in UTC."""
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(started))
    return f"{stamp}-{int(started % 1 * 256):02x}{secrets.token_hex(2)}"


def run_info(run_id: str, suite: Suite, patterns: Sequence[str], started: float) -> RunInfo:
    facts = (suite.seed, suite.strict, list(patterns), started, versions_for(suite))
    of_targets = {
        n: versions_in(t.requirements) for n, t in suite.targets.items() if t.requirements
    }
    return RunInfo(
        run_id,
        suite.name,
        *facts,
        machine.hardware(),
        narrowed=suite.narrowed,
        source=suite.source,
        target_versions=of_targets,
        narrowing=list(suite.narrowing),
        settings=_settings(suite),
    )


def _settings(suite: Suite) -> dict[str, str]:
    rules = [rule.model_dump(exclude_defaults=True) for rule in suite.tolerance]
    found = {
        "targets": [PRIMARY, *suite.targets],
        "reserializers": suite.reserializers,
        "probes": suite.probes,
        "cases": suite.cases,
        "exclude": suite.exclude,
        "tolerance": [" ".join(f"{key}={value}" for key, value in rule.items()) for rule in rules],
        **{key: [str(getattr(suite, key)).lower()] for key in ("seed", "strict", "max_flips")},
    }
    return {key: redact(", ".join(values)) or "none" for key, values in found.items()}


def versions_for(suite: Suite) -> dict[str, str]:
    named = sorted({name for entry in suite.expectations for name in entry.versions})
    engines = [spec.engine for spec in suite.targets.values()]
    named += [name for name in EXTRAS if name in (*engines, *suite.reserializers)]
    pinned = {
        name.removesuffix("-cpu"): pin for name, pin in versions_in(suite.requirements).items()
    }
    return machine.versions(named) | pinned


def with_pins(suite: Suite) -> Suite:
    """Resolve requirements to exact pins once for all shards. Shards report any failure."""

    def pinning(spec: Releases, beside: Sequence[str]) -> dict[str, Any]:
        with contextlib.suppress(InstallError):
            if spec.requirements:
                return {"requirements": exact_pins(spec.requirements, spec.prereleases, beside)}
        return {}

    if suite.against_installed:
        suite = suite.model_copy(update={"requirements": _upgradable(suite.requirements)})
    targets = {n: t.model_copy(update=pinning(t, ["onnx"])) for n, t in suite.targets.items()}
    changes = {"known_targets": suite.known_targets | targets, **pinning(suite, BUILD_STACK)}
    return suite.model_copy(update=changes)


def _upgradable(requirements: Sequence[str]) -> list[str]:
    """The bare name of an extra's package stands for its installed build, if there is one."""
    builds = {name: build_of(name) for name in _OF_EXTRAS}
    named = {name: build and build.name for name, build in builds.items()}
    return [found for text in requirements if (found := named.get(text, text))]


def make_plan(
    run_id: str,
    suite_address: str,
    patterns: Sequence[str],
    policy: ShardPolicy,
    prefect_run_id: str | None = None,
    prefect_url: str | None = None,
) -> list[Shard]:
    """Store the plan, and return its shards in dependency order."""
    started = time.time()
    store = Store()
    suite = with_pins(Suite.model_validate(store.get_suite(suite_address)))
    suite, pinned = with_versions(suite)
    suite_address = store.put_suite(suite.model_dump())
    cases, left_out = select_cases(suite, patterns)
    replays = bundles_to_replay(store, suite, run_id)
    stored = set(store.bundles()) if any(own.replays for own in pinned.values()) else set()
    for case, own in pinned.items():  # a pass may be from another store
        replays[case] = {b: r for b, r in own.replays.items() if b in stored} | replays.get(
            case, {}
        )
    cases = [replace(case, replays=replays.get(case.id, {})) for case in cases]
    if not suite.against_installed:  # whose verdict is about other releases than those in use
        cases = [pinned[case.id].tagged_by(case) if case.id in pinned else case for case in cases]
    pools = sorted({CPU_POOL, *(spec.work_pool for spec in suite.targets.values())})
    by_family = [case.id for case in sorted(cases, key=lambda case: case.family)]
    shards = cut(by_family, known_costs(store, suite.name), pools, policy)
    shards += _folder_shards(suite, shards)
    shards += [_on_installed(shard) for shard in shards if suite.against_installed]
    shards += _shards_of_both(suite, shards)
    run = run_info(run_id, suite, patterns, started)
    if patterns:
        whole = len(in_suite(suite, [*(case.id for case in cases), *left_out]))
        said = f"-k {' '.join(patterns)} chose {len(cases):,} of the suite's {whole:,} cases."
        run = replace(run, narrowing=[said, *run.narrowing])
    run = replace(run, prefect_run_id=prefect_run_id, prefect_url=prefect_url)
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


def _on_installed(shard: Shard) -> Shard:
    name, after, *after_all = (
        n and f"installed-{n}" for n in (shard.name, shard.after, *shard.after_all)
    )
    return replace(
        shard, name=str(name), after=after, after_all=list(map(str, after_all)), installed=True
    )


def _shards_of_both(suite: Suite, others: Sequence[Shard]) -> list[Shard]:
    models, shards = {model.case for model in suite.models}, []
    for twin in (shard for shard in others if shard.installed and not shard.builds):
        if cases := [case for case in twin.cases if case in models]:
            builds = [twin.name, twin.name.removeprefix("installed-")]
            shards.append(Shard(f"both-{builds[1]}", cases, after_all=builds, of_both=True))
    return shards


def _folder_shards(suite: Suite, others: Sequence[Shard]) -> list[Shard]:
    builds = [shard for shard in others if not shard.builds]
    shards = []
    for number, name in enumerate(suite.reserializers_per("folder")):
        cases = sorted(
            c for shard in builds for c in shard.cases if suite.reserializer(name).takes(c)
        )
        after = [shard.name for shard in builds if set(shard.cases) & set(cases)]
        if cases:
            shards.append(Shard(f"folder-{number:03}", cases, reserializer=name, after_all=after))
    return shards


def run_planned_by(prefect_run_id: str) -> str | None:
    """Return the newest run of a Prefect flow run, if it got as far as storing a plan."""
    store = Store()
    for run in reversed(store.runs()):
        with contextlib.suppress(AbsentObjectError, CorruptObjectError):
            if store.get_record(run, "plan")["run"]["prefect_run_id"] == prefect_run_id:
                return run
    return None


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
