"""Every surface leads with the answer, and claims no more than happened, in each state."""

import re
from dataclasses import replace

import onnx
import pytest
from registry import ROWS, forest, ridge, wrong_on_the_last_row
from support import published, run_steps, suite_file

import onnx_parity
from onnx_parity.core.results.check import Link
from onnx_parity.core.results.report import CaseRecord, Changes, Report, RunInfo
from onnx_parity.core.results.totals import Totals
from onnx_parity.reporting import markdown
from onnx_parity.reporting.alerts import alert_for
from onnx_parity.reporting.answer import answer_of
from onnx_parity.reporting.estimators import Estimators
from onnx_parity.reporting.terminal import as_text

pytestmark = pytest.mark.usefixtures("workers")
APPROVAL = re.compile(r"Verified|Feed it|is right|rests on")
RUN = RunInfo("run", "suite", 0, False, [], 0, {}, {}, source="suite.toml")
EXPORT, GPU = Link("models/m", "export"), Link("models/m", "runtime", "ort-cuda")
AGREES = EXPORT.check("data", "pass", "", rows=9, differing_rows=0)
DIFFERS = replace(AGREES, status="fail", cause="wrong", differing_rows=2, finding="It differs.")
ON_GPU = GPU.check("data", "pass", "", rows=9, differing_rows=0, device="A100", device_nodes=1)
NO_GPU = GPU.whole("skipped", "ort-cuda cannot start.")
KNOWN = replace(DIFFERS, status="known", expectation="old")


def night(*checks, run=RUN, **more):
    cases = tuple(CaseRecord(case, case) for case in dict.fromkeys(c.case for c in checks))
    return Report(checks, run, cases, **more)


STATES = {
    "Pass: Nothing fails.": night(AGREES, ON_GPU),
    "Pass: Nothing fails. ort-cuda did not run.": night(AGREES, NO_GPU),
    "Pass: Nothing fails. Not checked: other.": night(
        AGREES, Link("models/other", "export").whole("skipped", "Its flavour is keras.")
    ),
    "Pass, relaxed: Nothing fails.": night(replace(AGREES, relaxed=("atol=1",))),
    "Pass, relaxed: Only known faults fail.": night(KNOWN),
    "Pass, narrowed: Nothing fails.": night(AGREES, run=replace(RUN, patterns=["m"])),
    "Pass: Nothing fails, 1 flaky.": night(replace(AGREES, change="flaky")),
    "Fail: 1 failure. ort-cuda did not run.": night(DIFFERS, NO_GPU),
    "Fail: 1 still failing.": night(replace(DIFFERS, change="failing"), changes=Changes("last")),
    "Incomplete: 1 check without a result. ort-cuda did not run.": night(
        AGREES, replace(NO_GPU, status="missing")
    ),
    "Incomplete: No verdict, since the run had a problem.": night(AGREES, problems=("No MLflow.",)),
    "Incomplete: Nothing was compared.": Report(()),
}


@pytest.mark.parametrize("line", STATES)
def test_the_terminal_the_markdown_and_the_alert_lead_with_the_same_answer(line):
    report, (verdict, headline) = STATES[line], line.split(": ", 1)
    assert as_text(report).splitlines()[0] == line
    assert f"Verdict: {verdict.lower()}  " in as_text(report)
    assert markdown.summary(report).startswith(f"### Verdict: {verdict.lower()}\n\n**{headline}**")
    if report.run and (alert := alert_for(report, "fail", [])):
        assert f"Run run: {verdict.lower()}, with" in alert.splitlines()[1]
        assert alert.splitlines()[2].startswith(headline)


@pytest.mark.parametrize(
    ("now", "news"),
    [
        (AGREES, "recovered"),
        (KNOWN, "1 that failed still do, and are now accepted as known"),
        (replace(AGREES, change="flaky"), "1 that failed passed this time, but are flaky"),
        (replace(AGREES, relaxed=("atol=1",)), "recovered, with relaxed settings"),
    ],
)
def test_an_alert_says_recovered_only_of_what_agrees_again(now, news):
    assert alert_for(night(now), "fail", [DIFFERS.id]).splitlines()[0].endswith(f"suite: {news}")


