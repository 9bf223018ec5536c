"""The tables of a run: every check for programs, and those that do not pass for people."""

import json
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from onnx_parity.core.results.check import FIELDS, Check
from onnx_parity.core.results.report import counts_of

Table = Mapping[str, Sequence[Any]]
_NESTED_FIELDS = ("explanation", "points", "coverage", "basis", "advice")  # too nested for a table
_MOST_NOT_PASSING = 1000
_WORST_FIRST = ("error", "fail", "missing", "known", "warn", "skipped")
# MLflow's page crashes on a table of tens of megabytes, and declines to open one of more than 50.
_LARGEST_SHOWN, _SMALLEST_DECLINED = 10 * 2**20, 50 * 2**20 + 1


def log_tables(client: Any, run_id: str, tables: Mapping[str, Table]) -> None:
    """`log_table` marks a name as a table's, but appends to the file, so it is given no rows."""
    logged = {artifact.path for artifact in client.list_artifacts(run_id)}
    for name, table in tables.items():
        if name not in logged:
            client.log_table(run_id, {column: [] for column in table}, name)
        rows = list(zip(*table.values(), strict=True))
        text = json.dumps({"columns": list(table), "data": rows}, separators=(",", ":"))
        padded = text.ljust(_SMALLEST_DECLINED) if len(text) > _LARGEST_SHOWN else text
        client.log_text(run_id, padded, name)


def not_passing(checks: Sequence[Check]) -> Table:
    """Return a table small enough for MLflow's page. A last row says if it was cut."""
    found = sorted(
        (check for check in checks if check.status != "pass"),
        key=lambda check: (_WORST_FIRST.index(check.status), -(check.max_scaled_error or 0)),
    )
    rows: list[tuple[str, ...]] = [
        (
            c.status,
            c.case,
            f"{c.stage} {c.link.subject}",
            c.inputs or c.kind,
            c.expectation or c.cause or "",
            c.message,
        )
        for c in found[:_MOST_NOT_PASSING]
    ]
    if rest := counts_of(found[_MOST_NOT_PASSING:]):
        more = ", ".join(f"{count:,} {status}" for status, count in rest.items())
        rows.append(("...", f"and {more}", "", "", "", "report.html lists them all."))
    names = ("status", "case", "where", "inputs", "cause", "message")
    return {name: [row[n] for row in rows] for n, name in enumerate(names)}


def results(checks: Sequence[Check]) -> Table:
    columns = {f: list(map(attrgetter(f), checks)) for f in FIELDS if f not in _NESTED_FIELDS}
    return {
        field: list(map(_cell, column)) if {dict, list, tuple} & set(map(type, column)) else column
        for field, column in columns.items()
    }


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items() if item is not None]
    return ", ".join(value) if isinstance(value, list | tuple) else value
