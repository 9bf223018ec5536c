"""`onnx-parity explain`."""

import argparse
import re
from pathlib import Path
from typing import Any

from onnx_parity.cli.report_files import check_writable, keep_in, write_reports
from onnx_parity.core.errors import UsageError, unknown_name
from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Check
from onnx_parity.core.results.explanations import sentences_of, with_reproductions
from onnx_parity.core.results.report import Report
from onnx_parity.core.settings import home_path
from onnx_parity.reporting.entries import printable
from onnx_parity.runs.execution.stored_failures import explain_stored
from onnx_parity.runs.store.objects import Store

_RUN_ID = re.compile(r"\d{8}-\d{6}-\w+")
_MOST = 20


def execute(arguments: argparse.Namespace) -> int:
    check_writable(arguments)
    store, patterns, run = Store(), list(arguments.patterns), arguments.what
    if run is not None and not _RUN_ID.fullmatch(run):
        run, patterns = None, [*patterns, run]
    run = store.find_suite_run(run)
    chosen = _chosen(store.get_report(run).checks, patterns)
    keep = keep_in(Path(arguments.out) if arguments.out else home_path() / "reproductions")
    checks = []
    for check in explain_stored(run, chosen[:_MOST], arguments.targets):
        checks += with_reproductions([check], keep)
        _show(checks[-1])
    if len(chosen) > _MOST:
        print(f"... and {len(chosen) - _MOST} more. Choose among them with -k.")
    elif not chosen:
        print(f"Run {run} has no failure. To explain a known one, name its case or check.")
    write_reports(arguments, Report(tuple(checks)))
    return 0


def _chosen(checks: tuple[Check, ...], patterns: list[str]) -> list[Check]:
    """Return the failures or, given `patterns`, the matching failed, known or warning checks."""
    if not patterns:
        return [check for check in checks if check.fails]
    differing, chosen = [c for c in checks if c.fails or c.status in ("known", "warn")], set()
    for pattern in patterns:
        found = {c.id for c in differing if pattern in (c.id, c.case)}
        found = found or {c.id for c in differing if globs.matches(f"*{pattern}*", c.id)}
        if not found and any(globs.matches(f"*{pattern}*", check.id) for check in checks):
            raise UsageError(f"No check of {pattern} differs in this run. Name one that does.")
        if not found:
            cases = {check.case for check in differing}
            raise UsageError(unknown_name("failing case or check of this run", pattern, cases))
        chosen |= found
    return [check for check in differing if check.id in chosen]


def _show(check: Check) -> None:
    sentences = sentences_of(check) or ["Nothing more could be found out."]
    table = _table((check.explanation or {}).get("values", []))
    print(printable(f"{check.status.upper():8}{check.id}"))
    print(
        "".join(f"        {printable(line)}\n" for line in (check.message, *sentences, *table)),
        flush=True,
    )


def _table(values: list[dict[str, Any]]) -> list[str]:
    sides = list(dict.fromkeys(side for row in values for side in row["values"]))

    def cell(row: dict[str, Any], side: str) -> str:
        error = row["errors"].get(side, 0)
        note = " (differs)" if error is None else f" (off by {error:.2g})" if error else ""
        return str(row["values"].get(side, "")) + note

    rows = [["node", "operator", "type", "shape", *sides, ""]] if values else []
    for row in values:
        facts = [row["node"], row["operator"], row["type"], str(row["shape"])]
        rows.append([*facts, *(cell(row, side) for side in sides), row["finding"]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
