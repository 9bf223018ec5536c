"""Runs the probes of a suite through a comparison. `check` and `compare` share this.

A probe starts with a sample, which later stages get too. Then it goes on, in batches, until every
leaf, split, category, word or table entry that it is about has been verified, or a batch fails.
"""

import contextlib
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from onnx_parity.core.comparator.leaves import Array, Leaves
from onnx_parity.core.errors import UsageError, describe
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.coverage import Coverage
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.processes.child import NativeFaultError, announce, guarded
from onnx_parity.graph.stops import reason_for_stop
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.coverage.confirming import contradictions
from onnx_parity.inputs.coverage.fitted_tables import TableCoverage
from onnx_parity.inputs.coverage.tally import Rows, by_types
from onnx_parity.inputs.coverage.terms import TermCoverage
from onnx_parity.inputs.coverage.tree_rows import TreeCoverage
from onnx_parity.inputs.probes import all_probes
from onnx_parity.inputs.probes.context import NoRowsError, ProbeContext
from onnx_parity.trees.table import Tree
from onnx_parity.verify.accepted_rows import accepted_rows, by_halving
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.merging import merged

PROBE_SAMPLE = 256  # rows that probes start from
_AT_SPLITS = ("boundaries", "firm-boundaries", "leaves")  # their rows reach the splits already
ToBatch = Callable[[str, Columns, int], Batch]  # from the inputs' name, the rows and the part


class Witness(Protocol):
    """It is told what became of the rows, where the reference is users' code."""

    def compared(self, batch: Batch) -> None: ...

    def refused(self, batch: Batch, columns: Columns, rows: Array) -> None: ...


def _limit_of_the_file(result: object) -> str | None:
    """Return the reason of a stop at input that the file cannot answer exactly.

    A reason such as "ValueError at serve.py:12" says that the code raises. Where the code answers
    the row, such a stop is a fault.
    """
    reason = reason_for_stop(result.reason) if isinstance(result, Failure) else None
    return None if reason is None or re.match(r"\w+ at ", reason) else reason


