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
from playwright.sync_api import expect, sync_playwright
from sklearn.ensemble import RandomForestRegressor
from support import cli, finish, mlflow_runs, parents, run_steps, start, suite_file

from onnx_parity.core.results.check import Link
from onnx_parity.core.results.report import CaseRecord, Report
from onnx_parity.reporting.alerts import alert_for
from onnx_parity.reporting.junit import as_junit
from onnx_parity.reporting.page import as_html
from onnx_parity.runs.store import Store

pytestmark = pytest.mark.usefixtures("workers")
HOSTILE = '../</script><script>window.ran=1</script><img src=x onerror="window.ran=1">\'{{data}}'
PATIENT = 90_000  # milliseconds


@pytest.fixture(scope="module")
def browser(needs):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    """A page that can reach nothing but this machine, and notes what else it asks for."""
    page = browser.new_page(viewport={"width": 1800, "height": 2200})
    page.set_default_timeout(PATIENT)
    page.outside, page.errors = [], []

    def refuse(route):
        page.outside.append(route.request.url)
        route.abort()

    page.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), refuse)
    page.on("pageerror", lambda error: page.errors.append(error))
    yield page
    page.close()


def test_the_filters_on_a_hundred_thousand_checks(page):
    cases = [CaseRecord(f"case-{n}", f"family-{n % 20}") for n in range(2000)]
    checks = [
        Link(case.id, "runtime", f"target-{t}").check(f"inputs-{i}", "pass", "", differing_rows=0)
        for case in cases
        for t in range(10)
        for i in range(5)
    ]
    wrong = {"status": "fail", "cause": "wrong", "message": "It is off.", "points": [[1, 2, 1]]}
    checks[-1] = replace(checks[-1], **wrong)
    Path("r.html").write_text(as_html(Report(tuple(checks), cases=tuple(cases)), command="again"))
    page.goto(Path("r.html").absolute().as_uri())
    tally = page.locator("#tally")
    expect(tally).to_have_text("1–25 of 100,000 checks")
    expect(page.locator("h1")).to_have_text("✕ FAIL 1 failure")
    expect(page.locator("#new")).to_contain_text("It is off.again")
    expect(page.locator("#new svg .differs")).to_have_count(1)
    assert page.locator("*").count() < 2000

    page.get_by_role("button", name="family-19 on target-9: 1 fail, 499 pass").click()
    expect(tally).to_have_text("1–25 of 500 checks")
    page.locator("select[name=status]").select_option("fail")
    expect(tally).to_have_text("1–1 of 1 check")
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Search").fill("case-1999: inputs-0")
    expect(tally).to_have_text("1–10 of 10 checks")

    page.locator("#map button[tabindex='0']").focus()
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    chosen = [page.locator(f"select[name={name}]").input_value() for name in ("family", "column")]
    assert chosen == ["family-1", "target-1"]
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    assert (page.outside, page.errors) == ([], [])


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
            "Worst error by family",
            "checks.failing",
            "device.coverage",
            "1 matching run",
        ):
            expect(page.get_by_text(text).first).to_be_visible(timeout=PATIENT)
        expect(page.locator(".js-plotly-plot .bars").first).to_be_visible(timeout=PATIENT)
        page.goto(runs.replace("/runs?", f"/runs/{run.info.run_id}/artifacts/report.html?"))
        inside = page.frame_locator("iframe")
        expect(inside.locator("h1")).to_have_text("✕ FAIL 1 failure", timeout=PATIENT)
        inside.locator("select[name=status]").select_option("fail")
        expect(inside.locator("#tally")).to_have_text("1–1 of 1 check")
        assert [frame.evaluate("window.ran") for frame in page.frames] == [None] * len(page.frames)
    finally:
        server.send_signal(signal.SIGINT)
    assert finish(server).code == 0
