"""The HTML report in a real browser, alone and inside MLflow; JUnit XML; Markdown."""

import json
import re
import signal
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import joblib
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.ensemble import RandomForestRegressor
from support import PATIENT, cli, finish, mlflow_runs, parents, run_steps, start, suite_file

from onnx_parity.core.results.check import Link
from onnx_parity.core.results.report import Report
from onnx_parity.reporting.alerts import alert_for
from onnx_parity.reporting.junit import as_junit
from onnx_parity.reporting.mlflow import tables
from onnx_parity.runs.store.objects import Store

pytestmark = pytest.mark.usefixtures("workers")
HOSTILE = '../</script><script>window.ran=1</script><img src=x onerror="window.ran=1">\'{{data}}'


@pytest.fixture
def forest():
    """A model that fails on NaN, in a column whose name is markup."""
    rows = pd.DataFrame({HOSTILE: np.linspace(0, 1, 50, dtype="f")})
    joblib.dump(
        RandomForestRegressor(3, random_state=0).fit(rows, rows[HOSTILE] ** 8), "forest.joblib"
    )
    rows.to_parquet("rows.parquet")


def test_check_writes_the_same_report_and_a_junit_file_and_a_summary(forest, page):
    files = ("--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")
    outcome = cli("check", "forest.joblib", "--data", "rows.parquet", *files)
    assert (outcome.code, "holds your model and rows" in outcome.out) == (1, True)
    page.goto(Path("r.html").absolute().as_uri())
    expect(page.locator("#new")).to_contain_text("onnx-parity check forest.joblib --data")
    root = ElementTree.parse("r.xml").getroot()
    assert (root.get("failures"), root.get("errors")) == ("1", "0")
    assert root.find(".//failure/..").get("name") == "export:ort-cpu:missing-values"
    assert Path("r.md").read_text().startswith("### Verdict: fail")


def test_junit_is_never_green_for_a_run_that_is_not():
    skipped = Link("case\x00", "export").whole("skipped", "\uffff")
    for report in (Report((skipped,)), Report((replace(skipped, status="missing"),))):
        assert ElementTree.fromstring(as_junit(report)).get("errors") == "1"


def test_users_text_stays_text_in_mlflow_and_everywhere_else(forest, page, home):
    name = json.dumps(HOSTILE)
    model = f"[[model]]\nname = {name}\nestimator = 'forest.joblib'\ndata = 'rows.parquet'"
    report = run_steps(suite_file(f"name = {name}\ntargets = []\nreserializers = []\n{model}"))
    assert cli("publish").code == 0
    [failure] = [check for check in report.checks if check.fails]
    folder = Path(failure.explanation["reproduction"]).resolve()
    assert folder.parent == home / "store/runs" / report.run.id / "reproductions"
    assert (
        ElementTree.fromstring(as_junit(report)).find("testsuite").get("name")
        == f"models/{HOSTILE}"
    )
    assert "<" not in alert_for(report, None, [])

    page.goto(Path(Store().page_url(report.run.id)).as_uri())
    expect(page.locator("#new")).to_contain_text(f"models/{HOSTILE}")
    expect(page.locator("#new")).to_contain_text(f"Smallest input: {HOSTILE}=NaN")
    assert (page.evaluate("window.ran"), page.outside, page.errors) == (None, [], [])

    [run] = parents(mlflow_runs(f"sqlite:///{home}/mlflow.db"))
    assert not re.search(r"(?<!\\)<", run.data.tags["mlflow.note.content"])
    server = start("ui")
    try:
        runs, charts = (server.stdout.readline().split()[-1] for _ in range(2))
        page.goto(charts)
        for text in (
            "Worst errors",
            "checks.failing",
            "device.coverage",
            "1 matching run",
        ):
            expect(page.get_by_text(text).first).to_be_visible(timeout=PATIENT)
        expect(page.locator(".js-plotly-plot .bars").first).to_be_visible(timeout=PATIENT)
        page.goto(runs.replace("/runs?", f"/runs/{run.info.run_id}/artifacts/report.html?"))
        inside = page.frame_locator("iframe")
        expect(inside.locator("h1")).to_have_text("✕ FAIL 1 failure.", timeout=PATIENT)
        inside.locator("select[name=status]").select_option("fail")
        expect(inside.locator("#tally")).to_have_text("1–1 of 1 check")
        assert [frame.evaluate("window.ran") for frame in page.frames] == [None] * len(page.frames)

        page.goto(runs.replace("/runs?", f"/runs/{run.info.run_id}/artifacts/not-passing.json?"))
        page.reload()
        expect(page.get_by_text("missing-values").first).to_be_visible(timeout=PATIENT)
    finally:
        server.send_signal(signal.SIGINT)
    assert finish(server).code == 0


@pytest.mark.parametrize(("limit", "name"), [(10**6, "results.json"), (10, "results.parquet")])
def test_the_table_of_checks_is_parquet_only_if_large(limit, name, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setattr(tables, "_LARGEST_AS_JSON", limit)
    link, results = Link("case", "export"), tables.Results(tmp_path)
    results.add([link.check("data", "pass", "")])
    results.add([])
    failed = link.check("zeros", "fail", "café \udc80", max_abs_error=0.5, differences=("a", "b"))
    results.add([failed.advised("Do this.")])
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")
    client = mlflow.MlflowClient()
    experiment = client.create_experiment("tables", (tmp_path / "artifacts").as_uri())
    run_id = client.create_run(experiment).info.run_id
    results.log(client, run_id)
    assert [(a.path, a.file_size < 10**5) for a in client.list_artifacts(run_id)] == [(name, True)]
    table = client.load_table(experiment, name, [run_id])
    assert list(table["status"]) == ["pass", "fail"]
    last = table.iloc[1][["message", "max_abs_error", "differences"]]
    assert list(last) == ["café \\udc80 Do this.", 0.5, "a, b"]
