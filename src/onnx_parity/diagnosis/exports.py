"""The disputes of the `export` stage, in which the estimator itself can be asked."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from onnx_parity.comparison.leaves import Leaves, flatten
from onnx_parity.diagnosis import steps
from onnx_parity.diagnosis.dispute import Dispute, Side
from onnx_parity.diagnosis.explaining import explain_all
from onnx_parity.diagnosis.tracing import trace
from onnx_parity.explanation.findings import consult
from onnx_parity.isolation.child import guarded, steps_of
from onnx_parity.oracles.feeding import Feeder
from onnx_parity.oracles.oracle import Oracle
from onnx_parity.oracles.table import Table
from onnx_parity.results.check import BASELINE, Check
from onnx_parity.stages.conclusion import yardstick_for
from onnx_parity.stages.export import Export, ExportStage
from onnx_parity.storage.bundle import ESTIMATOR, Batch, Bundle
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import Feeds


def explain_export(
    export: Export, suite: Suite, bundle: Bundle, checks: Sequence[Check], seconds: float
) -> list[Check]:
    return explain_all(checks, lambda check: _dispute(export, suite, bundle, check), seconds)


def _dispute(export: Export, suite: Suite, bundle: Bundle, check: Check) -> Dispute | None:
    if check.inputs is None and not check.id.endswith((":model", ":file")):
        return None
    feeder, side = (
        Feeder(export.model, Table(export.rows)),
        Side(BASELINE, bundle.model, suite.baseline, suite.folder),
    )
    types = {output.name: output.type for output in export.model.graph.output}
    oracle = Oracle(export.estimator, feeder.table, export.binding.roles, types)
    batches = {batch.name: batch for batch in bundle.batches} | export.differing
    real = bundle.batches[0].feeds if bundle.batches else feeder.feeds(feeder.table.columns)
    batch = batches.get(check.inputs or "data")
    feeds = batch.feeds if batch else real

    def answers(oracle: Oracle, columns: Any, feeds: Feeds) -> Leaves:
        actual = consult(side.run, feeds) if check.rows is not None else None
        return flatten(oracle.laid_out(oracle.ask(columns), actual or {}))

    def expect(feeds: Feeds) -> Leaves:
        return answers(oracle, feeder.columns_of(feeds), feeds)

    @functools.cache
    def stage() -> ExportStage:
        return ExportStage(replace(export, differing={}), suite, bundle.batches[:1])

    def same_cause(feeds: Feeds) -> bool:
        """Let the stage itself judge, so that a tie cannot stand in for a wrong answer."""
        with steps_of(f"{check.id} again"):
            found = stage().check_rows(feeder.table.build(feeder.columns_of(feeds)))
        return found is not None and found.cause == check.cause

    def find_step(feeds: Feeds) -> str:
        def explains_outputs(last: Any, given: Any) -> bool:
            table = Table(given)
            asked = answers(replace(oracle, estimator=last, table=table), table.columns, feeds)
            return dispute.between(asked, side.run(feeds)).agrees

        search = steps.StepSearch(trace(side.with_settings(optimization="none"), feeds), yardstick)
        return search.find(
            export.estimator, feeder.table.build(feeder.columns_of(feeds)), explains_outputs
        )

    data = bundle.batches[0] if bundle.batches else Batch("data", 1, real, {})
    yardstick = yardstick_for(suite, check.link, data, flatten(data.expected), bundle.methods)
    sides = (side, None, ESTIMATOR, feeds, expect(feeds), yardstick, expect, real, bundle.columns)
    dispute = Dispute(check, suite, *sides, same_cause=same_cause, find_step=find_step)
    return dispute


def explain_conversion(check: Check, estimator: Any, rows: Any, convert: Any) -> Check:
    """Find the first step that does not convert alone, with `convert(step, its_rows)`."""

    def fails(step: Any, given: Any) -> bool:
        try:
            convert(step, given)
        except Exception:
            return True
        return False

    [check] = explain_all([check], lambda _: None, 1)
    with contextlib.suppress(Exception), guarded("which step"):
        step = steps.first_failing(estimator, rows, fails)
        if check.explanation and (
            step != steps.own_name(estimator) or not hasattr(estimator, "steps")
        ):
            text = [f'The step "{step}" does not convert.', *check.explanation["text"]]
            return replace(check, step=step, explanation={**check.explanation, "text": text})
    return check
