"""A bundle's model on the baseline target: what the later stages are compared with."""

import functools
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import onnx

from onnx_parity.comparison.diff import compare, with_second_opinion
from onnx_parity.comparison.leaves import Leaves, flatten
from onnx_parity.errors import describe
from onnx_parity.explanation.causes import Witnesses
from onnx_parity.explanation.rounding import Rounding
from onnx_parity.isolation.child import guarded
from onnx_parity.results.check import BASELINE, Check, Link
from onnx_parity.stages.attempts import on_device, run_on, with_timings
from onnx_parity.stages.conclusion import conclude, yardstick_for
from onnx_parity.storage.bundle import Batch, Bundle
from onnx_parity.suites.schema import Suite
from onnx_parity.targets.session import Session, open_session

Judge = Callable[[Batch, Leaves, Leaves], Check]


class Baseline:
    def __init__(self, suite: Suite, bundle: Bundle, already_failed: Collection[str]) -> None:
        """`already_failed` names the inputs to which it gave no answer at `export`."""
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

    def within_tolerance(self, link: Link, session: Session, sides: tuple[str, str]) -> Judge:
        """Return a judge that does not blame `session` where it agrees with the oracle."""
        bundle, data = self.bundle, self.bundle.batches[0]
        answers = self.answers.get(data.name, {})
        yardstick = yardstick_for(self.suite, link, data, answers, bundle.methods)

        def judge(batch: Batch, expected: Leaves, actual: Leaves) -> Check:
            def witnesses() -> Witnesses:
                sources = (self.session, session, self.rounding, data.feeds)
                return Witnesses(
                    *sources, bundle.methods, bundle.classes, tied_rows=batch.tied_rows
                )

            first = diff = compare(expected, actual, yardstick)
            if not first.agrees:
                second = compare(flatten(batch.expected), actual, yardstick)
                diff = with_second_opinion(first, second)
            check = conclude(link, batch, diff, sides, witnesses)
            if diff.agrees and not first.agrees:
                message = f"Where it differs from {sides[0]}, it agrees with the oracle."
                return replace(check, message=message)
            return check

        return judge

    def against(self, link: Link, session: Session, judge: Judge) -> Iterator[Check]:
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
                actual = run_on(link, session, batch, self.answers[batch.name])
                placed = session.placed  # now, since the search for a cause runs it again
                if not isinstance(actual, Check):
                    actual = judge(batch, self.answers[batch.name], actual)
                yield with_timings(on_device(actual, session.device, placed), session)