def test_a_software_gpu_is_not_taken_for_a_real_one():
    assert answer_of(night(AGREES, ON_GPU)).limits == []
    [limit] = answer_of(night(AGREES, replace(ON_GPU, device="software GPU"))).limits
    assert limit.startswith("No real GPU")


def test_a_summary_of_an_earlier_release_does_not_say_that_nothing_ran():
    stored = vars(Totals().add([AGREES, ON_GPU], {}))
    old = {key: value for key, value in stored.items() if key not in ("results", "relaxed")}
    report = replace(night(), summarizes=Totals.from_dict(old))
    assert str(answer_of(report)) == "Pass: Nothing fails."


@pytest.mark.parametrize(
    ("settings", "opening", "is_approved"),
    [
        ({}, "Fail: The stock converter's file differs from the model on the probe missing", False),
        ({"skip_probes": ["missing-values"]}, "Pass, relaxed: The stock converter's file ag", True),
        ({"skip_probes": ["missing-*"], "targets": ["ort-cuda"]}, "Incomplete: No verdict", False),
    ],
)
def test_only_a_file_that_passed_is_called_verified(settings, opening, is_approved):
    report = onnx_parity.check(forest(), ROWS, **settings)
    assert report.coverage["leaves"]["verified"] > 0
    assert as_text(report).startswith(opening)
    for text in (as_text(report), markdown.summary(report)):
        assert bool(APPROVAL.search(text)) == is_approved, text


@pytest.mark.parametrize(
    ("settings", "relaxed"),
    [({}, None), ({"atol": 5}, "atol=5"), ({"max_flips": 0.1}, "max_flips")],
)
def test_a_pass_names_the_settings_that_allowed_more(settings, relaxed):
    answer = answer_of(onnx_parity.export(ridge(), ROWS, "m.onnx", **settings))
    assert answer.verdict == ("pass, relaxed" if relaxed else "pass")
    assert [relaxed in limit for limit in answer.limits] == [True] * bool(relaxed)


def test_a_pass_with_warnings_does_not_count_their_rows_as_agreeing():
    probe = EXPORT.check("boundaries", "warn", "", cause="boundary", rows=50, differing_rows=7)
    headline = answer_of(Report((AGREES, probe))).headline
    assert headline.startswith("The file agrees with the model on 9 rows. It differs on 1 probe")


def test_a_run_counts_as_verified_only_the_cases_that_agree():
    cases = "sklearn/RandomForestRegressor/f32", "repaired/RandomForestRegressor/f32"
    report = published(run_steps(suite_file(f"cases = {list(cases)}\nreserializers = []")))
    leaves = {c.case: c.coverage["leaves"]["total"] for c in report.checks if c.coverage}
    assert "known" in {check.status for check in report.checks if check.case == cases[0]}
    right = leaves[cases[1]]
    assert f"Verified, in the cases that agree: {right} of {right} leaves" in as_text(report)


def cell(*cases):
    table = Estimators()
    for number, checks in enumerate(cases):
        table.add(CaseRecord(f"c{number}", "f", estimator="E", form="stock"), checks)
    [[_, [stock, exported]]] = table.to_dict([])["rows"]
    assert exported["label"] == "Not checked"
    return stock["label"], [words for _, words in stock["places"]]


REFUSED = EXPORT.whole("skipped", "No file.", action="convert", failure="unsupported")
ON_REFERENCE = replace(KNOWN, stage="runtime", target="reference")


