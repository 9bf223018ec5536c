"""`Comparison`: runs a reference and a candidate on the same inputs, and judges the difference.

Every stage and command builds one. A failed run, the second opinion, the proof that a device did
the work, and timing are all handled here.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from onnx_parity.core.comparator.diff import Diff, compare, diff_if_identical, with_second_opinion
from onnx_parity.core.comparator.leaves import Leaves, output_of
from onnx_parity.core.comparator.tolerance import ScaledTolerance
from onnx_parity.core.files import Source
from onnx_parity.core.results.check import REAL_INPUTS, Check, Link
from onnx_parity.core.results.failure import Action, Failure
from onnx_parity.core.storage.bundle import Batch
from onnx_parity.core.suites.schema import Suite
from onnx_parity.engines.onnx_runner import OnnxRunner
from onnx_parity.engines.processes.child import guarded
from onnx_parity.engines.runner import FLOAT32_TIE, Result, Runner
from onnx_parity.graph.stops import reason_for_stop
from onnx_parity.inputs.graph_structure import compares_its_inputs
from onnx_parity.verify.causes.evidence import Evidence
from onnx_parity.verify.causes.rounding import Rounding
from onnx_parity.verify.conclusion import conclude, with_flip_limit
from onnx_parity.verify.device_work import DeviceWork, device_work
from onnx_parity.verify.merging import merged
from onnx_parity.verify.tolerances import Strictness, measure_tolerance, wider_tolerances
from onnx_parity.verify.variation import Variation

# Given a step's name, it says why a lossy file's own rounding explains a diff, if it does.
Excuse = Callable[[str, Batch, Diff, ScaledTolerance], str | None]
_FLOAT64_TIE = 2e-9  # by which an expanded square in float64 can move a distance
_ROUNDING = "That is beyond the case's own tolerance, and within rounding at the output's scale."


@dataclass(eq=False)
class Comparison:
    suite: Suite
    link: Link
    reference: Runner
    candidate: OnnxRunner
    strictness: Strictness = field(default_factory=Strictness)
    oracle: Runner | None = None  # the candidate is not blamed where it agrees with this
    methods: Mapping[str, str] = field(default_factory=dict)  # what each output stands for
    classes: Sequence[Any] | None = None
    sides: tuple[str, str] | None = None  # their names in messages, if not their labels
    ignores_extra_outputs: bool = False  # a check of their own reports them
    is_specified: bool = False  # an empty or all-NaN output is the very answer that is asked for
    seeks_causes: bool = True
    is_large: bool = False  # then probes and the search for a cause make do with few runs
    excuse_rounding: Excuse | None = None
    must_be_exact: bool = False  # the candidate is a file of `export`, which gets no excuse
    ends_in_code: bool = False  # users' code gives the reference's outputs
    variation: Variation | None = None  # told of every output that was compared

    def __post_init__(self) -> None:
        self.real: Batch | None = None  # the first batch, which sets the tolerance
        self.tolerance = ScaledTolerance()
        # As in `Evidence`. It is set where the reference holds users' code.
        self.beside_constants: Callable[[Batch], Iterable[tuple[Leaves, Leaves]]] = lambda _: ()
        self.first: dict[str, Batch] = {}  # by the name of the inputs
        self.first_failing: dict[str, Batch] = {}
        self._first_warning: dict[str, Batch] = {}

    def load(self) -> Check | None:
        """Load both sides. Return the check that ends the comparison, if one cannot take part."""
        for number, side in enumerate((self.reference, self.candidate)):
            if failure := side.load(f"{self.link.name('model')} {number}"):
                return self._failed(side, "load", failure, None)
            if (work := self._device_work(side)) and work.is_none:
                return self.link.whole("skipped", str(work.objection), **work.figures)
        return None

    def _device_work(self, side: Runner) -> DeviceWork | None:
        return device_work(side, is_operator_case=self.is_specified)

    def check(self, batch: Batch) -> Check:
        return self.check_all([batch])

    def check_all(self, batches: Iterable[Batch]) -> Check:
        """Return one check for inputs that come in several batches."""
        parts = []
        for batch in batches:
            parts.append(check := self.judge(batch))
            self.first.setdefault(batch.name, batch)
            if check.fails:
                self.first_failing.setdefault(batch.name, batch)
            elif check.status == "warn":
                self._first_warning.setdefault(batch.name, batch)
            if self.variation and (actual := self.candidate.result_for(batch)):
                self.variation.observe(batch, actual.leaves)
        return with_flip_limit(merged(parts), self.suite.max_flips)

    def completed(self, checks: list[Check]) -> list[Check]:
        """Given all checks, add what only the whole shows."""
        return checks

    def needs_diagnosis(self, check: Check) -> bool:
        """Whether a search for the first node that differs would tell more about a failure."""
        return True

    @property
    def first_differing(self) -> dict[str, Batch]:
        return self._first_warning | self.first_failing

    def run_reference(self, batch: Batch) -> Result | Failure:
        return self.reference.run(batch, f"{self.link.name(batch.name)} {batch.part} reference")

    def outputs(self, batch: Batch) -> tuple[Leaves | Failure, Leaves | Failure]:
        """Return the expected and the actual outputs. A failure of the first stands for both."""
        theirs = ours = self.run_reference(batch)
        expected: Leaves = {}
        if isinstance(theirs, Result):
            step, is_timed = f"{self.link.name(batch.name)} {batch.part}", self._is_timed(batch)
            ours = self.candidate.run(batch, step, theirs.leaves or None, best_of_two=is_timed)
            expected = self.reference.laid_out_like(
                theirs, ours.leaves if isinstance(ours, Result) else {}
            )
            if self.ends_in_code and batch.rows == 1 and isinstance(ours, Result):
                expected = _unsqueezed(expected, ours.leaves)
        if self.real is None:
            self.real, self.tolerance = batch, self._measure(self.strictness, batch, expected)
        if isinstance(ours, Failure):
            return theirs if isinstance(theirs, Failure) else expected, ours
        return expected, only_outputs_of(
            expected, ours.leaves
        ) if self.ignores_extra_outputs else ours.leaves

    def _measure(self, strictness: Strictness, batch: Batch, expected: Leaves) -> ScaledTolerance:
        return measure_tolerance(self.suite, self.link, strictness, batch, expected, self.methods)

    def _is_timed(self, batch: Batch) -> bool:
        return (batch.name, batch.part) == ("data", 0) and self.link.stage in ("export", "runtime")

    def judge(self, batch: Batch) -> Check:
        """As `check`, without keeping the batch or limiting its flips."""
        expected, actual = self.outputs(batch)
        if isinstance(expected, Failure):
            return self._failed(self.reference, "run", expected, batch)
        if isinstance(actual, Failure):
            return self._failed(self.candidate, "run", actual, batch)
        check = self._compared(batch, expected, actual)
        theirs, ours = self.reference.result_for(batch), self.candidate.result_for(batch)
        assert theirs and ours
        figures: dict[str, Any] = {
            "device": self.candidate.device,
            "device_nodes": ours.device_nodes,
        }
        objection = None
        for work in filter(None, map(self._device_work, (self.reference, self.candidate))):
            if objection is None:
                figures, objection = figures | work.figures, work.objection
        if 0 in (theirs.device_nodes, ours.device_nodes):  # a program that shows no device work
            figures = {"device": "cpu", "device_nodes": 0}
            objection = f"The output of {self.link.target} shows no work on its device."
        if objection and check.status in ("pass", "warn"):
            return self.link.check(batch.name, "skipped", objection, **figures)
        if self._is_timed(batch) and check.has_compared:
            figures |= {"seconds": ours.seconds, "load_seconds": self.candidate.load_seconds}
            figures["oracle_seconds"] = theirs.seconds if self.reference.is_source else None
        changed = {name: value for name, value in figures.items() if getattr(check, name) != value}
        return replace(check, **changed) if changed else check

    def _compared(self, batch: Batch, expected: Leaves, actual: Leaves) -> Check:
        sides = self.sides or (self.reference.label, self.candidate.label)
        # The bounds of the real rows are read below, even where those agree.
        same = None if batch is self.real else diff_if_identical(expected, actual)
        first = diff = same or compare(expected, actual, self.tolerance)
        if not first.agrees and self.oracle is not None:
            third = self.oracle.run(batch, f"{self.link.name(batch.name)} oracle")
            if isinstance(third, Result):
                diff = with_second_opinion(first, compare(third.leaves, actual, self.tolerance))
        if excuse := self._excuse_for_rounding(batch, first if not diff.agrees else diff):
            check = conclude(self.link, batch, diff, sides).noted(excuse)
            return replace(check, status="warn", cause="precision")
        evidence = self._evidence(batch, diff)
        check = conclude(
            self.link,
            batch,
            diff,
            sides,
            evidence,
            is_specified=self.is_specified,
            allows_flips=self.suite.max_flips is not None,
        )
        if batch.name == "data" and batch is self.real:
            check = replace(check, relaxed=wider_tolerances(first, self.tolerance) or None)
        if diff.agrees and not first.agrees:
            return replace(
                check, finding=f"Where it differs from {sides[0]}, it agrees with the oracle."
            )
        if check.status == "fail" and self.strictness.of_case:
            usual = self._measure(replace(self.strictness, of_case={}), batch, expected)
            if compare(expected, actual, usual).agrees:
                message = f"{check.finding} {_ROUNDING}"
                return replace(check, status="warn", cause="precision", finding=message)
        return check

    def _excuse_for_rounding(self, batch: Batch, diff: Diff) -> str | None:
        """A tolerance that the user has set holds on the real rows all the same."""
        if diff.agrees or self.excuse_rounding is None or self.tolerance.bitwise:
            return None
        is_set = any(leaf.tolerance.is_explicit for leaf in diff.differing.values())
        if not self.seeks_causes or (is_set and batch.name in REAL_INPUTS):
            return None
        step = f"{self.link.name(batch.name)} {batch.part} simulation"
        return self.excuse_rounding(step, batch, diff, self.tolerance)

    def _evidence(self, batch: Batch, diff: Diff) -> Evidence | None:
        if diff.agrees or diff.mismatches or self.tolerance.bitwise or not self.seeks_causes:
            return None
        if (reference := self.reference.near(batch)) is None or self.real is None:
            return None
        graph = reference if isinstance(reference, OnnxRunner) else self.candidate
        # A tie is one by the model's own distances. Only on a probe may another's file round them.
        near = _FLOAT64_TIE if self.must_be_exact else FLOAT32_TIE
        tied = 0 if self.must_be_exact or batch.name in REAL_INPUTS else near
        has_near_ties = self.reference.is_source and not tied
        return Evidence(
            reference,
            self.candidate,
            Rounding(graph, self.suite.primary),
            self.real.feeds,
            self.methods,
            self.classes,
            reference_is_source=self.reference.is_source,
            tie_breaks=(self.oracle or self.reference).tie_breaks(batch, tied),
            near_ties=self.reference.tie_breaks(batch, near) if has_near_ties else (),
            must_be_exact=self.must_be_exact,
            beside_constants=self.beside_constants(batch),
            labels_by_code=self.must_be_exact and self.ends_in_code,
            compares_inputs=self.link.stage in ("export", "reserialize")
            and all(compares_its_inputs(side.model) for side in (graph, self.candidate)),
            margins=self.reference.margins(batch),
            is_large=self.is_large,
        )

    def _failed(self, side: Runner, action: Action, failure: Failure, batch: Batch | None) -> Check:
        """Only a missing operator or a rejected probe is a skip. A crash never is."""
        inputs = batch.name if batch else None
        if failure.type == "unsupported" and side.may_decline:
            name = side.target if isinstance(side, OnnxRunner) else None
            said = replace(failure, reason=f"{failure.reason.rstrip('.')}.")
            what = f"{name or side.label} cannot run this model"
            return self.link.failed(action, said, what, inputs, "skipped")
        if failure.type == "rejected":
            return self.link.failed(
                action, failure, f"{side.label} refuses this probe", inputs, "skipped"
            )
        what = f"Could not {side.running if batch else side.loading}"
        if reason := reason_for_stop(failure.reason):
            failure = replace(failure, reason=f"the file stops on these rows, since {reason}.")
        return self.link.failed(action, failure, what, inputs, in_file=side is self.candidate)


def _unsqueezed(expected: Leaves, actual: Leaves) -> Leaves:
    """Code that ends in `squeeze()` answers a single row without the axis of rows."""
    return {
        name: leaf.reshape(actual[name].shape)
        if name in actual and leaf.shape == actual[name].squeeze().shape
        else leaf
        for name, leaf in expected.items()
    }


def only_outputs_of(expected: Leaves, actual: Leaves) -> Leaves:
    outputs = set(map(output_of, expected))
    return {name: leaf for name, leaf in actual.items() if output_of(name) in outputs}


def check_file(link: Link, source: Source, name: str = "The file") -> Check | None:
    """Return the failure of a file that `onnx.checker` refuses, or None."""
    return as_file_check(link, checker_fault(link, source), name)


def checker_fault(link: Link, source: Source, suffix: str = "") -> Failure | None:
    try:
        with guarded(link.name(f"file{suffix}")):
            onnx.checker.check_model(source)
    except Exception as error:  # the checker passes on what protobuf and its own C++ raise
        return Failure.of(error)
    return None


def as_file_check(link: Link, fault: Failure | None, name: str, suffix: str = "") -> Check | None:
    if fault is None:
        return None
    if fault.type in ("crash", "timeout"):
        return link.failed("load", fault, "Could not load the model", in_file=True)
    check = link.whole("fail", f"{name} is invalid: {fault.reason}", "file", cause="wrong")
    return replace(check, id=check.id + suffix)
