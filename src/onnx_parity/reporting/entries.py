"""The entries of a summary, failures first. The terminal, the Markdown and the logs show them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from onnx_parity.core.listing import counted, listed
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.explanations import sentences_of
from onnx_parity.core.results.report import GRADES, INSTALLED, Report, grade_of
from onnx_parity.reporting import context
from onnx_parity.reporting.basis import basis_lines, basis_title
from onnx_parity.reporting.remedies import remedies, with_code
from onnx_parity.reporting.upgrade_table import as_columns, counted_results, lines_of

_MOST_FAILURES = 15
_MOST_GROUPS = 6
_WARNINGS = {"inputs": "a stop of the file on a probe"}  # without a cause, by their kind
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class ToDo(NamedTuple):
    step: str
    with_code: str  # the same, with every command between backticks

    def __str__(self) -> str:
        return f"To do: {self.step}"


class Entry(NamedTuple):
    label: str
    heading: str
    details: Sequence[str | ToDo]


def printable(text: str) -> str:
    """Escape control characters, so that untrusted text cannot move the cursor or set colours."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def entries(report: Report) -> list[Entry]:
    return [Entry(*own) for own in _entries(report)]


def _entries(report: Report) -> Iterator[tuple[str, str, Sequence[str | ToDo]]]:
    def having(*statuses: str) -> list[Check]:
        return [check for check in report.checks if check.status in statuses]

    if how := context.narrowing(report.run):
        yield "partial", "This run was narrowed. It is no baseline, and not in the charts.", how
    # One entry per link, so that a fault which every probe shows leaves room for the next.
    failing: dict[object, list[Check]] = {}
    for check in having("fail", "error"):
        failing.setdefault(check.link, []).append(check)
    newest_first = sorted(failing.values(), key=lambda checks: checks[0].change == "failing")
    for first, *others in newest_first[:_MOST_FAILURES]:
        place = [
            first.case,
            first.stage,
            first.link.subject,
            first.inputs,
            first.cause,
            _age(first),
        ]
        also = ", ".join(check.id.rpartition(":")[2] for check in others)
        details: list[str | ToDo] = [
            first.finding,
            *sentences_of(first),
            *([f"Also fails on {also}."] if others else []),
            *(ToDo(step, with_code(step, first)) for step in remedies(report, first)),
        ]
        yield first.status, "  ".join(filter(None, place)), details
    if unlisted := sum(map(len, newest_first[_MOST_FAILURES:])):
        yield (
            "fail",
            f"... and {counted(unlisted, 'more failing check')}; --json FILE lists all.",
            [],
        )

    yield from _changes(report)
    if left_out := context.left_out(report.run):
        yield "history", f"{counted(len(left_out), 'earlier run')} left out", _cut(left_out, 2)
    basis = basis_lines(report)
    for note in (note for note in report.notes[:_MOST_FAILURES] if note not in basis):
        yield "note", note, []
    if len(report.notes) > _MOST_FAILURES:
        yield (
            "note",
            f"... and {len(report.notes) - _MOST_FAILURES} more; --json FILE lists all.",
            [],
        )
    for problem in report.problems:
        yield "problem", problem, []
    if places := report.totals.on_device:
        yield (
            "device",
            f"{counted(places.total(), 'check')} computed on a device",
            _commonest(places),
        )
    if support := report.support:
        yield "support", f"{counted(len(support), 'operator')}, by target", _support(support)
    is_one_model = report.is_one_model
    reasons: dict[str, Iterable[str]] = {
        "missing": [_named(c.link.subject, c.message) for c in having("missing")],
        "warn": [
            _warning(c)
            if is_one_model
            else f"{c.cause or _WARNINGS.get(c.kind, c.kind)} at {c.stage}"
            for c in sorted(having("warn"), key=lambda c: -(c.max_abs_error or math.inf))
        ],
        "known": [
            f"{c.expectation}, with {c.link.subject}" if is_one_model else str(c.expectation)
            for c in having("known")
        ],
        "skipped": [
            f"{c.inputs}: {c.message}" if c.inputs else c.message for c in having("skipped")
        ]
        if is_one_model
        else report.totals.skipped,
    }
    is_upgrade = report.changes is not None and report.changes.baseline == INSTALLED
    for status, texts in reasons.items():
        if (count := Counter(texts).total()) and (status == "missing" or not is_upgrade):
            names = dict.fromkeys(c.inputs or c.kind for c in having(status) if c.kind != "model")
            where = f": {listed(list(names))}" if is_one_model and names else ""
            yield status, counted(count, "check") + where, _commonest(texts)
    if basis:
        yield "basis", basis_title(report), basis
    if stale := report.stale_expectations:
        yield "stale", "These expectations no longer fail; remove them.", _cut(stale)


