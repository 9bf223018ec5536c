"""The page's table of estimators: for each way to make a file, whether it is safe, and where."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx_parity.core.listing import counted
from onnx_parity.core.results.check import ALONE, OWN_CASES, PRIMARY, SOFTWARE_GPU, WITNESS, Check
from onnx_parity.core.results.relaxations import relaxations_of
from onnx_parity.core.results.report import CaseRecord

FORMS = {  # the columns, by how the file was made
    "stock": "Stock converter",
    "repaired": "export",
    "portable": "export --portable",
    "given": "Given file",
    ALONE: "File without a source",
}
_AGREES, _WRONG, _NO_FILE, _OPEN = "agrees", "wrong", "no file", "open"
_MOST_REASONS, _LONGEST_REASON = 4, 400


@dataclass
class _Cell:
    outcomes: Counter[str] = field(default_factory=Counter)  # of its cases
    rounded: int = 0  # of those that agree: how many differ by rounding on some rows
    warned: int = 0  # and how many have any other reservation
    relaxations: list[str] = field(default_factory=list)
    is_flaky: bool = False
    faults: list[str] = field(default_factory=list)  # the names of expectations
    reasons: list[str] = field(default_factory=list)
    places: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, checks: Sequence[Check]) -> None:
        """Take all checks of one case."""
        exported = [check for check in checks if check.stage == "export"]
        outcome = _outcome(exported)
        relevant = [check for check in checks if check.target != WITNESS]
        self.is_flaky |= any(check.change == "flaky" for check in relevant)
        known = (c for c in checks if c.status == "known" and c.is_about_the_file)
        self.faults += [str(check.expectation) for check in known]
        reasons = [check for check in relevant if check.fails]
        if outcome != _AGREES and (outcome or checks[0].case.startswith(OWN_CASES)):
            reasons += [c for c in exported if c.status == "missing" or _is_skipped_whole(c)]
        self.reasons += [check.finding[:_LONGEST_REASON] for check in reasons]
        if outcome is None:
            return
        self.outcomes[outcome] += 1
        if outcome == _AGREES:
            warnings = list(filter(_is_reservation, exported))
            self.reasons += [check.finding[:_LONGEST_REASON] for check in warnings]
            self.warned += bool(warnings)
            self.rounded += any(check.cause == "precision" for check in exported)
            self.relaxations += relaxations_of(relevant)
            for place, own in _places(checks):
                self.places[place][own] += 1

    def to_dict(self, form: str, idle: Sequence[str]) -> dict[str, Any]:
        agreeing = self.outcomes[_AGREES]
        places = [
            _place(name, own, agreeing) for name, own in self.places.items() if name not in idle
        ]
        kind, label = self._grade(form, has_fault=any(own[0] == "fail" for own in places))
        return {
            "kind": kind,
            "label": label,
            "text": self._text(),
            "places": places if kind in ("pass", "warn") else [],
            "faults": list(dict.fromkeys(self.faults)),
            "reasons": list(dict.fromkeys(self.reasons))[:_MOST_REASONS],
        }

    def _grade(self, form: str, *, has_fault: bool) -> tuple[str, str]:
        """Return the status whose colour it has, and its word."""
        found = self.outcomes
        grades = (
            (found[_WRONG], "fail", "Not safe"),
            (found[_OPEN], "missing", "No verdict"),
            (found[_NO_FILE] and not found[_AGREES], "fail", "No working file"),
            (not found[_AGREES], "skipped", "Not checked"),
            (self.is_flaky, "warn", "Flaky"),
            (has_fault, "warn", "Not safe everywhere"),
            (form == ALONE, "warn", "Runs, but has no source"),
            (self.relaxations, "warn", "Passes relaxed"),
            (self.warned and found[_NO_FILE], "warn", "Works in part, with warnings"),
            (self.warned, "warn", "Passes with warnings"),
            (found[_NO_FILE], "warn", "Safe where it works"),
        )
        return next(((kind, label) for holds, kind, label in grades if holds), ("pass", "Safe"))

    def _text(self) -> str:
        found, total = self.outcomes, self.outcomes.total()
        words = {
            _WRONG: "wrong",
            _OPEN: "without a result",
            _NO_FILE: "without a working file",
            _AGREES: "passing",
        }
        parts = [f"{found[key]:,} {word}" for key, word in words.items() if found[key]]
        said = [f"{counted(total, 'case')}: {', '.join(parts)}."] if total > 1 else []
        if found[_AGREES] == total > 1 and not self.warned:
            said = [f"Right in all {total:,} cases."]
        if self.warned and total > 1 and not found[_WRONG]:
            said.append(f"Warnings in {self.warned:,}.")
        if self.rounded and not found[_WRONG]:
            said.append(f"Rounding shows in {self.rounded:,}." if total > 1 else "Rounding shows.")
        if self.relaxations:
            said.append(f"Relaxed: {'; '.join(dict.fromkeys(self.relaxations))}.")
        return " ".join(said)


def _is_reservation(check: Check) -> bool:
    """A flip at a threshold or a tie, a stop of the file, or an output that was not compared."""
    return check.skips_an_output or (check.status == "warn" and check.cause != "precision")


def _is_skipped_whole(check: Check) -> bool:
    return check.status == "skipped" and check.kind == "model"


def _has_no_file(check: Check) -> bool:
    """A timeout may be the machine's fault, unless it is a known one."""
    if check.failure == "timeout" and check.status != "known":
        return False
    is_refused = check.action == "convert" and check.status != "missing"
    return is_refused or (bool(check.in_file) and check.has_fault)


