"""Each suite's shared chart view, and the experiment's description, which explains it.

MLflow does not document the view's format; a browser test guards it.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from onnx_parity.core.files import safe_name
from onnx_parity.core.listing import listed
from onnx_parity.core.tracking import Connection
from onnx_parity.reporting.markdown import plain
from onnx_parity.reporting.mlflow.descriptions import TAG, with_our_part

_VIEW = "mlflow.sharedViewState."
_MOST_FAMILIES, _MOST_SUITES = 5, 10
# A chart's own title can only be its metric, so each has a section whose name says it in words.
# At 1280 pixels, beside its side panels, MLflow cuts such a name after some 15 characters.
_CHARTS = {
    "passed": ("Did it pass?", "1 for a pass, and 0 for a run that failed or is incomplete"),
    "checks.failing": ("Failing checks", "new and old failures, without the known faults"),
    "changes.new": ("New failures", "checks that fail, and did not in the last complete run"),
    "changes.lost": ("Lost checks", "those that compared values in that run, and do not now"),
    "checks.missing": ("Missing checks", "those without a result; a run with one cannot pass"),
    "device.coverage": ("Share on GPUs", "of the cases, on a real or a software GPU, from 0 to 1"),
    "seconds.total": ("Seconds taken", "from the plan to the verdict"),
}
_ERRORS = "Worst errors"
_ABOUT_ERRORS = (
    "of the five worst families, the largest difference on real rows, in millionths of the "
    "output's scale"
)
_OPENING = (
    "Each run checks whether ONNX files compute what their models do. Its name has its date, its "
    "verdict, its time in UTC and its suite. Green passed, red failed, and purple is incomplete. "
    "Open a run to read what it found, and what did not run."
)


def as_key(name: str) -> str:
    """Return a name that is safe in a metric's key, a tag's, a search and a link."""
    return safe_name(re.sub(r"[^A-Za-z0-9_-]", "/", name))


def link(connection: Connection, series: str, base: str | None = None) -> str:
    return connection.link(base) + _query(series)


def _query(series: str) -> str:
    return f"&viewStateShareKey={series}&compareRunsMode=CHART"


def newest_series(connection: Connection) -> str:
    runs = connection.client.search_runs(
        [connection.experiment_id], "tags.series != ''", max_results=1
    )
    return str(runs[0].data.tags["series"]) if runs else "nightly"


def exist(connection: Connection, series: str) -> bool:
    return _VIEW + series in connection.client.get_experiment(connection.experiment_id).tags


def provision(connection: Connection, series: str, errors: Mapping[str, float]) -> None:
    """Save the chart view. Its one chart of errors has the newest run's worst families."""
    client, experiment = connection.client, connection.experiment_id
    view = _view(series, sorted(errors, key=errors.__getitem__, reverse=True)[:_MOST_FAMILIES])
    client.set_experiment_tag(experiment, _VIEW + series, view)
    describe_experiment(connection)


def describe_experiment(connection: Connection) -> None:
    client, experiment = connection.client, connection.experiment_id
    tags = client.get_experiment(experiment).tags
    suites = (key.removeprefix(_VIEW) for key in sorted(tags) if key.startswith(_VIEW))
    views = [
        f"[{plain(series)}]({connection.page()}{_query(series)})"
        for series in suites
        if re.fullmatch(r"[\w-]+", series)
    ]
    old, title = tags.get(TAG, ""), "open this for what the runs and charts mean"
    if (new := with_our_part(old, title, _explanation(views))) != old:
        client.set_experiment_tag(experiment, TAG, new)


def _explanation(views: list[str]) -> list[str]:
    charts = [f"- **{title}** (`{key}`): {about}." for key, (title, about) in _CHARTS.items()]
    charts.append(f"- **{_ERRORS}** (`error_ppm`): {_ABOUT_ERRORS}.")
    about = (
        "A suite's charts have a bar for each of its last ten whole runs, the newest on top. A "
        "narrowed run is left out."
    )
    links = [f"The charts of each suite: {listed(views, _MOST_SUITES)}."] if views else []
    return [_OPENING, about, "\n".join(charts), *links]


def _view(series: str, errors: list[str]) -> str:
    charts: list[dict[str, Any]] = [
        {"uuid": key, "type": "BAR", "metricKey": key, "metricSectionId": str(n)}
        for n, key in enumerate(_CHARTS)
    ]
    sections = [(title, 360) for title, _ in _CHARTS.values()]
    if errors:
        chart = {"uuid": "errors", "type": "BAR", "metricSectionId": str(len(sections))}
        charts.append({**chart, "metricKey": errors[0], "selectedMetricKeys": errors})
        sections.append((_ERRORS, 800))
    state = {
        "searchFilter": f"tags.series = '{series}'",
        "runsHiddenMode": "FIRST_10_RUNS",
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": str(n), "name": name, "display": True, "isReordered": True}
            | {"columns": 1, "cardHeight": height}
            for n, (name, height) in enumerate(sections)
        ],
        "compareRunCharts": charts,
    }
    return json.dumps(state, separators=(",", ":"))
