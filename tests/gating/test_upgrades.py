"""An upgrade passes only if it was tried on every model."""

from pathlib import Path

import pytest
import support
from registry import ONLY_THESE, register, ridge, tags
from support import run_steps, suite_file

from onnx_parity.core.releases import installed
from onnx_parity.core.results.check import Link
from onnx_parity.core.results.failure import Failure
from onnx_parity.reporting.markdown import summary
from onnx_parity.reporting.page import as_html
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


MODELS = """
import onnxruntime, pandas
from sklearn.linear_model import Ridge
ROWS = pandas.read_csv("rows.csv")
IS_NEW = onnxruntime.__version__.startswith("1.28")

def same():
    return Ridge().fit(ROWS, ROWS.a), ROWS

def changed():
    return Ridge(1 + 9 * IS_NEW).fit(ROWS, ROWS.a), ROWS

def late():
    rows = pandas.concat([ROWS] * 200 + [ROWS + 1e4], ignore_index=True)
    return (lambda x: x.a.clip(upper=9e3 + IS_NEW)), rows

def gaps():
    return (lambda x: x.a.fillna(IS_NEW * 1.0)), ROWS

def broken():
    return Ridge(-1 if IS_NEW else 1).fit(ROWS, ROWS.a), ROWS

def untried():
    raise ValueError
"""
TWICE = "[target.ort-cpu]\nengine = 'planted:slower_on_1_28'\n"


def upgrade(names, keys="", target=""):
    Path("models.py").write_text(MODELS)
    text = keys + UPGRADE.removesuffix("[[model]]\n") % "onnxruntime==1.28.0" + target
    text += "".join(f"[[model]]\nname = '{n}'\nestimator = 'models.py:{n}'\n" for n in names)
    return run_steps(suite_file(text), shards=2)


def results(report):
    return {own["case"]: own["result"] for own in report.changes.by_model}


def test_one_table_answers_for_each_model_everywhere(index, webhook, page):
    report = upgrade(["same", "changed", "broken", "untried"])
    found = results(report)
    assert found.pop("models/same") in ("same", "slower")  # two real releases may differ in speed
    assert found == {f"models/{n}": n for n in ("changed", "broken")} | {
        "models/untried": "not tried"
    }
    assert {c.kind for c in report.checks if c.fails} == {"answers", "model"}
    alert_run(report.run.id)
    Path("page.html").write_text(as_html(report))
    page.goto(Path("page.html").absolute().as_uri())
    now = installed(["onnxruntime"])["onnxruntime"]
    for text in (as_text(report), summary(report), *webhook, page.inner_text("#upgrade")):
        rows = [" ".join(line.replace("|", " ").split()) for line in text.splitlines()]
        for case, result in results(report).items():
            assert any(f"{case} {result}" in row for row in rows), text
        assert f"onnxruntime {now} to 1.28.0" in text
        assert ("one row" in text, "000 rows" in text) == (True, True)
    assert (len(webhook), page.errors) == (1, [])


def test_a_change_on_a_late_row_or_only_on_a_probe_counts(index):
    report = upgrade(["late", "gaps"])
    said = {own["case"]: (own["result"], own["why"]) for own in report.changes.by_model}
    assert {result for result, _ in said.values()} == {"changed"}
    assert "your rows" in said["models/late"][1]
    assert "the probe missing-values" in said["models/gaps"][1]


def test_a_slowdown_is_a_finding_and_fails_only_past_a_budget(index, webhook):
    report = upgrade(["same"], "strict = true\n", TWICE)
    assert (report.verdict, results(report)) == ("pass", {"models/same": "slower"})
    publish_run(report.run.id)
    alert_run(report.run.id)
    assert "1 slower" in webhook[0].partition("\n")[0]
    assert upgrade(["same"], "max_slowdown = 20\n", TWICE).verdict == "pass"
    report = upgrade(["same"], "max_slowdown = 0.2\n", TWICE)
    assert [c.kind for c in report.checks if c.fails] == ["speed"]


def test_an_upgrade_whose_sides_were_not_compared_is_incomplete(index, monkeypatch):
    done = support.do_shard
    monkeypatch.setattr(support, "do_shard", lambda r, n: n.startswith("both") or done(r, n))
    report = upgrade(["changed"])
    assert (report.verdict, results(report)) == ("incomplete", {"models/changed": "not tried"})
