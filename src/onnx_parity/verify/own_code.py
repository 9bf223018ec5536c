"""What the judge asks of users' code, beside comparing its answers with the file's.

It finds code whose answer depends on the batch, a `raise` that the file lacks, and the lines that
no row has run.
"""

import contextlib
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from onnx_parity.core.comparator.leaves import Array
from onnx_parity.core.errors import RowsRefusedError, asking_a_model, describe
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.coverage import MOST_LINES, Coverage
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.core.suites.names import CODE_PROBES
from onnx_parity.engines.processes.child import NativeFaultError, guarded
from onnx_parity.frameworks.code.lines import Line, Lines, can_raise, line_name, raising_line
from onnx_parity.frameworks.runner import SourceRunner
from onnx_parity.inputs.columns import Columns, take
from onnx_parity.inputs.structure import OwnCode
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.probing import ToBatch
from onnx_parity.verify.single_rows import SingleRows

_ALONE = {"data": 16, "missing-values": 6} | dict.fromkeys(CODE_PROBES, 6)  # rows of a batch
_ALONE_OTHERWISE = 2
_MOST_BATCHES = 2  # of one probe, or of the real rows, from which rows are asked alone
_MOST_REFUSED, _MOST_ANSWERED, _MOST_STOPPED = 1000, 150, 8  # rows of one batch


class CodeWitness:
    """It is told of each batch that was compared, and of the rows that the code refused."""

    def __init__(
        self, comparison: Comparison, runner: SourceRunner, code: OwnCode, to_batch: ToBatch
    ) -> None:
        self._comparison, self._runner, self._to_batch = comparison, runner, to_batch
        self._lines, self._can_raise = Lines(code.functions), can_raise(code.functions)
        self._single_rows = SingleRows(comparison, runner)
        self._batches: dict[str, int] = {}
        self._unheeded: dict[Line, str] = {}  # each `raise` that the file lacks, and an example
        self._cut_short = ""

    @property
    def depends_on_batch(self) -> bool:
        return self._single_rows.failure is not None

    def compared(self, batch: Batch) -> None:
        self._batches[batch.name] = number = self._batches.get(batch.name, 0) + 1
        is_examined = number <= _MOST_BATCHES and not self.depends_on_batch
        if self._runner.result_for(batch) is None or not (is_examined or self._lines.not_run()):
            return

        def ask_again() -> None:
            try:
                with asking_a_model(), self._lines.recording():
                    answers = self._runner.ask(batch.given)
            except RowsRefusedError:
                answers = None
            if is_examined:
                again = {} if answers is None else self._single_rows.leaves(answers)
                count = _ALONE.get(batch.name, _ALONE_OTHERWISE)
                self._single_rows.examine(batch, again, count, self._rng(batch))

        self._guarded(batch, "again", ask_again)

    def refused(self, batch: Batch, columns: Columns, rows: Array) -> None:
        """Look among `rows` for one that the file answers, though the user's code raises."""
        if not self._can_raise or not len(rows):
            return

        def ask_alone() -> None:
            answered, stopped = 0, 0
            for row in self._rng(batch).permutation(rows)[:_MOST_REFUSED]:
                alone = self._to_batch(batch.name, take(columns, [row]), batch.part)
                result = self._comparison.candidate.run(alone, self._comparison.link.name("raises"))
                if isinstance(result, Failure):
                    if (stopped := stopped + 1) <= _MOST_STOPPED and self._lines.not_run():
                        self._raised(alone.given)
                    continue
                if (found := self._raised(alone.given)) is not None:
                    self._unheeded.setdefault(found[0], f"the probe {batch.name} ({found[1]})")
                if (answered := answered + 1) >= _MOST_ANSWERED:
                    break

        self._guarded(batch, "raises", ask_alone)

    def _raised(self, row: Any) -> tuple[Line, str] | None:
        """Return the user's own `raise` or `assert` that fires for a row, and what it says."""
        try:
            with asking_a_model():
                self._runner.ask(row)
        except RowsRefusedError as refusal:
            if line := raising_line(error := refusal.__cause__ or refusal):
                with (
                    contextlib.suppress(RowsRefusedError),
                    asking_a_model(),
                    self._lines.recording(),
                ):
                    self._runner.ask(row)
                return line, describe(error, 120)
        return None

    def _rng(self, batch: Batch) -> np.random.Generator:
        seed = self._comparison.suite.seed
        return np.random.default_rng([seed, zlib.crc32(batch.name.encode()), batch.part])

    def _guarded(self, batch: Batch, what: str, ask: Callable[[], None]) -> None:
        try:
            with guarded(f"{self._comparison.link.name(batch.name)} {batch.part} {what}"):
                ask()
        except NativeFaultError as fault:
            self._cut_short = f"Asking the model about single rows of {batch.name} {fault}."

    def checks(self) -> list[Check]:
        found = [self._single_rows.check()]
        if self._cut_short and not self.depends_on_batch:
            found = [self._comparison.link.whole("missing", self._cut_short, "batch")]
        if self._unheeded:
            line, example = min(self._unheeded.items())
            lines = ", ".join(map(line_name, sorted(self._unheeded)))
            finding = f"The file answers rows on which the code raises, at {lines}."
            check = self._comparison.link.whole(
                "fail" if self._comparison.must_be_exact else "warn",
                f"{finding} {line_name(line)} refuses a row of {example}.",
                "raises",
                shareable=finding,
            )
            found.append(check.advised("Check the input in front of the file, as the code does."))
        return found

    def coverage(self) -> Coverage:
        total, left = len(self._lines.every()), self._lines.not_run()
        names = [line_name(line) for line in left[:MOST_LINES]]
        tally = {"verified": total - len(left), "total": total, "unverified": names}
        return {"lines": tally} if total else {}
