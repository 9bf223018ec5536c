"""The HTML report in a real browser: each thing that a reader comes to it for."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pytest
from playwright.sync_api import expect
from registry import ONLY_THESE, forest, write_rows
from ruined_networks import node_named, with_idle_input
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import cli, published, run_steps, suite_file

import onnx_parity
from onnx_parity.catalogue.networks import network, rows_for, shrunk
from onnx_parity.core.results.check import Link
from onnx_parity.core.results.report import CaseRecord, Report
from onnx_parity.core.suites.loading import load_suite
from onnx_parity.reporting.page import as_html
from onnx_parity.runs.execution.shards import do_shard
from onnx_parity.runs.history.nights import trend_of
from onnx_parity.runs.judging.judge import judge_run
from onnx_parity.runs.planning.plan import make_plan, new_run_id
from onnx_parity.runs.planning.sharding import ShardPolicy
from onnx_parity.runs.store.objects import Store

pytestmark = pytest.mark.usefixtures("workers")
PHONE = {"width": 390, "height": 800}


def visit(page, report, trend=(), **more):
    path = Path(f"{len(list(Path().glob('*.html')))}.html").absolute()
    path.write_text(as_html(report, trend, **more))
    page.goto(path.as_uri())


NIGHTS = """
    name = "nights"
    cases = ["sklearn/{Ridge,PCA}/f32"]
    reserializers = ["protobuf", "json"]
    probes = []
    targets = ["next", "ort-webgpu"]
    [target.next]
    engine = "%s"
"""


def test_a_series_of_whole_runs(page, software_gpu, monkeypatch):
    """It comes first, so that the workers start with the software GPU's settings."""
    for name, value in software_gpu.items():
        monkeypatch.setenv(name, value)

    def night(engine, *, without="no pool", **flags):
        suite, run_id = load_suite(suite_file(NIGHTS % engine), **flags), new_run_id()
        shards = make_plan(run_id, Store().put_suite(suite.model_dump()), [], ShardPolicy(1, 1e9))
        for shard in (shard.name for shard in shards if without not in shard.name):
            do_shard(run_id, shard)
        judge_run(run_id, {})
        report = published(Store().get_report(run_id))
        visit(page, report, trend_of(Store(), report))
        return report

    def shows(part, text):
        expect(page.locator(part)).to_contain_text(text)

    healthy, broken = "onnxruntime", "planted:scales_outputs"
    night(healthy)
    shows("#device", "software GPU")
    first = night("planted:drifts")
    shows("#changes", "2 drifted")
    night(healthy, reserializers=["planted:change_weight"])
    shows("#narrowed", "These did not run: protobuf, json.")
    shows("#changes", "reserializersprotobuf, jsonplanted:change_weight")
    night(broken)
    shows("h1", "2 new failures")
    shows("#changes", f"UTC (pass, {first.run.id})")
    shows("#left-out", "--reserializer chose planted:change_weight")
    shows("#trend", "Not shown: 1 narrowed run, of which 1 did not pass.")
    _, *accepting = shlex.split(page.locator("#new .todo code").last.inner_text())
    assert "Accepted 1 failing" in cli(*accepting, "--to", "accepted.toml").out
    night(broken)
    shows("h1", "2 still failing")
    night(healthy)
    shows("h1", "2 fixed")
    night(broken)
    shows("#new", "flaky")
    night(healthy, without="gpu")
    shows("h1", "INCOMPLETE")
    night(healthy, without="gpu")
    shows("#left-out", "it is incomplete")
    assert page.errors == []


