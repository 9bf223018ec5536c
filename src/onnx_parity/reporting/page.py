"""Renders a report as one self-contained HTML file. A script builds the page from JSON."""

import heapq
import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib import resources
from typing import Any

from onnx_parity.core.results.check import Check, by_case
from onnx_parity.core.results.explanations import sentences_of
from onnx_parity.core.results.loss import caveats, percent, share_in_words, worst_rows
from onnx_parity.core.results.report import Report, grade_of
from onnx_parity.reporting import context
from onnx_parity.reporting.answer import answer_of
from onnx_parity.reporting.basis import basis_lines, basis_title, is_approved, verified
from onnx_parity.reporting.estimators import Estimators
from onnx_parity.reporting.remedies import remedies, repeating, with_code
from onnx_parity.reporting.upgrade_table import HEADINGS, lines_of

_DETAILS = ("points", "log", "expectation", "since", "blame", "step", "node")
_MOST_TIMINGS = 200


def as_html(report: Report, trend: Sequence[Mapping[str, Any]] = (), command: str = "") -> str:
    """Render the page. `trend` has a row per recent run; `command` reruns a report with no run."""
    page = Page(report, command)
    page.add(report.checks)
    return b"".join(page.pieces(report, trend)).decode()


class Page:
    """Takes the checks a part at a time. They index into one table of texts, to stay small."""

    def __init__(self, report: Report, command: str = "") -> None:
        self._report, self._command = report, command
        self._cases = {case.id: case for case in report.cases}
        self._texts: dict[str | None, int] = {None: 0}
        self._rows: list[bytes] = []
        self._details: list[bytes] = []
        self._operators: dict[str, int] = {}
        self._slowest: list[list[Any]] = []
        self._losses: list[dict[str, Any]] = []
        self._count = self._timed = 0
        self._estimators = Estimators()
        self._files: dict[int, int] = {}  # from a case's text to that of its cell there

    def add(self, checks: Sequence[Check]) -> None:
        """Take all checks of some cases."""
        texts, rows, details = self._texts, [], {}
        for position, check in enumerate(checks, self._count):
            case = self._cases.get(check.case)
            words = (
                check.case,
                case.family if case else check.case,
                check.stage,
                "replay" if check.stage == "replay" else check.reserializer or check.target,
                check.id.rpartition(":")[2],
                check.status,
                check.cause,
                check.change,
                check.finding,
                check.device if check.ran_on_device else None,
                _placement(check.placement) if check.placement else None,
            )
            error = check.max_abs_error and float(f"{check.max_abs_error:.3g}")
            rows.append([*[texts.setdefault(word, len(texts)) for word in words], error])
            if check.status not in ("pass", "skipped"):
                details[position] = _details(self._report, check, self._command)
            if check.loss and check.max_abs_error:
                self._losses.append(_loss(check, position))
            if check.basis:
                operators = " ".join(check.basis.get("operators", ()))
                self._operators[check.case] = texts.setdefault(operators, len(texts))
        self._count += len(checks)
        self._rows += [_json(rows)[1:-1]] if rows else []
        self._details += [_json(details)[1:-1]] if details else []
        self._add_timings(checks)
        if self._report.run and self._report.run.source:
            self._add_estimators(checks)

    def _add_estimators(self, checks: Sequence[Check]) -> None:
        texts = self._texts
        for case, own in by_case(checks).items():
            if case in self._cases and (cell := self._estimators.add(self._cases[case], own)):
                self._files[texts[case]] = texts.setdefault(cell, len(texts))

    def _add_timings(self, checks: Sequence[Check]) -> None:
        """Keep case, bytes, target, load, latency and scikit-learn's latency."""
        oracle = {check.case: check.oracle_seconds for check in checks if check.oracle_seconds}
        for c in (check for check in checks if check.seconds is not None):
            size = self._cases[c.case].model_bytes if c.case in self._cases else None
            self._slowest.append(
                [c.case, size, c.target, c.load_seconds, c.seconds, oracle.get(c.case)]
            )
            self._timed += 1
        self._slowest = heapq.nlargest(_MOST_TIMINGS, self._slowest, key=lambda row: row[4])

    def pieces(self, report: Report, trend: Sequence[Mapping[str, Any]]) -> Iterator[bytes]:
        """`report` may have gained a problem since the checks were added."""
        name = report.run.suite if report.run else "onnx-parity"
        assets = resources.files(__package__) / "assets"
        scripts = ("parts", "detail", "checks", "estimators", "map", "loss", "report")
        parts = {
            "title": html.escape(f"{answer_of(report).verdict}: {name}"),
            "style": (assets / "report.css").read_text("utf-8"),
            "script": "".join((assets / f"{part}.js").read_text("utf-8") for part in scripts),
        }
        before, after = (
            re.sub(r"\{\{(\w+)\}\}", lambda m: parts[m[1]], half).encode(errors="backslashreplace")
            for half in (assets / "report.html").read_text("utf-8").split("{{data}}")
        )
        own: dict[str, Any] = {"texts": list(self._texts), "operators": self._operators}
        own |= {"timings": self._slowest, "timed": self._timed, "losses": self._losses}
        own |= {"estimators": self._estimators.to_dict(report.totals.idle), "files": self._files}
        yield before + _json(_facts(report, trend) | own)[:-1]
        for opening, items in ((b',"rows":[', self._rows), (b'],"details":{', self._details)):
            yield opening
            for number, item in enumerate(items):
                yield from (b"," * bool(number), item)
        yield b"}}" + after


