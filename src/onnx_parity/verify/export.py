"""The `export` stage: a fitted model against its ONNX file on the primary target.

It runs where the model is loaded, since the evidence for a cause needs more of its answers.
"""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from onnx_parity.core.comparator.leaves import Leaves, flatten, output_of
from onnx_parity.core.results.check import PRIMARY, Check, Link
from onnx_parity.core.results.relaxations import has_wider_tolerance
from onnx_parity.core.storage.bundle import Batch, Bundle
from onnx_parity.core.suites.names import PROBES
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import NativeFaultError, announce, guarded
from onnx_parity.frameworks.base import Binding, Framework
from onnx_parity.frameworks.runner import SourceRunner
from onnx_parity.frameworks.sklearn.parts import has_own_code
from onnx_parity.graph.metadata import is_exported
from onnx_parity.inputs.columns import Columns, blanks_in, take
from onnx_parity.inputs.graph_structure import structure_of
from onnx_parity.inputs.probes.context import ProbeContext, sampled
from onnx_parity.inputs.row_hashes import RowHashes
from onnx_parity.inputs.structure import ReadingView, Structure, View
from onnx_parity.inputs.table import Table, sliced
from onnx_parity.inputs.typical import with_typical_values
from onnx_parity.verify.causes.constants import beside_constants
from onnx_parity.verify.class_tables import wrong_labels
from onnx_parity.verify.comparison import Comparison, check_file, only_outputs_of
from onnx_parity.verify.own_code import CodeWitness
from onnx_parity.verify.probing import PROBE_SAMPLE, Probing
from onnx_parity.verify.single_rows import require_batches
from onnx_parity.verify.tolerances import Strictness
from onnx_parity.verify.variation import Variation

_MOST_KEPT_VALUES = 20_000_000


