"""The answer that every report leads with: what was found, and what that leaves open."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from onnx_parity.core.listing import counted, listed
from onnx_parity.core.results.check import OWN_CASES, SOFTWARE_GPU, Check
from onnx_parity.core.results.relaxations import has_wider_tolerance
from onnx_parity.core.results.report import Report, RunInfo
from onnx_parity.reporting import context

MOST_NAMED = 4
_FAULTS = {  # of the checks that compare no values, by their kind
    "file": "{file} is not a valid ONNX file.",
    "signature": "{file} does not have the inputs and outputs of {source}.",
    "outputs": "{file} lacks an output of {source}.",
    "unmatched-outputs": "{file} has an output that {source} lacks.",
    "batch": "The model's answer to a row depends on more than that row.",
    "raises": "{file} answers rows on which your code raises an error.",
    "stale": "{file} was not made from the current version of its source.",
    "served": "In MLflow the file does not answer as its source does.",
    "replaced": "{file} is no longer the one that passed.",
}


@dataclass(frozen=True)
class Answer:
    verdict: str  # with what qualifies it, as in "pass, relaxed"
    headline: str
    limits: Sequence[str]  # further sentences, on what the verdict does not say

    @property
    def sentences(self) -> str:
        return " ".join([self.headline, *self.limits])

    def __str__(self) -> str:
        return f"{self.verdict.capitalize()}: {self.headline}"


def answer_of(report: Report) -> Answer:
    is_suite = report.run is not None and bool(report.run.source)
    is_one = report.is_one_model and not is_suite
    headline = _of_one_model(report) if is_one else _of_many(report)
    if idle := report.totals.idle:
        headline += f" {listed(idle, MOST_NAMED)} did not run."
    if not is_one and (unchecked := report.totals.unchecked):
        headline += f" Not checked: {_models(unchecked)}."
    verdict = qualified(report.verdict, report.run, is_relaxed=bool(report.totals.relaxed))
    return Answer(verdict, headline, list(_limits(report, is_one=is_one)))


def qualified(verdict: str, run: RunInfo | None, *, is_relaxed: bool) -> str:
    words = [verdict]
    words += ["relaxed"] if verdict == "pass" and is_relaxed else []
    words += ["narrowed"] if context.narrowing(run) else []
    return ", ".join(words)


def _models(cases: Sequence[str]) -> str:
    return listed([case.removeprefix(OWN_CASES) for case in cases], MOST_NAMED)


def _of_many(report: Report) -> str:
    changes, checks = report.changes, report.checks
    failing = [check for check in checks if check.fails]
    old = sum(check.change == "failing" for check in failing)
    missing, lost = report.counts.get("missing", 0), len(changes.lost) if changes else 0
    slower = len(changes.slower) if changes and changes.by_model else 0
    fixed, flaky = (sum(check.change == own for check in checks) for own in ("fixed", "flaky"))
    parts = {
        counted(len(failing) - old, "new failure" if changes else "failure"): len(failing) - old,
        f"{old:,} still failing": old,
        f"{counted(missing, 'check')} without a result": missing,
        f"{counted(lost, 'check')} no longer compared": lost > missing,
        f"{fixed:,} fixed": fixed,
        f"{flaky:,} flaky": flaky,
        f"{counted(slower, 'model')} slower": slower,
    }
    found = [text for text, count in parts.items() if count]
    if report.verdict == "pass":
        found.insert(0, "Only known faults fail" if "known" in report.counts else "Nothing fails")
    elif not failing and not missing:
        return _why_incomplete(report)
    return f"{', '.join(found)}."


def _why_incomplete(report: Report) -> str:
    if missing := report.counts.get("missing"):
        return f"No verdict, with {counted(missing, 'check')} without a result."
    return (
        "No verdict, since the run had a problem." if report.problems else "Nothing was compared."
    )


def _of_one_model(report: Report) -> str:
    if report.verdict == "incomplete":
        return _why_incomplete(report)
    checks = report.checks
    is_pair = all(check.stage != "export" for check in checks)
    form = next((check.checked_file.get("form") for check in checks if check.checked_file), None)
    file = "B" if is_pair else "The stock converter's file" if form == "stock" else "The file"
    source = "A" if is_pair else "its unoptimized form" if report.without_source else "the model"
    own = [check for check in checks if is_pair or check.stage == "export"]
    if faults := [check for check in own if check.has_fault]:
        said = _fault([check for check in faults if check.fails] or faults, own, file, source)
    else:
        said = _agreement(own, file, source)
    later = [check for check in checks if check not in own]
    if failing := _subjects(check for check in later if check.fails):
        return (
            f"{said} It also fails with {failing}."
            if faults
            else f"It fails with {failing}. {said}"
        )
    if accepted := _subjects(check for check in later if check.status == "known"):
        said += f" It has a known fault with {accepted}."
    return (
        f"An expectation accepts a fault. {said}" if faults and report.verdict == "pass" else said
    )


def _subjects(checks: Iterable[Check]) -> str:
    return listed(list(dict.fromkeys(check.link.subject for check in checks)), MOST_NAMED)


def _fault(faults: Sequence[Check], own: Sequence[Check], file: str, source: str) -> str:
    if whole := next((check for check in faults if check.kind in _FAULTS), None):
        return _FAULTS[whole.kind].format(file=file, source=source)
    if faults[0].has_other_outputs:
        return f"{file} does not have the same outputs as {source}."
    if differing := [check for check in faults if check.has_compared]:
        data = next((check for check in own if check.inputs == "data"), None)
        places = [_rows(data)] if data in differing and data else []
        if probes := [str(check.inputs) for check in differing if check is not data]:
            places.append(f"the probe{'s' * (len(probes) > 1)} {listed(probes, MOST_NAMED)}")
        return f"{file} differs from {source} on {', and on '.join(places)}."
    if faults[0].action == "convert":
        return "The model could not be converted."
    if faults[0].in_file:
        return f"{file} does not {faults[0].action}{' on some rows' * bool(faults[0].inputs)}."
    return f"{file} could not be compared with {source}."


def _rows(check: Check) -> str:
    rows = counted(check.rows or 0, "row")
    return f"{check.differing_rows:,} of {rows}" if check.differing_rows else rows


def _agreement(own: Sequence[Check], file: str, source: str) -> str:
    compared = [check for check in own if check.has_compared and check.status != "skipped"]
    data = next((check for check in compared if check.inputs == "data"), None)
    if data is None:
        return f"{file} was not compared with {source} on the rows."
    if data.differing_rows:
        return f"{file} differs from {source} on {_rows(data)}, by no more than is allowed."
    if has_wider_tolerance(own):
        largest = max(check.max_abs_error or 0 for check in compared)
        return (
            f"{file} is within your tolerance of {source} on {_rows(data)}. "
            f"The largest difference, with the probes, is {largest:.3g}."
        )
    probes = [check for check in compared if check is not data]
    agreed = f"{file} agrees with {source} on {_rows(data)}"
    if differing := [check for check in probes if check.differing_rows]:
        causes = listed(sorted({check.cause or "precision" for check in differing}))
        return f"{agreed}. It differs on {counted(len(differing), 'probe')}, by {causes} only."
    rows = sum(check.rows or 0 for check in probes)
    return f"{agreed} and {counted(rows, 'probe row')}." if rows else f"{agreed}. No probe ran."


def _limits(report: Report, *, is_one: bool) -> Iterator[str]:
    totals = report.totals
    failing = dict.fromkeys(
        c.case for c in report.checks if c.fails and c.case.startswith(OWN_CASES)
    )
    if failing and not is_one:
        yield f"Failing: {_models(list(failing))}."
    if versions := report.still_failing:
        yield f"An earlier failure of {listed(versions, MOST_NAMED)} still stands."
    if totals.relaxed:
        yield f"Relaxed settings: {'; '.join(list(totals.relaxed)[:MOST_NAMED])}" + (
            "; and more." if len(totals.relaxed) > MOST_NAMED else "."
        )
    if not is_one and (known := report.counts.get("known")):
        yield f"Known faults fail {counted(known, 'check')}. The verdict does not count those."
    if cases := report.without_source:
        yield f"Checked as a file, without a source model: {listed(cases, MOST_NAMED)}."
    unmatched = (c for c in report.checks if c.skips_an_output)
    if cases := [check.case for check in unmatched if check.case.startswith(OWN_CASES)]:
        yield f"An output was not compared{'' if is_one else f', of {_models(cases)}'}."
    if list(totals.devices) == [SOFTWARE_GPU]:
        yield "No real GPU was used, only a software one."
