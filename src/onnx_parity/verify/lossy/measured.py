"""`MeasuredComparison`: a comparison that also gives the agreement on the real rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnx_parity.core.comparator.agreement import Tally
from onnx_parity.core.results.check import Check
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.inputs.readers.onnx_files import OnnxFile
from onnx_parity.verify.comparison import Comparison
from onnx_parity.verify.lossy.budget import held_to_budget, loss_of, score_outputs


@dataclass(eq=False)
class MeasuredComparison(Comparison):
    """On its own, it is for two sides that round alike."""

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
        loss = loss_of(self.kinds, self._figures(), self.suite.min_agreement)
        return self._concluded(replace(check, loss=loss))

    def _figures(self) -> dict[str, dict[str, Any]]:
        return {name: own | {"in_half_types": None} for name, own in self._tally.figures().items()}

    def _concluded(self, check: Check) -> Check:
        if self.suite.min_agreement is None or check.cause not in (None, "precision"):
            return check
        return held_to_budget(check, self.is_generated)
