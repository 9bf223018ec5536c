"""Renders a report as one self-contained HTML file. A script builds the page from JSON."""

import html
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import resources
from typing import Any

from onnx_parity.core.results.check import Check
from onnx_parity.core.results.explanations import sentences_of
from onnx_parity.core.results.report import Report, grade_of
from onnx_parity.reporting import context
from onnx_parity.reporting.basis import basis_lines
from onnx_parity.reporting.remedies import remedies, repeating

_DETAILS = ("points", "log", "expectation", "since", "blame", "step", "node")


def as_html(report: Report, trend: Sequence[Mapping[str, Any]] = (), command: str = "") -> str:
    """Render the page. `trend` has a row per recent run; `command` reruns a report with no run."""
    name = report.run.suite if report.run else "onnx-parity"
    assets = resources.files(__package__) / "assets"
    data = json.dumps(_data(report, trend, command), separators=(",", ":"), allow_nan=False)
    parts = {
        "title": html.escape(f"{report.verdict}: {name}"),
        "style": (assets / "report.css").read_text("utf-8"),
        "script": "".join(
            (assets / f"{part}.js").read_text("utf-8")
            for part in ("parts", "detail", "checks", "map", "report")
        ),
        "data": data.replace("<", "\\u003c"),  # so that no text can end the script that holds it
    }
    return re.sub(
        r"\{\{(\w+)\}\}", lambda m: parts[m[1]], (assets / "report.html").read_text("utf-8")
    )


def _data(report: Report, trend: Sequence[Mapping[str, Any]], command: str) -> dict[str, Any]:
    """Return the page's data. Checks index into one string table, to keep 100,000 of them small."""
    texts: dict[str | None, int] = {None: 0}
    families = {case.id: case.family for case in report.cases}
    rows, details = [], {}
    for position, check in enumerate(report.checks):
        column = "replay" if check.stage == "replay" else check.link.subject
        family = families.get(check.case) or check.case
        words: tuple[str | None, ...] = (
            check.case,
            family,
            check.stage,
            column,
            check.id.rpartition(":")[2],
            check.status,
        )
        words += (
            check.cause,
            check.change,
            check.finding,
            check.device if check.ran_on_device else None,
            _placement(check.placement) if check.placement else None,
        )
        error = check.max_abs_error and float(f"{check.max_abs_error:.3g}")
        rows.append([*(texts.setdefault(word, len(texts)) for word in words), error])
        if check.status not in ("pass", "skipped"):
            details[position] = _details(report, check, command)
    return {
        "verdict": report.verdict,
        "counts": report.counts,
        "problems": report.problems,
        "notes": list(dict.fromkeys([*basis_lines(report, with_totals=False), *report.notes])),
        "stale": report.stale_expectations,
        "run": report.run and asdict(report.run),
        "changes": report.changes and asdict(report.changes),
        "baseline": report.changes and context.baseline_name(report.changes),
        "narrowing": context.narrowing(report.run),
        "left_out": context.left_out(report.run),
        "known": report.known_faults,
        "coverage": report.coverage,
        "repairs": report.repairs,
        "operators": {
            c.case: c.basis["operators"]
            for c in report.checks
            if c.basis and "operators" in c.basis
        },
        "trend": trend,
        "support": {
            operator: {target: [grade_of(counts), counts] for target, counts in cells.items()}
            for operator, cells in report.support.items()
        },
        "timings": _timings(report),
        "texts": list(texts),
        "rows": rows,
        "details": details,
    }


def _details(report: Report, check: Check, command: str) -> dict[str, Any]:
    found = {name: value for name in _DETAILS if (value := getattr(check, name))}
    if check.explanation:
        found |= {"said": sentences_of(check), "values": check.explanation["values"]}
    if steps := remedies(report, check):
        found["steps"] = steps
    return {**found, "command": command or repeating(report, check)}


def _placement(placement: Mapping[str, Any]) -> str:
    return " ".join(
        f"On the {name}: {', '.join(f'{count} {operator}' for operator, count in counts.items())}."
        for key, name in (("device", "device"), ("cpu", "CPU"))
        if (counts := placement[key])
    )


def _timings(report: Report) -> list[list[Any]]:
    """Return case, bytes, target, load, latency and scikit-learn's latency."""
    sizes = {case.id: case.model_bytes for case in report.cases}
    oracle = {check.case: check.oracle_seconds for check in report.checks if check.oracle_seconds}
    return [
        [c.case, sizes.get(c.case), c.target, c.load_seconds, c.seconds, oracle.get(c.case)]
        for c in report.checks
        if c.seconds is not None
    ]
