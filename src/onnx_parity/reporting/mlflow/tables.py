"""The tables of a run: every check for programs, and those that do not pass for people."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from onnx_parity.core.results.check import FIELDS, Check
from onnx_parity.core.results.report import Report

_NESTED_FIELDS = ("explanation", "points", "coverage", "basis", "advice", "checked_file")
RESULT_COLUMNS = [name for name in FIELDS if name not in (*_NESTED_FIELDS, "shareable")]
_VALUES = attrgetter(*RESULT_COLUMNS)
_LISTS = ("passing_tolerance", "differences", "lost_fields", "outputs", "placement", "relaxed")
_AS_TEXT = [RESULT_COLUMNS.index(name) for name in _LISTS]

NOT_PASSING_COLUMNS = ("status", "case", "where", "inputs", "cause", "message")
_MOST_NOT_PASSING = 1000
_WORST_FIRST = ("error", "fail", "missing", "known", "warn", "skipped")
# MLflow's page crashes on a table of tens of megabytes, and declines to open one of more than 50.
_LARGEST_SHOWN, _SMALLEST_DECLINED = 10 * 2**20, 50 * 2**20 + 1


class Table:
    """A file as `log_table` writes it, which takes its rows a part at a time."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self._path, self._columns, self._comma = path, columns, ""
        path.write_text(json.dumps({"columns": columns, "data": []}).removesuffix("]}"))

    def add(self, rows: Iterable[Sequence[Any]]) -> "Table":
        if text := json.dumps(list(rows), separators=(",", ":"))[1:-1]:
            with self._path.open("a") as file:
                file.write(self._comma + text)
            self._comma = ","
        return self

    def log(self, client: Any, run_id: str) -> None:
        size = self._path.stat().st_size
        with self._path.open("a") as file:
            file.write("]}" + " " * (_SMALLEST_DECLINED - size if size > _LARGEST_SHOWN else 0))
        # This marks the name as a table's. It would append to a file that is there.
        if self._path.name not in {artifact.path for artifact in client.list_artifacts(run_id)}:
            client.log_table(run_id, {column: [] for column in self._columns}, self._path.name)
        client.log_artifact(run_id, self._path)


def result_row(check: Check) -> list[Any]:
    row = list(_VALUES(check))
    for position in _AS_TEXT:
        if isinstance(value := row[position], dict):
            value = [f"{key}={item}" for key, item in value.items() if item is not None]
        row[position] = value if value is None else ", ".join(value)
    return row


def not_passing_rows(report: Report) -> list[tuple[str, ...]]:
    """Return few enough for MLflow's page. A last row says what was left out."""
    found = sorted(
        (check for check in report.checks if check.status != "pass"),
        key=lambda check: (_WORST_FIRST.index(check.status), -(check.max_scaled_error or 0)),
    )[:_MOST_NOT_PASSING]
    rows: list[tuple[str, ...]] = [
        (
            c.status,
            c.case,
            f"{c.stage} {c.link.subject}",
            c.inputs or c.kind,
            c.expectation or c.cause or "",
            c.message,
        )
        for c in found
    ]
    rest = report.totals.statuses - Counter(check.status for check in found)
    if more := ", ".join(f"{rest[status]:,} {status}" for status in _WORST_FIRST if rest[status]):
        rows.append(("...", f"and {more}", "", "", "", "report.html lists them all."))
    return rows
