"""Each suite's shared chart view. MLflow does not document the format; a browser test guards it."""

import json
import re
from collections.abc import Iterable

from onnx_parity.core.files import safe_name
from onnx_parity.core.tracking import Connection

_LARGEST_TAG = 5000
_SECTIONS = {
    "Failures": ["checks.failing", "changes.new"],
    "Coverage": ["checks.missing", "device.coverage"],
    "Duration": ["seconds.total"],
}
_ERRORS = "Worst error by family"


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


def provision(connection: Connection, series: str, error_metrics: Iterable[str]) -> None:
    """Save the chart view, keeping the charts of earlier runs as far as the size limit allows."""
    tag = f"mlflow.sharedViewState.{series}"
    stored = connection.client.get_experiment(connection.experiment_id).tags.get(tag)
    try:
        charts = json.loads(stored or "")["compareRunCharts"]
        earlier = [c["metricKey"] for c in charts if c["metricSectionId"] == str(len(_SECTIONS))]
    except (ValueError, KeyError, TypeError):
        earlier = []
    errors = list(dict.fromkeys([*earlier, *error_metrics]))
    while len(view := _view(series, sorted(errors))) > _LARGEST_TAG:
        errors.pop()
    if view != stored:
        connection.client.set_experiment_tag(connection.experiment_id, tag, view)


def _view(series: str, errors: list[str]) -> str:
    sections = list({**_SECTIONS, _ERRORS: errors}.items())
    state = {
        "searchFilter": f"tags.series = '{series}'",
        "runsHiddenMode": "FIRST_10_RUNS",
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": str(n), "name": name, "display": True, "isReordered": True, "columns": 2}
            for n, (name, _) in enumerate(sections)
        ],
        "compareRunCharts": [
            {"uuid": f"{n}.{m}", "type": "BAR", "metricKey": key, "metricSectionId": str(n)}
            for n, (_, keys) in enumerate(sections)
            for m, key in enumerate(keys)
        ],
    }
    return json.dumps(state, separators=(",", ":"))
