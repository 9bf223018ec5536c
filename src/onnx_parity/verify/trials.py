"""`Trials`: one probe of `compare`, as a series of inputs of which A may refuse some."""

import itertools
from dataclasses import replace

import numpy as np

from onnx_parity.core.results.check import Check
from onnx_parity.core.results.failure import Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.session import Feeds
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.merging import merged


def batch_of(name: str, feeds: Feeds, part: int = 0) -> Batch:
    rows = next((len(value) for value in feeds.values() if np.ndim(value)), 1)
    return Batch(name, rows, dict(feeds), part=part)


class Trials:
    def __init__(self, comparison: Comparison, name: str) -> None:
        self._comparison, self._name = comparison, name
        self._numbers = itertools.count()
        self._parts: list[Check] = []
        self._end: Check | None = None  # what stopped the probe
        self._refusal: Failure | None = None

    @property
    def is_over(self) -> bool:
        return self._end is not None

    def taken(self, feeds: Feeds) -> Batch | None:
        """Run A, and return the batch if it gave an answer."""
        if self.is_over:
            return None
        batch, link = batch_of(self._name, feeds, next(self._numbers)), self._comparison.link
        result = self._comparison.run_reference(batch)
        if not isinstance(result, Failure):
            return batch if any(leaf.size for leaf in result.leaves.values()) else None
        if result.type in ("error", "rejected", "unsupported"):
            self._refusal = self._refusal or result
        else:
            self._end = link.failed("run", result, "Could not run A", self._name, "missing")
            self._end = self._end.advised(f"To leave it out, pass `--skip-probe {self._name}`.")
        return None

    def compare(self, batch: Batch, what: str) -> None:
        """Compare B on a batch that A has taken. `what` describes it, after "With"."""
        check = self._comparison.check(batch)
        if check.finding:
            check = replace(check, finding=f"With {what}: {check.finding}")
        self._parts.append(check)
        self._end = check if check.fails else None

    def skip(self, message: str) -> None:
        self._parts.append(self._comparison.link.check(self._name, "skipped", message))

    def checks(self) -> list[Check]:
        """Return the probe's one check, or none if it did not apply."""
        if self._end:
            return [self._end]
        if self._parts:
            whole = merged(self._parts)
            worst = next(part for part in self._parts if part.status == whole.status)
            return [replace(whole, finding=worst.finding)]
        if self._refusal:
            refusal, link = replace(self._refusal, type="rejected"), self._comparison.link
            return [link.failed("run", refusal, "A refuses this probe", self._name, "skipped")]
        return []
