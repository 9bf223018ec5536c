"""An upgrade passes only if it was tried on every model."""

import pytest
from registry import ONLY_THESE, register, ridge, tags
from support import run_steps, suite_file

from onnx_parity.core.releases import installed
from onnx_parity.core.results.check import Link
from onnx_parity.core.results.failure import Failure
from onnx_parity.reporting.terminal import as_text
from onnx_parity.runs.history.upgrading import against_installed, not_tried
from onnx_parity.runs.publishing.publish import publish_run
from onnx_parity.runs.publishing.webhook import alert_run

pytestmark = pytest.mark.usefixtures("client")
UPGRADE = ONLY_THESE + "against_installed = true\nrequirements = ['%s']\n[[model]]\n"


def test_the_suite_s_release_is_tried_over_a_model_s_pin(index, name):
    new = installed(["scikit-learn"])["scikit-learn"]
    keys = f"name = 'm'\nestimator = '{register(name, ridge())}'\ntrust = true\ndata = 'rows.csv'\n"
    keys += "repairs = true\nrequirements = ['scikit-learn==1.8.0']"
    report = run_steps(suite_file(UPGRADE % f"scikit-learn=={new}" + keys))
    [data] = (check for check in report.checks if check.inputs == "data")
    assert (report.verdict, f"ran with scikit-learn {new}," in data.message) == ("pass", True)
    assert report.changes.versions == {"scikit-learn of models/m": ["1.8.0", new]}


def test_models_that_load_on_neither_side_are_named_as_not_tried(index, name, webhook):
    uris = [register(f"{name}-{number}", ridge()) for number in range(7)]
    keys = f"estimator = 'models:/{name}-*@champion'\ndata = 'rows.csv'\n"
    for number in (0, 1):  # the others are pickles that nobody has trusted
        keys += f"[[model]]\nname = '{name}-{number}'\nestimator = '{uris[number]}'\n"
        keys += "trust = true\ndata = 'rows.csv'\nrepairs = true\n"
    report = run_steps(suite_file(UPGRADE % "onnxruntime==1.28.0" + keys))
    untried = [f"models/{name}-{number}" for number in range(2, 7)]
    assert (report.verdict, report.changes.not_tried) == ("incomplete", untried)
    assert (report.counts["missing"], "known" in report.counts) == (5, False)
    publish_run(report.run.id)
    alert_run(report.run.id)
    for text in (as_text(report), *webhook):
        assert f"ot tried: {', '.join(untried)}" in text
        assert "is a pickle" in text
    assert (len(webhook), [tags(uri) for uri in uris]) == (1, [{}] * 7)


def test_a_probe_does_not_stand_in_for_rows_that_ran_on_neither_side():
    link = Link("models/m", "export")
    side = [
        link.check("single-row", "pass", "", rows=1, differing_rows=0),
        link.failed("run", Failure("error", "row 3"), "The file does not run", "data"),
    ]
    assert side[0].has_compared
    assert not_tried(side, side, ["models/m"]) == ["models/m"]
    [check] = against_installed(side, side, ["models/m"])
    assert (check.status, "does not run" in check.message) == ("missing", True)
