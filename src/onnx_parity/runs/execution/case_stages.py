"""Runs the stages of one case in supervised workers."""

import contextlib
import io
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx_parity.core.results.check import Check, Link, Status
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.suites.names import EXTRAS
from onnx_parity.core.suites.schema import OwnModel, Suite
from onnx_parity.engines.environments.index import InstallError
from onnx_parity.engines.processes.child import NativeFaultError
from onnx_parity.engines.processes.worker import Worker
from onnx_parity.runs import job_names
from onnx_parity.runs.execution.explainer import Explainer, is_operator_case
from onnx_parity.runs.workers import borrowed, worker_for
from onnx_parity.transforms.fixtures import staged_fixtures
from onnx_parity.verify.served import stale_check

Rewritten = Mapping[str, Any]  # by reserializer


def build(worker: Worker, suite: Suite, case: str) -> tuple[bytes | None, list[Check]]:
    if entry := next((entry for entry in suite.models if entry.case == case), None):
        bundle, checks = _build_model(worker, suite, entry)
        return bundle, [*stale_check(case, suite.stale.get(case)), *checks]
    job = (
        job_names.operators.build_case
        if is_operator_case(suite, case)
        else job_names.catalogue.build_case
    )
    return worker.call(job, suite, case, step_seconds=suite.timeout)


def _build_model(worker: Worker, suite: Suite, entry: OwnModel) -> tuple[bytes | None, list[Check]]:
    job = job_names.suite_models.build_model
    try:
        with worker_for(entry, suite, worker) as own:
            return own.call(job, suite, entry.case, step_seconds=suite.timeout)
    except InstallError as error:
        # An upgrade that cannot be installed beside the model's other releases was not tried.
        status: Status = "missing" if suite.against_installed or not entry.requirements else "error"
        return None, [Link(entry.case, "export").whole(status, str(error), shareable=str(error))]


def not_checked(link: Link, error: Exception) -> Check:
    return link.failed("run", Failure.of(error), "Could not check the case")


def model_of(bundle: bytes) -> bytes:
    """Return a bundle's model file, without importing onnx into the supervisor."""
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        return archive.read("model.onnx")


def rewrite_folder(
    worker: Worker, suite: Suite, name: str, bundles: Iterable[tuple[str, bytes]]
) -> dict[str, dict[str, Any]]:
    """Call a reserializer once for all `bundles`. Return each case's result, under `name`."""
    models = {case: model_of(bundle) for case, bundle in bundles}
    job = job_names.transforms.rewrite_folder
    with staged_fixtures(suite.reserializer(name), models):
        rewritten = (
            worker.call(job, suite, name, models, step_seconds=suite.timeout) if models else {}
        )
    return {case: {name: result} for case, result in rewritten.items()}


def later_stages(
    worker: Worker,
    explainer: Explainer,
    exported: Sequence[Check],
    bundle: bytes | None,
    links: Sequence[Link],
    rewritten: Rewritten,
) -> list[Check]:
    """Run the stages after `export`. Third-party engines, which may corrupt memory, run apart."""
    suite, checks = explainer.suite, []
    groups: dict[str, list[Link]] = {}
    for link in links:
        spec = suite.known_targets[link.target]
        third_party = spec.backend or (spec.engine if spec.engine in EXTRAS else "")
        groups.setdefault(third_party, []).append(link)
    for engine, group in groups.items():
        with (
            borrowed(suite.requirements, suite.prereleases, engine)
            if engine
            else contextlib.nullcontext(worker) as own
        ):
            found = _run(own, suite, exported, bundle, group, rewritten)
            checks += explainer.with_explanations(own, bundle, found, rewritten)
    return checks


def _run(
    worker: Worker,
    suite: Suite,
    exported: Sequence[Check],
    bundle: bytes | None,
    links: Sequence[Link],
    rewritten: Rewritten,
) -> list[Check]:
    job, arguments = job_names.stages.run_bundle, (suite, bundle, links, exported, rewritten)
    try:
        checks = worker.call(job, *arguments, step_seconds=suite.timeout)
    except NativeFaultError as fault:  # between two steps, as when damaged memory is freed
        if len(links) == 1:
            return [not_checked(links[0], fault)]
        checks = [
            c for link in links for c in _run(worker, suite, exported, bundle, [link], rewritten)
        ]
        if not any(check.status == "error" for check in checks):
            raise
    return checks


def replay(
    worker: Worker, explainer: Explainer, case: str, bundles: Mapping[str, bytes]
) -> list[Check]:
    """Replay one case's `bundles`, which are keyed by the run that stored each."""
    suite = explainer.suite
    checks = worker.call(
        job_names.stages.replay_bundles, suite, case, bundles, step_seconds=suite.timeout
    )
    for run, bundle in bundles.items():
        own = [check for check in checks if check.replayed_run == run]
        found = {c.id: c for c in explainer.with_explanations(worker, bundle, own, {})}
        checks = [found.get(check.id, check) for check in checks]
    return checks
