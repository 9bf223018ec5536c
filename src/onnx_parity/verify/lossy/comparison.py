"""`LossyComparison`: compares a file with a form of it that loses precision on purpose."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
from onnx_parity.verify.lossy.budget import held_to_budget, with_hidden_loss, without_vain_budget
from onnx_parity.verify.lossy.by_layer import with_layers
from onnx_parity.verify.lossy.faults import Doubt, EngineLoss, Fault, fault_in_outputs
from onnx_parity.verify.lossy.float_graph import NotSimulatedError
from onnx_parity.verify.lossy.kinds import fixed_scales, loses_more
from onnx_parity.verify.lossy.measured import MeasuredComparison
from onnx_parity.verify.lossy.overflow import Overflows
from onnx_parity.verify.lossy.ranking import Ranking
from onnx_parity.verify.lossy.same_rounding import SameRounding
from onnx_parity.verify.lossy.simulation import LARGEST
from onnx_parity.verify.lossy.unrounded import Unrounded
from onnx_parity.verify.trials import batch_of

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
    if loses_more(*kinds) or fixed_scales(files[0].proto) != fixed_scales(files[1].proto):
        return functools.partial(LossyComparison, **given)
    return functools.partial(MeasuredComparison, excuse_rounding=SameRounding(a, b).excuse, **given)


@dataclass(eq=False)
class LossyComparison(MeasuredComparison):
    """B rounds where A does not, or with other scales."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._failure: Doubt | None = None  # of the simulation
        self._worst: tuple[float, Batch] | None = None  # of the real rows, with its error
        self._simulated, self._simulation_differs = Tally(), False  # in the half types throughout
        self._may_rank = True  # after a fault, the ranking would be of a file that is not B

    def _compared(self, batch: Batch, expected: Leaves, actual: Leaves) -> Check:
        if self.tolerance.bitwise:
            return super()._compared(batch, expected, actual)
        diff = compare(expected, actual, self.tolerance)
        sides = (self.reference.label, self.candidate.label)
        check = conclude(self.link, batch, diff, sides)
        if not check.has_compared:
            return check
        error = np.inf if diff.mismatches else check.max_scaled_error or 0
        if batch.name == "data" and (self._worst is None or error > self._worst[0]):
            self._worst = error, batch
        seen = fault_in_outputs(batch, expected, actual, diff)
        if fault := self._fault(batch, expected, diff, seen):
            if fault.is_overflow and batch.name == "far-values" and not seen:
                text = f"Only on values far from the real ones: {fault.text}"
                return replace(check, status="warn", cause="precision", finding=text)
            self._may_rank &= fault.is_of_a_layer or batch.name != "data"
            faulty = replace(check, status="fail", cause="wrong", finding=fault.text)
            return replace(faulty, node=fault.node).advised(fault.advice)
        if diff.agrees:
            return check
        finding = "B has no new NaN, and the shapes of A." if self._doubt else _ROUNDING
        if batch.name != "data" and self.suite.min_agreement is not None:
            return replace(check, status="pass", cause=None, finding=finding, points=None)
        return replace(check, status="warn", cause="precision", finding=finding)

    def _fault(
        self, batch: Batch, expected: Leaves, diff: Diff, seen: Fault | None
    ) -> Fault | None:
        """Return the fault that says most. `seen` is the one that the outputs show."""
        is_doubtful = not diff.agrees or self.suite.min_agreement is not None
        if self._failure or not (is_doubtful or any("float16" in kind for kind in self.kinds)):
            return seen
        with self._simulating(f"{self.link.name(batch.name)} {batch.part} simulation"):
            sample = functools.partial(self._few, batch, 2)
            fault = self._unrounded.fault(batch, sample) if is_doubtful else None
            fault = fault or self._overflows.fault(batch.feeds, expected) or seen
            if batch.name == "data" and not fault and self._unrounded.b.float_sites:
                self._add_simulated(batch, expected)
            return fault if fault or diff.agrees else self._engine.fault(batch, expected, diff)
        return seen

    def _add_simulated(self, batch: Batch, expected: Leaves) -> None:
        simulated = self._overflows.last_outputs
        self._simulated.add(expected, simulated, batch.rows)
        self._simulation_differs |= not compare(expected, simulated, self.tolerance).agrees

    def _figures(self) -> dict[str, dict[str, Any]]:
        return with_hidden_loss(super()._figures(), self._simulated.figures())

    @contextlib.contextmanager
    def _simulating(self, step: str) -> Iterator[None]:
        try:
            with guarded(step):
                yield
        except NotSimulatedError as error:
            self._failure = Doubt(str(error))
        except NativeFaultError as error:
            self._failure = Doubt(f"its simulation {error}")

    @functools.cached_property
    def _unrounded(self) -> Unrounded:
        assert self.real is not None
        assert isinstance(self.reference, OnnxRunner)
        if max(file.size for file in self.files) > LARGEST:
            raise NotSimulatedError(f"a file is over the limit of {LARGEST >> 30} GB")
        models = [file.proto for file in self.files]
        return Unrounded(self, self.reference, models, self._few(self.real, 2))

    @functools.cached_property
    def _overflows(self) -> Overflows:
        return Overflows(self._unrounded, self.tolerance)

    @functools.cached_property
    def _engine(self) -> EngineLoss:
        return EngineLoss(self._unrounded.b)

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
    def _doubt(self) -> Doubt | None:
        return self._failure or (self._unrounded.doubt if "_unrounded" in vars(self) else None)

    def _concluded(self, check: Check) -> Check:
        loss = check.loss
        assert loss is not None
        is_hidden = any(own["in_half_types"] is not None for own in loss["outputs"].values())
        differs = bool(check.differing_rows) or (is_hidden and self._simulation_differs)
        if check.cause == "wrong":
            check = check.noted(kept_in_words(loss))
        elif differs or self.suite.min_agreement:
            check = held_to_budget(check, self.is_generated)
        is_asked = differs or (self.suite.min_agreement and check.max_abs_error)
        if not (is_asked and self._may_rank and self._worst) or self._failure:
            return check
        batch, size = self._worst[1], self.files[0].size
        rows = int(np.clip(_WORK_OF_A_RUN / size / _steps_in_a_row(batch.feeds), 2, _MOST_ROWS))
        runs = int(np.clip(_WORK_OF_RANKING / size, _FEWEST_RUNS, _MOST_RUNS))
        with self._simulating(self.link.name("layers")):
            b, layers, feeds = self._unrounded.b, self._unrounded.layers, self._few(batch, rows)
            ranking = Ranking(b, layers, feeds, self._tally.variances())
            if check.cause == "wrong" and ranking.is_slow:  # the verdict does not depend on it
                return check
            ranking.measure(runs)
            check = replace(check, loss=loss | {"ranked_rows": batch_of("data", feeds).rows})
            return with_layers(check, ranking, layers, is_generated=self.is_generated)
        return check

    def needs_diagnosis(self, check: Check) -> bool:
        return self.tolerance.bitwise or not check.has_compared

    def completed(self, checks: list[Check]) -> list[Check]:
        if doubt := self._doubt:
            text = f"A fault could hide behind the rounding of B, since {doubt.reason}."
            is_needed = self.suite.min_agreement is not None or self.first_differing
            unproven = self.link.whole("missing" if is_needed else "warn", text, "coverage")
            checks = [*checks, unproven.advised(doubt.advice)]
        return without_vain_budget(checks)


def _steps_in_a_row(feeds: Feeds) -> float:
    """Guess how often each weight is used for one row: once for a table, and once for each id."""
    steps = [1.0]
    for value in (value for value in feeds.values() if isinstance(value, np.ndarray)):
        elements = float(np.prod(value.shape[1:]))
        steps.append(elements if value.dtype.kind in "iu" else elements / 16 * (value.ndim > 2))
    return max(steps)
