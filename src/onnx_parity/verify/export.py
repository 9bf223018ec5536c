"""The `export` stage: a fitted model against its ONNX file on the baseline target.

It runs where the model is loaded, since the evidence for a cause needs more of its answers.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import flatten
from onnx_parity.core.results.check import BASELINE, Check, Link
from onnx_parity.core.storage.bundle import Batch, Bundle
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.frameworks.base import Binding, Framework
from onnx_parity.frameworks.runner import SourceRunner
from onnx_parity.inputs.columns import take
from onnx_parity.inputs.probes.context import ProbeContext, sampled
from onnx_parity.inputs.table import Table
from onnx_parity.verify.comparison import Comparison, check_file, only_outputs_of
from onnx_parity.verify.probing import PROBE_SAMPLE, probe_checks


def on_baseline(suite: Suite, model: onnx.ModelProto) -> OnnxRunner:
    runner = OnnxRunner.on_target(suite, BASELINE, model.SerializeToString())
    runner.model = model  # a large forest takes seconds to parse again
    return runner


class Export:
    """A fitted model, its rows, and the file that claims to compute the same."""

    def __init__(
        self,
        suite: Suite,
        case: str,
        source: Framework,
        rows: Any,
        file: OnnxRunner,
        binding: Binding,
    ) -> None:
        self._suite, self._link, self._binding = suite, Link(case, "export"), binding
        self.file = file
        self.runner = SourceRunner.of(source, rows, file.model, binding.roles)
        self.comparison = Comparison(
            suite,
            self._link,
            self.runner,
            file,
            methods={n: binding.roles[n].method for n in self.runner.types if n in binding.roles},
            classes=source.classes,
            sides=(source.library, "ONNX"),
            ignores_extra_outputs=True,
        )

    def checks(self, more_rows: Iterable[Any] = ()) -> list[Check]:
        """`more_rows` are further batches, which only the `data` check sees."""
        return [*self._check_outputs(), *self._check_values(more_rows)]

    def bundle(self, titles: Sequence[str] = ()) -> Bundle:
        """Collect what `checks` has run. `titles` is the header of the rows' file."""
        comparison, batches = self.comparison, []
        for batch in comparison.first.values():
            if (expected := self.runner.result_for(batch)) is not None:
                actual = self.file.result_for(batch)
                recorded = self.runner.recorded(batch, expected)
                answers = only_outputs_of(
                    flatten(recorded.expected), actual.leaves if actual else {}
                )
                batches.append(replace(recorded, answers=answers))
        return Bundle(
            self._link.case,
            self.file.file,
            dict(comparison.methods),
            self.runner.source.classes,
            batches,
            oracle=self.runner.label,
            columns=self.runner.feeder.column_names(titles),
            from_source=True,
        )

    def real_rows(self) -> Batch:
        return self.comparison.real or self.runner.batch("data", self.runner.feeder.table.columns)

    def _check_outputs(self) -> Iterator[Check]:
        if lacking := ", ".join(dict.fromkeys(self._binding.lacking)):
            message = f"The model has no output for {lacking}."
            if self._binding.may_lack:
                yield self._link.whole("skipped", message, "outputs")
            else:
                yield self._link.whole("fail", message, "outputs", cause="wrong")
        if unmatched := ", ".join(self._binding.unmatched):
            message = f"No method of the estimator stands for the output {unmatched}."
            yield self._link.whole("skipped", message, "unmatched-outputs")

    def _check_values(self, more_rows: Iterable[Any]) -> Iterator[Check]:
        comparison, runner, table = self.comparison, self.runner, self.runner.feeder.table
        if invalid := check_file(self._link, self.file.source):
            yield invalid
            if invalid.kind == "model":
                return
        if not_loaded := comparison.load():
            yield not_loaded
            return
        tables = itertools.chain([table], map(Table, more_rows))
        data = comparison.check_all(
            runner.batch("data", t.columns, n) for n, t in enumerate(tables)
        )
        yield data
        if runner.result_for(self.real_rows()) is None:  # it refuses its own rows
            return
        if "single-row" in self._suite.probes:
            yield _beside(
                comparison.check(runner.batch("single-row", take(table.columns, [0]))), data
            )
        for check in probe_checks(
            comparison, self._suite.probes, lambda: self._context, runner.batch
        ):
            yield _beside(check, data)

    @functools.cached_property
    def _context(self) -> ProbeContext:
        feeder, seed = self.runner.feeder, self._suite.seed
        rows = sampled(np.random.default_rng(seed), len(feeder.table), PROBE_SAMPLE)
        sample = feeder.as_fed(take(feeder.table.columns, rows))
        return ProbeContext(self.runner.source.structure(), feeder.table.build, sample, seed)


def _beside(check: Check, data: Check) -> Check:
    """Say that the real rows agree, where only other inputs differ."""
    if check.status not in ("fail", "warn") or data.status != "pass":
        return check
    note = (
        "In a batch the same row agrees"
        if check.inputs == "single-row"
        else f"The {data.rows} real rows agree"
    )
    return replace(check, message=f"{check.message} {note}.")