def _cut(lines: Sequence[str], most: int = _MOST_GROUPS) -> list[str]:
    return [*lines[:most], *([f"... and {len(lines) - most:,} more"] if lines[most:] else [])]


def _named(subject: str, message: str) -> str:
    """In `compare`, the target that cannot start may be the other one."""
    return message if " cannot start: " in message else f"{subject}: {message}"


def _warning(check: Check) -> str:
    return f"{check.cause} on {check.inputs}: {check.message}" if check.cause else check.message


def _age(check: Check) -> str | None:
    if check.change == "failing":
        return f"(since run {check.since})"
    return check.change and f"({check.change})"


def _changes(report: Report) -> Iterator[tuple[str, str, Sequence[str]]]:
    if (changes := report.changes) is None:
        return
    if untried := changes.not_tried:
        yield "missing", f"{counted(len(untried), 'model')} not tried: {', '.join(untried)}", []
    if changes.lost:
        heading = f"{counted(len(changes.lost), 'check')} no longer compared"
        cases = _commonest([check.partition(":")[0] for check in changes.lost])
        such_as = f"Such as {next(iter(changes.lost))}"
        yield "lost", heading, [*_commonest(list(changes.lost.values())), *cases, such_as]
    for change in ("fixed", "drifted", "flaky"):
        if cases := [check.case for check in report.checks if check.change == change]:
            yield change, counted(len(cases), "check"), _commonest(cases)
    if lines := lines_of(report):
        yield (
            "upgrade",
            f"{counted(len(lines), 'model')}: {counted_results(lines)}",
            as_columns(lines),
        )
    elif changes.slower:
        yield "slower", counted(len(changes.slower), "model"), _cut(changes.slower)
    facts = [
        f"{name}: {old or 'none'} to {new or 'none'}"
        for name, (old, new) in (changes.settings | changes.versions | changes.hardware).items()
    ]
    if changes.models:
        facts.append(counted(len(changes.models), "model file"))
    if facts or changes.baseline == INSTALLED:
        against = "against" if changes.baseline == INSTALLED else "since"
        yield (
            "changed",
            f"{against} {context.baseline_name(changes)}",
            facts or ["No release is newer."],
        )


def _support(support: Mapping[str, Mapping[str, Mapping[str, int]]]) -> list[str]:
    """Summarize the support table per target. The JSON and HTML reports have it in full."""
    grades: dict[str, Counter[str]] = {}
    for cells in support.values():
        for target, counts in cells.items():
            grades.setdefault(target, Counter())[grade_of(counts)] += 1
    width = max(map(len, grades), default=0)
    return [
        f"{target:{width}}  " + ", ".join(f"{found[g]} {g}" for g in GRADES if found[g])
        for target, found in grades.items()
    ]


def _commonest(texts: Iterable[str]) -> list[str]:
    groups = Counter(texts).most_common()
    width = len(f"{groups[0][1]:,}")
    lines = [
        f"{count:>{width},}  {text}" if groups[0][1] > 1 else text
        for text, count in groups[:_MOST_GROUPS]
    ]
    if rest := sum(count for _, count in groups[_MOST_GROUPS:]):
        lines.append(f"... and {rest:,} more")
    return lines