def _outcome(checks: Sequence[Check]) -> str | None:
    """Say how a case's export went. None means that there was nothing to check."""
    faults = [check for check in checks if check.has_fault]
    if any(check.cause or check.status == "fail" for check in faults):
        return _WRONG
    if any(map(_has_no_file, checks)):
        return _NO_FILE
    if faults or any(check.status == "missing" for check in checks):
        return _OPEN
    return _AGREES if any(check.has_compared for check in checks) else None


def _places(checks: Sequence[Check]) -> Iterator[tuple[str, str]]:
    """Yield each target with how the case went there, and each other stage that fails."""
    yield PRIMARY, _AGREES
    by_target = defaultdict(list)
    for check in checks:
        if check.stage == "runtime" and check.target != WITNESS:
            by_target[check.target].append(check)
    for target, own in by_target.items():
        name = (
            f"{target} ({SOFTWARE_GPU})" if any(c.device == SOFTWARE_GPU for c in own) else target
        )
        has_run = any(c.inputs == "data" and c.status in ("pass", "warn") for c in own)
        is_whole = has_run and all(check.status != "missing" for check in own)
        yield name, _WRONG if any(c.has_fault for c in own) else _AGREES if is_whole else _OPEN
    others = (c for c in checks if c.fails and c.stage in ("reserialize", "replay"))
    for name in dict.fromkeys(check.reserializer or "replay" for check in others):
        yield name, _WRONG


def _place(name: str, outcomes: Counter[str], cases: int) -> tuple[str, str]:
    def share(count: int) -> str:
        return "" if count == cases else f" in {count:,} of {cases:,}"

    if outcomes[_WRONG]:
        return "fail", f"{name} fails{share(outcomes[_WRONG])}"
    if not outcomes[_AGREES]:
        return "skipped", f"{name} did not run"
    return "pass" if outcomes[_AGREES] == cases else "warn", name + share(outcomes[_AGREES])


class Estimators:
    """Takes the checks a case at a time."""

    def __init__(self) -> None:
        self._cells: dict[str, dict[str, _Cell]] = defaultdict(lambda: defaultdict(_Cell))

    def add(self, case: CaseRecord, checks: Sequence[Check]) -> str | None:
        """Return the name of the cell that the case went to, if the table has one for it."""
        row, form = case.estimator, case.form
        if case.id.startswith(OWN_CASES):
            forms = (check.checked_file.get("form") for check in checks if check.checked_file)
            row, form = case.id, next(forms, None) or case.form or "stock"
        if row is None or form is None:
            return None
        self._cells[row][form].add(checks)
        return _cell_name(row, form)

    def to_dict(self, idle: Sequence[str]) -> dict[str, Any]:
        """`idle` are the targets on which nothing ran, which the page names once."""
        used = {"stock", "repaired", *(form for row in self._cells.values() for form in row)}
        forms = [form for form in FORMS if form in used]

        def cell(row: str, form: str) -> dict[str, Any]:
            own = self._cells[row].get(form)
            name = own and _cell_name(row, form)
            return (own or _Cell()).to_dict(form, idle) | {"name": name}

        rows = [
            [row, [cell(row, form) for form in forms]] for row in sorted(self._cells, key=str.lower)
        ]
        return {"columns": [FORMS[form] for form in forms], "rows": rows}


def _cell_name(row: str, form: str) -> str:
    return f"{row}: {FORMS[form]}"
