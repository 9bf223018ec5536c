from dataclasses import replace

import pytest

from onnx_parity.core.results import globs
from onnx_parity.core.results.check import Check, Link
from onnx_parity.core.results.expectations import (
    Expectation,
    apply_expectations,
    stale_expectations,
)
from onnx_parity.core.results.report import Report
from onnx_parity.core.results.symptoms import symptoms_of

LINK = Link("sklearn/Tree/f32", "export")
FIGURES = {"rows": 100, "differing_rows": 10, "max_abs_error": 2.0}
FAILING = LINK.check(
    "zeros", "fail", "Differs.", cause="wrong", differences=("y:values",), **FIGURES
)
PASSING = LINK.check("zeros", "pass", "", rows=100, differing_rows=0)
BROKEN = LINK.whole("error", "Could not convert the estimator: no such kernel")


def expectation(*checks, **more):
    return Expectation(name="x", reason="Upstream.", symptom=symptoms_of(checks), **more)


def status(check, expected):
    return apply_expectations([check], [expected])[0][0].status


def stale(checks, expected, left_out=()):
    judged, used = apply_expectations(checks, [expected])
    return stale_expectations([expected], used, lambda _: judged, left_out)


@pytest.mark.parametrize("check", [FAILING, BROKEN])
def test_the_same_failure_is_known(check):
    assert status(check, expectation(check)) == "known"


@pytest.mark.parametrize(
    "change",
    [
        {"max_abs_error": 4.0},
        {"differing_rows": 20},
        {"cause": "boundary"},
        {"status": "error"},
        {"differences": ("y:values", "y:non-finite")},
        {"differences": ("label:values",)},
        {"id": LINK.name("data")},
    ],
)
def test_failing_differently_or_worse_is_a_failure(change):
    worse = replace(FAILING, **change)
    assert status(worse, expectation(FAILING)) == worse.status


def test_another_error_is_a_failure_that_names_the_expectation():
    crash = replace(BROKEN, finding="crashed with SIGSEGV")
    [judged], _ = apply_expectations([crash], [expectation(BROKEN)])
    assert judged.status == "error"
    assert "not covered by the expectation 'x'" in judged.message


def test_an_expectation_applies_to_its_versions_only():
    expected = expectation(FAILING, versions={"skl2onnx": ">=1.20,<1.22"})
    assert expected.applies_to({"skl2onnx": "1.21.0rc1"})
    assert not expected.applies_to({"skl2onnx": "1.22.0"})
    assert not expected.applies_to({})


def test_passing_makes_an_expectation_stale():
    assert stale([PASSING], expectation(FAILING)) == [f"x: {FAILING.id}"]
    assert stale([LINK.check("data", "pass", "")], expectation(BROKEN)) == [f"x: {BROKEN.id}"]
    assert stale([FAILING], expectation(FAILING)) == []
    assert stale([PASSING], expectation(FAILING, may_pass=True)) == []
    assert stale([replace(PASSING, status="skipped")], expectation(FAILING)) == []


def test_a_glob_over_cases_that_did_not_run_is_not_stale():
    symptom = {"checks": ["sklearn/Tree/*:export:*:zeros"], "status": "error", "error": "no"}
    broad = Expectation(name="x", reason="Upstream.", symptom=[symptom])
    assert stale([PASSING], broad, ["sklearn/Other/f32"])
    assert not stale([PASSING], broad, ["sklearn/Tree/f64"])


@pytest.mark.parametrize(
    ("checks", "verdict"),
    [
        ([PASSING], "pass"),
        ([PASSING, replace(FAILING, status="known"), replace(FAILING, status="warn")], "pass"),
        ([PASSING, FAILING, LINK.whole("missing", "")], "fail"),
        ([PASSING, BROKEN], "fail"),
        ([PASSING, LINK.whole("missing", "")], "incomplete"),
        ([], "incomplete"),
        ([LINK.whole("skipped", ""), replace(BROKEN, status="known")], "incomplete"),
        ([LINK.whole("pass", "", "graph")], "incomplete"),
    ],
)
def test_verdicts(checks, verdict):
    assert Report(tuple(checks)).verdict == verdict


def test_a_run_that_was_not_published_does_not_pass():
    assert Report((PASSING,), problems=("MLflow is down.",)).verdict == "incomplete"


def test_globs():
    assert globs.matches("a/{b,c*}/?", "a/cat/x")
    assert not globs.matches("a/{b,c*}/?", "a/d/x")
    odd = "tool {input} [a] {x,y} * \\ ?"
    assert globs.matches(globs.escape(odd), odd)
    assert not globs.matches(globs.escape(odd), odd.replace("*", "z"))


def test_a_message_is_stored_and_read_in_its_parts():
    check = replace(BROKEN, finding="Do this. It differs.", not_covered="Why.").advised("Do this.")
    assert Check.from_dict(check.to_dict(brief=True)) == check
    old = BROKEN.to_dict() | {
        "message": "It differs. Do this. The rows agree.",
        "advice": ["Do this."],
    }
    del old["finding"]
    assert Check.from_dict(old).finding == "It differs. The rows agree."