def test_the_filters_on_a_report_of_the_nightlys_size_checks(page):
    cases = [CaseRecord(f"case-{n}", f"family-{n % 20}") for n in range(4000)]
    checks = [
        Link(case.id, "runtime", f"target-{t}").check(f"inputs-{i}", "pass", "", differing_rows=0)
        for case in cases
        for t in range(10)
        for i in range(5)
    ]
    wrong = {"status": "fail", "cause": "wrong", "finding": "It is off.", "points": [[1, 2, 1]]}
    checks[-1] = replace(checks[-1], **wrong)
    checks[:8] = [
        Link("case-0", "runtime", f"target-{t}").whole("skipped", "No kernel.") for t in range(8)
    ]
    visit(page, Report(tuple(checks), cases=tuple(cases)), command="again")
    expect(page.locator("#skipped")).to_contain_text("target-2 and 5 more")
    tally = page.locator("#tally")
    expect(tally).to_have_text("1–25 of 200,000 checks")
    expect(page.locator("h1")).to_have_text("✕ FAIL 1 failure.")
    expect(page.locator("#new")).to_contain_text("It is off.To run this check again:again")
    expect(page.locator("#new svg .differs")).to_have_count(1)
    assert page.locator("*").count() < 2000

    cell = page.get_by_role("button", name="family-19 on target-9: 1 fail, 999 pass")
    expect(cell).to_have_text("999 of 1,000✕ 1 fail")
    fine, failing = (bar.bounding_box()["width"] for bar in cell.locator("i").all())
    assert fine > 10 * failing > 0
    cell.click()
    expect(tally).to_have_text("1–25 of 1,000 checks")
    page.locator("select[name=status]").select_option("fail")
    expect(tally).to_have_text("1–1 of 1 check")
    page.go_back()
    expect(tally).to_have_text("1–25 of 1,000 checks")
    expect(page.locator("select[name=status]")).to_have_value("")
    page.go_forward()
    page.reload()
    expect(tally).to_have_text("1–1 of 1 check")
    assert page.url.endswith("#status=fail&family=family-19&column=target-9")
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Search").fill("case-1999: inputs-0")
    expect(tally).to_have_text("1–10 of 10 checks")

    page.locator("#map button[tabindex='0']").focus()
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    chosen = [page.locator(f"select[name={name}]").input_value() for name in ("family", "column")]
    assert chosen == ["family-1", "target-0"]

    page.set_viewport_size(PHONE)
    page.get_by_role("button", name="Clear").click()
    page.locator("#checks button.id").first.click()
    boxes = [
        page.locator(part).first.bounding_box()
        for part in ("#map button.fail", "#checks .todo", "#checks .detail")
    ]
    assert all(0 <= box["x"] < box["x"] + box["width"] <= PHONE["width"] for box in boxes)
    assert page.locator("#checks button.id").first.bounding_box()["height"] < 25
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    assert (page.outside, page.errors) == ([], [])


def test_a_known_fault_has_its_reason_and_search_finds_it(page):
    cases = "sklearn/{IsolationForest/bootstrap=True,LinearD*/binary-f32,*SVC/binary-f32}"
    report = run_steps(suite_file(f"cases = ['{cases}']\ntargets = []\nreserializers = []"))
    visit(page, report)
    known = page.locator("#known details", has_text="linear discriminant").first
    expect(known).to_contain_text("checks of")
    known.locator("summary").click()
    expect(known.get_by_role("link")).to_have_attribute(
        "href", report.known_faults["lda-two-classes"]["link"]
    )
    for words in ("svm", "LinearClassifier", "tree-nan-routing"):
        page.get_by_label("Search").fill(words)
        expect(page.locator("#tally")).to_contain_text("1–")
    page.locator("#checks button.id").first.click()
    expect(page.locator("#checks .detail")).to_contain_text("NaN always takes the false branch")
    expect(page.locator("#checks .todo")).to_contain_text("The command export repairs it")
    expect(page.locator("#basis")).to_contain_text("vectors")
    expect(page.locator("#basis")).not_to_contain_text("leaves")  # that forest's file is wrong
    assert page.errors == []


def test_a_failure_ends_with_a_command_that_works(page):
    rows = np.random.default_rng(0).normal(1e4, 1, (300, 3))
    model = make_pipeline(StandardScaler(), RandomForestRegressor(5, random_state=0))
    joblib.dump(model.fit(rows, rows.sum(axis=1) - 3e4), "my model.joblib")
    np.save("rows.npy", rows)
    assert cli("check", "my model.joblib", "--data", "rows.npy", "--html", "r.html").code == 1
    page.goto(Path("r.html").absolute().as_uri())
    expect(page.locator("#new .detail > div > :last-child").first).to_have_class("todo")
    expect(page.locator("h1")).to_contain_text("The stock converter's file differs from the model")
    expect(page.locator("main")).not_to_contain_text(re.compile("Verified|Feed it|rests on"))
    assert cli(*shlex.split(page.locator("#new .command").first.inner_text())[1:]).code == 1
    _, *words = shlex.split(page.locator("#new .todo code").first.inner_text())
    assert cli(*words, "--html", "r.html").code == 0
    page.reload()
    expect(page.locator("#basis")).to_contain_text(re.compile("Verified.*Repairs:.*Feed it"))