class Probing:
    def __init__(
        self,
        comparison: Comparison,
        context: Callable[[], ProbeContext],
        to_batch: ToBatch,
        witness: Witness | None = None,
    ) -> None:
        self._witness = witness
        self._comparison, self._link, self._to_batch = comparison, comparison.link, to_batch
        self._context = functools.cache(context)
        self._trees = functools.cache(lambda: TreeCoverage(self._context()))
        self._terms = functools.cache(
            lambda: TermCoverage(self._context(), comparison.candidate.model, self._expected)
        )
        self._tables = functools.cache(lambda: TableCoverage(self._context()))
        self._completions: dict[str, Callable[[], Iterator[Rows]]] = {
            "missing-values": lambda: self._trees().missing(),
            "boundaries": lambda: self._trees().splits(),
            "leaves": lambda: self._trees().leaves(),
            "fitted-tables": lambda: self._tables().rows(
                comparison.candidate.model, with_gaps="missing-values" in comparison.suite.probes
            ),
            "known-categories": lambda: self._terms().categories(),
            "text-vocabulary": lambda: self._terms().words(str.isascii),
            "text-non-ascii": lambda: self._terms().words(lambda term: not term.isascii()),
        }
        self._gaps: list[str] = []  # why agreement on the rows that ran is no pass
        self._bugs: dict[str, list[str]] = {}  # for each error of ours, what it left unchecked
        self._confirmed: set[Tree] = set()
        self._coverage: Coverage | None = None

    def checks(self, names: Collection[str], *, with_samples: bool = True) -> list[Check]:
        """Return a check for each probe that applies, and one for what could not be checked."""
        found: list[Check] = []
        for number, name in enumerate(names, 1):
            announce(f"Running probe {number} of {len(names)}: {name}")
            found += filter(None, [self._check(name, with_samples)])
        announce("Counting what the probes have reached")
        found += self._confirm_trees()
        if not any(check.fails for check in found):
            with self._noting_bugs("the differences between the trees"):
                self._gaps += self._unshown(names)
        with (
            contextlib.suppress(NativeFaultError),
            self._noting_bugs("the coverage"),
            guarded(self._link.name("coverage")),
        ):
            asked = self._context().structure.library_trees
            unconfirmed = {table for own in asked for table in own.tables} - self._confirmed
            tallies = self._trees().tallies(unconfirmed) | self._terms().tallies()
            tallies |= self._tables().tallies()
            self._coverage = {kind: own.to_dict() for kind, own in tallies.items() if own.total}
        gaps = self._gaps + [
            f"A bug of onnx-parity ({error}) left this unchecked: {', '.join(unchecked)}. "
            "That says nothing about the file. Please report it."
            for error, unchecked in self._bugs.items()
        ]
        return [*found, self._link.whole("missing", " ".join(gaps), "coverage")] if gaps else found

    def coverage(self) -> Coverage | None:
        """Return what `checks` verified, or None if it could not count that."""
        return self._coverage

    def _confirm_trees(self) -> list[Check]:
        """Ask the library about our tables of its trees. Return a check only if that crashes."""
        reasons = []
        try:
            with self._noting_bugs("our tables of the trees"), guarded(self._link.name("trees")):
                for trees in self._context().structure.library_trees:
                    found = list(contradictions(trees))
                    self._confirmed |= set(trees.tables).difference(*(c.tables for c in found))
                    reasons += [contradiction.reason for contradiction in found]
        except NativeFaultError as fault:
            what = "Could not get the expected outputs"
            failed = self._link.failed("run", Failure.of(fault), f"{what} of the model's trees")
            return [replace(failed, id=self._link.name("trees"), kind="coverage")]
        if reasons:
            more = f", and {len(reasons) - 1:,} more trees differ" if reasons[1:] else ""
            self._gaps.append(
                f"onnx-parity has misread the model's trees: {reasons[0]}{more}. So they prove "
                "nothing about the file. This is a bug of onnx-parity. Please report it."
            )
        return []

    @contextlib.contextmanager
    def _noting_bugs(self, what: str) -> Iterator[None]:
        """End the block on an unexpected exception, and record that `what` was not checked."""
        try:
            yield
        except (UsageError, NativeFaultError):
            raise
        except Exception as error:
            self._note_bug(error, what)

    def _note_bug(self, error: Exception, what: str) -> None:
        self._bugs.setdefault(describe(error, 200), []).append(what)

    def _rows(self, name: str, with_sample: bool) -> Iterator[Rows]:
        sample, rest, no_rows = all_probes().get(name), self._completions.get(name), None
        try:
            if with_sample and sample and (columns := sample(self._context())):
                yield Rows(columns)
        except NoRowsError as reason:
            no_rows = reason
        yield from rest() if rest else ()
        if no_rows:
            raise no_rows

    def _check(self, name: str, with_sample: bool) -> Check | None:
        parts: list[Check] = []
        pending, skipped = self._apart(self._rows(name, with_sample)), None
        follow_ups: Iterator[Rows] = iter(())
        stops = Counter[str]()
        for part in itertools.count(0 if with_sample else 1):
            try:
                with guarded(f"{self._link.name(name)} {part} rows"):
                    follow_up = next(follow_ups, None)
                    if (rows := follow_up or next(pending, None)) is None:
                        break
                    batch, accepted = self._accepted(
                        self._to_batch(name, rows.columns, part), rows.columns
                    )
                    if stop := self._stop_in(batch):
                        count = len(accepted)
                        batch, accepted = self._answered(batch, rows.columns, accepted)
                        stops[stop] += count - len(accepted)
                        if not len(accepted):
                            continue
            except NoRowsError as reason:
                skipped = self._link.check(name, "skipped", f"It has no rows: {reason}.")
                break
            except UsageError:
                raise
            except NativeFaultError as fault:
                what = "Could not get the expected outputs"
                parts.append(self._link.failed("run", Failure.of(fault), what, name))
                break
            except Exception as error:
                self._note_bug(error, f"the rest of {name}" if parts else name)
                break
            parts.append(self._comparison.check(batch))
            if self._witness and parts[-1].has_compared:
                with self._noting_bugs(f"single rows of {name}"):
                    self._witness.compared(batch)
            if parts[-1].fails:
                break
            if parts[-1].has_compared:
                with self._noting_bugs(f"the coverage of {name}"):
                    rows.mark(accepted)
                if follow_up is None and name not in _AT_SPLITS:
                    follow_ups = self._apart(self._follow_ups(take(rows.columns, accepted)))
        if not stops:
            return merged(parts) if parts else skipped
        said = " ".join(
            f"The file stops with a message on {count:,} rows, since {reason}."
            for reason, count in stops.items()
        )
        check = merged(parts) if parts else self._link.check(name, "warn", "")
        status = check.status if check.fails else "warn"
        return replace(check, status=status).noted(said)

    def _expected(self, columns: Columns) -> Leaves | None:
        result = self._comparison.run_reference(self._to_batch("saturation", columns, 1))
        reference = self._comparison.reference
        return None if isinstance(result, Failure) else reference.laid_out_like(result, {})

    def _apart(self, every: Iterator[Rows]) -> Iterator[Rows]:
        for rows in every:
            yield from by_types(rows, self._context().columns) if self._witness else [rows]

    def _stop_in(self, batch: Batch) -> str | None:
        """Return why a file of `export` stops on purpose on some of the rows, if it does."""
        if not self._comparison.must_be_exact:
            return None
        _, actual = self._comparison.outputs(batch)
        return _limit_of_the_file(actual)

    def _answered(self, batch: Batch, columns: Columns, rows: Array) -> tuple[Batch, Array]:
        """Keep those of `rows` on which the file does not stop. Any other error is kept too."""

        def part_of(some: Array) -> Batch:
            return self._to_batch(batch.name, take(columns, some), batch.part)

        def answers(some: Array) -> bool:
            result = self._comparison.candidate.run(part_of(some), self._link.name("stops"))
            return _limit_of_the_file(result) is None

        kept = np.array(list(by_halving(rows, answers)), int)
        return part_of(kept) if len(kept) else batch, kept

    def _follow_ups(self, columns: Columns) -> Iterator[Rows]:
        yield from self._trees().behind(columns)

    def _accepted(self, batch: Batch, columns: Columns) -> tuple[Batch, Array]:
        """Keep the rows that the reference accepts."""
        result = self._comparison.run_reference(batch)
        if not isinstance(result, Failure) or result.type != "rejected":
            return batch, np.arange(batch.rows)

        def part_of(rows: Array) -> Batch:
            return self._to_batch(batch.name, take(columns, rows), batch.part)

        accepts = self._comparison.reference.accepts
        rows = accepted_rows(self._context(), columns, lambda some: accepts(part_of(some)))
        if self._witness:
            self._witness.refused(batch, columns, np.setdiff1d(np.arange(batch.rows), rows))
        return part_of(rows) if len(rows) else batch, rows

    def _unshown(self, names: Collection[str]) -> Iterator[str]:
        """The tables show a difference, so agreement on other rows is no pass."""
        if not {"leaves", "boundaries"} & set(names):
            return
        found = self._trees().unshown(leaves="leaves" in names, splits="boundaries" in names)
        if found.unverified:
            yield (
                f"The two models' trees differ, and no row could be made that reaches "
                f"{found.unverified:,} of those places, such as {'; '.join(found.names[:3])}. "
                "Check the trees without the steps in front of them."
            )
