"""Explains failures of the `export` stage, where the source model is available to run."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from onnx_parity.core.comparator.leaves import flatten
from onnx_parity.core.errors import RowsRefusedError, asking_a_model
from onnx_parity.core.results.check import Check
from onnx_parity.core.storage.bundle import Bundle
from onnx_parity.core.suites.names import CODE_PROBES
from onnx_parity.engines.processes.child import NativeFaultError, guarded, steps_of
from onnx_parity.engines.session import Feeds
from onnx_parity.frameworks.base import Framework
from onnx_parity.verify.diagnosis import steps
from onnx_parity.verify.diagnosis.explaining import explain_all
from onnx_parity.verify.diagnosis.failed_check import FailedCheck
from onnx_parity.verify.diagnosis.tracing import trace
from onnx_parity.verify.export import Export


def explain_export(
    export: Export, bundle: Bundle, checks: Sequence[Check], seconds: float
) -> list[Check]:
    return explain_all(checks, lambda check: _failed_check(export, bundle, check), seconds)


def _failed_check(export: Export, bundle: Bundle, check: Check) -> FailedCheck | None:
    if check.kind not in ("inputs", "model", "file"):
        return None
    comparison, runner, real = export.comparison, export.runner, export.real_rows()
    batches = {batch.name: batch for batch in bundle.batches} | comparison.first_differing
    batch = batches.get(check.inputs or "data", real)
    runner.example = batch.columns
    failed = FailedCheck.of(check, comparison, real, batch)

    def same_cause(feeds: Feeds) -> bool:
        """Whether `feeds` fail with the same cause, so a tie cannot replace a wrong answer."""
        name = check.inputs if check.inputs in CODE_PROBES else None  # these get fewer excuses
        batch = runner.batch(name or "data", runner.columns_of(feeds), part=1)
        with steps_of(f"{check.id} again"):
            return comparison.judge(batch).cause == check.cause

    def find_step(feeds: Feeds) -> str:
        def gives_outputs(last: Framework, given: Any) -> bool:
            answers = {
                role.method: last.call(role.method, given.copy()) for role in runner.roles.values()
            }
            return failed.between(flatten(runner.outputs(answers)), export.file(feeds)).agrees

        rows = runner.feeder.table.build(runner.columns_of(feeds))
        if next(runner.source.steps(rows), None) is None:
            return steps.own_name(runner.source)
        traced = trace(export.file.with_settings(optimization="none"), feeds)
        return steps.StepSearch(traced, failed.tolerance).find(runner.source, rows, gives_outputs)

    failed = replace(failed, times=bundle.times)
    return replace(failed, columns=bundle.columns, same_cause=same_cause, find_step=find_step)


def explain_conversion(
    check: Check, source: Framework, rows: Any, convert: Callable[[Framework, Any], object]
) -> Check:
    """Find the first step that does not convert alone, with `convert(step, its_rows)`."""

    def fails(step: Framework, given: Any) -> bool:
        try:
            convert(step, given)
        except Exception:
            return True
        return False

    [check] = explain_all([check], lambda _: None, 1)
    with contextlib.suppress(RowsRefusedError, NativeFaultError), guarded("which step"):
        with asking_a_model():
            path = steps.first_failing(source, rows, fails)
        if check.explanation and (path or not source.is_chain):
            step = path or steps.own_name(source)
            text = [f'The step "{step}" does not convert.', *check.explanation["text"]]
            return replace(check, step=step, explanation={**check.explanation, "text": text})
    return check
