"""`LossyComparison`: compares a file with a form of it that loses precision on purpose."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnx_parity.core.comparator.agreement import Tally
from onnx_parity.core.comparator.diff import Diff, compare
from onnx_parity.core.comparator.leaves import Leaves
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.loss import kept_in_words
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import NativeFaultError, guarded
from onnx_parity.engines.session import Feeds
from onnx_parity.inputs.readers.onnx_files import OnnxFile
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.conclusion import conclude
from onnx_parity.verify.lossy.budget import held_to_budget, loss_of, score_outputs
from onnx_parity.verify.lossy.by_layer import with_layers
from onnx_parity.verify.lossy.faults import Doubt, Fault, Faults, new_non_finite
from onnx_parity.verify.lossy.float_graph import NotSimulatedError
from onnx_parity.verify.lossy.kinds import loses_more
from onnx_parity.verify.lossy.ranking import Ranking
from onnx_parity.verify.lossy.same_rounding import SameRounding
from onnx_parity.verify.lossy.simulation import LARGEST

# Work is bytes of weights times steps of input. These bound one run, and the runs of a ranking.
_WORK_OF_A_RUN, _WORK_OF_RANKING = 2e10, 2e10
_MOST_ROWS, _FEWEST_RUNS, _MOST_RUNS = 1024, 32, 512
_ROUNDING = "The difference is B's rounding: without it, B computes what A does."


def comparison_for(
    a: OnnxRunner,
    b: OnnxRunner,
    files: Sequence[OnnxFile],
    kinds: Sequence[Counter[str]],
    is_generated: bool,
) -> Callable[..., Comparison]:
    """Return what makes the comparison of A with a B that loses precision."""
    given: dict[str, Any] = {"files": files, "kinds": list(kinds[1]), "is_generated": is_generated}
    if loses_more(*kinds):
        return functools.partial(LossyComparison, **given)
    return functools.partial(MeasuredComparison, excuse_rounding=SameRounding(a, b).excuse, **given)


@dataclass(eq=False)
class MeasuredComparison(Comparison):
    """It gives the agreement on the real rows. On its own, it is for two sides that round alike."""

    files: Sequence[OnnxFile] = ()
    kinds: Sequence[str] = ()  # of loss, in B
    is_generated: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._tally = Tally(score_outputs(self.files[0].proto))

    def judge(self, batch: Batch) -> Check:
        check = super().judge(batch)
        if batch.name == "data" and check.has_compared:
            expected, actual = self.outputs(batch)
            assert isinstance(expected, dict)
            assert isinstance(actual, dict)
            self._tally.add(expected, actual, batch.rows)
        return check

    def check_all(self, batches: Iterable[Batch]) -> Check:
        check = super().check_all(batches)
        if check.inputs != "data" or not check.has_compared or self.tolerance.bitwise:
            return check
        loss = loss_of(self.kinds, self._tally.figures(), self.suite.min_agreement)
        return self._concluded(replace(check, loss=loss))

    def _concluded(self, check: Check) -> Check:
        if self.suite.min_agreement is None or check.cause not in (None, "precision"):
            return check
        return held_to_budget(check, self.is_generated)


@dataclass(eq=False)
class LossyComparison(MeasuredComparison):
    """B rounds where A does not."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._faults: Faults | None = None
        self._doubt: Doubt | None = None  # why there is no simulation
        self._worst: tuple[float, Batch] | None = None

    def _compared(self, batch: Batch, expected: Leaves, actual: Leaves) -> Check:
        if self.tolerance.bitwise:
            return super()._compared(batch, expected, actual)
        diff = compare(expected, actual, self.tolerance)
        sides = (self.reference.label, self.candidate.label)
        check = conclude(self.link, batch, diff, sides)
        if not check.has_compared:
            return check
        error = check.max_scaled_error or 0
        if batch.name == "data" and (self._worst is None or error > self._worst[0]):
            self._worst = error, batch
        if fault := self._fault(batch, expected, actual, diff):
            if (
                fault.is_overflow
                and batch.name == "far-values"
                and not _seen_in_outputs(expected, actual, diff)
            ):
                text = f"Only on values far from the real ones: {fault.text}"
                return replace(check, status="warn", cause="precision", finding=text)
            faulty = replace(check, status="fail", cause="wrong", finding=fault.text)
            blame = "runtime" if fault.in_engine else None
            return replace(
                faulty,
                node=fault.node,
                blame=blame,
                advice=(fault.advice,) if fault.advice else None,
            )
        if diff.agrees:
            return check
        if batch.name != "data" and self.suite.min_agreement is not None:
            return replace(check, status="pass", cause=None, finding=self._excuse, points=None)
        return replace(check, status="warn", cause="precision", finding=self._excuse)

    @property
    def _excuse(self) -> str:
        return "B has no new NaN, and the shapes of A." if self.doubt else _ROUNDING

    def _fault(self, batch: Batch, expected: Leaves, actual: Leaves, diff: Diff) -> Fault | None:
        seen = _seen_in_outputs(expected, actual, diff, is_real=batch.name == "data")
        needs_proof = not diff.agrees or self.suite.min_agreement is not None
        if self._doubt or not (needs_proof or any("float16" in kind for kind in self.kinds)):
            return seen
        try:
            with guarded(f"{self.link.name(batch.name)} {batch.part} simulation"):
                faults = self._simulated()
                fault = faults.in_graph(batch, self._few(batch, 2)) if needs_proof else None
                fault = fault or faults.in_half_types(batch, expected, self.tolerance) or seen
                if not (fault or diff.agrees):
                    fault = faults.in_engine(batch, expected, _where_finite(diff))
                return fault
        except (NotSimulatedError, NativeFaultError) as error:
            self._doubt = _doubt_after(error)
            return seen

    def _simulated(self) -> Faults:
        if self._faults is None:
            assert self.real is not None
            assert isinstance(self.reference, OnnxRunner)
            if max(file.size for file in self.files) > LARGEST:
                raise NotSimulatedError(f"a file is over the limit of {LARGEST >> 30} GB")
            models = [file.proto for file in self.files]
            self._faults = Faults(self, self.reference, models, self._few(self.real, 2))
        return self._faults

    def _few(self, batch: Batch, rows: int) -> Feeds:
        """Return some rows, evenly spaced, if both files take fewer."""
        counts = [
            np.shape(v)[:1] if isinstance(v, np.ndarray) else () for v in batch.feeds.values()
        ]
        if batch.rows <= rows or set(counts) != {(batch.rows,)}:
            return batch.feeds
        chosen = np.linspace(0, batch.rows - 1, rows).astype(int)
        few = replace(batch, rows=rows, feeds={n: v[chosen] for n, v in batch.feeds.items()})
        is_taken = self.reference.accepts(few) and self.candidate.accepts(few)
        return few.feeds if is_taken else batch.feeds

    @property
    def doubt(self) -> Doubt | None:
        return self._doubt or (self._faults.doubt if self._faults else None)

    def _concluded(self, check: Check) -> Check:
        assert check.loss is not None
        if check.cause == "wrong":
            finding = re.sub(
                r"^\d+ of \d+ rows differ\. In the batch from row \d+: ", "", check.finding
            )
            check = replace(check, finding=f"{finding} {kept_in_words(check.loss)}")
        else:
            check = held_to_budget(check, self.is_generated)
        if check.differing_rows and not check.node and not check.blame:
            check = self._ranked(check)
        return check

    def _ranked(self, check: Check) -> Check:
        if self._doubt or self._faults is None or self._worst is None:
            return check
        batch, size = self._worst[1], self.files[0].size
        rows = int(np.clip(_WORK_OF_A_RUN / size / _steps_in_a_row(batch.feeds), 2, _MOST_ROWS))
        runs = int(np.clip(_WORK_OF_RANKING / size, _FEWEST_RUNS, _MOST_RUNS))
        try:
            with guarded(self.link.name("layers")):
                faults, variances = self._faults, self._tally.variances()
                ranking = Ranking(faults.b, faults.layers, self._few(batch, rows), variances, runs)
                return with_layers(check, ranking, faults.layers, is_generated=self.is_generated)
        except (NotSimulatedError, NativeFaultError) as error:
            self._doubt = _doubt_after(error)
            return check

    def needs_diagnosis(self, check: Check) -> bool:
        return self.tolerance.bitwise or not check.has_compared

    def completed(self, checks: list[Check]) -> list[Check]:
        data, *others = checks = [*checks, *self._unproven()]
        obstacles = [
            check
            for check in checks
            if check.cause == "wrong" or check.status in ("error", "missing")
        ]
        if not obstacles or data.loss is None:
            return checks
        data = replace(data, loss=data.loss | {"passing_min_agreement": None})
        if data.cause == "precision" and data.fails:
            first = obstacles[0]
            where = f", because of the probe {first.inputs}" if first.inputs else ""
            why = f"No `--min-agreement` would pass{where}. {first.message}"
            data = replace(data, advice=(why,))
        return [data, *others]

    def _unproven(self) -> list[Check]:
        if self.doubt is None:
            return []
        text = f"A fault could hide behind the rounding of B, since {self.doubt.reason}."
        is_needed = self.suite.min_agreement is not None or "data" in self.first_differing
        check = self.link.whole("missing" if is_needed else "warn", text, "coverage")
        return [check.advised(self.doubt.advice)]


