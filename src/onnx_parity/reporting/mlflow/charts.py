"""Each suite's shared chart view. MLflow does not document the format; a browser test guards it."""

import json
import re
from collections.abc import Mapping
from typing import Any

from onnx_parity.core.files import safe_name
from onnx_parity.core.tracking import Connection

_VIEW = "mlflow.sharedViewState."
_MOST_FAMILIES = 5
_SECTIONS = {  # MLflow cuts a title after some 35 characters
    "Verdicts, without narrowed runs": ["passed", "checks.failing"],
    "Changes": ["changes.new", "changes.lost"],
    "Coverage": ["checks.missing", "device.coverage"],
    "Duration": ["seconds.total"],
}
_ERRORS = "Worst error by family, in ppm"


def as_key(name: str) -> str:
    """Return a name that is safe in a metric's key, a tag's, a search and a link."""
    return safe_name(re.sub(r"[^A-Za-z0-9_-]", "/", name))


def link(connection: Connection, series: str, base: str | None = None) -> str:
    return f"{connection.link(base)}&viewStateShareKey={series}&compareRunsMode=CHART"


def newest_series(connection: Connection) -> str:
    runs = connection.client.search_runs(
        [connection.experiment_id], "tags.series != ''", max_results=1
    )
    return str(runs[0].data.tags["series"]) if runs else "nightly"


def exist(connection: Connection, series: str) -> bool:
    return _VIEW + series in connection.client.get_experiment(connection.experiment_id).tags


def provision(connection: Connection, series: str, errors: Mapping[str, float]) -> None:
    """Save the chart view. Its one chart of errors has the newest run's worst families."""
    view = _view(series, sorted(errors, key=errors.__getitem__, reverse=True)[:_MOST_FAMILIES])
    connection.client.set_experiment_tag(connection.experiment_id, _VIEW + series, view)


def _view(series: str, errors: list[str]) -> str:
    charts: list[dict[str, Any]] = [
        {"uuid": f"{n}.{m}", "type": "BAR", "metricKey": key, "metricSectionId": str(n)}
        for n, keys in enumerate(_SECTIONS.values())
        for m, key in enumerate(keys)
    ]
    sections = [(name, {"columns": 2}) for name in _SECTIONS]
    if errors:
        chart = {"uuid": "errors", "type": "BAR", "metricSectionId": str(len(sections))}
        charts.append({**chart, "metricKey": errors[0], "selectedMetricKeys": errors})
        sections.append((_ERRORS, {"columns": 1, "cardHeight": 800}))
    state = {
        "searchFilter": f"tags.series = '{series}'",
        "runsHiddenMode": "FIRST_10_RUNS",
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": str(n), "name": name, "display": True, "isReordered": True, **size}
            for n, (name, size) in enumerate(sections)
        ],
        "compareRunCharts": charts,
    }
    return json.dumps(state, separators=(",", ":"))
