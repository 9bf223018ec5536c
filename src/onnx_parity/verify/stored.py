"""The comparisons that a bundle allows: all stages but the export of a fitted model."""

from dataclasses import replace

from onnx_parity.core.files import Source
from onnx_parity.core.results.check import PRIMARY, Link
from onnx_parity.core.storage.bundle import STORED, Bundle
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.runner import RecordedRunner
from onnx_parity.verify.comparison import Comparison, Excuse
from onnx_parity.verify.lossy.same_rounding import SameRounding
from onnx_parity.verify.tolerances import Strictness


class BundleComparisons:
    """Those of one bundle share the primary target, so that it runs each batch once."""

    def __init__(self, suite: Suite, bundle: Bundle) -> None:
        self._suite, self._bundle = suite, bundle
        self._oracle = RecordedRunner(bundle.oracle)
        original = f"the original on {PRIMARY}"
        self.primary = OnnxRunner.on_target(
            suite, PRIMARY, bundle.model, loading=f"load {original}", running=f"run {original}"
        )

    def _file_on(self, target: str) -> OnnxRunner:
        return OnnxRunner.on_target(self._suite, target, self._bundle.model, may_decline=True)

    def _against_primary(self, link: Link, candidate: OnnxRunner) -> Comparison:
        return Comparison(
            self._suite,
            link,
            self.primary,
            candidate,
            Strictness(pooled=self._bundle.stands_alone),
            oracle=self._oracle,
            methods=self._bundle.methods,
            classes=self._bundle.classes,
            excuse_rounding=self._excuse_rounding(self.primary, candidate),
        )

    def _excuse_rounding(self, a: OnnxRunner, b: OnnxRunner) -> Excuse | None:
        """Only a file without a source model may round on purpose."""
        return SameRounding(a, b).excuse if self._bundle.stands_alone else None

    def runtime(self, link: Link) -> Comparison:
        """Another target against the primary target, on the same file."""
        return self._against_primary(link, self._file_on(link.target))

    def reserialize(self, link: Link, source: Source) -> Comparison:
        """A rewritten file against the original, both on the primary target."""
        candidate = OnnxRunner.on_target(
            self._suite, PRIMARY, source, label="rewritten", loading="load the rewritten model"
        )
        comparison = replace(
            self._against_primary(link, candidate), sides=("original", "rewritten")
        )
        if self._suite.reserializer(link.subject).kind == "lossless":
            return replace(comparison, strictness=Strictness(bitwise=True), oracle=None)
        return comparison

    def operator(self, link: Link) -> Comparison:
        """A target against the oracle of an operator case.

        `ort-cpu` cannot stand in between: it lacks hundreds of operators, and is wrong on some.
        """
        bundle, own = self._bundle, self._bundle.own_tolerance or {}
        is_stored = bundle.oracle == STORED
        engine = None if is_stored or own else self._file_on(bundle.oracle)
        return Comparison(
            self._suite,
            link,
            RecordedRunner(bundle.oracle, stand_in=engine),
            self._file_on(link.target),
            Strictness(same_types=True, pooled=True, of_case=own),
            sides=("expected" if is_stored else bundle.oracle, link.target),
            is_specified=True,
        )

    def replay(self, link: Link, then: str) -> Comparison:
        """Today's `ort-cpu` against what it gave `then`. Today's has to show the rounding noise."""
        bundle = self._bundle
        today = OnnxRunner.on_target(self._suite, PRIMARY, bundle.model)
        return Comparison(
            self._suite,
            link,
            RecordedRunner("the runtime that stored it", of_primary=True, stand_in=today),
            today,
            Strictness(pooled=not bundle.from_source),
            self._oracle,
            bundle.methods,
            bundle.classes,
            sides=(then, "today"),
            ignores_extra_outputs=True,
            is_specified=not bundle.is_whole_model,
            excuse_rounding=self._excuse_rounding(today, today),
        )