def _json(value: object) -> bytes:
    """No text in it can end the script that holds it."""
    return (
        json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c").encode()
    )


def _facts(report: Report, trend: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {
        "verdict": report.verdict,
        "answer": asdict(answer_of(report)),
        "idle": report.totals.idle,
        "counts": report.counts,
        "problems": report.problems,
        "notes": list(dict.fromkeys([*basis_lines(report, with_totals=False), *report.notes])),
        "stale": report.stale_expectations,
        "run": report.run and asdict(report.run),
        "changes": report.changes and asdict(report.changes),
        "baseline": report.changes and context.baseline_name(report.changes),
        "upgrade": [HEADINGS, *lines_of(report)],
        "narrowing": context.narrowing(report.run),
        "left_out": context.left_out(report.run),
        "known": report.known_faults,
        "basis": basis_title(report).removesuffix(":"),
        "coverage": verified(report),
        "repairs": report.repairs if is_approved(report) else (),
        "trend": trend,
        "support": {
            operator: {target: [grade_of(counts), counts] for target, counts in cells.items()}
            for operator, cells in report.support.items()
        },
    }


def _details(report: Report, check: Check, command: str) -> dict[str, Any]:
    found = {name: value for name in _DETAILS if (value := getattr(check, name))}
    if said := sentences_of(check):
        found |= {"said": said, "values": (check.explanation or {}).get("values", [])}
    if steps := remedies(report, check):
        found["steps"] = [with_code(step, check) for step in steps]
    return {**found, "command": command or repeating(report, check)}


def _loss(check: Check, position: int) -> dict[str, Any]:
    """The figures come as text, so that the page rounds them as the terminal does."""
    assert check.loss is not None

    def share(value: float | None) -> str:
        return "" if value is None else share_in_words(value)

    outputs = [
        [
            name,
            share(own["agreement"]),
            "" if own["same_labels"] is None else percent(own["same_labels"]),
            (share(own["kept"]) or "not measured") + caveats(own).replace(" ", ". ", 1),
            worst_rows(own),
        ]
        for name, own in check.loss["outputs"].items()
    ]
    kept = {
        key: check.loss[key]
        for key in ("kinds", "min_agreement", "layers", "layer_count", "ranked_rows")
    }
    return {**kept, "position": position, "outputs": outputs}


def _placement(placement: Mapping[str, Any]) -> str:
    return " ".join(
        f"On the {name}: {', '.join(f'{count} {operator}' for operator, count in counts.items())}."
        for key, name in (("device", "device"), ("cpu", "CPU"))
        if (counts := placement[key])
    )