def _doubt_after(error: Exception) -> Doubt:
    return Doubt(str(error) if isinstance(error, NotSimulatedError) else f"its simulation {error}")


def _seen_in_outputs(
    expected: Leaves, actual: Leaves, diff: Diff, *, is_real: bool = False
) -> Fault | None:
    if diff.mismatches:
        name, mismatch = next(iter(diff.mismatches.items()))
        advice = "Where a size is computed from values, keep the layers before it unrounded."
        is_shape = mismatch.kind == "shape"
        return Fault(f"The output {name} {mismatch.text}.", advice=advice if is_shape else None)
    if output := new_non_finite(expected, actual):
        return Fault(f"B gives NaN or infinity in {output}, where A gives a number.")
    for name, leaf in diff.differing.items() if is_real else ():
        if leaf.is_float and np.isinf(leaf.error).any():
            return Fault(f"A gives NaN or infinity in {name}, where B gives something else.")
    return None


def _where_finite(diff: Diff) -> Diff:
    """An integer type has no NaN, so on a probe B may give a number where A gives NaN."""
    leaves = {}
    for name, leaf in diff.leaves.items():
        is_open = np.isinf(leaf.error) & leaf.is_float
        leaves[name] = replace(
            leaf, bad=leaf.bad & ~is_open, error=np.where(is_open, 0, leaf.error)
        )
    return replace(diff, leaves=leaves)


def _steps_in_a_row(feeds: Feeds) -> float:
    """Guess how often each weight is used for one row: once for a table, and once for each id."""
    steps = [1.0]
    for value in (value for value in feeds.values() if isinstance(value, np.ndarray)):
        elements = float(np.prod(value.shape[1:]))
        steps.append(elements if value.dtype.kind in "iu" else elements / 16 * (value.ndim > 2))
    return max(steps)