@pytest.mark.parametrize(
    ("cases", "label", "places"),
    [
        ([[AGREES, ON_GPU, ON_REFERENCE]], "Safe", ["ort-cpu", "ort-cuda"]),
        ([[AGREES, NO_GPU]], "Safe", ["ort-cpu", "ort-cuda did not run"]),
        ([[AGREES, ON_GPU], [AGREES, NO_GPU]], "Safe", ["ort-cpu", "ort-cuda in 1 of 2"]),
        (
            [[AGREES, replace(ON_GPU, status="skipped")]],
            "Safe",
            ["ort-cpu", "ort-cuda did not run"],
        ),
        (
            [[AGREES, replace(ON_GPU, status="fail")]],
            "Not safe everywhere",
            ["ort-cpu", "ort-cuda fails"],
        ),
        ([[AGREES], [KNOWN, ON_GPU]], "Not safe", []),
        ([[AGREES], [REFUSED]], "Safe where it works", ["ort-cpu"]),
        ([[replace(REFUSED, status="error")]], "No working file", []),
        ([[replace(REFUSED, status="error", failure="timeout")]], "No verdict", []),
        ([[AGREES, EXPORT.whole("missing", "", "coverage")]], "No verdict", []),
        ([[EXPORT.whole("skipped", "It needs xgboost.")]], "Not checked", []),
        ([[replace(AGREES, relaxed=("atol=1",))]], "Passes relaxed", ["ort-cpu"]),
        (
            [[replace(DIFFERS, status="warn", cause="boundary")]],
            "Passes with warnings",
            ["ort-cpu"],
        ),
        ([[replace(DIFFERS, status="warn", cause="precision")]], "Safe", ["ort-cpu"]),
        ([[replace(AGREES, change="flaky")]], "Flaky", ["ort-cpu"]),
    ],
)
def test_an_estimator_is_safe_only_where_it_ran_and_agreed(cases, label, places):
    assert cell(*cases) == (label, places)


def test_rows_that_a_wider_tolerance_lets_through_are_not_said_to_agree():
    onnx_parity.export(ridge(), ROWS, "m.onnx")
    wrong = wrong_on_the_last_row("m.onnx", "wrong.onnx")
    text = as_text(onnx_parity.check(ridge(), ROWS, wrong, quantile=0.9, skip_probes=["*"]))
    assert text.startswith("Pass, relaxed: The file is within your tolerance of the model")
    assert ("is 9." in text, "agrees" in text, "such large values" in text) == (True, False, False)
    assert "Verified" not in as_text(onnx_parity.export(forest(), ROWS, "m.onnx", atol=0.5))


def test_an_extra_output_is_named_as_the_fault():
    onnx_parity.export(ridge(), ROWS, "m.onnx")
    more = onnx.load("m.onnx")
    more.graph.node.append(onnx.helper.make_node("Identity", ["variable"], ["extra"]))
    more.graph.output.append(onnx.helper.make_value_info("extra", more.graph.output[0].type))
    for sides in (("m.onnx", more), (more, "m.onnx")):
        text = as_text(onnx_parity.compare(*sides))
        assert text.startswith("Fail: B does not have the same outputs as A.")
        assert not re.search("--atol|run again|add up", text)


def test_a_fault_of_a_later_stage_is_in_the_headline_of_one_model():
    later = replace(DIFFERS, id="other", stage="reserialize", reserializer="mine")
    assert answer_of(Report((AGREES, later))).headline.startswith("It fails with mine.")
    accepted = replace(later, status="known", expectation="old")
    assert answer_of(Report((AGREES, accepted))).headline.endswith("a known fault with mine.")


def test_a_skipped_probe_or_allowed_flips_are_not_vouched_for():
    text = as_text(onnx_parity.check(forest(), ROWS, skip_probes=["missing-values"]))
    assert "missing values were not probed" in text
    coverage = {"leaves": {"verified": 2, "total": 2, "unverified": []}}
    flipped = replace(DIFFERS, status="warn", cause="boundary", flipped_rows=2, coverage=coverage)
    assert "Verified" in as_text(Report((replace(AGREES, coverage=coverage),)))
    assert "Verified" not in as_text(Report((replace(flipped, relaxed=("max_flips=0.5",)),)))
    alone = replace(AGREES, coverage=coverage, checked_file={"form": "alone"})
    assert "Verified" not in as_text(Report((alone,)))
