"""A bundle's model on the baseline target: what the later stages are compared with."""

import functools
from collections.abc import Callable, Collection, Iterator

import onnx

from onnx_parity.comparison.leaves import Leaves
from onnx_parity.errors import describe
from onnx_parity.explanation.rounding import Rounding
from onnx_parity.isolation.child import guarded
from onnx_parity.results.check import BASELINE, Check, Link
from onnx_parity.storage.bundle import Batch, Bundle
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import Session, open_session


class Baseline:
    def __init__(self, suite: Suite, bundle: Bundle, already_failed: Collection[str]) -> None:
        """`already_failed` names the inputs for which `export` reported an error."""
        self.suite = suite
        self.bundle = bundle
        self.model = onnx.load_from_string(bundle.model)
        self.answers: dict[str, Leaves] = {}
        self._errors: dict[str, str] = {}
        with guarded("baseline"):
            self.session = open_session(suite.baseline, bundle.model, suite.folder)
        for batch in (batch for batch in bundle.batches if batch.name not in already_failed):
            try:
                with guarded(f"baseline {batch.name}"):
                    self.answers[batch.name] = self.session(batch.feeds)
            except Exception as error:
                self._errors[batch.name] = describe(error)

    @functools.cached_property
    def rounding(self) -> Rounding:
        return Rounding(self.model, self.suite.baseline, self.session)

    def against(
        self, link: Link, session: Session, judge: Callable[[Batch, Leaves, Leaves], Check]
    ) -> Iterator[Check]:
        """Run every batch on `session`, and let `judge` compare the baseline's outputs with its."""
        for batch in self.bundle.batches:
            if error := self._errors.get(batch.name):
                # It ran at `export`, so no other check would show this.
                yield link.check(
                    batch.name, "error", f"Could not run the original on {BASELINE}: {error}"
                )
            elif batch.name not in self.answers:
                yield link.check(
                    batch.name,
                    "skipped",
                    f"{BASELINE} gave no answer to compare with; see the export stage.",
                )
            else:
                try:
                    with guarded(link.name(batch.name)):
                        actual = session(batch.feeds)
                except Exception as failure:
                    yield link.check(
                        batch.name, "error", f"Could not run the model: {describe(failure)}"
                    )
                else:
                    yield judge(batch, self.answers[batch.name], actual)