def test_a_night_without_a_gpu_says_so_and_which_estimators_are_safe(page):
    names = ["{Ridge,RandomForestRegressor}/f32", "KNeighborsRegressor/{f32,metric=canberra}"]
    cases = [f"{{sklearn,repaired}}/{own}" for own in (*names, "*SVC/multiclass-probability=True")]
    targets = ["ort-cpu-unoptimized", "reference", "ort-cuda", "ort-cuda-tf32"]
    report = run_steps(suite_file(f"cases = {cases}\ntargets = {targets}\nreserializers = []"))
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(page, report)
    expect(page.locator("h1")).to_contain_text("ort-cuda, ort-cuda-tf32 did not run.")
    expect(page.locator("#idle")).to_contain_text("ort-cuda cannot start")
    expect(page.locator("#known h3").last).to_contain_text("In the reference evaluator")

    def row(name):
        return page.locator("#estimators tr", has=page.get_by_role("link", name=name, exact=True))

    for name, labels in {
        "Ridge": ["✓ Safe", "✓ Safe"],
        "RandomForestRegressor": ["✕ Not safe", "✓ Safe"],
        "SVC": ["✓ Safe", "✓ Safe"],  # the reference evaluator is wrong on both
        "KNeighborsRegressor": ["△ Works in part, with warnings", "△ Safe where it works"],
    }.items():
        expect(row(name).locator("td > .badge")).to_have_text(labels)
    expect(row("Ridge").locator(".place")).to_have_text(["✓ ort-cpu", "✓ ort-cpu-unoptimized"] * 2)

    tally, search = page.locator("#estimator-tally"), page.get_by_label("Find an estimator")
    search.fill("svc")
    expect(page.locator("#estimators tbody th")).to_have_text(["SVC", "NuSVC"])
    search.fill("tsne")
    expect(tally).to_contain_text("this run says nothing about it")
    search.fill("forest")
    page.get_by_role("link", name="RandomForestRegressor").click()
    address = page.url
    assert address.endswith("#estimator=RandomForestRegressor")
    page.goto("about:blank")
    page.set_viewport_size(PHONE)
    page.goto(address)
    expect(tally).to_have_text("1 of 5")
    expect(row("RandomForestRegressor")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.locator("#estimators summary", has_text="Trees and forests on missing values").click()
    page.locator("#estimators").get_by_role("button", name="List its checks").click()
    assert set(page.locator("#checks button.id").all_inner_texts()) == {
        "sklearn/RandomForestRegressor/f32"
    }
    assert page.errors == []


@pytest.mark.usefixtures("servers")
def test_a_teams_models_have_that_table_and_each_command_of_their_page_runs(page):
    write_rows()
    joblib.dump(forest(), "forest.joblib")
    table = "[[model]]\nname = '%s'\nestimator = 'forest.joblib'\ndata = 'rows.csv'\n"
    suite = f"explain_seconds = 0\n{ONLY_THESE}{table % 'stock'}{table % 'ours'}repairs = true"
    visit(page, run_steps(suite_file(suite)))
    expect(page.locator("header")).to_contain_text("Failing: stock.")
    expect(page.locator("#estimators tbody th")).to_have_text(["models/ours", "models/stock"])
    expect(page.locator("#estimators td > .badge")).to_have_text(
        ["– Not checked", "✓ Safe", "✕ Not safe", "– Not checked"]
    )
    shown = page.locator("#new code, #new .command").all_inner_texts()
    commands = [shlex.split(text)[1:] for text in shown if text.startswith("onnx-parity ")]
    codes = {words[0]: cli(*words).code for words in commands}
    assert codes == {"run": 1, "export": 0, "explain": 0, "accept": 0}


def test_the_loss_of_a_quantized_file_has_the_figures_of_the_json_and_a_plot(page):
    name, rows = "<b>second</b>", rows_for("perceptron", 200)
    full = with_idle_input(network("perceptron"), "second_node", value=0, weight=100)
    node_named(full, "second_node").name = name
    report = onnx_parity.compare(full, shrunk(full, "dynamic", rows), rows)
    loss = report.to_dict()["checks"][0]["loss"]
    page.set_viewport_size(PHONE)
    visit(page, report)

    cells = page.locator("#loss tbody td").all_inner_texts()
    figures = loss["outputs"]["logits"]
    assert float(cells[1]) == pytest.approx(figures["agreement"], rel=0.05, abs=0.01)
    assert float(cells[2].rstrip("%")) == pytest.approx(100 * figures["same_labels"], abs=1)
    assert cells[4].startswith(f"{figures['worst_rows'][0]['row']} (")
    expect(page.locator("#loss .costs .id").first).to_contain_text(name)
    widths = [bar.bounding_box()["width"] for bar in page.locator("#loss .fill").all()]
    assert len(widths) == len(loss["layers"]) == 4
    assert widths[0] > 20 * max(widths[1:])
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
