"""The `export` stage: the estimator against its ONNX model on the baseline target.

It runs where the estimator lives, since the evidence for a cause needs more of its answers.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from onnx_parity.comparison.diff import compare
from onnx_parity.comparison.leaves import Leaves, flatten, output_of
from onnx_parity.comparison.tolerance import Yardstick
from onnx_parity.errors import UsageError, describe
from onnx_parity.explanation.causes import Witnesses
from onnx_parity.explanation.rounding import Rounding
from onnx_parity.isolation.child import NativeFaultError, guarded
from onnx_parity.oracles.binding import Binding
from onnx_parity.oracles.feeding import Feeder
from onnx_parity.oracles.oracle import Answers, Oracle
from onnx_parity.oracles.table import Columns, Table, take
from onnx_parity.oracles.tie_breaks import TieBreaks, tied_rows
from onnx_parity.probes.material import Material, sampled
from onnx_parity.probes.registry import PROBES
from onnx_parity.results.check import REAL_INPUTS, Check, Link
from onnx_parity.stages.attempts import open_timed, run_timed, with_timings
from onnx_parity.stages.conclusion import conclude, yardstick_for
from onnx_parity.stages.merging import merged
from onnx_parity.stages.timing import timed
from onnx_parity.stages.validity import objection_to
from onnx_parity.storage.bundle import Batch, Bundle
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import Feeds, Session

_PROBE_SAMPLE = 256  # rows that probes start from


@dataclass(frozen=True)
class Export:
    """A fitted estimator, its rows, and the model that claims to compute the same."""

    case: str
    estimator: Any
    rows: Any
    model: onnx.ModelProto
    binding: Binding
    more_rows: Iterable[Any] = ()  # further batches, which only the `data` check sees
    is_users: bool = False  # then rows that the estimator refuses are bad input, and no result
    titles: Sequence[str] = ()  # the header of the file that the rows came from
    differing: dict[str, Batch] = field(default_factory=dict)  # filled in: the first such batch
    loaded: list[tuple[Session, Rounding]] = field(default_factory=list)  # filled in, once


def check_export(export: Export, suite: Suite) -> tuple[Bundle, list[Check]]:
    stage = ExportStage(export, suite)
    checks = list(stage.checks())
    parts = (stage.file, stage.methods, stage.oracle.classes, stage.batches)
    return Bundle(export.case, *parts, columns=stage.feeder.column_names(export.titles)), checks


class ExportStage:
    def __init__(self, export: Export, suite: Suite, earlier: Sequence[Batch] = ()) -> None:
        """`earlier` holds the real rows, if the stage is only to be asked about others."""
        self._suite = suite
        self._model = export.model
        self._link = Link(export.case, "export")
        self.feeder = Feeder(export.model, Table(export.rows))
        self._export = export
        self._binding = export.binding
        self._tie_breaks = TieBreaks(export.estimator)
        self._yardstick: Yardstick | None = None
        self._oracle_seconds: float | None = None
        types = {output.name: output.type for output in export.model.graph.output}
        self.oracle = Oracle(export.estimator, self.feeder.table, self._binding.roles, types)
        roles = self._binding.roles
        self.methods = {name: roles[name].method for name in types if name in roles}
        self.file: bytes = export.model.SerializeToString()
        self.batches = list(earlier)
        if earlier:
            expected = flatten(earlier[0].expected)
            self._yardstick = yardstick_for(suite, self._link, earlier[0], expected, self.methods)

    def check_rows(self, rows: Any) -> Check | None:
        return self._check_inputs("data", *self._load(), 1, Table(rows))

    def _load(self) -> tuple[Session, Rounding]:
        """An explanation asks again, and a large forest's variants take seconds to load."""
        if not self._export.loaded:
            session = open_timed(self._suite.baseline, self.file, self._suite.folder)
            rounding = Rounding(self._model, self._suite.baseline, session)
            self._export.loaded.append((session, rounding))
        return self._export.loaded[0]

    def checks(self) -> Iterator[Check]:
        link = self._link
        yield from self._check_outputs()
        try:
            if objection := objection_to(self.file, link.name("file")):
                yield link.whole("fail", f"The file is invalid: {objection}", "file", cause="wrong")
            with guarded(link.name("model")):
                session, rounding = self._load()
        except Exception as error:
            yield link.whole("error", f"Could not load the model: {describe(error)}")
            return
        tables = itertools.chain([self.feeder.table], map(Table, self._export.more_rows))
        parts = [self._check_inputs("data", session, rounding, *part) for part in enumerate(tables)]
        data = merged([part for part in parts if part is not None])
        yield replace(with_timings(data, session), oracle_seconds=self._oracle_seconds)
        if not self.batches:  # the estimator refuses its own rows, so there is nothing to go on
            return
        for name in self._suite.probes:
            if check := self._check_inputs(name, session, rounding, 0, self.feeder.table):
                yield _beside(check, data)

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

    @functools.cached_property
    def _material(self) -> Material:
        table, seed = self.feeder.table, self._suite.seed
        rows = sampled(np.random.default_rng(seed), len(table), _PROBE_SAMPLE)
        sample = self.feeder.as_fed(take(table.columns, rows))
        return Material(self.oracle.estimator, table, sample, seed)

    def _ask(self, name: str, table: Table) -> tuple[Columns, Answers] | None:
        """Return the rows of these inputs that the estimator accepts, with its answers."""
        if name in REAL_INPUTS:
            real = table.columns if name == "data" else take(table.columns, [0])
            return real, self.oracle.ask(real)
        columns = PROBES[name](self._material)
        if columns is None:
            return None
        try:
            return columns, self.oracle.ask(columns)
        except Exception:
            columns = take(columns, self.oracle.accepted_rows(columns))
            return (columns, self.oracle.ask(columns)) if len(columns[0]) else None

    def _check_inputs(
        self, name: str, session: Session, rounding: Rounding, part: int, table: Table
    ) -> Check | None:
        link = self._link
        try:
            with guarded(f"{link.name(name)} {part} oracle"):
                asked, seconds = timed(lambda: self._ask(name, table))
                if asked is None:
                    return None
                self._oracle_seconds = self._oracle_seconds or seconds
                columns, answers = asked
                feeds = self.feeder.feeds(columns)
                tied = tied_rows(self.oracle.estimator, self.feeder.table.build(columns))
        except UsageError:
            raise
        except Exception as error:
            if self._export.is_users and name == "data" and not isinstance(error, NativeFaultError):
                raise UsageError(
                    f"The estimator itself refuses the rows: {describe(error, 300)}"
                ) from error
            return link.check(
                name, "error", f"Could not get the expected outputs: {describe(error)}"
            )

        failure, actual = None, {}
        try:
            with guarded(f"{link.name(name)} {part}"):
                actual = self._bound(run_timed(session, name if part == 0 else "", feeds))
        except Exception as error:
            failure = link.check(name, "error", f"Could not run the model: {describe(error)}")
        outputs = self.oracle.laid_out(answers, actual)
        expected = flatten(outputs)
        batch = Batch(name, len(columns[0]), feeds, self.oracle.as_declared(outputs), tied, actual)
        self.batches += [batch] * (part == 0)
        if self._yardstick is None:
            self._yardstick = yardstick_for(self._suite, link, batch, expected, self.methods)

        def equally_right() -> Iterator[Leaves]:
            for estimator in self._tie_breaks:
                oracle = replace(self.oracle, estimator=estimator)
                yield flatten(oracle.laid_out(oracle.ask(columns), actual))

        def reference(moved: Feeds) -> Leaves:
            rows = self.feeder.columns(dict(moved), columns)
            return flatten(self.oracle.laid_out(self.oracle.ask(rows), actual))

        def witnesses() -> Witnesses:
            return Witnesses(
                reference,
                session,
                rounding,
                self.batches[0].feeds,
                self.methods,
                self.oracle.classes,
                reference_is_oracle=True,
                equally_right=equally_right(),
                margins=self.oracle.margins(columns),
            )

        diff = compare(expected, actual, self._yardstick)
        check = failure or conclude(link, batch, diff, ("scikit-learn", "ONNX"), witnesses, part)
        if check.fails or check.status == "warn":
            self._export.differing.setdefault(name, batch)
        return check

    def _bound(self, leaves: Leaves) -> Leaves:
        unmatched = self._binding.unmatched
        return {name: leaf for name, leaf in leaves.items() if output_of(name) not in unmatched}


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
