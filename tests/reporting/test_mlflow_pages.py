"""MLflow's own pages in a real browser, on a laptop. Links are clicked, and printed calls run."""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import services
from playwright.sync_api import expect
from registry import ROWS, register, ridge, write_rows
from support import PATIENT, cli, finish, run_steps, start, suite_file

from onnx_parity.reporting.mlflow.descriptions import TAG, code, has_our_part, with_our_part
from onnx_parity.runs.publishing.publish import publish_run

pytestmark = pytest.mark.usefixtures("workers")
NIGHTS = """
    name = "nights"
    cases = ["sklearn/StandardScaler/smoke-iris", "sklearn/Ridge/f32"]
    reserializers = []
    targets = ["next", "ort-cuda"]
    [target.next]
    engine = "%s"
"""
SERVE = """
import pandas as pd

def predict(rows):
    return rows["a"] * pd.to_datetime(rows["day"], format="%Y-%m-%d").dt.month + OFFSET
"""


@pytest.fixture
def site(page, home, monkeypatch):
    """Return a function that starts `onnx-parity ui`, and gives the address of its runs."""
    home.mkdir()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    mlflow.set_tracking_uri(f"sqlite:///{home}/mlflow.db")
    page.set_viewport_size({"width": 1280, "height": 800})
    servers = []

    def serve():
        servers.append(start("ui", "--port", *services.free_ports(1)))
        return servers[0].stdout.readline().split()[-1]

    yield serve
    for server in servers:
        server.send_signal(signal.SIGINT)
        finish(server)


def sees(page, text):
    expect(page.get_by_text(text).first).to_be_visible(timeout=PATIENT)


def follow(page, name):
    """Click a link. MLflow opens those of a description in a new tab."""
    link = page.get_by_role("link", name=name).first
    if link.get_attribute("target") != "_blank":
        link.click()
        return page
    with page.expect_popup() as opened:
        link.click()
    opened.value.set_default_timeout(PATIENT)
    return opened.value


def run_blocks(page):
    """Run each call and command that the page shows, as it is written there."""
    done = []
    for block in page.locator("pre:has(code)").all_inner_texts():
        if block.startswith("onnx-parity "):
            outcome = cli(*shlex.split(block)[1:])
            done.append((outcome.code, outcome.out))
        else:
            outcome = subprocess.run([sys.executable, "-c", block], capture_output=True, text=True)
            done.append((outcome.returncode, outcome.stdout))
    return done


def test_the_charts_a_run_and_a_logged_model_say_it_in_words(page, site):
    for engine in ("onnxruntime", "planted:scales_outputs"):
        publish_run(run_steps(suite_file(NIGHTS % engine)).run.id)
    page.goto(site())
    sees(page, "open this for what the runs and charts mean")
    page.locator("[data-component-id$='metadata_editor.expand_button']").click()
    sees(page, "1 for a pass, and 0 for a run that failed")
    charts = follow(page, re.compile("^nights$"))
    sees(charts, "2 matching runs")
    expect(charts.locator(".js-plotly-plot .bars").first).to_be_visible(timeout=PATIENT)

    is_whole = "node => node.scrollWidth <= node.clientWidth"
    for title in ("Did it pass?", "Failing checks", "Missing checks", "Share on GPUs", "passed"):
        heading = charts.get_by_text(title, exact=True).last
        heading.scroll_into_view_if_needed()
        assert heading.evaluate(is_whole), title
    for verdict in ("fail", "pass"):
        name = charts.get_by_role("link", name=re.compile(rf"^\d{{4}}-\d\d-\d\d {verdict} ")).first
        seen = """node => {
            const text = document.createTreeWalker(node, NodeFilter.SHOW_TEXT).nextNode();
            const range = new Range();
            range.setStart(text, 0), range.setEnd(text, "2027-01-02 pass".length);
            return range.getBoundingClientRect().right + 15
                < node.closest(".ag-cell").getBoundingClientRect().right;
        }"""
        assert name.evaluate(seen)

    run = follow(charts, re.compile(r"^\S+ fail "))
    sees(run, "new failures. ort-cuda did not run.")
    report = follow(run, "Open the report")
    expect(report.frame_locator("iframe").locator("h1")).to_contain_text("FAIL", timeout=PATIENT)
    run.get_by_text("Show more").click()
    sees(follow(run, "linear_model"), "Failing or without a result: sklearn/Ridge/f32")

    page.goto(page.url.partition("/runs")[0] + "/models?workflowType=machine_learning")
    page.get_by_role("link", name="sklearn-StandardScaler-smoke-iris").last.click()
    sees(page, "onnx-parity: fail, in a later check")
    sees(page, "X: float32 [N, 4]")
    sees(follow(page, "a later run"), "Verdict: fail")


