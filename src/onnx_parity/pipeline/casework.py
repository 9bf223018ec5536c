"""Hands one case's links to supervised workers."""

import contextlib
import io
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx_parity.environments.workers import borrowed
from onnx_parity.isolation.child import NativeFaultError
from onnx_parity.isolation.worker import Worker
from onnx_parity.pipeline.explaining import Explainer, is_operator_case
from onnx_parity.reserializers.fixtures import lent
from onnx_parity.results.check import Check, Link, replayed_from
from onnx_parity.suites.names import EXTRAS
from onnx_parity.suites.schema import Suite

Forms = Mapping[str, Any]  # by reserializer


def build(worker: Worker, suite: Suite, case: str) -> tuple[bytes | None, list[Check]]:
    job = "onnx_parity.stages.build:build_case"
    if any(entry.case == case for entry in suite.models):
        job = "onnx_parity.own.jobs:build_model"
    elif is_operator_case(suite, case):
        job = "onnx_parity.operators.jobs:build_case"
    bundle, checks = worker.call(job, suite, case, step_seconds=suite.timeout)
    return bundle, checks


def model_of(bundle: bytes) -> bytes:
    """Take the model alone out of a bundle, without loading onnx into a supervisor."""
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        return archive.read("model.onnx")


def folder_forms(
    worker: Worker, suite: Suite, name: str, bundles: Iterable[tuple[str, bytes]]
) -> dict[str, dict[str, Any]]:
    """Call a reserializer once for all `bundles`. Return for each case its form, by that name."""
    models = {case: model_of(bundle) for case, bundle in bundles}
    job = "onnx_parity.stages.forms:folder_forms"
    with lent(suite.reserializer(name), models):
        forms = worker.call(job, suite, name, models, step_seconds=suite.timeout) if models else {}
    return {case: {name: form} for case, form in forms.items()}


def later_stages(
    worker: Worker,
    explainer: Explainer,
    exported: Sequence[Check],
    bundle: bytes | None,
    links: Sequence[Link],
    forms: Forms,
) -> list[Check]:
    """Other people's native engines get a process each: one that damages memory harms no other."""
    suite, checks = explainer.suite, []
    groups: dict[str, list[Link]] = {}
    for link in links:
        spec = suite.known_targets[link.target]
        groups.setdefault(spec.backend or spec.engine * (spec.engine in EXTRAS), []).append(link)
    for engine, group in groups.items():
        with (
            borrowed(suite.requirements, suite.prereleases, engine)
            if engine
            else contextlib.nullcontext(worker) as own
        ):
            found = _run(own, suite, exported, bundle, group, forms)
            checks += explainer.with_explanations(own, bundle, found, forms)
    return checks


def _run(
    worker: Worker,
    suite: Suite,
    exported: Sequence[Check],
    bundle: bytes | None,
    links: Sequence[Link],
    forms: Forms,
) -> list[Check]:
    job, arguments = "onnx_parity.stages.run:run_bundle", (suite, bundle, links, exported, forms)
    try:
        checks: list[Check] = worker.call(job, *arguments, step_seconds=suite.timeout)
    except NativeFaultError as fault:  # between two steps, as when damaged memory is freed
        if len(links) == 1:
            return [links[0].whole("error", f"Could not check the case: {fault}")]
        checks = [c for link in links for c in _run(worker, suite, exported, bundle, [link], forms)]
        if not any(check.status == "error" for check in checks):
            raise
    return checks


def replay(worker: Worker, explainer: Explainer, bundles: Mapping[str, bytes]) -> list[Check]:
    """`bundles` are one case's, by the run that stored each."""
    job, suite = "onnx_parity.stages.replay:replay_bundles", explainer.suite
    checks: list[Check] = worker.call(job, suite, bundles, step_seconds=suite.timeout)
    for run, bundle in bundles.items():
        own = [check for check in checks if check.message.startswith(replayed_from(run))]
        found = {c.id: c for c in explainer.with_explanations(worker, bundle, own, {})}
        checks = [found.get(check.id, check) for check in checks]
    return checks
