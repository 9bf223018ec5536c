"""Builds the function that tests one release, for a case, a bundle or an ONNX file."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path

from onnx_parity.core.errors import UsageError
from onnx_parity.core.releases import BUILDERS
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Check, Link, case_id
from onnx_parity.core.suites.adhoc import adhoc_suite
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.core.suites.names import ENGINE_OF
from onnx_parity.core.suites.schema import Suite
from onnx_parity.core.suites.tools import CPU_POOL, TargetSpec
from onnx_parity.engines.environments.index import InstallError
from onnx_parity.engines.processes.pool import POOL
from onnx_parity.inputs.readers.layout import ReadOptions
from onnx_parity.runs import job_names
from onnx_parity.runs.bisect.search import Trial
from onnx_parity.runs.execution import case_stages
from onnx_parity.runs.execution.devices import try_target
from onnx_parity.runs.execution.explainer import Explainer
from onnx_parity.runs.execution.pairs import compare_all
from onnx_parity.runs.planning.pinned_versions import with_versions
from onnx_parity.runs.planning.selection import select_cases
from onnx_parity.runs.store.objects import Store
from onnx_parity.runs.workers import started
from onnx_parity.verify.pair import Pair


def trial_for(
    subject: str,
    package: str,
    good: str,
    suite: str | None,
    data: Path | None,
    reading: ReadOptions,
) -> Trial:
    path = Path(subject)
    is_bundle = bool(re.fullmatch(r"[0-9a-f]{64}", subject)) or zipfile.is_zipfile(path)
    is_file = not is_bundle and (path.is_file() or path.suffix == ".onnx")
    if data is not None and not is_file:
        raise UsageError("--data is for a bare ONNX file. A case or a bundle has its own inputs.")
    if (is_bundle or is_file) and package in BUILDERS:
        raise UsageError(f"{package} has no part in running a file. Give the case that builds it.")
    settings = (
        adhoc_suite("bisect", settings=suite)
        if is_bundle or is_file
        else load_suite(suite or "nightly")
    )
    settings = settings.model_copy(
        update={"explain_seconds": 0, "expectations": [], "requirements": []}
    )
    if is_bundle:
        return _of_bundle(
            settings, path.read_bytes() if path.is_file() else Store().get_bundle(subject), package
        )
    if is_file:
        return _of_file(settings, path, package, good, data, reading)
    return _of_case(with_versions(settings)[0], subject, package)


def _of_case(suite: Suite, name: str, package: str) -> Trial:
    """Return a trial that builds and checks a case. `name` may be a check's id, to narrow it."""
    case, _, rest = name.partition(":")
    cases = [found.id for found in select_cases(suite, [globs.escape(case)])[0]]
    if len(cases) > 1:
        raise UsageError(
            f"{case!r} is part of {len(cases)} ids, such as {cases[0]}. Give one whole."
        )
    targets = [
        n for n, t in suite.targets.items() if t.work_pool == CPU_POOL and not t.requirements
    ]
    links = [Link(cases[0], "reserialize", reserializer=n) for n in suite.reserializers_per("file")]
    links += [Link(cases[0], "runtime", target) for target in targets]

    def trial(release: str) -> list[Check]:
        pinned = suite.model_copy(update={"requirements": [f"{package}=={release}"]})
        with POOL, started(pinned.requirements) as worker:
            bundle, checks = case_stages.build(worker, pinned, cases[0])
            checks += case_stages.later_stages(
                worker, Explainer(pinned, [], 0), checks, bundle, links, {}
            )
        chosen = [check for check in checks if check.id.startswith(f"{cases[0]}:{rest}")]
        return chosen or checks[:1]

    return trial


def _of_bundle(suite: Suite, bundle: bytes, package: str) -> Trial:
    try:
        case_stages.model_of(bundle)
    except KeyError:
        raise UsageError(
            "This archive is not a bundle. Give one from the store's bundles/."
        ) from None

    def trial(release: str) -> list[Check]:
        with started([f"{package}=={release}"]) as worker:
            checks: list[Check] = worker.call(
                job_names.stages.against_oracle, suite, bundle, step_seconds=suite.timeout
            )
        return checks

    return trial


def _of_file(
    suite: Suite, path: Path, package: str, good: str, data: Path | None, reading: ReadOptions
) -> Trial:
    """Return a trial that compares a release's outputs with those of the good release."""
    engine = ENGINE_OF.get(package, "onnxruntime")
    pair = Pair(case_id(path.stem), (path.absolute(), path.absolute()), ("good", "tried"))

    def trial(release: str) -> list[Check]:
        targets = {
            name: TargetSpec(engine=engine, requirements=[f"{package}=={version}"])
            for name, version in zip(pair.targets, (good, release), strict=True)
        }
        both = suite.model_copy(update={"known_targets": suite.known_targets | targets})
        with started([]) as worker:
            if problem := try_target(worker, targets["tried"]).problem:
                raise InstallError(problem)
            checks = compare_all(worker, both, [pair], data, {}, reading)[0]
        # The good release runs the file, so an unsupported operator is an error and not a skip.
        return [replace(c, status="error") if c.failure == "unsupported" else c for c in checks]

    return trial