def test_a_registered_file_says_what_it_was_verified_against_for_as_long_as_that_holds(page, site):
    rows = ROWS.assign(day=pd.date_range("2024-01-01", periods=80).strftime("%Y-%m-%d"))
    rows.to_csv("rows.csv", index=False)
    Path("serve.py").write_text(SERVE.replace("OFFSET", "0"))
    exporting = ("export", "serve.py:predict", "--data", "rows.csv", "-o", "m.onnx")
    assert cli(*exporting, "--register", "served").code == 0
    base = site().partition("#")[0]
    page.goto(f"{base}#/models/served/versions/1")
    sees(page, "verified against serve.py:predict, a model outside MLflow, with 80 rows")
    (called, printed), (gated, _) = run_blocks(page)
    assert (called, gated) == (0, 0)
    assert np.isfinite([float(word) for word in re.findall(r"-?\d+\.\d*", printed)]).sum() == 5
    sees(follow(page, re.compile(r"^\d{8}-")), "The file agrees with the model on 80 rows")

    page.goto(f"{base}#/experiments/1/models?workflowType=machine_learning")
    page.get_by_role("link", name="models-serve-predict").click()
    sees(page, "onnx-parity: pass, on")
    sees(page, "It takes a: float64 [N, 1], day: string [N, 1].")
    assert [code for code, _ in run_blocks(page)] == [0]

    client = mlflow.MlflowClient()
    version = client.get_model_version("served", "1")
    client.update_model_version("served", "1", f"{version.description}\n\nOwned by payments.")
    Path("serve.py").write_text(SERVE.replace("OFFSET", "100"))
    checking = ("check", "serve.py:predict", "models:/served/1", "--data", "rows.csv", "--log")
    assert cli(*checking).code == 1
    page.goto(f"{base}#/models/served/versions/1")
    page.reload()
    sees(page, "Do not serve this version.")
    sees(page, "Owned by payments.")
    expect(page.get_by_text(re.compile("verified against|load_model"))).to_have_count(0)
    assert [code for code, _ in run_blocks(page)] == [1]
    logged = client.get_logged_model(version.source.rpartition("/")[2])
    assert logged.tags[TAG].startswith("**onnx-parity: fail")


def test_a_teams_own_description_of_its_model_is_left_as_it_is(servers):
    mlflow.set_tracking_uri(os.environ["MLFLOW_TRACKING_URI"])
    write_rows()
    client, uris = mlflow.MlflowClient(), [register("described", ridge()) for _ in range(2)]
    client.update_model_version("described", "1", "Ours.")
    for uri in uris:
        checking = ("check", uri, "--data", "rows.csv", "--trust", "--log", "--atol", "5")
        assert cli(*checking).code == 0
    own, ours = (client.get_model_version("described", n).description for n in "12")
    assert own == "Ours."
    assert ours.startswith("**onnx-parity: pass with relaxed settings")
    assert "verified" not in ours
    assert cli(*shlex.split(re.search("onnx-parity (gate .*)", ours)[1])).code == 0


def test_our_part_of_a_description_gives_way_to_what_people_wrote():
    theirs = "x" * 4800
    short = with_our_part(theirs, "pass", ["a" * 50, "b" * 500])
    assert ("a" * 50 in short, "b" * 500 in short, short.endswith(theirs)) == (True, False, True)
    crowded = with_our_part(short + "y" * 200, "fail", [])
    assert ("pass" in crowded, theirs + "y" * 200 in crowded) == (False, True)
    assert code("sh", "a ``` b").startswith("````sh\n")


@pytest.mark.parametrize("kept", [slice(1, None), slice(None, -1)])
def test_an_earlier_verdict_that_was_edited_is_marked_as_outdated(kept):
    edited = "\n\n".join([*with_our_part("", "pass", ["Verified."]).split("\n\n")[kept], "Mine."])
    assert has_our_part(edited)
    text = with_our_part(with_our_part(edited, "relaxed", []), "fail", ["Do not serve."])
    assert text.startswith("**onnx-parity: fail**")
    assert (text.count("**onnx-parity"), "outdated" in text.lower()) == (1, True)
    assert text.endswith("Mine.")