def on_primary(suite: Suite, model: onnx.ModelProto) -> OnnxRunner:
    runner = OnnxRunner.on_target(suite, PRIMARY, model.SerializeToString())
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
        self.file, self._variation = file, Variation()
        self.titles: Sequence[str] = ()  # the header of the file that the rows came from
        self.row_hashes: RowHashes | None = None  # if set, it is given all the real rows
        self._blanks: dict[int, set[str]] = defaultdict(set)  # missing text in the real rows
        self._later_answers: list[Leaves] = []  # past the limit they are empty
        self._kept_values = 0
        self.runner = SourceRunner.of(source, rows, file.model, binding.roles)
        self.comparison = Comparison(
            suite,
            self._link,
            self.runner,
            file,
            methods={n: binding.roles[n].method for n in self.runner.types if n in binding.roles},
            classes=source.classes,
            strictness=Strictness(variance_noise=source.variance_noise),
            sides=(source.library, "ONNX"),
            ignores_extra_outputs=True,
            variation=self._variation,
            must_be_exact=is_exported(file.model),
            ends_in_code=source.ends_in_code,
        )

    def checks(self, more_rows: Iterable[Any] = ()) -> list[Check]:
        """`more_rows` are further batches, which only the `data` check sees."""
        return [*self._check_outputs(), *map(self._advised, self._check_values(more_rows))]

    def _advised(self, check: Check) -> Check:
        differing = {output_of(entry.rpartition(":")[0]) for entry in check.differences}
        for name, advice in self._binding.advice.items():
            if check.fails and name in differing:
                check = check.advised(advice)
        return check

    def bundle(self) -> Bundle:
        """Collect what `checks` has run: of each probe, a batch that fails or else the first."""
        comparison, batches = self.comparison, []
        failing = {
            name: batch for name, batch in comparison.first_failing.items() if name != "data"
        }
        for batch in (comparison.first | failing).values():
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
            columns=self.runner.feeder.column_names(self.titles),
            from_source=True,
            later_answers=self._later_answers,
        )

    def real_rows(self) -> Batch:
        return self.comparison.real or self._real_batch(self.runner.feeder.table, 0)

    def _check_outputs(self) -> Iterator[Check]:
        if lacking := ", ".join(dict.fromkeys(self._binding.lacking)):
            yield self._link.whole(
                "fail", f"The model has no output for {lacking}.", "outputs", cause="wrong"
            )
        elif self._binding.warnings:
            yield self._link.whole("warn", " ".join(self._binding.warnings), "outputs")
        if surplus := ", ".join(self._binding.surplus):
            message = (
                f"The code returns nothing for the output {surplus}. If that is meant, pass "
                "`--output NAME=none`, or set `outputs` in Python or a suite."
            )
            yield self._link.whole("fail", message, "unmatched-outputs", cause="wrong")
        if codes := self.runner.feeder.codes:
            yield self._link.whole("warn", self._takes_codes(codes), "signature")
        if not surplus and (unmatched := ", ".join(self._binding.unmatched)):
            message = f"No method of the estimator stands for the output {unmatched}."
            yield self._link.whole("skipped", message, "unmatched-outputs")

    def _takes_codes(self, codes: Mapping[int, Mapping[Any, int]]) -> str:
        names = self.runner.feeder.table.names or range(max(codes) + 1)
        columns = ", ".join(str(names[index]) for index in codes)
        message = (
            f"The file takes {columns} as codes, and was fed those: each value's place among the "
            "categories of the training data, or NaN. Serving code must do the same."
        )
        for index, own in codes.items():
            if moved := [(v, c) for v, c in own.items() if not isinstance(v, str) and v != c]:
                message += (
                    f" In {names[index]} the value {moved[0][0]} has the code {moved[0][1]}, so "
                    "raw values give wrong answers without an error."
                )
        return f"{message} `onnx-parity export` writes a file that takes the values."

    def _check_values(self, more_rows: Iterable[Any]) -> Iterator[Check]:
        comparison, runner, table = self.comparison, self.runner, self.runner.feeder.table
        if invalid := check_file(self._link, self.file.source):
            yield invalid
            if invalid.kind == "model":
                return
        if not_loaded := comparison.load():
            yield not_loaded
            return
        tables, witness = itertools.chain([table], map(Table, more_rows)), self._witness()
        data = comparison.check_all(self._real_batches(tables, witness))
        if runner.result_for(self.real_rows()) is None:  # it refuses its own rows
            yield data
            return
        if witness and witness.depends_on_batch:  # probes would only show the same
            yield from (*witness.checks(), replace(data, basis=self._basis(False)))
            return
        others = []
        if "single-row" in self._suite.probes:
            row = runner.batch("single-row", take(table.columns, [0]), 0, sliced(table.rows, 0, 1))
            others.append(comparison.check(row))
        probing = Probing(comparison, lambda: self.context, self.probe_batch, witness)
        others += probing.checks(self._suite.probes)
        if not any(check.fails or check.status == "missing" for check in (data, *others)):
            others += [*self._check_variation(), *self._check_class_labels()]
        basis = self._basis(probing.coverage() is not None)
        coverage = (probing.coverage() or {}) | (witness.coverage() if witness else {})
        checks = [replace(data, coverage=coverage or None, basis=basis)]
        checks += [_beside(check, data) for check in others]
        checks += witness.checks() if witness else []
        # It explains any other difference, so it comes first.
        yield from sorted(checks, key=lambda check: not (check.kind == "batch" and check.fails))

    def _witness(self) -> CodeWitness | None:
        """Prepare what only a user's model with its own code needs.

        The catalogue's cases test converters, and a kernel's matrix is meant to span the batch.
        """
        runner, comparison = self.runner, self.comparison
        has_code = runner.is_users and has_own_code(runner.source.model)
        if not has_code or (code := self._structure.own_code) is None:
            return None
        if runner.source.ends_in_code:
            with contextlib.suppress(NativeFaultError), guarded(self._link.name("batches")):
                require_batches(runner)
        comparison.beside_constants = lambda batch: beside_constants(runner, self.context, batch)
        return CodeWitness(comparison, runner, code, self.probe_batch)

    def _real_batches(
        self, tables: Iterable[Table], witness: CodeWitness | None
    ) -> Iterator[Batch]:
        done = 0
        for part, table in enumerate(tables):
            announce(f"Checking your rows {done + 1:,} to {(done := done + len(table)):,}")
            yield (batch := self._real_batch(table, part))
            if witness:
                witness.compared(batch)
            if part and self._suite.against_installed and (result := self.runner.result_for(batch)):
                self._keep_answers(flatten(self.runner.outputs(result.raw)))

    def _keep_answers(self, leaves: Leaves) -> None:
        self._kept_values += sum(leaf.size for leaf in leaves.values())
        self._later_answers.append(leaves if self._kept_values <= _MOST_KEPT_VALUES else {})

    def _real_batch(self, table: Table, part: int) -> Batch:
        if self.row_hashes is not None:
            self.row_hashes.add(part, table.columns)
        for index, column in enumerate(table.columns):
            if column.dtype == object:
                self._blanks[index] |= blanks_in(column)
        return self.runner.batch("data", table.columns, part, table.rows)

    def _check_variation(self) -> Iterator[Check]:
        """If an output has not moved, try rows from the ranges that the graph shows."""
        if not self._variation.stuck(self.file.model):
            return
        feeder, rng = self.runner.feeder, self.context.rng("typical-values")
        like = take(self.context.columns, rng.integers(self.context.rows, size=PROBE_SAMPLE))
        if feeds := with_typical_values(self.file.model, feeder.feeds(like), rng):
            yield self.comparison.check(
                self.runner.batch("typical-values", feeder.columns(feeds, like))
            )
        if stuck := self._variation.stuck(self.file.model):
            yield self._variation.verdict(
                self._link, stuck, "Give --data with rows on which it varies."
            )

    def _check_class_labels(self) -> Iterator[Check]:
        source = self.runner.source
        classes = source.classes if source.is_classifier else None
        if wrong := list(wrong_labels(self.file.model, classes or ())):
            message = f"No row got that class, but the file's {wrong[0]}. Give rows of each class."
            yield self._link.whole("missing", message, "coverage")

    def _basis(self, can_probe: bool) -> dict[str, Any]:
        gaps: tuple[list[int], list[int]] = ([], [])
        if can_probe:
            with contextlib.suppress(NativeFaultError), guarded("basis"):
                gaps = self.context.open_to_nan, self.context.open_to_missing_text
        roles = self._binding.roles
        return {
            "methods": {name: roles[name].describe() for name in self.comparison.methods},
            "feeding": self.runner.feeder.describe(self.titles, *gaps),
            "operators": sorted({node.op_type for node in self.file.model.graph.node}),
            "probes_left_out": [name for name in PROBES if name not in self._suite.probes],
        }

    def probe_batch(self, name: str, columns: Columns, part: int) -> Batch:
        """Where the file takes the empty string for missing text, the model is asked about that."""
        columns = list(columns)
        for index in self.runner.feeder.columns_fed_as(""):
            blanks = self.context.blanks.get(index)
            if blanks and "" not in blanks:
                columns[index] = np.where(
                    columns[index] == "", np.array(blanks[0], object), columns[index]
                )
        return self.runner.batch(name, columns, part)

    @functools.cached_property
    def _structure(self) -> Structure:
        return self.runner.source.structure()

    @functools.cached_property
    def context(self) -> ProbeContext:
        feeder, seed = self.runner.feeder, self._suite.seed
        rows = sampled(np.random.default_rng(seed), len(feeder.table), PROBE_SAMPLE)
        sample = feeder.as_fed(take(feeder.table.columns, rows))

        last: list[Any] = [None, None]

        def feeds_of(rows: Any) -> Any:
            """A hundred encoders are asked about the same rows, one after the other."""
            if rows is not last[0]:
                last[:] = rows, feeder.feeds(Table(rows).columns)
            return last[1]

        def view_of(tensor: str) -> View:
            value = self.file.value_at(tensor, self._suite.primary)
            return ReadingView(lambda rows: value(feeds_of(rows)))

        of_file = structure_of(
            self.file.model, view_of, feeder.table.build(take(sample, [0])), with_edges=False
        )
        markers = set(feeder.missing_text.values())  # which are no categories to the source model
        of_file.categories = [
            replace(
                e,
                by_feature=[
                    [v for v in values or () if v not in markers] for values in e.by_feature
                ],
            )
            for e in of_file.categories
        ]
        structure = self._structure
        if structure.own_code:
            structure = structure.own_code.narrowed(feeder.table.rows)
        return ProbeContext(
            structure,
            feeder.table.build,
            sample,
            seed,
            of_file,
            fed_as_floats=feeder.columns_fed_as_floats(),
            given_blanks=self._blanks,
            more_rows=feeder.table.columns,
        )


def _beside(check: Check, data: Check) -> Check:
    """Say that the real rows agree, where only other inputs differ."""
    if check.status not in ("fail", "warn") or data.status != "pass" or not check.inputs:
        return check
    one, many = ("agrees", "agree")
    if has_wider_tolerance([data]):
        one, many = ("is within your tolerance", "are within your tolerance")
    note = (
        f"In a batch the same row {one}"
        if check.inputs == "single-row"
        else f"The {data.rows} real rows {many}"
    )
    return check.noted(f"{note}.")
