"""The tables of a run: every check for programs, and those that do not pass for people."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args, get_type_hints

from onnx_parity.core.results.check import FIELDS, Check
from onnx_parity.core.results.report import Report

_NESTED_FIELDS = {"explanation", "points", "coverage", "basis", "advice", "checked_file"}
_NESTED_FIELDS |= {"releases", "loss"}
_IN_THE_MESSAGE = ("finding", "not_covered", "export_command")
RESULT_COLUMNS = [
    name for name in FIELDS if name not in (*_NESTED_FIELDS, *_IN_THE_MESSAGE, "shareable")
]
_VALUES = attrgetter(*RESULT_COLUMNS)
_LISTS = ("passing_tolerance", "differences", "lost_fields", "outputs", "placement", "relaxed")
_AS_TEXT = [RESULT_COLUMNS.index(name) for name in _LISTS]

NOT_PASSING_COLUMNS = ("status", "case", "where", "inputs", "cause", "message")
_MOST_NOT_PASSING = 1000
_WORST_FIRST = ("error", "fail", "missing", "known", "warn", "skipped")
_LARGEST_AS_JSON = 10 * 2**20  # MLflow's page opens JSON, and crashes on tens of megabytes
_ARROW_TYPES = {int: "int64", float: "double", bool: "bool"}


def log_table(
    client: Any, run_id: str, path: Path, columns: Sequence[str], rows: Iterable[Any] | None = None
) -> None:
    """Log a table for `mlflow.load_table`: `rows` as JSON, or else the file that is at `path`."""
    if rows is not None:
        path.write_text(json.dumps({"columns": columns, "data": list(rows)}, separators=(",", ":")))
    # This marks the name as a table's. It would append to a file that is there.
    if path.name not in {artifact.path for artifact in client.list_artifacts(run_id)}:
        client.log_table(run_id, {column: [] for column in columns}, path.name)
    client.log_artifact(run_id, path)


class Results:
    """Every check of a run, taken a part at a time. A large table is logged as Parquet."""

    def __init__(self, folder: Path) -> None:
        import pyarrow.parquet  # it is slow to import

        hints, self._path, self._bytes = get_type_hints(Check), folder / "results.parquet", 0
        kinds = (next(iter(get_args(hints.get(name))), str) for name in RESULT_COLUMNS)
        types = (_ARROW_TYPES.get(kind, "string") for kind in kinds)
        self._schema = pyarrow.schema(zip(RESULT_COLUMNS, types, strict=True))
        self._writer = pyarrow.parquet.ParquetWriter(self._path, self._schema, compression="zstd")

    def add(self, checks: Iterable[Check]) -> None:
        import pyarrow

        if columns := list(zip(*map(_result_row, checks), strict=True)):
            part = pyarrow.table(columns, schema=self._schema)
            self._writer.write_table(part)
            self._bytes += part.nbytes

    def log(self, client: Any, run_id: str) -> None:
        import pyarrow.parquet

        self._writer.close()
        if self._bytes > _LARGEST_AS_JSON:
            log_table(client, run_id, self._path, RESULT_COLUMNS)
        else:
            rows = zip(*pyarrow.parquet.read_table(self._path).to_pydict().values(), strict=True)
            log_table(client, run_id, self._path.with_suffix(".json"), RESULT_COLUMNS, rows)


def _result_row(check: Check) -> list[Any]:
    row = list(_VALUES(check))
    for position in _AS_TEXT:
        if isinstance(value := row[position], dict):
            value = [f"{key}={item}" for key, item in value.items() if item is not None]
        row[position] = value if value is None else ", ".join(value)
    # An engine's message can hold a lone surrogate, which Arrow refuses.
    return [v.encode(errors="backslashreplace") if isinstance(v, str) else v for v in row]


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
