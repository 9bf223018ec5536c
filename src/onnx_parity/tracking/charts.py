"""The shared chart view. MLflow does not document its format; a browser test guards it."""

import json
from collections.abc import Iterable

from onnx_parity.tracking.connection import Connection

_KEY = "onnx-parity"
_TAG = f"mlflow.sharedViewState.{_KEY}"
_LARGEST_TAG = 5000
_SECTIONS = {
    "Verdict": ["checks.failing", "changes.new", "checks.missing"],
    "GPU coverage and duration": ["checks.on_device", "device.coverage", "seconds.total"],
}
_ERRORS = "Worst error by family"
_RUNS = "tags.level = 'run' and tags.narrowed = 'false'"


def link(connection: Connection, base: str | None = None) -> str:
    return f"{connection.link(base)}&viewStateShareKey={_KEY}&compareRunsMode=CHART"


def provision(connection: Connection, error_metrics: Iterable[str]) -> None:
    """Write the view. It keeps the families that earlier runs brought, for as many as fit."""
    stored = connection.client.get_experiment(connection.experiment_id).tags.get(_TAG)
    try:
        charts = json.loads(stored or "")["compareRunCharts"]
        earlier = [chart["metricKey"] for chart in charts if chart["metricSectionId"] == "2"]
    except (ValueError, KeyError, TypeError):
        earlier = []
    errors = list(dict.fromkeys([*earlier, *error_metrics]))
    while len(view := _view(sorted(errors))) > _LARGEST_TAG:
        errors.pop()
    if view != stored:
        connection.client.set_experiment_tag(connection.experiment_id, _TAG, view)


def _view(errors: list[str]) -> str:
    sections = list({**_SECTIONS, _ERRORS: errors}.items())
    state = {
        "searchFilter": _RUNS,
        "runsHiddenMode": "FIRST_20_RUNS",
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": str(n), "name": name, "display": True, "isReordered": True}
            for n, (name, _) in enumerate(sections)
        ],
        "compareRunCharts": [
            {"uuid": f"{n}.{m}", "type": "BAR", "metricKey": key, "metricSectionId": str(n)}
            for n, (_, keys) in enumerate(sections)
            for m, key in enumerate(keys)
        ],
    }
    return json.dumps(state, separators=(",", ":"))
