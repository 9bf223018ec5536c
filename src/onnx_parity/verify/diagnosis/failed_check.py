"""`FailedCheck`: a failed check and its comparison, the input to every diagnosis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from onnx_parity.core.comparator.diff import Diff, compare
from onnx_parity.core.comparator.leaves import Leaves
from onnx_parity.core.comparator.tolerance import ScaledTolerance
from onnx_parity.core.results.check import WITNESS, Check
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.engines.onnx_runner import REFERENCE_ENGINE, OnnxRunner
from onnx_parity.engines.runner import Function, RecordedRunner
from onnx_parity.engines.session import Feeds
from onnx_parity.verify.comparison import Comparison, only_outputs_of


def on_witness(runner: OnnxRunner) -> OnnxRunner:
    """Return the same file on an engine that shares no code with onnxruntime."""
    return runner.on(WITNESS, REFERENCE_ENGINE)


@dataclass(frozen=True)
class FailedCheck:
    check: Check
    comparison: Comparison
    feeds: Feeds
    expected: Leaves
    expect: Function | None = None  # computes the expected outputs for other inputs, if possible
    columns: Mapping[str, list[str]] = field(default_factory=dict)  # the user's names, by input
    times: Mapping[str, str] = field(default_factory=dict)  # the type of each input of dates
    oracle: Leaves | None = None  # its outputs for `feeds`, where the reference is not the oracle
    same_cause: Callable[[Feeds], bool] = lambda feeds: True
    find_step: Callable[[Feeds], str | None] | None = None

    @classmethod
    def of(
        cls,
        check: Check,
        comparison: Comparison,
        real: Batch,
        batch: Batch,
        *,
        can_shrink: bool = True,
    ) -> "FailedCheck":
        if comparison.real is None:
            comparison.outputs(real)  # which sets the tolerance
        reference = comparison.reference
        if isinstance(reference, RecordedRunner):
            return cls(check, comparison, batch.feeds, reference.outputs(batch))
        expect = reference.near(replace(batch, columns=None))
        assert expect is not None
        return cls(
            check, comparison, batch.feeds, expect(batch.feeds), expect if can_shrink else None
        )

    @property
    def candidate(self) -> OnnxRunner:
        return self.comparison.candidate

    @property
    def reference_file(self) -> OnnxRunner | None:
        """The reference, if it is a file on a target and so has nodes to compare with."""
        reference = self.comparison.reference
        return reference if isinstance(reference, OnnxRunner) else None

    @property
    def reference_name(self) -> str:
        return "the original file" if self.check.reserializer else self.comparison.reference.label

    @property
    def against_source(self) -> bool:
        return self.comparison.reference.is_source

    @property
    def tolerance(self) -> ScaledTolerance:
        return self.comparison.tolerance

    @property
    def real(self) -> Feeds:
        return self.comparison.real.feeds if self.comparison.real else self.feeds

    def diff(self, runner: OnnxRunner | None = None) -> Diff:
        return self.between(self.expected, (runner or self.candidate)(self.feeds, self.expected))

    def between(self, expected: Leaves, actual: Leaves) -> Diff:
        """Compare the expected outputs only. Any other was reported by a check of its own."""
        return compare(expected, only_outputs_of(expected, actual), self.tolerance)

    def with_feeds(self, feeds: Feeds) -> "FailedCheck":
        assert self.expect is not None
        return replace(self, feeds=feeds, expected=self.expect(feeds), oracle=None)
