"""`Runner`: takes a batch of inputs, and gives named outputs or a typed failure."""

import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from onnx_parity.core.comparator.leaves import Array, Leaves, flatten
from onnx_parity.core.errors import UsageError
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.processes.child import guarded
from onnx_parity.engines.session import Feeds

Returned = TypeVar("Returned")
Function = Callable[[Feeds], Leaves]  # may raise anything
FLOAT32_TIE = 8 * float(np.finfo(np.float32).eps)  # by which a float32 sum can move a distance
_BRIEF = 0.002  # seconds: a first call this short is mostly warming up


@dataclass(frozen=True)
class Result:
    leaves: Leaves
    raw: Any = None  # the unflattened outputs, for `Runner.laid_out_like`
    seconds: float | None = None
    device_nodes: int | None = None  # what a program's output shows to have run on its device


@dataclass(eq=False)
class Runner(ABC):
    label: str  # its name in messages
    # How a failure is worded. Users' expectations match on these texts, so they must not change.
    loading: str = field(default="load the model", kw_only=True)
    running: str = field(default="run the model", kw_only=True)

    may_decline: bool = field(default=False, kw_only=True)  # an unsupported model is a skip
    may_reject: bool = field(default=False, kw_only=True)  # may raise on a probe's inputs

    must_accept: ClassVar[tuple[str, ...]] = ("data",)
    is_source = False  # it is the model that was exported, and takes float64 for any number

    def __post_init__(self) -> None:
        self.device = "cpu"
        self.load_seconds: float | None = None
        self._results: weakref.WeakKeyDictionary[Batch, Result | Failure] = (
            weakref.WeakKeyDictionary()
        )

    def load(self, step: str) -> Failure | None:
        """Prepare to run, and return any failure. `step` names the call for the supervisor."""
        return None

    def run(
        self, batch: Batch, step: str, like: Leaves | None = None, *, best_of_two: bool = False
    ) -> Result | Failure:
        """Run a batch under supervision, once: later comparisons get the same result.

        `like` holds the expected outputs, for engines that cannot tell their own shapes.
        """
        if batch not in self._results:
            try:
                with guarded(step):
                    result, seconds = timed(lambda: self._compute(batch, like), best_of_two)
                self._results[batch] = replace(result, seconds=seconds)
            except UsageError:
                raise
            except Exception as error:
                failure = Failure.of(error)
                if (
                    failure.type == "error"
                    and self.may_reject
                    and batch.name not in self.must_accept
                ):
                    failure = replace(failure, type="rejected")
                    if self.is_source:  # after the first sentence comes advice on training
                        first, stop, _ = failure.reason.partition(". ")
                        failure = replace(failure, reason=first + stop.strip())
                self._results[batch] = failure
        return self._results[batch]

    def result_for(self, batch: Batch) -> Result | None:
        """Return the result of an earlier `run`, if it had one."""
        found = self._results.get(batch)
        return found if isinstance(found, Result) else None

    def accepts(self, batch: Batch) -> bool:
        try:
            self._compute(batch, None)
        except Exception:
            return False
        return True

    @abstractmethod
    def _compute(self, batch: Batch, like: Leaves | None) -> Result: ...

    @abstractmethod
    def near(self, batch: Batch) -> Function | None:
        """Return a function that computes outputs for inputs near `batch`, or None."""

    def laid_out_like(self, result: Result, actual: Leaves) -> Leaves:
        """Return a result's leaves, in the other side's layout where several are valid."""
        return result.leaves

    def tie_breaks(self, batch: Batch, within: float = 0) -> Iterable[Leaves]:
        """Return the outputs that other, equally right choices among tied neighbours give.

        Distances that differ by the share `within` count as tied too.
        """
        return ()

    def margins(self, batch: Batch) -> Array | None:
        """Return the scores that decide the labels, if those are not the probabilities."""
        return None


@dataclass(eq=False)
class RecordedRunner(Runner):
    """Returns a bundle's recorded outputs: the oracle's, or the primary target's at that time."""

    of_primary: bool = False
    stand_in: Function | None = None  # computes outputs for inputs that were not recorded

    def outputs(self, batch: Batch) -> Leaves:
        return batch.answers if self.of_primary else flatten(batch.expected)

    def _compute(self, batch: Batch, like: Leaves | None) -> Result:
        return Result(self.outputs(batch))

    def near(self, batch: Batch) -> Function | None:
        return self.stand_in

    def tie_breaks(self, batch: Batch, within: float = 0) -> Iterator[Leaves]:
        for number in range(min(map(len, batch.tie_breaks.values()), default=0)):
            leaves = flatten(batch.expected)
            for name, stacked in batch.tie_breaks.items():
                leaves[name] = leaves[name].copy()
                by_row = np.moveaxis(leaves[name], leaves[name].shape.index(batch.rows), 0)
                by_row[batch.tied_rows] = stacked[number]
            yield leaves


def timed(call: Callable[[], Returned], best_of_two: bool = False) -> tuple[Returned, float]:
    """Return the result and the seconds. With `best_of_two`, a brief call is timed twice."""
    started = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - started
    if best_of_two and seconds < _BRIEF:
        seconds = min(seconds, timed(call)[1])
    return result, float(f"{seconds:.3g}")
