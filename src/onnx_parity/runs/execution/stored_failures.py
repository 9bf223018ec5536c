"""Explains the failures of a stored run, on demand."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnx_parity.core.results.check import Check
from onnx_parity.core.suites.loading import release_targets
from onnx_parity.runs.execution import case_stages
from onnx_parity.runs.execution.explainer import Explainer
from onnx_parity.runs.planning.plan import load_plan
from onnx_parity.runs.store.objects import Store
from onnx_parity.runs.workers import started


def explain_stored(
    run_id: str, checks: Sequence[Check], witnesses: Sequence[str]
) -> Iterator[Check]:
    """Yield `checks`, explained afresh. `witnesses` are more targets, to show side by side."""
    store, suite = Store(), load_plan(run_id).suite
    known = release_targets(witnesses) | suite.known_targets
    suite = suite.model_copy(update={"known_targets": known, "expectations": []})
    suite.with_targets(witnesses)  # only to raise on an unknown name
    suite = suite.model_copy(update={"witnesses": list(witnesses), "explain_seconds": math.inf})
    cases = {case.id: case for case in store.get_summary(run_id).cases}
    explainer = Explainer(suite, [], math.inf)
    with started(suite.requirements, suite.prereleases) as worker:
        for (name, stage), group in itertools.groupby(checks, lambda c: (c.case, c.stage)):
            case, stored = cases[name], list(group)
            if stage == "replay":
                bundles = {run: store.get_bundle(bundle) for bundle, run in case.replays.items()}
                found = case_stages.replay(worker, explainer, case.id, bundles)
            elif stage == "export" and any(entry.case == name for entry in suite.models):
                found = case_stages.build(worker, suite, name)[1]  # it needs the estimator itself
            else:
                bundle = store.get_bundle(case.bundle) if case.bundle else None
                rewritten: dict[str, object] = {}
                per_folder = set(suite.reserializers_per("folder"))
                for tool in {c.reserializer for c in stored} & per_folder:
                    models = [(name, bundle or b"")]
                    rewritten |= case_stages.rewrite_folder(worker, suite, str(tool), models)[name]
                found = explainer.explain(worker, bundle, stored, rewritten)
            fresh = {check.id: check for check in found}
            for check in stored:
                new = fresh.get(check.id, check)
                yield replace(
                    check,
                    step=new.step,
                    node=new.node,
                    blame=new.blame,
                    explanation=new.explanation,
                )
